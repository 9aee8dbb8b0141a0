"""Intervals and paired differences, as functions of a table of predictions.

The table has the columns `seed, group, label, predicted`, the column that is compared (`route`), and optionally
`weight`, `dataset` and `segment`. Groups are the units that were split. A score's variance comes from leaving out each
group in turn (the jackknife) and from the training seeds. Everything compared leaves out the same groups, so
differences are paired.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # loads its parts on first use

from sagnac.bench.evaluation import metrics

LEVEL = 0.95
ENDS = ("", "_low", "_high")
"""What follows a score's name in the columns of its value and its interval."""
_Z = NormalDist().inv_cdf((1 + LEVEL) / 2)
_TIE = 1e-12


class Support(NamedTuple):
    """What a score rests on."""

    sizes: np.ndarray
    """How many of its segments each group has."""
    segments: float
    """How many equally weighted segments they are worth."""
    witnesses: int
    """How many groups show the rarer outcome, which is usually an error."""
    carriers: float
    """How many groups would carry that outcome if they shared it equally, with the segments' own noise taken out."""

    @classmethod
    def of(cls, sizes: np.ndarray, segments: float, scores: np.ndarray) -> "Support":
        """From each group's own score."""
        n, rates = sizes[sizes > 0], scores[sizes > 0]
        rates = rates if 2 * (n @ rates) < n.sum() else 1 - rates
        witnesses = min((rates > _TIE).sum(), (rates < 1 - _TIE).sum())
        squares = (rates * np.maximum(rates * n - 1, 0) / np.maximum(n - 1, 1)).sum()
        return cls(sizes, segments, int(witnesses), rates.sum() ** 2 / squares if squares > _TIE**2 else np.inf)

    @property
    def groups(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @property
    def even_groups(self) -> float:
        """How many groups of equal size they are worth (Kish)."""
        return float(self.sizes.sum() ** 2 / (self.sizes**2).sum())

    @property
    def freedom(self) -> float:
        """The jackknife's degrees of freedom. Groups count equally if their segments err together, and by size if
        not, so this takes the middle."""
        return max((self.groups + self.even_groups) / 2 - 1, 1)

    @property
    def independent(self) -> float:
        """The most independent segments that it may be worth.

        Errors that few groups show cannot tell how they cluster. With none, a group counts as one segment. Each
        witness then divides the correlation that is presumed within a group by 4, and the jackknife takes over.
        """
        correlation = 0.25**self.witnesses
        return 1 / max((1 - correlation) / self.segments + correlation / self.even_groups, 1 / self.segments)


class Gap(NamedTuple):
    difference: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True)
class Estimate:
    """The scores of one route, each by its name."""

    by_seed: dict[str, np.ndarray]
    left_out: dict[str, np.ndarray]
    """The mean over the seeds, without each group in turn."""
    support: dict[str, Support]
    outcomes: dict[str, tuple[np.ndarray, np.ndarray]]
    """For each segment of the whole table, its share of a headline score and how often it counts towards it."""
    group: np.ndarray
    """The group of each of those segments."""

    def value(self, metric: str) -> float:
        return float(self.by_seed[metric].mean())

    def interval(self, metric: str) -> tuple[float, float]:
        """Student's t on the logit scale, and never narrower than Wilson's: groups may agree by luck."""
        value, support = self.value(metric), self.support[metric]
        if np.isnan(value):
            return np.nan, np.nan
        error, freedom = _standard_error(self.left_out[metric] - value, support, self.by_seed[metric])
        if np.isinf(error):
            return 0.0, 1.0
        low, high = _wilson(value, support.independent)
        if _TIE < value < 1 - _TIE:
            # A few groups that carry most errors hint at worse ones unseen, so that side has only their freedom.
            ends = np.array([_t(freedom), _t(min(freedom, max(support.carriers - 1, 2)))])
            down, up = (ends if value < 0.5 else ends[::-1]) * error / (value * (1 - value))
            lower, higher = scipy.special.expit(scipy.special.logit(value) + np.array([-down, up]))
            low, high = min(low, lower), max(high, higher)
        return float(min(low, value)), float(max(high, value))


