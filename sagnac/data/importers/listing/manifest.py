"""A CSV manifest, which lists files or parts of them, and an event log, whose rows need not name a file."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from sagnac.data.importers.inputs import Entry, Findings, ImportOptions, Listing, Source, Span, clean_name, split_named
from sagnac.data.importers.listing import tables
from sagnac.data.importers.listing.folders import walk
from sagnac.data.importers.listing.tables import BadCell, Row, read_rows
from sagnac.errors import SagnacError


def list_manifest(path: Path, folder: Path | None, options: ImportOptions, findings: Findings) -> Listing:
    """The rows of `path`. With a `folder`, they are the events in its files; else paths start beside `path`."""
    home = path.parent if folder is None else folder if folder.is_dir() else folder.parent
    locate = _locator(home, path.parent)
    entries, faults = [], []
    rows = list(read_rows(path, findings))
    for unit in ("_m", "_s"):
        if odd := tables.point_may_group(
            [cell for _, row in rows for name, cell in row.items() if name.endswith(unit)]
        ):
            raise SagnacError(f"{path}: the point in {odd} could mark thousands or decimals; drop it, or write {odd}0")
    if rows and options.label is None and not any("label" in row for _, row in rows):
        findings.note(f"{path.name} gives no labels; `bench` needs a label column.")
    for line, row in rows:
        try:
            entries.append(_entry(row, locate, options, findings)._replace(row=f"{path.name}, line {line}"))
        except BadCell as fault:
            faults.append(f"{path}, line {line}: {fault}")
    if faults:
        raise SagnacError("\n".join(faults[:20] + [f"and {len(faults) - 20:,} more lines"] * (len(faults) > 20)))
    if not entries:
        raise SagnacError(f"{path}: it has a header and no rows; add a row for each file or event")
    sources = list(dict.fromkeys(entry.source for entry in entries if entry.source))
    if sources and (lost := next((entry for entry in entries if entry.source is None), None)):
        raise SagnacError(f"{lost.row}: it names no file, and other rows do; fill in its path")
    if folder is not None or not sources:
        listed = {name for source in sources for name in (source.path, source.sagnac_path)}
        sources += [source for source in walk(folder or home, findings).recordings if source.path not in listed]
    is_timed = all(entry.time and entry.time.unit == "clock" for entry in entries)
    return Listing(sources, entries, is_event_log=is_timed or (folder is not None and any(e.time for e in entries)))


def _entry(row: Row, locate: Callable[[str], Source], options: ImportOptions, findings: Findings) -> Entry:
    split = split_named(row["split"]) if "split" in row else ""
    if split is None:
        raise BadCell(f"split is {row['split']!r}; it must be train, test or empty")
    if split == "train" and not row["split"].casefold().startswith("train"):
        findings.assume("validation rows are training data, from which `bench` draws its own validation set")
    time = _time(row, options.timezone, findings)
    if "path" not in row and time is None:
        raise BadCell("it has neither a path nor a start and an end; fill them in, or remove the line")
    label = clean_name(options.label) if options.label is not None else row.get("label", "")
    source = _source(row, locate) if "path" in row else None
    return Entry(source, label, row.get("recording", ""), row.get("day", ""), split, time, _place(row, findings))


def _cell(row: Row, name: str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(row[name]) if name in row else None
    except BadCell as fault:
        raise BadCell(f"{name} is {row[name]!r}; {fault}") from None


def _source(row: Row, locate: Callable[[str], Source]) -> Source:
    if (rate_hz := _cell(row, "sample_rate_hz", tables.number)) is not None and rate_hz <= 0:
        raise BadCell(f"sample_rate_hz is {rate_hz:g}; it must be above 0")
    if row.get("sagnac", "").isdecimal():
        row["sagnac_channel"] = row.pop("sagnac")
    return locate(row["path"])._replace(
        sagnac_path=locate(row["sagnac"]).path if "sagnac" in row else None,
        sagnac_channel=_cell(row, "sagnac_channel", tables.count),
        sample_rate_hz=rate_hz,
    )


def _span(row: Row, unit: Any, names: tuple[str, str], parse: Callable[[str], Any]) -> Span | None:
    start, end = (_cell(row, name, parse) for name in names)
    if start is not None and end is None and unit in ("s", "clock") and "duration_s" in row:
        duration_s = _cell(row, "duration_s", tables.number)
        end = start + (round(duration_s * 1e9) if unit == "clock" else duration_s)
    if start is None and end is None:
        return None
    if start is None or end is None:
        raise BadCell(f"it needs both {names[0]} and {names[1]}; fill in the other")
    if end < start or (end == start and unit in ("sample", "channel")):
        raise BadCell(f"its end must come after {names[0]}, which is {row[names[0]]!r}")
    return Span(unit, start, end)


def _time(row: Row, timezone: str, findings: Findings) -> Span | None:
    def clock(text: str) -> int:
        return tables.clock_ns(text, row.get("day", ""), timezone)

    is_clock = tables.is_clock(row.get("start", "") + row.get("end", ""))
    span = (
        _span(row, "sample", ("start_sample", "end_sample"), tables.count)
        or _span(row, "s", ("start_s", "end_s"), tables.number)
        or _span(row, "clock", ("start_time", "end_time"), clock)
        or _span(row, "clock" if is_clock else "sample", ("start", "end"), clock if is_clock else tables.count)
    )
    if span is None:
        return None
    if span.unit == "clock":
        findings.assume(f"clock times that state no zone are in {timezone} (--timezone)")
    elif span.unit == "sample":
        findings.assume("spans in samples count from 0 and leave out their end")
    return span


def _place(row: Row, findings: Findings) -> Span | None:
    if "channel" in row and "start_channel" not in row:
        return Span("channel", channel := _cell(row, "channel", tables.count), channel + 1)
    if "channels" in row:
        return Span("channel", *_cell(row, "channels", tables.channel_range))
    if "last_channel" in row:
        row["end_channel"] = str(_cell(row, "last_channel", tables.count) + 1)
    elif "end_channel" in row:
        findings.assume("channels count from 0, and a range leaves out end_channel (last_channel would include it)")
    channels = _span(row, "channel", ("start_channel", "end_channel"), tables.count)
    metres = _span(row, "m", ("start_m", "end_m"), tables.number)
    return channels or metres or _span(row, "m", ("position_m", "position_m"), tables.number)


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
        is_within = found.is_relative_to(homes[0]) and found.exists()
        return Source(str(found), clean_name(found.relative_to(homes[0]).as_posix()) if is_within else typed)

    return locate
