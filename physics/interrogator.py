"""The φ-OTDR from end to end: the phases that strain puts on a stretch of fibre in, its stored channels out."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Complex, Float

from sagnac.physics import polarization, receivers
from sagnac.physics.backscatter import backscatter
from sagnac.physics.laser import phase_walk
from sagnac.physics.noise import coloured_noise, white_noise
from sagnac.physics.trigonometry import TURN_RAD, cos_sin, phasor, unwrap, wrap


@dataclass(frozen=True)
class Layout:
    """What fixes the shape of the computation. Lengths are in cells, and intensity has a gauge of 0."""

    receiver: str
    quantity: str
    channels: int
    samples: int
    channel_cells: int
    pulse_cells: int
    gauge_cells: int
    bits: int
    spare_channels: int = 0
    """Computed beyond each end and not stored, for a direct detector's crosstalk."""

    @property
    def cells(self) -> int:
        steps = self.channels - 1 + 2 * self.spare_channels
        return steps * self.channel_cells + self.gauge_cells + self.pulse_cells

    @property
    def tap_cells(self) -> int:
        """The step between the places where the echo is sampled."""
        return math.gcd(self.channel_cells, self.gauge_cells)


class Stretch(NamedTuple):
    """A stretch of fibre during one recording."""

    first_cell: Any
    reflectivity: Any
    """(cell,), with the loss on the way there and back."""
    forward: Any
    """(cell, 2) Jones matrices."""
    lead_in: Any
    wander_axis: Any
    oscillator: Any
    severity: Any
    held: Any
    """(cell,), true within a held fade."""
    depth_db: Any
    laser_step_rad: Any
    laser_key: Any


class Ambient(NamedTuple):
    """What moves the whole stretch: a few waveforms, each with its pattern of accumulated phase."""

    patterns_rad: Any
    """(cell, waveform). The last is the laser's frequency, which carries lines and no noise."""
    noise_gain: Any
    noise_key: Any
    line_cycles: Any
    """(line,) frequencies of tones and slow drifts, in cycles a sample."""
    line_amplitudes: Any
    """(waveform, line), complex."""


class Detector(NamedTuple):
    """The receiver's settings. Those from `level_counts` on serve the direct detector."""

    key: Any
    quadrature_noise: Any
    full_scale: Any
    output_scale: Any
    level_counts: Any
    offset_counts: Any
    noise_counts: Any
    shot_counts: Any
    crosstalk: Any


class Moment(NamedTuple):
    """Where a window lies in its recording. The caller reduces the angles in float64, so that any time is exact."""

    first_sample: Any
    line_phases_rad: Any
    wander_rad: Any
    """(2,), the lead-in's rotation at the window's two ends."""


