"""Whether a route is as often right as it is confident."""

import pandas as pd

from sagnac.bench import metrics
from sagnac.bench.report.columns import percent, text
from sagnac.bench.report.origin import origin
from sagnac.bench.report.page import Page
from sagnac.bench.report.scores import percent_series
from sagnac.bench.report.words import Record, seeds_note
from sagnac.figures.panels import Panel, panel_figure

MIN_SEGMENTS = 5
_SEGMENTS_FOR_TEN_BINS = 500
_FULL_RANGE = (-3, 103)


def add_calibration(page: Page, record: Record, results: pd.DataFrame, predictions: pd.DataFrame) -> None:
    page.section("Calibration")
    n_bins = 10 if record["audit"]["segments"]["test"] >= _SEGMENTS_FOR_TEN_BINS else 5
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
            panel_figure(panels, height_in=3.2, order=list(record["routes"])),
            f"{origin(record)}: {n_bins} bins of confidence. A route below the grey line is overconfident. The left "
            f"panel leaves out bins of fewer than {MIN_SEGMENTS} segments.{seeds_note(record)}",
        )
    _add_errors(page, record, results, predictions)


def _add_errors(page: Page, record: Record, results: pd.DataFrame, predictions: pd.DataFrame) -> None:
    confidence = results["route"].map(predictions.groupby("route")["confidence"].mean())
    columns = [
        text("route", "Route"),
        percent("mean_confidence", "Mean confidence (%)"),
        percent("accuracy"),
        percent("calibration_error", "Calibration error (points)"),
    ]
    caption = (
        f"{origin(record)}: the calibration error is the mean gap between confidence and accuracy over ten bins of "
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
