"""Dealing a scenario's class counts into days, recordings and segments."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sagnac.errors import SagnacError
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import digest

MAX_SEGMENTS = 5_000_000


@dataclass(frozen=True)
class Recording:
    name: str
    """It seeds every draw of the recording, and so stands for its event in any dataset."""
    day: str
    label: str
    source: str
    segments: int


def schedule(plan: Plan, segments: int | None) -> list[Recording]:
    """The recordings in order. Each day has the same share of each class, so that the day tells nothing of it."""
    scenario = plan.scenario
    full = {label: members.count for label, members in scenario.classes.items() if members.count}
    counts = full if segments is None else scale_counts(full, segments)
    days = min(scenario.recordings.days, *counts.values())
    return [
        recording
        for day in range(days)
        for label, count in counts.items()
        for recording in _day_of_class(plan, day, label, _share(count, days, day), _share(full[label], days, day))
    ]


def scale_counts(counts: dict[str, int], total: int) -> dict[str, int]:
    """Whole numbers in proportion to `counts` that add up to `total`, none of them 0."""
    if not len(counts) <= total <= MAX_SEGMENTS:
        raise SagnacError(f"--segments is {total}; it must be between {len(counts)}, one a class, and {MAX_SEGMENTS}")
    exact = {label: count * total / sum(counts.values()) for label, count in counts.items()}
    scaled = {label: max(1, int(share)) for label, share in exact.items()}
    while (missing := total - sum(scaled.values())) != 0:
        step = 1 if missing > 0 else -1
        movable = [label for label in scaled if scaled[label] + step > 0]
        scaled[max(movable, key=lambda label: step * (exact[label] - scaled[label]))] += step
    return scaled


def _day_of_class(plan: Plan, day: int, label: str, count: int, full_count: int) -> Iterator[Recording]:
    takes = min(count, math.ceil(max(count, full_count) / plan.scenario.recordings.max_segments))
    sources, day_name = plan.scenario.classes[label].sources, plan.day_name(day)
    for take in range(takes):
        source = sources[(day + take) % len(sources)]
        name = digest(day_name, label, take, plan.source_identities[source])
        yield Recording(f"rec-{name}", day_name, label, source, _share(count, takes, take))


def _share(total: int, parts: int, part: int) -> int:
    return total // parts + (part < total % parts)
