import json
import signal
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import sagnac
from sagnac.bench.evaluation import trials
from sagnac.errors import SagnacError
from tests.bench.studies.tiny import FADING, long_tail_data, long_tail_settings
from tests.synthetic import save, tones

LATENCIES = ["latency_ms", "model_latency_ms"]


def assert_same_scores(run, other):
    pd.testing.assert_frame_equal(*(one.results.drop(columns=[*LATENCIES, "train_s"]) for one in (run, other)))


@pytest.fixture
def trainings(monkeypatch):
    """The cells that get trained. Setting `stop_after` interrupts the study there."""

    class Trainings(list):
        stop_after = None

    seen, train = Trainings(), trials.run_trial

    def counted(*arguments):
        if len(seen) == seen.stop_after:
            raise KeyboardInterrupt
        seen.append(arguments[0])
        return train(*arguments)

    monkeypatch.setattr(trials, "run_trial", counted)
    return seen


def test_no_recording_is_on_two_sides_of_any_cell(any_run):
    splits = any_run.splits
    assert splits.groupby("recording")["segment"].nunique().max() > 1
    assert set(any_run.table("cells")["fold"]) == set(splits["fold"])
    assert (splits.groupby("fold")["part"].nunique() == 3).all()
    assert splits.groupby(["fold", "recording"])["part"].nunique().max() == 1
    assert not splits.duplicated(["fold", "dataset", "segment"]).any()


def test_the_segments_scored_are_the_test_segments_of_their_fold(any_run):
    keys = ["fold", "dataset", "segment", "recording", "label"]
    scored, listed = any_run.predictions[keys].drop_duplicates(), any_run.splits.query("part == 'test'")[keys]
    assert set(scored.itertuples(index=False)) == set(listed.itertuples(index=False))


def test_results_have_the_benchmarks_columns_and_a_row_for_each_level_of_the_factors(any_run):
    results, factors = any_run.results, any_run.record["factors"]
    scores = [f"{name}{end}" for name in ("accuracy", "macro_f1", "nar", "fnr") for end in ("", "_low", "_high")]
    assert {"route", *scores, *factors} <= set(results)
    assert (results[LATENCIES] > 0).all(axis=None)
    assert (
        len(results) == len(any_run.predictions[factors].drop_duplicates()) == len(results[factors].drop_duplicates())
    )


def test_accuracy_is_that_of_the_rows_own_predictions(any_run):
    table, factors = any_run.predictions, any_run.record["factors"]
    table["weight"] = table.get("weight", 1.0)
    table["right"] = table["weight"] * (table["label"] == table["predicted"])
    sums = table.groupby(factors, dropna=False)[["right", "weight"]].sum().reset_index()
    joined = any_run.results.merge(sums, on=factors, validate="1:1")
    assert joined["accuracy"].tolist() == pytest.approx((joined["right"] / joined["weight"]).tolist())


def test_a_run_has_a_report_and_figures_and_no_dataset_is_left(any_run):
    assert "Findings" in any_run.report.read_text(encoding="utf-8")
    assert any_run.figures
    assert not list(any_run.path.parent.rglob("*.zarr"))


