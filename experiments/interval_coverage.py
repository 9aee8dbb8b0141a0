"""How often the intervals hold the truth, on simulated predictions: `python -m experiments.interval_coverage`.

Two equally good routes label three classes in groups of unequal size. Each route's error rate in a group is normal on
the logit scale, and half of that variance is common to both routes.
"""

import argparse
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from sagnac.bench.evaluation import metrics, statistics

CLASSES = np.array(["background", "dig", "walk"], object)
SHARES = np.array([0.5, 0.3, 0.2])
SIZE_SPREAD = 0.5
"""The standard deviation of a group's log size."""


class Case(NamedTuple):
    groups: int
    accuracy: float
    spread: float
    """The standard deviation between groups of the error rate's logit."""
    segments: int = 200
    """In the median group."""


RARE = Case(16, 0.98, 2.0, 24)
CASES = [*(Case(*case) for case in product((2, 3, 4, 12), (0.6, 0.8, 0.95, 0.99), (0.0, 0.5, 1.0))), RARE]


def median_logit(case):
    """The centre at which the mean error rate over all possible groups is the case's."""
    nodes, weights = special.roots_hermitenorm(60)

    def excess(centre):
        return np.average(special.expit(centre + case.spread * nodes), weights=weights) - (1 - case.accuracy)

    return optimize.brentq(excess, -20, 20)


def true_scores(accuracy):
    """An error goes to either other class with equal chance."""
    error = 1 - accuracy
    given = SHARES * accuracy + (1 - SHARES) * error / 2
    macro_f1 = (2 * SHARES * accuracy / (SHARES + given)).mean()
    return {"accuracy": accuracy, "macro_f1": macro_f1, "nar": error, "fnr": error / 2}


def predictions(case, centre, rng):
    sizes = np.ceil(case.segments * rng.lognormal(0, SIZE_SPREAD, case.groups)).astype(int)
    group = np.repeat(np.arange(case.groups), sizes)
    label = rng.choice(3, len(group), p=SHARES)
    luck = (rng.standard_normal((1, case.groups)) + rng.standard_normal((2, case.groups))) / np.sqrt(2)
    wrong = rng.random((2, len(group))) < special.expit(centre + case.spread * luck)[:, group]
    predicted = (label[None] + wrong * rng.integers(1, 3, wrong.shape)) % 3
    columns = {"route": np.repeat(["a", "b"], len(group)), "seed": 0, "group": np.tile(group, 2)}
    table = pd.DataFrame(columns | {"label": CLASSES[np.tile(label, 2)], "predicted": CLASSES[predicted.ravel()]})
    return table, sizes, np.bincount(group, wrong[0])


def cluster_robust_width(sizes, errors):
    """Of Student's t interval with the usual sandwich variance."""
    n, residuals = len(sizes), errors - sizes * errors.sum() / sizes.sum()
    return 2 * stats.t.ppf(0.975, n - 1) * np.sqrt(n / (n - 1) * (residuals**2).sum()) / sizes.sum()


def measure(case, repeats, seed=0):
    """Each score's coverage and share of real gaps, and accuracy's mean width over the cluster-robust interval's."""
    rng = np.random.default_rng([seed, case.groups, round(100 * case.accuracy), round(100 * case.spread)])
    centre, truth, rows = median_logit(case), true_scores(case.accuracy), []
    for _ in range(repeats):
        table, sizes, errors = predictions(case, centre, rng)
        both = statistics.estimate(table, list(CLASSES), "background").values()
        row = {"width": np.ptp(next(iter(both)).interval("accuracy")), "usual": cluster_robust_width(sizes, errors)}
        for name in metrics.METRICS:
            intervals, gap = (found.interval(name) for found in both), statistics.gap(*both, name)
            row[f"covers {name}"] = np.mean([low <= truth[name] <= high for low, high in intervals])
            row[f"real {name}"] = gap.low * gap.high > 0
        rows.append(row)
    means = pd.DataFrame(rows).mean()
    means["width"] /= means["usual"]
    return means.drop("usual").sort_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500, help="test sets for each case")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    index = pd.MultiIndex.from_tuples(CASES, names=Case._fields)
    table = pd.DataFrame([measure(case, options.repeats, options.seed) for case in CASES], index)
    print(table.round(3).to_string(), end="\n\n")
    print(table.groupby("groups").agg(["min", "mean", "max"]).T.round(3).to_string())
