"""Whole reports, from the benchmark's own tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from sagnac.bench.evaluation.run import Run, RunRecord
from sagnac.bench.evaluation.scores import score_predictions
from sagnac.bench.report.benchmark import add_results, write_report
from sagnac.bench.report.page import Page
from sagnac.bench.report.study import close_page
from sagnac.bench.studies.benchmark import benchmark
from sagnac.tables import read_csv, write_csv
from tests.bench.report.reading import AWKWARD, Reading, nearest
from tests.synthetic import QUICK, save, tones

SETTINGS = {
    "events": {"strength_db": [-5.0, 15.0], "reference_rad": 0.1, "gain": 1.0},
    "receiver": {"kind": "coherent", "phase_noise_rad_rthz": 2e-3},
    "fading": {"severity": 0.25, "depth_db": None},
    "loop": {"enabled": True, "noise_rad_rthz": 7e-6, "coupling_db": 0.0},
}


def simulated(dataset):
    take = np.arange(dataset.sizes["segment"]) // 4
    truth = {
        "scenario": np.array(["A", "B"], object)[take % 2],
        "snr_db": take % 4 * 10.0 - 15,
        "fade_db": take % 3 * 4.0,
    }
    columns = {name: ("segment", values) for name, values in truth.items()}
    return dataset.assign(columns).assign_attrs(simulated=True, settings=SETTINGS)


def table(run, name):
    return read_csv(run.path / "tables" / f"{name}.csv")


def drawing(run, name):
    return (run.path / "figures" / f"{name}.svg").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def data():
    return simulated(tones(("background", *AWKWARD), recordings=6))


@pytest.fixture(scope="module")
def run(data, full_figures):
    routes = {"stft-svm": "stft-svm", "<b>x</b>": nearest(4, epochs=3), "001": nearest(40), "NA": nearest(epochs=2)}
    with full_figures():
        return benchmark(data, routes=routes, seeds=2, folds=2, settings=QUICK)


@pytest.fixture(scope="module")
def page(run):
    return Reading(run.report)


def test_audit_comes_first_and_simulation_is_declared_with_its_noise(page):
    assert (
        page.text.index("Shared recordings None of 42")
        < page.text.index("Assumed:")
        < page.text.index("Each route's scores")
    )
    assert "Simulated data. 4 routes, 7 classes." in page.text
    assert "phase noise of 2 mrad/√Hz, fading severity 0.25 and loop phase noise of 7 µrad/√Hz" in page.text
    assert "Events lie −5 to +15 dB from 0.1 rad rms." in page.text
    assert "Branch A is channels 0, 1 and branch B is channels 2, 3" in page.text


def test_page_needs_no_other_file_and_its_figures_are_files_too(run, page):
    assert all(link.startswith(("data:image/", "#")) for link in page.links)
    assert set(run.figures) == {
        "trade_offs",
        "class_scores",
        "confusions",
        "conditions",
        "alarms",
        "calibration",
        "training",
        "classes",
        "days_and_recordings",
        "mistakes",
    }
    for name in run.figures:
        assert (run.path / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert b"/Type3" not in (run.path / "figures" / f"{name}.pdf").read_bytes()
        assert ">Simulated data.<" in drawing(run, name)
    assert page.tags.count("img") == len(run.figures)


def test_results_are_the_runs_and_other_classes_get_none_of_the_papers_figures(run, page):
    _, *rows = page.tables[1]
    for cells, row in zip(rows, run.results.itertuples(), strict=True):
        assert cells[0] == row.route
        assert cells[1] == f"{100 * row.accuracy:.1f} [{100 * row.accuracy_low:.1f}, {100 * row.accuracy_high:.1f}]"
    assert not any(words in page.text for words in ("Published", "41.25", "Table ", "claims"))
    assert "Published" not in drawing(run, "trade_offs") and "paper_accuracy" not in table(run, "results")


def test_the_papers_figures_stand_beside_its_own_routes_on_its_six_classes(run, tmp_path):
    classes = ["Background", "dig", "knock", "water", "shake", "walk"]
    report = Page(tmp_path, "title")
    add_results(report, RunRecord.model_validate(run.record | {"classes": classes}), run.results, run.predictions)
    groups, _, *rows = Reading(report.write()).tables[0]
    assert groups == ["", "This run", "Published, on other data"]
    assert rows[0][-5:] == ["41.25", "38.39", "36.25", "22.00", "0.0122"]
    assert rows[1][-5:] == ["–"] * 5


def test_every_latex_table_has_its_own_label_and_a_caption_that_stands_alone(run):
    texts = {file.stem: file.read_text(encoding="utf-8") for file in run.path.glob("tables/*.tex")}
    for name, text in texts.items():
        assert r"\caption{Simulated data. " in text
        assert rf"\label{{tab:bench-dataset-{name.replace('_', '-')}}}" in text
    assert all(words in texts["results"] for words in (r"95\% intervals", "nuisance alarm rate", "test segments from"))


def test_counts_and_scores_by_day_and_recording_follow_the_data(run, data):
    counts = table(run, "counts")
    assert counts[["segments", "recordings", "days"]].drop_duplicates().values.tolist() == [[24, 6, 5]]
    rows = run.predictions.query("route == '001'")
    rows = rows.assign(day=data["day"].values[rows["segment"]], right=rows["label"] == rows["predicted"])
    for unit in ("day", "recording"):
        found = table(run, f"by_{unit}").query("route == '001'").set_index(unit).sort_index()
        expected = rows.groupby(unit)["right"].agg(["mean", "size"])
        np.testing.assert_allclose(found[["accuracy", "segments"]], expected / [1, 2])
    quiet = found["classes"] == "background"
    np.testing.assert_allclose(found["nar"][quiet], 1 - found["accuracy"][quiet])
    assert found["nar"][~quiet].isna().all() and table(run, "by_recording")["accuracy"].is_monotonic_increasing


def test_the_most_confident_mistake_is_drawn_with_its_source_file(run):
    worst = run.predictions.query("label != predicted").nlargest(1, "confidence").squeeze()
    first = table(run, "mistakes").iloc[0]
    assert (first["route"], first["segment"]) == (worst["route"], worst["segment"])
    assert first["source"] == f"file{worst['segment']}" and f">from {first['source']}<" in drawing(run, "mistakes")


def test_misses_at_the_matched_nar_are_the_runs(run):
    keys = ["fnr_matched", "fnr_matched_high", "matched_nar", "fnr_at_nar", "realised_nar"]
    np.testing.assert_allclose(table(run, "matched_nar")[keys], run.results[keys])
    assert all(f">{route}<" in drawing(run, "alarms") for route in ("stft-svm", "001", "NA"))


def test_predictions_from_elsewhere_get_a_report_without_what_is_unknown(run, tmp_path):
    rows = run.predictions.query("route != '001' or seed == 0")
    rows = rows[["route", "seed", "segment", "label", "predicted"]].replace({"route": {"stft-svm": "cao-svm"}})
    rows = rows.assign(dataset="", recording="", group=rows["segment"], confidence=np.nan, predicted_at_nar="")
    scores = score_predictions(rows, run.record["classes"], "background")
    for name, found in {"predictions": rows, "results": scores.results, "differences": scores.differences}.items():
        write_csv(found, tmp_path / f"{name}.csv")
    audit = {"checked": False, "test_groups": 168, "segments": {"test": 168}}
    unknown = {"kind": "score", "datasets": [], "routes": {}, "audit": audit, "audits": {}}
    RunRecord.model_validate(run.record | unknown).write(tmp_path)
    write_report(scored := Run(tmp_path), {})
    text = Reading(scored.report).text
    assert "Data of unknown origin" in text and "The split could not be audited" in text
    unfounded = ("imulated", "Real ", "Shared", "atency", "Calibration", "Mean of 2", "Cao, Su", "Branch", "nan")
    assert [words for words in unfounded if words in text.replace("Real Accuracy", "")] == []
    assert set(scored.figures) == {"trade_offs", "class_scores", "confusions"}
    assert table(scored, "results")["seeds"].tolist() == [2, 2, 1, 2]


def test_a_study_with_dozens_of_rows_gets_readable_curves_and_pictures_of_the_data_it_kept(run, data, tmp_path):
    rows = pd.concat([run.predictions.assign(segments=size, dataset="kept.zarr") for size in (10, 20, 30, 40)])
    rows = rows.reset_index(drop=True)
    scores = score_predictions(rows, run.record["classes"], "background", factors := ["segments", "route"])
    found = {"predictions": rows, "results": scores.results.assign(seeds=2), "alarm_curves": scores.alarm_curves}
    for name, written in (found | {"cells": run.table("cells")}).items():
        write_csv(written, tmp_path / f"{name}.csv")
    changes = {"kind": "sweep", "factors": factors, "recipe": run.record["recipe"] | {"scenario": None}}
    RunRecord.model_validate(run.record | changes).write(tmp_path)
    save(data, tmp_path / "kept.zarr")
    close_page(Page(tmp_path, "title"), study := Run(tmp_path), {})
    assert all(f">segments {size}<" in drawing(study, "alarms") for size in (10, 20, 30, 40))
    assert len(table(study, "matched_nar")) == 16 and len(table(study, "by_day")) == 16 * 5
    assert {"classes", "mistakes"} <= set(study.figures) and table(study, "mistakes")["source"].str.len().all()


def test_awkward_names_stay_text_in_the_page_and_the_csv_files(run, page):
    assert "b" not in page.tags
    assert set(AWKWARD) <= {cell for found in page.tables for row in found for cell in row}
    assert set(table(run, "class_scores")["class"]) == {"background", *AWKWARD}
    assert ",=1+1" not in (run.path / "tables" / "confusions.csv").read_text(encoding="utf-8")


def test_class_scores_and_confusions_are_scikit_learns_averaged_over_seeds(run):
    classes = run.record["classes"]
    seeds = [rows for _, rows in run.predictions.query("route == '001'").groupby("seed")]
    pairs = [(rows["label"], rows["predicted"]) for rows in seeds]
    expected = np.mean([precision_recall_fscore_support(*pair, labels=classes) for pair in pairs], 0)
    found = table(run, "class_scores").query("route == '001'")[["precision", "recall", "f1", "segments"]]
    np.testing.assert_allclose(found.T, expected)
    counts = table(run, "confusions").query("route == '001'")["segments"]
    np.testing.assert_allclose(counts, np.mean([confusion_matrix(*pair, labels=classes) for pair in pairs], 0).ravel())


def test_scores_by_condition_follow_each_segments_truth(run, data):
    rows = run.predictions.query("route == '001'")
    right, truth = rows["label"] == rows["predicted"], data.isel(segment=rows["segment"].to_numpy())
    for name, column, kept in (
        ("by_scenario", "scenario", slice(None)),
        ("by_fade", "fade_db", slice(None)),
        ("by_snr", "snr_db", rows["label"] != "background"),
    ):
        expected = right[kept].groupby(pd.Series(truth[column].values, rows.index)[kept]).agg(["mean", "size"])
        found = table(run, name).query("route == '001'")
        np.testing.assert_allclose(found[["accuracy", "segments"]], expected / [1, 2])
    assert list(found["condition"]) == ["under −10 dB", "−10 to 0 dB", "0 to 10 dB", "10 dB or more"]


def test_alarm_rates_by_condition_count_only_mistakes_about_the_background(run, data):
    rows = run.predictions.query("route == '001'")
    rows = rows[data["scenario"].values[rows["segment"]] == "B"]
    quiet, silent = rows["label"] == "background", rows["predicted"] == "background"
    found = table(run, "by_scenario").query("route == '001' and condition == 'B'")
    np.testing.assert_allclose(found[["nar", "fnr"]], [[1 - silent[quiet].mean(), silent[~quiet].mean()]])


def test_only_the_route_that_was_still_improving_is_flagged(page):
    assert "perhaps underrated: <b>x</b>." in page.text
    assert [row[-2] for row in page.tables[-1]] == ["Still improving", "–", "yes", "–", "no"]


def test_skipped_routes_and_unlike_comparisons_are_explained(run, tmp_path):
    routes = dict.fromkeys(("cnn-b", "cao-svm"), run.record["routes"]["stft-svm"])
    changes = {"skipped": {"cao-cnn": "it needs more samples"}, "inputs": "hybrid", "routes": routes}
    record = RunRecord.model_validate(run.record | changes)
    report = Page(tmp_path, "title")
    add_results(report, record, run.results, run.predictions)
    text = Reading(report.write()).text
    assert "cao-cnn did not run: it needs more samples." in text
    assert "cnn-b sees only the Sagnac channel" in text
    assert "(cao-svm) use their authors' own preprocessing" in text


def test_one_route_without_background_on_a_leaky_split_says_so():
    run = benchmark(tones(("dig", "knock")), routes={"mine": nearest()}, split="segment")
    page = Reading(run.report)
    assert page.tables[1][-1][3:5] == ["not applicable"] * 2
    assert page.text.index("Warning. 16 of 16 test segments share a recording") < page.text.index("Each route's scores")
    assert "16 test segments share a recording" in (run.path / "tables" / "results.tex").read_text()
    assert all("Route: mine." in drawing(run, name) for name in run.figures if name != "classes")
    assert "Real recordings. 1 route, 2 classes." in page.text
    assert not {"alarms", "training", "conditions"} & set(run.figures)
    assert "Which gaps are real" not in page.text


def test_a_class_that_was_never_trained_counts_as_errors_on_the_other_dataset():
    tested = tones(("background", "dig", "knock", "new"), recordings=3, seed=1)
    run = benchmark(simulated(tones()), routes={"a": nearest(), "b": nearest(9)}, test_on=tested)
    page = Reading(run.report)
    assert "Trained on simulated data, tested on real recordings" in page.text
    assert "Split Tested on another dataset" in page.text
    assert "No route was trained on new;" in page.text
    assert "NAR rests on only 3 recordings" in page.text
    new = table(run, "class_scores").query("`class` == 'new'")
    assert list(new["recall"]) == [0, 0] and new["precision"].isna().all()
    assert "conditions" not in run.figures
