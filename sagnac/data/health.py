"""Counting a dataset's NaNs and dead channels."""

from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import xarray as xr

from sagnac.data.schema import Header, shape_of
from sagnac.data.store import Block, blocks_of, chunk_shape
from sagnac.jobs import run_units

_MOST_NAMED = 10


def check_health(dataset: xr.Dataset, most_bytes: int | None = None) -> dict[str, Any]:
    """Count NaNs and infinities, and for each channel the segments in which it never changes.

    With `most_bytes`, only evenly spaced parts of a larger dataset are read, and `share_read` is below 1.
    """
    otdr = dataset["otdr"]
    header = Header(*shape_of(otdr), dtype=str(otdr.dtype))
    blocks = blocks_of(header, chunk_shape(header))
    if most_bytes is not None and otdr.nbytes > most_bytes:
        blocks = _spread(blocks, most_bytes / otdr.nbytes)
    check = partial(_check_block, dataset)
    found = run_units(check, blocks, "Checking samples", threads=2) if most_bytes is None else map(check, blocks)
    dead = np.zeros(header.n_channels + 1, int)  # the Sagnac signal is last
    non_finite, affected = 0, []
    for segments, results in groupby(zip(blocks, found, strict=True), key=lambda pair: pair[0].segments):
        low, high, missing = _combine(list(results), header.n_channels)
        dead += (~(low < high) & (missing >= 0)).sum(0)
        non_finite += int(missing.clip(0).sum())
        affected += (segments.start + np.flatnonzero((missing > 0).any(1))).tolist()
    names = [*map(str, range(header.n_channels)), "sagnac"]
    return {
        "shape": list(otdr.shape),
        "share_read": sum(_size(block) for block in blocks) / otdr.size,
        "non_finite_samples": non_finite,
        "non_finite_segments": len(affected),
        "first_non_finite_segments": affected[:_MOST_NAMED],
        "dead_channels": {names[channel]: int(dead[channel]) for channel in np.flatnonzero(dead)},
    }


def _size(block: Block) -> int:
    return int(np.prod([part.stop - part.start for part in (block.segments, block.channels, block.samples)]))


def _spread(blocks: list[Block], share: float) -> list[Block]:
    """About `share` of the blocks, with every channel of each stretch that is kept."""
    stretches = [list(group) for _, group in groupby(blocks, key=lambda block: (block.segments, block.samples))]
    kept = np.linspace(0, len(stretches) - 1, max(1, int(share * len(stretches)))).round().astype(int)
    return [block for index in kept for block in stretches[index]]


def _check_block(dataset: xr.Dataset, block: Block) -> list[np.ndarray]:
    found = [extremes(dataset["otdr"].variable[block.segments, block.channels, block.samples].values)]
    if "sagnac" in dataset and block.channels.start == 0:
        found.append(extremes(dataset["sagnac"].variable[block.segments, block.samples].values[:, None]))
    return found


def extremes(samples: np.ndarray) -> np.ndarray:
    """The least and greatest finite value and the count of others, as (3, segment, channel)."""
    low, high = samples.min(-1).astype(float), samples.max(-1).astype(float)
    missing = np.zeros_like(low)
    if (flawed := ~(np.isfinite(low) & np.isfinite(high))).any():
        rows = samples[flawed]
        is_finite = np.isfinite(rows)
        low[flawed] = rows.min(-1, where=is_finite, initial=np.inf)
        high[flawed] = rows.max(-1, where=is_finite, initial=-np.inf)
        missing[flawed] = (~is_finite).sum(-1)
    return np.stack([low, high, missing])


def _combine(results: list[tuple[Block, list[np.ndarray]]], n_channels: int) -> np.ndarray:
    """`extremes` over all the blocks of some segments. The count is -1 for a Sagnac signal that is absent."""
    total = np.empty((3, results[0][1][0].shape[1], n_channels + 1))
    total[:] = np.array([np.inf, -np.inf, -1])[:, None, None]
    for block, found in results:
        for channels, (low, high, missing) in zip((block.channels, slice(n_channels, None)), found, strict=False):
            so_far = total[:, :, channels]
            so_far[:] = np.minimum(so_far[0], low), np.maximum(so_far[1], high), so_far[2].clip(0) + missing
    return total


def health_warnings(health: Mapping[str, Any]) -> list[str]:
    """The faults that `check_health` found, in words."""
    found, total = [], health["shape"][0]
    if count := health["non_finite_segments"]:
        first = ", ".join(map(str, health["first_non_finite_segments"])) + "..." * (count > _MOST_NAMED)
        found.append(
            f"Samples that are NaN or infinite: {health['non_finite_samples']:,}, "
            f"in {count:,} of {total:,} segments (number {first})."
        )
    if dead := health["dead_channels"]:
        named = [f"channel {channel} in {count:,}" for channel, count in list(dead.items())[:_MOST_NAMED]]
        more = f", and {len(dead) - _MOST_NAMED:,} more channels" * (len(dead) > _MOST_NAMED)
        found.append(f"Dead channels, constant or all NaN: {', '.join(named)} of {total:,} segments{more}.")
    return found
