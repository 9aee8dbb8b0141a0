"""The units that a split keeps whole, as a number for each row of a segment table."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

QUIET_BLOCKS = 20
"""Into about how many blocks of time a long recording's background is cut."""


def segments(table: pd.DataFrame) -> np.ndarray:
    return np.arange(len(table))


def recordings(table: pd.DataFrame) -> np.ndarray:
    """One name is one recording, whichever dataset holds it. Recordings that share a segment count as one."""
    return _connected(recording_names(table), table["digest"])


def days(table: pd.DataFrame) -> np.ndarray:
    """Days, joined where a recording runs from one into the next."""
    return _connected(table["day"], table["recording"])


def recording_names(table: pd.DataFrame) -> pd.Series:
    """The recording or, where that is unknown, the file."""
    file = (table["dataset"] + "\0" + table["source"]).where(table["source"] != "", "")
    return table["recording"].where(table["recording"] != "", file)


def time_blocks(table: pd.DataFrame, background: str | None) -> np.ndarray:
    """Stretches of a recording that hold one event, or a share of its background, along the whole fibre."""
    blocks = pd.Series("", index=table.index, dtype=object)
    for name, rows in table.groupby(recording_names(table), sort=False):
        when = rows["start_time"] if "start_time" in rows and rows["start_time"].notna().all() else rows["segment"]
        labels = rows["label"].groupby(when).agg(frozenset)
        run = (labels != labels.shift()).cumsum()
        quiet = labels == frozenset([background])
        piece = quiet * (run.groupby(run).cumcount() // max(1, quiet.sum() // QUIET_BLOCKS))
        blocks[rows.index] = when.map(f"{name}\0" + run.astype(str) + "\0" + piece.astype(str))
    return _connected(blocks, table["digest"])


def _connected(*keys: pd.Series) -> np.ndarray:
    """Rows that share any non-empty key, directly or through others, get one number."""
    n = len(keys[0])
    rows, firsts = [], []
    for key in keys:
        values = key.to_numpy(dtype=object)
        named = np.flatnonzero(values != "")
        rows.append(named)
        firsts.append(pd.Series(named).groupby(values[named]).transform("first").to_numpy(dtype=int))
    edges = np.concatenate(rows), np.concatenate(firsts)
    return connected_components(coo_array((np.ones(len(edges[0])), edges), shape=(n, n)), directed=False)[1]
