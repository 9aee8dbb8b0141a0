"""The float engine: normalised cross-correlation and its peaks, by the rules of the FPGA core."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from sagnac.bench.signals.conditioning import ratio, unit_peak
from sagnac.hdl.model import Peaks

_BLOCK = 64
# An overlap whose variance is a smaller share of its mean square is constant, as far as float32 can tell.
_CONSTANT_BELOW = 1e-5


def float_engine(
    sagnac: Float[np.ndarray, "window time"],
    otdr: Float[np.ndarray, "window time"],
    *,
    max_lag: int,
    min_peak: float,
    max_rival: float,
) -> Peaks:
    """The lag of the largest absolute correlation in each window, positive when `otdr` is late."""
    lag, peak, before, after, rival = np.asarray(_peaks(sagnac, otdr, max_lag), float).T
    height = np.abs(peak)
    valid = (height > 0) & (height >= min_peak) & (rival <= max_rival * height) & (np.abs(lag) < max_lag)
    return Peaks(lag.astype(int), peak, before, after, rival, valid)


@partial(jax.jit, static_argnums=2)
def _peaks(
    sagnac: Float[Array, "window time"], otdr: Float[Array, "window time"], max_lag: int
) -> Float[Array, "window 5"]:
    return jax.vmap(_highest)(lax.map(lambda pair: correlation(pair[0], pair[1], max_lag), (sagnac, otdr)))


def _highest(correlations: Float[Array, " lag"]) -> Float[Array, " 5"]:
    signed, max_lag = jnp.pad(correlations, 1), len(correlations) // 2
    height = jnp.abs(signed)
    best = jnp.where(height.max() > 0, height.argmax(), max_lag + 1)
    is_summit = (height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:])
    rival = jnp.where(is_summit & (jnp.arange(1, len(height) - 1) != best), height[1:-1], 0).max()
    return jnp.stack([best - max_lag - 1, signed[best], signed[best - 1], signed[best + 1], rival])


def correlation(sagnac: Float[Array, " time"], otdr: Float[Array, " time"], max_lag: int) -> Float[Array, " lag"]:
    """Pearson's r of `sagnac[t]` and `otdr[t + lag]` over their overlap, for each lag from -max_lag to max_lag."""
    pair = jnp.stack([sagnac, otdr])
    pair = pair - pair[:, :1]
    pair, _ = unit_peak(pair - pair.mean(axis=-1, keepdims=True))
    count = len(sagnac) - jnp.abs(jnp.arange(-max_lag, max_lag + 1))
    sums = _overlap_sums(jnp.concatenate([pair, pair**2]), max_lag)
    first, second, first_squares, second_squares = sums[0], sums[1, ::-1], sums[2], sums[3, ::-1]
    covariance = _products(pair[0], pair[1], max_lag) - first * second / count
    spread = _spread(first, first_squares, count) * _spread(second, second_squares, count)
    return jnp.clip(ratio(covariance, spread), -1, 1)


def _spread(total: Array, squares: Array, count: Array) -> Array:
    variation = squares - total**2 / count
    return jnp.sqrt(jnp.where(variation > _CONSTANT_BELOW * squares, variation, 0))


def _overlap_sums(x: Float[Array, "row time"], max_lag: int) -> Float[Array, "row lag"]:
    """Sums without the first -lag samples, or the last lag. Only by adding, so that a loud end cannot cancel."""
    head, middle, tail = x[:, :max_lag], x[:, max_lag:-max_lag].sum(axis=-1, keepdims=True), x[:, -max_lag:]
    of_head = jnp.cumsum(jnp.pad(head[:, ::-1], ((0, 0), (1, 0))), axis=-1)
    of_tail = jnp.cumsum(jnp.pad(tail, ((0, 0), (1, 0))), axis=-1)[:, ::-1]
    return middle + jnp.concatenate([of_head[:, :-1] + of_tail[:, :1], of_head[:, -1:] + of_tail], axis=-1)


def _products(sagnac: Float[Array, " time"], otdr: Float[Array, " time"], max_lag: int) -> Float[Array, " lag"]:
    """Sums of `sagnac[t] * otdr[t + lag]`. For few lags, one matrix product of blocks beats three FFTs."""
    blocks, reach = -(-len(sagnac) // _BLOCK), 1 + -(-2 * max_lag // _BLOCK)
    early = jnp.pad(sagnac, (0, blocks * _BLOCK - len(sagnac))).reshape(blocks, _BLOCK)
    late = jnp.pad(otdr, (max_lag, (blocks + reach - 1) * _BLOCK - len(otdr) - max_lag)).reshape(-1, _BLOCK)
    table = jnp.matmul(early.T, jnp.hstack([late[i : i + blocks] for i in range(reach)]), precision="highest")
    # A lag's terms lie on a diagonal. Reading the rows one longer turns diagonals into columns.
    sheared = jnp.pad(table.ravel(), (0, _BLOCK)).reshape(_BLOCK, -1)
    return sheared[:, : 2 * max_lag + 1].sum(axis=0)
