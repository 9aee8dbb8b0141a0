"""A matrix of samples in a text file, as spreadsheets and scripts save it."""

import re
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sagnac.data import units
from sagnac.data.importers.inputs import BadFile, key_of
from sagnac.data.importers.tables import MEANINGS, SNIFFED_CHARACTERS, is_numeric, limited_text, split_cells
from sagnac.data.units import BadCell

MAX_MATRIX_BYTES = 1 << 30
_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null")
_AXIS_COLUMN = re.compile(
    r"(?:t|times?|timestamp|elapsed(?:time)?|(?=sec)|(?P<distance>distance|position|depth))" rf"(?P<unit>{units.UNIT})?"
)
_INDEX_COLUMNS = ("", "unnamed0", "index", "idx", "id", "no", "row", "sample", "frame", "channel")


def read_matrix(path: Path) -> dict[str, Any]:
    """The samples in a text file, under the name `otdr`, and any column of times, distances or Sagnac samples."""
    numbered = enumerate(limited_text(path, MAX_MATRIX_BYTES).split("\n"), 1)
    lines = {number: line for number, line in numbered if line.strip(' \t,;|"\xa0')}
    rows = {number: line for number, line in lines.items() if not re.match(r"%|#(?![A-Z/0]+[!?,;\t])", line)}
    sample = list(rows.values())[len(rows) // 2 :: max(1, len(rows) // 200)] or [""]
    sample = sample[: 1 + SNIFFED_CHARACTERS // (1 + len(sample[0]))]
    delimiter = _delimiter(sample)
    split = partial(split_cells, delimiter=delimiter)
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
    is_named = bool(cells[0]) and not is_numeric(cells[0]) and not cells[0].startswith("#")
    is_title = is_named and (
        len(cells) != width or _AXIS_COLUMN.fullmatch(key := key_of(cells[0])) or key in _INDEX_COLUMNS
    )
    return 2 * sum(map(is_numeric, filled)) >= len(filled) + is_named and not is_title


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
    if labels := [key for key in keys if MEANINGS.get(key) == "label"]:
        raise BadFile(f"its column {labels[0]} is not a channel; remove it, and list the labels in a manifest")
    columns = list(zip(*sampled, strict=True))
    clocks = [at for at, cells in enumerate(columns) if 2 * sum(":" in cell for cell in cells) > len(cells)]
    words = [at for at, cells in enumerate(columns) if keys[at] != "?" and at not in clocks and _is_text(cells)]
    cells = [cell for at, column in enumerate(columns) if at not in clocks + words for cell in column if cell]
    if not clocks + words and not re.search("[.,]", "".join(cells)):  # whole numbers: is any other row marked?
        marked = (line for line in rows.values() if "." in line or '"' in line or (delimiter != "," and "," in line))
        cells += [cell for line in islice(marked, 200) for cell in split_cells(line, delimiter) if cell]
    for mark in "," if delimiter == "," else ",.":
        if odd := units.mark_may_group(cells, mark):
            raise BadFile(f"the mark in {odd} could be for thousands or decimals; save it without thousands separators")
    has_decimal_comma = any(re.fullmatch(r"[^.,]*,(?!\d{3}$)[^.,]*|[-+]?0,\d+", cell) for cell in cells)
    matrix = _numbers(rows, delimiter, len(keys), has_decimal_comma and delimiter != ",", {*clocks, *words})
    values: dict[str, Any] = {
        "#note": f"Columns of text ({', '.join(keys[at] for at in words)}) are not used in" * bool(words)
    }
    if clocks:
        values["time"] = _clock_times([split_cells(line, delimiter)[clocks[0]] for line in rows.values()])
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
        cells = split_cells(line, delimiter)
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
