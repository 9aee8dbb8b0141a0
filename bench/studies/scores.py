"""A study's scores and paired differences, from its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from sagnac.bench import metrics, statistics
from sagnac.bench.statistics import ENDS, Estimate

AT_NAR = {"fnr": "fnr_at_nar", "nar": "realised_nar"}
"""The scores of the decisions at the threshold that validation data fixed."""

_FROM_CELLS = {
    "latency_ms": "first",
    "model_latency_ms": "first",
    "train_segments": "max",
    "seed": "nunique",
    "still_improving": "any",
}


@dataclass(frozen=True)
class Scores:
    results: pd.DataFrame
    """A row for each combination of factors."""
    differences: pd.DataFrame
    estimates: dict[int, Estimate]
    """By row of `results`."""


def row_numbers(table: pd.DataFrame, factors: Sequence[str]) -> pd.Series:
    """For each line of a table with the factors as columns, its row of `results`."""
    return table.groupby(list(factors), sort=False, dropna=False).ngroup()


def score(
    predictions: pd.DataFrame,
    cells: pd.DataFrame,
    factors: Sequence[str],
    classes: Sequence[str],
    background: str | None,
) -> Scores:
    """Rows that differ only in the last factor have the same test recordings, and are compared pair by pair."""
    names = predictions[list(factors)].drop_duplicates(ignore_index=True)
    numbered = predictions.assign(row=row_numbers(predictions, factors))
    estimates: dict[int, Estimate] = {}
    at_nar: dict[int, Estimate] = {}
    differences = []
    for _, rivals in numbered.groupby(list(factors[:-1]), sort=False, dropna=False):
        found = _estimate(rivals, classes, background)
        estimates |= found
        differences.append(_name_pairs(statistics.differences(_as_named(found), "row"), names))
        decided = rivals[rivals["predicted_at_nar"].ne("").groupby(rivals["row"]).transform("all")]
        at_nar |= _estimate(decided.assign(predicted=decided["predicted_at_nar"]), classes, background)
    columns = [
        names,
        summary(estimates, {name: name for name in metrics.METRICS}),
        cells.groupby(row_numbers(cells, factors)).agg(_FROM_CELLS).rename(columns={"seed": "seeds"}),
        summary(at_nar, AT_NAR),
        summary(estimates, {f"recall_{name}": f"recall_{name}" for name in classes}),
    ]
    pairs = [table for table in differences if len(table)] or differences[:1]
    return Scores(pd.concat(columns, axis=1), pd.concat(pairs, ignore_index=True), estimates)


def summary(estimates: dict[int, Estimate], columns: dict[str, str]) -> pd.DataFrame:
    """By row, each metric in `columns` with its interval, under the name that it maps to."""
    renamed = {f"{metric}{end}": f"{name}{end}" for metric, name in columns.items() for end in ENDS}
    table = statistics.summarise(_as_named(estimates), "row", list(columns)).reindex(columns=list(renamed))
    return table.set_axis(list(estimates)).rename(columns=renamed)


def _estimate(rows: pd.DataFrame, classes: Sequence[str], background: str | None) -> dict[int, Estimate]:
    return {int(row): found for row, found in statistics.estimate(rows, classes, background, by="row").items()}


def _as_named(estimates: dict[int, Estimate]) -> dict[str, Estimate]:
    return {str(row): found for row, found in estimates.items()}


def _name_pairs(pairs: pd.DataFrame, names: pd.DataFrame) -> pd.DataFrame:
    first, second = (names.iloc[pairs[side].astype(int)].reset_index(drop=True) for side in ("row", "versus"))
    return pd.concat([first, pairs.drop(columns="row").assign(versus=second.iloc[:, -1])], axis=1)
