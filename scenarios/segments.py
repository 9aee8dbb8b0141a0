"""Labelled segments: each recording's place and event, and its consecutive windows."""

import math
from dataclasses import dataclass
from functools import lru_cache

import jax.numpy as jnp
import numpy as np
import pandas as pd

from sagnac.data.blocks import Block, Signals
from sagnac.scenarios.days import draw_day
from sagnac.scenarios.events import Event, draw_event, felt, margins, mix, snr_db
from sagnac.scenarios.loop import Sagnac, set_up_sagnac, true_lag
from sagnac.scenarios.otdr import Otdr, set_up_otdr
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.schedule import Recording
from sagnac.scenarios.seeds import generator

END_MARGIN_M = 100.0


@dataclass(frozen=True)
class Place:
    position_m: float
    first_cell: int
    lag: float


@dataclass(frozen=True)
class Scene:
    """A recording made ready. Without an event, the weights are None too."""

    place: Place
    otdr: Otdr
    sagnac: Sagnac | None
    event: Event | None = None
    cell_weights: np.ndarray | None = None
    channel_weights: np.ndarray | None = None


@dataclass(frozen=True)
class SegmentMaker:
    """Fills the blocks of a dataset that holds `recordings` one after the other."""

    plan: Plan
    recordings: tuple[Recording, ...]
    starts: np.ndarray
    """Each recording's first segment."""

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


def segment_table(plan: Plan, recordings: list[Recording]) -> pd.DataFrame:
    """A row a segment, with all that is known before its signals are made."""
    rows = []
    for recording in recordings:
        place = draw_place(plan, recording.name)
        rows.append(
            {
                "label": recording.label,
                "recording": recording.name,
                "day": recording.day,
                "start_m": plan.geometry.channels_m(place.first_cell)[0],
                "event": plan.event_name(recording.source),
                "scenario": plan.scenario.sources[recording.source].scenario,
                "position_m": place.position_m,
                "true_lag": place.lag if plan.scenario.loop.enabled else math.nan,
            }
        )
    table = pd.DataFrame(rows)
    return table.loc[table.index.repeat([recording.segments for recording in recordings])].reset_index(drop=True)


def make_segment(plan: Plan, recording: Recording, window: int) -> tuple[np.ndarray, np.ndarray | None, float, float]:
    """One segment, from source to converter: both sensors' signals, `snr_db` and `fade_db`."""
    scene, layout = _stage(plan, recording.name, recording.day, recording.source), plan.geometry.layout
    if scene.event is None:
        event_rad = jnp.zeros((layout.cells, layout.samples + 1))
        loop_rad, snr = np.zeros(layout.samples + 1, np.float32), math.nan
    else:
        waves, heard_rad = felt(plan, scene.event, scene.place.lag, window)
        event_rad, loop_rad = mix(scene.cell_weights, waves), np.asarray(heard_rad)
        channel_rad = np.asarray(mix(scene.channel_weights, waves))[:, 1:]
        snr = snr_db(plan.scenario, float(np.square(channel_rad).mean(axis=1).max()))
    otdr, efficiency = scene.otdr.store(event_rad, window)
    sagnac = scene.sagnac.store(loop_rad[1:], window) if scene.sagnac else None
    return otdr, sagnac, snr, _fade_db(plan, scene.place, efficiency)


def draw_place(plan: Plan, recording: str) -> Place:
    """Where the event is, or would be, and the channels around it. Every class draws them alike."""
    scenario, geometry, rng = plan.scenario, plan.geometry, generator(recording, "place")
    length_m, spacing_m = scenario.fibre.length_m, geometry.spacing_m
    margin_m = min(END_MARGIN_M, length_m / 4)
    position_m = rng.uniform(*scenario.events.position_m or (margin_m, length_m - margin_m))
    span_m = geometry.layout.channels * spacing_m
    edge_m = position_m - span_m * (0.5 + scenario.events.channel_share * rng.uniform(-0.5, 0.5))
    first_cell = geometry.first_cell(min(max(edge_m, 0), length_m - span_m) + spacing_m / 2)
    return Place(position_m, first_cell, true_lag(scenario, recording, position_m))


@lru_cache(maxsize=4)
def _stage(plan: Plan, name: str, day_name: str, source: str) -> Scene:
    scenario, geometry = plan.scenario, plan.geometry
    day, place = draw_day(plan, day_name), draw_place(plan, name)
    otdr = set_up_otdr(plan, day, name, place.first_cell, place.position_m)
    sagnac = set_up_sagnac(plan, day, name) if scenario.loop.enabled else None
    if plan.is_quiet(source):
        return Scene(place, otdr, sagnac)
    # Always the longest take, so that a shortened recording is the start of the full one.
    before, after = margins(scenario)
    samples = before + scenario.recordings.max_segments * scenario.instrument.samples + 2 * after
    event = draw_event(plan, name, source, place.position_m, -before, samples)
    gauges = event.gauge_weights(geometry.channels_m(place.first_cell), geometry.gauge_m, geometry.pulse_m)
    return Scene(place, otdr, sagnac, event, event.weights(geometry.cells_m(place.first_cell)), gauges)


def _fade_db(plan: Plan, place: Place, efficiency: np.ndarray) -> float:
    """The polarization loss at the event. Only the receiver of one polarization has any."""
    if plan.scenario.receiver.kind != "coherent":
        return 0.0
    cell = np.abs(plan.geometry.cells_m(place.first_cell) - place.position_m).argmin()
    return abs(10 * math.log10(np.clip(efficiency[cell], 1e-12, 1)))
