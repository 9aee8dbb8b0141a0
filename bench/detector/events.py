"""From the judgements of a record's steps, in order, to its events: threats, and stretches of fibre that fail."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import ConfigDict

from sagnac.bench.detector.faults import NOISY, NOISY_DB, SILENT_DB, FaultSigns
from sagnac.bench.detector.levels import Baseline
from sagnac.bench.detector.model import alarm_scores
from sagnac.bench.detector.thresholds import hit_threshold, log_odds
from sagnac.bench.detector.tracks import RAISED_DB, Moment, Track, follow, sight
from sagnac.bench.detector.waterfall import Waterfall
from sagnac.bench.detector.windows import Judgement, Scanner

NOISY_STEPS = 5
"""Noise is a fault once it has lasted so many steps and, up to 50 steps, as many seconds."""
SURE_LOG_ODDS = 2.0
FEWEST_CHANNELS = 3
LONGEST_PAUSE_S = 1.5
MOST_CANDIDATES = 5000
"""So many of the highest events under the threshold are kept, for the curve of detection and for `--quiet`."""


class PendingHits(NamedTuple):
    """A step's hits wait for a few steps, which may show that the fibre failed there."""

    moment: Moment
    follows: bool
    log_odds: np.ndarray
    """For each window; 0 unless it is a hit."""
    probabilities: np.ndarray
    excess_db: np.ndarray
    weights: np.ndarray


@dataclass
class History:
    """All that a scan carries from one step to the next. Only its list of events grows with the record."""

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    origin_ns: int
    baseline: Baseline
    failing: FaultSigns
    was_live: np.ndarray
    was_dead: np.ndarray
    end_ns: int | None = None
    held: list[PendingHits] = field(default_factory=list)
    open: list[Track] = field(default_factory=list)
    faults: list[Track] = field(default_factory=list)
    events: list[Track] = field(default_factory=list)
    candidates: list[Track] = field(default_factory=list)
    weaker: int = 0
    """How many events have ended under the threshold."""
    least_kept: float = 0.0
    """None with a higher score has been dropped from `candidates`."""
    covered_s: list[tuple[float, float]] = field(default_factory=list)
    channel_seconds: float = 0.0
    dead_loop_steps: int = 0
    waterfall: Waterfall = field(default_factory=Waterfall)

    @classmethod
    def empty(cls, origin_ns: int, n_channels: int) -> "History":
        baseline = Baseline(np.zeros((n_channels, 1), np.float32), np.zeros(n_channels, int))
        was_live, was_dead = np.zeros((2, n_channels), bool)
        return cls(origin_ns, baseline, FaultSigns(*np.zeros((7, n_channels))), was_live, was_dead)


