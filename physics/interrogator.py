"""The φ-OTDR from end to end: the phases that strain puts on a stretch of fibre in, its stored channels out."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Complex, Float

from sagnac.physics import polarization, receivers
from sagnac.physics.backscatter import Phases, backscatter, block_cells
from sagnac.physics.kernels import kernel, unfused
from sagnac.physics.laser import Walk, phase_walk
from sagnac.physics.noise import white_noise
from sagnac.physics.trigonometry import phasor, sum_lines, unwrap, wrap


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
    bits: int | None
    """None leaves the converters out."""
    frequencies: int = 1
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
    """(frequency, cell), with the loss on the way there and back."""
    forward: Any
    """(cell, 2) Jones matrices."""
    lead_in: Any
    wander_axis: Any
    oscillator: Any
    severity: Any
    held: Any
    """(cell,), true within a held fade."""
    depth_db: Any


class Laser(NamedTuple):
    key: Any
    step_rad: Any
    """The deviation of its phase from one cell's echo to the next."""
    drift_cycles: Any
    """(line,) frequencies of the sine waves that make up its drift, in cycles a sample."""
    drift_rad: Any
    """(1, line), complex: the phase that each adds in a cell."""


class Disturbance(NamedTuple):
    """The round-trip phase that strain adds up to each cell. It starts a sample early, which a strain rate needs."""

    phase_rad: Any
    """(cell, time)."""
    patterns_rad: Any = ()
    """A further part, as (cell,) patterns that are multiplied by `waveforms` only where they are used."""
    waveforms: Any = ()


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


class WindowTime(NamedTuple):
    """Where a window lies in its recording. The caller reduces the angles in float64, so that any time is exact."""

    first_sample: Any
    drift_phases_rad: Any
    wander_rad: Any
    """(2,), the lead-in's rotation at the window's two ends."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Perturbation(Phases):
    """The phase of each cell's echo, less its static part: the strain's and the laser's.

    Its parts are added inside the coherent sum, a cell of each block at a time, so that the whole is never stored.
    """

    disturbance: Disturbance
    walk: Walk
    step_rad: Any
    drift_rad: Any
    """(1, time), in one cell."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.disturbance.phase_rad.shape)

    def __getitem__(self, rows: slice) -> Float[Array, "block time"]:
        phase_rad, patterns_rad, waveforms = self.disturbance
        phase_rad = phase_rad[rows] + jnp.arange(len(phase_rad))[rows, None] * self.drift_rad
        for pattern_rad, waveform in zip(patterns_rad, waveforms, strict=True):
            phase_rad = phase_rad + pattern_rad[rows, None] * waveform[None, :]
        return phase_rad + self.step_rad * self.walk.at(rows.start)[: len(phase_rad)]


@kernel("layout")
def interrogate(
    disturbance: Disturbance, stretch: Stretch, laser: Laser, detector: Detector, when: WindowTime, layout: Layout
) -> tuple[Float[Array, "channel sample"], Float[Array, " cell"]]:
    """The stored channels, and the share of each cell's echo that matches the oscillator."""
    layout = replace(layout, samples=disturbance.phase_rad.shape[1] - 1)
    weights, change, efficiency, laser_phase = unfused(_prepare, stretch, laser, when, layout)
    phase_rad = Perturbation(disturbance, *laser_phase)
    field = unfused(backscatter, weights, phase_rad, layout.pulse_cells, layout.tap_cells, change)
    streams = 1 if layout.receiver == "direct" else len(field)
    noise = unfused(_noise, detector.key, stretch.first_cell, when.first_sample, streams, field.shape[1], layout)
    if layout.receiver == "direct":
        return _detect_directly(field, noise, detector, layout), efficiency
    field = unfused(_detect_coherently, field, noise, phase_rad, detector, layout)
    if layout.quantity == "intensity":
        return receivers.power(field).sum(axis=0)[:, 1:], efficiency
    wrapped_rad = unfused(_demodulate, field, stretch.reflectivity, layout)
    phase = wrap(jnp.diff(wrapped_rad)) if layout.quantity == "strain_rate" else unwrap(wrapped_rad[:, 1:])
    return detector.output_scale * phase, efficiency


