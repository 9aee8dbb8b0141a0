"""How numbers and names are written in a report's tables, sentences and figures."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from sagnac.bench.evaluation.metrics import METRICS
from sagnac.bench.evaluation.run import RunRecord
from sagnac.figures.content import Series

NOT_APPLICABLE = "not applicable"
ABSENT = "–"
METRIC_NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "nar": "NAR", "fnr": "FNR"}
NEED_BACKGROUND = ("nar", "fnr")

Row = Mapping[str, Any]


def plural(noun: str) -> str:
    """`days`, `classes`, `blocks of time`."""
    head, of, tail = noun.partition(" of ")
    return f"{head}{'es' if head.endswith('s') else 's'}{of}{tail}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def listed(items: Iterable[object], last: str = "and") -> str:
    """`a`, `a and b`, `a, b and c`."""
    words = [str(item) for item in items]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def seeds_note(record: RunRecord) -> str:
    """A sentence for a caption, if there are several seeds."""
    if record.kind not in ("bench", "grouping"):  # elsewhere, each row has its own number
        return " A row with several seeds shows their mean." * (len(record.seeds) > 1)
    return f" Mean of {len(record.seeds)} seeds." if len(record.seeds) > 1 else ""


class Cell(NamedTuple):
    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".rstrip()


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    cell: Callable[[Row], Cell]
    numeric: bool = True
    group: str = ""
    """Neighbours with the same group share a heading above their own."""

    @property
    def keys(self) -> tuple[str, ...]:
        return self.key, f"{self.key}_low", f"{self.key}_high"


def text(key: str, heading: str, group: str = "") -> Column:
    """Names and words. Booleans read yes or no."""

    def cell(row: Row) -> Cell:
        value = row[key]
        if pd.api.types.is_bool(value):
            return Cell("yes" if value else "no")
        return Cell(ABSENT if pd.isna(value) else str(value))

    return Column(key, heading, cell, numeric=False, group=group)


def varied(rows: pd.DataFrame, factors: Sequence[str]) -> list[str]:
    """The route, and the other factors in which these rows differ."""
    return [name for name in factors if name == "route" or rows[name].nunique(dropna=False) > 1]


def factor_columns(factors: Sequence[str]) -> list[Column]:
    def column(name: str) -> Column:
        return Column(name, "Route" if name == "route" else name, lambda row: Cell(_level(row[name]) or ABSENT), False)

    return [column(name) for name in factors]


def level_names(rows: pd.DataFrame, factors: Sequence[str]) -> list[str]:
    """For each row, `stft-svm, ratio 10`: its levels, each after its factor unless it is a word."""

    def name(factor: str, level: Any) -> str:
        is_word = factor == "route" or (isinstance(level, str) and level[:1].isalpha())
        return _level(level) if is_word else f"{factor} {_level(level)}"

    levels = (zip(factors, row, strict=True) for row in rows[list(factors)].to_numpy(object))
    return [", ".join(name(*pair) for pair in pairs if _level(pair[1])) for pairs in levels]


def _level(level: Any) -> str:
    return "" if pd.isna(level) else f"{level:.10g}" if isinstance(level, float) else str(level)


BRANCH_COLUMNS = (text("branch_a", "Branch A"), text("branch_b", "Branch B"))


def number(
    key: str, heading: str, spec: str = ",.0f", group: str = "", *, scale: float = 1, missing: str = ABSENT
) -> Column:
    """Numbers in the format `spec`, with their interval if the table has `KEY_low` and `KEY_high`."""
    return Column(key, heading, lambda row: _estimate(row, key, spec, scale, missing), group=group)


def duration(key: str, heading: str, group: str = "") -> Column:
    """Times to two digits or to the unit, which is all that a clock on a shared machine supports."""

    def cell(row: Row) -> Cell:
        decimals = max(0, 1 - math.floor(math.log10(row[key]))) if row[key] > 0 else 0
        return _estimate(row, key, f",.{decimals}f", 1, ABSENT)

    return Column(key, heading, cell, group=group)


def percent(key: str, heading: str | None = None, group: str = "", *, spec: str = ".1f") -> Column:
    """Fractions as percentages. A metric needs no heading."""
    return number(key, heading or f"{METRIC_NAMES[key]} (%)", spec, group, scale=100, missing=_missing(key))


def metric_columns(group: str = "") -> list[Column]:
    return [percent(metric, group=group) for metric in METRICS]


def percent_text(row: Row, key: str) -> str:
    """For a sentence: `89.8% [86.9, 92.3]`."""
    cell = _estimate(row, key, ".1f", 100, _missing(key))
    return str(cell if pd.isna(row[key]) else Cell(f"{cell.text}%", cell.interval))


def _missing(key: str) -> str:
    return NOT_APPLICABLE if key in NEED_BACKGROUND else ABSENT


def _estimate(row: Row, key: str, spec: str, scale: float, missing: str) -> Cell:
    value, low, high = (row.get(name) for name in (key, f"{key}_low", f"{key}_high"))
    if pd.isna(value):
        return Cell(missing)
    if pd.isna(low) or pd.isna(high):
        return Cell(_written(value, spec, scale))
    return Cell(_written(value, spec, scale), f"[{_written(low, spec, scale)}, {_written(high, spec, scale)}]")


def _written(value: Any, spec: str, scale: float) -> str:
    written = format(value * scale, spec)
    if written[0] in "+-" and not written.strip("+-0.,"):  # a rounded zero has no sign
        return written[1:]
    return written.replace("-", "−")


def percent_series(frame: pd.DataFrame, x: str, y: str, by: str | None = "route") -> list[Series]:
    """A series for each value of `by`: the fractions `y` in percent, within `Y_low` and `Y_high` where given."""
    keys = [key for key in (y, f"{y}_low", f"{y}_high") if key in frame]
    groups = [("", frame)] if by is None else frame.groupby(by, sort=False)
    return [Series(str(label), rows[x].to_numpy(), *(100 * rows[keys].to_numpy().T)) for label, rows in groups]
