"""Conditioning: fill gaps, detrend, denoise and downsample. Nothing is fitted, and loudness is kept."""

import math
from fractions import Fraction
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from sagnac.bench.signals.settings import MAX_RATE_RATIO, PASSBAND, PreprocessSettings
from sagnac.data.schema import MISSING_ABOVE
from sagnac.errors import SagnacError

STOPBAND_DB = 60.0
WIENER_SAMPLES = 9
_BLOCK = 32


def fill_gaps(x: Shaped[np.ndarray, "*rows time"]) -> Shaped[np.ndarray, "*rows time"]:
    """`x` with each missing sample on the line between its neighbours. A row with no samples becomes 0."""
    if x.dtype.kind != "f" or (float(x.min()) > -MISSING_ABOVE and float(x.max()) < MISSING_ABOVE):
        return x
    rows = x.reshape(-1, x.shape[-1]).copy()
    for row in rows:
        present = np.abs(row) < np.float32(MISSING_ABOVE)
        known, missing = np.flatnonzero(present), np.flatnonzero(~present)
        row[missing] = np.interp(missing, known, row[known]) if len(known) else 0
    return rows.reshape(x.shape)


def single_precision(x: Shaped[np.ndarray, "*rows time"]) -> Float[np.ndarray, "*rows time"]:
    """`x` in float32. Where that would round its detail away, each row's offset is removed first."""
    if not np.can_cast(x.dtype, np.float32):
        x = np.subtract(x, x[..., :1], dtype=np.float64)
    return x.astype(np.float32, copy=False)


@partial(jax.jit, static_argnums=(1, 2))
def condition(
    x: Float[Array, "channel time"], settings: PreprocessSettings, sample_rate_hz: float | None
) -> Float[Array, "channel kept"]:
    """Condition the channels of one segment, each by itself. A constant channel comes out as exactly 0."""
    x = detrend(x, settings.detrend)
    if settings.denoise == "median":
        x = median_of_three(x)
    if cutoff := settings.cutoff(sample_rate_hz):
        x = decimate(x, lowpass_taps(cutoff), settings.factor(sample_rate_hz))
    return wiener(x) if settings.denoise == "wiener" else x


def detrend(x: Float[Array, "channel time"], kind: str = "linear") -> Float[Array, "channel time"]:
    x = x - x[:, :1]  # so that float32 sums spend their digits on the signal, not on its offset
    n = x.shape[-1]
    mean = x.mean(axis=-1, keepdims=True)
    if kind == "constant" or n == 1:
        return x - mean
    ramp = (jnp.arange(n, dtype=x.dtype)[None] - (n - 1) / 2) * math.sqrt(12 / (n * (n * n - 1)))
    return x - mean - (x * ramp).sum(axis=-1, keepdims=True) * ramp


def unit_peak(x: Float[Array, "*rows time"]) -> tuple[Float[Array, "*rows time"], Float[Array, "*rows 1"]]:
    """Each row over its largest magnitude, and that magnitude. Powers of the result cannot leave float32's range."""
    peak = jnp.abs(x).max(axis=-1, keepdims=True)
    return x / jnp.where(peak > 0, peak, 1), peak


def ratio(numerator: Array, denominator: Array) -> Array:
    """A quotient that is 0 where the denominator is: a guard that needs no scale, unlike an epsilon."""
    return jnp.where(denominator > 0, numerator / jnp.where(denominator > 0, denominator, 1), 0)


def median_of_three(x: Float[Array, "channel time"]) -> Float[Array, "channel time"]:
    padded = jnp.pad(x, ((0, 0), (1, 1)), mode="reflect")
    before, after = padded[:, :-2], padded[:, 2:]
    return jnp.clip(x, jnp.minimum(before, after), jnp.maximum(before, after))


