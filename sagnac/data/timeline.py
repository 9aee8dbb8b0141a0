"""A long record as one line of time: its pieces in order, joined where they meet and read once where they overlap."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from sagnac.data import units
from sagnac.data.importers.inputs import Findings, some
from sagnac.data.importers.planning.metadata import shown
from sagnac.data.schema import UNKNOWN, Header
from sagnac.errors import SagnacError

JITTER_SAMPLES = 2.5
"""A piece that starts within this many samples of the last one's end goes on from it."""
_DIFFERENCED = {"velocity": "strain_rate", "displacement": "strain"}

Samples = tuple[np.ndarray, np.ndarray | None]
"""φ-OTDR (channel, time) and Sagnac (time,)."""


class Piece(NamedTuple):
    """Evenly spaced samples from one file or segment."""

    source: str
    first_sample: int
    """Its place in that file."""
    n_samples: int
    start_ns: int | None
    """By its own clock or, on a timeline without one, from the start of the first piece."""
    modified_ns: int | None
    recording: str
    origin: Any
    """A file's `Part`, or a segment's number."""
    tick_ns: int = 0
    skipped: int = 0
    """So many of its first samples are read from an earlier piece."""


@dataclass
class Stretch:
    """Pieces with no gap between them."""

    pieces: list[Piece]
    starts: list[int]
    follows: bool = True
    """False where nothing says that it comes after the stretch before it: another take, with no clock."""

    @property
    def n_samples(self) -> int:
        return self.starts[-1] + self.pieces[-1].n_samples - self.pieces[-1].skipped

    def extend(self, piece: Piece) -> None:
        self.starts.append(self.n_samples)
        self.pieces.append(piece)

    def locate(self, sample: int) -> tuple[Piece, int]:
        index = bisect_right(self.starts, sample) - 1
        return self.pieces[index], sample - self.starts[index] + self.pieces[index].skipped


class Reader(Protocol):
    def read(self, piece: Piece, start: int, stop: int, loop_only: bool) -> Samples: ...


@dataclass
class Timeline:
    name: str
    header: Header
    channels: np.ndarray
    """Each channel's number in the files, or in the whole dataset."""
    positions_m: np.ndarray
    """NaN without a channel spacing."""
    has_clock: bool
    samples: Reader
    stretches: list[Stretch] = field(default_factory=list)
    difference: int = 0
    """If not 0, a channel is the slope along the fibre between those so far to each side of it."""

    @property
    def rate(self) -> float:
        """Where the rate is unknown, time counts in samples."""
        return self.header.sample_rate_hz or 1.0

    @property
    def places(self) -> np.ndarray:
        """Of each channel: in metres or, without a spacing, its number."""
        return self.positions_m if self.header.channel_spacing_m else self.channels.astype(float)

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece for stretch in self.stretches for piece in stretch.pieces]

    def time_ns(self, piece: Piece, sample: int) -> int:
        return (piece.start_ns or 0) + round(sample * 1e9 / self.rate)

    def sample_at(self, stretch: Stretch, time_ns: int) -> int:
        """The nearest sample, which may lie outside the stretch."""
        index = max(0, bisect_right(stretch.pieces, time_ns, key=lambda piece: self.time_ns(piece, piece.skipped)) - 1)
        piece = stretch.pieces[index]
        return stretch.starts[index] + round((time_ns - self.time_ns(piece, piece.skipped)) * self.rate / 1e9)

    def read(self, stretch: Stretch, start: int, stop: int, *, loop_only: bool = False) -> Samples:
        found = []
        while start < stop:
            piece, first = stretch.locate(start)
            count = min(stop - start, piece.n_samples - first)
            found.append(self.samples.read(piece, first, first + count, loop_only))
            start += count
        otdr, loop = (
            side[0] if len(side) == 1 or side[0] is None else np.concatenate(side, axis=-1)
            for side in zip(*found, strict=True)
        )
        if self.difference and not loop_only:
            near, far = (np.clip(np.arange(len(otdr)) + side * self.difference, 0, len(otdr) - 1) for side in (-1, 1))
            apart_m = (self.positions_m[far] - self.positions_m[near]).astype(np.float32)
            otdr = np.subtract(otdr[far], otdr[near], dtype=np.result_type(otdr, np.float32)) / apart_m[:, None]
        return otdr, loop


