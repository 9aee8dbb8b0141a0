import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sagnac
from sagnac.bench.evaluation.scores import select
from sagnac.bench.report.fading import WITH_LOOP, loop_gains
from sagnac.bench.report.study import with_gap
from sagnac.bench.studies.bridge import bridge, sound_points
from sagnac.bench.studies.fading import ARMS, FadingSettings, loop_cases
from sagnac.bench.studies.probe import FLOOR_DB, tone_snr_db
from sagnac.bench.studies.rarity import fade_rarity
from sagnac.scenarios.loading import load_scenario

TIME_S = np.arange(4000) / 10_000


def gauges(faded, seed=0):
    """Phases of 8 gauges, with a tone on the fourth and 40 dB less light at the `faded` of their 9 ends."""
    rng, tone = np.random.default_rng(seed), np.sin(2 * np.pi * 80 * TIME_S)
    echo = np.where(np.isin(np.arange(9), faded), 0.01, 1)[:, None] * np.exp(1j * (np.arange(9) > 3)[:, None] * tone)
    field = echo + 0.03 * (rng.standard_normal(echo.shape) + 1j * rng.standard_normal(echo.shape))
    return np.unwrap(np.angle(field[1:] * field[:-1].conj())).astype(np.float32), tone


@given(st.sets(st.integers(0, 8), max_size=7), st.integers(0, 100))
def test_faded_points_are_found_from_the_phases_alone(faded, seed):
    assert set(np.flatnonzero(~sound_points(gauges(list(faded), seed)[0], 0.2))) == faded


def test_a_bridge_recovers_an_event_inside_a_fade():
    phases, tone = gauges([3, 4])
    bridged = bridge(phases, 0.2)
    assert np.std(phases[3] - tone) > 3
    assert np.std(bridged[2:5].sum(axis=0) - tone) == pytest.approx(0.03 * np.sqrt(2), rel=0.1)
    assert np.array_equal(bridged[[0, 1, 5, 6, 7]], phases[[0, 1, 5, 6, 7]])


def test_a_faded_end_takes_its_neighbour_and_a_fade_everywhere_is_left_alone():
    phases, hopeless = gauges([0])[0], gauges(range(9))[0]
    assert np.array_equal(bridge(phases, 0.2), phases[[1, 1, 2, 3, 4, 5, 6, 7]])
    assert np.array_equal(bridge(hopeless, 0.2), hopeless)


def test_a_tones_snr_is_its_power_over_the_noise_density():
    noise = np.random.default_rng(0).standard_normal((200, len(TIME_S)))
    snr_db = np.median(tone_snr_db(noise + np.sin(2 * np.pi * 499 * TIME_S), [499, 997], 10_000), axis=0)
    assert snr_db[0] == pytest.approx(10 * np.log10(0.5 / (1 / 5000)), abs=0.6)
    assert snr_db[1] == FLOOR_DB


def test_a_fade_costs_the_otdr_its_snr_and_spares_the_loop_and_the_diversity_receiver(fading_run):
    snr = select(fading_run.table("snr"), sweep="depth").groupby(["arm", "depth_db"])["snr_db"].mean().unstack()
    loss_db = snr[0] - snr[30]
    assert loss_db["otdr"] > 25
    assert loss_db["sagnac"] == 0
    assert abs(loss_db["diversity"]) < 8
    assert loss_db["frequencies"] > 20  # they share one polarization


def test_weaker_coupling_costs_the_loop_as_many_decibels(fading_run):
    snr = select(fading_run.table("snr"), arm="sagnac", frequency_hz=997).groupby("sweep")["snr_db"].mean()
    assert snr["depth"] - snr["loop"] == pytest.approx(30, abs=3)


def test_every_condition_and_arm_is_tested_on_the_same_recordings(fading_run):
    tested = fading_run.predictions.groupby(fading_run.record["factors"], dropna=False)["recording"].agg(tuple)
    assert tested.nunique() == 1
    assert len(tested.iloc[0]) == 36
    assert set(select(fading_run.results, sweep="depth")["arm"]) == set(ARMS)


