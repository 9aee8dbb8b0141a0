"""Joining files that follow each other in time, and placing each file or row on them."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from sagnac.data.importers import reading
from sagnac.data.importers.inputs import BadFile, Entry, Findings, Source, Span, some
from sagnac.data.importers.listing.folders import natural_order
from sagnac.data.importers.reading import Part
from sagnac.data.importers.reading.record import DamagedFile, Record
from sagnac.data.units import FIRST_CLOCK_NS
from sagnac.errors import SagnacError
from sagnac.jobs import Abandoned

SAME_RECORDING_WITHIN_S = 0.1
"""A few lost samples break a track, but the take goes on."""


@dataclass(slots=True)
class Track:
    """Unbroken samples of the same channels: one record, or several end to end."""

    parts: list[Part]
    starts: list[int]
    """The sample at which each part starts."""
    recording: str = ""
    """Known only from timestamps."""

    @property
    def first(self) -> Record:
        return self.parts[0].record

    @property
    def n_samples(self) -> int:
        return self.starts[-1] + self.parts[-1].record.n_samples

    @property
    def n_channels(self) -> int:
        return self.parts[0].n_channels

    def part_at(self, sample: int) -> int:
        return bisect_right(self.starts, sample) - 1

    def source_at(self, sample: int) -> Source:
        return self.parts[self.part_at(sample)].source

    def in_file(self, sample: int) -> int:
        """The number that `sample` has in the file that holds it."""
        index = self.part_at(sample)
        return self.parts[index].record.first_sample + sample - self.starts[index]

    def is_whole_file(self, start: int, n_samples: int, n_channels: int) -> bool:
        part = self.parts[self.part_at(start)]
        return (self.in_file(start), n_samples, n_channels) == (0, part.record.n_samples, part.n_channels)

    def clock_at(self, sample: int) -> int | None:
        """Nanoseconds since 1970, by the clock of the file that holds `sample`."""
        index = self.part_at(sample)
        record = self.parts[index].record
        if record.start_ns is None or record.sample_rate_hz is None:
            return record.start_ns if sample == self.starts[index] else None
        return record.start_ns + round((sample - self.starts[index]) * record.step_ns)

    def sample_at(self, clock_ns: int) -> int:
        """The sample nearest to a moment, which may lie outside the track."""
        index = max(0, bisect_right(self.parts, clock_ns, key=lambda part: part.record.start_ns or 0) - 1)
        record = self.parts[index].record
        assert record.start_ns is not None
        return self.starts[index] + round((clock_ns - record.start_ns) / record.step_ns)

    def read(self, start: int, stop: int, channel: int, n_channels: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The φ-OTDR (channel, time) and Sagnac (1, time) samples, in a piece from each file, each in its own type."""
        otdr, sagnac = [], []
        for index in range(self.part_at(start), self.part_at(stop - 1) + 1):
            part, offset = self.parts[index], self.starts[index]
            samples = max(0, start - offset), min(stop - offset, part.record.n_samples)
            try:
                otdr.append(reading.read(part.record, part.file_channels(channel, n_channels), *samples))
                if part.loop is not None:
                    sagnac.append(part.read_loop(*samples))
            except BadFile as cause:
                kind = Abandoned if isinstance(cause, DamagedFile) else SagnacError
                raise kind(f"{part.source.name}: {cause}") from None
        return otdr, sagnac


