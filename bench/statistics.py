"""Intervals and paired differences, as functions of a table of predictions.

The table has the columns `seed, group, label, predicted`, the column that is compared (`route`), and optionally
`weight`, `dataset` and `segment`. A draw resamples the groups, which are the units that were split, and the training
seeds. Everything compared gets the same draw of groups, so differences are paired.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from sagnac.bench import metrics

DRAWS = 2000
LEVEL = 0.95
ENDS = ("", "_low", "_high")
"""What follows a score's name in the columns of its value and its interval."""
_DRAWS_AT_ONCE = 100


@dataclass(frozen=True)
class Estimate:
    """The scores of one route: for each seed, and for each bootstrap draw."""

    by_seed: dict[str, np.ndarray]
    draws: dict[str, np.ndarray]
    support: dict[str, tuple[float, int]]
    """How many segments and groups each metric rests on."""

    @property
    def groups(self) -> int:
        return self.support["accuracy"][1]

    def value(self, metric: str) -> float:
        return float(self.by_seed[metric].mean())

    def interval(self, metric: str) -> tuple[float, float]:
        """Never narrower than if the segments were independent: a bootstrap of no errors has no width."""
        value, (segments, groups) = self.value(metric), self.support[metric]
        if groups == 1 and not np.isnan(value):
            return 0.0, 1.0
        bounds = np.array([percentiles(self.draws[metric], groups), _wilson(value, segments)])
        return float(np.min([*bounds[:, 0], value])), float(np.max([*bounds[:, 1], value]))


def estimate(
    predictions: pd.DataFrame, classes: Sequence[str], background: str | None, by: str = "route"
) -> dict[str, Estimate]:
    """An estimate for each value of `by`. Its metrics include `recall_CLASS`, `precision_CLASS`, `f1_CLASS`."""
    group, names = pd.factorize(predictions["group"], sort=True)
    coded = predictions.assign(
        group=group,
        label=metrics.positions(predictions["label"], classes),
        predicted=metrics.positions(predictions["predicted"], classes),
        weight=predictions.get("weight", 1.0),
    )
    return {name: _estimate(rows, len(names), classes, background) for name, rows in coded.groupby(by, sort=False)}


def _estimate(rows: pd.DataFrame, n_groups: int, classes: Sequence[str], background: str | None) -> Estimate:
    quiet = classes.index(background) if background in classes else None

    def score(counts: np.ndarray) -> dict[str, np.ndarray]:
        by_class = metrics.class_scores(counts)
        named = {f"{kind}_{name}": by_class[kind][..., i] for kind in by_class for i, name in enumerate(classes)}
        return metrics.scores(counts, quiet) | named

    tallies = np.stack([_tally_groups(seed, n_groups, len(classes)) for _, seed in rows.groupby("seed")], axis=1)
    n_seeds = tallies.shape[1]
    picked = np.random.default_rng(1).integers(n_seeds, size=(DRAWS, n_seeds))
    draws = {name: np.take_along_axis(drawn, picked, 1).mean(1) for name, drawn in score(_resample(tallies)).items()}
    # A segment counts once in the support, however many seeds or folds have scored it.
    repeats = rows.groupby(["dataset", "segment"])["seed"].transform("size") if "segment" in rows else n_seeds
    _, true, given = _tally_groups(rows.assign(weight=1 / repeats), n_groups, len(classes)).swapaxes(0, 1)
    is_quiet = np.array([name == background for name in classes])
    counted = dict.fromkeys(draws, true.sum(1)) | {"nar": true[:, is_quiet].sum(1), "fnr": true[:, ~is_quiet].sum(1)}
    for kind, sizes in (("recall", true), ("precision", given), ("f1", (true + given) / 2)):
        counted |= {f"{kind}_{name}": column for name, column in zip(classes, sizes.T, strict=True)}
    support = {name: (sizes.sum(), int(np.count_nonzero(sizes))) for name, sizes in counted.items()}
    return Estimate(score(tallies.sum(0)), draws, support)