def estimate(
    predictions: pd.DataFrame, classes: Sequence[str], background: str | None, by: str = "route"
) -> dict[Any, Estimate]:
    """An estimate for each value of `by`. Its metrics include `recall_CLASS`, `precision_CLASS`, `f1_CLASS`."""
    group, names = pd.factorize(predictions["group"], sort=True)
    coded = pd.DataFrame(
        {"rival": predictions[by].to_numpy(), "seed": predictions["seed"].to_numpy(), "group": group}
        | {name: metrics.positions(predictions[name], classes) for name in ("label", "predicted")}
        | {"weight": np.asarray(predictions.get("weight", 1.0), float)}
    )
    coded["segment"] = _segment_numbers(predictions, coded)
    owners = coded.groupby("segment")["group"].first().to_numpy()
    rivals = coded.groupby("rival", sort=False)
    return {name: _estimate(rows, len(names), owners, classes, background) for name, rows in rivals}


def _segment_numbers(predictions: pd.DataFrame, coded: pd.DataFrame) -> pd.Series:
    """One number for a segment, whichever rival, seed or fold has scored it. Unnamed segments pair by their order."""
    if "segment" in predictions:
        names = [predictions[name].to_numpy() for name in ("dataset", "segment") if name in predictions]
    else:
        names = [coded.groupby(["rival", "seed", "group", "label"], sort=False).cumcount()]
    return coded.groupby(["group", "label", *names], sort=False, dropna=False).ngroup()


def _estimate(
    rows: pd.DataFrame, n_groups: int, owners: np.ndarray, classes: Sequence[str], background: str | None
) -> Estimate:
    quiet = classes.index(background) if background in classes else None

    def score(counts: np.ndarray) -> dict[str, np.ndarray]:
        by_class = metrics.class_scores(counts)
        named = {f"{kind}_{name}": by_class[kind][..., i] for kind in by_class for i, name in enumerate(classes)}
        return metrics.scores(counts, quiet) | named

    tallies = np.stack([_tally_groups(seed, n_groups, len(classes)) for _, seed in rows.groupby("seed")], axis=1)
    left_out = {name: found.mean(1) for name, found in score(_without_each(tallies)).items()}
    # A segment counts once in the support, however many seeds or folds have scored it.
    segment = rows["segment"].to_numpy()
    once = _tally_groups(rows.assign(weight=1 / np.bincount(segment)[segment]), n_groups, len(classes))
    _, true, given = once.swapaxes(0, 1)
    is_quiet = np.array([name == background for name in classes])
    sizes = {"accuracy": true.sum(1), "macro_f1": true.sum(1), "false_alarm_share": given[:, ~is_quiet].sum(1)}
    sizes |= {"nar": true[:, is_quiet].sum(1), "fnr": true[:, ~is_quiet].sum(1)}
    for kind, counts in (("recall", true), ("precision", given), ("f1", (true + given) / 2)):
        sizes |= {f"{kind}_{name}": column for name, column in zip(classes, counts.T, strict=True)}
    outcomes, by_group, support = _outcomes(rows, len(owners), quiet), score(once), {}
    for name, counts in sizes.items():
        own = by_group["accuracy" if name == "macro_f1" else name]
        segments = 1 / (outcomes[name][0] ** 2).sum() if name in outcomes and counts.any() else counts.sum()
        support[name] = Support.of(counts, segments, own)
    return Estimate(score(tallies.sum(0)), left_out, support, outcomes, owners)


