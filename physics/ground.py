"""How a vertical force on the ground displaces a buried fibre along its axis.

`along_m` and `across_m` lead from the force to the point of the fibre. The fibre's strain is the derivative along it.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Complex, Float
from scipy.special import hankel2e

from sagnac.physics.polarization import Scalar
from sagnac.physics.trigonometry import TURN_RAD, evaluate_series, fit_series, phasor

POISSON_RATIO = 0.25
DENSITY_KG_M3 = 1800.0
RAYLEIGH_OVER_SHEAR_SPEED = math.sqrt(2 - 2 / math.sqrt(3))
"""At that Poisson's ratio, as are the two decay rates below."""
COMPRESSION_DECAY = math.sqrt(1 - RAYLEIGH_OVER_SHEAR_SPEED**2 / 3)
SHEAR_DECAY = math.sqrt(1 - RAYLEIGH_OVER_SHEAR_SPEED**2)


class Soil(NamedTuple):
    speed_m_s: Any
    """Of Rayleigh waves."""
    quality: Any
    depth_m: Any
    """Of the fibre."""

    @property
    def shear_modulus_pa(self) -> Any:
        return DENSITY_KG_M3 * (self.speed_m_s / RAYLEIGH_OVER_SHEAR_SPEED) ** 2


def load_displacement_m_n(
    along_m: Float[Array, "*#shape"], across_m: Float[Array, "*#shape"] | Scalar, depth_m: Scalar, shear_pa: Scalar
) -> Float[Array, "*shape"]:
    """Under a newton at rest, or moving far slower than the waves: Boussinesq's solution."""
    range_m2 = along_m**2 + across_m**2 + depth_m**2
    dip = depth_m * lax.rsqrt(range_m2)
    return along_m / range_m2 * (dip + (2 * POISSON_RATIO - 1) / (1 + dip)) / (4 * math.pi * shear_pa)


def passing_load_strain(
    cells_m: Float[ArrayLike, " cell"],
    position_m: Float[ArrayLike, " time"],
    offset_m: Scalar,
    load_n: Scalar,
    depth_m: Scalar = 1.0,
    shear_pa: Scalar = 50e6,
) -> Float[Array, "cell time"]:
    """The mean strain of evenly spaced cells of a buried fibre, as `Instrument.sense` takes it, under a weight.

    The weight is `offset_m` to the side of the fibre, and at `position_m` along it at each time.
    """
    cells = jnp.asarray(cells_m)
    cell_m = (cells[-1] - cells[0]) / (len(cells) - 1)
    along_m = jnp.append(cells, cells[-1] + cell_m)[:, None] - jnp.asarray(position_m)[None, :] - cell_m / 2
    return load_n / cell_m * jnp.diff(load_displacement_m_n(along_m, offset_m, depth_m, shear_pa), axis=0)


def rayleigh_displacement_m_n(
    frequency_hz: Float[Array, " frequency"], along_m: Float[Array, " point"], across_m: Scalar, soil: Soil
) -> Complex[Array, "point frequency"]:
    """Under a vibrating newton: Lamb's surface wave, which goes as the Hankel function H1(kr), absorbed on its way.

    At low frequencies it becomes Boussinesq's solution for the surface. The range is the slant one, which keeps the
    near field finite right over the fibre.
    """
    wavenumber = TURN_RAD * frequency_hz[None, :] / soil.speed_m_s
    range_m = jnp.sqrt(along_m**2 + across_m**2 + soil.depth_m**2)[:, None]
    at_rest = (2 * POISSON_RATIO - 1) / (4 * math.pi * soil.shear_modulus_pa) * along_m[:, None] / range_m**2
    phase_rad = wavenumber * range_m
    nearness = lax.rsqrt(1 + phase_rad)
    absorbed = jnp.exp(-jnp.minimum(phase_rad / (2 * soil.quality), 40))
    size = at_rest * _at_depth(wavenumber * soil.depth_m) * absorbed * (1 + phase_rad) * nearness
    envelope = (size * evaluate_series(series, nearness * nearness) for series in _HANKEL)
    return lax.complex(*envelope) * phasor(-phase_rad)


def _at_depth(depth_rad: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A Rayleigh wave's horizontal motion against that at the surface. It reverses a fifth of a wavelength down."""
    shear = 2 * COMPRESSION_DECAY * SHEAR_DECAY / (1 + SHEAR_DECAY**2)
    depth_rad = jnp.minimum(depth_rad, 40)
    return (jnp.exp(-COMPRESSION_DECAY * depth_rad) - shear * jnp.exp(-SHEAR_DECAY * depth_rad)) / (1 - shear)


def _hankel_envelope(nearness2: np.ndarray) -> np.ndarray:
    """H1(x) over its value near 0, its carrier exp(-ix) and its growth sqrt(1 + x), at x = 1 / nearness2 - 1."""
    x = 1 / nearness2 - 1
    return math.pi * x / 2j * hankel2e(1, x) * np.sqrt(nearness2)


_HANKEL = (
    fit_series(lambda value: _hankel_envelope(value).real, 1.0, 5),
    fit_series(lambda value: _hankel_envelope(value).imag, 1.0, 5),
)
