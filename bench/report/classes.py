"""Class-wise scores, confusion matrices, and whether a route is as often right as it is confident."""

import numpy as np
import pandas as pd

from sagnac.bench.evaluation import metrics, statistics
from sagnac.bench.evaluation.run import RunRecord
from sagnac.bench.report.columns import listed, number, percent, percent_series, plural, seeds_note, text
from sagnac.bench.report.page import Page
from sagnac.figures.content import Drawing, Panel

_SCORES = {"precision": "Precision (%)", "recall": "Recall (%)", "f1": "F1 (%)"}
MIN_SEGMENTS = 5
_SEGMENTS_FOR_TEN_BINS = 500
_FULL_RANGE = (-3, 103)


def add_classes(page: Page, record: RunRecord, predictions: pd.DataFrame) -> None:
    page.section("Classes")
    if untrained := record.audit.classes_missing.get("train"):
        where = " in some fold" if record.audit.folds > 1 else ""
        page.paragraph(f"No route was trained on {listed(untrained)}{where}; such test segments all count as errors.")
    _add_scores(page, record, predictions)
    _add_confusions(page, record, predictions)


def class_table(predictions: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """A row for each route and class. Like the headline scores, each is the mean of the seeds that define it."""
    estimates, tables = statistics.estimate(predictions, classes, None), []
    for route, rows in predictions.groupby("route", sort=False):
        seeds = [seed for _, seed in rows.groupby("seed")]
        scores = pd.concat(pd.DataFrame(metrics.class_scores(metrics.tally_table(seed, classes))) for seed in seeds)
        low, high = zip(*(estimates[route].interval(f"recall_{name}") for name in classes), strict=True)
        tested = seeds[0].groupby("label")["group"].agg(["size", "nunique"]).reindex(classes, fill_value=0)
        sizes = {"segments": tested["size"].to_numpy(), "units": tested["nunique"].to_numpy()}
        table = scores.groupby(level=0).mean().assign(route=route, recall_low=low, recall_high=high, **sizes)
        tables.append(table.assign(**{"class": classes}))
    return pd.concat(tables, ignore_index=True)


def _add_scores(page: Page, record: RunRecord, predictions: pd.DataFrame) -> None:
    classes, routes = record.classes, list(predictions["route"].unique())
    table = class_table(predictions, classes)
    grids = {title: 100 * table[key].to_numpy().reshape(len(routes), len(classes)) for key, title in _SCORES.items()}
    undefined = " A dash marks a class that was not tested or never predicted." * bool(
        table[[*_SCORES]].isna().any(axis=None)
    )
    page.figure(
        "class_scores",
        Drawing("grids:grid_figure", grids, routes, classes),
        f"Precision, recall and F1 of each class on the test data.{seeds_note(record)}{undefined}",
    )
    columns = [
        text("route", "Route"),
        text("class", "Class"),
        number("segments", "Test segments"),
        *[number("units", f"Test {plural(record.audit.unit)}")] * (record.audit.unit != "segment"),
        *(percent(key, heading) for key, heading in _SCORES.items()),
    ]
    page.table(
        "class_scores",
        table,
        columns,
        f"Precision, recall and F1 of each class on the test data.{seeds_note(record)}",
        folded=True,
    )


def confusions(predictions: pd.DataFrame, classes: list[str]) -> dict[str, np.ndarray]:
    """For each route, (true class, predicted class) in segments, as the mean of its seeds."""
    found, n = {}, len(classes)
    for route, rows in predictions.groupby("route", sort=False):
        cells = n * metrics.positions(rows["label"], classes) + metrics.positions(rows["predicted"], classes)
        found[route] = np.bincount(cells, minlength=n * n).reshape(n, n) / rows["seed"].nunique()
    return found


def _add_confusions(page: Page, record: RunRecord, predictions: pd.DataFrame) -> None:
    classes = record.classes
    counts = confusions(predictions, classes)
    cells = pd.MultiIndex.from_product([list(counts), classes, classes], names=["route", "label", "predicted"])
    page.save_csv("confusions", pd.DataFrame({"segments": np.ravel(list(counts.values()))}, cells).reset_index())
    sizes = next(iter(counts.values())).sum(1)
    shares = {route: 100 * matrix[sizes > 0] / sizes[sizes > 0, None] for route, matrix in counts.items()}
    tested = [f"{name} ({size:,.0f})" for name, size in zip(classes, sizes, strict=True) if size]
    labels = "True class (test segments)", "Predicted class"
    page.figure(
        "confusions",
        Drawing("grids:grid_figure", shares, tested, classes, *labels, blank_zero=True),
        f"Confusion matrices, in percent of each true class.{seeds_note(record)} "
        "The counts are in tables/confusions.csv.",
    )


def add_calibration(page: Page, record: RunRecord, results: pd.DataFrame, predictions: pd.DataFrame) -> None:
    if "confidence" not in predictions or results["calibration_error"].isna().all():
        return
    page.section("Calibration")
    order, results = list(results["route"]), results.dropna(subset="calibration_error")
    predictions = predictions[predictions["route"].isin(results["route"])]
    n_bins = 10 if record.audit.segments["test"] >= _SEGMENTS_FOR_TEN_BINS else 5
    bins = reliability_table(predictions, n_bins)
    page.save_csv("reliability", bins)
    drawn = bins.assign(confidence=100 * bins["confidence"])
    if len(full := drawn[drawn["segments"] >= MIN_SEGMENTS]):
        accuracy, share = percent_series(full, "confidence", "accuracy"), percent_series(drawn, "confidence", "share")
        panels = [
            Panel(
                accuracy,
                "How often it is right",
                "Confidence (%)",
                "Accuracy (%)",
                _FULL_RANGE,
                _FULL_RANGE,
                diagonal=True,
            ),
            Panel(share, "How often it is that confident", "Confidence (%)", "Test segments (%)", _FULL_RANGE, level=0),
        ]
        page.figure(
            "calibration",
            Drawing("panels:panel_figure", panels, height_in=3.2, order=order),
            f"Accuracy in {n_bins} bins of confidence. A route below the grey line is overconfident. The left "
            f"panel leaves out bins of fewer than {MIN_SEGMENTS} segments.{seeds_note(record)}",
        )
    _add_errors(page, record, results, predictions)


def _add_errors(page: Page, record: RunRecord, results: pd.DataFrame, predictions: pd.DataFrame) -> None:
    confidence = results["route"].map(predictions.groupby("route")["confidence"].mean())
    columns = [
        text("route", "Route"),
        percent("mean_confidence", "Mean confidence (%)"),
        percent("accuracy"),
        percent("calibration_error", "Calibration error (points)"),
    ]
    caption = (
        "The calibration error is the mean gap between confidence and accuracy over ten bins of "
        "confidence. Chance alone makes it several points on a small test set."
    )
    table = results[["route", "accuracy", "calibration_error"]].assign(mean_confidence=confidence)
    page.table("calibration", table, columns, caption)


def reliability_table(predictions: pd.DataFrame, n_bins: int) -> pd.DataFrame:
    """Each route's occupied bins of confidence, over all its seeds. `segments` counts those of one seed."""
    tables = []
    for route, rows in predictions.groupby("route", sort=False):
        right = rows["label"] == rows["predicted"]
        bins = metrics.reliability(rows["confidence"].to_numpy(), right.to_numpy(), n_bins)
        sizes = {"segments": bins["segments"] / rows["seed"].nunique(), "share": bins["segments"] / len(rows)}
        tables.append(bins.assign(route=route, **sizes)[["route", "confidence", "accuracy", *sizes]])
    return pd.concat(tables, ignore_index=True)
