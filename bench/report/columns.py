"""How the columns of a DataFrame are headed and written in a report."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from sagnac.bench.metrics import METRICS

NOT_APPLICABLE = "not applicable"
ABSENT = "–"
METRIC_NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "nar": "NAR", "fnr": "FNR"}
NEED_BACKGROUND = ("nar", "fnr")

Row = Mapping[str, Any]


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