def _tally_groups(rows: pd.DataFrame, n_groups: int, n_classes: int) -> np.ndarray:
    """(group, 3, class): each group's classes are counted as classes of their own, then pulled apart."""
    true, predicted = (rows["group"].to_numpy() * n_classes + rows[name].to_numpy() for name in ("label", "predicted"))
    counts = metrics.tally(true, predicted, n_groups * n_classes, rows["weight"].to_numpy(float))
    return counts.reshape(3, n_groups, n_classes).swapaxes(0, 1)


def _resample(tallies: np.ndarray) -> np.ndarray:
    rng, n = np.random.default_rng(0), len(tallies)
    offsets = n * np.arange(_DRAWS_AT_ONCE)[:, None]
    sums = []
    for _ in range(DRAWS // _DRAWS_AT_ONCE):
        picks = rng.integers(n, size=(_DRAWS_AT_ONCE, n)) + offsets
        times = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        sums.append(np.tensordot(times.astype(float), tallies, 1))
    return np.concatenate(sums)


def percentiles(draws: np.ndarray, groups: int) -> tuple[float, float]:
    """Percentiles widened to Student's t, because plain ones are too narrow for a handful of days."""
    if groups < 2 or np.isnan(draws).all():
        return np.nan, np.nan
    tail = special.ndtr(-np.sqrt(groups / (groups - 1)) * special.stdtrit(groups - 1, (1 + LEVEL) / 2))
    low, high = np.nanquantile(draws, [tail, 1 - tail])
    return low, high


def _wilson(share: float, n: float) -> tuple[float, float]:
    if n == 0 or np.isnan(share):
        return np.nan, np.nan
    z = special.ndtri((1 + LEVEL) / 2)
    centre, half = share + z**2 / (2 * n), z * np.sqrt(max(share * (1 - share), 0) / n + z**2 / (4 * n**2))
    return max((centre - half) / (1 + z**2 / n), 0.0), min((centre + half) / (1 + z**2 / n), 1.0)


def summarise(
    estimates: dict[str, Estimate], by: str = "route", names: Sequence[str] = metrics.METRICS
) -> pd.DataFrame:
    """A row for each estimate, with each named metric and its `_low` and `_high`."""
    rows = []
    for label, found in estimates.items():
        row: dict[str, object] = {by: label}
        for name in names:
            row[name] = found.value(name)
            row[f"{name}_low"], row[f"{name}_high"] = found.interval(name)
        rows.append(row)
    return pd.DataFrame(rows)


def differences(estimates: dict[str, Estimate], by: str = "route") -> pd.DataFrame:
    """Each pair's difference (first minus `versus`) in each metric.

    `p_value` is from Student's t on the bootstrap's standard error, Holm-adjusted over the metric's pairs.
    `real` says that it is below 0.05 and that the interval excludes zero.
    """
    rows = []
    for metric in metrics.METRICS:
        for (name, first), (versus, second) in combinations(estimates.items(), 2):
            gap, draws = first.value(metric) - second.value(metric), first.draws[metric] - second.draws[metric]
            if not np.isnan(gap):
                groups = min(first.support[metric][1], second.support[metric][1])
                rows.append((name, versus, metric, gap, *percentiles(draws, groups), _p_value(gap, draws, groups)))
    table = pd.DataFrame(rows, columns=[by, "versus", "metric", "difference", "low", "high", "p_value"])
    table["p_value"] = table.groupby("metric")["p_value"].transform(_holm)
    return table.assign(real=(table["p_value"] < 1 - LEVEL) & (table["low"] * table["high"] > 0))


def both_ways(pairs: pd.DataFrame, by: str = "route") -> pd.DataFrame:
    """A table of `differences` with each pair in both orders."""
    turned = pairs.assign(difference=-pairs["difference"], low=-pairs["high"], high=-pairs["low"])
    return pd.concat([pairs, turned.rename(columns={by: "versus", "versus": by})])


def _p_value(gap: float, draws: np.ndarray, groups: int) -> float:
    if groups < 2 or abs(gap) < 1e-12:
        return 1.0
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        t = abs(gap) / (np.nanstd(draws) * np.sqrt(groups / (groups - 1)))
    return float(2 * special.stdtr(groups - 1, -t))


def _holm(p_values: pd.Series) -> pd.Series:
    ordered = p_values.sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)
