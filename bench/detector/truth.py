"""Scoring a scan against a log of what happened, as the field does: by events, not by windows."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from sagnac.data.importers.inputs import Entry, Findings, ImportOptions, Span, some
from sagnac.data.importers.listing.manifest import read_entries
from sagnac.data.in_place import is_dataset
from sagnac.data.schema import DatasetLike, name_of, open_dataset
from sagnac.data.timeline import Timeline
from sagnac.errors import SagnacError

log = logging.getLogger("sagnac")

NEAR_M = 25.0
"""An alarm this near to a threat is at its place, and so is one within half a window."""
EARLY_S = 5.0
"""An alarm that began longer before a threat than this, and than the threat lasts, was not raised by it."""
CURVE_POINTS = 200
_TAIL = 0.025


@dataclass(frozen=True)
class Exposure:
    """What was scanned. Where the rate is unknown, times are in samples."""

    timeline: Timeline
    origin_ns: int
    source_starts_s: dict[str, float]
    covered_s: list[tuple[float, float]]
    channel_seconds: float
    step_s: float
    window_channels: int

    @property
    def km_days(self) -> float:
        header = self.timeline.header
        if not (header.sample_rate_hz and header.channel_spacing_m):
            return np.nan
        return self.channel_seconds / 86_400 * header.channel_spacing_m / 1000

    @property
    def near(self) -> float:
        spacing_m = self.timeline.header.channel_spacing_m
        return max(self.window_channels / 2 * spacing_m, NEAR_M) if spacing_m else self.window_channels / 2


def read_truth(truth: DatasetLike, home: Path, options: ImportOptions) -> list[tuple[Entry, float]]:
    """Each row of a log, or each event of a simulated record, with its speed where that is known."""
    if is_dataset(truth):
        dataset = open_dataset(truth)
        if (events := dataset.attrs.get("events")) is None:
            raise SagnacError(
                f"--truth {name_of(dataset)}: it lists no events; give a log, or a record that --record made"
            )
        return [(_entry_of(number, event), event.get("speed_m_s", 0.0)) for number, event in enumerate(events)]
    if not (path := Path(str(truth)).expanduser()).is_file():
        raise SagnacError(f"--truth {path}: no such file; check the path")
    findings = Findings()
    entries = read_entries(path, home, options, findings)
    if not all(entry.label for entry in entries):
        findings.assume(f"the rows of {path.name} that have no label are threats")
    findings.tell()
    return [(entry, 0.0) for entry in entries]


def _entry_of(number: int, event: dict[str, Any]) -> Entry:
    place = Span("m", event.get("start_m", event["position_m"]), event.get("end_m", event["position_m"]))
    return Entry(
        None, event["label"], time=Span("s", event["start_s"], event["end_s"]), place=place, row=f"event {number}"
    )


def place_threats(rows: list[tuple[Entry, float]], harmless: set[str], exposure: Exposure) -> pd.DataFrame:
    """The threats that lie in what was scanned, each once, with its time and its range in `Timeline.places`."""
    harmless = {name.casefold() for name in harmless}
    threats = pd.DataFrame(
        [
            (entry.row, entry.label, *_times_s(entry, exposure), *_range(entry, exposure), speed)
            for entry, speed in rows
            if entry.label.casefold() not in harmless
        ],
        columns=["row", "label", "start", "end", "doubt", "low", "high", "speed"],
    )
    threats = threats[~threats.duplicated(threats.columns[1:])].astype(dict.fromkeys(threats.columns[2:], float))
    starts, ends = np.array(exposure.covered_s).reshape(-1, 2).T
    after = ends.searchsorted(threats["start"] - threats["doubt"], "right")
    is_seen = np.append(starts, np.inf)[after] <= (threats["end"] + threats["doubt"]).to_numpy()
    slack = exposure.near / exposure.window_channels
    is_seen &= ~(
        (threats["high"] < exposure.timeline.places.min() - slack)
        | (threats["low"] > exposure.timeline.places.max() + slack)
    )
    if len(threats) and not is_seen.any():
        raise SagnacError(
            f"--truth: none of its {len(threats):,} threats lies in the time and on the fibre that were scanned; "
            "check its times and places, --timezone and --date"
        )
    if not is_seen.all():
        log.warning(
            "These threats lie outside the record, and are not counted: %s.", some(list(threats["row"][~is_seen]))
        )
    return threats[is_seen].reset_index(drop=True)


def _times_s(entry: Entry, exposure: Exposure) -> tuple[float, float, float]:
    timeline, span = exposure.timeline, entry.time
    if span is None:
        raise SagnacError(
            f"{entry.row}: it gives no time; a threat needs start_time and end_time, or start_s and end_s"
        )
    if span.unit == "clock":
        if not timeline.has_clock:
            raise SagnacError(
                f"{entry.row}: it gives clock times, and the record has none; give --name-time, or use start_s"
            )
        return (span.start - exposure.origin_ns) / 1e9, (span.end - exposure.origin_ns) / 1e9, span.doubt_s
    if span.unit == "s" and timeline.header.sample_rate_hz is None:
        raise SagnacError(f"{entry.row}: its span is in seconds, and the record states no rate; use start_sample")
    scale = 1 if span.unit == "s" else 1 / timeline.rate
    offset_s = 0 if entry.source is None else exposure.source_starts_s.get(entry.source.name, math.nan)
    return offset_s + span.start * scale, offset_s + span.end * scale, 0


def _range(entry: Entry, exposure: Exposure) -> tuple[float, float]:
    timeline, place = exposure.timeline, entry.place
    if place is None:
        return math.nan, math.nan
    spacing_m = timeline.header.channel_spacing_m
    if place.unit == "m":
        if spacing_m is None:
            raise SagnacError(
                f"{entry.row}: its place is in metres, and the record states no spacing; give --channel-spacing"
            )
        return place.start, place.end
    ends = np.array([place.start, place.end - 1])
    if spacing_m is not None:
        numbers, places = timeline.channels, timeline.positions_m
        slope = (places[-1] - places[0]) / (numbers[-1] - numbers[0]) if len(numbers) > 1 else spacing_m
        ends = places[0] + (ends - numbers[0]) * slope
    return ends[0], ends[1]


def score_scan(
    events: pd.DataFrame, threats: pd.DataFrame, threshold: float, exposure: Exposure, lowest: float
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The scores at `threshold`, and the curve over the thresholds from `lowest` up.

    `events` holds those under the threshold too: `start, end, low, high, score` and the time of the `alarm`.
    """
    pairs = _pairs(events, threats, exposure)
    best = pairs.groupby("threat")["score"].max().reindex(threats.index, fill_value=-np.inf).to_numpy()
    false = events["score"].drop(pairs["event"].unique()).to_numpy()
    levels = np.unique(np.maximum([lowest, *best, *false], lowest))[::-1]
    picks = np.geomspace(1, len(levels), CURVE_POINTS).round().astype(int) - 1
    levels = np.unique([threshold, *(levels[picks] if len(levels) > CURVE_POINTS else levels)])[::-1]
    curve = pd.DataFrame([_rates(level, best, false, exposure) for level in levels])

    raised = pairs[pairs["score"] > threshold]
    errors = raised.loc[raised.groupby("threat")["score"].idxmax(), "error"].dropna()
    delays = raised.groupby("threat")["delay"].min()
    header = exposure.timeline.header
    scores = _rates(threshold, best, false, exposure)
    scores |= _median("position_error_m", errors.to_numpy() if header.channel_spacing_m else np.empty(0))
    scores |= _median("delay_s", delays.to_numpy() if header.sample_rate_hz else np.empty(0))
    return scores | {"km_days": exposure.km_days, "missed": "; ".join(threats["row"][best <= threshold])}, curve


