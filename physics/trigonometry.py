"""Sine, cosine and arctangent as polynomials, which XLA vectorises and its own versions on a CPU are not."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Complex, Float
from numpy.polynomial import Chebyshev, Polynomial

TURN_RAD = 2 * math.pi


def _series_in_square(function: Callable[[np.ndarray], np.ndarray], limit: float, degree: int) -> list[float]:
    fitted = Chebyshev.interpolate(lambda square: function(np.sqrt(square)), degree, domain=[0, limit**2])
    return np.asarray(fitted.convert(kind=Polynomial).coef, float).tolist()


_SINE = _series_in_square(lambda turns: np.sin(TURN_RAD * turns) / turns, 0.5, 5)
_COSINE = _series_in_square(lambda turns: np.cos(TURN_RAD * turns), 0.5, 5)
_ARCTANGENT = _series_in_square(lambda ratio: np.arctan(ratio) / ratio, 1.0, 7)


def _evaluate(series: list[float], square: Array) -> Array:
    total = series[-1] * square + series[-2]
    for coefficient in series[-3::-1]:
        total = total * square + coefficient
    return total


def cos_sin(phase_rad: Float[Array, "*shape"]) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Cosine and sine, to 3e-6."""
    turns = phase_rad * (1 / TURN_RAD)
    turns = turns - lax.round(turns, lax.RoundingMethod.TO_NEAREST_EVEN)
    square = turns * turns
    return _evaluate(_COSINE, square), turns * _evaluate(_SINE, square)


def phasor(phase_rad: Float[Array, "*shape"]) -> Complex[Array, "*shape"]:
    """exp(i phase)."""
    return lax.complex(*cos_sin(phase_rad))


def angle(field: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The argument of `field` in [-pi, pi], to 1e-6; 0 where the field is 0."""
    across, up = jnp.abs(field.real), jnp.abs(field.imag)
    ratio = jnp.minimum(across, up) / jnp.maximum(jnp.maximum(across, up), 1e-30)
    octant = ratio * _evaluate(_ARCTANGENT, ratio * ratio)
    quadrant = jnp.where(up > across, math.pi / 2 - octant, octant)
    return jnp.copysign(jnp.where(field.real < 0, math.pi - quadrant, quadrant), field.imag)


def wrap(phase_rad: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The same angle in [-pi, pi]."""
    return phase_rad - TURN_RAD * jnp.round(phase_rad / TURN_RAD)


def unwrap(phase_rad: Float[Array, "row time"]) -> Float[Array, "row time"]:
    """Add whole turns so that no step in time exceeds half a turn. Noise that does so leaves a slip."""
    jumps = jnp.round(jnp.diff(phase_rad, prepend=phase_rad[:, :1]) / TURN_RAD)
    return phase_rad - TURN_RAD * jnp.cumsum(jumps, axis=1)
