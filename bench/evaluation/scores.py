"""The one function that scores a table of predictions, whoever made it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from sagnac.bench.evaluation import metrics, statistics
from sagnac.bench.evaluation.statistics import ENDS, Estimate

AT_NAR = {"fnr": "fnr_at_nar", "nar": "realised_nar"}
"""The scores of the decisions at the threshold that validation data fixed."""


@dataclass(frozen=True)
class Scores:
    results: pd.DataFrame
    """A row for each combination of the factors' levels."""
    differences: pd.DataFrame
    estimates: dict[int, Estimate]
    """By row of `results`."""


def row_numbers(table: pd.DataFrame, factors: Sequence[str]) -> pd.Series:
    """For each line of a table with the factors as columns, its row of `results`."""
    return table.groupby(list(factors), sort=False, dropna=False).ngroup()


def score_predictions(
    predictions: pd.DataFrame, classes: Sequence[str], background: str | None, factors: Sequence[str] = ("route",)
) -> Scores:
    """Rows that differ only in the last factor have the same test recordings, and are compared pair by pair."""
    names = predictions[list(factors)].drop_duplicates(ignore_index=True)
    numbered = predictions.assign(row=row_numbers(predictions, factors), family=0)
    estimates: dict[int, Estimate] = {}
    at_nar: dict[int, Estimate] = {}
    differences = []
    for _, rivals in numbered.groupby(["family", *factors[:-1]], sort=False, dropna=False):
        found = statistics.estimate(rivals, classes, background, "row")
        estimates |= found
        differences.append(_name_pairs(statistics.differences(found, "row"), names))
        decided = rivals[rivals["predicted_at_nar"].ne("").groupby(rivals["row"]).transform("all")]
        at_nar |= statistics.estimate(decided.assign(predicted=decided["predicted_at_nar"]), classes, background, "row")
    columns = [
        names,
        summary(estimates, {name: name for name in metrics.METRICS}),
        _without_intervals(numbered, estimates),
        summary(at_nar, AT_NAR),
        summary(estimates, {f"recall_{name}": f"recall_{name}" for name in classes}),
    ]
    pairs = [table for table in differences if len(table)] or differences[:1]
    return Scores(pd.concat(columns, axis=1), pd.concat(pairs, ignore_index=True), estimates)


def summary(estimates: Mapping[int, Estimate], columns: Mapping[str, str]) -> pd.DataFrame:
    """By row, each metric in `columns` with its interval, under the name that it maps to."""
    renamed = {f"{metric}{end}": f"{name}{end}" for metric, name in columns.items() for end in ENDS}
    table = statistics.summarise(estimates, "row", list(columns)).reindex(columns=list(renamed))
    return table.set_axis(list(estimates)).rename(columns=renamed)


def _without_intervals(numbered: pd.DataFrame, estimates: Mapping[int, Estimate]) -> pd.DataFrame:
    rows = {}
    for row, own in numbered.groupby("row"):
        seeds = [seed for _, seed in own.groupby("seed")]
        errors = [metrics.calibration_error(seed["confidence"], seed["label"] == seed["predicted"]) for seed in seeds]
        rows[row] = {
            "false_alarm_share": estimates[row].value("false_alarm_share"),
            "calibration_error": sum(errors) / len(errors),
            "accuracy_seed_sd": pd.Series(estimates[row].by_seed["accuracy"]).std(),
            "seeds": len(seeds),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _name_pairs(pairs: pd.DataFrame, names: pd.DataFrame) -> pd.DataFrame:
    first, second = (names.iloc[pairs[side].astype(int)].reset_index(drop=True) for side in ("row", "versus"))
    return pd.concat([first, pairs.drop(columns="row").assign(versus=second.iloc[:, -1])], axis=1)


def select(table: pd.DataFrame, **levels: object) -> pd.DataFrame:
    """The rows with these levels of their factors."""
    return table[(table[list(levels)] == pd.Series(levels)).all(axis=1)]


def best_first(
    table: pd.DataFrame, by: Sequence[str], keys: Sequence[str] = ("accuracy", "likelihood")
) -> pd.DataFrame:
    """The mean of each score over the rows that share `by`, sorted by `keys`. Its index counts them as they came."""
    means = table.groupby(list(by), sort=False, as_index=False)[[*metrics.METRICS, "likelihood"]].mean()
    # Equal accuracies must stay equal when they are averaged in another order.
    return means.round({"accuracy": 12}).sort_values(list(keys), ascending=False, kind="stable")
