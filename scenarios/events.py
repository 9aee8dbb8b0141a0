"""One event: a source's waveform, its way to the fibre, and the phase that it leaves there."""

import math
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax import Array
from scipy import fft

from sagnac.errors import SagnacError
from sagnac.physics.receivers import power
from sagnac.physics.waves import REACH_M, Medium, fence_response, propagate, transfer
from sagnac.scenarios.geometry import fft_length
from sagnac.scenarios.loop import transit_difference_s
from sagnac.scenarios.otdr import noise_variance_rad2
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import from_db, generator
from sagnac.scenarios.settings import Scenario, SourceSettings
from sagnac.scenarios.takes import Take

GUARD_S = 0.1
"""Each window of a source is faded in and out over this long, outside the part that is used."""
FENCE_OFFSET_M = 0.1
COUPLING_STEP_M = 4.0
FADE_OUT_M = 12.0
REFERENCE_GAUGE_M = 10.0
REFERENCE_CENTRES_M = np.arange(-22.5, 23, 5)
POWER_BANDS = 512
EDGES_M = np.arange(-REACH_M, REACH_M)


@dataclass(frozen=True)
class Event:
    position_m: float
    medium: Medium
    coupling_rad: np.ndarray
    """For each metre from -REACH_M to REACH_M, the round-trip phase that a unit wave adds."""
    waveform: np.ndarray
    first_sample: int
    """Of the waveform, in the recording."""
    band_hz: np.ndarray
    band_power: np.ndarray

    def weights(self, at_m: np.ndarray) -> np.ndarray:
        """(..., metre): the phase accumulated up to each position, as weights on the wave at each metre."""
        passed = np.clip(np.subtract.outer(at_m - self.position_m, EDGES_M), 0, 1) * self.coupling_rad
        return (passed[..., REACH_M:] + passed[..., REACH_M - 1 :: -1]).astype(np.float32)

    def gauge_weights(self, centres_m: np.ndarray, gauge_m: float, pulse_m: float) -> np.ndarray:
        """(channel, metre): the same for the phase across gauges, with each end averaged over the pulse."""
        points_m = np.add.outer(centres_m, pulse_m * np.linspace(-0.45, 0.45, 10))
        return (self.weights(points_m + gauge_m / 2) - self.weights(points_m - gauge_m / 2)).mean(axis=1)

    def mean_square_rad2(self, gauge_weights: np.ndarray) -> float:
        """Over the whole waveform, on the strongest of these gauges."""
        return float(_strongest(gauge_weights, self.medium, self.band_hz, self.band_power))


def margins(scenario: Scenario) -> tuple[int, int]:
    """How many samples of a source before and after a window can be felt in it, by either sensor."""
    soil, rate_hz = scenario.site.soil, scenario.instrument.sample_rate_hz
    slowest_m_s = min(soil.speed_m_s[0], scenario.site.fence.speed_m_s[0])
    travel_s = math.hypot(REACH_M, soil.distance_m[1]) / slowest_m_s
    after = math.ceil(1.5 * GUARD_S * rate_hz + scenario.loop.max_offset_samples) + 1
    return after + math.ceil(travel_s * rate_hz), after


def draw_event(plan: Plan, name: str, source: str, position_m: float, first_sample: int, samples: int) -> Event:
    """The event called `name`, at the strength that the scenario draws for it."""
    scenario, spec, rng = plan.scenario, plan.scenario.sources[source], generator(name, "path")
    strength_db = rng.uniform(*scenario.events.strength_db)
    coupling, medium = _draw_coupling(rng, scenario.site.coupling_db), _draw_medium(rng, scenario, spec)
    waveform = perform(plan, name, source, samples)
    length = fft_length(samples)
    spectrum, frequency_hz = fft.rfft(waveform, length), fft.rfftfreq(length, 1 / plan.rate_hz).astype(np.float32)
    if spec.path == "fence":
        fence = scenario.site.fence
        mode = rng.uniform(*fence.mode_hz), rng.uniform(*fence.damping), fence.mode_gain
        spectrum *= fence_response(frequency_hz, *mode)
        waveform = fft.irfft(spectrum)[:samples]
    bands = _power_by_band(frequency_hz, np.abs(spectrum) ** 2 * (2 / (length * samples)))
    event = Event(position_m, medium, coupling, waveform, first_sample, *bands)

    # A fixed gauge sets the strength, so that the same event can be put to different instruments.
    reference = event.gauge_weights(position_m + REFERENCE_CENTRES_M, REFERENCE_GAUGE_M, REFERENCE_GAUGE_M)
    found_rad2 = event.mean_square_rad2(reference)
    if not found_rad2 > 0:
        raise SagnacError(f"sources.{source}: none of it reaches the fibre; lower its frequency or its distance")
    wanted_rad = scenario.events.gain * scenario.events.reference_rad * from_db(strength_db)
    return replace(event, coupling_rad=coupling * wanted_rad / math.sqrt(found_rad2))


