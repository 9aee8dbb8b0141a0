"""The units that a split keeps whole, as a number for each row of a segment table."""

import re
import unicodedata

import numpy as np
import pandas as pd
import scipy  # loads its parts on first use
import xxhash

QUIET_BLOCKS = 20
"""Into about how many blocks of time a long recording's background is cut."""
LONE_BLOCKS = 5
"""The same for the only recording of a class. Each edge costs the segments that overlap it."""
ADJOINING_S = 0.25
"""Clocks are rounded and files take a moment to open, so segments this close in time adjoin."""
LANDMARKS = 8
"""Two windows that overlap by half miss each other's landmarks about once in 250 times."""
LANDMARK_VALUES = 64

Spans = tuple[np.ndarray, np.ndarray]
"""Each row's start and end on one line; NaN where they are unknown."""


def segments(table: pd.DataFrame) -> np.ndarray:
    return np.arange(len(table))


def recordings(table: pd.DataFrame) -> np.ndarray:
    """One name is one recording, whichever dataset holds it. Recordings whose samples overlap or adjoin are one."""
    runs = [_runs(*spans) for spans in _spans(table)]
    return connected(recording_names(table), _marks(table), *runs)


def days(table: pd.DataFrame) -> np.ndarray:
    """Days, joined where a recording runs from one into the next."""
    return connected(one_spelling(table["day"]), one_spelling(table["recording"]))


def one_spelling(names: pd.Series) -> pd.Series:
    """Names without what typists vary: case, Unicode form, separators and leading zeros. `Take_01` is `take1`."""

    def respelt(name: str) -> str:
        words = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", name).casefold())
        return " ".join(word.lstrip("0") or "0" for word in words) or name

    return names.map({name: respelt(name) for name in names.unique()})


def recording_names(table: pd.DataFrame) -> pd.Series:
    """The recording or, where that is unknown, the file."""
    file = (table["dataset"] + "\0" + table["source"]).where(table["source"] != "", "")
    return one_spelling(table["recording"]).where(table["recording"] != "", file)


