"""Opening a timeline where its samples lie: in the files of a folder, or the segments of a dataset."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from sagnac.data import schema, units
from sagnac.data.importers import reading
from sagnac.data.importers.inputs import Findings, ImportOptions, Source, absolute_path, channel_span, option_of, some
from sagnac.data.importers.listing import list_recordings
from sagnac.data.importers.planning.metadata import STATED, agree, shown
from sagnac.data.importers.planning.tracks import Track, channels_of
from sagnac.data.importers.reading import Part
from sagnac.data.schema import UNKNOWN, DatasetLike, Header
from sagnac.data.timeline import Piece, Samples, Timeline, lay_out
from sagnac.errors import SagnacError

_STRAY_SHARE = 0.05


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
        path = absolute_path(str(record))
        timeline, pieces = _of_files(path, options, findings, settled or {}, {file.resolve() for file in outputs})
    lay_out(timeline, pieces, findings)
    return timeline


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
