"""CSV tables as spreadsheets save them, and numbers and clock times as people type them."""

import csv
import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import pandas as pd

from sagnac.data.importers.inputs import Findings, clean_name
from sagnac.errors import SagnacError

# A header is compared without its case, spaces and punctuation. Of two that mean the same, the earlier here wins.
_SPELLINGS = {
    "path": ("path", "filepath", "file", "filename", "otdr", "otdrpath", "otdrfile"),
    "label": ("label", "class", "classname", "labels", "eventtype", "eventclass", "category", "type", "event"),
    "recording": ("recording", "recordingid", "take"),
    "day": ("day", "date"),
    "split": ("split", "subset", "set"),
    "start": ("start", "begin", "from"),
    "end": ("end", "stop", "to"),
    "start_sample": ("startsample", "samplestart"),
    "end_sample": ("endsample", "stopsample", "sampleend"),
    "start_s": ("starts", "startsec", "startseconds", "starttimes"),
    "end_s": ("ends", "stops", "endsec", "endseconds", "endtimes"),
    "start_time": ("starttime", "timestart", "startutc", "starttimeutc"),
    "end_time": ("endtime", "stoptime", "timeend", "endutc", "endtimeutc"),
    "duration_s": ("durations", "durationsec", "durationseconds"),
    "start_channel": ("startchannel", "channelstart", "firstchannel"),
    "end_channel": ("endchannel", "stopchannel", "channelend", "channelstop"),
    "last_channel": ("lastchannel",),
    "channels": ("channels", "channelrange"),
    "channel": ("channel",),
    "position_m": ("positionm", "distancem"),
    "start_m": ("startm", "fromm", "distancestart", "startdistance", "startdistancem"),
    "end_m": ("endm", "stopm", "tom", "distanceend", "enddistance", "enddistancem"),
    "sagnac": ("sagnac", "sagnacpath", "sagnacfile"),
    "sagnac_channel": ("sagnacchannel",),
    "sample_rate_hz": ("sampleratehz", "samplerate", "fs"),
}
_MEANINGS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50

