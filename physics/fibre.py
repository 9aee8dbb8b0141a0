"""Closed forms of light in a single-mode fibre."""

import math
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:  # checking a scenario needs these forms, and should not wait for JAX
    import jax

SPEED_OF_LIGHT_M_S = 299_792_458.0
PHOTOELASTIC_FACTOR = 0.78
"""The share of a stretch that lengthens the optical path; the fall of the index cancels the rest."""

Value = TypeVar("Value", float, np.ndarray, "jax.Array")


def travel_time_s(distance_m: Value, group_index: float) -> Value:
    """Time for light to cover `distance_m`, one way."""
    return distance_m * (group_index / SPEED_OF_LIGHT_M_S)


def position_m(round_trip_s: float, group_index: float) -> float:
    """Distance to the scatterers whose echo arrives after `round_trip_s`. For a pulse width, the resolution."""
    return SPEED_OF_LIGHT_M_S * round_trip_s / (2 * group_index)


def top_pulse_rate_hz(length_m: float, group_index: float) -> float:
    """Above this rate, the echoes of two pulses overlap."""
    return 1 / (2 * travel_time_s(length_m, group_index))


def echo_amplitude(distance_m: Any, loss_db_km: Any) -> Any:
    """The share of the field that is left after going `distance_m` and back."""
    return 10 ** (distance_m * (-loss_db_km / 1000 / 10))


def phase_per_elongation_rad_m(wavelength_m: Value, group_index: float) -> Value:
    """Round-trip phase for each metre by which the fibre is lengthened."""
    return 4 * math.pi * group_index * PHOTOELASTIC_FACTOR / wavelength_m
