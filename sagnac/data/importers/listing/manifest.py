"""A CSV manifest, which lists files or parts of them, and an event log, whose rows need not name a file."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from sagnac.data import units
from sagnac.data.importers.inputs import Entry, Findings, ImportOptions, Listing, Source, Span, split_named
from sagnac.data.importers.listing.folders import walk
from sagnac.data.importers.tables import Row, read_rows
from sagnac.data.schema import clean_name
from sagnac.data.units import BadCell
from sagnac.errors import SagnacError
from sagnac.tables import unguard

_ROUNDING_NS = 0.51e9
"""A spreadsheet may round a clock time to the second."""
_seconds, _metres = partial(units.measure, unit="s"), partial(units.measure, unit="m")


def list_manifest(path: Path, folder: Path | None, options: ImportOptions, findings: Findings) -> Listing:
    """The rows of `path`. With a `folder`, they are the events in its files; else paths start beside `path`."""
    home = path.parent if folder is None else folder if folder.is_dir() else folder.parent
    if not (entries := read_entries(path, home, options, findings)):
        raise SagnacError(f"{path}: it has a header and no rows; add a row for each file or event")
    if options.label is None and not any(entry.label for entry in entries):
        findings.note(f"{path.name} gives no labels; `bench` needs a label column.")
    sources = list(dict.fromkeys(entry.source for entry in entries if entry.source))
    if sources and (lost := next((entry for entry in entries if entry.source is None), None)):
        raise SagnacError(f"{lost.row}: it names no file, and other rows do; fill in its path")
    if folder is not None or not sources:
        listed = {Path(name).resolve() for source in sources for name in (source.path, source.sagnac_path) if name}
        found = walk(folder or home, options, findings).recordings
        sources += [source for source in found if Path(source.path).resolve() not in listed]
    is_timed = all(entry.time and entry.time.unit == "clock" for entry in entries)
    return Listing(sources, entries, is_event_log=is_timed or (folder is not None and any(e.time for e in entries)))


def read_entries(path: Path, home: Path, options: ImportOptions, findings: Findings) -> list[Entry]:
    """An entry for each row. Its path, if it has one, starts in `home` or beside the table."""
    locate = _locator(home, path.parent)
    entries, faults = [], []
    rows = list(read_rows(path, findings))
    for unit in ("_m", "_s"):
        if odd := units.mark_may_group([cell for _, row in rows for name, cell in row.items() if name.endswith(unit)]):
            raise SagnacError(f"{path}: the point in {odd} could mark thousands or decimals; drop it, or write {odd}0")
    origin_ns = _origin_of_scan([row for _, row in rows if "source" in row], options)
    for line, row in rows:
        try:
            entry = _entry(_placed_by_scan(row, origin_ns, options), locate, options, findings)
            entries.append(entry._replace(row=f"{path.name}, line {line}", runs_on="source" in row))
        except BadCell as fault:
            faults.append(f"{path}, line {line}: {fault}")
    if faults:
        raise SagnacError("\n".join(faults[:20] + [f"and {len(faults) - 20:,} more lines"] * (len(faults) > 20)))
    return entries


def _origins_ns(row: Row, options: ImportOptions) -> list[int]:
    """The clock time from which a row's seconds count, by each end that it gives in both ways."""
    clock = _clock(row, options)
    return [
        _cell(row, f"{end}_time", clock) - round(_cell(row, f"{end}_s", _seconds) * 1e9)
        for end in ("start", "end")
        if f"{end}_time" in row and f"{end}_s" in row
    ]


def _origin_of_scan(rows: list[Row], options: ImportOptions) -> int | None:
    found = []
    for row in rows:
        with suppress(BadCell):  # named when the row is read
            found += _origins_ns(row, options)
    return median_low(found) if found else None


def _placed_by_scan(row: Row, origin_ns: int | None, options: ImportOptions) -> Row:
    """The seconds in a scan's table count from the start of all that was scanned, which may not be what is imported."""
    seconds = {end: _cell(row, f"{end}_s", _seconds) for end in ("start", "end") if f"{end}_s" in row}
    if origin_ns is not None:
        if any(abs(own_ns - origin_ns) > _ROUNDING_NS for own_ns in _origins_ns(row, options)):
            raise BadCell("its seconds and its clock times disagree; correct both, or empty the ones that are wrong")
        times = {f"{end}_time": f"{np.datetime64(origin_ns + round(at * 1e9), 'ns')}Z" for end, at in seconds.items()}
        return {name: cell for name, cell in (row | times).items() if name not in ("start_s", "end_s")}
    if "source" not in row or "start_time" in row:
        return row
    offset_s = _cell(row, "source_start_s", _seconds) or 0
    return row | {"path": unguard(row["source"])} | {f"{end}_s": repr(at - offset_s) for end, at in seconds.items()}


def _entry(row: Row, locate: Callable[[str], Source], options: ImportOptions, findings: Findings) -> Entry:
    split = split_named(row["split"]) if "split" in row else ""
    if split is None:
        raise BadCell(f"split is {row['split']!r}; it must be train, test or empty")
    if split == "train" and not row["split"].casefold().startswith("train"):
        findings.assume("validation rows are training data, from which `bench` draws its own validation set")
    time = _time(row, options, findings)
    if "path" not in row and time is None:
        raise BadCell("it has neither a path nor a start and an end; fill them in, or remove the line")
    written = unguard(row.get("label", "")) if "source" in row else row.get("label", "")
    label = written if options.label is None else clean_name(options.label)
    source = _source(row, locate) if "path" in row else None
    return Entry(source, label, row.get("recording", ""), row.get("day", ""), split, time, _place(row, findings))