class EventTracker:
    """Takes each step's judgement in turn, and keeps `history` up to date."""

    def __init__(self, scanner: Scanner, history: History, threshold: float, min_excess_db: float) -> None:
        self.scanner, self.history, self.threshold, self.min_excess_db = scanner, history, threshold, min_excess_db
        self.windows, self.least_log_odds = scanner.windows, hit_threshold(scanner.model)
        header, step_s = scanner.timeline.header, scanner.length / scanner.timeline.rate
        self.pause_s = max(1.5 * step_s, LONGEST_PAUSE_S if header.sample_rate_hz else 0)
        self.noisy_steps = max(NOISY_STEPS, min(round(NOISY_STEPS / step_s), 50))
        # One fade disturbs every channel whose gauge ends in it.
        overlap = (header.gauge_length_m or 0) / (header.channel_spacing_m or math.inf)
        self.fewest = min(max(FEWEST_CHANNELS, math.ceil(1.5 * overlap)), header.n_channels)

    def take(self, judged: Judgement) -> None:
        history, baseline, live = self.history, self.history.baseline, ~judged.dead
        moment, follows = self._moment(judged)
        rise_db = baseline.rise_db(judged.levels, live)
        ranked = np.sort(rise_db, axis=1)
        low, median, high, excess_db = (
            ranked[:, round(share * (ranked.shape[1] - 1))] for share in (0.25, 0.5, 0.75, 1)
        )
        excess_db = np.maximum(excess_db, 0)
        assert self.scanner.model.background is not None
        odds = log_odds(np.nan_to_num(alarm_scores(judged.probabilities, self.scanner.model.background)))
        # A fade lifts the whole spectrum of one channel, which should neither make a hit nor draw one to it.
        weights = np.maximum(excess_db - 0.75 * np.maximum(median, 0), 0)
        is_hit = odds > np.where((weights > RAISED_DB)[self.windows].any(1), 0, self.least_log_odds)
        if self.min_excess_db:
            is_hit &= ((excess_db >= self.min_excess_db) | (baseline.counts == 0))[self.windows].any(1)
        history.held.append(PendingHits(moment, follows, odds * is_hit, judged.probabilities, excess_db, weights))

        is_known = live & (baseline.counts > 0)
        silent = is_known & (baseline.counts >= NOISY_STEPS) & (high < -SILENT_DB)
        noisy = is_known & (low > NOISY_DB)
        upper_db, is_sure = rise_db[:, rise_db.shape[1] // 2 :].mean(1), self._channels_of(odds > SURE_LOG_ODDS)
        history.failing.count((judged.dead & history.was_live) | silent, noisy, upper_db, is_sure, self.noisy_steps)
        faulty = self._note_faults(silent) | silent | (history.failing.is_sudden > 0)
        baseline.learn(judged.levels, live & ~faulty & ~self._channels_of(odds > self.least_log_odds))
        history.was_live, history.was_dead = history.was_live | live, history.was_dead | judged.dead
        self._account(judged, moment, excess_db)
        if len(history.held) > self.noisy_steps:
            self._release()

    def finish(self) -> None:
        """The record ends here."""
        while self.history.held:
            self._release()
        self._close(math.inf)
        self.history.events += self.history.faults
        self.history.faults = []

    def _moment(self, judged: Judgement) -> tuple[Moment, bool]:
        timeline, step, origin_ns = self.scanner.timeline, judged.step, self.history.origin_ns
        stretch = timeline.stretches[step.stretch]
        piece, sample = stretch.locate(step.start)
        times_ns = step.start_ns, step.end_ns, timeline.time_ns(piece, -piece.first_sample)
        start_s, end_s, source_start_s = ((time - origin_ns) / 1e9 for time in times_ns)
        stored = (piece.origin, sample) if isinstance(piece.origin, int) else (0, round(start_s * timeline.rate))
        return Moment(start_s, end_s, *stored, piece.source, source_start_s), stretch.follows or step.start > 0

    def _channels_of(self, windows: np.ndarray) -> np.ndarray:
        found = np.zeros(len(self.history.was_live), bool)
        found[self.windows[windows]] = True
        return found

    def _account(self, judged: Judgement, moment: Moment, excess_db: np.ndarray) -> None:
        history, covered = self.history, self.history.covered_s
        history.end_ns = judged.step.end_ns
        history.dead_loop_steps += judged.dead_loop
        history.waterfall.add(moment, excess_db)
        if judged.is_judged:
            start_s = max(moment.start_s, covered[-1][1] if covered else -math.inf)
            history.channel_seconds += (moment.end_s - start_s) * int(np.count_nonzero(~judged.dead))
            joins = covered and start_s - covered[-1][1] < self.pause_s
            covered.append((covered.pop()[0] if joins else start_s, moment.end_s))

    def _note_faults(self, silent: np.ndarray) -> np.ndarray:
        """Returns the channels that are part of a fault."""
        history, now, faulty = self.history, self.history.held[-1], np.zeros(len(silent), bool)
        for kind, start, stop, steps in history.failing.stretches(self.fewest, self.noisy_steps, self.windows.shape[1]):
            faulty[start:stop] = True
            met = [t for t in history.faults if t.fault == kind and t.first <= stop and start - 1 <= t.last]
            track = met[0] if met else None
            for other in met[1:]:
                start, stop = min(start, other.first), max(stop, other.last + 1)
                history.faults.remove(other)
            # The step before saw the fibre fail. After it, neighbours stand in for channels that are constant.
            misleading = (
                history.held[-steps - 1 :] if track is None or kind == NOISY or silent[start:stop].any() else []
            )
            for held in misleading:
                held.log_odds[((self.windows >= start) & (self.windows < stop)).any(1)] = 0
            if track is None:
                began = history.held[-min(steps, len(history.held))].moment
                track = Track(began, began.end_s, start, stop - 1, kind, alarm_s=now.moment.end_s)
                history.faults.append(track)
            track.end_s, track.first, track.last = now.moment.end_s, min(track.first, start), max(track.last, stop - 1)
            track.weighted = (track.first + track.last) / 2, 1
            track.excess_db = max(track.excess_db, float(now.excess_db[start:stop].max()))
        history.events += [track for track in history.faults if track.end_s < now.moment.end_s]
        history.faults = [track for track in history.faults if track.end_s == now.moment.end_s]
        return faulty

    def _release(self) -> None:
        held = self.history.held.pop(0)
        self._close(held.moment.start_s - self.pause_s if held.follows else math.inf)
        sightings = list(sight(self.windows, held.log_odds, held.probabilities, held.excess_db, held.weights))
        self.history.open = follow(self.history.open, held.moment, sightings, self.threshold)

    def _close(self, before_s: float) -> None:
        history = self.history
        for track in history.open:
            if track.end_s < before_s:
                (history.candidates if track.alarm_s is None else history.events).append(track)
                history.weaker += track.alarm_s is None
        history.open = [track for track in history.open if track.end_s >= before_s]
        if len(history.candidates) > 2 * MOST_CANDIDATES:
            history.candidates = sorted(history.candidates, key=lambda track: -track.score)[:MOST_CANDIDATES]
            history.least_kept = history.candidates[-1].score
