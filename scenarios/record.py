"""One continuous record of a long stretch of fibre, with events scattered over it."""

import logging
import math
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from sagnac.data.blocks import Block, Signals
from sagnac.errors import SagnacError
from sagnac.physics.trigonometry import TURN_RAD
from sagnac.scenarios.days import draw_day
from sagnac.scenarios.events import GUARD_S, Event, draw_event, margins, reach_m, snr_db
from sagnac.scenarios.field import Field
from sagnac.scenarios.parameters import output_per_rad
from sagnac.scenarios.paths import SourcePath, draw_path
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.scene import set_scene
from sagnac.scenarios.seeds import digest, generator
from sagnac.scenarios.sources import quiet
from sagnac.scenarios.timing import digitiser_offset_s, true_lag

MAX_EVENTS = 20_000
PLACEMENT_TRIES = 20
APART_S = 2.0
"""Two events are apart by this long or by `record.apart_m`, so that each can be told from the other."""
LOAD_RAMP_S = 1.0
"""A weight comes onto the ground and leaves it over this long."""

logger = logging.getLogger("sagnac")


@dataclass(frozen=True)
class ScheduledEvent:
    """When and where an event of the record happens."""

    name: str
    label: str
    source: str
    position_m: float
    """In the middle of the event."""
    path: SourcePath
    start: int
    stop: int
    span_m: tuple[float, float]
    """The least and the greatest position."""


@dataclass(frozen=True)
class RecordMaker:
    """Fills the blocks of a record, each a tile of `plan`'s channels and samples."""

    plan: Plan
    name: str
    channels: int
    samples: int
    first_cell: int
    events: tuple[ScheduledEvent, ...]

    @property
    def channels_m(self) -> np.ndarray:
        geometry = self.plan.geometry
        return geometry.channels_m(self.first_cell)[0] + geometry.spacing_m * np.arange(self.channels)

    def __call__(self, block: Block) -> Signals:
        plan, layout, day = self.plan, self.plan.geometry.layout, draw_day(self.plan, self.plan.day_name(0))
        window = block.samples.start // layout.samples
        first_cell = self.first_cell + block.channels.start * layout.channel_cells
        cells_m = plan.geometry.cells_m(first_cell)
        with_loop = plan.scenario.loop.enabled and block.channels.start == 0
        offset_s, phases = digitiser_offset_s(plan, self.name), []
        for scheduled in self.events:
            source = plan.scenario.sources[scheduled.source]
            (before, after), around_m = margins(plan.scenario, source), reach_m(plan.scenario, source) + source.extent_m
            now = scheduled.start - after < block.samples.stop and block.samples.start < scheduled.stop + before
            ends_s = np.array([block.samples.start - before, block.samples.stop + after]) / plan.rate_hz
            passed_m = scheduled.position_m + scheduled.path.at(ends_s)[0]
            near = passed_m.min() - around_m < cells_m[-1] and cells_m[0] < passed_m.max() + around_m
            if now and (near or with_loop):
                phases.append(Field(plan, _event_of(plan, scheduled), first_cell, offset_s).window(window))
        fades_m = tuple(scheduled.position_m for scheduled in self.events if plan.scenario.fading.depth_db is not None)
        whole = range(self.first_cell, self.first_cell + replace(layout, channels=self.channels).cells)
        scene = set_scene(plan, day, self.name, first_cell, fades_m, whole)
        if self._is_integrated:
            scene = replace(scene, sensors=replace(scene.sensors, layout=replace(layout, quantity="strain_rate")))
        otdr, sagnac, _ = scene.record(phases, window)
        _, channels, samples = block.shape
        otdr, gained = otdr[:channels, :samples], None
        if self._is_integrated:
            otdr = np.cumsum(otdr, axis=1, dtype=float)
            gained = otdr[:, -1]
        return Signals(otdr[None], None if sagnac is None else sagnac[None, :samples], note=gained)

    @property
    def _is_integrated(self) -> bool:
        """Combining weights change between windows, and with them the phase's offset. Its steps do not."""
        layout = self.plan.geometry.layout
        return layout.quantity in ("phase", "strain") and (layout.frequencies > 1 or layout.receiver == "diversity")

    def table(self) -> pd.DataFrame:
        row = {"label": "", "recording": self.name, "day": self.plan.day_name(0), "start_m": self.channels_m[0]}
        if self.plan.scenario.loop.enabled:
            row["true_lag"] = true_lag(self.plan, digitiser_offset_s(self.plan, self.name), self.channels_m.mean())
        return pd.DataFrame([row])

    def event_list(self) -> list[dict[str, Any]]:
        return [self._describe(scheduled) for scheduled in self.events]

    def join_windows(self, store: Path, gains: list[Any]) -> None:
        """Make each window go on from the one before: by whole turns, or by what each integrated tile has gained."""
        layout, otdr = self.plan.geometry.layout, zarr.open_array(store / "otdr", mode="r+")
        if layout.quantity not in ("phase", "strain"):
            return
        turn, firsts = np.float32(TURN_RAD * output_per_rad(self.plan)), range(0, self.channels, layout.channels)
        for column, channel in enumerate(firsts):
            last = None
            ends = np.cumsum(gains[column :: len(firsts)], axis=0)[..., None] if self._is_integrated else None
            for window, sample in enumerate(range(0, self.samples, layout.samples)):
                region = (0, slice(channel, channel + layout.channels), slice(sample, sample + layout.samples))
                tile = np.array(otdr[region])
                if last is not None:
                    shift = (
                        turn * np.round((last - tile[:, :1]) / turn) if ends is None else ends[window] - tile[:, -1:]
                    )
                    if shift.any():
                        tile += shift
                        otdr[region] = tile
                last = tile[:, -1:]

    def _describe(self, scheduled: ScheduledEvent) -> dict[str, Any]:
        plan, event = self.plan, _event_of(self.plan, scheduled)
        geometry, (start_m, end_m) = plan.geometry, scheduled.span_m
        around_m = event.medium.reach_m + geometry.spacing_m
        near_m = self.channels_m[np.abs(self.channels_m - scheduled.position_m) < around_m]
        return {
            "start_s": scheduled.start / plan.rate_hz,
            "end_s": scheduled.stop / plan.rate_hz,
            "position_m": scheduled.position_m,
            "start_m": start_m,
            "end_m": end_m,
            "speed_m_s": scheduled.path.speed_m_s * math.cos(scheduled.path.heading_rad) + 0.0,
            "label": scheduled.label,
            "event": plan.event_name(scheduled.source),
            "snr_db": snr_db(plan.scenario, event.vibration_rad2(near_m, geometry.gauge_m, geometry.pulse_m)),
        }


