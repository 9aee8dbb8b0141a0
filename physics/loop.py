"""The Sagnac loop: its response to a disturbance, its three ports and their demodulator."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Complex, Float
from numpy.polynomial import chebyshev

from sagnac.physics.fibre import Value, travel_time_s
from sagnac.physics.kernels import kernel, unfused
from sagnac.physics.noise import Index, Key, white_noise
from sagnac.physics.polarization import Scalar
from sagnac.physics.trigonometry import TURN_RAD, angle, cos_sin, phasor, rfft_frequencies_hz, unwrap

PORT_ANGLES_RAD = TURN_RAD * np.array([0, 1, -1], np.float32) / 3


class Ports(NamedTuple):
    """A 3x3 coupler and its detectors."""

    gain: Any
    angle_error_rad: Any
    noise_rad: Any
    """The deviation of one sample of demodulated phase."""


class Taps(NamedTuple):
    """A few places that stand for a length of fibre, since the loop's response changes smoothly along it."""

    weights: Any
    """(tap, ...): the round-trip phase that each place takes from a unit of each strain."""
    transit_s: Any
    lag_s: Any


def interpolating_taps(positions_m: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of `count` taps over `positions_m`, and the (tap, position) share that each takes of each."""
    middle_m, half_m = (positions_m.max() + positions_m.min()) / 2, max(np.ptp(positions_m) / 2, 1.0)
    nodes = chebyshev.chebpts1(count)
    at_nodes, at_positions = (chebyshev.chebvander(x, count - 1) for x in (nodes, (positions_m - middle_m) / half_m))
    return middle_m + half_m * nodes, np.linalg.solve(at_nodes.T, at_positions.T)


def transit_difference_s(position_m: Value, loop_length_m: Any, group_index: float) -> Any:
    """How much sooner one beam than the other passes `position_m`. It changes sign at the loop's midpoint."""
    return travel_time_s(loop_length_m - 2 * position_m, group_index)


def optical_lag_s(position_m: Value, loop_length_m: Any, group_index: float) -> Any:
    """How late the φ-OTDR stream is against the loop. Its samples bear the pulse's launch time, so it is early."""
    return -travel_time_s(position_m + loop_length_m / 2, group_index)


def loop_response(
    frequency_hz: Float[Array, "*#shape"],
    transit_s: Float[Array, "*#shape"] | float,
    lag_s: Float[Array, "*#shape"] | float,
) -> Complex[Array, "*shape"]:
    """Loop phase for unit round-trip phase in a φ-OTDR stream that is `lag_s` late.

    Each beam passes once, and so takes half the round-trip phase: 2 sin(pi f dt) / 2.
    """
    return 1j * cos_sin(math.pi * frequency_hz * transit_s)[1] * phasor(TURN_RAD * frequency_hz * lag_s)


@kernel()
def tap_responses(frequency_hz: Float[Array, " frequency"], taps: Taps) -> Complex[Array, "tap frequency"]:
    return loop_response(frequency_hz[None, :], taps.transit_s[:, None], taps.lag_s[:, None])


def hear(
    spectra: Complex[Array, "tap frequency"], frequency_hz: Float[Array, " frequency"], taps: Taps
) -> Complex[Array, " frequency"]:
    """The spectrum of the loop's phase, from those of the phase at each tap."""
    return (spectra * tap_responses(frequency_hz, taps)).sum(axis=0)


@kernel("rate_hz", "length")
def hear_window(added_rad: Float[Array, "cell time"], taps: Taps, rate_hz: float, length: int) -> Float[Array, " time"]:
    """The loop's phase from the round-trip phase that each cell adds, by an FFT of `length`.

    Nothing is known beyond the window. Reflected about its ends and faded out, the phase goes on without a kink.
    """
    samples = added_rad.shape[1]
    before, after = (length - samples) // 2, (length - samples + 1) // 2
    tapped_rad = taps.weights @ added_rad
    fade = np.interp(np.arange(length), [0, before / 2, length - after / 2, length], [0, 1, 1, 0])
    extended = jnp.pad(tapped_rad, ((0, 0), (before, after)), "reflect", reflect_type="odd")
    spectra = jnp.fft.rfft(extended * np.sin(np.pi / 2 * fade, dtype=np.float32)[None, :] ** 2)
    return jnp.fft.irfft(hear(spectra, rfft_frequencies_hz(length, rate_hz), taps))[before : before + samples]


def port_intensities(
    phase_rad: Float[Array, " time"], ports: Ports, noise: Float[Array, "3 time"]
) -> Float[Array, "3 time"]:
    """I1 + I2 + 2 sqrt(I1 I2) cos(phase) on each port, for beams of intensity 1/2."""
    fringe = cos_sin(phase_rad[None, :] + (PORT_ANGLES_RAD + ports.angle_error_rad)[:, None])[0]
    return ports.gain[:, None] * (1 + fringe) + math.sqrt(3 / 2) * ports.noise_rad * noise


def demodulate(intensities: Float[Array, "3 time"]) -> Float[Array, " time"]:
    """The phase, taking the ports as ideal. Their errors remain as an offset and a slight distortion."""
    middle, ahead, behind = intensities
    return unwrap(unfused(angle, lax.complex(2 * middle - ahead - behind, math.sqrt(3) * (behind - ahead)))[None, :])[0]


@kernel()
def listen(
    phase_rad: Float[Array, " time"], gain: Scalar, ports: Ports, key: Key, first_sample: Index
) -> Float[Array, " time"]:
    """The stored phase of a loop that hears `phase_rad` with this gain."""
    noise = white_noise(key, 0, first_sample, (2, len(phase_rad)))
    return demodulate(unfused(port_intensities, gain * phase_rad, ports, jnp.concatenate([noise.real, noise.imag[:1]])))
