"""What each route is, what it cost to train, and its training curves."""

import pandas as pd

from sagnac.bench.evaluation.run import RunRecord
from sagnac.bench.report import paper
from sagnac.bench.report.columns import duration, number, percent, text
from sagnac.bench.report.page import Page
from sagnac.bench.routes.registry import RouteSpec
from sagnac.figures.content import Drawing, Panel, Series

_CURVES = {
    "train_loss": ("Training loss", 1),
    "validation_loss": ("Validation loss", 1),
    "validation_accuracy": ("Validation accuracy (%)", 100),
}


def add_training(
    page: Page, record: RunRecord, results: pd.DataFrame, curves: pd.DataFrame, cells: pd.DataFrame
) -> None:
    page.section("Routes and training")
    chosen = cells.reindex(columns=["route", "chosen"]).replace("", None).dropna().drop_duplicates("route")
    if len(chosen):
        caption = (
            "What each route chose on held-out training data, in its first fold and seed; cells.csv has the others. "
            "A member with no weight is left out of the model."
        )
        page.table("chosen", chosen, [text("route", "Route"), text("chosen", "Chosen")], caption)
    _add_costs(page, record, results, curves)
    panels = [
        Panel(series, x_label="Epoch", y_label=label)
        for key, (label, scale) in _CURVES.items()
        if (series := curve_series(curves, key, scale))
    ]
    if panels:
        several = len(curves.groupby(["seed", "fold"])) > 1
        spread = " Median and range of the seeds and folds that reached each epoch." * several
        caption = (
            f"Training curves.{spread} Losses are before calibration, and the epoch that is kept need not be the last."
        )
        page.figure("training", Drawing("panels:panel_figure", panels, order=list(record.routes)), caption)


def _add_costs(page: Page, record: RunRecord, results: pd.DataFrame, curves: pd.DataFrame) -> None:
    epochs = results["route"].map(curves.groupby("route")["epoch"].max())
    table = results.merge(paper.table_2(), on="route", how="left").assign(
        description=[RouteSpec.finished(name).description for name in results["route"]],
        epochs=epochs,
        still_improving=results["still_improving"].astype(object).where(epochs.notna() | results["still_improving"]),
    )
    columns = [
        text("route", "Route"),
        text("description", "What it is"),
        *[text("paper_name", "In the paper's Table 2")] * paper.applies(record.classes),
        number("size", "Numbers learnt"),
        duration("train_s", "Training (s)"),
    ]
    if table["still_improving"].notna().any():
        several = len(record.seeds) * record.audit.folds > 1
        columns += [
            number("epochs", "Most epochs" if several else "Epochs"),
            text("still_improving", "Still improving"),
        ]
    if len(record.seeds) > 1:
        columns.append(percent("accuracy_seed_sd", "Accuracy's SD over seeds (points)"))
    caption = (
        "Each route's size and cost. An SVM's size counts its support vectors and weights. Training time is for one "
        "fit, with its search or compilation and without conditioning and features."
    )
    page.table("routes", table, columns, caption)


def curve_series(curves: pd.DataFrame, key: str, scale: float) -> list[Series]:
    """For each route that records `key`, its median and range over the fits at each epoch."""
    series = []
    for route, rows in curves.dropna(subset=["epoch", key]).groupby("route", sort=False):
        spread = scale * rows.groupby("epoch")[key].agg(["median", "min", "max"])
        series.append(Series(route, spread.index.to_numpy(), *spread.to_numpy().T))
    return series