def _prepare(stretch: Stretch, laser: Laser, when: WindowTime, layout: Layout) -> tuple[Any, ...]:
    """`_weights`, and the laser's part of a `Perturbation`."""
    block, time = block_cells(layout.tap_cells), jnp.arange(layout.samples + 1.0)
    shape = -(-layout.cells // block), len(time)
    walk = phase_walk(laser.key, stretch.first_cell // block, when.first_sample, shape, block)
    drift_rad = sum_lines(laser.drift_rad, laser.drift_cycles, when.drift_phases_rad, time)
    return *_weights(stretch, when, layout), (walk, laser.step_rad, drift_rad)


def _weights(
    stretch: Stretch, when: WindowTime, layout: Layout
) -> tuple[Complex[Array, "branch cell"], Complex[Array, "branch cell"], Float[Array, " cell"]]:
    """Each cell's static echo at the window's start, its change by the end, and its efficiency.

    A branch is one frequency in one received polarization. The frequencies share the light. The state of
    polarization is slow, so the echo goes linearly from one end to the other.
    """
    lead_in = polarization.apply(polarization.rotation(stretch.wander_axis, when.wander_rad), stretch.lead_in)
    returned = polarization.round_trip(polarization.apply(stretch.forward[None], lead_in[:, None]))
    states = polarization.in_basis_of(stretch.oscillator, returned)
    states = polarization.fade(states, stretch.severity, stretch.held[None, :], stretch.depth_db)
    received = states.swapaxes(1, 2)[:, : 1 if layout.receiver == "coherent" else 2, None]
    weights = received * stretch.reflectivity[None, None] / math.sqrt(layout.pulse_cells * layout.frequencies)
    first, last = weights.reshape(2, -1, layout.cells)
    return first, last - first, receivers.power(states[..., 0]).mean(axis=0)


def _noise(
    key: Any, first_cell: Any, first_sample: Any, streams: int, taps: int, layout: Layout
) -> Complex[Array, "row time"]:
    """A row for each stream of each tap, numbered along the whole fibre."""
    return white_noise(
        key, streams * (first_cell // layout.tap_cells), first_sample, (streams * taps, layout.samples + 1)
    )


def _detect_directly(
    field: Complex[Array, "branch tap time"],
    noise: Complex[Array, "tap time"],
    detector: Detector,
    layout: Layout,
) -> Float[Array, "channel sample"]:
    intensity = reduce(jnp.add, receivers.power(field))
    if layout.spare_channels:
        intensity, noise = receivers.smear(intensity, detector.crosstalk), noise[1:-1]
    levels = (detector.level_counts, detector.offset_counts, detector.noise_counts, detector.shot_counts)
    return receivers.detect_directly(intensity, noise.real, *levels, layout.bits)[:, 1:]


def _detect_coherently(
    field: Complex[Array, "branch tap time"],
    noise: Complex[Array, "tap_and_branch time"],
    phase_rad: Perturbation,
    detector: Detector,
    layout: Layout,
) -> Complex[Array, "branch tap time"]:
    branches, taps, samples = field.shape
    # Circular noise is the same in any frame. In the tap's own, it does not depend on where the stretch starts.
    block = block_cells(layout.tap_cells)
    frame = phasor(phase_rad[0::block][None, :: layout.tap_cells // block][:, :taps])
    noise = noise.reshape(taps, branches, samples).swapaxes(0, 1) * frame
    return receivers.digitise(field + detector.quadrature_noise * noise, detector.full_scale, layout.bits)


def _demodulate(
    field: Complex[Array, "branch tap time"], reflectivity: Complex[Array, "frequency cell"], layout: Layout
) -> Float[Array, "channel time"]:
    """The wrapped phase across each gauge. The speckle at rest, in the first polarization, is the phases' reference."""
    speckle = backscatter(reflectivity, jnp.zeros((layout.cells, 1)), layout.pulse_cells, layout.tap_cells)[..., 0]
    combined = receivers.combine(field, jnp.pad(speckle, ((0, len(field) - len(speckle)), (0, 0))))
    gauge_taps, channel_taps = layout.gauge_cells // layout.tap_cells, layout.channel_cells // layout.tap_cells
    return receivers.gauge_phase(combined, gauge_taps, channel_taps)
