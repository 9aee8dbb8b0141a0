"""Detectors and demodulators. A field has mean power 1 where nothing fades."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Complex, Float

from sagnac.physics.polarization import Scalar
from sagnac.physics.trigonometry import angle

SQUARINGS = 5


def power(field: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    return field.real**2 + field.imag**2


def quadrature_noise(phase_noise_rad_rthz: Scalar, rate_hz: float) -> Scalar:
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
    bits: int | None,
) -> Float[Array, "tap time"]:
    """A photodiode and its converter. `shot_counts` is the variance that each count of light adds."""
    light = level_counts * intensity
    deviation = jnp.sqrt(noise_counts**2 + shot_counts * light)
    counts = offset_counts + light + deviation * noise
    return counts if bits is None else jnp.clip(_round(counts), 0, 2**bits - 1)


def digitise(field: Complex[Array, "*shape"], full_scale: Scalar, bits: int | None) -> Complex[Array, "*shape"]:
    """I and Q after converters that span plus and minus `full_scale`."""
    if bits is None:
        return field
    top = 2 ** (bits - 1)
    step = lax.stop_gradient(full_scale / top)  # or the rounding error would count as a slope
    real, imaginary = (jnp.clip(_round(part / step), -top, top - 1) * step for part in (field.real, field.imag))
    return lax.complex(real, imaginary)


@jax.custom_jvp
def _round(values: Array) -> Array:
    """Gradients pass straight through, as they would without the converter."""
    return jnp.round(values)


_round.defjvps(lambda change, _rounded, _values: change)


def combine(
    field: Complex[Array, "branch tap time"], reference: Complex[Array, "branch tap"]
) -> Complex[Array, "tap time"]:
    """Maximal-ratio combining of frequencies and polarizations, with the weights that gather most power in this window.

    The result is in phase with the sum that `reference` weights, so that it goes on from one window into the next.
    """
    if len(field) == 1:
        return field[0]
    gathered = jnp.einsum("itn,jtn->tij", field, field.conj())
    for _ in range(SQUARINGS):  # a high power of the covariance keeps only its first eigenvector
        gathered = gathered / (jnp.trace(gathered.real, axis1=1, axis2=2)[:, None, None] + 1e-12)
        gathered = gathered @ gathered
    weights = jnp.einsum("tij,jt->it", gathered, reference)
    weights = weights * lax.rsqrt(power(weights).sum(axis=0, keepdims=True) + 1e-12)
    return (weights.conj()[..., None] * field).sum(axis=0)


def gauge_phase(field: Complex[Array, "tap time"], gauge_taps: int, channel_taps: int) -> Float[Array, "channel time"]:
    """The wrapped phase between the two ends of each gauge."""
    return angle(field[gauge_taps::channel_taps] * field[:-gauge_taps:channel_taps].conj())
