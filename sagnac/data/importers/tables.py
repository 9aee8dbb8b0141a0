"""Text files as spreadsheets and scripts save them: tables with named columns, and matrices of samples."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sagnac.data import units
from sagnac.data.importers.inputs import BadFile, Findings, key_of
from sagnac.data.schema import clean_name
from sagnac.data.units import BadCell
from sagnac.errors import SagnacError

MAX_TABLE_BYTES = 256 << 20
MAX_MATRIX_BYTES = 1 << 30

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
_MEANINGS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_SNIFFED_CHARACTERS = 1 << 16
_NUMERIC = re.compile(r"[-+−]?(\.?\d[-+\d.,:/'’eETZ\s]*|nan|inf|infinity)|n/?a|#n/a", re.IGNORECASE)
_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null")
_TIME_COLUMN = re.compile(rf"(?:t|time|times|timestamp|datetime|elapsed|elapsedtime|(?=sec))({units.UNIT})?(utc)?")
_PLACE_COLUMN = re.compile(rf"(?:distance|position|depth)({units.UNIT})?")
_INDEX_COLUMNS = ("", "unnamed0", "index", "idx", "id", "no", "row", "sample", "frame", "channel")

Row = dict[str, str]


def read_text(path: Path) -> str:
    """The text of a list or a manifest."""
    try:
        return _text(path, MAX_TABLE_BYTES)
    except BadFile as cause:
        raise SagnacError(f"{path}: {cause}") from None


def _text(path: Path, most_bytes: int) -> str:
    if path.stat().st_size > most_bytes:
        raise BadFile(f"it is over {most_bytes >> 20:,} MiB, the limit for text; save samples as NPY or HDF5")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    raise BadFile("not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8)")


def kind_of(path: Path) -> str:
    """What a file's start looks like: a table of `labels`, another `table`, a `matrix`, or `other`."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_SNIFFED_CHARACTERS).replace("\0", "")
    found = _find_header(text)
    if found and any(_meaning(cell)[0] == "label" for cell in found[2]):
        return "labels"
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    words = [word for word in re.split(r"[\s,;|\"']+", " ".join(lines[len(lines) // 2 :])) if word]
    is_numeric = 2 * sum(map(_is_numeric, words)) > len(words)
    # `otdr,sagnac` may head either the paths of signals or their samples, and `start,1` is a title.
    is_table = found and (
        not is_numeric or len([cell for cell in found[2] if _meaning(cell)[0][:3] in ("sta", "end")]) > 1
    )
    return "table" if is_table else "matrix" if is_numeric else "other"


def read_rows(path: Path, findings: Findings) -> Iterator[tuple[int, Row]]:
    """The line number and the filled cells of each row. A unit or zone in a column's name is added to its cells."""
    text = read_text(path)
    if (found := _find_header(text)) is None:
        raise SagnacError(
            f"{path}: no row names the columns; a manifest starts with path,label and an event log with "
            "start_time,end_time,label"
        )
    header_line, delimiter, header = found
    names = _standard_names(path, header, findings)
    endings = [_meaning(cell)[1] for cell in header]
    zones = {ending for ending in endings if re.fullmatch(units.ZONE, ending, re.IGNORECASE)}
    if len(zones) > 1:
        raise SagnacError(f"{path}: its columns are in {' and '.join(sorted(zones))}; write all times in one zone")
    lines = io.StringIO(text)
    for line, title in enumerate(islice(lines, header_line), 1):
        cells = dict(zip(names, _split(title[:10_000], delimiter), strict=False))
        starts = [cell for name, cell in cells.items() if name and name.startswith("start")]
        if cells.get("label") and (any(map(_is_numeric, starts)) or re.search(r"\.\w+$", cells.get("path", ""))):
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


def _split(line: str, delimiter: str | None) -> list[str]:
    cells = next(csv.reader([line.rstrip("\n")], delimiter=delimiter or " ", skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_numeric(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def _meaning(header: str) -> tuple[str, str]:
    """A column's standard name, and the zone or the other unit that its header states."""
    if (key := key_of(header)) in _MEANINGS:
        return _MEANINGS[key], ""
    if zone := re.search(units.ZONE, header, re.IGNORECASE):
        name = _MEANINGS.get(key_of(header.replace(zone[0], "")), "")
        return (name, zone[0].upper()) if name in ("start", "end", "start_time", "end_time") else ("", "")
    for stem in (key[:size] for size in range(len(key) - 1, 1, -1) if len(key) < 40):
        if re.fullmatch(units.UNIT, ending := key.removeprefix(stem)):
            for unit in ("s", "m", "Hz"):
                name = _MEANINGS.get(stem + unit.lower(), "")
                if name.endswith(f"_{unit.lower()}") and units.conversion(units.unit_named(ending), unit):
                    return name, ending
    return "", ""


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    """The line, delimiter and cells that name the most columns, among them a file or a start."""
    best, most = None, 0
    for number, line in enumerate(islice(io.StringIO(text), _MOST_TITLE_LINES)):
        for delimiter in _DELIMITERS if re.search("[a-df-z]", line, re.IGNORECASE) else ():
            cells = _split(line[:10_000], delimiter)
            names = {_meaning(cell)[0] for cell in cells} - {""}
            if len(names) > most and any(name == "path" or name.startswith("start") for name in names):
                best, most = (number, delimiter, [clean_name(cell) for cell in cells]), len(names)
    return best


def _standard_names(path: Path, header: list[str], findings: Findings) -> list[str | None]:
    keys, meanings = [key_of(cell) for cell in header], [_meaning(cell)[0] for cell in header]
    chosen = {name: next((key for key in spellings if key in keys), None) for name, spellings in _SPELLINGS.items()}
    names = [name if name and chosen[name] in (key, None) else None for key, name in zip(keys, meanings, strict=True)]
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


def read_matrix(path: Path) -> dict[str, Any]:
    """The samples in a text file, under the name `otdr`, and any column of times, distances or Sagnac samples."""
    lines = enumerate(_text(path, MAX_MATRIX_BYTES).split("\n"), 1)
    rows = {number: line for number, line in lines if line.strip(' \t,;|"\xa0') and not line.lstrip().startswith("%")}
    numbers = [number for number, line in rows.items() if not line.startswith("#") or line.startswith("#N/A")]
    sample = [rows[number] for number in numbers[len(numbers) // 2 :: max(1, len(numbers) // 200)]]
    sample = sample[: 1 + _SNIFFED_CHARACTERS // len(sample[0])] if sample else [""]
    delimiter = _delimiter(sample)
    width = Counter(len(_split(line, delimiter)) for line in sample).most_common(1)[0][0]
    body = next((at for at, number in enumerate(numbers) if _is_samples(_split(rows[number], delimiter), width)), None)
    if body is None:
        raise BadFile("it holds no rows of numbers")
    above = _split(
        ([""] + [line for number, line in rows.items() if number < numbers[body]])[-1].lstrip("# "), delimiter
    )
    header = above if len(above) == width and (width == 1 or any(above[1:])) else None
    data = {number: rows[number] for number in numbers[body:]}
    if header is None and _is_numbered_header([_split(line, delimiter) for line in islice(data.values(), 2)]):
        header = _split(data.pop(numbers[body]), delimiter)
        return _columns(data, delimiter, header, sample) | {
            "#assumed": "a first row that counts evenly names the columns"
        }
    return _columns(
        {n: line for n, line in data.items() if line != rows.get(numbers[body] - 1)}, delimiter, header, sample
    )


def _delimiter(lines: list[str]) -> str | None:
    """None stands for runs of spaces."""
    bare = [re.sub(r'"[^"]*"|\d{4}-\d\d-\d\d[T ][\d:.]+', "x", line).strip() for line in lines]
    for delimiter in ";\t|":
        if 2 * sum(delimiter in line for line in bare) > len(bare):
            return delimiter
    if all(re.search(r"[\dx] +[-+−\dx]", line) and not re.search(r", |,\S*,", line) for line in bare):
        return None
    # In one column with decimal commas, the digits after a comma may start with a zero, and never with a sign.
    is_one_column = all(re.fullmatch(r"[-+−]?\d+(,\d+([eE][-+]?\d+)?)?", line) for line in bare)
    return ";" if is_one_column and any(re.search(r",0\d|^-0,|[eE]", line) for line in bare) else ","


def _is_samples(cells: list[str], width: int) -> bool:
    """Whether a row is one of numbers, and not a title or a header."""
    filled = [cell for cell in cells if cell]
    numeric = sum(map(_is_numeric, filled))
    is_named = bool(cells[0]) and not _is_numeric(cells[0])
    if len(filled) == 1 and (width > 1 or re.search(r"\d[-/:]\d", filled[0])):
        return False
    return 2 * numeric > len(filled) and not (is_named and (len(cells) != width or cells[0][0].isalpha()))


def _is_numbered_header(rows: list[list[str]]) -> bool:
    """pandas names columns 0, 1, 2 and so on, and interrogators name them by distance or time."""
    try:
        first, second = (np.array([units.number(cell) for cell in row[not rows[0][0] :] if cell]) for row in rows)
    except (BadCell, ValueError):
        return False
    if len(first) > 3 and _counts_evenly(first) and not _counts_evenly(second):
        return True
    is_fractional = all(re.search("[.,]", cell) for cell in rows[1][not rows[0][0] :])
    names = rows[0][not rows[0][0] :]
    return names == [*map(str, range(len(names)))] and (
        is_fractional or not rows[0][0] or (len(names) > 2 and not _counts_evenly(second))
    )


def _counts_evenly(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(steps) > 1 and bool((steps > 0).all() and np.isclose(steps, np.median(steps), 0.2, 0).mean() >= 0.9)


def _columns(
    rows: dict[int, str], delimiter: str | None, header: list[str] | None, sample: list[str]
) -> dict[str, Any]:
    cells = [cell for line in sample for cell in _split(line, delimiter)]
    has_clock = ":" in cells[0]
    cells = [cell for cell in cells if cell and ":" not in cell]
    for mark in "," if delimiter == "," else ",.":
        if odd := units.mark_may_group(cells, mark):
            raise BadFile(f"the mark in {odd} could be for thousands or decimals; save it without thousands separators")
    has_decimal_comma = any(re.fullmatch(r"[^.,]*,(?!\d{3}$)[^.,]*|[-+]?0,\d+", cell) for cell in cells)
    clocks = [_split(line, delimiter)[0] for line in rows.values()] if has_clock else []
    matrix = _numbers(rows, delimiter, has_decimal_comma and delimiter != ",", has_clock)
    keys = [key_of(name) for name in header] if header and len(header) == matrix.shape[1] else ["?"] * matrix.shape[1]
    values: dict[str, Any] = {"time": _clock_times(clocks)} if has_clock else {}
    channels: list[int] = []
    for column, key in enumerate(keys):
        numbers = matrix[:, column]
        if (has_clock and column == 0) or (
            key in ("", "?") and np.isnan(numbers).all() and column in (0, len(keys) - 1)
        ):
            continue
        if _MEANINGS.get(key) == "label":
            raise BadFile(f"its column {key} is not a channel; remove it, and list the labels in a manifest")
        if key == "sagnac" and len(keys) > 1:
            values["sagnac"] = numbers
        elif found := _TIME_COLUMN.fullmatch(key) or _PLACE_COLUMN.fullmatch(key):
            name = "time" if found.re is _TIME_COLUMN else "distance"
            values |= {name: numbers, "time_axis": int(name == "distance")}
            values |= {f"{name}/units": units.unit_named(found[1])} if found[1] else {}
        elif key in _INDEX_COLUMNS and len(keys) > 1 and (np.diff(numbers) > 0).all():
            values |= {"time_axis": int(key == "channel")} if key in ("sample", "frame", "channel") else {}
        elif (
            key == "?" and not channels and len(keys) > column + 1 and len(matrix) > 5 and _is_axis(matrix[:, column:])
        ):
            values["#assumed"] = "a first column that counts evenly is an axis, and not a channel"
            values |= {"time": numbers} if len(matrix) > len(keys) else {}
        else:
            channels.append(column)
    samples = matrix[:, channels]
    is_whole = np.array_equal(samples, samples.round()) and np.abs(samples).max(initial=0) < 2**31
    return values | {"otdr": samples.astype(np.int32) if is_whole else samples}


def _is_axis(columns: np.ndarray) -> bool:
    return _counts_evenly(columns[:, 0]) and not _counts_evenly(columns[:, -1])


def _numbers(rows: dict[int, str], delimiter: str | None, has_decimal_comma: bool, has_clock: bool) -> np.ndarray:
    """NumPy reads a plain matrix. Any other is read a cell at a time, so that a fault has its line."""
    lines = [line.replace(",", ".") for line in rows.values()] if has_decimal_comma else list(rows.values())
    with suppress(ValueError):
        skipped: Any = {0: lambda _: 0} if has_clock else None
        return np.loadtxt(lines, delimiter=delimiter, quotechar='"', comments=None, ndmin=2, converters=skipped)
    width = Counter(len(_split(line, delimiter)) for line in rows.values()).most_common(1)[0][0]
    matrix = np.full((len(rows), width), np.nan)
    for index, (number, line) in enumerate(rows.items()):
        cells = _split(line, delimiter)
        if len(cells) < width or any(cells[width:]):
            cause = "it may be truncated" if index == len(rows) - 1 else "mend or remove that line"
            raise BadFile(f"line {number} has {len(cells)} values, and most lines have {width}; {cause}")
        for column, cell in islice(enumerate(cells), has_clock, width):
            try:
                if cell.casefold() not in _MISSING:
                    plain = cell.replace(",", ".") if has_decimal_comma and "." not in cell else cell
                    matrix[index, column] = float(cell) if re.fullmatch(r"(?i)[-+]?inf", cell) else units.number(plain)
            except BadCell as fault:
                raise BadFile(f"line {number} holds {cell[:40]!r}; {fault}") from None
    return matrix


def _clock_times(cells: list[str]) -> np.ndarray:
    """A column of clock times. They are UTC unless they state their own."""
    cells = [re.sub(r"(:\d\d),(\d)", r"\1.\2", cell) for cell in cells]
    try:
        if re.fullmatch(r"\d+:\d\d:[\d.]+", cells[0]):
            return pd.to_timedelta(cells).to_numpy()
        with suppress(ValueError):
            return pd.to_datetime(cells, format="ISO8601", utc=True).tz_localize(None).to_numpy()
        return np.array([units.clock_ns(cell) for cell in cells], "datetime64[ns]")
    except (BadCell, ValueError) as fault:
        raise BadFile(f"its times, such as {cells[0]!r}, cannot be read: {fault}") from None
