"""The rounds of a calibration: simulate, compare with the recordings, correct."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sagnac.errors import SagnacError
from sagnac.jobs import run_units
from sagnac.scenarios.calibration.ambient import corrections, first_guess
from sagnac.scenarios.calibration.quiet import QuietWindows
from sagnac.scenarios.calibration.speckle import fit_speckle
from sagnac.scenarios.calibration.statistics import summarise
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.parameters import output_per_rad
from sagnac.scenarios.plan import Plan, make_plan
from sagnac.scenarios.schedule import Recording
from sagnac.scenarios.segments import make_segment
from sagnac.scenarios.settings import Scenario, amended, dotted_keys
from sagnac.settings import merge

ROUNDS = (60, 60, 120, 240, 480)
"""Simulated windows in each round. The first rounds only find the scale."""
CHECK_WINDOWS = 240
WINDOWS_A_DAY = 4
FIT_SEED = 2**31
"""Far from the seeds that users choose, so that their datasets share no draws with the fit."""
SIGNIFICANT_DIGITS = 4
PLAUSIBLE_NOISE_MRAD = (0.1, 1e3)
"""From the step of a 16-bit converter to a phase that no longer unwraps."""
QUIET_SOURCES = ("quiet-a", "quiet-b", "quiet-c")
ASSUMED = {"classes.background.sources": QUIET_SOURCES, "laser.linewidth_hz": 0.0}
"""The fitted ambient holds all the weather that the recordings had, and the fitted noise holds the laser's."""


@dataclass(frozen=True)
class FittedScenario:
    scenario: Scenario
    fitted: tuple[str, ...]
    real: np.ndarray
    simulated: np.ndarray
    """From draws that the fit did not see. Both are (window, channel, time), in counts or mrad of phase."""


def fit(quiet: QuietWindows, settings: Mapping[str, Any] | None, source: str) -> FittedScenario:
    """Fit every key that `settings` does not give."""
    given = merge({}, settings)
    held = set(dotted_keys(given))
    fitted: dict[str, Any] = {}

    def scenario_so_far() -> Scenario:
        return load_scenario("paper", merge(merge({}, ASSUMED | quiet.settings | fitted), given), source)

    def replan(found: Mapping[str, Any], seed: int = FIT_SEED) -> Plan:
        fitted.update({key: _rounded(value) for key, value in found.items() if key not in held})
        channels = quiet.values.shape[1]
        scenario = amended(scenario_so_far(), {"instrument.channels": channels, "loop.enabled": False})
        return make_plan(scenario, seed, channels)

    plan = replan({})
    values = _comparable(plan, quiet.values)
    real = summarise(values)
    if plan.scenario.receiver.kind == "direct":
        plan = replan(fit_speckle(plan, real.level, held))
    elif not PLAUSIBLE_NOISE_MRAD[0] < (noise_mrad := np.median(real.floor) ** 0.5) < PLAUSIBLE_NOISE_MRAD[1]:
        raise SagnacError(
            f"{source}: its noise comes to {noise_mrad / 1e3:.2g} rad a sample, outside the receiver's range; "
            "check its units, sample rate and gauge length, and import it again with the right ones"
        )
    plan = replan(first_guess(plan, real, quiet.days))
    for number, windows in enumerate(ROUNDS, 1):
        simulated = summarise(_background(plan, windows, f"Fitting, round {number} of {len(ROUNDS)}"))
        plan = replan(corrections(plan.scenario, real, simulated), FIT_SEED + number)
    check = _background(plan, CHECK_WINDOWS, "Checking the fit")
    return FittedScenario(scenario_so_far(), tuple(sorted(fitted)), values, check)


def _background(plan: Plan, windows: int, description: str) -> np.ndarray:
    made = run_units(partial(_window, plan), range(windows), description, threads=min(os.cpu_count() or 1, 8))
    return _comparable(plan, np.stack(made))


def _window(plan: Plan, number: int) -> np.ndarray:
    day = plan.day_name(number // WINDOWS_A_DAY)
    return make_segment(plan, Recording(f"{day}-{number}", day, "background", QUIET_SOURCES[0], 1), 0)[0]


def _comparable(plan: Plan, values: np.ndarray) -> np.ndarray:
    """Intensity in counts, and every other quantity as the phase behind it, in mrad."""
    quantity = plan.scenario.instrument.quantity
    if quantity == "intensity":
        return values
    phase_mrad = values * np.float32(1e3 / output_per_rad(plan))
    return phase_mrad.cumsum(axis=-1) if quantity == "strain_rate" else phase_mrad


def _rounded(value: Any) -> Any:
    if np.ndim(value):
        return [_rounded(part) for part in value]
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
