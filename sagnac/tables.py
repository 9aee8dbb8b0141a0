"""CSV files in which users' text stays text."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

TEXT_COLUMNS = (
    "route", "versus", "dataset", "recording", "day", "source", "label", "predicted", "class", "part",
    "branch_a", "branch_b", "predicted_at_nar", "factor",
)  # fmt: skip

# A spreadsheet runs a cell that starts like this. A leading apostrophe makes it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    guarded = frame.rename(columns=_guard)
    for column in guarded.select_dtypes(exclude=["number", "bool", "datetime"]):
        guarded[column] = guarded[column].map(_guard)
    guarded.to_csv(path, index=False, lineterminator="\n")


def read_csv(path: Path, text: Collection[str] = TEXT_COLUMNS) -> pd.DataFrame:
    """Read what `write_csv` wrote. In `text` columns, names such as `NA` and `001` stay as they are."""
    frame = pd.read_csv(path, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""])
    for column in frame.columns.intersection(text):
        frame[column] = frame[column].fillna("").map(unguard)
    return frame.rename(columns=unguard)


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
