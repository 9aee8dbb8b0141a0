"""Joining files that follow each other in time, and reading across their borders."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from sagnac.data.importers import formats
from sagnac.data.importers.entries import Findings, Source, some
from sagnac.data.importers.formats.record import BadFile, DamagedFile, Record
from sagnac.data.importers.parts import Part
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
                otdr.append(formats.read(part.record, part.file_channels(channel, n_channels), *samples))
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