def join_tracks(parts: list[Part], findings: Findings) -> list[Track]:
    """Timestamped records in order of time, joined where no sample is missing, and then the others."""
    timed = [part for part in parts if part.record.start_ns is not None and part.record.sample_rate_hz]
    tracks: list[Track] = []
    latest: dict[tuple[int, float], Track] = {}
    overlapping = []
    recording, recording_end_ns = "", None
    for part in sorted(timed, key=lambda part: part.record.start_ns or 0):
        record = part.record
        assert record.start_ns is not None and record.sample_rate_hz is not None
        if (
            recording_end_ns is None
            or record.start_ns > recording_end_ns + record.tick_ns + SAME_RECORDING_WITHIN_S * 1e9
        ):
            recording = part.source.name + (f" from sample {record.first_sample}" if record.first_sample else "")
        fibre = (record.n_channels, round(record.start_m or 0.0, 2))
        track = latest.get(fibre)
        gap = _gap_in_samples(track, record) if track else None
        if track and gap == 0:
            track.starts.append(track.n_samples)
            track.parts.append(part)
        else:
            overlapping += [part.source.name] * (
                gap is not None and gap * 1e9 / record.sample_rate_hz < -record.tick_ns
            )
            track = latest[fibre] = Track([part], [0], recording)
            tracks.append(track)
        recording_end_ns = max(recording_end_ns or record.start_ns, track.clock_at(track.n_samples) or 0)
    if overlapping:
        findings.note(f"These files start before an earlier one ends, and share its recording: {some(overlapping)}.")
    return tracks + [
        Track([part], [0]) for part in parts if part.record.start_ns is None or not part.record.sample_rate_hz
    ]


def _gap_in_samples(track: Track, record: Record) -> int:
    assert record.start_ns is not None and record.sample_rate_hz is not None
    gap_ns = record.start_ns - (track.clock_at(track.n_samples) or 0)
    # A sampling interval that is stated in whole nanoseconds drifts by up to half of one with each sample.
    drift_ns = 0 if (1e9 / record.sample_rate_hz) % 10 == 0 else track.parts[-1].record.n_samples / 2
    return int(np.sign(gap_ns)) * round(max(0, abs(gap_ns) - drift_ns) * record.sample_rate_hz / 1e9)


class LabelledSpan(NamedTuple):
    """A rectangle of one track, and what the user said about it. Once cut to size, it is a segment."""

    track: int
    start: int
    stop: int
    channel: int
    end_channel: int
    entry: Entry

    @property
    def n_samples(self) -> int:
        return self.stop - self.start

    @property
    def n_channels(self) -> int:
        return self.end_channel - self.channel


class _Outside(Exception):
    """Why a row fits no part of the files."""


class _Place(NamedTuple):
    """Where a record lies on its track, and in its file."""

    track: int
    start: int
    stop: int
    in_file: int


SampleRange = tuple[int, int, int]
"""A track, a start and a stop."""


