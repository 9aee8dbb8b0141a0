from dataclasses import replace

import pytest

import sagnac
from sagnac.bench.evaluation.scores import select
from sagnac.bench.studies.transfer import TransferSettings, UnmatchedError, recordings_to_reach, source_scenario
from sagnac.data.schema import Header
from tests.synthetic import QUICK, save, tones


def sides(run, **levels):
    """The splits of the cells with these levels."""
    return run.splits[run.splits["fold"].isin(select(run.table("cells"), **levels)["fold"])]


def test_no_day_is_on_both_sides_when_days_are_left_out(transfer_run):
    def most_sides(training):
        splits = sides(transfer_run, training=training)
        assert splits.query("part == 'test'")["segment"].nunique() == 72
        return (splits["part"] == "test").groupby([splits["fold"], splits["day"]]).nunique().max()

    assert (most_sides("other days"), most_sides("same days")) == (1, 2)


@pytest.mark.parametrize("step", [2, 4])
def test_a_step_labels_that_many_recordings_of_each_class_validation_included(transfer_run, step):
    def labelled(training):
        used = sides(transfer_run, training=training, recordings=step).query("part != 'test'")
        return used[used["dataset"] == "other-site.zarr"].groupby(["fold", "label"])["recording"].agg(frozenset)

    assert {len(names) for names in labelled("target")} == {step}
    assert labelled("target").tolist() == labelled("simulation + target").tolist()


def test_the_whole_curve_is_tested_on_the_same_recordings_and_starts_with_none(transfer_run):
    tested = select(transfer_run.predictions, experiment="curve").groupby(["recordings", "training", "seed"])
    assert tested["recording"].agg(tuple).nunique() == 1
    assert set(sides(transfer_run, recordings=0).query("part != 'test'")["dataset"]) == {"simulation.zarr"}
    assert any("too small for 50 recordings" in note for note in transfer_run.record["notes"])


def test_background_alone_gets_its_false_alarms_and_is_never_simulated_again(transfer_run, background):
    given = select(transfer_run.predictions, tested_on="dataset.zarr")
    results = select(transfer_run.results, tested_on="dataset.zarr").set_index("training")
    for training, rows in given.groupby("training"):
        assert sorted(rows.query("seed == 1")["segment"]) == list(range(12))
        assert results.at[training, "nar"] == pytest.approx((rows["predicted"] != "background").mean())
    assert len(results) == 3
    assert results[["macro_f1", "fnr"]].isna().all(axis=None)
    simulated = transfer_run.splits.query("dataset in ['simulation.zarr', 'other-site.zarr']")
    assert set(simulated["recording"]).isdisjoint(background["recording"].values)


def test_threats_over_one_half_of_the_background_are_tested_on_the_other(transfer_run, background):
    splits = sides(transfer_run, training="threats over target").query("dataset != 'simulation.zarr'")
    learnt = splits.query("part != 'test'")
    assert set(learnt["dataset"]) == {"threats-over-target.zarr"}
    assert set(learnt["recording"]) == set(background["recording"].values)
    assert (splits["part"] == "test").groupby([splits["fold"], splits["day"]]).nunique().max() == 1
    tested = select(transfer_run.predictions, tested_on="threats-over-target.zarr", seed=0).groupby("training")
    assert [sorted(segments) for _, segments in tested["segment"]] == [list(range(36))] * 3


def test_a_saving_is_read_between_the_steps_of_the_curve():
    steps, curve = [0, 2, 4, 8], [0.2, 0.5, 0.4, 0.8]
    assert [recordings_to_reach(score, steps, curve) for score in (0.1, 0.35, 0.6, 0.9)] == pytest.approx([0, 1, 6, 8])


def test_the_saving_is_the_reading_of_the_two_curves(transfer_run):
    curve = select(transfer_run.results, experiment="curve").set_index(["training", "recordings"])["macro_f1"]
    savings = transfer_run.table("savings").set_index("recordings")
    for step in (0, 2):
        needed = recordings_to_reach(curve["simulation + target", step], [0, 2, 4], [1 / 3, *curve["target"]])
        assert savings.at[step, "saved"] == pytest.approx(needed - step)


def test_the_simulation_takes_the_targets_instrument_and_shared_classes():
    target = Header(
        9, 7, 2500, "float32", quantity="strain_rate", sample_rate_hz=12_500, classes=("dig", "walk", "cow")
    )
    scenario = source_scenario(TransferSettings(), target)
    instrument = scenario.instrument
    assert (instrument.channels, instrument.samples, instrument.sample_rate_hz) == (7, 2500, 12_500)
    assert (instrument.quantity, scenario.loop.enabled, list(scenario.classes)) == (
        "strain_rate",
        False,
        ["dig", "walk"],
    )
    with pytest.raises(UnmatchedError, match="--sample-rate"):
        source_scenario(TransferSettings(), replace(target, sample_rate_hz=None))


def test_data_that_no_simulation_matches_still_has_its_days_left_out(tmp_path):
    data = save(tones(classes=("cow", "fox")), tmp_path / "001")
    run = sagnac.study("transfer", data, routes="stft-svm", settings=QUICK)
    assert set(run.results["experiment"]) == {"days"}
    assert "no labelling curve" in run.record["notes"][0]
    assert "001 (real)" in run.record["headlines"][0]


def test_days_that_one_recording_joins_cannot_be_left_out():
    data = tones(classes=("cow", "fox"))
    data["recording"].values[:] = "overnight"
    with pytest.raises(sagnac.SagnacError, match="no days of events to leave out"):
        sagnac.study("transfer", data)


def test_a_curve_by_day_needs_the_days():
    with pytest.raises(sagnac.SagnacError, match="120 segments have no day"):
        sagnac.study("transfer", tones().drop_vars("day"), settings={"split": "day"})


def test_a_dataset_named_like_the_simulation_stays_real(tmp_path):
    data = save(tones(classes=("background", "knock")), tmp_path / "simulation.zarr")
    settings = QUICK | {"segments": 20, "steps": 2, "folds": 2, "draws": 1}
    run = sagnac.study("transfer", data, routes="stft-svm", settings=settings)
    assert {found["name"]: found["simulated"] for found in run.record["datasets"]} == {
        "simulation-2.zarr": True,
        "simulation.zarr": False,
    }
    assert set(run.results["tested_on"]) == {"simulation.zarr"}
