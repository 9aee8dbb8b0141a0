"""What a day fixes: the fibre's scatterers and birefringence, the ambient tones and the loop's ports."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from sagnac.physics.fibre import echo_amplitude
from sagnac.physics.loop import Ports, transit_difference_s
from sagnac.physics.polarization import forward_matrices
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import complex_normal, from_db, generator

AMBIENT_WAVEFORMS = 3
"""How many independent motions make up the ambient strain at any place."""


@dataclass(frozen=True)
class Day:
    reflectivity: np.ndarray
    """(cell,), of mean power 1 before the loss."""
    forward: np.ndarray
    strain_patterns: np.ndarray
    """(cell, waveform), whose squares add up to 1 at a typical place."""
    tones_hz: np.ndarray
    tones_nanostrain: np.ndarray
    noise_level: float
    loop_moment_m_s: float
    """The ambient patterns integrated along the fibre, weighted by the difference of the beams' transit times."""
    ports: Ports


@lru_cache(maxsize=4)
def draw_day(plan: Plan, name: str) -> Day:
    fibre, ambient, loop = plan.scenario.fibre, plan.scenario.ambient, plan.scenario.loop
    cell_m = plan.geometry.cell_m
    cells = math.ceil(fibre.length_m / cell_m)

    def smooth(part: str, length_m: float, rows: int = 1) -> np.ndarray:
        return _smooth_field(generator(name, part), rows, cells, length_m / cell_m)

    brightness = from_db(fibre.brightness_db * smooth("brightness", fibre.brightness_length_m)[0])
    loudness = from_db(ambient.place_spread_db * smooth("loudness", ambient.length_m))
    patterns = loudness * smooth("patterns", ambient.length_m, AMBIENT_WAVEFORMS) / math.sqrt(AMBIENT_WAVEFORMS)
    turns = complex_normal(generator(name, "birefringence"), cells, 2)
    noise_level, *tone_levels = from_db(
        generator(name, "levels").normal(0, ambient.day_spread_db, 1 + len(ambient.tones_hz))
    )
    errors = generator(name, "ports").standard_normal((2, 3), dtype=np.float32)
    transits_s = transit_difference_s(cell_m * np.arange(cells), plan.scenario.loop_length_m, fibre.group_index)
    return Day(
        reflectivity=brightness * complex_normal(generator(name, "scatterers"), cells) / math.sqrt(2),
        forward=np.asarray(forward_matrices(turns, cell_m / fibre.polarization_length_m)),
        strain_patterns=patterns.T,
        tones_hz=ambient.tones_hz * generator(name, "tones").lognormal(0, ambient.tone_spread, len(ambient.tones_hz)),
        tones_nanostrain=np.multiply(ambient.tones_nanostrain, tone_levels),
        noise_level=noise_level,
        loop_moment_m_s=float(np.linalg.norm((patterns * transits_s).sum(axis=1) * cell_m)),
        ports=Ports(
            gain=1 + loop.gain_error * errors[0],
            angle_error_rad=loop.angle_error_rad * errors[1],
            noise_rad=loop.noise_rad_rthz * math.sqrt(plan.rate_hz / 2),
        ),
    )


def relative_echo(plan: Plan, position_m: np.ndarray) -> np.ndarray:
    """The echo's amplitude against that from the middle of the fibre, where the receiver's figures hold."""
    fibre = plan.scenario.fibre
    return echo_amplitude(position_m - fibre.length_m / 2, fibre.loss_db_km)


def _smooth_field(rng: np.random.Generator, rows: int, cells: int, length_cells: float) -> np.ndarray:
    """Gaussian values of variance 1 whose correlation at a distance d is exp(-(d / length)^2)."""
    gain = np.exp(-((np.pi * fft.fftfreq(cells) * length_cells) ** 2) / 2)
    return fft.fft(complex_normal(rng, rows, cells) * (gain / np.sqrt(np.square(gain).sum()))).real
