"""The inputs of the baselines of Cao, Su, Jin and Yu (Results in Optics, 2023, 100372), from raw samples."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped, UInt8

from sagnac.bench.signals.conditioning import ratio

_EACH = (
    "maximum", "minimum", "range", "mean", "spectral_energy", "variance", "deviation", "rms", "mean_absolute",
    "shape_factor", "impulse_factor", "crest_factor", "clearance_factor", "excess_kurtosis", "kurtosis_factor",
    "spectral_entropy",
)  # fmt: skip
NAMES = (*(f"cao_{name}" for name in _EACH), *(f"cao_difference_{name}" for name in _EACH))

ENTROPY_OFFSET = 1e-5
"""What the authors add to each share of the spectrum before taking its logarithm."""


def statistics(raw: Shaped[np.ndarray, "channel time"]) -> Float[np.ndarray, "channel 32"]:
    """16 statistics of each channel, then of its first difference.

    In float64: on an offset of 8,000 counts, the shape factor differs from 1 only in its sixth digit.
    """
    if raw.shape[-1] < 3:
        raw = np.pad(raw, ((0, 0), (0, 2)), mode="edge")
    with jax.enable_x64():
        return np.asarray(_statistics(raw.astype(np.result_type(raw.dtype, np.float32), copy=False)))


@jax.jit
def _statistics(raw: Float[Array, "channel time"]) -> Float[Array, "channel 32"]:
    x = raw.astype(jnp.float64)
    return jnp.stack([*_describe(x), *_describe(jnp.diff(x))], axis=-1)


def _describe(x: Float[Array, "channel time"]) -> list[Float[Array, " channel"]]:
    n = x.shape[-1]
    highest, lowest = x.max(axis=-1), x.min(axis=-1)
    mean = jnp.clip(x.mean(axis=-1), lowest, highest)  # exact for a constant channel
    centred = x - mean[:, None]
    variance = (centred**2).mean(axis=-1)
    rms, mean_absolute = jnp.sqrt(variance + mean**2), jnp.abs(x).mean(axis=-1)
    kurtosis = ratio((centred**4).mean(axis=-1), variance**2)
    unbiased_excess = ((n + 1) * kurtosis - 3 * (n - 1)) * (n - 1) / max((n - 2) * (n - 3), 1)
    energy, entropy = _spectral(centred * ratio(jnp.ones(()), highest - lowest)[:, None])
    return [
        highest,
        lowest,
        highest - lowest,
        mean,
        energy * (highest - lowest) ** 2,
        variance,
        jnp.sqrt(variance),
        rms,
        mean_absolute,
        ratio(rms, mean_absolute),
        ratio(highest, mean_absolute),
        ratio(highest, rms),
        ratio(highest, jnp.sqrt(jnp.abs(x)).mean(axis=-1) ** 2),
        jnp.where((variance > 0) & (n > 3), unbiased_excess, 0),
        ratio((x**4).mean(axis=-1), rms**4),
        entropy,
    ]


def _spectral(x: Float[Array, "channel time"]) -> tuple[Float[Array, " channel"], Float[Array, " channel"]]:
    """Mean squared magnitude of the positive frequencies, and the entropy of their magnitudes in bits."""
    spectrum = jnp.fft.rfft(x.astype(jnp.float32))[:, 1:]
    power = spectrum.real**2 + spectrum.imag**2
    magnitude = jnp.sqrt(power)
    shares = ratio(magnitude, magnitude.sum(axis=-1, keepdims=True))
    return power.mean(axis=-1), -(shares * jnp.log2(shares + ENTROPY_OFFSET)).sum(axis=-1)


def image(raw: Shaped[np.ndarray, "channel time"]) -> UInt8[np.ndarray, "channel time"]:
    """One sensor's channels, scaled together to 0-255. A dead channel has no say in the scale."""
    highest, lowest = raw.max(axis=-1), raw.min(axis=-1)
    live = highest > lowest
    if not live.any():
        return np.zeros(raw.shape, np.uint8)
    low, high = float(lowest[live].min()), float(highest[live].max())
    scaled = np.subtract(raw, low, dtype=np.float64)
    scaled *= 255
    scaled /= high - low
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
