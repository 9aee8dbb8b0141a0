"""Reading a table of predictions that was made anywhere."""

import csv
import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from sagnac.errors import SagnacError, suggest
from sagnac.tables import unguard

MAX_BYTES = 1 << 30
TEXT = ("route", "dataset", "recording", "label", "predicted", "predicted_at_nar")
WHOLE = ("segment", "seed")
_OF_A_RUN = {"route", "seed", "dataset", "segment", "group", "fold"}
_KNOWN = (*TEXT, *WHOLE, "confidence", "weight", "group", "fold")
_TITLE_LINES = 50


def read_table(path: Path) -> pd.DataFrame:
    """Every cell as text, below the first line that has a cell `predicted`."""
    if not path.is_file():
        raise SagnacError(f"{path}: no such table or run; check the path")
    if path.stat().st_size > MAX_BYTES:
        raise SagnacError(f"{path}: too large for a table of predictions (the limit is 1 GiB); check the path")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for number, line in enumerate(islice(file, _TITLE_LINES)):
                for delimiter in ",;\t|":
                    if "predicted" in map(_key, header := next(csv.reader([line], delimiter=delimiter), [])):
                        options = {"sep": delimiter, "dtype": str, "keep_default_na": False, "skipinitialspace": True}
                        table = pd.read_csv(path, encoding="utf-8-sig", skiprows=number, header=None, **options)
                        table = table[(table != table.iloc[0]).any(axis=1)].set_axis(header, axis=1)
                        return table.fillna("")
    except UnicodeDecodeError:
        raise SagnacError(f"{path}: not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8)") from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise SagnacError(f"{path}: not a table ({str(error).strip()}); check its quotes and delimiters") from None
    raise SagnacError(f"{path}: no column is called predicted; a table of predictions has segment and predicted")


def _key(name: object) -> str:
    return str(name).strip(' "').casefold()


def _column_name(given: object) -> str:
    return _key(given) if _key(given) in _KNOWN else re.sub(r"^[pP][_ ]", "p_", unguard(str(given).strip()))