def test_conditions_change_only_what_they_name(fading_run):
    scores = fading_run.predictions.query("severity == train_severity")
    loop = scores.query("arm == 'sagnac' and sweep != 'loop'").groupby(["severity", "sweep"])["p_knock"].agg(tuple)
    otdr = scores.query("arm == 'otdr'").groupby(["severity", "sweep"])["p_knock"].agg(tuple)
    assert (len(loop), loop.nunique()) == (3, 1)
    assert otdr[1, "severity"] == otdr[1, "loop"]
    assert otdr.nunique() == 3


def test_a_route_trained_at_one_severity_is_tested_on_the_others_data(fading_run):
    crossed = select(fading_run.predictions, arm="otdr", train_severity=0, severity=1)
    datasets = fading_run.splits[fading_run.splits["fold"].isin(crossed["fold"])].groupby("part")["dataset"].agg(set)
    assert datasets["train"] == datasets["validation"] == {"severity-0.0.zarr"}
    assert datasets["test"] == {"severity-1.0.zarr"}
    accuracy = select(fading_run.results, arm="otdr", severity=1).set_index("train_severity")["accuracy"]
    gap = select(fading_run.table("severity_differences"), arm="otdr", severity=1, metric="accuracy").iloc[0]
    assert gap["difference"] == pytest.approx(accuracy[0] - accuracy[1])


@pytest.mark.parametrize("versus", ["otdr", "hybrid", "diversity"])
def test_a_gap_is_the_rows_score_minus_its_rivals(fading_run, versus):
    rows = with_gap(fading_run, select(fading_run.results, sweep="depth"), versus, "accuracy").set_index("arm")
    others = rows.drop(versus)
    assert others["gap"].tolist() == pytest.approx((others["accuracy"] - rows.at[versus, "accuracy"]).tolist())
    assert (others["gap_low"] <= others["gap_high"]).all()


def test_the_loops_gain_is_over_the_same_otdr_without_it(fading_run):
    accuracy = select(fading_run.results, sweep="depth").set_index("arm")["accuracy"]
    gains = select(loop_gains(fading_run), sweep="depth").set_index("arm")["gap"]
    expected = {both: accuracy[both] - accuracy[alone] for alone, both in WITH_LOOP.items()}
    assert gains.to_dict() == pytest.approx(expected)


def test_a_points_efficiency_is_uniform_and_a_longer_stretch_fades_less_often():
    point, stretch = (fade_rarity(50, length_m, [3, 10]) for length_m in (3, 100))
    assert (point["as_deep"] / point["stretches"]).tolist() == pytest.approx([0.5, 0.1], rel=0.15)
    assert stretch["as_deep"][1] < point["as_deep"][1] / 10


def test_a_table_of_many_conditions_is_not_put_down_to_one_dataset(fading_run):
    assert ".zarr" not in (fading_run.path / "tables" / "accuracy.tex").read_text(encoding="utf-8")


def test_the_saved_scenario_makes_the_dataset_again(fading_run):
    dataset = sagnac.simulate(fading_run.path / "scenarios" / "depth-30.0.toml")
    assert sagnac.data.batches.fingerprint(dataset) == fading_run.record["fingerprints"]["depth-30.0.zarr"]
    assert dataset["fade_db"].values == pytest.approx(30, abs=0.01)


def test_each_hard_case_is_in_natural_fading():
    paper, settings = load_scenario("paper"), FadingSettings(ambients_db=0, severities=(0, 0.8))
    cases = [case.applied_to(paper, 30) for case in loop_cases(paper, settings)]
    noise, _, coupling, _, even, midpoint, _, far, ambient = cases
    assert {(case.fading.severity, case.fading.depth_db) for case in cases} == {(0.8, None)}
    assert ambient.interference.ambient_db == even.site.coupling_db == 0
    assert (noise.loop.noise_rad_rthz, coupling.loop.coupling_db) == (3e-5, -10)
    assert midpoint.events.position_m == (4900, 5100)
    assert (far.interference.probability, far.interference.strength_db) == (1, (30, 30))
