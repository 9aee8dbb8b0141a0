"""How a source's vibration reaches the fibre, as a scalar wave through soil or along a fence."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Complex, Float

from sagnac.physics.loop import loop_response
from sagnac.physics.polarization import Scalar
from sagnac.physics.trigonometry import TURN_RAD, cos_sin, phasor

REACH_M = 40
"""A source moves the fibre this far on each side. The wave is found for each metre, and is alike on both sides."""


class Medium(NamedTuple):
    """The way from one source to the fibre."""

    distance_m: Any
    speed_m_s: Any
    quality: Any
    spreading: Any
    """Amplitude falls as range to this power: 0.5 for a surface wave, 0 along a fence."""
    decay_m: Any
    """The length of fibre over which posts and joints take away 1/e, at any frequency."""
    extent_m: Any
    """How far to each side the source itself reaches."""


def transfer(frequency_hz: Float[Array, " frequency"], medium: Medium) -> Complex[Array, "metre frequency"]:
    """The mean strain of each metre of fibre, counted outwards from the source, for a source of unit strength."""
    frequency_hz = frequency_hz[None, :]
    along_m = jnp.maximum(jnp.arange(REACH_M)[:, None] + 0.5 - medium.extent_m, 0)
    range_m = jnp.hypot(along_m, medium.distance_m)
    delay_s = range_m / medium.speed_m_s
    spread = (medium.distance_m / range_m) ** medium.spreading * jnp.exp(-along_m / medium.decay_m)
    absorbed = jnp.exp(-jnp.minimum(math.pi * frequency_hz * delay_s / medium.quality, 40))
    # Waves shorter than a metre average out within it. Sampled at points, they would add up as in a grating.
    half_rad = math.pi * frequency_hz * along_m / (range_m * medium.speed_m_s) + 1e-6
    averaged = cos_sin(half_rad)[1] / half_rad
    return spread * absorbed * averaged * phasor(-TURN_RAD * frequency_hz * delay_s)


def fence_response(frequency_hz: np.ndarray, mode_hz: float, damping: float, gain: float) -> np.ndarray:
    """A panel's first mode, which raises the source by `gain` at `mode_hz` and leaves other frequencies alone."""
    ratio = frequency_hz / mode_hz
    friction = 2j * damping * ratio
    return 1 + (gain - 1) * friction / (1 - ratio**2 + friction)


@partial(jax.jit, static_argnames=("rate_hz", "span"))
def propagate(
    source: Float[Array, " padded"],
    medium: Medium,
    loop_weights: Float[Array, " metre"],
    transit_s: Scalar,
    lag_s: Scalar,
    rate_hz: float,
    span: tuple[int, int],
) -> tuple[Float[Array, "metre time"], Float[Array, " time"]]:
    """Over the samples `span` of `source`: the wave at each metre, and the loop's response to their weighted sum."""
    frequency_hz = jnp.asarray(np.fft.rfftfreq(len(source), 1 / rate_hz), jnp.float32)
    spectra = transfer(frequency_hz, medium) * jnp.fft.rfft(source)[None, :]
    heard = (loop_weights.astype(spectra.dtype) @ spectra) * loop_response(frequency_hz, transit_s, lag_s)
    return jnp.fft.irfft(spectra)[:, slice(*span)], jnp.fft.irfft(heard)[slice(*span)]