def differenced(timeline: Timeline, gauge_m: float) -> Timeline:
    """Velocity as strain rate, or displacement as strain, over about `gauge_m`."""
    header, spacing_m = timeline.header, timeline.header.channel_spacing_m
    if header.quantity not in _DIFFERENCED or spacing_m is None or header.n_channels < 2 or not 0 < gauge_m < np.inf:
        raise SagnacError(
            f"--difference takes a length above 0, and velocity or displacement on channels of known spacing; "
            f"{timeline.name} holds {header.quantity}, with a spacing of {shown(spacing_m)}"
        )
    reach = max(1, round(gauge_m / spacing_m / 2))
    unit = UNKNOWN if header.units == UNKNOWN else units.in_symbols(f"({header.units}) / m")
    header = replace(header, quantity=_DIFFERENCED[header.quantity], units=unit, gauge_length_m=2 * reach * spacing_m)
    return replace(timeline, header=header, difference=reach)


def can_be_differenced(header: Header) -> bool:
    return header.quantity in _DIFFERENCED


def lay_out(timeline: Timeline, pieces: list[Piece], findings: Findings) -> None:
    """Give `timeline` its stretches."""
    (_join if timeline.has_clock else _end_to_end)(timeline, pieces, findings)


def _end_to_end(timeline: Timeline, pieces: list[Piece], findings: Findings) -> None:
    """Without a clock, no window may span two files, for they may be of different takes."""
    stretches, samples, last = timeline.stretches, 0, None
    for piece in pieces:
        placed = piece._replace(start_ns=round(samples * 1e9 / timeline.rate))
        is_cut = isinstance(piece.origin, int) and last is not None and last.source == piece.source
        if last is not None and is_cut and last.first_sample + last.n_samples == piece.first_sample:
            stretches[-1].extend(placed)
        else:
            stretches.append(Stretch([placed], [0], last is not None and piece.recording == last.recording))
        samples, last = samples + piece.n_samples, piece
    if len(stretches) > 1:
        findings.assume("with no clock, the parts of the record follow each other in their order (--name-time)")


def _join(timeline: Timeline, pieces: list[Piece], findings: Findings) -> None:
    """Where two pieces overlap, the earlier one is read."""
    stretches, overlapping, after_gap = timeline.stretches, [], []
    for piece in sorted(pieces, key=lambda piece: (piece.start_ns, -piece.n_samples)):
        if not stretches:
            stretches.append(Stretch([piece], [0]))
            continue
        stretch, last = stretches[-1], stretches[-1].pieces[-1]
        end_ns = timeline.time_ns(last, last.n_samples)
        gap_ns = timeline.time_ns(piece, 0) - end_ns
        gap = gap_ns * timeline.rate / 1e9
        if abs(gap) <= JITTER_SAMPLES:
            pass
        elif abs(gap_ns) < min(piece.tick_ns, piece.n_samples * 1e9 / timeline.rate):  # its start is rounded
            piece = piece._replace(start_ns=end_ns)
        elif gap > 0:
            after_gap.append(piece.source)
            stretches.append(Stretch([piece], [0]))
            continue
        else:
            overlapping.append(piece.source)
            if round(-gap) >= piece.n_samples:
                _check_repeat(timeline, stretch, piece, findings)
                continue
            piece = piece._replace(skipped=round(-gap))
        stretch.extend(piece)
    if after_gap:
        findings.note(f"Nothing was recorded just before these: {some(after_gap)}.")
    if overlapping := [name for name in overlapping if name not in findings.bad]:
        findings.note(
            f"These start before an earlier file ends, and what they share is read once: {some(overlapping)}."
        )


def _check_repeat(timeline: Timeline, stretch: Stretch, piece: Piece, findings: Findings) -> None:
    """A piece within the time of others is never read, so it must be a copy."""
    start = max(0, timeline.sample_at(stretch, timeline.time_ns(piece, 0)))
    count = min(16, piece.n_samples, stretch.n_samples - start)
    own, other = timeline.samples.read(piece, 0, count, False)[0], timeline.read(stretch, start, start + count)[0]
    if not np.allclose(own, other, rtol=1e-5, atol=0, equal_nan=True):
        rival = stretch.locate(start)[0].source
        findings.bad[piece.source] = f"it has the same time as {rival} and other samples; scan the two apart"
