"""When the loop hears each place on the fibre, and how far its stream lies from the φ-OTDR's."""

from typing import Any

import numpy as np

from sagnac.physics import loop
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import generator
from sagnac.scenarios.settings import Scenario

LONG_TAPS = 8
"""Enough to follow the loop's response over a whole fibre."""


def loop_taps(
    scenario: Scenario, positions_m: np.ndarray, count: int, offset_s: float = 0.0, coil_m: Any = None
) -> loop.Taps:
    """How the loop hears phase that is added at `positions_m`, if the φ-OTDR's digitiser is `offset_s` late."""
    taps_m, weights = loop.interpolating_taps(positions_m, count)
    index = scenario.fibre.group_index
    length_m = scenario.loop_length_m if coil_m is None else scenario.fibre.length_m + coil_m
    lag_s = offset_s + loop.optical_lag_s(taps_m, length_m, index)
    return loop.Taps(weights, loop.transit_difference_s(taps_m, length_m, index), lag_s)


def digitiser_offset_s(plan: Plan, recording: str) -> float:
    """By which the φ-OTDR's digitiser is later than the loop's."""
    return plan.scenario.loop.max_offset_samples * generator(recording, "offset").uniform(-1, 1) / plan.rate_hz


def true_lag(plan: Plan, offset_s: Any, position_m: Any) -> Any:
    """Samples by which the φ-OTDR stream is late: the digitisers' offset, less the light's head start."""
    scenario = plan.scenario
    return plan.rate_hz * (
        offset_s + loop.optical_lag_s(position_m, scenario.loop_length_m, scenario.fibre.group_index)
    )
