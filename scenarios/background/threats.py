"""One threat on one real window: its event, what the site's instrument makes of it, and how strong it is."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from sagnac.errors import SagnacError
from sagnac.physics.backscatter import backscatter
from sagnac.scenarios.background.site import live_channels
from sagnac.scenarios.background.strength import Noise, faintest_db
from sagnac.scenarios.days import draw_day
from sagnac.scenarios.events import draw_event, margins
from sagnac.scenarios.field import Field
from sagnac.scenarios.geometry import fft_length
from sagnac.scenarios.paths import draw_path
from sagnac.scenarios.plan import Plan, SourceFunction
from sagnac.scenarios.seeds import complex_normal, from_db, generator
from sagnac.scenarios.sensors import to_device
from sagnac.scenarios.settings import Scenario, amended
from sagnac.scenarios.takes import Take

EVENT_WINDOWS = 4
"""One event lasts for this many segments, each at its own strength and on its own background."""
SOURCE_RATE_HZ = 10_000.0
"""Sources are performed at this rate or more, so that nothing of theirs is aliased."""
FLAT_SHARE = 0.8
"""Of the site's band. Above it a source fades out, as under an interrogator's anti-aliasing filter."""
LEAST_KEPT = 1e-5
"""Of a source's amplitude. Less than this is rounding, which must not be raised to the strength of a threat."""
GUIDED_SHARE = 1 / 3
"""Of events on soil. Under a real street, blows show on many channels at once, as if a duct carried them."""
DUCT = {"decay_m": (3.0, 20.0), "mode_hz": (20.0, 120.0), "damping": (0.03, 0.2), "mode_gain": 8.0}
LEVEL_FRAMES = 16
DARKEST = 1e-3
"""Of the site's light. A channel without any could not answer a faint event at all."""


@dataclass(frozen=True)
class BandLimited:
    """A source as an instrument hears it that keeps nothing above `band_hz`."""

    name: str
    function: SourceFunction
    band_hz: float

    def __call__(self, take: Take, **parameters: object) -> np.ndarray:
        factor, length = math.ceil(SOURCE_RATE_HZ / take.rate_hz), fft_length(take.samples)
        fast = replace(take, samples=factor * length, rate_hz=factor * take.rate_hz)
        waveform = np.asarray(self.function(fast, **parameters))
        if waveform.shape != (fast.samples,) or waveform.dtype.kind not in "fiub":
            return waveform  # for `source_waveform` to refuse
        kept = low_pass(waveform.astype(np.float32), 2 * self.band_hz / take.rate_hz, length)
        # Its two ends are clicks, which any band holds some of.
        if np.array_split(kept, 3)[1].std() < LEAST_KEPT * np.array_split(waveform, 3)[1].std():
            raise SagnacError(
                f"sources.{self.name}: none of it lies under the site's {self.band_hz:g} Hz; leave it out"
            )
        return kept[: take.samples]


def low_pass(x: np.ndarray, share: float, length: int) -> np.ndarray:
    """`x` as `length` samples, with nothing above this `share` of their band."""
    inside = np.clip((1 - np.arange(length, dtype=np.float32) / (share * length)) / (1 - FLAT_SHARE), 0, 1)
    return fft.idct(fft.dct(x, norm="forward")[..., :length] * np.sin(np.pi / 2 * inside) ** 2, norm="forward")