def _cell(row: Row, name: str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(row[name]) if name in row else None
    except BadCell as fault:
        raise BadCell(f"{name} is {row[name]!r}; {fault}") from None


def _source(row: Row, locate: Callable[[str], Source]) -> Source:
    if (rate_hz := _cell(row, "sample_rate_hz", partial(units.measure, unit="Hz"))) is not None and rate_hz <= 0:
        raise BadCell(f"sample_rate_hz is {rate_hz:g}; it must be above 0")
    if row.get("sagnac", "").isdecimal():
        row["sagnac_channel"] = row.pop("sagnac")
    return locate(row["path"])._replace(
        sagnac_path=locate(row["sagnac"]).path if "sagnac" in row else None,
        sagnac_channel=_cell(row, "sagnac_channel", units.count),
        sample_rate_hz=rate_hz,
    )


def _span(row: Row, unit: Any, names: tuple[str, str], parse: Callable[[str], Any]) -> Span | None:
    start, end = (_cell(row, name, parse) for name in names)
    if start is not None and end is None and unit in ("s", "clock") and "duration_s" in row:
        duration_s = _cell(row, "duration_s", _seconds)
        end = start + (round(duration_s * 1e9) if unit == "clock" else duration_s)
    if start is None and end is None:
        return None
    if start is None or end is None:
        raise BadCell(f"it needs both {names[0]} and {names[1]}; fill in the other")
    if end < start or (end == start and unit in ("sample", "channel")):
        raise BadCell(f"its end must come after {names[0]}, which is {row[names[0]]!r}")
    return Span(unit, start, end)


def _clock(row: Row, options: ImportOptions) -> Callable[[str], int]:
    undated = "1970-01-01" if options.name_time and not options.names_give_dates else ""
    timezone = _cell(row, "timezone", units.zone_named) or options.timezone
    return partial(units.clock_ns, day=row.get("day") or str(options.date or undated), timezone=timezone)


def _time(row: Row, options: ImportOptions, findings: Findings) -> Span | None:
    clock = _clock(row, options)
    is_clock = units.is_clock(row.get("start", "") + row.get("end", ""))
    span = (
        _span(row, "sample", ("start_sample", "end_sample"), units.count)
        or _span(row, "s", ("start_s", "end_s"), _seconds)
        or _span(row, "clock", ("start_time", "end_time"), clock)
        or _span(row, "clock" if is_clock else "sample", ("start", "end"), clock if is_clock else units.count)
    )
    if span is None:
        return None
    if span.unit == "clock":
        if "timezone" not in row:
            findings.assume(f"clock times that state no zone are in {options.timezone} (--timezone)")
        written = [row[name] for name in ("start_time", "end_time", "start", "end") if name in row]
        if any(re.match(r"[^:]*:\d\d(?![:\d])", text) for text in written):
            if span.end == span.start:
                raise BadCell(f"{written[0]!r} has no seconds, so the event could be anywhere in that minute; add them")
            findings.assume(
                "a time without seconds may be a minute out, so no background is taken within a minute of it"
            )
            return span._replace(doubt_s=60.0)
    elif span.unit == "sample":
        findings.assume("spans in samples count from 0 and leave out their end")
    return span


def _place(row: Row, findings: Findings) -> Span | None:
    if "channel" in row and "start_channel" not in row:
        return Span("channel", channel := _cell(row, "channel", units.count), channel + 1)
    if "channels" in row:
        return Span("channel", *_cell(row, "channels", units.channel_range))
    if "last_channel" in row:
        row["end_channel"] = str(_cell(row, "last_channel", units.count) + 1)
    elif "end_channel" in row:
        findings.assume("channels count from 0, and a range leaves out end_channel (last_channel would include it)")
    channels = _span(row, "channel", ("start_channel", "end_channel"), units.count)
    metres = _span(row, "m", ("start_m", "end_m"), _metres)
    return channels or metres or _span(row, "m", ("position_m", "position_m"), _metres)


def _locator(*homes: Path) -> Callable[[str], Source]:
    """Finds a path as it was typed on any system: with backslashes, a leading slash or another case."""

    @cache
    def names_in(folder: str) -> dict[str, str]:
        return {clean_name(path.name).casefold(): path.name for path in sorted(Path(folder).glob("*"))}

    def follow(home: Path, parts: list[str]) -> Path:
        for part in parts:
            home /= part if (home / part).exists() else names_in(str(home)).get(part.casefold(), part)
        return home

    @cache
    def locate(typed: str) -> Source:
        typed = typed.replace("\\", "/")
        parts = [part for part in typed.split("/") if part not in ("", ".")]
        try:
            direct = homes[0] / Path(typed).expanduser()
            options = (direct,) if direct.exists() else (follow(home, parts) for home in homes)
            found = Path(os.path.normpath(next((path for path in options if path.exists()), homes[0].joinpath(*parts))))
        except (OSError, ValueError, RuntimeError):
            raise BadCell(f"{typed[:80]!r} is not a usable path; check the line") from None
        if found.exists() and (found.is_relative_to(homes[0]) or not Path(typed).is_absolute()):
            return Source(str(found), clean_name(Path(os.path.relpath(found, homes[0])).as_posix()))
        return Source(str(found), typed)

    return locate
