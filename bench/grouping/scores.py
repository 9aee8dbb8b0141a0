"""Validation scores of a grouping, and the order that they give."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sagnac.bench import metrics
from sagnac.bench.routes.interface import Task

SCORES = (*metrics.METRICS, "likelihood")
BRANCHES = ["branch_a", "branch_b"]


def validation_scores(predicted: np.ndarray, p_true: np.ndarray, y: np.ndarray, task: Task) -> dict[str, float]:
    """The four metrics, and `likelihood`: the geometric mean of the probability given to the true class.

    Likelihood still tells groupings apart when accuracy, which moves in whole segments and stops at 1, cannot.
    """
    background = None if task.background_class is None else task.classes.index(task.background_class)
    found = metrics.scores(metrics.tally(y, predicted, task.n_classes), background)
    likelihood = np.exp(np.log(np.maximum(p_true, np.finfo(float).tiny)).mean())
    return {name: float(found[name]) for name in metrics.METRICS} | {"likelihood": float(likelihood)}


def best_first(trials: pd.DataFrame, keys: Sequence[str] = ("accuracy", "likelihood")) -> pd.DataFrame:
    """Each grouping's mean scores over its rows, sorted by `keys`. Its index is the grouping's number."""
    means = trials.groupby("grouping").agg(dict.fromkeys(BRANCHES, "first") | dict.fromkeys(SCORES, "mean"))
    # Equal accuracies must stay equal when they are averaged in another order.
    return means.round({"accuracy": 12}).sort_values(list(keys), ascending=False, kind="stable")
