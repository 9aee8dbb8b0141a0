from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_curve

import sagnac
from tests.synthetic import QUICK, save, tones

HEADLINE = [f"{name}{end}" for name in ("accuracy", "macro_f1", "nar", "fnr") for end in ("", "_low", "_high")]
DATA = tones(strength=0.25, recordings=20)


def bench(data=DATA, routes="stft-svm", settings=QUICK, **options):
    return sagnac.benchmark(data, routes=routes, settings=settings, report=False, **options)


def score(sources, **options):
    return sagnac.score(sources, report=False, **options)


@pytest.fixture(scope="module")
def run():
    return bench(routes="stft-svm,cao-svm", seeds=2, settings=QUICK | {"nar": 0.1})


@pytest.fixture(scope="module")
def table(run):
    return run.predictions.query("route == 'stft-svm' and seed == 0")


def test_a_runs_own_predictions_give_its_results_and_gaps(run, cli, tmp_path):
    assert cli("score", run.path / "predictions.csv", "-o", tmp_path / "again").code == 0
    again = sagnac.open_run(tmp_path / "again")
    pd.testing.assert_frame_equal(again.results, run.results)
    pd.testing.assert_frame_equal(again.differences, run.differences)
    assert again.report.exists()


def test_a_copy_of_them_gives_every_score_without_the_run(run, tmp_path):
    run.predictions.to_csv(tmp_path / "copy.csv", index=False)
    scores = run.results.columns[: run.results.columns.get_loc("latency_ms")]
    pd.testing.assert_frame_equal(score(tmp_path / "copy.csv", nar=0.1).results[scores], run.results[scores])


@pytest.mark.parametrize("options", [{}, {"split": "day"}, {"folds": 3}])
def test_segment_and_predicted_are_enough_beside_the_data(options, cli, tmp_path):
    own = bench(**options)
    own.predictions[["predicted", "segment"]].sample(frac=1, random_state=0).to_csv(tmp_path / "mine.csv", index=False)
    done = cli("score", tmp_path / "mine.csv", "--data", save(DATA, tmp_path / "d.zarr"), "-o", tmp_path / "run")
    assert done.code == 0, done.err
    found = sagnac.open_run(tmp_path / "run")
    assert found.results["route"].tolist() == ["mine"]
    pd.testing.assert_frame_equal(found.results[HEADLINE], own.results[HEADLINE])
    assert not found.audit["checked"]
    pd.testing.assert_frame_equal(score(found).results[HEADLINE], own.results[HEADLINE])


def test_without_the_data_a_table_is_scored_by_its_labels_and_recordings(run, table):
    by_recording = sagnac.score(table[["segment", "predicted", "label", "recording"]])
    pd.testing.assert_frame_equal(by_recording.results[HEADLINE], run.results[HEADLINE][:1])
    alone = score(table[["segment", "predicted", "label"]])
    assert alone.results["macro_f1"][0] == pytest.approx(f1_score(table["label"], table["predicted"], average="macro"))
    assert (alone.audit["unit"], alone.audit["test_groups"]) == ("segment", len(table))
    assert "may be too narrow" in alone.audit["warnings"][0]


def test_classes_that_differ_in_sign_stay_apart():
    table = pd.DataFrame({"segment": range(4), "label": [-1, -1, 1, 1], "predicted": [-1.0, 1.0, 1.0, 1.0]})
    assert score(table, background_class="-1").results.loc[0, ["accuracy", "nar"]].tolist() == [0.75, 0.5]


def test_the_matched_fnr_and_the_curve_are_read_off_the_roc(run, table):
    nar, found, _ = roc_curve(
        table["label"] != "background", table["p_dig"] + table["p_knock"], drop_intermediate=False
    )
    curve = run.table("alarm_curves").query("route == 'stft-svm'")
    assert curve["fnr"].tolist() == pytest.approx([1 - found[nar <= rate + 1e-9].max() for rate in curve["nar"]])
    assert run.results["fnr_matched"][0] == pytest.approx(1 - found[nar <= 0.1].max())
    assert run.results["matched_nar"].tolist() == [1 / 16, 1 / 16]