def _pairs(events: pd.DataFrame, threats: pd.DataFrame, exposure: Exposure) -> pd.DataFrame:
    """Each threat with each event that meets it in time and place."""
    start, end, low, high, score, alarm = (
        events[name].to_numpy(float) for name in ("start", "end", "low", "high", "score", "alarm")
    )
    found = []
    for number, threat in enumerate(threats.to_dict("records")):
        slack = threat["doubt"] + exposure.step_s / 2
        meets = (start < threat["end"] + slack) & (end > threat["start"] - slack)
        meets &= ~((low > threat["high"] + exposure.near) | (high < threat["low"] - exposure.near))
        for event in np.flatnonzero(meets):
            late = (start[event] + end[event] - threat["start"] - threat["end"]) / 2
            place = np.clip(
                (threat["low"] + threat["high"]) / 2 + threat["speed"] * late, threat["low"], threat["high"]
            )
            is_caused = threat["start"] - start[event] <= slack + max(
                EARLY_S, exposure.step_s, threat["end"] - threat["start"]
            )
            error, delay = abs((low[event] + high[event]) / 2 - place), alarm[event] - threat["start"]
            found.append((number, event, is_caused, score[event], error, delay))
    pairs = pd.DataFrame(found, columns=["threat", "event", "is_caused", "score", "error", "delay"])
    pairs = pairs.astype({"is_caused": bool, "score": float, "error": float, "delay": float})
    return pairs[pairs["event"].isin(pairs["event"][pairs["is_caused"]])]


