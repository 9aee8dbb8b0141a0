"""One event: a source's waveform, the ground or fence that carries it, and how strong it is."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jax import Array
from scipy import fft

from sagnac.errors import SagnacError
from sagnac.physics import multirate
from sagnac.physics.ground import Soil
from sagnac.physics.waves import Fence, Medium, fence_response, gauge_variances, strain_statistics
from sagnac.scenarios.days import Day
from sagnac.scenarios.geometry import fft_length
from sagnac.scenarios.parameters import noise_variance_rad2, phase_per_elongation
from sagnac.scenarios.paths import SourcePath
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import from_db, generator
from sagnac.scenarios.settings import Scenario, SourceSettings
from sagnac.scenarios.sources import LOW_BAND, LOW_BAND_TOP_HZ
from sagnac.scenarios.takes import Take

GUARD_S = 0.1
"""Each window of a source is faded in and out over this long, outside the part that is used."""
FENCE_REACH_M = 40
SOIL_REACH_M = 64
"""Doubled for a source that is far from the fibre."""
POINT_SPACING_M = 6.0
"""A wide source on soil, such as rain, is independent points about this far apart."""
REFERENCE_GAUGE_M = 10.0
REFERENCE_STEP_M = 5.0
PULSE_POINTS = 10
POWER_BANDS = 512
NEGLIGIBLE_POWER = 1e-4
"""The share of the fibre's strain that may lie above the band in which it is computed."""
LEAST_CARRIED = 1e-5
"""With less of a source in that band, what is there leaks from the take's ends, and no strength can be set by it."""


@dataclass(frozen=True, eq=False)
class Event:
    source: SourceSettings
    position_m: float
    """Of the middle of its path."""
    path: SourcePath
    medium: Medium
    day: Day
    points_m: np.ndarray
    """Where its parts lie along the fibre, from its middle."""
    rad_m: float
    """The round-trip phase for a unit strain of the waveform's, on a metre of evenly coupled fibre."""
    length_m: float
    """Of the fibre."""
    load: float
    """Its weight over the waveform's peak."""
    waveform: np.ndarray
    """With a peak of 1, at a rate `factor` times lower than the instrument's."""
    factor: int
    first_sample: int
    """Of the waveform, in the recording."""
    ramp_s: float
    """It sets in and dies away over this long."""
    covariance: Array
    """(metre, metre), of the strain that one point makes, counted outwards from it."""
    wavelength_m: float
    """At the rms frequency of that strain."""

    def added_rad(self, edges_m: np.ndarray) -> np.ndarray:
        """The phase that a unit strain adds in each metre between `edges_m`, which are places on the fibre."""
        centres_m = edges_m[:-1] + 0.5
        on_fibre = (centres_m >= 0) & (centres_m <= self.length_m)
        return (self.rad_m * self.day.coupling(centres_m) * on_fibre).astype(np.float32)

    def vibration_rad2(self, centres_m: np.ndarray, gauge_m: float, pulse_m: float) -> float:
        """The mean square of its vibration at the middle of its path, on the strongest of these gauges."""
        reach, total = self.medium.reach_m, np.zeros(len(centres_m))
        for point_m in self.points_m:
            edges_m = self.position_m + point_m + np.arange(-reach, reach + 1)
            weights = fold(gauge_shares(edges_m, centres_m, gauge_m, pulse_m) * self.added_rad(edges_m))
            total += np.asarray(gauge_variances(weights, self.covariance))
        return float(total.max() / len(self.points_m))


def passed_shares(edges_m: np.ndarray, at_m: np.ndarray) -> np.ndarray:
    """(..., metre): how much of each metre between `edges_m` lies before each place."""
    return np.clip(np.subtract.outer(*(np.float32(x - edges_m[0]) for x in (at_m, edges_m[:-1]))), 0, 1)


