import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sagnac
from sagnac.bench.evaluation import trials
from sagnac.bench.evaluation.scores import select
from sagnac.bench.studies.sweep import _written, parse_levels
from tests.bench.studies.tiny import SIMULATED
from tests.synthetic import QUICK, save, tones

SCORES = [f"{name}{end}" for name in ("accuracy", "nar", "fnr_matched") for end in ("", "_low", "_high")]
GRID = {"vary": {"fading.depth_db": [None, 30], "inputs": ["otdr", "hybrid"]}, "segments": 48, "settings": SIMULATED}


def sweep(source, output=None, routes="stft-svm", settings=QUICK, **options):
    return sagnac.sweep(source, output, routes=routes, settings=settings, **options)


@pytest.fixture(scope="module")
def grid():
    return sweep("paper", **GRID)


def test_a_level_scores_as_a_benchmark_of_its_own_simulation(grid):
    scenario = {key: value for key, value in SIMULATED.items() if key not in QUICK}
    data = sagnac.simulate("paper", segments=48, settings=scenario | {"fading.depth_db": 30})
    alone = sagnac.benchmark(data, routes="stft-svm", inputs="otdr", settings=QUICK, report=False)
    level = {"fading.depth_db": 30, "inputs": "otdr"}
    assert select(grid.predictions, **level)["p_knock"].tolist() == alone.predictions["p_knock"].tolist()
    assert select(grid.results, **level)[SCORES].to_numpy().tolist() == alone.results[SCORES].to_numpy().tolist()


def test_a_grid_has_a_column_for_each_key_and_paired_gaps_along_each(grid):
    results, gaps = grid.results, select(grid.differences, metric="accuracy")
    assert results["fading.depth_db"].fillna(0).tolist() == [0, 0, 30, 30]
    assert gaps["factor"].tolist() == ["fading.depth_db"] * 2 + ["inputs"] * 2
    assert gaps["paired"].all()
    accuracy = results["accuracy"].to_numpy()
    assert gaps["difference"].tolist() == pytest.approx(accuracy[[0, 1, 0, 2]] - accuracy[[2, 3, 1, 3]])
    assert "Simulated data, stft-svm, inputs=otdr: from fading.depth_db=none to 30" in grid.record["headlines"][0]
    assert {"sweep", "alarms", "classes", "mistakes"} <= set(grid.figures)
    assert not list(grid.path.rglob("*.zarr"))


def test_an_interrupted_sweep_trains_only_what_is_left_and_its_settings_repeat_it(grid, tmp_path, monkeypatch):
    trained, run_trial = [], trials.run_trial

    def fourth_fails(trial, folder):
        trained.append(trial.key)
        if len(trained) == 4:
            raise KeyboardInterrupt
        return run_trial(trial, folder)

    monkeypatch.setattr(trials, "run_trial", fourth_fails)
    with pytest.raises(KeyboardInterrupt):
        sagnac.sweep("paper", tmp_path / "run", config=grid.path / "settings.toml")
    resumed = sagnac.sweep("paper", tmp_path / "run", config=grid.path / "settings.toml")
    assert len(trained) == 5
    pd.testing.assert_frame_equal(resumed.predictions, grid.predictions)


def test_a_sweeps_own_predictions_score_as_its_results(grid, tmp_path):
    (copy := tmp_path / "copy.csv").write_bytes((grid.path / "predictions.csv").read_bytes())
    columns = [*grid.record["factors"], *SCORES]
    pd.testing.assert_frame_equal(sagnac.score(copy).results[columns], grid.results[columns])


def test_levels_with_other_events_are_marked_unpaired():
    run = sweep("paper", vary={"simulation_seed": [0, 1]}, segments=48, settings=SIMULATED)
    gap, (first, second) = select(run.differences, metric="accuracy").iloc[0], run.results.to_dict("records")
    assert not gap["paired"]
    reach = np.hypot(first["accuracy_high"] - first["accuracy"], second["accuracy"] - second["accuracy_low"])
    assert gap["high"] == pytest.approx(first["accuracy"] - second["accuracy"] + reach)
    assert "unpaired" in run.record["headlines"][0]


