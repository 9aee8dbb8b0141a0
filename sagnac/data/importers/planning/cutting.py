"""Choosing one size of segment, cutting stretches to it, and finding the time that a log leaves as background."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from sagnac.data.importers.inputs import Entry, Findings, ImportOptions, some
from sagnac.data.importers.planning.tracks import LabelledSpan, SampleRange, Track
from sagnac.errors import SagnacError

MAX_SEGMENTS = 10_000_000


def name_of(stretch: LabelledSpan, tracks: list[Track]) -> str:
    """The row or the file to blame."""
    track, entry = tracks[stretch.track], stretch.entry
    return entry.row if entry.row and (entry.time or entry.place) else track.source_at(stretch.start).name


def join_files(stretches: list[LabelledSpan]) -> list[LabelledSpan]:
    """Whole files that follow each other, and of which the same is said, as one stretch."""
    joined: list[LabelledSpan] = []
    for stretch in stretches:
        last = joined[-1] if joined else None
        said = stretch.entry._replace(source=None, row="")
        is_alike = last and stretch.entry.time is None and last.entry._replace(source=None, row="") == said
        if last and is_alike and (last.track, last.stop) == (stretch.track, stretch.start):
            joined[-1] = last._replace(stop=stretch.stop)
        else:
            joined.append(stretch)
    return joined


def choose_width(stretches: list[LabelledSpan], tracks: list[Track], options: ImportOptions, findings: Findings) -> int:
    """Channels in a segment. A file that cannot give that many is bad."""
    ranges = [stretch.n_channels for stretch in stretches if stretch.entry.place]
    counts = Counter(track.n_channels for track in tracks for _ in track.parts)
    width = options.segment_channels or min(ranges, default=counts.most_common(1)[0][0])
    if options.segment_channels is None and len(set(ranges)) > 1:
        findings.assume(f"a segment has {width} channels, as the narrowest range has (--segment-channels)")
    for track in tracks:
        if track.n_channels < width or (track.n_channels > width and not ranges and not options.segment_channels):
            remedy = "check --segment-channels" if options.segment_channels else "give --segment-channels or --channels"
            cause = f"it is misshapen: it has {track.n_channels:,} channels, not {width:,}; {remedy}"
            findings.bad.update({part.source.name: cause for part in track.parts})
    return width


def choose_length(
    stretches: list[LabelledSpan], tracks: list[Track], options: ImportOptions, findings: Findings, *, uncut: bool
) -> int:
    """Samples in a segment. Where each stretch is to be one segment, those of another length are bad."""
    if options.segment_length is not None:
        return options.segment_length
    rate_hz, lengths = tracks[0].first.sample_rate_hz, Counter(stretch.n_samples for stretch in stretches)
    if rate_hz is not None and not uncut:
        second = max(2, round(rate_hz))
        is_timed = any(stretch.entry.time and stretch.entry.time.unit != "sample" for stretch in stretches)
        if is_timed and (len(lengths) > 1 or max(lengths) == 1 or max(lengths) >= second):
            second = min(second, max(track.n_samples for track in tracks))
        elif max(lengths) < second:
            second = 0
        if second:
            findings.assume(f"a segment is {second / rate_hz:.3g} s long, {second:,} samples (--segment-length)")
            return second
    usual = lengths.most_common(1)[0][0]
    for stretch in stretches:
        if stretch.n_samples != usual:
            findings.bad[name_of(stretch, tracks)] = (
                f"it is misshapen: it has {stretch.n_samples:,} samples, not {usual:,}; cut all with --segment-length"
            )
    return usual


def cut(
    stretches: list[LabelledSpan], tracks: list[Track], width: int, length: int, findings: Findings
) -> list[LabelledSpan]:
    """Segments of `width` by `length`. A span or a range that is too small is widened about its middle."""
    count = sum(max(1, s.n_samples // length) * max(1, s.n_channels // width) for s in stretches)
    if count > MAX_SEGMENTS:
        raise SagnacError(
            f"that makes {count:,} segments, and the limit is {MAX_SEGMENTS:,}; "
            "raise --segment-length or --segment-channels, or import fewer files"
        )
    segments: list[LabelledSpan] = []
    short, widened, spare_samples, spare_channels = [], [], 0, 0
    for stretch in stretches:
        track, entry = tracks[stretch.track], stretch.entry
        starts = _starts(stretch.start, stretch.stop, length, track.n_samples, is_part=entry.time is not None)
        channels = _starts(stretch.channel, stretch.end_channel, width, track.n_channels, is_part=bool(entry.place))
        if not starts:
            short.append(name_of(stretch, tracks))
        elif stretch.n_samples < length or stretch.n_channels < width:
            widened.append(name_of(stretch, tracks))
        spare_samples += max(0, stretch.n_samples - len(starts) * length)
        spare_channels = max(spare_channels, stretch.n_channels - len(channels) * width)
        segments += tile(stretch, starts, channels, width, length)
    if spare_samples:
        findings.note(f"{spare_samples:,} samples in time are left over, too few at each end to fill a segment.")
    if spare_channels:
        findings.note(f"Up to {spare_channels:,} channels are left over, too few to fill a segment.")
    if short:
        findings.note(f"These are shorter than a segment of {length:,} samples, and are left out: {some(short)}.")
    if widened:
        findings.note(f"These are smaller than a segment, and are widened about their middle: {some(widened)}.")
    return segments


def _starts(start: int, stop: int, size: int, limit: int, *, is_part: bool) -> range:
    if stop - start >= size:
        return range(start, stop - size + 1, size)
    if not is_part or size > limit:
        return range(0)
    first = min(max(0, (start + stop - size) // 2), limit - size)
    return range(first, first + 1)


def tile(
    stretch: LabelledSpan, starts: Iterable[int], channels: Iterable[int], width: int, length: int
) -> Iterator[LabelledSpan]:
    for start in starts:
        for channel in channels:
            yield LabelledSpan(stretch.track, start, start + length, channel, channel + width, stretch.entry)


def drop_disputed(
    segments: list[LabelledSpan], stretches: list[LabelledSpan], tracks: list[Track], findings: Findings
) -> list[LabelledSpan]:
    """Without repeats, and without segments that hold part of a stretch of another class or of the other split."""
    by_track = defaultdict(list)
    for stretch in stretches:
        by_track[stretch.track].append(stretch)
    if len(by_track) == len(stretches):
        return segments
    rivals = {
        number: _Rivals(shared)
        for number, shared in by_track.items()
        if len({(stretch.entry.label, stretch.entry.split) for stretch in shared}) > 1
    }
    kept: dict[tuple[int, ...], LabelledSpan] = {}
    disputed, repeats = [], 0
    for segment in segments:
        if segment.track in rivals and rivals[segment.track].dispute(segment):
            disputed.append(segment.entry.row or name_of(segment, tracks))
        elif kept.setdefault(segment[:5], segment) is not segment:
            repeats += 1
    if disputed:
        rows = some(disputed)
        findings.note(f"{len(disputed):,} segments overlap a row of another class or split, and are left out: {rows}.")
    if repeats:
        findings.note(f"{repeats:,} segments are listed more than once, and are imported once.")
    return list(kept.values())


class _Rivals:
    """The stretches of one track, in order of their starts."""

    def __init__(self, stretches: list[LabelledSpan]) -> None:
        self.stretches = stretches
        self.starts = np.array([stretch.start for stretch in stretches])
        self.latest_stops = np.maximum.accumulate([stretch.stop for stretch in stretches])

    def dispute(self, segment: LabelledSpan) -> bool:
        near = slice(self.latest_stops.searchsorted(segment.start, "right"), self.starts.searchsorted(segment.stop))
        return any(
            other.stop > segment.start
            and other.channel < segment.end_channel
            and segment.channel < other.end_channel
            and (other.entry.label, other.entry.split) != (segment.entry.label, segment.entry.split)
            for other in self.stretches[near]
        )


def join_recordings(events: list[LabelledSpan], tracks: list[Track]) -> None:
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
    logged: list[SampleRange], segments: list[LabelledSpan], tracks: list[Track], label: str, margin: int
) -> list[LabelledSpan]:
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
    events = [LabelledSpan(*samples, 0, 0, Entry(None)) for samples in logged]
    busy, used = _by_track(events + segments), _by_track(segments)
    quiet: list[LabelledSpan] = []
    for number, track in enumerate(tracks):
        for count, start in enumerate(_quiet_starts(busy.get(number, []), track.n_samples, length, margin)):
            if number in used:
                near = _nearest(used[number], start).entry
                entry, places = Entry(None, label, near.recording, near.day, near.split), sorted(channels[near])
            else:
                entry, places = Entry(None, label), tiles[count % len(tiles)]
            places = [channel for channel in places if channel + width <= track.n_channels]
            quiet += tile(LabelledSpan(number, 0, 0, 0, 0, entry), [start], places, width, length)
    return quiet


def _by_track(stretches: list[LabelledSpan]) -> dict[int, list[LabelledSpan]]:
    ordered = sorted(stretches, key=lambda stretch: stretch[:2])
    return {number: list(group) for number, group in groupby(ordered, key=lambda stretch: stretch.track)}


def _quiet_starts(busy: list[LabelledSpan], n_samples: int, length: int, margin: int) -> list[int]:
    starts: list[int] = []
    free_from = 0
    for stretch in busy:
        starts += range(free_from, min(stretch.start - margin, n_samples) - length + 1, length)
        free_from = max(free_from, stretch.stop + margin)
    return [*starts, *range(free_from, n_samples - length + 1, length)]


def _nearest(segments: list[LabelledSpan], start: int) -> LabelledSpan:
    after = bisect_left(segments, start, key=lambda segment: segment.start)
    return min(segments[max(0, after - 1) : after + 1], key=lambda segment: abs(segment.start - start))
