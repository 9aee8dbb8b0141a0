"""A scan's events as a table, in metres, seconds and clock time."""

import math
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench.detector.model import Model, decide
from sagnac.bench.detector.tracks import Track
from sagnac.data.timeline import Timeline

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
    centre = track.place((began.start_s + track.end_s) / 2)
    label, confidence = track.fault, math.nan
    if not track.fault:
        probabilities = np.divide(track.probabilities, np.sum(track.probabilities))
        likeliest = int(decide(probabilities, model.background, -np.inf))
        label, confidence = model.classes[likeliest], probabilities[likeliest]
    row = {
        "position_m": round(_along(timeline.positions_m, centre), 3),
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


def _along(places: np.ndarray, channel: float) -> float:
    return float(np.interp(channel, np.arange(len(places)), places))


def course(track: Track, places: np.ndarray) -> tuple[float, float]:
    """Where it starts and ends."""
    return _along(places, track.place(track.began.start_s)), _along(places, track.place(track.end_s))
