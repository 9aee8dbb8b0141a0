"""Joining files that follow each other in time, and placing each file or row on them."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sagnac.data.importers import reading
from sagnac.data.importers.inputs import Entry, Findings, Source, Span, some
from sagnac.data.importers.reading import Part
from sagnac.data.importers.reading.record import BadFile, DamagedFile, Record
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
            return None
        return record.start_ns + round((sample - self.starts[index]) * 1e9 / record.sample_rate_hz)

    def sample_at(self, clock_ns: int) -> int:
        """The sample nearest to a moment, which may lie outside the track."""
        index = max(0, bisect_right(self.parts, clock_ns, key=lambda part: part.record.start_ns or 0) - 1)
        record = self.parts[index].record
        assert record.start_ns is not None and record.sample_rate_hz is not None
        return self.starts[index] + round((clock_ns - record.start_ns) * record.sample_rate_hz / 1e9)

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
        if recording_end_ns is None or record.start_ns > recording_end_ns + SAME_RECORDING_WITHIN_S * 1e9:
            recording = part.source.name + (f" from sample {record.first_sample}" if record.first_sample else "")
        fibre = (record.n_channels, round(record.start_m or 0.0, 2))
        track = latest.get(fibre)
        gap = _gap_in_samples(track, record) if track else None
        if track and gap == 0:
            track.starts.append(track.n_samples)
            track.parts.append(part)
        else:
            overlapping += [part.source.name] * (gap is not None and gap < 0)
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


class Stretch(NamedTuple):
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


class _Placer:
    def __init__(self, tracks: list[Track]) -> None:
        self.tracks = tracks
        self.places: dict[Source, list[tuple[int, int, int]]] = defaultdict(list)
        for number, track in enumerate(tracks):
            for part, start in zip(track.parts, track.starts, strict=True):
                self.places[part.source].append((number, start, start + part.record.n_samples))
        timed = [track for track in tracks if track.recording]
        self.starts_ns = [track.clock_at(0) or 0 for track in timed]
        self.latest_ends_ns = list(accumulate((track.clock_at(track.n_samples) or 0 for track in timed), max))

    def in_time(self, entry: Entry) -> list[tuple[int, int, int]]:
        """The tracks and samples that `entry` covers: several, if it runs across a gap."""
        places = self.places[entry.source] if entry.source else None
        if entry.time is None:
            return places or []
        if entry.time.unit == "clock":
            return self._by_clock(entry.time, sorted({place[0] for place in places}) if places else None)
        places = places or [(number, 0, track.n_samples) for number, track in enumerate(self.tracks)]
        if len(places) > 1:
            raise SagnacError(
                f"{entry.row}: its span could count from the start of any of {len(places)} records; "
                "add a path column, or give start_time and end_time as clock times"
            )
        number, first, last = places[0]
        rate_hz = 1 if entry.time.unit == "sample" else self.tracks[number].first.sample_rate_hz
        if rate_hz is None:
            raise SagnacError(f"{entry.row}: its span is in seconds, and the file states no rate; give --sample-rate")
        start, stop = (round(end * rate_hz) for end in entry.time[1:])
        if start < 0 or start >= last - first or first + stop > last:
            raise _Outside(f"it spans samples {start:,} to {stop:,}, and the file has {last - first:,}")
        return [(number, first + start, first + max(stop, start + 1))]

    def _by_clock(self, span: Span, numbers: list[int] | None) -> list[tuple[int, int, int]]:
        start_ns, end_ns = int(span.start), int(span.end)
        if not self.starts_ns or (numbers and numbers[-1] >= len(self.starts_ns)):
            raise _Outside("it gives clock times, and the files state no start time and rate; use start_s and end_s")
        found = []
        for number in numbers or range(
            bisect_left(self.latest_ends_ns, start_ns), bisect_right(self.starts_ns, end_ns)
        ):
            track = self.tracks[number]
            start = track.sample_at(start_ns)
            stop = max(track.sample_at(end_ns), start + 1)
            if start < track.n_samples and stop > 0:
                found.append((number, max(start, 0), min(stop, track.n_samples)))
        if not found:
            first, last = (clock_text(ns) for ns in (self.starts_ns[0], self.latest_ends_ns[-1]))
            raise _Outside(
                f"nothing was recorded then; the files lie within {first} to {last} UTC, so check --timezone"
            )
        return found

    def along_fibre(self, entry: Entry, track: Track) -> tuple[int, int]:
        """The φ-OTDR channels that `entry` covers. A Sagnac channel has a number in its file, but no distance."""
        part, record, place = track.parts[0], track.first, entry.place
        if place is None:
            return 0, track.n_channels
        first, end = place.start, place.end
        if place.unit == "m":
            if record.channel_spacing_m is None:
                raise SagnacError(
                    f"{entry.row}: its range is in metres, and the file states no spacing; give --channel-spacing"
                )
            first, end = _channels_within(place, record.start_m or 0.0, record.channel_spacing_m, track.n_channels)
        elif part.holds_loop and end <= record.n_channels:
            first, end = (edge - (edge > part.loop_channel) for edge in (first, end))
        if not 0 <= first < end <= track.n_channels:
            raise _Outside(f"its range along the fibre is not within the file's {record.n_channels:,} channels")
        return int(first), int(end)


def _channels_within(place: Span, start_m: float, spacing_m: float, n_channels: int) -> tuple[int, int]:
    """The channels between two distances, both included, or the nearest one if none lies between."""
    low, high = ((end - start_m) / spacing_m for end in place[1:])
    first, last = math.ceil(low - 1e-6), math.floor(high + 1e-6)
    if first > last:
        first = last = round((low + high) / 2)
    return max(first, 0), min(last + 1, n_channels)


def clock_text(clock_ns: int) -> str:
    return str(np.datetime64(clock_ns, "ns").astype("datetime64[s]")).replace("T", " ")


def place_entries(entries: list[Entry], tracks: list[Track], findings: Findings) -> list[Stretch]:
    """The stretches of every entry, in order of track and time. A row that fits no file is bad."""
    placer, stretches = _Placer(tracks), []
    for entry in entries:
        if entry.source is not None and entry.source not in placer.places:
            continue  # its file is bad, and has been named
        places = []
        try:
            places = placer.in_time(entry)
            stretches += [Stretch(*place, *placer.along_fibre(entry, tracks[place[0]]), entry) for place in places]
        except _Outside as cause:
            findings.bad[entry.row] = str(cause)
            if entry.time:  # the row is left out later, but its time must not become background
                stretches += [Stretch(*at, 0, tracks[at[0]].n_channels, entry._replace(place=None)) for at in places]
    # Keeping a track's stretches together lets each file be read once.
    ranks = {number: rank for rank, number in enumerate(dict.fromkeys(stretch.track for stretch in stretches))}
    return sorted(stretches, key=lambda s: (s.track if placer.starts_ns else ranks[s.track], s.start))
