"""Statistics of the waveform, as logarithms where they span decades."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from sagnac.bench.signals.conditioning import ratio, unit_peak

_EACH = ("log_rms", "log_range", "skewness", "log_kurtosis", "log_crest", "log_shape", "log_clearance")
NAMES = (*_EACH, *(f"difference_{name}" for name in _EACH))

DEAD_DECADES = 2.0


def log_level(peak: Float[Array, "channel 1"]) -> Float[Array, "channel 1"]:
    """log10 of each channel's size.

    A dead channel reads `DEAD_DECADES` under the quietest live one. Any fixed floor would lie so far from some
    data that it would dominate the scales fitted on every other segment.
    """
    live = peak > 0
    level = log10_or_zero(peak)
    quietest = jnp.where(live, level, level.max(where=live, initial=-jnp.inf)).min()
    return jnp.where(live, level, jnp.where(live.any(), quietest - DEAD_DECADES, 0))


def log10_or_zero(x: Array) -> Array:
    return jnp.log10(jnp.where(x > 0, x, 1))


def time_statistics(x: Float[Array, "channel time"]) -> Float[Array, "channel 14"]:
    """`NAMES`. The first difference shows the strikes that slow drift hides in the signal itself."""
    x, peak = unit_peak(x)
    level = log_level(peak)[:, 0]
    return jnp.stack([*_describe(x, level), *_describe(jnp.diff(x), level)], axis=-1)


def _describe(x: Float[Array, "channel time"], level: Float[Array, " channel"]) -> list[Float[Array, " channel"]]:
    highest, lowest = x.max(axis=-1), x.min(axis=-1)
    peak = jnp.maximum(highest, -lowest)
    mean = x.mean(axis=-1)
    centred = x - mean[:, None]
    variance, third, fourth = ((centred**power).mean(axis=-1) for power in (2, 3, 4))
    rms = jnp.sqrt(variance + mean**2)
    return [
        level + log10_or_zero(rms),
        level + log10_or_zero(highest - lowest),
        ratio(third, variance**1.5),
        log10_or_zero(ratio(fourth, variance**2)),
        log10_or_zero(ratio(peak, rms)),
        log10_or_zero(ratio(rms, jnp.abs(x).mean(axis=-1))),
        log10_or_zero(ratio(peak, jnp.sqrt(jnp.abs(x)).mean(axis=-1) ** 2)),
    ]