def clean_table(given: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """The table with standard names and types, and its factors: the columns that a sweep wrote before `route`."""
    table = given.reset_index() if "segment" in map(_key, given.index.names) and "segment" not in given else given
    table = table.rename(columns=_column_name)
    table = table.loc[:, table.columns != ""]
    if table.columns.has_duplicates:
        raise SagnacError(f"{name}: two columns are called {table.columns[table.columns.duplicated()][0]}; remove one")
    absent = [column for column in (*TEXT[:5], *WHOLE) if column not in table]
    for column in table.columns.difference(_KNOWN):
        # Ignoring a misspelt `recording` would narrow the intervals.
        if near := get_close_matches(re.sub(r"[\W_]*id$", "", _key(column)), absent, n=1, cutoff=0.8):
            raise SagnacError(f"{name}: no column is called {column}; rename it to {near[0]}, or remove it")
    if missing := [column for column in ("segment", "predicted") if column not in table]:
        raise SagnacError(f"{name}: it has no column {missing[0]}; a table of predictions has segment and predicted")
    is_run = _OF_A_RUN.issubset(table)
    factors = (
        [column for column in table.columns[: table.columns.get_loc("route")] if column not in _KNOWN] if is_run else []
    )
    factors = [column for column in factors if not column.startswith(("p_", "Unnamed"))]
    known = [column for column in table if column in _KNOWN or column.startswith("p_")]
    table = table[[*factors, *known]].drop(columns=[] if is_run else ["group", "fold"], errors="ignore")
    table = table.assign(**{column: _text(table[column]) for column in table if column in TEXT})
    table = table[~(table.isna() | (table == "")).all(axis=1)].reset_index(drop=True)
    if table.empty:
        raise SagnacError(f"{name}: it holds no predictions")
    for column in table.columns.difference(TEXT):
        table[column] = typed_levels(table[column]) if column in factors else _numbers(table[column], name)
    if (blank := table["predicted"] == "").any():
        raise SagnacError(
            f"{name}: {blank.sum():,} rows have no prediction, such as segment {table['segment'][blank].iloc[0]}; "
            "fill them in, or delete them to score the others alone"
        )
    return table, factors


def _text(column: pd.Series) -> pd.Series:
    """Whole numbers that pandas made floats are names too."""

    def named(cell: object) -> str:
        whole = isinstance(cell, float) and cell.is_integer()
        return "" if pd.isna(cell) else f"{cell:.0f}" if whole else unguard(str(cell).strip())

    return column.astype(object).map({cell: named(cell) for cell in column.dropna().unique()}).fillna("").astype(str)


def typed_levels(column: pd.Series) -> pd.Series:
    """A factor's levels as numbers if all that are set are numbers, and else as text."""
    column = column.astype(str).fillna("")
    numbers = pd.to_numeric(column.mask(column == ""), errors="coerce")
    return numbers if numbers.notna().any() and numbers.notna().equals(column != "") else _text(column)


def _numbers(column: pd.Series, name: str) -> pd.Series:
    is_whole = column.name in (*WHOLE, "group", "fold")
    cells = column if pd.api.types.is_numeric_dtype(column) else _text(column).replace("", None)
    if not is_whole and not pd.api.types.is_numeric_dtype(cells):
        cells = cells.str.replace(",", ".")  # no fraction has thousands
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    most = np.inf if is_whole or column.name == "weight" else 1 + 1e-6
    wrong = ~numbers.between(0, most) & (cells.notna() | is_whole | (column.name == "weight"))
    if is_whole:
        wrong |= (numbers % 1 != 0) | column.astype(str).str.contains(r"\.\d{3}$")  # 1.000 may be a thousand
    if wrong.any():
        rule = "a whole number from 0" if is_whole else "a number from 0" + " to 1" * (column.name != "weight")
        raise SagnacError(f"{name}: {column.name} is {column[wrong].iloc[0]!r} in a row; it must be {rule}")
    return numbers.astype(int) if is_whole else numbers


def spelling(names: pd.Series) -> pd.Series:
    """Names without their case and the kind of gap between their words. Signs count: -1 is not 1."""
    return names.str.casefold().str.replace(r"(?<=\w)[\s_-]+(?=\w)", " ", regex=True)


def respelt(names: pd.Series, classes: Sequence[str]) -> pd.Series:
    """Each name as the one class that it spells, if there is one."""
    spellings = pd.Series(list(classes), spelling(pd.Series(list(classes), dtype=str)))
    matches = spelling(names).map(spellings[~spellings.index.duplicated(keep=False)])
    return names.where(names.isin(classes) | matches.isna(), matches)


def check_classes(table: pd.DataFrame, classes: Sequence[str], are_all: bool, name: str) -> None:
    """Refuse a predicted class that is a slip or a code: it would count as an error, and as an alarm."""
    predicted = set(table["predicted"])
    for unknown in sorted(predicted.difference(classes)):
        is_suspect = are_all or predicted.isdisjoint(classes) or get_close_matches(unknown, classes, cutoff=0.8)
        if is_suspect and f"p_{unknown}" not in table:
            raise SagnacError(
                f"{name}: predicted is {unknown!r} in a row, which is no class; {suggest(unknown, classes)}"
            )


def with_confidence(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Where a table has probabilities, they must be whole, and they give the confidence if it has none."""
    p = table.filter(regex="^p_")
    if ((p.sum(axis=1, min_count=1) - 1).abs() > 0.005 * p.shape[1] + 0.01).any():
        raise SagnacError(f"{name}: its p_CLASS columns do not add up to 1; give one for every class, or none")
    if "confidence" in table:
        return table
    own = p.columns.get_indexer("p_" + table["predicted"])
    padded = np.column_stack([p.to_numpy(float), np.full(len(p), np.nan)])
    return table.assign(confidence=padded[np.arange(len(p)), own])