def _outcomes(rows: pd.DataFrame, n_segments: int, quiet: int | None) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Macro-F1 is no mean over segments. Its stand-in here is the accuracy with every class counting equally."""
    segment, label, predicted, weight = (rows[name].to_numpy() for name in ("segment", "label", "predicted", "weight"))
    calm, silent, right = label == quiet, predicted == quiet, label == predicted
    weighted = {
        "accuracy": (weight, right),
        "macro_f1": (weight / np.maximum(np.bincount(label, weight), _TIE)[label], right),
        "nar": (weight * calm, ~silent),
        "fnr": (weight * ~calm, silent),
    }
    found = {}
    for name, (weights, counted) in weighted.items():
        whole, part = (np.bincount(segment, amount, n_segments) for amount in (weights, weights * counted))
        found[name] = whole / (whole.sum() or 1), part / np.where(whole > 0, whole, 1)
    return found


def _tally_groups(rows: pd.DataFrame, n_groups: int, n_classes: int) -> np.ndarray:
    """(group, 3, class): each group's classes are counted as classes of their own, then pulled apart."""
    true, predicted = (rows["group"].to_numpy() * n_classes + rows[name].to_numpy() for name in ("label", "predicted"))
    counts = metrics.tally(true, predicted, n_groups * n_classes, rows["weight"].to_numpy(float))
    return counts.reshape(3, n_groups, n_classes).swapaxes(0, 1)


def _without_each(tallies: np.ndarray) -> np.ndarray:
    """The sum of all other groups. Subtracting from the total would leave rounding errors where a class vanishes."""
    others = np.zeros_like(tallies)
    others[1:] += tallies[:-1].cumsum(0)
    others[:-1] += tallies[:0:-1].cumsum(0)[::-1]
    return others


def _standard_error(moves: np.ndarray, support: Support, *by_seed: np.ndarray) -> tuple[float, float]:
    """From how far leaving out each group moves a score, and from its seeds; with Welch's degrees of freedom."""
    if support.groups < 2 or np.isnan(moves).any():
        return np.inf, 1.0
    parts = [((1 - 1 / support.groups) * (moves**2).sum(), support.freedom)]
    parts += [(scores.var(ddof=1) / len(scores), len(scores) - 1) for scores in by_seed if len(scores) > 1]
    variances, freedoms = np.transpose(parts)
    if (variance := variances.sum()) < _TIE**2:
        return 0.0, support.freedom
    return float(np.sqrt(variance)), min(support.freedom, 1 / ((variances / variance) ** 2 / freedoms).sum())


def _t(freedom: float) -> float:
    return float(scipy.special.stdtrit(freedom, (1 + LEVEL) / 2))


def _wilson(share: float, n: float) -> tuple[float, float]:
    centre, half = share + _Z**2 / (2 * n), _Z * np.sqrt(max(share * (1 - share), 0) / n + _Z**2 / (4 * n**2))
    return max((centre - half) / (1 + _Z**2 / n), 0.0), min((centre + half) / (1 + _Z**2 / n), 1.0)


def likely_shares(true: float, seen: float, high: float) -> tuple[float, float]:
    """What a sample may show if the share is `true`, given that it bounds the share `seen` below `high`."""
    if high >= 1:
        return 0.0, 1.0
    reach = (high - seen) * np.sqrt(true * (1 - true) / (high * (1 - high)))  # Wilson's bound gives the sample's size
    return true - reach, true + reach