def time_blocks(table: pd.DataFrame, background: str | None) -> np.ndarray:
    """Stretches of a recording that hold one event, or a share of its background, along the whole fibre."""
    blocks = pd.Series("", index=table.index, dtype=object)
    for number, rows in table.groupby(recordings(table), sort=False):
        when = _order_in_time(rows)
        labels = rows["label"].groupby(when).agg(frozenset)
        run = (labels != labels.shift()).cumsum()
        quiet = labels == frozenset([background])
        piece = quiet * (run.groupby(run).cumcount() // max(1, quiet.sum() // QUIET_BLOCKS))
        blocks[rows.index] = when.map(f"{number} " + run.astype(str) + " " + piece.astype(str))
    return connected(blocks, table["digest"])


def is_timed(table: pd.DataFrame) -> np.ndarray:
    """A mask of the segments whose place in time is known."""
    known = table.reindex(columns=["start_time", "start_sample"])
    return (known["start_time"].notna() | (known["start_sample"] >= 0)).to_numpy()


def cut_in_time(table: pd.DataFrame, group: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """The units `group`, with those in the mask `cut` divided into a few equal stretches of time."""
    block = pd.Series(0, table.index)
    for _, rows in table[cut].groupby(group[cut]):
        moment = _order_in_time(rows).rank(method="dense").astype(int) - 1
        block[rows.index] = moment * LONE_BLOCKS // (moment.max() + 1)
    return connected(group * LONE_BLOCKS + block.to_numpy(), table["digest"])


def _order_in_time(rows: pd.DataFrame) -> pd.Series:
    if "start_time" in rows and rows["start_time"].notna().all():
        return rows["start_time"]
    if "start_sample" in rows and (rows["start_sample"] >= 0).all():
        return rows.groupby(["source", "start_sample"]).ngroup()
    return rows["segment"]


def touching(table: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """A mask of the segments that copy, overlap or adjoin one of `rows`, these included."""
    marks = _marks(table).to_numpy(object)
    numbers = pd.factorize(marks.ravel())[0].reshape(marks.shape)
    found = (np.isin(numbers, numbers[rows]) & (marks != "")).any(axis=1)
    return np.logical_or.reduce([found, *(_meeting(*spans, rows) for spans in _spans(table))])


def within(table: pd.DataFrame, rows: np.ndarray, seconds: float) -> np.ndarray:
    """A mask of the segments whose clock is within `seconds` of one of `rows` of the same class."""
    return _meeting(*_apart(table["label"], *_clock_spans(table, seconds)), rows)


def _marks(table: pd.DataFrame) -> pd.DataFrame:
    """Hashes that segments share only if they share samples."""
    return table.filter(regex=r"^(digest|landmark_\d+)$")


def _spans(table: pd.DataFrame) -> list[Spans]:
    """Where the segments lie in their files, and on the clock."""
    return [_file_spans(table), _clock_spans(table, ADJOINING_S)]


def _file_spans(table: pd.DataFrame) -> Spans:
    if "start_sample" not in table:
        return _unknown(table)
    # Whole files of one name, in two datasets, are not taken for the same file.
    is_cut = table.groupby(["dataset", "source"])["start_sample"].transform("max") > 0
    start = table["start_sample"].where(is_cut & (table["start_sample"] >= 0)).to_numpy(float)
    channel = table["start_channel"].to_numpy(float)
    stretch = _runs(*_apart(table["source"], channel, channel + table["n_channels"].to_numpy()))
    return _apart(stretch, start, start + table["n_samples"].to_numpy())


def _clock_spans(table: pd.DataFrame, margin_s: float) -> Spans:
    if "start_time" not in table or "duration_s" not in table:
        return _unknown(table)
    place_m = table["start_m"] if "start_m" in table else pd.Series(np.nan, table.index)
    # Files that claim the same instant and place have a date or a placeholder for a clock.
    is_shared = table.groupby([table["dataset"], table["start_time"], place_m], dropna=False)["source"]
    clock = table["start_time"].where(is_shared.transform("nunique") == 1)
    start_s = (clock - clock.min()).dt.total_seconds().to_numpy(float)
    end_m = (place_m + table["width_m"]).to_numpy(float)
    is_placed = not np.isnan(end_m[~np.isnan(start_s)]).any()
    stretch = _runs(place_m.to_numpy(float), end_m) if is_placed else np.zeros(len(table))
    return _apart(stretch, start_s, start_s + table["duration_s"].fillna(0).to_numpy() + margin_s)


def _unknown(table: pd.DataFrame) -> Spans:
    return np.full(len(table), np.nan), np.full(len(table), np.nan)


def _apart(key: pd.Series | np.ndarray, start: np.ndarray, end: np.ndarray) -> Spans:
    """Spans laid out on one line so that those with different keys never meet."""
    offset = pd.factorize(key)[0] * (np.nanmax(end, initial=0) - np.nanmin(start, initial=0) + 1)
    return start + offset, end + offset


def _runs(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A key that spans share if they meet, directly or through others; empty for an unknown span."""
    order = np.argsort(start)[: np.count_nonzero(~np.isnan(start))]
    keys = np.full(len(start), "", object)
    keys[order] = np.cumsum(start[order] > np.r_[-np.inf, np.maximum.accumulate(end[order])][:-1])
    return keys


def _meeting(start: np.ndarray, end: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A mask of the spans that meet one of those of `rows`."""
    known = rows[~np.isnan(start[rows])]
    begun = np.searchsorted(np.sort(start[known]), end, side="right")
    return begun > np.searchsorted(np.sort(end[known]), start, side="left")


def connected(*keys: pd.DataFrame | pd.Series | np.ndarray) -> np.ndarray:
    """Rows that share any non-empty key, directly or through others, get one number. A table's columns are one key."""
    n = len(keys[0])
    rows, firsts = [], []
    for key in keys:
        values = np.asarray(key, dtype=object).reshape(n, -1)
        named = np.nonzero(values != "")[0]
        rows.append(named)
        firsts.append(pd.Series(named).groupby(values[values != ""], sort=False).transform("first").to_numpy(dtype=int))
    edges = np.concatenate(rows), np.concatenate(firsts)
    graph = scipy.sparse.coo_array((np.ones(len(edges[0])), edges), shape=(n, n))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def sample_marks(x: np.ndarray, live: np.ndarray) -> list[str]:
    """A hash of a segment's values in whatever type, then hashes of landmarks: short stretches chosen by their own
    values, so that a window which overlaps this one chooses the same. Dead or featureless samples get empty ones.
    """
    if not live.any():
        return [""] * (1 + LANDMARKS)
    with np.errstate(over="ignore"):
        single = x.astype(np.float32, copy=False)
    is_exact = np.can_cast(x.dtype, np.float32) or np.array_equal(single, x, equal_nan=True)
    marks = [xxhash.xxh3_64_hexdigest((single if is_exact else x.astype(np.float64)).ravel().data)]
    length = max(4, -(-LANDMARK_VALUES // len(x)))
    bits = single[live.argmax()].view(np.uint32)
    mixed = (bits[:-1] * np.uint32(0x9E3779B1) >> 7 ^ bits[1:]) * np.uint32(0x85EBCA6B)
    rank = np.where(bits[:-1] == bits[1:], ~np.uint32(0), mixed)[: max(len(bits) - length, 0)]  # padding comes last
    if len(rank) > LANDMARKS:
        stretches = single[:, np.argpartition(rank, LANDMARKS)[:LANDMARKS, None] + np.arange(length)].swapaxes(0, 1)
        # Levels that stand still, or toggle between a few values, come again by chance.
        steps = np.sort(np.diff(stretches).reshape(LANDMARKS, -1))
        is_varied = (steps[:, 1:] > steps[:, :-1]).sum(1) >= LANDMARK_VALUES // 4
        marks += [xxhash.xxh3_64_hexdigest(stretch.tobytes()) for stretch in stretches[is_varied]]
    return marks + [""] * (1 + LANDMARKS - len(marks))