def gauge_shares(edges_m: np.ndarray, centres_m: np.ndarray, gauge_m: float, pulse_m: float) -> np.ndarray:
    """(gauge, part, metre): weights on each metre, whose results' mean squares add up to an unfaded gauge's.

    The first part is the gauge with each end averaged over the pulse. Speckle weights the pulse unevenly, which at
    the mean intensity adds half the variance within it. That is most of what a gauge gets of a short wave.
    """
    points_m = np.add.outer(centres_m, pulse_m * (np.arange(PULSE_POINTS) + 0.5 - PULSE_POINTS / 2) / PULSE_POINTS)
    near, far = (passed_shares(edges_m, points_m + side * gauge_m / 2) for side in (-1, 1))
    speckle = [(end - end.mean(axis=1, keepdims=True)) / math.sqrt(2 * PULSE_POINTS) for end in (near, far)]
    return np.concatenate([(far - near).mean(axis=1, keepdims=True), *speckle], axis=1)


def fold(weights: np.ndarray) -> np.ndarray:
    """Weights on the metres around a point as weights on one side, since its strain is alike on both."""
    half = weights.shape[-1] // 2
    return weights[..., half:] + weights[..., half - 1 :: -1]


def reach_m(scenario: Scenario, source: SourceSettings) -> int:
    if source.path != "soil":
        return FENCE_REACH_M
    return SOIL_REACH_M << max(0, math.ceil(math.log2(2.5 * scenario.site.soil.distance_m[1] / SOIL_REACH_M)))


def margins(scenario: Scenario, source: SourceSettings) -> tuple[int, int]:
    """How many samples of a source before and after a window can be felt in it, by either sensor."""
    site, rate_hz = scenario.site, scenario.instrument.sample_rate_hz
    slowest_m_s = (site.soil if source.path == "soil" else site.fence).speed_m_s[0]
    after = math.ceil(1.5 * GUARD_S * rate_hz + scenario.loop.max_offset_samples) + 1
    return after + math.ceil(reach_m(scenario, source) / slowest_m_s * rate_hz), after


