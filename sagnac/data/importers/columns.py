"""Reading a CSV file as spreadsheets save it, with its columns under their standard names."""

import csv
import io
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from sagnac.data.importers.entries import Findings, clean_name
from sagnac.data.importers.walking import read_text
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
