"""Random convolution kernels: for what share of the time each one's output exceeds each of its thresholds.

The idea is ROCKET's (Dempster, Petitjean and Webb, 2020). Here nothing is fitted: thresholds follow each channel's own
size, and a kernel reaches further by running on a coarser scale, so all scales together cost twice the finest.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import ndtri

from sagnac.bench.signals.features.octaves import FLOOR, Features, Signals, random_uniform

KERNELS, TAPS, THRESHOLDS = 16, 9, 4
PER_SCALE = KERNELS * THRESHOLDS
TILE = 32
"""Every scale of every channel is cut into tiles of this many outputs, so one compiled program serves any shape."""
TILES_AT_ONCE = 256
CALL_TILES = 4 * TILES_AT_ONCE


def _draw() -> tuple[Float[np.ndarray, "tap kernel"], Float[np.ndarray, "threshold kernel"]]:
    """Every second kernel is a random walk, and so smooth. A kernel's thresholds lie one in each quarter of a bell."""
    weights = ndtri(random_uniform(TAPS * KERNELS, 11)).reshape(TAPS, KERNELS)
    weights[:, ::2] = weights[:, ::2].cumsum(axis=0)
    weights -= weights.mean(axis=0)
    places = random_uniform(PER_SCALE, 12).reshape(THRESHOLDS, KERNELS)
    shares = (np.arange(THRESHOLDS)[:, None] + places) / THRESHOLDS
    return (weights / np.linalg.norm(weights, axis=0)).astype(np.float32), 1.5 * ndtri(shares).astype(np.float32)


WEIGHTS, BIASES = _draw()


def kernel_features(scales: Sequence[Signals]) -> Features:
    """`PER_SCALE` shares for each scale. Each scale is measured in units of its own mean step."""
    rows, outputs = len(scales[0]), np.array([scale.shape[1] - TAPS + 1 for scale in scales])
    ends = np.cumsum(-(-outputs // TILE))
    starts, count = np.r_[0, ends[:-1]], rows * ends[-1]
    tiles = np.zeros((-(-count // CALL_TILES) * CALL_TILES, TILE + TAPS - 1), np.float32)
    by_row = tiles[:count].reshape(rows, ends[-1], -1)
    for scale, start, end in zip(scales, starts, ends, strict=True):
        padded = np.full((rows, (end - start) * TILE + TAPS - 1), np.nan, np.float32)  # NaN exceeds no threshold
        np.divide(scale, np.abs(np.diff(scale)).mean(axis=1, keepdims=True) + FLOOR, out=padded[:, : scale.shape[1]])
        by_row[:, start:end] = np.lib.stride_tricks.sliding_window_view(padded, TILE + TAPS - 1, axis=1)[:, ::TILE]
    packed = np.concatenate([_count(part) for part in tiles.reshape(-1, CALL_TILES, tiles.shape[1])])
    counts = packed[:count].view(np.uint8).reshape(rows, ends[-1], PER_SCALE)
    totals = [counts[:, start:end].sum(axis=1, dtype=np.uint32) for start, end in zip(starts, ends, strict=True)]
    return np.hstack(totals, dtype=np.float32) / outputs.repeat(PER_SCALE).astype(np.float32)


@jax.jit
def _count(tiles: Float[Array, "tile sample"]) -> Int[Array, "tile kernel"]:
    """Each kernel's four counts, in the four bytes of one number, so that they take a single reduction."""

    def count(part: Array) -> Array:
        with jax.numpy_rank_promotion("allow"):
            output = sum(part[:, tap : tap + TILE, None] * weights for tap, weights in enumerate(WEIGHTS))
            above = (jnp.where(output > bias, 1 << 8 * byte, 0) for byte, bias in enumerate(BIASES))
            return jnp.sum(sum(above), axis=1, dtype=jnp.int32)

    return jax.lax.map(count, tiles.reshape(-1, TILES_AT_ONCE, tiles.shape[1])).reshape(len(tiles), KERNELS)
