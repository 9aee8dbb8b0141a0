"""Manifests and logs as spreadsheets and scripts save them, and telling them from other text files."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from sagnac.data import units
from sagnac.data.importers.inputs import BadFile, Findings, key_of
from sagnac.data.schema import clean_name
from sagnac.errors import SagnacError

MAX_TABLE_BYTES = 256 << 20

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
    "start_s": ("starts", "starttimes"),
    "end_s": ("ends", "stops", "endtimes"),
    "start_time": ("starttime", "timestart"),
    "end_time": ("endtime", "stoptime", "timeend"),
    "timezone": ("timezone", "tz", "utcoffset"),
    "duration_s": ("durations",),
    "start_channel": ("startchannel", "channelstart", "firstchannel"),
    "end_channel": ("endchannel", "stopchannel", "channelend", "channelstop"),
    "last_channel": ("lastchannel",),
    "channels": ("channels", "channelrange"),
    "channel": ("channel",),
    "position_m": ("positionm", "distancem"),
    "start_m": ("startm", "fromm", "distancestart", "startdistance", "startdistancem", "distancestartm"),
    "end_m": ("endm", "stopm", "tom", "distanceend", "enddistance", "enddistancem", "distanceendm"),
    "sagnac": ("sagnac", "sagnacpath", "sagnacfile"),
    "sagnac_channel": ("sagnacchannel",),
    "sample_rate_hz": ("sampleratehz", "samplerate", "fs", "fshz"),
}
MEANINGS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_SCAN_COLUMNS = {"source": "source", "sourcestarts": "source_start_s"}
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
SNIFFED_CHARACTERS = 1 << 16
_NUMERIC = re.compile(r"[-+−]?(\.?\d[-+\d.,:/'’eETZ\s]*|nan|inf|infinity)|n/?a|#n/a", re.IGNORECASE)

Row = dict[str, str]


def read_text(path: Path) -> str:
    """The text of a list or a manifest."""
    try:
        return limited_text(path, MAX_TABLE_BYTES)
    except BadFile as cause:
        raise SagnacError(f"{path}: {cause}") from None


def limited_text(path: Path, most_bytes: int) -> str:
    if path.stat().st_size > most_bytes:
        raise BadFile(f"it is over {most_bytes >> 20:,} MiB, the limit for text; save samples as NPY or HDF5")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    raise BadFile("not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8)")


def kind_of(path: Path) -> str:
    """What a file's start looks like: a table of `labels`, another `table`, a `matrix`, or `other`."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(SNIFFED_CHARACTERS).replace("\0", "")
    found = _find_header(text)
    if found and any(_meaning(cell)[0] == "label" for cell in found[2]):
        return "labels"
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    words = [word for word in re.split(r"[\s,;|\"']+", " ".join(lines[len(lines) // 2 :])) if word]
    is_numbers = 2 * sum(map(is_numeric, words)) > len(words)
    # `otdr,sagnac` may head either the paths of signals or their samples, and `start,1` is a title.
    named = [cell for cell in found[2] if _meaning(cell)[0] and key_of(cell) not in ("otdr", "sagnac")] if found else []
    is_table = found and (not is_numbers or len(named) > 1)
    return "table" if is_table else "matrix" if is_numbers else "other"


def read_rows(path: Path, findings: Findings) -> Iterator[tuple[int, Row]]:
    """The line number and the filled cells of each row. A unit or zone in a column's name is added to its cells."""
    if not (text := read_text(path)).strip():
        raise SagnacError(f"{path}: it is empty; save it again")
    if (found := _find_header(text)) is None:
        raise SagnacError(
            f"{path}: no row names the columns; a manifest starts with path,label and an event log with "
            "start_time,end_time,label, and a matrix of samples holds plain numbers"
        )
    header_line, delimiter, header = found
    names = _standard_names(path, header, findings)
    endings = [_meaning(cell)[1] for cell in header]
    zones = {ending for ending in endings if re.fullmatch(units.ZONE, ending, re.IGNORECASE)}
    if len(zones) > 1:
        raise SagnacError(f"{path}: its columns are in {' and '.join(sorted(zones))}; write all times in one zone")
    lines = io.StringIO(text)
    for line, title in enumerate(islice(lines, header_line), 1):
        cells = dict(zip(names, split_cells(title[:10_000], delimiter), strict=False))
        starts = [cell for name, cell in cells.items() if name and name.startswith("start")]
        if cells.get("label") and (any(map(is_numeric, starts)) or re.search(r"\.\w+$", cells.get("path", ""))):
            raise SagnacError(f"{path}, line {line}: it is a row above the header; move the header to the top")
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), header_line + 1
    try:
        for written in islice(reader, 1, None):
            first, line, row = line + 1, header_line + reader.line_num, [clean_name(cell) for cell in written]
            swallowed = (rest for cell in row for rest in cell.split("\n")[1:])
            if any(
                rest.count(delimiter) >= max(1, min(2, len(header) - 2)) and re.search(r"\d", rest)
                for rest in swallowed
            ):
                raise SagnacError(f"{path}, line {first}: a quote opens here and takes in later rows; close it")
            if not any(row) or row == header or re.match(r"# (?!\d+$)", row[0]):
                continue
            if any(row[len(header) :]):
                raise SagnacError(
                    f"{path}, line {line}: it has more cells than the header; quote cells that hold {delimiter!r}"
                )
            filled = {
                name: f"{cell} {ending}" if ending and ending not in zones and cell[-1].isdigit() else cell
                for name, cell, ending in zip(names, row, endings, strict=False)
                if name and cell
            }
            yield line, dict.fromkeys(["timezone"] * len(zones), min(zones, default="")) | filled
    except csv.Error as error:
        raise SagnacError(f"{path}, line {line + 1}: {error}; check its quotes") from None


def split_cells(line: str, delimiter: str | None) -> list[str]:
    cells = next(csv.reader([line.rstrip("\n")], delimiter=delimiter or " ", skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_numeric(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def _meaning(header: str) -> tuple[str, str]:
    """A column's standard name, and the zone or the other unit that its header states."""
    if (key := key_of(header)) in MEANINGS:
        return MEANINGS[key], ""
    if zone := re.search(units.ZONE, header, re.IGNORECASE):
        name = MEANINGS.get(key_of(header.replace(zone[0], "")), "")
        return (name, zone[0].upper()) if name in ("start", "end", "start_time", "end_time") else ("", "")
    for stem in (key[:size] for size in range(len(key) - 1, 1, -1) if len(key) < 40):
        if re.fullmatch(units.UNIT, ending := key.removeprefix(stem)):
            for unit in ("s", "m", "Hz"):
                name = MEANINGS.get(stem + unit.lower(), "")
                if name.endswith(f"_{unit.lower()}") and units.conversion(units.unit_named(ending), unit):
                    return name, ending
    return "", ""


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    """The line, delimiter and cells that name the most columns, among them a file or a start."""
    best, most = None, 0
    for number, line in enumerate(islice(io.StringIO(text), _MOST_TITLE_LINES)):
        for delimiter in _DELIMITERS if re.search("[a-df-z]", line, re.IGNORECASE) else ():
            cells = split_cells(line[:10_000], delimiter)
            names = {_meaning(cell)[0] for cell in cells} - {""}
            if len(names) > most and any(name == "path" or name.startswith("start") for name in names):
                best, most = (number, delimiter, [clean_name(cell) for cell in cells]), len(names)
    return best


def _standard_names(path: Path, header: list[str], findings: Findings) -> list[str | None]:
    keys, meanings = [key_of(cell) for cell in header], [_meaning(cell)[0] for cell in header]
    chosen = {name: next((key for key in spellings if key in keys), None) for name, spellings in _SPELLINGS.items()}
    names = [name if name and chosen[name] in (key, None) else None for key, name in zip(keys, meanings, strict=True)]
    if _SCAN_COLUMNS.keys() <= set(keys):  # the rest of a scan's columns describe its alarms
        return [_SCAN_COLUMNS.get(key, name) for key, name in zip(keys, names, strict=True)]
    for cell, key, name, meaning in zip(header, keys, names, meanings, strict=True):
        if name and names.count(name) > 1:
            raise SagnacError(f"{path}: two columns give the {name}; remove one, such as {cell}")
        unused = {key_of(standard): standard for standard in _SPELLINGS if standard not in names}
        # Ignoring a misspelt `recording` or `split` would put one take on both sides of a split.
        if not meaning and (near := get_close_matches(key, unused, n=1, cutoff=0.8)):
            raise SagnacError(f"{path}: no column is called {cell}; rename it to {unused[near[0]]}, or remove it")
    if ignored := [cell for cell, name in zip(header, names, strict=True) if cell and not name]:
        findings.note(f"These columns of {path.name} are not used: {', '.join(ignored)}.")
    return names
