"""Fitting a direct detector's offset and gain, the pulse and the fibre's brightness to the levels of channels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from statistics import fmean
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sagnac.physics.backscatter import backscatter
from sagnac.physics.fibre import travel_time_s
from sagnac.physics.polarization import round_trip
from sagnac.physics.receivers import smear
from sagnac.scenarios.days import draw_day
from sagnac.scenarios.geometry import geometry_of
from sagnac.scenarios.parameters import relative_echo
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import digest
from sagnac.scenarios.settings import amended

PULSE_WIDTHS_S = (20e-9, 50e-9, 100e-9, 150e-9, 200e-9, 300e-9, 400e-9, 500e-9, 600e-9, 800e-9, 1e-6)
BRIGHTNESSES_DB = (0.0, 1.0, 1.5, 2.0, 3.0, 4.0)
QUANTILES = np.linspace(0.0025, 0.9975, 200)
LAGS = (1, 2, 3)
CROSSTALKS = (0.0, 0.1, 0.2, 0.3)
FIBRES = 16


def fit_speckle(plan: Plan, level: np.ndarray, held: set[str]) -> dict[str, Any]:
    """The candidate most like `level` in its values, its steps between neighbours and its correlation along them."""
    levels, lags = np.quantile(level, QUANTILES), [lag for lag in LAGS if level[:, lag:].size > 2]
    fits = []
    for candidate, intensity in _candidates(plan, held):
        gain, offset = np.polyfit(np.quantile(intensity, QUANTILES), levels, 1)
        misfit = _misfit(level, offset + gain * intensity)
        if lags:
            misfit += _misfit(*(np.log1p(np.abs(np.diff(one))) for one in (level, gain * intensity)))
            misfit += fmean(abs(_correlation(level, lag) - _correlation(intensity, lag)) for lag in lags)
        fits.append((misfit, candidate | {"receiver.level_counts": gain, "receiver.offset_counts": max(offset, 0)}))
    return min(fits, key=lambda fit: fit[0])[1]


def _correlation(level: np.ndarray, lag: int) -> float:
    return float(np.corrcoef(level[:, lag:].ravel(), level[:, :-lag].ravel())[0, 1])


def _misfit(real: np.ndarray, ours: np.ndarray) -> float:
    return float(np.abs(np.quantile(ours, QUANTILES) - np.quantile(real, QUANTILES)).mean() / real.std())


def _candidates(plan: Plan, held: set[str]) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """Each setting to try, with the (fibre, channel) intensity that it gives along whole fibres at rest."""
    scenario = plan.scenario
    usual_s = scenario.instrument.pulse_width_s
    # Pulses too short to overlap their neighbours all give the same levels, so among those the usual one stays.
    shortest_s = min(usual_s, 2 * travel_time_s(plan.geometry.spacing_m, scenario.fibre.group_index))
    widths_s = [usual_s] if "instrument.pulse_width_s" in held else [one for one in PULSE_WIDTHS_S if one >= shortest_s]
    spreads_db = (scenario.fibre.brightness_db,) if "fibre.brightness_db" in held else BRIGHTNESSES_DB
    echoes = {spread_db: _echoes(plan, spread_db) for spread_db in spreads_db}
    for width_s, spread_db in product(widths_s, spreads_db):
        pulse_m = geometry_of(amended(scenario, {"instrument.pulse_width_s": width_s}), 1).pulse_m
        pulse_cells, echo = max(1, round(pulse_m / plan.geometry.cell_m)), echoes[spread_db]
        at_rest = jnp.zeros((echo.shape[1], 1))
        field = backscatter(jnp.asarray(echo), at_rest, pulse_cells, plan.geometry.layout.channel_cells)
        intensity = (np.abs(np.asarray(field)) ** 2).reshape(FIBRES, 2, -1).sum(axis=1) / pulse_cells
        for crosstalk in (scenario.receiver.crosstalk,) if "receiver.crosstalk" in held else CROSSTALKS:
            keys = {
                "instrument.pulse_width_s": width_s,
                "fibre.brightness_db": spread_db,
                "receiver.crosstalk": crosstalk,
            }
            yield keys, np.asarray(smear(jnp.asarray(intensity.T), crosstalk)).T


def _echoes(plan: Plan, brightness_db: float) -> np.ndarray:
    """(fibre and polarization, cell): each cell's static echo."""
    scenario = amended(plan.scenario, {"fibre.brightness_db": brightness_db})
    plan = replace(plan, identity=digest(plan.identity, brightness_db), scenario=scenario)
    days = [draw_day(plan, plan.day_name(day)) for day in range(FIBRES)]
    cells_m = plan.geometry.cell_m * np.arange(plan.geometry.fibre_cells)
    loss = relative_echo(scenario, scenario.fibre.loss_db_km, cells_m)
    return np.concatenate([np.asarray(jax.jit(round_trip)(day.forward)).T * day.reflectivity[0] * loss for day in days])