def gap(first: Estimate, second: Estimate, metric: str) -> Gap:
    """First minus second in a headline score: a paired t test over the groups, and McNemar's over the segments.

    The wider interval and the larger p-value count. Only groups on which the two differ give degrees of freedom.
    """
    difference = first.value(metric) - second.value(metric)
    if np.isnan(difference):
        return Gap(np.nan, np.nan, np.nan, np.nan)
    support = min(first.support[metric], second.support[metric], key=lambda found: found.groups)
    moves = first.left_out[metric] - second.left_out[metric] - difference
    # A verdict errs on the safe side: without its usual factor, the jackknife is never too small on average.
    moves *= np.sqrt(support.groups / max(support.groups - 1, 1))
    error, freedom = _standard_error(moves, support, first.by_seed[metric], second.by_seed[metric])
    if np.isinf(error):
        return Gap(difference, -1.0, 1.0, 1.0)
    (shares, ours), (other_shares, theirs) = first.outcomes[metric], second.outcomes[metric]
    if np.array_equal(shares > 0, other_shares > 0):
        steps = np.abs(shares * (ours - theirs))
        witnesses = len(np.unique(first.group[steps > _TIE]))
    else:  # other segments of the same groups, which cannot be paired one by one
        steps, witnesses = np.zeros(1), support.groups
    freedom, size = min(freedom, max(witnesses - 1, 1)), abs(difference)
    unseen = _wilson(0, support._replace(witnesses=witnesses).independent)[1]
    reach, p_value = max(_t(freedom) * error, unseen), 2 * scipy.special.stdtr(freedom, -size / max(error, _TIE))
    if steps.sum() > _TIE:
        steps *= max(1, size / steps.sum())  # in macro-F1, a few segments can weigh more than their shares
        spread, continuity = np.linalg.norm(steps), (steps**2).sum() / steps.sum()
        reach = max(reach, _Z * spread + continuity)
        p_value = max(p_value, 2 * scipy.special.ndtr((continuity - size) / spread))
    p_value = min(float(p_value), 1.0) if witnesses and size > _TIE else 1.0
    # With one or two witnesses, Student's t reaches further than the two scores' own intervals allow.
    (low, high), (other_low, other_high) = first.interval(metric), second.interval(metric)
    ends = max(difference - reach, min(low - other_high, 0)), min(difference + reach, max(high - other_low, 0))
    return Gap(difference, *ends, p_value)


def summarise(
    estimates: Mapping[Any, Estimate], by: str = "route", names: Sequence[str] = metrics.METRICS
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


def unpaired_gap(first: Estimate, second: Estimate, metric: str) -> Gap:
    """First minus second, on different test sets: Newcombe's interval from the two scores' own."""
    (one, one_low, one_high), (other, other_low, other_high) = (
        (found.value(metric), *found.interval(metric)) for found in (first, second)
    )
    difference = one - other
    down, up = np.hypot(one - one_low, other_high - other), np.hypot(one_high - one, other - other_low)
    p_value = 2 * scipy.special.ndtr(-_Z * abs(difference) / max(down if difference > 0 else up, _TIE))
    return Gap(difference, difference - down, difference + up, float(p_value))


def differences(
    estimates: Mapping[Any, Estimate], by: str = "route", test_sets: Mapping[Any, int] | None = None
) -> pd.DataFrame:
    """Each pair's difference (first minus `versus`) in each metric. Estimates of different `test_sets` are unpaired.

    `p_value` is Holm-adjusted over the metric's pairs.
    `real` says that it is below 0.05 and that the interval excludes zero.
    """
    rows = []
    for metric, (name, versus) in product(metrics.METRICS, combinations(estimates, 2)):
        paired = test_sets is None or test_sets[name] == test_sets[versus]
        found = (gap if paired else unpaired_gap)(estimates[name], estimates[versus], metric)
        if not np.isnan(found.difference):
            rows.append((name, versus, metric, *found, paired))
    table = pd.DataFrame(rows, columns=[by, "versus", "metric", *Gap._fields, "paired"])
    table["p_value"] = table.groupby("metric")["p_value"].transform(_holm)
    return table.assign(real=(table["p_value"] < 1 - LEVEL) & (table["low"] * table["high"] > 0))


def both_ways(pairs: pd.DataFrame, by: str = "route") -> pd.DataFrame:
    """A table of `differences` with each pair in both orders."""
    turned = pairs.assign(difference=-pairs["difference"], low=-pairs["high"], high=-pairs["low"])
    return pd.concat([pairs, turned.rename(columns={by: "versus", "versus": by})])


def _holm(p_values: pd.Series) -> pd.Series:
    ordered = p_values.sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)
