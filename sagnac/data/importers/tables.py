"""Text files as spreadsheets and scripts save them: tables with named columns, and matrices of samples."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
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
_AXIS_COLUMN = re.compile(
    r"(?:t|times?|timestamp|elapsed(?:time)?|(?=sec)|(?P<distance>distance|position|depth))" rf"(?P<unit>{units.UNIT})?"
)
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
    named = [cell for cell in found[2] if _meaning(cell)[0] and key_of(cell) not in ("otdr", "sagnac")] if found else []
    is_table = found and (not is_numeric or len(named) > 1)
    return "table" if is_table else "matrix" if is_numeric else "other"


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
    numbered = enumerate(_text(path, MAX_MATRIX_BYTES).split("\n"), 1)
    lines = {number: line for number, line in numbered if line.strip(' \t,;|"\xa0')}
    rows = {number: line for number, line in lines.items() if not re.match(r"%|#(?![A-Z/0]+[!?,;\t])", line)}
    sample = list(rows.values())[len(rows) // 2 :: max(1, len(rows) // 200)] or [""]
    sample = sample[: 1 + _SNIFFED_CHARACTERS // (1 + len(sample[0]))]
    delimiter = _delimiter(sample)
    split = partial(_split, delimiter=delimiter)
    width = Counter(len(split(line)) for line in sample).most_common(1)[0][0]
    if (first := next((number for number, line in rows.items() if _is_samples(split(line), width)), None)) is None:
        raise BadFile("it holds no rows of numbers")
    above = [line for number, line in lines.items() if number < first]
    rows = {number: line for number, line in rows.items() if number >= first and line not in above}
    heads = [
        cells
        for line in above[-2:]
        if len(cells := split(line.lstrip("#% "))) == width and (width == 1 or any(cells[1:]))
    ]
    assumed = []
    if not heads and _is_numbered_header([split(line) for line in islice(rows.values(), 2)]):
        heads, assumed = [split(rows.pop(first))], ["a first row that counts evenly names the columns"]
    keys = [key_of(cell) for cell in heads[-1]] if heads else ["?"] * width
    if len(heads) == 2 and any(_AXIS_COLUMN.fullmatch(key_of(cell)) for cell in heads[0]):  # a row of units follows
        named = zip(map(key_of, heads[0]), keys, strict=True)
        keys = [name + unit if _AXIS_COLUMN.fullmatch(name + unit) else name for name, unit in named]
    sampled = [cells for line in sample if len(cells := split(line)) == width]
    return _columns(rows, delimiter, keys, sampled, assumed)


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
    if len(filled) < 2 and (width > 1 or re.search(r"\d[-/:]\d", "".join(filled))):
        return False
    is_named = bool(cells[0]) and not _is_numeric(cells[0]) and not cells[0].startswith("#")
    is_title = is_named and (
        len(cells) != width or _AXIS_COLUMN.fullmatch(key := key_of(cells[0])) or key in _INDEX_COLUMNS
    )
    return 2 * sum(map(_is_numeric, filled)) >= len(filled) + is_named and not is_title


def _is_numbered_header(rows: list[list[str]]) -> bool:
    """pandas names columns 0, 1, 2 and so on, and interrogators name them by distance or time."""
    has_index = not rows[0][0]
    try:
        names, cells = (row[has_index:] for row in rows)
        first, second = (np.array([units.number(cell) for cell in row if cell]) for row in (names, cells))
    except (BadCell, ValueError):
        return False
    is_pandas = names == [*map(str, range(len(names)))]
    if is_pandas and (has_index or all(re.search("[.,]", cell) for cell in cells)):
        return True
    return (is_pandas or len(first) > 5) and _counts_evenly(first) and not _counts_evenly(second)


def _counts_evenly(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(steps) > 1 and bool((steps > 0).all() and np.isclose(steps, np.median(steps), 0.2, 0).mean() >= 0.9)


def _columns(
    rows: dict[int, str], delimiter: str | None, keys: list[str], sampled: list[list[str]], assumed: list[str]
) -> dict[str, Any]:
    """Each column as a channel, an axis or the Sagnac signal, by its name in `keys` or by its `sampled` cells."""
    if labels := [key for key in keys if _MEANINGS.get(key) == "label"]:
        raise BadFile(f"its column {labels[0]} is not a channel; remove it, and list the labels in a manifest")
    columns = list(zip(*sampled, strict=True))
    clocks = [at for at, cells in enumerate(columns) if 2 * sum(":" in cell for cell in cells) > len(cells)]
    words = [at for at, cells in enumerate(columns) if keys[at] != "?" and at not in clocks and _is_text(cells)]
    cells = [cell for at, column in enumerate(columns) if at not in clocks + words for cell in column if cell]
    if not clocks + words and not re.search("[.,]", "".join(cells)):  # whole numbers: is any other row marked?
        marked = (line for line in rows.values() if "." in line or '"' in line or (delimiter != "," and "," in line))
        cells += [cell for line in islice(marked, 200) for cell in _split(line, delimiter) if cell]
    for mark in "," if delimiter == "," else ",.":
        if odd := units.mark_may_group(cells, mark):
            raise BadFile(f"the mark in {odd} could be for thousands or decimals; save it without thousands separators")
    has_decimal_comma = any(re.fullmatch(r"[^.,]*,(?!\d{3}$)[^.,]*|[-+]?0,\d+", cell) for cell in cells)
    matrix = _numbers(rows, delimiter, len(keys), has_decimal_comma and delimiter != ",", {*clocks, *words})
    values: dict[str, Any] = {
        "#note": f"Columns of text ({', '.join(keys[at] for at in words)}) are not used in" * bool(words)
    }
    if clocks:
        values["time"] = _clock_times([_split(line, delimiter)[clocks[0]] for line in rows.values()])
    is_padding = [
        key in ("", "?") and at in (0, len(keys) - 1) and np.isnan(matrix[:, at]).all() for at, key in enumerate(keys)
    ]
    used = [at for at in range(len(keys)) if at not in clocks + words and not is_padding[at]]
    channels: list[int] = []
    for at in used:
        key, numbers = keys[at], matrix[:, at]
        if at == used[-1] and not channels:
            channels.append(at)
        elif key == "sagnac":
            values["sagnac"] = numbers
        elif found := _AXIS_COLUMN.fullmatch(key):
            name = "distance" if found["distance"] else "time"
            values |= {name: numbers, f"{name}/units": units.unit_named(found["unit"] or "")}
            values["time_axis"] = int(name == "distance")
        elif key in _INDEX_COLUMNS and (np.diff(numbers) > 0).all():
            values |= {"time_axis": int(key == "channel")} if key in ("sample", "frame", "channel") else {}
        elif not channels and len(matrix) > 5 and _counts_evenly(numbers) and not _counts_evenly(matrix[:, used[-1]]):
            assumed.append("a first column that counts evenly is an axis, and not a channel")
            values = ({"time": numbers} if len(matrix) > len(keys) else {}) | values
        else:
            channels.append(at)
    numbered = [re.fullmatch(r"([^\W\d]+)(\d+)", keys[at]) for at in channels]
    if all(numbered) and len({found[1] for found in numbered if found}) == 1:
        in_order = sorted(channels, key=lambda at: int(re.sub(r"\D", "", keys[at])))
        assumed += ["channels are in the order of the numbers in their names"] * (in_order != channels)
        channels = in_order
    samples = matrix[:, channels]
    is_whole = np.array_equal(samples, samples.round()) and np.abs(samples).max(initial=0) < 2**31
    return values | {"otdr": samples.astype(np.int32) if is_whole else samples, "#assumed": ", and ".join(assumed)}


def _is_text(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if cell.casefold() not in _MISSING]
    return bool(filled) and all(
        re.match(r"[^\W\d]|\d{4}-\d\d-", cell) and not re.match("(?i)inf", cell) for cell in filled
    )


def _numbers(
    rows: dict[int, str], delimiter: str | None, width: int, has_decimal_comma: bool, skipped: set[int]
) -> np.ndarray:
    """NumPy reads a plain matrix. Any other is read a cell at a time, so that a fault has its line."""
    lines = [line.replace(",", ".") for line in rows.values()] if has_decimal_comma else list(rows.values())
    with suppress(ValueError):
        blanks: Any = dict.fromkeys(skipped, lambda _: 0)
        matrix = np.loadtxt(lines, delimiter=delimiter, quotechar='"', comments=None, ndmin=2, converters=blanks)
        return matrix.reshape(len(rows), width)
    matrix = np.full((len(rows), width), np.nan)
    for index, (number, line) in enumerate(rows.items()):
        cells = _split(line, delimiter)
        if len(cells) < width or any(cells[width:]):
            cause = "it may be truncated" if index == len(rows) - 1 else "mend or remove that line"
            raise BadFile(f"line {number} has {len(cells)} values, and most lines have {width}; {cause}")
        for column, cell in enumerate(cells):
            try:
                if column not in skipped and cell.casefold() not in _MISSING:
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
        raise BadFile(f"its times, from {cells[0]!r} to {cells[-1][:40]!r}, cannot all be read: {fault}") from None