def interrogate(
    event_rad: Float[Array, "cell time"],
    stretch: Stretch,
    ambient: Ambient,
    detector: Detector,
    moment: Moment,
    layout: Layout,
) -> tuple[Float[Array, "channel sample"], Float[Array, " cell"]]:
    """The stored channels, and the share of each cell's echo that matches the oscillator.

    `event_rad` starts one sample before the stored ones, which a strain rate needs. The steps are compiled apart:
    given the whole, XLA repeats the coherent sum for each of its uses.
    """
    phase_rad = _perturbation(event_rad, stretch, ambient, moment)
    weights, efficiency = _weights(stretch, moment, layout)
    ends = backscatter(weights, phase_rad, layout.pulse_cells, layout.tap_cells)
    streams = 2 if layout.receiver == "diversity" else 1
    first_row = streams * (stretch.first_cell // layout.tap_cells)
    noise = white_noise(detector.key, first_row, moment.first_sample, (streams * ends.shape[1], ends.shape[2]))
    if layout.receiver == "direct":
        return _detect_directly(ends, noise, detector, layout), efficiency
    field = _detect_coherently(ends, noise, phase_rad, detector, layout)
    return _demodulate(field, detector.output_scale, layout), efficiency


@jax.jit
def _perturbation(
    event_rad: Float[Array, "cell time"], stretch: Stretch, ambient: Ambient, moment: Moment
) -> Float[Array, "cell time"]:
    """The phase of each cell's echo, less its static part: the event, the laser and the ambient strain."""
    cells, samples = event_rad.shape
    walk = phase_walk(stretch.laser_key, stretch.first_cell, moment.first_sample, (cells, samples))
    waveforms = _ambient_waveforms(ambient, moment, samples)
    ambient_rad = sum(ambient.patterns_rad[:, row, None] * waveforms[None, row] for row in range(len(waveforms)))
    return event_rad + ambient_rad + stretch.laser_step_rad * walk


def _ambient_waveforms(ambient: Ambient, moment: Moment, samples: int) -> Float[Array, "waveform time"]:
    elapsed_rad = TURN_RAD * ambient.line_cycles[:, None] * jnp.arange(samples)[None, :]
    cosine, sine = cos_sin(elapsed_rad + moment.line_phases_rad[:, None])
    lines = ambient.line_amplitudes.real @ cosine - ambient.line_amplitudes.imag @ sine
    noise = coloured_noise(ambient.noise_key, moment.first_sample, (len(lines) - 1, samples), ambient.noise_gain)
    return lines + jnp.pad(noise, ((0, 1), (0, 0)))


@partial(jax.jit, static_argnames="layout")
def _weights(
    stretch: Stretch, moment: Moment, layout: Layout
) -> tuple[Complex[Array, "end_and_polarization cell"], Float[Array, " cell"]]:
    """Each cell's static echo in each received polarization at the window's two ends, and its efficiency."""
    lead_in = polarization.apply(polarization.rotation(stretch.wander_axis, moment.wander_rad), stretch.lead_in)
    returned = polarization.round_trip(polarization.apply(stretch.forward[None], lead_in[:, None]))
    states = polarization.in_basis_of(stretch.oscillator, returned)
    states = polarization.fade(states, stretch.severity, stretch.held[None, :], stretch.depth_db)
    received = states.swapaxes(1, 2)[:, : 1 if layout.receiver == "coherent" else 2].reshape(-1, layout.cells)
    weights = received * stretch.reflectivity[None, :] / math.sqrt(layout.pulse_cells)
    return weights, receivers.power(states[..., 0]).mean(axis=0)


def _between(ends: Complex[Array, "end_and_polarization tap time"]) -> Complex[Array, "polarization tap time"]:
    """The state of polarization is slow, so the field goes linearly from that of one end to that of the other."""
    first, last = jnp.split(ends, 2)
    share = jnp.arange(ends.shape[-1])[None, None, :] / (ends.shape[-1] - 1)
    return first + lax.complex(share * (last - first).real, share * (last - first).imag)


@partial(jax.jit, static_argnames="layout")
def _detect_directly(
    ends: Complex[Array, "end_and_polarization tap time"],
    noise: Complex[Array, "tap time"],
    detector: Detector,
    layout: Layout,
) -> Float[Array, "channel sample"]:
    intensity = jnp.add(*receivers.power(_between(ends)))
    if layout.spare_channels:
        intensity, noise = receivers.smear(intensity, detector.crosstalk), noise[1:-1]
    levels = (detector.level_counts, detector.offset_counts, detector.noise_counts, detector.shot_counts)
    return receivers.detect_directly(intensity, noise.real, *levels, layout.bits)[:, 1:]


@partial(jax.jit, static_argnames="layout")
def _detect_coherently(
    ends: Complex[Array, "end_and_polarization tap time"],
    noise: Complex[Array, "tap_and_polarization time"],
    phase_rad: Float[Array, "cell time"],
    detector: Detector,
    layout: Layout,
) -> Complex[Array, "polarization tap time"]:
    field = _between(ends)
    polarizations, taps, samples = field.shape
    # Circular noise is the same in any frame. In the tap's own, it does not depend on where the stretch starts.
    frame = phasor(phase_rad[:: layout.tap_cells][None, :taps])
    noise = noise.reshape(taps, polarizations, samples).swapaxes(0, 1) * frame
    return receivers.digitise(field + detector.quadrature_noise * noise, detector.full_scale, layout.bits)


@partial(jax.jit, static_argnames="layout")
def _demodulate(
    field: Complex[Array, "polarization tap time"], scale: polarization.Scalar, layout: Layout
) -> Float[Array, "channel sample"]:
    if layout.quantity == "intensity":
        return receivers.power(field).sum(axis=0)[:, 1:]
    gauge_taps, channel_taps = layout.gauge_cells // layout.tap_cells, layout.channel_cells // layout.tap_cells
    wrapped_rad = receivers.gauge_phase(receivers.combine(field), gauge_taps, channel_taps)
    return scale * (wrap(jnp.diff(wrapped_rad)) if layout.quantity == "strain_rate" else unwrap(wrapped_rad[:, 1:]))