class _Placer:
    def __init__(self, tracks: list[Track]) -> None:
        self.tracks = tracks
        self.places: dict[Source | None, list[_Place]] = defaultdict(list)
        for number, track in enumerate(tracks):
            self.places[None].append(_Place(number, 0, track.n_samples, 0))
            for (source, record, *_), start in zip(track.parts, track.starts, strict=True):
                self.places[source].append(_Place(number, start, start + record.n_samples, record.first_sample))
        for places in self.places.values():
            places.sort(key=lambda place: place.in_file)
        timed = [track for track in tracks if track.recording]
        self.starts_ns = [track.clock_at(0) or 0 for track in timed]
        self.latest_ends_ns = list(accumulate((track.clock_at(track.n_samples) or 0 for track in timed), max))

    @cached_property
    def _next_sources(self) -> dict[Source | None, Source]:
        sources = sorted(filter(None, self.places), key=lambda source: [*map(natural_order, source.name.split("/"))])
        return dict(pairwise(sources))

    def in_time(self, entry: Entry) -> list[SampleRange]:
        """The samples that `entry` covers: several runs, if it lies across a gap."""
        places, span = self.places[entry.source], entry.time
        if span is None:
            return [place[:3] for place in places]
        if span.unit == "clock":
            return self._by_clock(span, {place.track for place in places} if entry.source else None)
        if len(places) > 1 and entry.source is None:
            raise SagnacError(
                f"{entry.row}: its span could count from the start of any of {len(places)} records; "
                "add a path column, or give start_time and end_time as clock times"
            )
        if len(places) > 1 and span.unit == "s":
            if (start_ns := self.tracks[places[0].track].clock_at(places[0].start)) is None:
                raise SagnacError(f"{entry.row}: the times in its file have gaps; give start_sample and end_sample")
            clock = Span("clock", start_ns + round(span.start * 1e9), start_ns + round(span.end * 1e9))
            return self._by_clock(clock, {place.track for place in places})
        start, stop = self.in_samples(entry, places[0])
        length = places[-1].in_file + places[-1].stop - places[-1].start
        if entry.runs_on and 0 <= start < length < stop and (after := self._next_sources.get(entry.source)):
            parts = (entry.source, start, length), (after, 0, stop - length)
            rows = (entry._replace(source=source, time=Span("sample", *ends)) for source, *ends in parts)
            return [samples for row in rows for samples in self.in_time(row)]
        if start < 0 or stop > length:
            raise _Outside(f"it spans samples {start:,} to {stop:,}, and the file has {length:,}")
        first, last = (bisect_right(places, end, key=lambda place: place.in_file) for end in (start, stop - 1))
        found = (
            (at.track, at.start + max(0, start - at.in_file), min(at.stop, at.start + stop - at.in_file))
            for at in places[max(0, first - 1) : last]
        )
        return [samples for samples in found if samples[1] < samples[2]]

    def in_samples(self, entry: Entry, place: _Place) -> tuple[int, int]:
        """A span in samples or seconds, as samples from the start of its file."""
        assert entry.time is not None
        rate_hz = 1 if entry.time.unit == "sample" else self.tracks[place.track].first.sample_rate_hz
        if rate_hz is None:
            raise SagnacError(f"{entry.row}: its span is in seconds, and the file states no rate; give --sample-rate")
        start = round(entry.time.start * rate_hz)
        return start, max(round(entry.time.end * rate_hz), start + 1)

    def at_clock(self, start_ns: int, end_ns: int) -> list[SampleRange]:
        """What every track recorded between two moments."""
        found = []
        for number in range(bisect_left(self.latest_ends_ns, start_ns), bisect_right(self.starts_ns, end_ns)):
            track = self.tracks[number]
            start = track.sample_at(start_ns)
            stop = max(track.sample_at(end_ns), start + 1)
            if start < track.n_samples and stop > 0:
                found.append((number, max(start, 0), min(stop, track.n_samples)))
        return found

    def _by_clock(self, span: Span, numbers: set[int] | None) -> list[SampleRange]:
        if not self.starts_ns or (numbers and max(numbers) >= len(self.starts_ns)):
            raise _Outside(
                "it gives clock times, and the files state no start time and rate; "
                "give --name-time and --sample-rate, or use start_s and end_s"
            )
        found = [at for at in self.at_clock(int(span.start), int(span.end)) if numbers is None or at[0] in numbers]
        if not found:
            first, last = (_clock_text(ns) for ns in (self.starts_ns[0], self.latest_ends_ns[-1]))
            option = "--timezone" if self.starts_ns[0] >= FIRST_CLOCK_NS else "--date"
            raise _Outside(f"nothing was recorded then; the files lie within {first} to {last} UTC, so check {option}")
        return found

    def along_fibre(self, entry: Entry, track: Track) -> tuple[int, int]:
        """The φ-OTDR channels that `entry` covers. A Sagnac channel has a number in its file, but no distance."""
        part, record, place = track.parts[0], track.first, entry.place
        if place is None:
            return 0, track.n_channels
        if place.unit == "m":
            if record.channel_spacing_m is None:
                raise SagnacError(
                    f"{entry.row}: its range is in metres, and the file states no spacing; give --channel-spacing"
                )
            first, end = _channels_within(place, record.start_m or 0.0, record.channel_spacing_m, track.n_channels)
        else:
            first, end = _numbered(place, track.n_channels, part)
        if not 0 <= first < end <= track.n_channels:
            raise _Outside(f"its range along the fibre is not within the file's {record.n_channels:,} channels")
        return first, end


def _numbered(place: Span, n_channels: int, part: Part | None) -> tuple[int, int]:
    first, end = int(place.start), int(place.end)
    if place.unit == "middle":
        return (n_channels - end) // 2, (n_channels - end) // 2 + end
    if part and part.holds_loop and end <= part.record.n_channels:
        return first - (first > part.loop_channel), end - (end > part.loop_channel)
    return first, end


