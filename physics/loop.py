"""The Sagnac loop: its response to a disturbance, its three ports and their demodulator."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Complex, Float

from sagnac.physics.fibre import Value, travel_time_s
from sagnac.physics.noise import Index, Key, coloured_noise, white_noise
from sagnac.physics.polarization import Scalar
from sagnac.physics.trigonometry import TURN_RAD, angle, cos_sin, phasor, unwrap

PORT_ANGLES_RAD = TURN_RAD * np.array([0, 1, -1], np.float32) / 3


class Ports(NamedTuple):
    """A 3x3 coupler and its detectors."""

    gain: Any
    angle_error_rad: Any
    noise_rad: Any
    """The deviation of one sample of demodulated phase."""


def transit_difference_s(position_m: Value, loop_length_m: float, group_index: float) -> Value:
    """How much sooner one beam than the other passes `position_m`. It changes sign at the loop's midpoint."""
    return travel_time_s(loop_length_m - 2 * position_m, group_index)


def optical_lag_s(position_m: float, loop_length_m: float, group_index: float) -> float:
    """How late the φ-OTDR stream is against the loop. Its samples bear the pulse's launch time, so it is early."""
    return -travel_time_s(position_m + loop_length_m / 2, group_index)


def loop_response(
    frequency_hz: Float[Array, " frequency"], transit_s: Scalar, lag_s: Scalar
) -> Complex[Array, " frequency"]:
    """Loop phase for unit round-trip phase in a φ-OTDR stream that is `lag_s` late.

    Each beam passes once, and so takes half the round-trip phase: 2 sin(pi f dt) / 2.
    """
    return 1j * cos_sin(math.pi * frequency_hz * transit_s)[1] * phasor(TURN_RAD * frequency_hz * lag_s)


def port_intensities(
    phase_rad: Float[Array, " time"], ports: Ports, noise: Float[Array, "3 time"]
) -> Float[Array, "3 time"]:
    """I1 + I2 + 2 sqrt(I1 I2) cos(phase) on each port, for beams of intensity 1/2."""
    fringe = cos_sin(phase_rad[None, :] + (PORT_ANGLES_RAD + ports.angle_error_rad)[:, None])[0]
    return ports.gain[:, None] * (1 + fringe) + math.sqrt(3 / 2) * ports.noise_rad * noise


def demodulate(intensities: Float[Array, "3 time"]) -> Float[Array, " time"]:
    """The phase, taking the ports as ideal. Their errors remain as an offset and a slight distortion."""
    middle, ahead, behind = intensities
    return unwrap(angle(lax.complex(2 * middle - ahead - behind, math.sqrt(3) * (behind - ahead)))[None, :])[0]


@partial(jax.jit, static_argnames="samples")
def listen(
    event_rad: Float[Array, " time"],
    interference_gain: Float[Array, " frequency"],
    ports: Ports,
    keys: tuple[Key, Key],
    first_sample: Index,
    samples: int,
) -> Float[Array, " time"]:
    """The loop's stored phase: the events, the rest of the fibre and the detectors' noise."""
    interference = coloured_noise(keys[0], first_sample, (1, samples), interference_gain)[0]
    noise = jnp.real(white_noise(keys[1], 0, first_sample, (3, samples)))
    return demodulate(port_intensities(event_rad + interference, ports, noise))