def draw_event(
    plan: Plan,
    day: Day,
    name: str,
    source: str,
    position_m: float,
    path: SourcePath,
    samples: range,
    ramp_s: float = 0.0,
) -> Event:
    """The event called `name` during these `samples` of the recording, at the strength that the scenario draws."""
    scenario, spec = plan.scenario, plan.scenario.sources[source]
    medium, mode = _draw_medium(plan, day.name, name, spec)
    step = multirate.decimation(plan.rate_hz, LOW_BAND_TOP_HZ) if plan.functions[source] in LOW_BAND else 1
    length = multirate.FACTORS[0] * fft_length(len(samples) / multirate.FACTORS[0])
    waveform = source_waveform(plan, day.name, name, source, -(-len(samples) // step), step)
    spectrum = fft.rfft(waveform, length // step, norm="forward")
    frequency_hz = np.arange(len(spectrum), dtype=np.float32) * np.float32(plan.rate_hz / length)
    if spec.path == "fence":
        spectrum *= fence_response(frequency_hz, *mode)
    band_hz, band_power = _power_by_band(frequency_hz, np.abs(spectrum) ** 2 * (2 * length / len(samples)))
    edges_m = np.arange(medium.reach_m + 1, dtype=np.float32)
    covariance, strain_power = strain_statistics(band_hz, band_power, edges_m, path.distance_m, medium)
    power = np.asarray(strain_power, float)
    top_hz = band_hz[np.searchsorted(power.cumsum(), (1 - NEGLIGIBLE_POWER) * power.sum())]
    carried = band_power[band_hz <= top_hz].sum() / band_power.sum()
    if not power.sum() > 0 or (carried < LEAST_CARRIED and not spec.force_n):
        raise SagnacError(f"sources.{source}: none of it reaches the fibre; lower its frequency or its distance")
    factor = max(step, multirate.decimation(plan.rate_hz, float(top_hz)))
    if factor > step or spec.path == "fence":
        waveform = fft.irfft(spectrum, length // factor, norm="forward")[: -(-len(samples) // factor)]
    points = 1 + round(2 * spec.extent_m / POINT_SPACING_M) if spec.path == "soil" else 1
    event = Event(
        source=spec,
        position_m=position_m,
        path=path,
        medium=medium,
        day=day,
        points_m=spec.extent_m * np.linspace(-1, 1, points) * (points > 1),
        rad_m=phase_per_elongation(scenario),
        length_m=scenario.fibre.length_m,
        load=0.0,
        waveform=waveform,
        factor=factor,
        first_sample=samples.start,
        ramp_s=ramp_s,
        covariance=covariance,
        wavelength_m=medium.material.speed_m_s / math.sqrt(np.average(band_hz**2, weights=power) + 1e-6),
    )
    force, load_n = _draw_strength(plan, name, source, event)
    return replace(event, rad_m=event.rad_m * scenario.events.gain * force, load=load_n / force * (spec.path == "soil"))


def _draw_strength(plan: Plan, name: str, source: str, event: Event) -> tuple[float, float]:
    """The waveform's peak, in newtons on soil and as a strain on a fence, and the source's weight."""
    events, spec = plan.scenario.events, plan.scenario.sources[source]
    habit = plan.habit(event.day.name, name, "strength", source)
    if spec.force_n:
        return habit.log_uniform(*spec.force_n), spec.load_n
    # A fixed gauge sets the strength, so that the same event can be put to different instruments.
    steps = math.ceil((2 * REFERENCE_GAUGE_M + spec.extent_m) / REFERENCE_STEP_M)
    centres_m = event.position_m + REFERENCE_STEP_M * (np.arange(-steps, steps) + 0.5)
    found_rad2 = event.vibration_rad2(centres_m, REFERENCE_GAUGE_M, REFERENCE_GAUGE_M)
    level = from_db(habit.uniform(*events.strength_db))
    return events.reference_rad * level / math.sqrt(found_rad2), spec.load_n * min(level, 1.0)


def snr_db(scenario: Scenario, mean_square_rad2: float) -> float:
    return 10 * math.log10(max(mean_square_rad2, 1e-30) / noise_variance_rad2(scenario))


def source_waveform(plan: Plan, day: str, name: str, source: str, samples: int, step: int = 1) -> np.ndarray:
    """Call the source's function for every `step`-th sample, and scale what it gives to a peak of 1."""
    segment_s, habit = plan.scenario.instrument.samples / plan.rate_hz, plan.habit(day, name, "act", source)
    take = Take(generator(name, "source"), samples, plan.rate_hz / step, segment_s, habit)
    try:
        waveform = np.asarray(plan.functions[source](take, **plan.scenario.sources[source].parameters))
    except SagnacError:
        raise
    except Exception as error:
        raise SagnacError(f"sources.{source}: its function failed ({type(error).__name__}: {error})") from error
    if waveform.shape != (samples,) or waveform.dtype.kind not in "fiub":
        found = f"{waveform.dtype} of shape {waveform.shape}"
        raise SagnacError(f"sources.{source}: its function gave {found}; return take.samples real numbers")
    peak = np.abs(waveform).max()
    if not 0 < peak < np.inf:
        raise SagnacError(f"sources.{source}: its function gave silence, NaN or infinity; for silence use quiet")
    return (waveform / peak).astype(np.float32, copy=False)


def _draw_medium(plan: Plan, day: str, name: str, source: SourceSettings) -> tuple[Medium, tuple[float, float, float]]:
    """The day's ground or fence at the event's place, alike for every source, and the fence's first mode."""
    soil, fence, habit = plan.scenario.site.soil, plan.scenario.site.fence, plan.habit(day, name, "ground")
    materials: dict[str, Soil | Fence] = {
        "soil": Soil(habit.uniform(*soil.speed_m_s), habit.uniform(*soil.quality), habit.uniform(*soil.depth_m)),
        "fence": Fence(
            habit.uniform(*fence.speed_m_s),
            habit.uniform(*fence.quality),
            habit.uniform(*fence.decay_m),
            source.extent_m,
        ),
        "point": Fence(math.inf, math.inf, 1e-3, max(source.extent_m, 0.5)),
    }
    mode = habit.uniform(*fence.mode_hz), habit.uniform(*fence.damping), fence.mode_gain
    return Medium(materials[source.path], reach_m(plan.scenario, source)), mode


def _power_by_band(frequency_hz: np.ndarray, spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A long spectrum as a few bands, narrow at low frequencies: their middles and their power."""
    starts = (np.linspace(0, 1, POWER_BANDS, endpoint=False) ** 2 * len(spectrum)).astype(int)
    ends = np.append(starts[1:], len(spectrum))
    return frequency_hz[(starts + ends) // 2], np.add.reduceat(spectrum, starts) * (ends > starts)
