"""Labelled segments: each recording's place and event, and its consecutive windows."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from sagnac.data.blocks import Block, Signals
from sagnac.scenarios.days import draw_day
from sagnac.scenarios.events import draw_event, margins, snr_db
from sagnac.scenarios.field import Field
from sagnac.scenarios.geometry import draw_place
from sagnac.scenarios.paths import SourcePath, draw_path
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.scene import Scene, set_scene
from sagnac.scenarios.schedule import Recording
from sagnac.scenarios.timing import digitiser_offset_s, true_lag


@dataclass(frozen=True)
class Place:
    """Where a recording is made, and how its source moves there."""

    position_m: float
    first_cell: int
    path: SourcePath

    @classmethod
    def draw(cls, plan: Plan, name: str, day: str, source: str) -> "Place":
        return cls(*draw_place(plan.scenario, plan.geometry, name), draw_path(plan, day, name, source))

    def source_m(self, plan: Plan, windows: np.ndarray) -> np.ndarray:
        """Where along the fibre the source is in the middle of these segments."""
        return self.position_m + self.path.at((windows + 0.5) * plan.scenario.instrument.samples / plan.rate_hz)[0]


@dataclass(frozen=True)
class SegmentMaker:
    """Fills the blocks of a dataset that holds `recordings` one after the other."""

    plan: Plan
    recordings: tuple[Recording, ...]

    @cached_property
    def starts(self) -> np.ndarray:
        """Each recording's first segment."""
        return np.cumsum([0, *(recording.segments for recording in self.recordings[:-1])])

    def __call__(self, block: Block) -> Signals:
        numbers = np.arange(block.segments.start, block.segments.stop)
        owners = np.searchsorted(self.starts, numbers, side="right") - 1
        made = [
            make_segment(self.plan, self.recordings[owner], int(number - self.starts[owner]))
            for number, owner in zip(numbers, owners, strict=True)
        ]
        otdr, sagnac, snrs_db, fades_db = zip(*made, strict=True)
        columns = {"snr_db": snrs_db, "fade_db": fades_db}
        return Signals(np.stack(otdr), np.stack(sagnac) if self.plan.scenario.loop.enabled else None, columns)

    def table(self) -> pd.DataFrame:
        """A row a segment, with all that is known before its signals are made."""
        plan, recordings = self.plan, self.recordings
        places = [Place.draw(plan, recording.name, recording.day, recording.source) for recording in recordings]
        table = pd.DataFrame(
            {
                "label": recording.label,
                "recording": recording.name,
                "day": recording.day,
                "start_m": plan.geometry.channels_m(place.first_cell)[0],
                "event": plan.event_name(recording.source),
                "scenario": plan.scenario.sources[recording.source].scenario,
                "offset_s": digitiser_offset_s(plan, recording.name) if plan.scenario.loop.enabled else math.nan,
            }
            for recording, place in zip(recordings, places, strict=True)
        )
        lengths = [recording.segments for recording in recordings]
        table = table.loc[table.index.repeat(lengths)].reset_index(drop=True)
        position_m = np.concatenate(
            [place.source_m(plan, np.arange(length)) for place, length in zip(places, lengths, strict=True)]
        )
        lags = true_lag(plan, table.pop("offset_s"), position_m)
        return table.assign(position_m=position_m, true_lag=lags)


def make_segment(plan: Plan, recording: Recording, window: int) -> tuple[np.ndarray, np.ndarray | None, float, float]:
    """One segment, from source to converter: both sensors' signals, `snr_db` and `fade_db`."""
    place, scene, field = _stage_once(plan, recording.name, recording.day, recording.source)
    phases = [field.window(window)] if field else []
    otdr, sagnac, efficiency = scene.record(phases, window)
    snr = snr_db(plan.scenario, float(np.asarray(phases[0].variances_rad2).max())) if phases else math.nan
    return otdr, sagnac, snr, _fade_db(plan, place, window, efficiency)


def _stage_once(*recording: Any) -> tuple[Place, Scene, Field | None]:
    """Threads that come to one recording together wait for the first, instead of each staging it."""
    with _lock(*recording):
        return _stage(*recording)


@lru_cache(maxsize=64)
def _lock(*recording: Any) -> Lock:
    return Lock()


@lru_cache(maxsize=8)
def _stage(plan: Plan, name: str, day_name: str, source: str) -> tuple[Place, Scene, Field | None]:
    scenario, day, place = plan.scenario, draw_day(plan, day_name), Place.draw(plan, name, day_name, source)
    scene = set_scene(plan, day, name, place.first_cell, (place.position_m,))
    if plan.is_quiet(source):
        return place, scene, None
    # Always the longest take, so that a shortened recording is the start of the full one.
    before, after = margins(scenario, scenario.sources[source])
    samples = range(-before, scenario.recordings.max_segments * scenario.instrument.samples + 2 * after)
    event = draw_event(plan, day, name, source, place.position_m, place.path, samples)
    return place, scene, Field(plan, event, place.first_cell, digitiser_offset_s(plan, name))


def _fade_db(plan: Plan, place: Place, window: int, efficiency: np.ndarray) -> float:
    """The polarization loss at the source, or of the fade held for it. Only one receiver has any."""
    if plan.scenario.receiver.kind != "coherent":
        return 0.0
    at_m = place.source_m(plan, np.array(window)) if plan.scenario.fading.depth_db is None else place.position_m
    cell = np.abs(plan.geometry.cells_m(place.first_cell) - at_m).argmin()
    return abs(10 * math.log10(np.clip(efficiency[cell], 1e-12, 1)))
