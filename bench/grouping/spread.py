"""Whether groupings differ by more than the luck of training, and whether two rankings agree."""

from typing import Any

import numpy as np
import pandas as pd
import scipy  # loads its parts on first use
from jaxtyping import Float

from sagnac.bench.evaluation.statistics import LEVEL

SHUFFLES = 9999
FEWEST_TO_CORRELATE = 3


def by_seed(trials: pd.DataFrame) -> Float[np.ndarray, "grouping seed"]:
    """The validation accuracies of a stage, whose rows go through the groupings for each seed in turn."""
    return trials["accuracy"].to_numpy().reshape(trials["seed"].nunique(), -1).T


def spread(accuracy: Float[np.ndarray, "grouping seed"]) -> dict[str, Any]:
    """Standard deviations between groupings under one seed, and between seeds under one grouping.

    If groupings make no difference the two are about equal. Whatever cannot be told from so few is None.
    """
    groupings, seeds = accuracy.shape
    p_value = _p_value(accuracy) if min(groupings, seeds) > 1 else None
    return {
        "groupings": groupings,
        "seeds": seeds,
        "between_groupings": float(np.sqrt(accuracy.var(axis=0, ddof=1).mean())) if groupings > 1 else None,
        "between_seeds": float(np.sqrt(accuracy.var(axis=1, ddof=1).mean())) if seeds > 1 else None,
        "p_value": p_value,
        "stands_out": None if p_value is None else p_value < 1 - LEVEL,
    }


def _p_value(accuracy: Float[np.ndarray, "grouping seed"]) -> float:
    """How often the groupings' means differ as much once each seed's scores are dealt to the groupings at random.

    An F test would assume normal scores, and these are often either near chance or near 1.
    """
    rng = np.random.default_rng(0)
    dealt = np.array([rng.permuted(accuracy, axis=0).mean(axis=1).var() for _ in range(SHUFFLES)])
    return float((1 + (dealt >= accuracy.mean(axis=1).var() - 1e-12).sum()) / (1 + SHUFFLES))


def rank_agreement(first: np.ndarray, second: np.ndarray) -> float | None:
    """Spearman's correlation; None for too few groupings, or where one side ties them all."""
    first, second = np.round(first, 12), np.round(second, 12)
    if len(first) < FEWEST_TO_CORRELATE or not (np.ptp(first) and np.ptp(second)):
        return None
    return float(scipy.stats.spearmanr(first, second).statistic)


def verdict(screening: dict[str, Any]) -> str:
    """The spread of the screening, in words."""
    if screening["groupings"] == 1:
        return "Only one grouping was screened, so there is nothing to compare it with."
    between = f"Validation accuracy in screening varies by {100 * screening['between_groupings']:.1f} points between "
    if screening["stands_out"] is None:
        return f"{between}groupings. With one seed this cannot be told from noise; raise grouping.screening_seeds."
    outcome = "stands out" if screening["stands_out"] else "does not stand out"
    return (
        f"The effect of the grouping {outcome} from the noise of training. {between}groupings and by "
        f"{100 * screening['between_seeds']:.1f} between seeds (standard deviations; p = {screening['p_value']:.2g})."
    )
