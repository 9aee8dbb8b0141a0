"""What a day fixes: the fibre, its coupling to the ground, the ambient motion's levels and the loop's ports."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from sagnac.physics.polarization import forward_matrices
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import complex_normal, from_db, generator

AMBIENT_WAVEFORMS = 3
"""How many independent motions make up the ambient strain at any place."""
COUPLING_STEP_M = 4.0
BALANCE_LENGTHS = 4.0
"""Over this many of `ambient.length_m`, what the ground stretches in one place it takes back in another."""
MOST_DEVIATIONS = 3.0


@dataclass(frozen=True)
class Day:
    name: str
    reflectivity: np.ndarray
    """(frequency, cell), of mean power 1 before the loss."""
    forward: np.ndarray
    light: float
    """The echo's power against that of an average day."""
    port_errors: np.ndarray
    """(2, 3) normal scores of the gain and angle of the loop's ports."""
    coupling_db: np.ndarray
    """The fibre's strain over the ground's, every `COUPLING_STEP_M`."""
    ground_patterns: np.ndarray
    """(cell, waveform): the ground's ambient strain, whose squares add up to 1 at a typical place."""
    tones_hz: np.ndarray
    tones_nanostrain: np.ndarray
    noise_nanostrain_rthz: np.ndarray
    drift: float
    """A factor on the laser's and the thermal drift."""

    def coupling(self, position_m: np.ndarray) -> np.ndarray:
        return from_db(np.interp(position_m / COUPLING_STEP_M, np.arange(len(self.coupling_db)), self.coupling_db))


@lru_cache(maxsize=4)
def draw_day(plan: Plan, name: str) -> Day:
    scenario, cell_m = plan.scenario, plan.geometry.cell_m
    fibre, ambient, days = scenario.fibre, scenario.ambient, scenario.days
    cells, tones = plan.geometry.fibre_cells, len(ambient.tones_hz)

    def smooth(part: str, length_m: float, rows: int = 1) -> np.ndarray:
        return _smooth_field(generator(name, part), rows, cells, length_m / cell_m)

    def shift(part: str, deviation: float, *shape: int) -> np.ndarray:
        """How this day differs from the average one."""
        scores = generator(name, part).standard_normal(shape)
        return days.spread * deviation * np.clip(scores, -MOST_DEVIATIONS, MOST_DEVIATIONS)

    brightness = from_db(fibre.brightness_db * smooth("brightness", fibre.brightness_length_m))
    loudness = from_db(ambient.place_spread_db * smooth("loudness", ambient.length_m))
    patterns = loudness * smooth("patterns", ambient.length_m, AMBIENT_WAVEFORMS) / math.sqrt(AMBIENT_WAVEFORMS)
    scatterers = complex_normal(generator(name, "scatterers"), scenario.receiver.frequencies, cells) / math.sqrt(2)
    turns = complex_normal(generator(name, "birefringence"), cells, 2)
    unevenness = generator(name, "coupling").standard_normal(math.ceil(fibre.length_m / COUPLING_STEP_M) + 1)
    level_db = shift("level", ambient.day_spread_db)
    spectrum_db = shift("spectrum", days.spectrum_db, len(ambient.noise_hz))
    return Day(
        name=name,
        reflectivity=brightness * scatterers,
        forward=np.asarray(forward_matrices(turns, cell_m / fibre.polarization_length_m)),
        light=float(from_db(shift("light", days.light_db)) ** 2),
        port_errors=generator(name, "ports").standard_normal((2, 3)),
        coupling_db=shift("whole coupling", days.coupling_db) + scenario.site.coupling_db * unevenness,
        ground_patterns=_balanced(patterns, BALANCE_LENGTHS * ambient.length_m / cell_m).T,
        tones_hz=ambient.tones_hz * np.exp(shift("tones", ambient.tone_spread, tones)),
        tones_nanostrain=ambient.tones_nanostrain * from_db(level_db + shift("tone levels", days.tones_db, tones)),
        noise_nanostrain_rthz=ambient.noise_nanostrain_rthz * from_db(level_db + spectrum_db),
        drift=float(from_db(shift("drift", days.drift_db))),
    )


def _smooth_field(rng: np.random.Generator, rows: int, cells: int, length_cells: float) -> np.ndarray:
    """Gaussian values of variance 1 whose correlation at a distance d is exp(-(d / length)^2)."""
    gain = np.exp(-((np.pi * fft.fftfreq(cells) * length_cells) ** 2) / 2)
    return fft.fft(complex_normal(rng, rows, cells) * (gain / np.sqrt(np.square(gain).sum()))).real


def _balanced(strain: np.ndarray, length_cells: float) -> np.ndarray:
    """The strain of a ground that stays in place and holds both ends of the fibre, with the same power as `strain`.

    Its cosine series loses the terms longer than `length_cells`, so that it adds up to nothing along the fibre.
    """
    cells = strain.shape[-1]
    balanced = fft.idct(fft.dct(strain) * -np.expm1(-((np.pi * np.arange(cells) / cells * length_cells) ** 2)))
    return balanced * math.sqrt(np.square(strain).sum() / np.square(balanced).sum())