def channels_of(place: Span, n_channels: int, name: str, part: Part | None = None) -> tuple[int, int]:
    """The first and the end of the φ-OTDR channels that `--channels` names."""
    first, end = _numbered(place, n_channels, part)
    if not 0 <= first < end <= n_channels:
        raise SagnacError(f"--channels: {name} has {n_channels:,} channels, counted from 0; give a range within them")
    return first, end


def _channels_within(place: Span, start_m: float, spacing_m: float, n_channels: int) -> tuple[int, int]:
    """The channels between two distances, both included, or the nearest one if none lies between."""
    low, high = ((end - start_m) / spacing_m for end in (place.start, place.end))
    first, last = math.ceil(low - 1e-6), math.floor(high + 1e-6)
    if first > last:
        first = last = round((low + high) / 2)
    return max(first, 0), min(last + 1, n_channels)


def _clock_text(clock_ns: int) -> str:
    return str(np.datetime64(clock_ns, "ns").astype("datetime64[s]")).replace("T", " ")


def place_entries(entries: list[Entry], tracks: list[Track], findings: Findings) -> list[LabelledSpan]:
    """The stretches of every entry, in order of track and time. A row that fits no file is bad."""
    placer, stretches = _Placer(tracks), []
    for entry in entries:
        if entry.source is not None and entry.source not in placer.places:
            continue  # its file is bad, and has been named
        try:
            found = placer.in_time(entry)
            stretches += [
                LabelledSpan(*samples, *placer.along_fibre(entry, tracks[samples[0]]), entry) for samples in found
            ]
        except _Outside as cause:
            findings.bad[entry.row or (entry.source.name if entry.source else "")] = str(cause)
    # Keeping a track's stretches together lets each file be read once.
    ranks = {number: rank for rank, number in enumerate(dict.fromkeys(stretch.track for stretch in stretches))}
    return sorted(stretches, key=lambda s: (s.track if placer.starts_ns else ranks[s.track], s.start))


def logged_time(entries: list[Entry], tracks: list[Track], findings: Findings) -> list[SampleRange]:
    """All that may hold a logged event, and so is no background: under bad rows too, and in every copy of a file."""
    placer, found = _Placer(tracks), list[SampleRange]()
    copies: dict[str | None, list[_Place]] = defaultdict(list)
    for source, places in placer.places.items():
        copies[source.path if source else None] += places
    for entry in entries:
        span, places = entry.time, copies[entry.source.path if entry.source else None]
        if span and span.unit == "clock":
            doubt_ns = round(span.doubt_s * 1e9)
            on_clock = placer.at_clock(int(span.start) - doubt_ns, int(span.end) + doubt_ns)
            is_lost = entry.source and not {at[0] for at in on_clock} & {place.track for place in places}
            found += on_clock + ([place[:3] for place in places] if is_lost else [])
            continue
        for place in places:
            start, stop = place.start, place.stop
            if span is not None:
                start, stop = (place.start - place.in_file + end for end in placer.in_samples(entry, place))
            # A row that starts beyond its file is a mistake, and its event could be anywhere in it.
            is_lost = len(places) == 1 and start >= place.stop
            found.append(place[:3] if is_lost else (place.track, start, stop))
            if (track := tracks[place.track]).recording and place.start <= start < place.stop:
                found += placer.at_clock(track.clock_at(start) or 0, track.clock_at(stop) or 0)
        with suppress(_Outside):
            found += placer.in_time(entry) if entry.source in placer.places else []
    untimed = [place[:3] for place in copies[None] if not tracks[place.track].recording]
    if untimed and any(entry.source is None and entry.time and entry.time.unit == "clock" for entry in entries):
        names = some([tracks[number].parts[0].source.name for number, _, _ in untimed])
        findings.note(f"These files have no clock, so the log cannot speak of them, and they are left out: {names}.")
        found += untimed
    return found