Row = dict[str, str]
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?P<mark>[.,'\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_MONTH_BY_NAME = re.compile(r"(\d{1,2}[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d{1,2},? )\d{4},? +\d{1,2}:\d\d.*")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}[T _]+\d{1,2}:\d\d.*|\d{8}T\d{6}.*")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}),?[T ]+(\d{1,2}:\d\d.*)")
_ISO_FORM = "write it as 2024-02-01 14:23:40"


def has_header(path: Path) -> bool:
    """Whether a CSV file that nobody named is a manifest or an event log that gives labels."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        found = _find_header(file.read(1 << 16))
    return found is not None and any(_MEANINGS.get(_key(cell)) == "label" for cell in found[2])


def read_rows(path: Path, findings: Findings) -> Iterator[tuple[int, Row]]:
    """The line number and the filled cells of each row."""
    text = read_text(path)
    if (found := _find_header(text)) is None:
        raise SagnacError(
            f"{path}: no row names the columns; a manifest starts with path,label and an event log with "
            "start_time,end_time,label"
        )
    skipped, delimiter, header = found
    names = _standard_names(path, header, findings)
    reader = csv.reader(islice(io.StringIO(text), skipped + 1, None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            line = skipped + 1 + reader.line_num
            cells = [clean_name(cell) for cell in cells]
            if not any(cells) or cells == header or cells[0].startswith("# "):
                continue
            if any(cells[len(header) :]):
                raise SagnacError(
                    f"{path}, line {line}: it has more cells than the header; quote cells that hold {delimiter!r}"
                )
            yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
    except csv.Error as error:
        raise SagnacError(f"{path}, line {skipped + 1 + reader.line_num}: {error}; check its quotes") from None


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    """The line, delimiter and cells that name the most columns, among them a file or a start."""
    best, most = None, 0
    for number, line in enumerate(islice(io.StringIO(text), _MOST_TITLE_LINES)):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000].rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])
            names = {_MEANINGS.get(_key(cell), "") for cell in cells} - {""}
            if len(names) > most and any(name == "path" or name.startswith("start") for name in names):
                best, most = (number, delimiter, [clean_name(cell) for cell in cells]), len(names)
    return best


def _standard_names(path: Path, header: list[str], findings: Findings) -> list[str | None]:
    keys = [_key(cell) for cell in header]
    chosen = {name: next((key for key in spellings if key in keys), None) for name, spellings in _SPELLINGS.items()}
    names = [name if (name := _MEANINGS.get(key)) and chosen[name] == key else None for key in keys]
    for cell, key, name in zip(header, keys, names, strict=True):
        if name and names.count(name) > 1:
            raise SagnacError(f"{path}: two columns are named {cell}; remove one")
        unused = {_key(standard): standard for standard in _SPELLINGS if standard not in names}
        # Ignoring a misspelt `recording` or `split` would put one take on both sides of a split.
        if key not in _MEANINGS and (near := get_close_matches(key, unused, n=1, cutoff=0.8)):
            raise SagnacError(f"{path}: no column is called {cell}; rename it to {unused[near[0]]}, or remove it")
    if ignored := [cell for cell, name in zip(header, names, strict=True) if cell and not name]:
        findings.note(f"These columns of {path.name} are not used: {', '.join(ignored)}.")
    return names


def read_text(path: Path, most_bytes: int = 256 << 20) -> str:
    """The text of a list or a manifest."""
    if path.stat().st_size > most_bytes:
        raise SagnacError(
            f"{path}: too large for a list of files (the limit is {most_bytes >> 20} MiB); check the path"
        )
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SagnacError(f"{path}: not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8)") from None


class BadCell(Exception):
    """What is wrong with a cell, and the remedy."""


def number(text: str) -> float:
    """A finite number, with a decimal point or a decimal comma."""
    text = text.replace("−", "-")
    if "," in text and _GROUPED.fullmatch(text):
        raise BadCell("its comma could mark thousands or decimals; write it with a decimal point or without the comma")
    if (found := _WITH_THOUSANDS.fullmatch(text)) and not _GROUPED.fullmatch(text):
        text = text.replace(found["mark"], "")
    with suppress(ValueError):
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    raise BadCell("it must be a plain number")


def point_may_group(numbers: list[str]) -> str | None:
    """A number such as 1.500 beside whole numbers such as 500, when nothing shows that the point is a decimal one."""
    pointed = [text for text in numbers if "." in text and "," not in text]
    return pointed[0] if 0 < len(pointed) < len(numbers) and all(map(_GROUPED.fullmatch, pointed)) else None


def count(text: str) -> int:
    """A sample or channel number."""
    if _GROUPED.fullmatch(text):
        raise BadCell("it must be a whole number, written without a thousands separator")
    if (value := number(text)) < 0 or not value.is_integer():
        raise BadCell("it must be a whole number from 0; for seconds or metres, end the column's name in _s or _m")
    return int(value)


def channel_range(text: str) -> tuple[int, int]:
    """`10:22` as in Python, or `10-21` as in prose: both are twelve channels."""
    if (found := re.fullmatch(r"(\d+) *([:–-]) *(\d+)", text)) is None:
        raise BadCell("it must be a range, such as 10-21 or 10:22 for the same twelve channels")
    return int(found[1]), int(found[3]) + (found[2] != ":")


def is_clock(text: str) -> bool:
    return ":" in text or _YEAR_FIRST.fullmatch(text) is not None


def clock_ns(text: str, day: str, timezone: str) -> int:
    """Nanoseconds since 1970, UTC. A time of day takes its date from `day`, and one without a zone is in `timezone`."""
    text = re.sub(r"(:\d\d),(\d)", r"\1.\2", text)
    if re.match(r"\d{1,2}:\d\d", text):
        text = f"{day} {text}"
    if found := _YEAR_LAST.fullmatch(text):
        first, separator, second, year, time = found.groups()
        is_day_first = separator == "." or int(first) > 12
        if not is_day_first and int(second) <= 12 and int(first) != int(second):
            raise BadCell(f"either number could be the month; {_ISO_FORM}")
        text = f"{year}-{second}-{first} {time}" if is_day_first else f"{year}-{first}-{second} {time}"
    if not (_YEAR_FIRST.fullmatch(text) or _MONTH_BY_NAME.fullmatch(text)):
        raise BadCell(f"a clock time needs a date and a time; {_ISO_FORM}, or use start_s or start_sample")
    if re.search(r"(UTC|GMT) ?[+-]", text):  # date parsers read UTC+8 as eight hours behind
        text = re.sub(r" ?(UTC|GMT) ?([+-])(\d\d?):?(\d\d)?$", lambda m: f"{m[2]}{m[3]:0>2}:{m[4] or '00'}", text)
    try:
        stamp = pd.Timestamp(text.replace("_", " "))
        return int((stamp if stamp.tzinfo else stamp.tz_localize(timezone)).as_unit("ns").value)
    except ValueError:
        raise BadCell(f"it is not one moment in {timezone}; {_ISO_FORM}, with its offset if clocks changed") from None