@dataclass(frozen=True)
class Threats:
    """Lays the events of `plan` over windows of one site."""

    plan: Plan
    quantity: str
    band_share: float
    """Of half the rate, that the site's recordings hold."""
    stands_out: bool
    """Whether the range of strength starts no lower than each event's `faintest_db`."""
    per_rad: float
    """The stored value of a radian, or of a radian a sample. Only a source with a physical force needs it."""
    dark: float
    """What intensity reads without light."""
    light: float
    """The site's mean intensity above that."""

    def lay(self, real: np.ndarray, event: str, source: str, number: int) -> tuple[np.ndarray, float, float]:
        """`real` with the event's `number`-th window on it, its `snr_db`, and its distance from the first channel."""
        plan, rng, live = self.plan, generator(event, number), live_channels(real)
        field, background = _stage(plan, event, source), real.astype(float)
        phase_rad = np.asarray(field.window(number).cells_rad)
        phase_rad = phase_rad - phase_rad.mean(axis=1, keepdims=True)
        if is_intensity := self.quantity == "intensity":
            speckle = Speckle.draw(plan, background - self.dark, live, self.light, rng)
        response = (speckle.slope(phase_rad[:, 1:]) if is_intensity else self._across_gauges(phase_rad)) * live[:, None]
        noise = Noise.of(background[live], self.band_share)
        scale = self.per_rad if field.event.source.force_n else self._draw_scale(response, noise, rng)
        added = speckle.change(scale * phase_rad[:, 1:]) * live[:, None] if is_intensity else scale * response
        if is_intensity and self.band_share < 1:
            added = low_pass(added, self.band_share, added.shape[1])
        stored = _as_stored(real, added)
        along_m = field.event.path.at(np.array((number + 0.5) * real.shape[1] / plan.rate_hz))[0]
        from_first_m = field.event.position_m + along_m - plan.geometry.channels_m(field.first_cell)[0]
        return stored, noise.snr_db(stored - background), float(from_first_m)

    def _draw_scale(self, response: np.ndarray, noise: Noise, rng: np.random.Generator) -> float:
        events, found_db = self.plan.scenario.events, noise.snr_db(response)
        least_db, most_db = events.strength_db
        if self.stands_out:
            least_db = min(max(least_db, faintest_db(response)), most_db)
        # The lesser of two draws: far sources outnumber near ones, and a route has most to learn from the faint.
        return events.gain * from_db(float(rng.uniform(least_db, most_db, 2).min()) - found_db)

    def _across_gauges(self, phase_rad: np.ndarray) -> np.ndarray:
        """A velocity is that of the fibre at one place, and so has no near end."""
        layout = self.plan.geometry.layout
        weights = _pulses(self.plan, layout.gauge_cells) - _pulses(self.plan, 0) * (self.quantity != "velocity")
        gauges_rad = weights @ phase_rad / layout.pulse_cells
        return np.diff(gauges_rad) if self.quantity in ("strain_rate", "velocity") else gauges_rad[:, 1:]


@lru_cache(maxsize=32)
def _stage(plan: Plan, name: str, source: str) -> Field:
    """Every event has its own ground and its own performer, and lies on another part of an unevenly coupled fibre."""
    scenario, geometry, rng = plan.scenario, plan.geometry, generator(name, "place")
    margin = geometry.fibre_cells // 4
    first_cell = int(rng.integers(margin, geometry.fibre_cells - margin - geometry.layout.cells))
    channels_m, spacing_m = geometry.channels_m(first_cell), geometry.spacing_m
    width_m = len(channels_m) * spacing_m * scenario.events.channel_share
    anywhere_m = channels_m.mean() + width_m * rng.uniform(-0.5, 0.5)
    nearest_m = channels_m[np.abs(channels_m - anywhere_m).argmin()]
    # Where channels lie further apart than they reach, none would hear an event halfway between them.
    position_m = nearest_m + (anywhere_m - nearest_m) * min(1, (geometry.gauge_m + geometry.pulse_m) / spacing_m)
    own = replace(plan, scenario=amended(scenario, _draw_ground(scenario, source, rng)))
    day = replace(draw_day(plan, plan.day_name(0)), name=name)
    before, after = margins(scenario, own.scenario.sources[source])
    samples = range(-before, EVENT_WINDOWS * scenario.instrument.samples + 2 * after)
    event = draw_event(own, day, name, source, position_m, draw_path(own, name, name, source), samples)
    return Field(plan, event, first_cell, 0.0)