def wiener(x: Float[Array, "channel time"]) -> Float[Array, "channel time"]:
    """Shrink towards the local mean wherever the local variance is no more than its average over the channel."""
    x, peak = unit_peak(x)
    padded = jnp.pad(x, ((0, 0), (WIENER_SAMPLES // 2,) * 2))
    neighbours = jnp.stack([padded[:, i : i + x.shape[-1]] for i in range(WIENER_SAMPLES)])
    mean, variance = neighbours.mean(axis=0), neighbours.var(axis=0)
    excess = jnp.maximum(variance - variance.mean(axis=-1, keepdims=True), 0)
    return (mean + ratio(excess, variance) * (x - mean)) * peak


def lowpass_taps(cutoff: float) -> Float[np.ndarray, " tap"]:
    """A Kaiser-window filter, of odd length and so without delay, for a `cutoff` in cycles a sample."""
    transition = 2 * math.pi * 2 * (1 - PASSBAND) * cutoff
    half = math.ceil((STOPBAND_DB - 7.95) / (2.285 * transition) / 2)
    taps = np.sinc(2 * cutoff * np.arange(-half, half + 1)) * np.kaiser(2 * half + 1, 0.1102 * (STOPBAND_DB - 8.7))
    return taps / taps.sum()


def decimate(x: Float[Array, "channel time"], taps: np.ndarray, factor: int) -> Float[Array, "channel kept"]:
    """Filter with symmetric `taps`, the ends mirrored, and keep every `factor`-th sample.

    Blocks of samples times a banded matrix: several times faster on a CPU than a convolution.
    """
    channels, n = x.shape
    kept, step, half = -(-n // factor), _BLOCK * factor, len(taps) // 2
    blocks, reach = -(-kept // _BLOCK), -(-(step - factor + len(taps)) // step)
    banded = np.zeros((reach * step, _BLOCK), np.float32)
    for column in range(_BLOCK):
        banded[column * factor : column * factor + len(taps), column] = taps
    padded = jnp.pad(x, ((0, 0), (half, (blocks + reach - 1) * step - n - half)), mode="reflect")
    products = jnp.matmul(padded.reshape(-1, step), np.hstack(np.split(banded, reach)), precision="highest")
    products = products.reshape(channels, -1, reach, _BLOCK)
    filtered = sum((products[:, i : i + blocks, i] for i in range(1, reach)), products[:, :blocks, 0])
    return filtered.reshape(channels, -1)[:, :kept]


def resampling_ratio(from_hz: float, to_hz: float) -> Fraction:
    """`to_hz / from_hz` as the ratio of whole numbers that `resample` applies."""
    if not (from_hz > 0 and 1 / MAX_RATE_RATIO <= to_hz / from_hz <= MAX_RATE_RATIO):
        raise SagnacError(
            f"cannot resample from {from_hz:g} Hz to {to_hz:g} Hz, over {MAX_RATE_RATIO} times apart; check both rates"
        )
    if to_hz > from_hz:
        return 1 / resampling_ratio(to_hz, from_hz)
    return Fraction(to_hz / from_hz).limit_denominator(10_000)


def resample(x: Shaped[np.ndarray, "*rows time"], from_hz: float, to_hz: float) -> Shaped[np.ndarray, "*rows new"]:
    """Change the rate of the last axis without aliasing or delay, to `ceil(time * resampling_ratio)` samples.

    At equal rates `x` comes back as it is. Otherwise gaps are filled and the result is floating point.
    """
    change = resampling_ratio(from_hz, to_hz)
    if change == 1:
        return x
    from scipy.signal import resample_poly  # half a second to import, and most runs never resample

    up, down = change.as_integer_ratio()
    x = fill_gaps(x).astype(np.result_type(x.dtype, np.float32), copy=False)
    # The filter's phases differ slightly in gain, which would turn a large offset into a tone.
    offset = x[..., :1] + (x - x[..., :1]).mean(axis=-1, keepdims=True)
    taps = lowpass_taps(0.5 / max(up, down)).astype(x.dtype)
    edges = "reflect" if x.shape[-1] > 1 else "constant"
    return resample_poly(x - offset, up, down, axis=-1, window=taps, padtype=edges) + offset
