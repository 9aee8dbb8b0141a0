"""Joining hits into events, which may move along the fibre. Places are in channels here, and times in seconds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

RAISED_DB, CORE_DB = 6.0, 15.0
"""A channel is disturbed if it rises by the first. Those within the second of the strongest give the place."""
DOUBTFUL_LOG_ODDS, FAR_SURER = 1.0, 4.0
"""A hit with log odds under the first is no part of an event that is so many times surer. Traffic leaves many such."""
BEST_STEPS = 8
"""An event's score rests on at most this many steps, so that a doubt does not become an alarm just by lasting."""
COMMON_LOG_ODDS = 0.5
"""Log odds that ordinary disturbances reach step after step, and that therefore do not add up."""
RECENT_STEPS = 8
SURE_SIGMAS = 3.5
LEAST_SCATTER_CHANNELS = 0.05


class Moment(NamedTuple):
    """When a step is, and where its first sample is stored."""

    start_s: float
    end_s: float
    segment: int
    sample: int
    source: str
    source_start_s: float


class Sighting(NamedTuple):
    """The hits of one step that see the same thing."""

    first: int
    last: int
    """The channels of their windows."""
    centre: float
    reach: float
    """How far from the centre it may be seen next."""
    is_placed: bool
    """False if no channel is raised, so that only the windows give its place."""
    weight: float
    """How much its place counts."""
    log_odds: float
    excess_db: float
    probabilities: list[float]


def runs(mask: np.ndarray, bridged: int = 0) -> list[tuple[int, int]]:
    """The start and the stop of each run of true values, across holes of up to `bridged`."""
    if not len(found := np.flatnonzero(mask)):
        return []
    breaks = np.flatnonzero(np.diff(found) > 1 + bridged)
    return list(zip(found[np.append(0, breaks + 1)].tolist(), (found[np.append(breaks, -1)] + 1).tolist(), strict=True))


