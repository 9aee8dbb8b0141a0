"""A long record as one line of time, read where it lies: the files of a folder, or the segments of a dataset."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sagnac.data import schema, units
from sagnac.data.importers import reading
from sagnac.data.importers.inputs import Findings, ImportOptions, Source, channel_span, option_of, some
from sagnac.data.importers.listing import list_recordings
from sagnac.data.importers.planning import STATED, agree, shown
from sagnac.data.importers.planning.tracks import Track, channels_of
from sagnac.data.importers.reading import Part
from sagnac.data.schema import UNKNOWN, DatasetLike, Header
from sagnac.errors import SagnacError

JITTER_SAMPLES = 2.5
"""A piece that starts within this many samples of the last one's end goes on from it."""
_STRAY_SHARE = 0.05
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


@dataclass
class Timeline:
    name: str
    header: Header
    channels: np.ndarray
    """Each channel's number in the files, or in the whole dataset."""
    positions_m: np.ndarray
    """NaN without a channel spacing."""
    has_clock: bool
    samples: "_Files | _Segments"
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


@dataclass
class _Files:
    first_channel: int
    n_channels: int

    def read(self, piece: Piece, start: int, stop: int, loop_only: bool) -> Samples:
        count = 0 if loop_only else self.n_channels
        (otdr,), loops = Track([piece.origin], [0]).read(start, stop, self.first_channel, count)
        return otdr, loops[0][0] if loops else None


@dataclass
class _Segments:
    dataset: xr.Dataset
    _chunks: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Segments, (self.dataset,)

    def read(self, piece: Piece, start: int, stop: int, loop_only: bool) -> Samples:
        otdr = np.empty((0, stop - start)) if loop_only else self._read("otdr", piece.origin, slice(start, stop))
        return otdr, self._read("sagnac", piece.origin, slice(start, stop)) if "sagnac" in self.dataset else None

    def _read(self, name: str, segment: int, samples: slice) -> np.ndarray:
        variable = self.dataset.variables[name]
        if (size := variable.encoding.get("chunks", (1,))[0]) == 1:
            return variable[segment, ..., samples].values
        # Short segments share a chunk, which is unpacked once for them all.
        first = segment - segment % size
        if (chunk := self._chunks.get((name, first))) is None:
            chunk = variable[first : first + size].values
            self._chunks = dict(list(self._chunks.items())[-5:]) | {(name, first): chunk}
        return chunk[segment - first, ..., samples]


def is_dataset(record: DatasetLike) -> bool:
    if isinstance(record, xr.Dataset):
        return True
    path = Path(record).expanduser()
    return ".zarr" in path.suffixes or (path / "zarr.json").exists()


def open_timeline(
    record: DatasetLike,
    options: ImportOptions,
    findings: Findings,
    *,
    settled: Mapping[str, int | None] | None = None,
    outputs: Iterable[Path] = (),
) -> Timeline:
    """`record` in order of time. Files that cannot be read are left out, and named in `findings.bad`.

    The `settled` files, by name, are not opened while they have the time of change given. Nor are `outputs`.
    """
    if is_dataset(record):
        timeline, pieces = _of_dataset(record, options, findings)
    else:
        path = Path(os.path.abspath(Path(str(record)).expanduser()))  # noqa: PTH100 (a link keeps its own name)
        timeline, pieces = _of_files(path, options, findings, settled or {}, {file.resolve() for file in outputs})
    (_join if timeline.has_clock else _end_to_end)(timeline, pieces, findings)
    return timeline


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


def _of_dataset(record: DatasetLike, options: ImportOptions, findings: Findings) -> tuple[Timeline, list[Piece]]:
    dataset = schema.open_dataset(record)
    name, table = schema.name_of(dataset), schema.segment_table(dataset)
    if "start_m" in table and table["start_m"].nunique() > 1:
        raise SagnacError(f"{name}: its segments lie at different places; use `sagnac predict`")
    stated = {key: value for key in STATED if (value := getattr(options, key)) is not None}
    if "quantity" in stated:
        stated["quantity"] = units.quantity_named(options.quantity) or UNKNOWN
    whole = schema.describe(dataset)
    for key, value in stated.items():
        if (own := getattr(whole, key)) not in (None, UNKNOWN, value):
            findings.note(
                f"{name} states a {STATED[key][0]} of {shown(own)}; {option_of(key)} makes it {shown(value)}."
            )
    numbers, first_sample = schema.selection(dataset)
    if options.channels is not None:
        kept = slice(*channels_of(channel_span(options.channels), whole.n_channels, name))
        dataset, numbers = dataset.isel(channel=kept), numbers[kept]
    header = replace(whole, **stated, n_channels=len(numbers))
    spacing_m = header.channel_spacing_m or np.nan
    positions_m = (np.nan_to_num(table["start_m"][0]) if "start_m" in table else 0) + numbers * spacing_m
    if header.channel_spacing_m and len(numbers) > 1:
        header = replace(header, channel_spacing_m=float(np.median(np.abs(np.diff(numbers)))) * spacing_m)
    has_clock = bool(header.sample_rate_hz and "start_time" in table and table["start_time"].notna().all())
    starts: list[Any] = [None] * len(table)
    if has_clock:
        late_ns = round(first_sample * 1e9 / (header.sample_rate_hz or 1))
        starts = (table["start_time"].to_numpy("datetime64[ns]").astype(np.int64) + late_ns).tolist()
    in_file = np.maximum(table.get("start_sample", np.zeros(len(table), int)), 0) + first_sample
    modified_ns = None if isinstance(record, xr.Dataset) else Path(record).expanduser().stat().st_mtime_ns
    takes = [recording or f"segment {number}" for number, recording in enumerate(table["recording"])]
    if "start_sample" in table and "recording_guessed" in table:  # as if the files themselves were scanned
        takes = np.where(
            table["recording_guessed"], [str(Path(source).parent) for source in table["source"]], takes
        ).tolist()
    pieces = [
        Piece(source or name, int(first), header.n_samples, start, modified_ns, take, number)
        for number, (source, first, start, take) in enumerate(zip(table["source"], in_file, starts, takes, strict=True))
    ]
    numbers = numbers + max(0, int(table["start_channel"][0]) if "start_channel" in table else 0)
    return Timeline(name, header, numbers, positions_m, has_clock, _Segments(dataset)), pieces


