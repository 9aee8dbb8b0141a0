"""Sine, cosine and arctangent as polynomials, which XLA vectorises and its own versions on a CPU are not."""

import math
from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Complex, Float
from numpy.polynomial import Chebyshev, Polynomial

from sagnac.physics.kernels import unfused

TURN_RAD = 2 * math.pi
RUN_SAMPLES = range(16, 49)


def fit_series(function: Callable[[np.ndarray], np.ndarray], limit: float, degree: int) -> list[float]:
    """The coefficients of a polynomial that follows `function` from 0 to `limit`."""
    fitted = Chebyshev.interpolate(function, degree, domain=[0, limit])
    return np.asarray(fitted.convert(kind=Polynomial).coef, float).tolist()


def _series_in_square(function: Callable[[np.ndarray], np.ndarray], limit: float, degree: int) -> list[float]:
    return fit_series(lambda square: function(np.sqrt(square)), limit**2, degree)


_SINE = _series_in_square(lambda turns: np.sin(TURN_RAD * turns) / turns, 0.5, 5)
_COSINE = _series_in_square(lambda turns: np.cos(TURN_RAD * turns), 0.5, 5)
_ARCTANGENT = _series_in_square(lambda ratio: np.arctan(ratio) / ratio, 1.0, 7)


def evaluate_series(series: list[float], value: Array) -> Array:
    """Horner's rule. Every command traces it for many shapes, which `lax` does quicker than the operators."""
    highest, *others = np.array(series[::-1], value.dtype)
    return reduce(lambda total, coefficient: lax.add(lax.mul(total, value), coefficient), others, highest)


def cos_sin(phase_rad: Float[Array, "*shape"]) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Cosine and sine, to 3e-6."""
    turns = phase_rad * (1 / TURN_RAD)
    turns = turns - lax.round(turns, lax.RoundingMethod.TO_NEAREST_EVEN)
    square = turns * turns
    return evaluate_series(_COSINE, square), turns * evaluate_series(_SINE, square)


def phasor(phase_rad: Float[Array, "*shape"]) -> Complex[Array, "*shape"]:
    """exp(i phase)."""
    return lax.complex(*cos_sin(phase_rad))


def rfft_frequencies_hz(samples: int, rate_hz: float) -> Float[Array, " frequency"]:
    return jnp.arange(samples // 2 + 1) * (rate_hz / samples)


def sum_lines(
    amplitudes: Complex[Array, "row line"],
    line_hz: Float[Array, " line"],
    phases_rad: Float[Array, " line"],
    time_s: Float[Array, " time"],
) -> Float[Array, "row time"]:
    """Sums of sine waves, which have `phases_rad` at time 0."""
    cosine, sine = cos_sin(TURN_RAD * line_hz[:, None] * time_s[None, :] + phases_rad[:, None])
    return amplitudes.real @ cosine - amplitudes.imag @ sine


@jax.custom_jvp
def angle(field: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The argument of `field` in [-pi, pi], to 1e-6; 0 where the field is 0."""
    across, up = jnp.abs(field.real), jnp.abs(field.imag)
    ratio = jnp.minimum(across, up) / jnp.maximum(jnp.maximum(across, up), 1e-30)
    octant = ratio * evaluate_series(_ARCTANGENT, ratio * ratio)
    quadrant = jnp.where(up > across, math.pi / 2 - octant, octant)
    return jnp.copysign(jnp.where(field.real < 0, math.pi - quadrant, quadrant), field.imag)


@angle.defjvp
def _angle_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """A converter can give a field of exactly 0, where the polynomial's own slope is NaN."""
    (field,), (change,) = primals, tangents
    power = field.real**2 + field.imag**2
    return angle(field), (change * field.conj()).imag / jnp.where(power > 0, power, 1)


def wrap(phase_rad: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The same angle in [-pi, pi]."""
    return phase_rad - TURN_RAD * jnp.round(phase_rad / TURN_RAD)


def unwrap(phase_rad: Float[Array, "row time"]) -> Float[Array, "row time"]:
    """Add whole turns so that no step in time exceeds half a turn. Noise that does so leaves a slip."""
    jumps = jnp.round(jnp.diff(phase_rad, prepend=phase_rad[:, :1]) / TURN_RAD)
    return phase_rad - TURN_RAD * unfused(running_sum, jumps)


def running_sum(values: Float[Array, "row time"]) -> Float[Array, "row time"]:
    """`cumsum` along the rows, as products with a triangle: several times quicker on a CPU."""
    rows, samples = values.shape
    run = next((size for size in RUN_SAMPLES[::-1] if samples % size == 0), RUN_SAMPLES[-1])
    runs = jnp.pad(values, ((0, 0), (0, -samples % run))).reshape(rows, -1, run)
    sums = (runs.reshape(-1, run) @ np.tri(run, dtype=np.float32).T).reshape(runs.shape)
    if runs.shape[1] > 1:
        sums = sums + jnp.pad(running_sum(sums[:, :-1, -1]), ((0, 0), (1, 0)))[..., None]
    return sums.reshape(rows, -1)[:, :samples]
