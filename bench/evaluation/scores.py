"""The one function that scores a table of predictions, whoever made it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sagnac.bench.detector.model import alarm_threshold
from sagnac.bench.evaluation import metrics, statistics
from sagnac.bench.evaluation.statistics import ENDS, Estimate

AT_NAR = {"fnr": "fnr_at_nar", "nar": "realised_nar"}
"""The scores of the decisions at the threshold that validation data fixed."""
MATCHED = {"fnr": "fnr_matched", "nar": "matched_nar"}
"""The same at the threshold that gives the NAR on the test data itself, so that every row has one NAR."""
_CURVE_STEPS = 100


@dataclass(frozen=True)
class Scores:
    results: pd.DataFrame
    """A row for each combination of the factors' levels."""
    differences: pd.DataFrame
    alarm_curves: pd.DataFrame
    estimates: dict[int, Estimate]
    """By row of `results`."""


def row_numbers(table: pd.DataFrame, factors: Sequence[str]) -> pd.Series:
    """For each line of a table with the factors as columns, its row of `results`."""
    return table.groupby(list(factors), sort=False, dropna=False).ngroup()


def score_predictions(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    background: str | None,
    factors: Sequence[str] = ("route",),
    compared: Sequence[str] = (),
    nar: float = 0.01,
) -> Scores:
    """Scores for each combination of `factors`, and gaps between rows that differ in one of `compared` alone.

    That is the last factor by default. A gap is paired if both rows were tested on the same events.
    """
    names = predictions[list(factors)].drop_duplicates(ignore_index=True)
    rows = _by_test_set(predictions.assign(row=row_numbers(predictions, factors)))
    rows["alarm"] = _alarm_scores(rows, classes, background)

    def estimates_of(predicted: pd.Series) -> dict[int, Estimate]:
        """Of the rows in which every segment has a decision."""
        decided = rows.assign(predicted=predicted)[predicted.ne("").groupby(rows["row"]).transform("all")]
        found = (statistics.estimate(same, classes, background, "row") for _, same in decided.groupby("test_set"))
        return dict(sorted((row, estimate) for estimates in found for row, estimate in estimates.items()))

    estimates, test_sets = estimates_of(rows["predicted"]), rows.groupby("row")["test_set"].first().to_dict()
    matched = summary(estimates_of(_matched_decisions(rows, classes, background, nar)), MATCHED)
    curves = _alarm_curves(rows, background)
    columns = [
        names,
        summary(estimates, {name: name for name in metrics.METRICS}),
        summary(estimates_of(rows["predicted_at_nar"]), AT_NAR),
        _with_luck_of_threshold(matched, curves, nar),
        _without_intervals(rows, estimates),
        summary(estimates, {f"recall_{name}": f"recall_{name}" for name in classes}),
    ]
    gaps = [_differences(names, factor, estimates, test_sets) for factor in compared or factors[-1:]]
    differences = pd.concat([table for table in gaps if len(table)] or gaps[:1], ignore_index=True)
    return Scores(pd.concat(columns, axis=1), differences, names.join(curves, how="inner", sort=True), estimates)


def _by_test_set(rows: pd.DataFrame) -> pd.DataFrame:
    """With `test_set`, which rows share if they hold the same events, as one recording at two fades does."""
    place = rows.groupby("row")["dataset"].transform(lambda names: pd.factorize(names)[0].astype(str))
    rows = rows.assign(dataset=place.where(rows["recording"] != "", rows["dataset"]))
    events = pd.util.hash_pandas_object(rows[["dataset", "segment", "recording", "label", "group"]], index=False)
    return rows.assign(test_set=rows["row"].map(events.groupby(rows["row"]).agg(lambda own: hash(frozenset(own)))))


def _alarm_scores(rows: pd.DataFrame, classes: Sequence[str], background: str | None) -> pd.Series:
    """The probability of any threat; NaN without probabilities or a background class."""
    threats = rows.reindex(columns=[f"p_{name}" for name in classes if name != background])
    return threats.sum(axis=1, min_count=1).where(np.full(len(rows), background is not None))


def _with_alarms(rows: pd.DataFrame, background: str | None) -> list[tuple[int, pd.Series, pd.Series]]:
    """For each seed of each row that has alarm scores of both: the row, the background's scores, the threats'."""
    found = []
    for (row, _), own in rows[["row", "seed", "label", "alarm"]].groupby(["row", "seed"]):
        is_quiet = own["label"] == background
        if own["alarm"].notna().all() and is_quiet.any() and not is_quiet.all():
            found.append((row, own["alarm"][is_quiet], own["alarm"][~is_quiet]))
    return found


