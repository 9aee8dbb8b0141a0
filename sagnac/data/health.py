"""Counting a dataset's NaNs and dead channels."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from sagnac.data.blocks import Block, Signals
from sagnac.data.schema import MISSING_ABOVE, Header

_MOST_NAMED = 10

Faults = dict[str, Any]
"""A block's faults, as JSON. `non_finite` has a count for each segment. `constant` has, for each channel that never
changes in some segments, their number and its value in the block's first segment."""


def block_faults(block: Block, signals: Signals) -> Faults:
    found, names = extremes(signals.otdr), [*map(str, range(block.channels.start, block.channels.stop)), "sagnac"]
    if signals.sagnac is not None and block.channels.start == 0:
        found = np.concatenate([found, extremes(signals.sagnac[:, None])], axis=2)
    low, high, missing = found
    counts = (~(low < high)).sum(0)
    return {
        "non_finite": missing.sum(1).astype(int).tolist(),
        "constant": {names[row]: (int(counts[row]), float(low[0, row])) for row in np.flatnonzero(counts)},
    }


def extremes(samples: np.ndarray) -> np.ndarray:
    """The least and greatest value, and the count of NaNs, infinities and fill values, as (3, segment, channel)."""
    low, high = samples.min(-1).astype(float), samples.max(-1).astype(float)
    missing = np.zeros_like(low)
    if (flawed := ~(np.maximum(-low, high) < MISSING_ABOVE)).any():
        rows = samples[flawed]
        present = np.abs(rows) < np.float32(MISSING_ABOVE)
        low[flawed] = rows.min(-1, where=present, initial=np.inf)
        high[flawed] = rows.max(-1, where=present, initial=-np.inf)
        missing[flawed] = (~present).sum(-1)
    return np.stack([low, high, missing])


def total_faults(header: Header, blocks: list[Block], found: list[Faults]) -> dict[str, Any]:
    """A dataset's health, from the faults of its blocks."""
    non_finite = np.zeros(header.n_segments, int)
    for block, faults in zip(blocks, found, strict=True):
        non_finite[block.segments] += faults["non_finite"]
    dead: Counter[str] = Counter()
    for _, group in groupby(zip(blocks, found, strict=True), key=lambda pair: pair[0].segments):
        dead.update(_dead_channels(list(group)))
    affected = np.flatnonzero(non_finite)
    return {
        "shape": list(header.shape),
        "share_read": sum(math.prod(block.shape) for block in blocks) / math.prod(header.shape),
        "non_finite_samples": int(non_finite.sum()),
        "non_finite_segments": len(affected),
        "first_non_finite_segments": affected[:_MOST_NAMED].tolist(),
        "dead_channels": {name: dead[name] for name in (*map(str, range(header.n_channels)), "sagnac") if dead[name]},
    }


def _dead_channels(found: list[tuple[Block, Faults]]) -> dict[str, int]:
    """Among the blocks of some segments. In a long segment, a dead channel has one value through all its stretches."""
    stretches = len({block.samples.start for block, _ in found})
    counts, values = {}, defaultdict(list)
    for _, faults in found:
        for name, (count, value) in faults["constant"].items():
            counts[name] = count
            values[name].append(value)
    return {
        name: counts[name]
        for name, seen in values.items()
        if len(seen) == stretches and len(set(filter(math.isfinite, seen))) < 2
    }


def health_warnings(health: Mapping[str, Any]) -> list[str]:
    """What `total_faults` gives, in words."""
    found, total = [], health["shape"][0]
    if count := health["non_finite_segments"]:
        first = ", ".join(map(str, health["first_non_finite_segments"])) + "..." * (count > _MOST_NAMED)
        found.append(
            f"Samples that are NaN, infinite or a fill value: {health['non_finite_samples']:,}, "
            f"in {count:,} of {total:,} segments (number {first})."
        )
    if dead := health["dead_channels"]:
        named = [f"channel {channel} in {count:,}" for channel, count in list(dead.items())[:_MOST_NAMED]]
        more = f", and {len(dead) - _MOST_NAMED:,} more channels" * (len(dead) > _MOST_NAMED)
        found.append(f"Dead channels, constant or all NaN: {', '.join(named)} of {total:,} segments{more}.")
    return found
