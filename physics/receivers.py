"""Detectors and demodulators. A field has mean power 1 where nothing fades."""

import math

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Complex, Float

from sagnac.physics.polarization import Scalar
from sagnac.physics.trigonometry import angle


def power(field: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    return field.real**2 + field.imag**2


def quadrature_noise(phase_noise_rad_rthz: float, rate_hz: float) -> float:
    """The deviation of I and of Q that gives an unfaded gauge this phase noise. Each of its ends adds half."""
    return phase_noise_rad_rthz * math.sqrt(rate_hz) / 2


def smear(intensity: Float[Array, "tap ..."], crosstalk: Scalar) -> Float[Array, "inner_tap ..."]:
    """What a detector too slow for the taps sees: each gives this share of its light to both its neighbours."""
    return (1 - 2 * crosstalk) * intensity[1:-1] + crosstalk * (intensity[:-2] + intensity[2:])


def detect_directly(
    intensity: Float[Array, "tap time"],
    noise: Float[Array, "tap time"],
    level_counts: Scalar,
    offset_counts: Scalar,
    noise_counts: Scalar,
    shot_counts: Scalar,
    bits: int,
) -> Float[Array, "tap time"]:
    """A photodiode and its converter. `shot_counts` is the variance that each count of light adds."""
    light = level_counts * intensity
    deviation = jnp.sqrt(noise_counts**2 + shot_counts * light)
    return jnp.clip(jnp.round(offset_counts + light + deviation * noise), 0, 2**bits - 1)


def digitise(field: Complex[Array, "*shape"], full_scale: Scalar, bits: int) -> Complex[Array, "*shape"]:
    """I and Q after converters that span plus and minus `full_scale`."""
    top = 2 ** (bits - 1)
    step = full_scale / top
    real, imaginary = (jnp.clip(jnp.round(part / step), -top, top - 1) * step for part in (field.real, field.imag))
    return lax.complex(real, imaginary)


def combine(field: Complex[Array, "polarization tap time"]) -> Complex[Array, "tap time"]:
    """Maximal-ratio combining: each tap's field along the state that held most of its power in this window."""
    if len(field) == 1:
        return field[0]
    first, second = field
    cross = jnp.mean(first * second.conj(), axis=-1, keepdims=True)
    excess = jnp.mean(power(first) - power(second), axis=-1, keepdims=True)
    tilt_rad = jnp.arctan2(2 * jnp.abs(cross), excess) / 2
    return jnp.cos(tilt_rad) * first + jnp.sin(tilt_rad) * jnp.exp(1j * jnp.angle(cross)) * second


def gauge_phase(field: Complex[Array, "tap time"], gauge_taps: int, channel_taps: int) -> Float[Array, "channel time"]:
    """The wrapped phase between the two ends of each gauge."""
    return angle(field[gauge_taps::channel_taps] * field[:-gauge_taps:channel_taps].conj())