def plan_record(plan: Plan, channels: int, samples: int) -> RecordMaker:
    scenario, spacing_m = plan.scenario, plan.geometry.spacing_m
    start_m = spacing_m / 2 if scenario.record.start_m is None else scenario.record.start_m
    end_m = start_m + (channels - 1) * spacing_m
    if end_m > scenario.fibre.length_m:
        raise SagnacError(
            f"record.channels is {channels}, which reaches {end_m:g} m on a fibre of {scenario.fibre.length_m:g} m; "
            "lower it or record.start_m"
        )
    low_m, high_m = scenario.events.position_m or (start_m, end_m)
    if low_m < start_m or high_m > end_m:
        raise SagnacError(f"events.position_m lies outside the record's {start_m:g} to {end_m:g} m; move either")
    classes = [(label, members.count, members.sources) for label, members in scenario.classes.items()]
    happenings = (scenario.record.model_dump(), samples / plan.rate_hz, start_m, end_m, classes, plan.source_identities)
    name = f"rec-{digest(plan.day_name(0), *happenings)}"
    wanted = math.ceil(scenario.record.events_km_min * channels * spacing_m / 1000 * samples / plan.rate_hz / 60)
    if wanted > MAX_EVENTS:
        raise SagnacError(
            f"the record would hold {wanted} events (the limit is {MAX_EVENTS}); lower record.events_km_min"
        )
    events = _scatter(plan, name, wanted, (low_m, high_m), samples) if scenario.events.gain else ()
    return RecordMaker(plan, name, channels, samples, plan.geometry.first_cell(start_m), events)


def _scatter(
    plan: Plan, name: str, wanted: int, span_m: tuple[float, float], samples: int
) -> tuple[ScheduledEvent, ...]:
    """Events as often as their classes' counts, at times and places where they keep apart."""
    choices = [
        (label, source, members.count / len(members.sources))
        for label, members in plan.scenario.classes.items()
        for source in members.sources
        if members.count and plan.functions[source] is not quiet
    ]
    if not choices:
        return ()
    rng, shares, gap = generator(name, "incidents"), np.array([share for *_, share in choices]), APART_S * plan.rate_hz
    apart_m = plan.scenario.record.apart_m
    placed: list[ScheduledEvent] = []
    taken = np.empty((wanted, 4))
    for number in range(wanted):
        label, source, _ = choices[rng.choice(len(choices), p=shares / shares.sum())]
        length = min(samples, max(16, round(rng.uniform(*plan.scenario.record.event_s) * plan.rate_hz)))
        lows_m, highs_m, starts, stops = taken[: len(placed)].T
        path = draw_path(plan, plan.day_name(0), f"{name}-{number}", source, 0.0)
        half_m = abs(float(path.at(np.array(length / plan.rate_hz / 2))[0]))
        for _ in range(PLACEMENT_TRIES):
            position_m, start = rng.uniform(*span_m), round(rng.uniform(0, samples - length))
            low_m, high_m, stop = position_m - half_m, position_m + half_m, start + length
            near = (lows_m < high_m + apart_m) & (low_m < highs_m + apart_m) & (apart_m > 0)
            if not (near & (starts < stop + gap) & (start < stops + gap)).any():
                taken[len(placed)] = low_m, high_m, start, stop
                path = replace(path, middle_s=(start + stop) / 2 / plan.rate_hz)
                placed.append(
                    ScheduledEvent(f"{name}-{number}", label, source, position_m, path, start, stop, (low_m, high_m))
                )
                break
    if len(placed) < wanted:
        logger.warning(f"Only {len(placed)} of {wanted} events fit {apart_m:g} m or {APART_S:g} s apart.")
    return tuple(sorted(placed, key=lambda scheduled: scheduled.start))


@lru_cache(maxsize=64)
def _event_of(plan: Plan, scheduled: ScheduledEvent) -> Event:
    day, samples = draw_day(plan, plan.day_name(0)), range(scheduled.start, scheduled.stop)
    ramp_s = LOAD_RAMP_S if plan.scenario.sources[scheduled.source].load_n else GUARD_S
    ramp_s = min(ramp_s, len(samples) / plan.rate_hz / 4)
    return draw_event(
        plan, day, scheduled.name, scheduled.source, scheduled.position_m, scheduled.path, samples, ramp_s
    )