def _rates(threshold: float, best: np.ndarray, false: np.ndarray, exposure: Exposure) -> dict[str, Any]:
    """With the exact intervals of a binomial share (Clopper and Pearson) and of a Poisson count (Garwood)."""
    total, found, count = len(best), int((best > threshold).sum()), int((false > threshold).sum())
    share = [math.nan] * 3
    if total:
        low = scipy.special.betaincinv(found, total - found + 1, _TAIL) if found else 0
        high = scipy.special.betaincinv(found + 1, total - found, 1 - _TAIL) if found < total else 1
        share = [found / total, low, high]
    counts = (
        count,
        scipy.special.gammaincinv(count, _TAIL) if count else 0,
        scipy.special.gammaincinv(count + 1, 1 - _TAIL),
    )
    return {
        "threshold": float(threshold),
        "threats": total,
        "detected": found,
        **_interval("detection", share),
        "false_alarms": count,
        **_interval("false_alarms_km_day", np.divide(counts, exposure.km_days or np.nan)),
    }


def _median(name: str, values: np.ndarray) -> dict[str, float]:
    """With an interval from the order statistics, which takes six values."""
    ranked, count = np.sort(values), len(values)
    rank = int((scipy.special.bdtr(np.arange(count), count, 0.5) <= _TAIL).sum())
    ends = (ranked[rank - 1], ranked[-rank]) if rank else (math.nan, math.nan)
    return _interval(name, [np.median(ranked) if count else math.nan, *ends])


def _interval(name: str, values: Any) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), map(float, values), strict=True))


def summary(scores: dict[str, Any]) -> str:
    def shown(name: str, form: str, unit: str = "") -> str:
        value, low, high = (scores[name + end] for end in ("", "_low", "_high"))
        if math.isnan(value):
            return "not known"
        return f"{value:{form}}{unit}" + ("" if math.isnan(low) else f" [{low:{form}}, {high:{form}}]")

    return (
        f"Detected {scores['detected']} of {scores['threats']} threats: {shown('detection', '.1%')}\n"
        f"False alarms: {scores['false_alarms']}; a kilometre and day: {shown('false_alarms_km_day', ',.1f')}\n"
        f"Median position error: {shown('position_error_m', '.1f', ' m')}\n"
        f"Median delay: {shown('delay_s', '.1f', ' s')}"
    )
