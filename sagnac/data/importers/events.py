"""What an event log leaves unsaid: which time is background, and which runs of files belong together."""

from bisect import bisect_left
from collections import defaultdict
from itertools import groupby

from sagnac.data.importers.cutting import MAX_SEGMENTS, tile
from sagnac.data.importers.entries import Entry
from sagnac.data.importers.stretches import Stretch
from sagnac.data.importers.tracks import Track
from sagnac.errors import SagnacError


def join_recordings(events: list[Stretch], tracks: list[Track]) -> None:
    """Make one recording of the runs that an event spans, so that no split can put the event on both sides."""
    first_tracks: dict[str, int] = {}
    renamed: dict[str, str] = {}
    for event in events:
        first = tracks[first_tracks.setdefault(event.entry.row, event.track)].recording
        if event.entry.time and (own := tracks[event.track].recording) != first:
            renamed.setdefault(own, renamed.get(first, first))
    for track in tracks:
        track.recording = renamed.get(track.recording, track.recording)


def unlogged_segments(
    events: list[Stretch], segments: list[Stretch], tracks: list[Track], label: str, margin: int
) -> list[Stretch]:
    """Segments at least `margin` samples from every event, anywhere on the fibre.

    Each takes its channels, recording, day and split from the nearest event. Had it other channels than the
    events, a classifier could tell the two apart by place alone.
    """
    width, length = segments[0].n_channels, segments[0].n_samples
    channels = defaultdict(set)
    for segment in segments:
        channels[segment.entry].add(segment.channel)
    tiles = [sorted(found) for found in channels.values()]
    if sum(track.n_samples // length for track in tracks) * min(map(len, tiles)) > MAX_SEGMENTS:
        raise SagnacError(f"the unlogged time makes over {MAX_SEGMENTS:,} segments, the limit; import fewer files")
    busy, used = _by_track(events + segments), _by_track(segments)
    quiet: list[Stretch] = []
    for number, track in enumerate(tracks):
        for count, start in enumerate(_quiet_starts(busy.get(number, []), track.n_samples, length, margin)):
            if number in used:
                near = _nearest(used[number], start).entry
                entry, places = Entry(None, label, near.recording, near.day, near.split), sorted(channels[near])
            else:
                entry, places = Entry(None, label), tiles[count % len(tiles)]
            places = [channel for channel in places if channel + width <= track.n_channels]
            quiet += tile(Stretch(number, 0, 0, 0, 0, entry), [start], places, width, length)
    return quiet


def _by_track(stretches: list[Stretch]) -> dict[int, list[Stretch]]:
    ordered = sorted(stretches, key=lambda stretch: stretch[:2])
    return {number: list(group) for number, group in groupby(ordered, key=lambda stretch: stretch.track)}


def _quiet_starts(busy: list[Stretch], n_samples: int, length: int, margin: int) -> list[int]:
    starts: list[int] = []
    free_from = 0
    for stretch in busy:
        starts += range(free_from, stretch.start - margin - length + 1, length)
        free_from = max(free_from, stretch.stop + margin)
    return [*starts, *range(free_from, n_samples - length + 1, length)]


def _nearest(segments: list[Stretch], start: int) -> Stretch:
    after = bisect_left(segments, start, key=lambda segment: segment.start)
    return min(segments[max(0, after - 1) : after + 1], key=lambda segment: abs(segment.start - start))