def _of_files(
    path: Path, options: ImportOptions, findings: Findings, settled: Mapping[str, int | None], outputs: set[Path]
) -> tuple[Timeline, list[Piece]]:
    listing = list_recordings(path, options, findings, outputs)
    # Before any is opened, so that a file that is finished meanwhile counts as changed next time.
    modified = {source: _modified_ns(source) for source in listing.sources}
    sources = [source for source in listing.sources if settled.get(source.name, 0) != modified[source]]
    parts = _alike(reading.probe_files(sources or listing.sources, options), findings)
    if not (parts := agree(parts, options, listing.defaults, None, findings)):
        raise SagnacError(f"{path}: it holds nothing that can be scanned:\n{findings.bad_lines()}")
    part, record = parts[0], parts[0].record
    first, end = 0, part.n_channels
    if options.channels is not None:
        first, end = channels_of(channel_span(options.channels), part.n_channels, path.name, part)
    header = Header(
        1,
        end - first,
        sum(part.record.n_samples for part in parts),
        np.result_type(*{part.record.dtype for part in parts}).name,
        has_sagnac=part.loop is not None,
        **{key: value for key in STATED if (value := getattr(record, key)) is not None},
    )
    takes = {
        entry.source: entry.recording or str(Path(entry.source.name).parent)
        for entry in listing.entries
        if entry.source
    }
    pieces = [
        Piece(
            source.name,
            at.first_sample,
            at.n_samples,
            at.start_ns,
            modified[source],
            takes.get(source, ""),
            part,
            at.tick_ns,
        )
        for part in parts
        for source, at in [part[:2]]
    ]
    numbers = np.arange(record.n_channels)[part.file_channels(first, end - first)]
    positions_m = (record.start_m or 0) + np.arange(first, end) * (record.channel_spacing_m or np.nan)
    has_clock = record.start_ns is not None and record.sample_rate_hz is not None
    return Timeline(path.name, header, numbers, positions_m, has_clock, _Files(first, end - first)), pieces


def _modified_ns(source: Source) -> int | None:
    try:
        return Path(source.path).stat().st_mtime_ns
    except OSError:
        return None


def _alike(probed: Mapping[Source, list[Part] | str], findings: Findings) -> list[Part]:
    """The parts of the fibre that most samples are of. Others are bad or, if small or of another format, strays."""

    def kind(part: Part) -> tuple[int, float, bool]:
        return part.n_channels, round(part.record.start_m or 0, 2), part.record.start_ns is not None

    parts = [part for found in probed.values() if not isinstance(found, str) for part in found]
    sizes = Counter[tuple[int, float, bool]]()
    for part in parts:
        sizes[kind(part)] += part.record.n_samples * part.n_channels
    causes = {source: found for source, found in probed.items() if isinstance(found, str)}
    if not parts:
        findings.bad.update({source.name: cause for source, cause in causes.items()})
        return []
    usual = max(sizes, key=sizes.__getitem__)
    alike = [part for part in parts if kind(part) == usual]
    suffixes, small = {Path(part.source.name).suffix for part in alike}, _STRAY_SHARE * sizes[usual] / len(alike)
    strays = set()
    for part in (part for part in parts if kind(part) != usual):
        (channels, start_m, has_clock), (usual_channels, usual_m, _) = kind(part), usual
        if not has_clock and part.record.n_samples * channels < small:
            strays.add(part.source)
        causes[part.source] = (
            f"it {'states a' if has_clock else 'states no'} start time, unlike most files; give --name-time"
            if (channels, start_m) == (usual_channels, usual_m)
            else f"it has {channels:,} channels from {start_m:g} m, and most files {usual_channels:,} from "
            f"{usual_m:g} m; scan it apart"
        )
    timed = {part.source for part in parts if part.record.start_ns is not None}
    strays |= {source for source in causes if Path(source.name).suffix not in suffixes and source not in timed}
    findings.bad.update({source.name: cause for source, cause in causes.items() if source not in strays})
    if strays:
        findings.note(f"These files are not taken for recordings: {some(sorted(source.name for source in strays))}.")
    return alike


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
