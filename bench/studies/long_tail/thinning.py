"""Training sets with a long tail, and test weights that stand for one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench.splits import Fold
from sagnac.scenarios.schedule import scale_counts


def tail_shares(background: str, threats: Sequence[str], ratio: float, spread: float) -> dict[str, float]:
    """Each class's share of all segments. Threats fall geometrically, the last `spread` times rarer than the first."""
    falling = np.geomspace(spread, 1, len(threats))
    shares = falling / falling.sum() / (ratio + 1)
    return {background: ratio / (ratio + 1)} | dict(zip(threats, shares.tolist(), strict=True))


def largest_size(shares: Mapping[str, float], available: Mapping[str, int]) -> int:
    """The most segments that can have these shares without repeating one."""
    return min(math.floor(available.get(name, 0) / share + 1e-9) for name, share in shares.items())


def tail_counts(shares: Mapping[str, float], background: str, size: int) -> dict[str, int]:
    """`size` segments in these shares. Rounding never lowers the ratio, so too few leave the threats empty."""
    threats: dict[str, Any] = {name: share for name, share in shares.items() if name != background}
    total = math.floor(size * sum(threats.values()) + 1e-9)
    counts = scale_counts(threats, total) if total >= len(threats) else dict.fromkeys(threats, 0)
    return {background: size - total} | counts


def balanced_counts(classes: Sequence[str], size: int) -> dict[str, int]:
    return scale_counts(dict.fromkeys(classes, 1), size)


def thin(labels: pd.Series, fold: Fold, counts: Mapping[str, int], seed: int) -> Fold:
    """So many training rows of each class, validation rows in the same shares, and every test row.

    For one seed, a smaller count keeps part of what a larger one keeps.
    """
    scale = len(fold.validation) / len(fold.train)
    held = {name: max(1, round(count * scale)) for name, count in counts.items()}
    return Fold(_keep(labels, fold.train, counts, seed), _keep(labels, fold.validation, held, seed), fold.test)


def _keep(labels: pd.Series, rows: np.ndarray, counts: Mapping[str, int], seed: int) -> np.ndarray:
    shuffled = np.random.default_rng([seed, 3]).permutation(rows)
    names = labels.to_numpy()[shuffled]
    return np.sort(np.concatenate([shuffled[names == name][:count] for name, count in counts.items()]))


def weights(labels: pd.Series, shares: Mapping[str, float]) -> pd.Series:
    """What each test segment counts for, so that the classes have these shares. The mean is 1 if all are present."""
    return labels.map(shares) * len(labels) / labels.map(labels.value_counts())
