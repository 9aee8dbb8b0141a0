"""Class-wise scores and confusion matrices."""

import numpy as np
import pandas as pd

from sagnac.bench import metrics, statistics
from sagnac.bench.report.columns import number, percent, text
from sagnac.bench.report.origin import origin
from sagnac.bench.report.page import Page
from sagnac.bench.report.words import Record, listed, plural, seeds_note
from sagnac.figures.grids import grid_figure

_SCORES = {"precision": "Precision (%)", "recall": "Recall (%)", "f1": "F1 (%)"}


def add_classes(page: Page, record: Record, predictions: pd.DataFrame) -> None:
    page.section("Classes")
    if untrained := record["audit"]["classes_missing"]["train"]:
        where = " in some fold" if record["audit"]["folds"] > 1 else ""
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


def _add_scores(page: Page, record: Record, predictions: pd.DataFrame) -> None:
    classes, routes = record["classes"], list(record["routes"])
    table = class_table(predictions, classes)
    grids = {title: 100 * table[key].to_numpy().reshape(len(routes), len(classes)) for key, title in _SCORES.items()}
    undefined = " A dash marks a class that was not tested or never predicted." * bool(
        table[[*_SCORES]].isna().any(axis=None)
    )
    page.figure(
        "class_scores",
        grid_figure(grids, routes, classes),
        f"{origin(record)}: class-wise scores, as in the paper's Fig. 5.{seeds_note(record)}{undefined}",
    )
    columns = [
        text("route", "Route"),
        text("class", "Class"),
        number("segments", "Test segments"),
        number("units", f"Test {plural(record['audit']['unit'])}"),
        *(percent(key, heading) for key, heading in _SCORES.items()),
    ]
    page.table(
        "class_scores",
        table,
        columns,
        f"{origin(record)}: class-wise scores, with the interval of recall.",
        folded=True,
    )


def confusions(predictions: pd.DataFrame, classes: list[str]) -> dict[str, np.ndarray]:
    """For each route, (true class, predicted class) in segments, as the mean of its seeds."""
    found, n = {}, len(classes)
    for route, rows in predictions.groupby("route", sort=False):
        cells = n * metrics.positions(rows["label"], classes) + metrics.positions(rows["predicted"], classes)
        found[route] = np.bincount(cells, minlength=n * n).reshape(n, n) / rows["seed"].nunique()
    return found


def _add_confusions(page: Page, record: Record, predictions: pd.DataFrame) -> None:
    classes = record["classes"]
    counts = confusions(predictions, classes)
    cells = pd.MultiIndex.from_product([list(counts), classes, classes], names=["route", "label", "predicted"])
    page.save_csv("confusions", pd.DataFrame({"segments": np.ravel(list(counts.values()))}, cells).reset_index())
    sizes = next(iter(counts.values())).sum(1)
    shares = {route: 100 * matrix[sizes > 0] / sizes[sizes > 0, None] for route, matrix in counts.items()}
    tested = [f"{name} ({size:,.0f})" for name, size in zip(classes, sizes, strict=True) if size]
    page.figure(
        "confusions",
        grid_figure(shares, tested, classes, "True class (test segments)", "Predicted class", blank_zero=True),
        f"{origin(record)}: confusion matrices, in percent of each true class.{seeds_note(record)} "
        "The counts are in tables/confusions.csv.",
    )
