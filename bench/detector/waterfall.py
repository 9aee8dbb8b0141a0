"""The picture of a scan: each channel's rise over its baseline, with the events drawn on it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sagnac.bench.detector.table import course
from sagnac.bench.detector.tracks import Moment, Track
from sagnac.data.timeline import Timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS, MOST_COLUMNS = 1024, 1024


@dataclass
class Waterfall:
    """The greatest excess in each of at most `MOST_ROWS` spans of time, which double as the record grows."""

    rows: list[np.ndarray] = field(default_factory=list)
    spans_s: list[tuple[float, float]] = field(default_factory=list)
    steps_a_row: int = 1
    steps: int = 0

    def add(self, moment: Moment, excess_db: np.ndarray) -> None:
        starts = np.arange(0, len(excess_db), -(-len(excess_db) // MOST_COLUMNS))
        row = np.maximum.reduceat(np.minimum(excess_db, 255), starts).round().astype(np.uint8)
        if self.steps % self.steps_a_row:
            self.rows[-1], self.spans_s[-1] = np.maximum(self.rows[-1], row), (self.spans_s[-1][0], moment.end_s)
        else:
            if len(self.rows) == MOST_ROWS:
                self.rows = list(np.maximum(self.rows[::2], self.rows[1::2]))
                self.spans_s = [
                    (one[0], two[1]) for one, two in zip(self.spans_s[::2], self.spans_s[1::2], strict=True)
                ]
                self.steps_a_row *= 2
            self.rows.append(row)
            self.spans_s.append((moment.start_s, moment.end_s))
        self.steps += 1


def draw_waterfall(
    waterfall: Waterfall, origin_ns: int, tracks: list[Track], names: list[str], timeline: Timeline
) -> "Figure":
    from sagnac.figures.signals import Mark, event_waterfall

    places, marks = timeline.places, []
    for track, name in zip(tracks, names, strict=True):
        ends = (places[track.first], places[track.last]) if track.fault else course(track, places)
        marks.append(Mark(name, track.began.start_s, track.end_s, ends[0], ends[1], bool(track.fault)))
    time_label = "time (s)" if timeline.header.sample_rate_hz else "time (samples)"
    if timeline.has_clock:
        time_label += f" from {pd.Timestamp(origin_ns).floor('s')} UTC".replace("1970-01-01 ", "")
    fibre_label = "position (m)" if timeline.header.channel_spacing_m else "channel"
    return event_waterfall(
        np.array(waterfall.rows), np.array(waterfall.spans_s), places, marks, time_label, fibre_label
    )
