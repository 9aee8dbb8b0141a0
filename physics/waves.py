"""The axial strain that a source puts on the fibre, through soil or along a fence, and what each sensor gets of it."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Complex, Float

from sagnac.physics import multirate
from sagnac.physics.ground import Soil, load_displacement_m_n, rayleigh_displacement_m_n
from sagnac.physics.kernels import kernel
from sagnac.physics.loop import Taps, hear
from sagnac.physics.polarization import Scalar
from sagnac.physics.trigonometry import TURN_RAD, cos_sin, phasor, rfft_frequencies_hz

FADING_SHARE = 3 / 8
"""A wave fades out over this outer share of its reach. An abrupt end would act as a second source."""


class Fence(NamedTuple):
    """A guide that carries strain along the fibre without spreading."""

    speed_m_s: Any
    quality: Any
    decay_m: Any
    """The length of fibre over which posts and joints take away 1/e, at any frequency."""
    extent_m: Any
    """How far to each side the source itself reaches."""


class Medium(NamedTuple):
    material: Soil | Fence
    reach_m: Any
    """How far along the fibre, to each side, a source is felt."""


class Points(NamedTuple):
    """Forces at rest. A moving source is a row of them, each handing over to the next."""

    forces_n: Any
    """(point, time), faded at both ends."""
    along_m: Any
    across_m: Any
    used: Any
    """How many of the points count. The rest keep the shapes alike, so that one program serves many sources."""
    advance_s: Any
    """The result is wanted this much later than the forces' own samples."""


class Load(NamedTuple):
    """A moving weight, at each of the result's times."""

    force_n: Any
    along_m: Any
    across_m: Any


class Pickup(NamedTuple):
    """What the sensors get from a unit strain of each metre: round-trip phases, coupling included."""

    cells_rad: Any
    """(cell, metre), accumulated up to each cell."""
    gauges_rad: Any
    """(channel, part, metre), as `gauge_variances` takes them."""
    loop: Taps


class SensorPhases(NamedTuple):
    cells_rad: Any
    """(cell, time), starting a sample before the window."""
    loop_rad: Any
    variances_rad2: Any
    """(channel,), of each gauge where nothing fades."""


@kernel()
def transfer(
    frequency_hz: Float[Array, " frequency"], edges_m: Float[Array, " edge"], across_m: Scalar, medium: Medium
) -> Complex[Array, "edge-1 frequency"]:
    """The mean strain of each metre between `edges_m`, which count from a source of unit strength.

    In soil it is a difference of displacements, so that it adds up to nothing along the fibre.
    """
    if isinstance(medium.material, Soil):
        moved_m = rayleigh_displacement_m_n(frequency_hz, edges_m, across_m, medium.material)
        return jnp.diff(moved_m * _within_reach(edges_m, medium)[:, None], axis=0)
    fence, centres_m = medium.material, edges_m[:-1, None] + 0.5
    along_m = jnp.maximum(jnp.abs(centres_m) - fence.extent_m, 0)
    wavenumber = TURN_RAD * frequency_hz[None, :] / fence.speed_m_s
    absorbed = jnp.exp(-jnp.minimum(along_m * (wavenumber / (2 * fence.quality) + 1 / fence.decay_m), 40))
    # Waves shorter than a metre average out within it. Sampled at points, they would add up as in a grating.
    half_rad = wavenumber / 2 + 1e-6
    averaged = jnp.where(along_m > 0, cos_sin(half_rad)[1] / half_rad, 1)
    return _within_reach(centres_m, medium) * absorbed * averaged * phasor(-wavenumber * along_m)


@kernel()
def strain_statistics(
    band_hz: Float[Array, " band"],
    band_power: Float[Array, " band"],
    edges_m: Float[Array, " edge"],
    across_m: Scalar,
    medium: Medium,
) -> tuple[Float[Array, "edge-1 edge-1"], Float[Array, " band"]]:
    """For a source of this spectrum: the covariance of the metres' strains, and their power in each band."""
    strain = transfer(band_hz, edges_m, across_m, medium) * jnp.sqrt(band_power)[None, :]
    parts = jnp.concatenate([strain.real, strain.imag], axis=1)
    return parts @ parts.T, (strain.real**2 + strain.imag**2).sum(axis=0)


@kernel()
def gauge_variances(
    weights: Float[Array, "gauge part metre"], covariance: Float[Array, "metre metre"]
) -> Float[Array, " gauge"]:
    """The variances of each gauge's parts, which are weighted sums of the metres' strains, added up."""
    return (weights @ covariance * weights).sum(axis=(1, 2))