def test_a_killed_study_keeps_its_finished_cells(tmp_path, long_tail_run, trainings):
    data, output = save(long_tail_data(), tmp_path / "dataset"), tmp_path / "run"
    script = f"""
import os, signal, sagnac
from sagnac.bench.evaluation import trials
train, count = trials.run_trial, iter(range(5))
trials.run_trial = lambda *given: os.kill(os.getpid(), signal.SIGKILL) if next(count) == 4 else train(*given)
sagnac.study("long-tail", {str(data)!r}, {str(output)!r}, routes="stft-svm", settings={long_tail_settings()!r})
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == -signal.SIGKILL
    with pytest.raises(SagnacError, match="unfinished"):
        sagnac.open_run(output)
    with pytest.raises(SagnacError, match="other settings"):
        sagnac.study("long-tail", data, output, routes="stft-svm", settings=long_tail_settings(draws=1))
    resumed = sagnac.study("long-tail", data, output, routes="stft-svm", settings=long_tail_settings())
    assert len(trainings) == long_tail_run.table("cells")["train_s"].nunique() - 4
    assert_same_scores(resumed, long_tail_run)


def test_a_finished_stage_is_neither_simulated_nor_trained_again(tmp_path, trainings):
    settings = FADING | {"arms": "otdr", "severities": [], "depths_db": [0, 30], "probe_segments": 1}
    settings |= {"loop_couplings_db": []}
    trainings.stop_after = 3
    with pytest.raises(KeyboardInterrupt):
        sagnac.study("fading", output=tmp_path / "run", routes="stft-svm", settings=settings)
    draft = tmp_path / "run.partial" / "output"
    assert [path.name for path in draft.glob("*.zarr")] == ["depth-30.0.zarr"]
    (draft / "scenarios" / "depth-0.0.toml").unlink()
    trainings.stop_after = None
    run = sagnac.study("fading", output=tmp_path / "run", routes="stft-svm", settings=settings)
    assert len(trainings) == 4
    assert not (run.path / "scenarios" / "depth-0.0.toml").exists()
    assert run.results["depth_db"].tolist() == [0, 30]


def test_a_study_does_not_resume_with_a_changed_route(tmp_path, trainings):
    def start(route):
        sagnac.study("long-tail", long_tail_data(), tmp_path / "run", routes=[route], settings=long_tail_settings())

    trainings.stop_after = 1
    with pytest.raises(KeyboardInterrupt):
        start(GaussianNB())
    with pytest.raises(SagnacError, match="other settings"):
        start(GaussianNB(var_smoothing=1))


def test_the_command_repeats_a_study_from_its_settings(cli, tmp_path, long_tail_run):
    data = save(long_tail_data(), tmp_path / "dataset")
    done = cli("study", "long-tail", data, "-o", tmp_path / "run", "--config", long_tail_run.path / "settings.toml")
    assert done.code == 0
    assert "8:1, stft-svm, plain: macro-F1" in done.out
    assert "too small for 100:1" in done.err
    assert_same_scores(sagnac.open_run(tmp_path / "run"), long_tail_run)
    assert "already exists" in cli("study", "long-tail", data, "-o", tmp_path / "run").err


@pytest.mark.parametrize(
    ("kind", "data", "options", "message"),
    [
        ("fadding", None, {}, "fading"),
        ("fading", None, {"scenario": "paper", "settings": {"receiver.kind": "direct"}}, "receiver.kind=coherent"),
        ("fading", None, {"settings": {"severities": [2]}}, "severities"),
        ("fading", None, {"settings": {"inputs": "otdr"}}, "inputs is set"),
        ("fading", None, {"settings": {"loop.noise": 1}}, "noise_rad_rthz"),
        ("fading", None, {"settings": {"arms": "bridged", "instrument.quantity": "strain"}}, "add another arm"),
        ("fading", None, {"routes": "svm"}, "not a route"),
        ("fading", tones(), {}, "only a simulation"),
        ("long-tail", tones(classes=("dig", "knock")), {}, "background class"),
        ("long-tail", tones(), {"scenario": "paper"}, "nothing is simulated"),
        ("long-tail", tones(), {"settings": {"ratios": 1000}}, "too small for 1000:1"),
        ("transfer", tones(classes=("x", "y")).drop_vars("day"), {}, "rename its classes"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, kind, data, options, message):
    with pytest.raises(SagnacError, match=message):
        sagnac.study(kind, data, tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


def test_a_dataset_cannot_make_a_study_run_its_code(background, tmp_path):
    (tmp_path / "source.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nhum = lambda take: take.time_s")
    settings = json.loads(json.dumps(background.attrs["settings"]))
    settings["sources"]["wind"]["function"] = f"{tmp_path / 'source.py'}:hum"
    with pytest.raises(SagnacError, match="code of its own"):
        sagnac.study("fading", background.assign_attrs(settings=settings))
    assert not (tmp_path / "ran").exists()