def test_bridging_changes_the_otdr_and_keeps_the_loop():
    faded = SIMULATED | {"fading.depth_db": 30}
    run = sweep("paper", vary={"inputs": ["otdr", "sagnac"], "bridging": [0, 1]}, segments=48, settings=faded)
    found = run.predictions.groupby(["inputs", "bridging"])["p_knock"].agg(tuple)
    assert found["otdr", False] != found["otdr", True]
    assert found["sagnac", False] == found["sagnac", True]
    assert run.differences["paired"].all()
    assert sagnac.score(run, report=False).results["train_s"].tolist() == run.results["train_s"].tolist()


def test_shots_label_that_many_recordings_of_each_class_and_share_the_test_set(cli, tmp_path):
    data = save(tones(strength=0.3), tmp_path / "d.zarr")
    done = cli("sweep", data, "-o", tmp_path / "run", "--vary", "shots=1,2,5,50", "--routes", "stft-svm")
    assert "shots=50 is left out" in done.err
    run = sagnac.open_run(tmp_path / "run")
    used = run.table("cells")[["shots", "fold"]].merge(run.splits.query("part != 'test'"))
    counts = used.groupby(["shots", "fold", "label"])["recording"].nunique().reset_index()
    assert counts["recording"].tolist() == counts["shots"].tolist() == np.repeat([1, 2, 5], 9).tolist()
    assert run.predictions.groupby(["shots", "seed"])["segment"].agg(tuple).nunique() == 1


def test_one_segment_a_class_trains_and_sets_no_threshold():
    run = sweep(tones(length=1), vary={"shots": [1]})
    assert set(run.table("cells")["train_segments"]) == {3}
    assert np.isnan(run.results["fnr_at_nar"][0])


def test_a_ratio_thins_the_training_data_and_leaves_the_test_data():
    run = sweep(tones(recordings=20), vary={"ratio": [1, 4]}, settings=QUICK | {"draws": 1})
    sides = run.table("cells")[["ratio", "fold"]].merge(run.splits)
    quiet = sides["label"].eq("background").groupby([sides["part"], sides["ratio"]]).mean()
    assert quiet["train"].tolist() == pytest.approx([1 / 2, 4 / 5], abs=0.02)
    assert quiet["test"].tolist() == pytest.approx([1 / 3, 1 / 3])


def test_a_benchmark_key_reaches_the_routes():
    run = sweep(tones(strength=0.3), vary={"svm.c": [[1e-3], [10]]})
    assert run.results["svm.c"].tolist() == ["[0.001]", "[10]"]
    assert run.predictions.groupby("svm.c")["p_dig"].agg(tuple).nunique() == 2


@given(
    st.lists(
        st.integers() | st.floats(-1e9, 1e9) | st.text("a,b[]\"' =\\φ") | st.none(), min_size=1, max_size=5, unique=True
    )
)
def test_levels_survive_their_text_form(levels):
    assert parse_levels(f"key={','.join(map(_written, levels))}") == ("key", levels)


def test_levels_may_be_typed_without_quotes():
    assert parse_levels("k = none, [-20, 0],otdr,1e-7,true")[1] == [None, [-20, 0], "otdr", 1e-7, True]


@pytest.mark.parametrize(
    ("source", "vary", "message"),
    [
        ("paper", {}, "at least one"),
        ("paper", {"fading.severty": [0, 1]}, "did you mean severity"),
        ("paper", {"fading.severity": [0, 2]}, "between 0 and 1"),
        ("paper", {"shot": [2]}, "did you mean shots"),
        ("paper", {"routes": ["cnn"]}, "--routes"),
        ("paper", {"ratio": range(1, 41), "shots": range(1, 41)}, "limit is 512"),
        ("bjtu", {"bridging": [False, True]}, "cannot be bridged"),
        ("missing.zarr", {"shots": [2]}, "no such dataset"),
        (tones(), {"fading.severity": [0, 1]}, "sweep a scenario"),
        (tones(classes=("dig", "walk")), {"ratio": [2]}, "needs a background class"),
        (tones(), {"shots": [50]}, "only 8 recordings"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, source, vary, message):
    with pytest.raises(sagnac.SagnacError, match=message):
        sweep(source, tmp_path / "run", vary=vary)
    assert not list(tmp_path.iterdir())