def test_two_variants_of_one_route_are_paired_under_their_runs_names(tmp_path):
    runs = [bench(output=tmp_path / f"c-{c}", settings=QUICK | {"svm.c": [c]}) for c in (0.01, 10)]
    both = sagnac.score(runs)
    assert both.results["route"].tolist() == ["stft-svm (c-0.01)", "stft-svm (c-10)"]
    gap = both.differences.iloc[0]
    assert gap["paired"]
    assert gap["difference"] == pytest.approx(runs[0].results["accuracy"][0] - runs[1].results["accuracy"][0])


def test_a_bare_table_beside_a_run_takes_its_labels_and_units(run, table):
    both = sagnac.score({"ours": run, "mine": table[["segment", "predicted"]]})
    results = both.results.set_index("route")[HEADLINE]
    assert results.loc["mine"].tolist() == pytest.approx(results.loc["stft-svm"].tolist())


def test_the_output_of_predict_is_scored_on_background_alone(run):
    quiet = tones(strength=0.25, seed=1).isel(segment=slice(40))
    predicted = sagnac.predict(run.models["stft-svm"], quiet)
    results = sagnac.score(predicted, data=quiet).results
    assert results["nar"][0] == pytest.approx((predicted["predicted"] != "background").mean())
    assert results[["macro_f1", "fnr"]].isna().all(axis=None)


def test_a_table_as_a_spreadsheet_saves_it_scores_the_same(run, table, tmp_path):
    saved = table.filter(regex="^(segment|predicted|p_.*)$").assign(predicted=table["predicted"].str.title() + " ")
    text = saved.rename(columns=str.upper).to_csv(sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "t.csv").write_text(f"My model\r\n\r\n{text};;;\r\n", encoding="utf-8-sig")
    columns = [*HEADLINE, "calibration_error", "fnr_matched"]
    pd.testing.assert_frame_equal(
        score(tmp_path / "t.csv", data=DATA, nar=0.1).results[columns], run.results[columns][:1]
    )


@pytest.mark.parametrize(
    "other",
    [
        lambda table: bench(split_seed=1),
        lambda table: bench(tones(strength=0.5, recordings=20)),
        lambda table: table[1:],
        lambda table: table.assign(recording=table["recording"] + "b"),
        lambda table: table.assign(label=np.roll(table["label"], 20)),
    ],
)
def test_different_test_sets_are_not_paired(run, table, other):
    with pytest.raises(sagnac.SagnacError, match="test set"):
        score([run, other(table)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="segment"), "no column segment"),
        (lambda t: t.assign(segment=t["segment"] + 1000), "count from 0"),
        (lambda t: t.assign(segment=t["segment"] + 0.5), "whole number"),
        (lambda t: t.assign(predicted=pd.factorize(t["predicted"])[0]), "is no class"),
        (lambda t: t.replace({"predicted": {"background": "noise"}}), "is no class"),
        (lambda t: t.replace({"predicted": {"dig": None}}), "no prediction"),
        (lambda t: pd.concat([t, t]), "predicted twice"),
        (lambda t: t.assign(p_dig=0.2, p_knock=0.2), "add up to 1"),
        (lambda t: t.assign(confidence=80), "from 0 to 1"),
        (lambda t: t.assign(recording_id=1), "rename it to recording"),
    ],
)
def test_a_table_that_would_score_wrongly_is_refused(table, change, message):
    with pytest.raises(sagnac.SagnacError, match=message):
        score(change(table[["segment", "predicted"]]), data=DATA)


def test_a_run_is_never_replaced_by_its_own_score(run):
    with pytest.raises(sagnac.SagnacError, match="replace the input"):
        sagnac.score(run, run.path, overwrite=True)


def test_a_run_of_release_0_2_opens_scores_and_repeats():
    old = sagnac.open_run(Path(__file__).parents[2] / "format_1" / "run")
    scores = ["route", "accuracy", "macro_f1", "nar", "fnr"]
    assert old.metadata.audit.test_groups == old.audit["test_groups"] == 3
    pd.testing.assert_frame_equal(score(old).results[scores], old.results[scores])
    again = sagnac.benchmark(
        tones(strength=0.25, recordings=5, length=2), config=old.path / "settings.toml", report=False
    )
    # The SVMs now learn from the validation data too, so their probabilities are not those of the release.
    tested = ["route", "seed", "segment", "label"]
    pd.testing.assert_frame_equal(again.predictions[tested], old.predictions[tested])