def sight(
    windows: np.ndarray, log_odds: np.ndarray, probabilities: np.ndarray, excess_db: np.ndarray, weights: np.ndarray
) -> Iterator[Sighting]:
    """Each hit, a window with `log_odds` above 0, is put down to the strongest disturbance in it."""
    if not len(hits := np.flatnonzero(log_odds > 0)):
        return
    width = windows.shape[1]
    # Channels count by how sure the windows around them are, or traffic beside a threat would draw it away.
    summed = np.bincount(windows[hits].ravel(), np.repeat(log_odds[hits], width), len(weights))
    support = summed / np.bincount(windows.ravel())
    disturbances = runs((weights > RAISED_DB) & (support > 0), bridged=max(1, width // 4))
    disturbance = np.zeros(len(weights), int)
    for number, ends in enumerate(disturbances, start=1):
        disturbance[slice(*ends)] = number
    # A wave spreads to the next channels, and a fade, however loud, does not.
    edged = np.pad(weights, 1, "edge")
    breadth = np.minimum(np.minimum(edged[:-2], edged[2:]), weights) + weights / 4
    votes = disturbance[windows[hits, (breadth * (disturbance > 0))[windows[hits]].argmax(1)]]
    groups: list[tuple[np.ndarray, np.ndarray | None]] = []
    for start, stop in runs(log_odds > 0):
        inside = (hits >= start) & (hits < stop)
        if 3 * np.count_nonzero(votes[inside]) < stop - start:  # most of these hits are of something unseen
            groups.append((hits[inside], None))
            votes[inside] = 0
    groups += [(hits[votes == number], np.arange(*disturbances[number - 1])) for number in np.unique(votes[votes > 0])]
    for voters, disturbed in groups:
        first, last = int(windows[voters].min()), int(windows[voters].max())
        channels = np.arange(first, last + 1) if disturbed is None else disturbed
        # A centre of mass in decibels: the strongest channel alone may be the one with least noise.
        level = (weights[channels] + excess_db[channels]) / 2
        mass = np.maximum(level - max(level.max() / 2, level.max() - CORE_DB), 0) + 1e-9
        centre = float(np.average(channels, weights=mass * np.sqrt(support[channels] + 1e-9)))
        distance = np.abs(windows[voters].mean(1) - centre)
        central = voters[distance <= max(distance.min(), width / 4)]
        core = channels[level >= level.max() - CORE_DB]
        reach = (last - first) / 2 if disturbed is None else float(np.ptp(core)) / 2 + 0.5 + width / 8
        odds = float(log_odds[voters].max())
        strength = odds * (1 + float(breadth[channels].max()) ** 2), odds, float(excess_db[channels].max())
        yield Sighting(
            first, last, centre, reach, disturbed is not None, *strength, probabilities[central].mean(0).tolist()
        )


@dataclass
class Line:
    """A least-squares line of place against time, as running sums."""

    sums: list[float] = field(default_factory=lambda: [0.0] * 6)

    def add(self, t: float, x: float) -> None:
        self.sums = [old + new for old, new in zip(self.sums, (1, t, x, t * t, t * x, x * x), strict=True)]

    @property
    def slope(self) -> float:
        """0 unless it stands out from the scatter."""
        n, t, x, tt, tx, xx = self.sums
        if n < 3 or (spread := tt - t * t / n) <= 0:
            return 0.0
        slope = (tx - t * x / n) / spread
        scatter = max((xx - x * x / n - slope**2 * spread) / (n - 2), LEAST_SCATTER_CHANNELS**2)
        doubt = 1 + 4 / (n - 2)  # few points say little of their own scatter
        return slope if slope**2 * spread > SURE_SIGMAS**2 * doubt * scatter else 0.0

    def at(self, time: float) -> float:
        n, t, x, *_ = self.sums
        return x / n + self.slope * (time - t / n)


@dataclass
class Track:
    """One event so far. It takes no more room as it lasts."""

    began: Moment
    end_s: float
    first: int
    last: int
    fault: str = ""
    """For a fault of the fibre, its class."""
    reach: float = 0.0
    is_placed: bool = False
    best: list[float] = field(default_factory=list)
    alarm_s: float | None = None
    excess_db: float = 0.0
    probabilities: list[float] = field(default_factory=list)
    """Summed over its sightings."""
    line: Line = field(default_factory=Line)
    recent: list[tuple[float, float]] = field(default_factory=list)
    weighted: tuple[float, float] = (0.0, 0.0)
    """The sums of place times weight, and of weight."""

    @property
    def score(self) -> float:
        """The log odds of its best step or, if that is more, the surplus of its k best summed and divided by √k."""
        surplus = np.cumsum(np.subtract(self.best, COMMON_LOG_ODDS)) / np.sqrt(np.arange(1, len(self.best) + 1))
        return float(max(surplus, default=math.nan)) + COMMON_LOG_ODDS

    def place(self, time_s: float) -> float:
        """On its course if it moves, and else where it was loudest; never outside its windows."""
        found = self.line.at(time_s - self.began.start_s) if self.line.slope else self.weighted[0] / self.weighted[1]
        return min(max(found, self.first), self.last)

    @property
    def course(self) -> Line:
        line = Line()
        for point in self.recent:
            line.add(*point)
        return line

    def expected(self, time_s: float) -> float:
        course = self.course
        return course.at(time_s - self.began.start_s) if course.slope else self.recent[-1][1]

    def extend(self, moment: Moment, seen: Sighting, threshold: float) -> None:
        self.include(moment, seen, threshold)
        if seen.is_placed and not self.is_placed:
            self.is_placed, self.line, self.recent, self.weighted = True, Line(), [], (0, 0)
        if seen.is_placed == self.is_placed:
            point = (moment.start_s + moment.end_s) / 2 - self.began.start_s, seen.centre
            self.line.add(*point)
            self.recent, self.reach = [*self.recent, point][-RECENT_STEPS:], seen.reach
            self.weighted = self.weighted[0] + seen.weight * seen.centre, self.weighted[1] + seen.weight

    def include(self, moment: Moment, seen: Sighting, threshold: float) -> None:
        """Take in a sighting, but for its place."""
        self.end_s = moment.end_s
        self._gather(seen.first, seen.last, seen.excess_db, seen.probabilities, [seen.log_odds])
        self.check_alarm(moment, threshold)

    def check_alarm(self, moment: Moment, threshold: float) -> None:
        if self.alarm_s is None and self.score > threshold:
            self.alarm_s = moment.end_s

    def absorb(self, other: "Track") -> None:
        """`other`, which began no earlier, turns out to be part of this event."""
        if other.is_placed > self.is_placed:
            self.is_placed, self.line, self.weighted = True, Line(), (0, 0)
        if other.is_placed == self.is_placed:
            (n, t, x, tt, tx, xx), late = other.line.sums, other.began.start_s - self.began.start_s
            moved = n, t + n * late, x, tt + 2 * late * t + n * late**2, tx + late * x, xx
            self.line = Line([own + new for own, new in zip(self.line.sums, moved, strict=True)])
            self.weighted = self.weighted[0] + other.weighted[0], self.weighted[1] + other.weighted[1]
        self.end_s = max(self.end_s, other.end_s)
        self.alarm_s = min((time for time in (self.alarm_s, other.alarm_s) if time is not None), default=None)
        self._gather(other.first, other.last, other.excess_db, other.probabilities, other.best)

    def _gather(self, first: int, last: int, excess_db: float, probabilities: list[float], best: list[float]) -> None:
        self.first, self.last = min(self.first, first), max(self.last, last)
        self.excess_db = max(self.excess_db, excess_db)
        self.probabilities = np.add(self.probabilities or 0, probabilities).tolist()
        self.best = sorted([*self.best, *best], reverse=True)[:BEST_STEPS]


def follow(tracks: list[Track], moment: Moment, sightings: list[Sighting], threshold: float) -> list[Track]:
    """The open `tracks`, oldest first, after one more step."""
    if not sightings:
        return tracks
    middle_s = (moment.start_s + moment.end_s) / 2
    expected = np.array([track.expected(middle_s) for track in tracks])[:, None]
    centre, reach = np.array([(seen.centre, seen.reach) for seen in sightings], float).T
    distance = np.abs(expected - centre)
    distance[distance > np.array([track.reach for track in tracks])[:, None] + reach] = np.inf
    odds = np.array([track.best[0] for track in tracks])[:, None], np.array([seen.log_odds for seen in sightings])
    distance[np.minimum(*odds) < np.minimum(DOUBTFUL_LOG_ODDS, np.maximum(*odds) / FAR_SURER)] = np.inf
    # Each track goes on in its nearest sighting. One that is left over starts a track, unless it lies within one.
    by_sighting: dict[int, list[Track]] = {}
    for track, row in zip(tracks, distance, strict=True):
        if np.isfinite(row.min()):
            by_sighting.setdefault(int(row.argmin()), []).append(track)
    absorbed, new = set(), []
    for number, meeting in by_sighting.items():
        distinct = meeting[:1]
        for track in meeting[1:]:
            if same := next((other for other in distinct if not _differ(track, other, middle_s)), None):
                same.absorb(track)
                same.check_alarm(moment, threshold)
                absorbed.add(id(track))
            else:
                distinct.append(track)
        seen = sightings[number]
        nearest = min(distinct, key=lambda track: abs(track.expected(middle_s) - seen.centre))
        # While events cross, both go on, and the hits that they share give the place of neither.
        crossing = [track for track in distinct if _cross(track, nearest)]
        (nearest.include if crossing else nearest.extend)(moment, seen, threshold)
        for track in crossing:
            track.end_s = moment.end_s
    for number, seen in enumerate(sightings):
        if number in by_sighting:
            continue
        around = (t for t, row in zip(tracks, distance, strict=True) if row[number] < t.reach and id(t) not in absorbed)
        if body := next(around, None):
            body.include(moment, seen, threshold)
        else:
            new.append(Track(moment, moment.end_s, seen.first, seen.last))
            new[-1].extend(moment, seen, threshold)
    return [track for track in tracks if id(track) not in absorbed] + new


def _differ(one: Track, other: Track, time_s: float) -> bool:
    """Whether two tracks whose hits meet are known to move differently, or to stand apart."""
    is_apart = abs(one.expected(time_s) - other.expected(time_s)) > min(one.reach, other.reach)
    return min(len(one.recent), len(other.recent)) >= 2 and (is_apart or _cross(one, other))


def _cross(one: Track, other: Track) -> bool:
    speeds = one.course.slope, other.course.slope
    return abs(speeds[0] - speeds[1]) > max(map(abs, speeds)) / 2