def felt(plan: Plan, event: Event, lag: float, window: int) -> tuple[Array, Array]:
    """In one segment and the sample before it: the wave at each metre, and the loop's phase if it leads by `lag`."""
    scenario, samples = plan.scenario, plan.scenario.instrument.samples
    before, after = margins(scenario)
    piece = _cut(event.waveform, window * samples - before - event.first_sample, fft_length(before + samples + after))
    fade_ends(piece, round(GUARD_S * plan.rate_hz))
    whole = event.weights(np.array(np.inf)) * from_db(scenario.loop.coupling_db)
    transit_s, span = transit_difference_s(scenario, event.position_m), (before - 1, before + samples)
    return propagate(piece, event.medium, whole, transit_s, lag / plan.rate_hz, plan.rate_hz, span)


@jax.jit
def mix(weights: np.ndarray, waves: Array) -> Array:
    return weights @ waves


@jax.jit
def _strongest(weights: Array, medium: Medium, band_hz: Array, band_power: Array) -> Array:
    return (power(weights.astype(np.complex64) @ transfer(band_hz, medium)) @ band_power).max()


def snr_db(scenario: Scenario, mean_square_rad2: float) -> float:
    return 10 * math.log10(max(mean_square_rad2, 1e-30) / noise_variance_rad2(scenario))


def fade_ends(waveform: np.ndarray, samples: int) -> None:
    """Fade the first and last `samples` in and out, in place."""
    ramp = np.sin(np.linspace(0, np.pi / 2, min(samples, len(waveform) // 2), dtype=np.float32)) ** 2
    waveform[: len(ramp)] *= ramp
    waveform[len(waveform) - len(ramp) :] *= ramp[::-1]


def perform(plan: Plan, name: str, source: str, samples: int) -> np.ndarray:
    """Call the source's function, and scale what it gives to a peak of 1."""
    take = Take(generator(name, "source"), samples, plan.rate_hz, plan.scenario.instrument.samples / plan.rate_hz)
    try:
        waveform = np.asarray(plan.functions[source](take, **plan.scenario.sources[source].parameters))
    except Exception as error:
        raise SagnacError(f"sources.{source}: its function failed ({type(error).__name__}: {error})") from error
    if waveform.shape != (samples,) or waveform.dtype.kind not in "fiub":
        found = f"{waveform.dtype} of shape {waveform.shape}"
        raise SagnacError(f"sources.{source}: its function gave {found}; return take.samples real numbers")
    peak = np.abs(waveform).max()
    if not 0 < peak < np.inf:
        raise SagnacError(f"sources.{source}: its function gave silence, NaN or infinity; for silence use quiet")
    return (waveform / peak).astype(np.float32)


def _draw_coupling(rng: np.random.Generator, spread_db: float) -> np.ndarray:
    knots_m, centres_m = np.arange(-REACH_M, REACH_M + 1, COUPLING_STEP_M), EDGES_M + 0.5
    # An abrupt end would radiate like a second source.
    taper = np.sin(np.pi / 2 * np.minimum((REACH_M - np.abs(centres_m)) / FADE_OUT_M, 1)) ** 2
    return taper * from_db(np.interp(centres_m, knots_m, rng.normal(0, spread_db, len(knots_m))))


def _draw_medium(rng: np.random.Generator, scenario: Scenario, source: SourceSettings) -> Medium:
    soil, fence, extent_m = scenario.site.soil, scenario.site.fence, source.extent_m
    if source.path == "soil":
        distance_m, speed_m_s, quality = (
            rng.uniform(*span) for span in (soil.distance_m, soil.speed_m_s, soil.quality)
        )
        return Medium(distance_m, speed_m_s, quality, 0.5, math.inf, extent_m)
    if source.path == "fence":
        speed_m_s, quality, decay_m = (rng.uniform(*span) for span in (fence.speed_m_s, fence.quality, fence.decay_m))
        return Medium(FENCE_OFFSET_M, speed_m_s, quality, 0.0, decay_m, extent_m)
    return Medium(1.0, math.inf, math.inf, 0.0, 1e-3, max(extent_m, 0.5))


def _power_by_band(frequency_hz: np.ndarray, spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A long spectrum as a few bands, narrow at low frequencies: their middles and their power."""
    starts = (np.linspace(0, 1, POWER_BANDS, endpoint=False) ** 2 * len(spectrum)).astype(int)
    ends = np.append(starts[1:], len(spectrum))
    return frequency_hz[(starts + ends) // 2], np.add.reduceat(spectrum, starts) * (ends > starts)


def _cut(waveform: np.ndarray, start: int, samples: int) -> np.ndarray:
    """`samples` from `start`, silent where the waveform has not begun or is over."""
    piece, inside = np.zeros(samples, np.float32), waveform[max(start, 0) : max(start + samples, 0)]
    piece[max(-start, 0) :][: len(inside)] = inside
    return piece