@kernel()
def project(
    patterns: Float[Array, "metre mode"], spectra: Complex[Array, "metre frequency"], weights: list[Array]
) -> tuple[Array, ...]:
    """Each metre's strain, and weights on it, in terms of a few orthonormal `patterns` along the fibre."""
    return lax.complex(patterns.T @ spectra.real, patterns.T @ spectra.imag), *(part @ patterns for part in weights)


def fence_response(frequency_hz: np.ndarray, mode_hz: float, damping: float, gain: float) -> np.ndarray:
    """A panel's first mode, which raises the source by `gain` at `mode_hz` and leaves other frequencies alone."""
    ratio = frequency_hz / mode_hz
    friction, stiffness = 2 * damping * ratio, 1 - ratio**2
    lift = (gain - 1) * friction / (friction**2 + stiffness**2)
    return 1 + lift * friction + 1j * (lift * stiffness)


@kernel("rate_hz")
def strain_spectra(
    points: Points, edges_m: Float[Array, " edge"], medium: Medium, rate_hz: float
) -> Complex[Array, "edge-1 frequency"]:
    """The spectrum of each metre's strain, from all the points."""
    frequency_hz = rfft_frequencies_hz(points.forces_n.shape[1], rate_hz)

    def radiated(point: Any) -> Array:
        spectrum = _spectrum(points, point, rate_hz)
        along_m, across_m = edges_m - points.along_m[point], points.across_m[point]
        if isinstance(medium.material, Fence):
            return transfer(frequency_hz, along_m, across_m, medium) * spectrum[None, :]
        moved_m = rayleigh_displacement_m_n(frequency_hz, along_m, across_m, medium.material)
        return moved_m * _within_reach(along_m, medium)[:, None] * spectrum[None, :]

    nothing = jnp.zeros((len(edges_m) - isinstance(medium.material, Fence), len(frequency_hz)), jnp.complex64)
    total = lax.fori_loop(0, points.used, lambda point, total: total + radiated(point), nothing)
    return total if isinstance(medium.material, Fence) else jnp.diff(total, axis=0)


@kernel()
def load_strain(load: Load, edges_m: Float[Array, " edge"], medium: Medium) -> Float[Array, "edge-1 time"]:
    """The mean strain of each metre under a weight on soil.

    Here the strain fades out with distance. The displacement falls so slowly that fading it would draw a false track.
    """
    soil, along_m = medium.material, edges_m[:, None] - load.along_m[None, :]
    assert isinstance(soil, Soil)
    moved_m = load_displacement_m_n(along_m, load.across_m[None, :], soil.depth_m, soil.shear_modulus_pa)
    return jnp.diff(moved_m, axis=0) * _within_reach(along_m[:-1] + 0.5, medium) * load.force_n[None, :]


@kernel("rate_hz", "factor", "lead", "samples")
def sensor_phases(
    spectra: Complex[Array, "metre frequency"],
    source: Points | None,
    pressed: Float[Array, "metre low"] | None,
    pickup: Pickup,
    rate_hz: float,
    factor: int,
    lead: int,
    samples: int,
) -> SensorPhases:
    """What both sensors get of one strain field: the waves' `spectra` and a load's strain, both at `rate_hz`.

    With a `source` at rest, `spectra` are its `transfer`. The result is `factor` times as fast,
    and has `samples` from the field's sample `lead` on.
    """
    if source is not None:
        spectra = spectra * _spectrum(source, 0, rate_hz)[None, :]
    strain = jnp.fft.irfft(spectra) if pressed is None else jnp.fft.irfft(spectra) + pressed
    heard = hear(jnp.fft.rfft(pickup.loop.weights @ strain), rfft_frequencies_hz(strain.shape[1], rate_hz), pickup.loop)
    before, length = multirate.span(samples, factor)
    needed = slice(lead - before, lead - before + length)
    within = strain[:, lead : lead + math.ceil(samples / factor)]
    within = within - within.mean(axis=1, keepdims=True)
    return SensorPhases(
        multirate.upsample(pickup.cells_rad @ strain[:, needed], factor, samples),
        multirate.upsample(jnp.fft.irfft(heard)[None, needed], factor, samples)[0],
        gauge_variances(pickup.gauges_rad, within @ within.T / within.shape[1]),
    )


def _spectrum(points: Points, point: Any, rate_hz: float) -> Complex[Array, " frequency"]:
    frequency_hz = rfft_frequencies_hz(points.forces_n.shape[1], rate_hz)
    return jnp.fft.rfft(points.forces_n[point]) * phasor(TURN_RAD * frequency_hz * points.advance_s)


def _within_reach(along_m: Float[Array, "*shape"], medium: Medium) -> Float[Array, "*shape"]:
    inside = jnp.clip((1 - jnp.abs(along_m) / medium.reach_m) / FADING_SHARE, 0, 1)
    return inside**2 * (3 - 2 * inside)