def _matched_decisions(rows: pd.DataFrame, classes: Sequence[str], background: str | None, nar: float) -> pd.Series:
    """Background, or any one threat for an alarm, since only NAR and FNR are read from them."""
    decided, threat = pd.Series("", rows.index), next((name for name in classes if name != background), "")
    for _, quiet, threats in _with_alarms(rows, background):
        scores = pd.concat([quiet, threats])
        decided[scores.index] = np.where(scores > alarm_threshold(quiet.to_numpy(), nar), threat, str(background))
    return decided


def _with_luck_of_threshold(matched: pd.DataFrame, curves: pd.DataFrame, nar: float) -> pd.DataFrame:
    """Widen `fnr_matched` by the FNRs at the other thresholds whose true NAR may be `nar`.

    Where even the highest background score may be too low a threshold, nothing bounds the FNR from above.
    """
    matched = matched.copy()
    for row, found in matched.iterrows():
        strict, lenient = statistics.likely_shares(nar, found["matched_nar"], found["matched_nar_high"])
        rates, misses = curves.loc[[row]].to_numpy().T
        fewest, most = np.interp(lenient, rates, misses), misses[np.searchsorted(rates, max(strict, 0), "right") - 1]
        fnr, low, high = (found[f"fnr_matched{end}"] for end in ENDS)
        matched.at[row, "fnr_matched_low"] = max(fnr - np.hypot(fnr - low, fnr - fewest), 0)
        matched.at[row, "fnr_matched_high"] = min(fnr + np.hypot(high - fnr, most - fnr), 1) if strict > 0 else 1
    return matched


def _alarm_curves(rows: pd.DataFrame, background: str | None) -> pd.DataFrame:
    """By row, the lowest `fnr` of any threshold whose NAR is at most `nar`, averaged over the seeds."""
    curves = [pd.DataFrame({"row": np.empty(0, int), "nar": [], "fnr": []})]
    for row, quiet, threats in _with_alarms(rows, background):
        # Each possible NAR while alarms are few, then about every percent.
        n = len(quiet)
        alarms = np.union1d(np.arange(min(n, _CURVE_STEPS)), np.linspace(0, n, _CURVE_STEPS + 1).round()).astype(int)
        thresholds = np.append(np.sort(quiet)[::-1], -np.inf)[alarms]
        weight = rows["weight"][threats.index] if "weight" in rows else pd.Series(1.0, threats.index)
        missed = np.append(0, weight.to_numpy()[np.argsort(threats.to_numpy())].cumsum())
        fnr = missed[np.searchsorted(np.sort(threats), thresholds, side="right")] / missed[-1]
        curves.append(pd.DataFrame({"row": row, "nar": alarms / n, "fnr": fnr}))
    return pd.concat(curves).groupby(["row", "nar"]).mean().reset_index("nar")


def summary(estimates: Mapping[int, Estimate], columns: Mapping[str, str]) -> pd.DataFrame:
    """By row, each metric in `columns` with its interval, under the name that it maps to."""
    renamed = {f"{metric}{end}": f"{name}{end}" for metric, name in columns.items() for end in ENDS}
    table = statistics.summarise(estimates, "row", list(columns)).reindex(columns=list(renamed))
    return table.set_axis(list(estimates)).rename(columns=renamed)


def _without_intervals(rows: pd.DataFrame, estimates: Mapping[int, Estimate]) -> pd.DataFrame:
    found = {}
    for row, own in rows[["row", "seed", "confidence"]].assign(right=rows["label"] == rows["predicted"]).groupby("row"):
        seeds = [seed for _, seed in own.groupby("seed")] if own["confidence"].notna().all() else []
        errors = [metrics.calibration_error(seed["confidence"], seed["right"]) for seed in seeds]
        found[row] = {
            "false_alarm_share": estimates[row].value("false_alarm_share"),
            "calibration_error": np.mean(errors or np.nan),
            "accuracy_seed_sd": pd.Series(estimates[row].by_seed["accuracy"]).std(),
        }
    return pd.DataFrame.from_dict(found, orient="index")


def _differences(
    names: pd.DataFrame, factor: str, estimates: Mapping[int, Estimate], test_sets: Mapping[int, int]
) -> pd.DataFrame:
    """The first row's levels, and `versus`: the level of `factor` in the row that is subtracted."""
    others = names.drop(columns=factor).assign(**{factor: 0})
    families = others.groupby(list(others), sort=False, dropna=False).indices.values()
    tables = [statistics.differences({row: estimates[row] for row in rows}, "row", test_sets) for rows in families]
    pairs = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
    first, second = (names.iloc[pairs[side].astype(int)].reset_index(drop=True) for side in ("row", "versus"))
    return pd.concat([first, pairs.drop(columns="row").assign(versus=second[factor], factor=factor)], axis=1)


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
