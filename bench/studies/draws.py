"""Which rows train and validate, for each seed: other validation groups, a few labelled recordings, or a long tail."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench.evaluation.splits import Draw, Fold, hold_out
from sagnac.scenarios.schedule import scale_counts


def revalidating(labels: pd.Series, group: np.ndarray, fold: Fold) -> Draw:
    """The fold with other validation groups for each seed, so that intervals cover the luck of that choice too."""
    rest = fold.seen(len(labels))

    @cache
    def draw(seed: int) -> Fold:
        held = hold_out(labels, group, rest, 1000 + seed) if seed else np.zeros_like(rest)
        enough = labels[held].nunique() >= labels.iloc[fold.validation].nunique()
        return Fold(np.flatnonzero(rest & ~held), np.flatnonzero(held), fold.test) if enough else fold

    return draw


def few_shot(labels: pd.Series, takes: np.ndarray, pool: np.ndarray, test: np.ndarray, shots: int, seed: int) -> Fold:
    """`shots` recordings of each class, validation data included. For one seed, more shots add to fewer."""
    shuffled = np.random.default_rng([seed, 4]).permutation(np.unique(takes[pool]))
    drawn = [
        shuffled[np.isin(shuffled, takes[pool & (labels == name).to_numpy()])][:shots] for name in labels[pool].unique()
    ]
    chosen = pool & np.isin(takes, np.concatenate(drawn))
    held = hold_out(labels, takes, chosen, seed)
    if not held.any():  # one recording a class, and perhaps one segment
        held = hold_out(labels, np.arange(len(labels)), chosen, seed)
    return Fold(np.flatnonzero(chosen & ~held), np.flatnonzero(held if held.any() else chosen), test)


def fewest_recordings(labels: pd.Series, takes: np.ndarray, pool: np.ndarray) -> int:
    """Of any class in the mask `pool`."""
    return pd.Series(takes[pool]).groupby(labels[pool].to_numpy()).nunique().min()


@dataclass(frozen=True)
class Tail:
    """Training data with `ratio` background segments to each threat."""

    background: str
    threats: Mapping[str, float]
    """How common each is among the threats."""
    ratio: float
    max_segments: int | None = None

    @property
    def shares(self) -> dict[str, float]:
        """Each class's share of all segments."""
        weights = np.array(list(self.threats.values()), float)
        shares = dict(zip(self.threats, (weights / weights.sum() / (self.ratio + 1)).tolist(), strict=True))
        return {self.background: self.ratio / (self.ratio + 1)} | shares

    def counts(self, labels: pd.Series) -> dict[str, int]:
        """How many of these segments to keep: no more than the background, so that the ratios share a size."""
        available = labels.value_counts().to_dict()
        largest = min(math.floor(available.get(name, 0) / share + 1e-9) for name, share in self.shares.items())
        counts = self.counts_of(min(available.get(self.background, 0), self.max_segments or len(labels), largest))
        return {name: min(count, available.get(name, 0)) for name, count in counts.items()}

    def counts_of(self, size: int) -> dict[str, int]:
        """`size` segments in these shares. Rounding never lowers the ratio, so too few leave the threats empty."""
        threats: dict[str, Any] = {name: self.shares[name] for name in self.threats}
        total = math.floor(size * sum(threats.values()) + 1e-9)
        counts = scale_counts(threats, total) if total >= len(threats) else dict.fromkeys(threats, 0)
        return {self.background: size - total} | counts

    def shortfall(self, labels: pd.Series, folds: Sequence[Fold], least: int) -> str | None:
        """Why the folds cannot have this ratio with `least` training segments in every class; None if they can."""
        fewest, name = min((n, name) for fold in folds for name, n in self.counts(labels.iloc[fold.train]).items())
        if fewest >= least:
            return None
        return (
            f"The data is too small for {self.ratio:g}:1, which is left out: {name} would have fewer than {least} "
            f"training segments. It needs about {math.ceil(least / min(self.shares.values())):,} of background to "
            "train on, and enough of each threat."
        )

    def weights(self, labels: pd.Series) -> pd.Series:
        """What each test segment counts for, so that classes have these shares. The mean is 1 if all are present."""
        return labels.map(self.shares) * len(labels) / labels.map(labels.value_counts())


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