def _draw_ground(scenario: Scenario, source: str, rng: np.random.Generator) -> dict[str, Any]:
    """One event's settings: a duct that guides its waves as a fence does, or one speed, even in its logarithm."""
    spec = scenario.sources[source]
    if spec.path == "soil" and not spec.force_n and rng.uniform() < GUIDED_SHARE:
        return {"sources": {source: amended(spec, {"path": "fence"})}, "site.fence": amended(scenario.site.fence, DUCT)}
    return {"site.soil.speed_m_s": (math.exp(rng.uniform(*np.log(scenario.site.soil.speed_m_s))),) * 2}


def _pulses(plan: Plan, offset_cells: int) -> np.ndarray:
    """(channel, cell): 1 where the cell lies in the pulse that starts `offset_cells` beyond the channel's start."""
    layout = plan.geometry.layout
    within = np.arange(layout.cells) - offset_cells - layout.channel_cells * np.arange(layout.channels)[:, None]
    return ((within >= 0) & (within < layout.pulse_cells)).astype(np.float32)


@dataclass(frozen=True)
class Speckle:
    """Random scatterers, given that their echo at rest is as bright as the real channel at each moment.

    Gaussian scatterers are independent of their mean, so only the mean in each pulse is replaced.
    """

    plan: Plan
    scatterers: np.ndarray
    echoes: np.ndarray
    """(channel,), of the scatterers as they were drawn."""
    amplitudes: np.ndarray
    """(channel, time), of the real echo."""

    @classmethod
    def draw(
        cls, plan: Plan, light: np.ndarray, live: np.ndarray, site_light: float, rng: np.random.Generator
    ) -> "Speckle":
        layout, samples = plan.geometry.layout, light.shape[1]
        edges = np.linspace(0, samples, LEVEL_FRAMES + 1).astype(int)
        levels = np.maximum(np.add.reduceat(light, edges[:-1], axis=1) / np.diff(edges), DARKEST * site_light)
        # Stretches of fibre differ in brightness. The site's mean counts as one more channel of this one.
        brightness = np.append(levels[live].mean(axis=1), site_light).mean()
        scatterers = complex_normal(rng, layout.cells) * math.sqrt(brightness / layout.pulse_cells / 2)
        middles = (edges[:-1] + edges[1:] - 1) / 2
        amplitudes = np.array([np.interp(np.arange(samples), middles, row) for row in np.sqrt(levels)], np.float32)
        return cls(plan, scatterers, _pulses(plan, 0) @ scatterers, amplitudes)

    def slope(self, phase_rad: np.ndarray) -> np.ndarray:
        """What `change` tends to for a small phase."""
        turned = self.scatterers * (np.abs(self.echoes) / self.echoes)[:, None]
        return -2 * self.amplitudes * (turned.imag * _pulses(self.plan, 0) @ phase_rad)

    def change(self, phase_rad: np.ndarray) -> np.ndarray:
        """Of each channel's intensity, under this (cell, time) phase."""
        layout = self.plan.geometry.layout
        reflectivity = np.stack([self.scatterers, np.full_like(self.scatterers, 1 / layout.pulse_cells)])
        reflectivity, phase = to_device((reflectivity, phase_rad))
        drawn, mean = np.asarray(backscatter(reflectivity, phase, layout.pulse_cells, layout.channel_cells))
        field = drawn + mean * self.echoes[:, None] * (self.amplitudes / np.abs(self.echoes)[:, None] - 1)
        return field.real**2 + field.imag**2 - self.amplitudes**2


def _as_stored(real: np.ndarray, added: np.ndarray) -> np.ndarray:
    """The sum in the type of `real`, and in its steps: scaled counts would give an event away by leaving them."""
    gaps = np.diff(np.sort(real).astype(float))
    steps = np.where((gaps == 0).any(axis=1), gaps.min(axis=1, where=gaps > 0, initial=np.inf), np.inf)
    rounded = np.isfinite(steps)
    total = added.astype(float)
    total[rounded] = np.rint(total[rounded] / steps[rounded, None]) * steps[rounded, None]
    total += real
    if real.dtype.kind == "f":
        return total.clip(np.finfo(real.dtype).min, np.finfo(real.dtype).max).astype(real.dtype)
    return np.rint(total).clip(np.iinfo(real.dtype).min, np.iinfo(real.dtype).max).astype(real.dtype)
