"""A scan's events as a table, in metres, seconds and clock time, and on a waterfall."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sagnac.bench.detector.events import History
from sagnac.bench.detector.model import Model, decide
from sagnac.bench.detector.tracks import Track
from sagnac.data.timeline import Timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS: dict[str, Any] = {
    "start_s": float, "end_s": float, "position_m": float, "class": str, "confidence": float, "excess_db": float,
    "channel": int, "first_channel": int, "last_channel": int, "segment": int, "sample": int,
    "start_time": "datetime64[ns]", "end_time": "datetime64[ns]", "timezone": str,
    "source": str, "source_start_s": float, "start_sample": "Int64", "end_sample": "Int64",
    "speed_m_s": float, "score": float, "alarm_s": float,
}  # fmt: skip


def event_table(tracks: list[Track], model: Model, timeline: Timeline, origin_ns: int) -> pd.DataFrame:
    rows = [_row(track, model, timeline, origin_ns) for track in tracks]
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def in_order(tracks: list[Track]) -> list[Track]:
    return sorted(tracks, key=lambda track: (track.began.start_s, track.first))


def _row(track: Track, model: Model, timeline: Timeline, origin_ns: int) -> dict[str, Any]:
    began, header = track.began, timeline.header
    centre = min(max(track.place((began.start_s + track.end_s) / 2), track.first), track.last)
    label, confidence = track.fault, math.nan
    if not track.fault:
        probabilities = np.divide(track.probabilities, np.sum(track.probabilities))
        likeliest = int(decide(probabilities, model.background, -np.inf))
        label, confidence = model.classes[likeliest], probabilities[likeliest]
    row = {
        "position_m": round(along(timeline.positions_m, centre), 3),
        "class": label,
        "confidence": round(confidence, 6),
        "excess_db": round(track.excess_db, 2),
        "channel": timeline.channels[round(centre)],
        "first_channel": timeline.channels[[track.first, track.last]].min(),
        "last_channel": timeline.channels[[track.first, track.last]].max(),
        "segment": began.segment,
        "sample": began.sample,
        "timezone": "UTC" * timeline.has_clock,
        "source": began.source,
        "score": round(track.score, 4),
    }
    times = {"start": began.start_s, "end": track.end_s}
    if header.sample_rate_hz is None:
        return row | {f"{end}_sample": round(time - began.source_start_s) for end, time in times.items()}
    if timeline.has_clock:
        row |= {f"{end}_time": pd.Timestamp(origin_ns + round(time * 1e9)).round("us") for end, time in times.items()}
    spacing_m = (timeline.positions_m[-1] - timeline.positions_m[0]) / max(1, header.n_channels - 1)
    return row | {
        **{f"{end}_s": time for end, time in times.items()},
        "source_start_s": began.source_start_s,
        "speed_m_s": round(track.line.slope * spacing_m, 3),
        "alarm_s": track.alarm_s,
    }


def along(places: np.ndarray, channel: float) -> float:
    return float(np.interp(channel, np.arange(len(places)), places))


def course(track: Track, places: np.ndarray) -> tuple[float, float]:
    """Where it starts and ends."""
    start, end = (min(max(track.place(time), track.first), track.last) for time in (track.began.start_s, track.end_s))
    return along(places, start), along(places, end)


def draw_waterfall(history: History, tracks: list[Track], names: list[str], timeline: Timeline) -> "Figure":
    from sagnac.figures.signals import Mark, event_waterfall

    places, marks = timeline.places, []
    for track, name in zip(tracks, names, strict=True):
        ends = (places[track.first], places[track.last]) if track.fault else course(track, places)
        marks.append(Mark(name, track.began.start_s, track.end_s, ends[0], ends[1], bool(track.fault)))
    time_label = "time (s)" if timeline.header.sample_rate_hz else "time (samples)"
    if timeline.has_clock:
        time_label += f" from {pd.Timestamp(history.origin_ns).floor('s')} UTC".replace("1970-01-01 ", "")
    fibre_label = "position (m)" if timeline.header.channel_spacing_m else "channel"
    waterfall = history.waterfall
    return event_waterfall(
        np.array(waterfall.rows), np.array(waterfall.spans_s), places, marks, time_label, fibre_label
    )
