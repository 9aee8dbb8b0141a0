"""The ways to halve the channels, and those that are tried first."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sagnac.bench.report.paper import table_4

PAPER_CHANNELS = 12


class Grouping(NamedTuple):
    """A halving and its mirror image are one grouping: A has the odd channel, or else channel 0."""

    branch_a: tuple[int, ...]
    branch_b: tuple[int, ...]

    @classmethod
    def of(cls, half: Iterable[int], n_channels: int) -> "Grouping":
        one = {int(channel) for channel in half}
        halves = tuple(sorted(one)), tuple(channel for channel in range(n_channels) if channel not in one)
        return cls(*sorted(halves, key=lambda channels: (-len(channels), channels)))

    @property
    def columns(self) -> dict[str, str]:
        return {name: " ".join(map(str, channels)) for name, channels in self._asdict().items()}


def count_groupings(n_channels: int) -> int:
    ways = math.comb(n_channels, n_channels // 2)
    return ways if n_channels % 2 else ways // 2


def named_groupings(n_channels: int) -> dict[Grouping, str]:
    """Contiguous, interleaved and, for 12 channels, those of the paper's Table 4, whose fifth is the contiguous."""
    halves: dict[str, Iterable[int]] = {
        "contiguous": range((n_channels + 1) // 2),
        "interleaved": range(0, n_channels, 2),
    }
    if n_channels == PAPER_CHANNELS:
        halves |= {f"paper {row.paper_rank}": map(int, row.branch_a.split()) for row in table_4().itertuples()}
    names: dict[Grouping, list[str]] = {}
    for name, half in halves.items():
        names.setdefault(Grouping.of(half, n_channels), []).append(name)
    return {grouping: ", ".join(found) for grouping, found in names.items()}


def draw_groupings(n_channels: int, size: int, seed: int) -> list[Grouping]:
    """Up to `size` different groupings: the named ones, then others at random. A larger size only adds more."""
    rng, total = np.random.default_rng(seed), count_groupings(n_channels)
    found = dict.fromkeys(named_groupings(n_channels))
    while len(found) < min(size, total):
        found[Grouping.of(rng.permutation(n_channels)[: n_channels // 2], n_channels)] = None
    return list(found)[:size]


def membership(groupings: Sequence[Grouping]) -> Float[np.ndarray, "grouping channel"]:
    """1 where a channel is in branch A and 0 where it is in B."""
    channels = np.arange(sum(map(len, groupings[0])))
    return np.array([np.isin(channels, grouping.branch_a) for grouping in groupings], np.float32)
