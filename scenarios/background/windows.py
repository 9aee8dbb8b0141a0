"""Which windows of a site serve as background, and the recording that each belongs to."""

import logging
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
import xxhash

from sagnac.data.band import band_hz
from sagnac.data.schema import Header, name_of, segment_table
from sagnac.errors import SagnacError
from sagnac.scenarios.background.site import CORNER, live_channels, mended, read_windows

LONE_SHARE = 2 / 3
"""A recording that holds more of the background than this is cut into blocks of time."""
FEWEST_BLOCKS, MOST_BLOCKS, BLOCK_WINDOWS = 5, 20, 10
GAP_S = 0.5
"""At least this much is left out between two blocks, so that no split takes them for one recording."""
SPARE = 1.1
MOST_REDRAWS = 20
"""Some windows lie in gaps or are dead, so from `SPARE` to this many times as many are tried."""
BAND_WINDOWS = 8
GOLDEN_STEP = (math.sqrt(5) - 1) / 2

logger = logging.getLogger("sagnac")


@dataclass(frozen=True)
class Windows:
    """The windows of one shape in a site's background: at any channel, and one after another in time."""

    dataset: xr.Dataset
    header: Header
    rate_hz: float
    channels: int
    samples: int
    segments: pd.DataFrame
    """The site's quiet rows, with `segment` (the place in it) and `when` (in windows, on one line for all)."""

    @classmethod
    def of(cls, dataset: xr.Dataset, header: Header, quiet: np.ndarray, channels: int, samples: int) -> "Windows":
        rate_hz = header.sample_rate_hz
        assert rate_hz is not None
        table = _placed(segment_table(dataset), name_of(dataset)).iloc[quiet].assign(segment=quiet)
        when = _timeline(table, header.n_samples, rate_hz)
        table = table.assign(
            when=when / samples, recording=_joined(table["recording"], when, header.n_samples, rate_hz)
        )
        return cls(dataset, header, rate_hz, channels, samples, table.sort_values(["when", "segment"]))

    @property
    def in_segment(self) -> int:
        """How many follow one another in a segment."""
        return self.header.n_samples // self.samples

    @property
    def moments(self) -> int:
        return len(self.segments) * self.in_segment

    @property
    def places(self) -> int:
        """At how many channels one can start."""
        return self.header.n_channels - self.channels + 1

    @property
    def disjoint(self) -> int:
        """About how many share no sample."""
        return self.moments * self.header.n_channels // self.channels

    def draw(self, count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, str]:
        """Up to `count` different windows, evenly spread in time and along the fibre, and a digest of their samples.

        Each has the columns of a dataset, its `CORNER`, and the `level`, `least` level and `noise` of its channels.
        """
        tried, most = math.ceil(SPARE * count), self.moments * self.places
        while True:
            spread = self._spread(min(tried, most), rng)
            table, digest = self._survey(spread[spread.pop("is_inside")])
            usable = table[table["level"].notna()]
            if len(usable) >= count or tried >= min(most, MOST_REDRAWS * count):
                break
            tried = min(math.ceil(SPARE * tried * count / max(len(usable), 1)), MOST_REDRAWS * count)
        if usable.empty:
            raise SagnacError(
                f"{name_of(self.dataset)}: most channels of every window are constant or missing; "
                "check it with `sagnac info`, and import its live channels with --channels"
            )
        if len(usable) < len(table):
            logger.warning(
                f"Left out {1 - len(usable) / len(table):.0%} of the windows: most of their channels are dead."
            )
        return evenly(usable, min(count, len(usable))), digest

    def band_share(self, drawn: pd.DataFrame) -> float:
        """Of half the rate, that these windows hold: under 1 if they have been through a low-pass filter."""
        some = evenly(drawn, BAND_WINDOWS)[CORNER].to_numpy()
        rows = [window for _, window in read_windows(self.dataset, self.header, some, self.channels, self.samples)]
        return band_hz(mended(np.concatenate(rows)), rate_hz=2.0) or 1.0

    def _spread(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        """The `count` windows of a lattice. Those at one moment lie evenly along the fibre, from a golden offset."""
        moments, places = self.moments, self.places
        moment = (np.arange(count) * moments + rng.integers(moments)) // count
        _, firsts, order, crowd = np.unique(moment, return_index=True, return_inverse=True, return_counts=True)
        offset = ((rng.uniform() + GOLDEN_STEP * order) % 1 * places).astype(int)
        channel = ((np.arange(count) - firsts[order]) * places + offset) // crowd[order]
        table = self.segments.iloc[moment // self.in_segment].reset_index(drop=True)
        table = table.assign(channel=channel, sample=moment % self.in_segment * self.samples)
        return self._moved(self._in_blocks(table))

    def _in_blocks(self, table: pd.DataFrame) -> pd.DataFrame:
        """With a lone recording renamed by blocks of time. `is_inside` is false in the gaps between them."""
        shares = self.segments["recording"].value_counts(normalize=True)
        if shares.iloc[0] <= LONE_SHARE:
            return table.assign(is_inside=True)
        starts = self.segments["when"][self.segments["recording"] == shares.index[0]]
        span, gap = int(np.ptp(starts)) + self.in_segment, math.ceil(GAP_S * self.rate_hz / self.samples)
        blocks = max(min(span // (BLOCK_WINDOWS * gap), MOST_BLOCKS), min(FEWEST_BLOCKS, (span + gap) // (1 + gap)), 1)
        length = (span + gap) // blocks
        when = (table["when"] - starts.min() + table["sample"] / self.samples).round(3)
        block, is_lone = np.minimum(when // length, blocks - 1).astype(int), table["recording"] == shares.index[0]
        names = table["recording"] + " block " + (block + 1).astype(str)
        return table.assign(
            recording=names.where(is_lone & (blocks > 1), table["recording"]),
            recording_guessed=table["recording_guessed"] & ~is_lone,
            is_inside=~is_lone | (block == blocks - 1) | (when - block * length + 1 + gap <= length),
        )

    def _moved(self, table: pd.DataFrame) -> pd.DataFrame:
        """With the place of each window for that of its segment."""
        is_placed, spacing_m = table["start_sample"] >= 0, self.header.channel_spacing_m or np.nan
        return table.assign(
            start_time=table["start_time"] + pd.to_timedelta(table["sample"] / self.rate_hz, unit="s"),
            start_m=table["start_m"] + (table["channel"] * spacing_m).where(table["channel"] > 0, 0),
            start_sample=(table["start_sample"] + table["sample"]).where(is_placed, -1),
            start_channel=(table["start_channel"].clip(0) + table["channel"]).where(is_placed, -1),
        )

    def _survey(self, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        """The level is NaN where most channels are dead: a scan judges no such window."""
        found, digest = np.full((len(table), 3), np.nan), xxhash.xxh3_128()
        corners = table[CORNER].to_numpy()
        for row, stored in read_windows(self.dataset, self.header, corners, self.channels, self.samples):
            window = mended(stored)
            digest.update(window.tobytes())
            if 2 * len(live := window[live_channels(window)]) >= self.channels:
                levels, steps = live.mean(axis=1, dtype=float), np.diff(live[len(live) // 2].astype(float))
                found[row] = levels.mean(), levels.min(), steps.std() / math.sqrt(2)
        return table.assign(level=found[:, 0], least=found[:, 1], noise=found[:, 2]), digest.hexdigest()


def evenly(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """`count` rows from all through `table`, with repeats only if it has fewer. A larger count has these rows too."""
    # Every n-th row would keep to one end of the fibre, if a moment had n windows.
    order = np.argsort(np.arange(len(table)) * math.sqrt(2) % 1)
    return table.iloc[np.sort(np.resize(order, count))]


def _placed(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """A site's table with a recording and every column of place, so that a split can tell what windows overlap."""
    blanks = {"start_time": pd.NaT, "start_m": np.nan, "start_channel": 0, "recording_guessed": False}
    table = table.assign(**{column: blank for column, blank in blanks.items() if column not in table})
    # Files that claim the same instant and place have a date or a placeholder for a clock.
    is_shared = table.groupby(["start_time", "start_m"], dropna=False)["source"].transform("nunique") > 1
    sources = table["source"].where(table["source"] != "", f"{name} segment " + table.index.astype(str))
    return table.assign(
        recording=table["recording"].where(table["recording"] != "", table["source"].replace("", name)),
        recording_guessed=table["recording_guessed"] | (table["recording"] == ""),
        source=sources,
        start_time=table["start_time"].mask(is_shared),
        start_sample=table.get("start_sample", np.where(sources.duplicated(keep=False), -1, 0)),
    )


def _timeline(table: pd.DataFrame, samples: int, rate_hz: float) -> pd.Series:
    """Each segment's start, in samples: by the clock, or else within its file, or else in order.

    What is not known to adjoin lies a little apart.
    """
    if table["start_time"].notna().all():
        return (table["start_time"] - table["start_time"].min()).dt.total_seconds() * rate_hz
    start = table["start_sample"].clip(0)
    piece = pd.factorize(table["source"].where(table["start_sample"] >= 0, "\0" + table["segment"].astype(str)))[0]
    lengths = start.groupby(piece).max() + samples + math.ceil(GAP_S * rate_hz)
    return start + (lengths.cumsum() - lengths).to_numpy()[piece]


def _joined(recordings: pd.Series, when: pd.Series, samples: int, rate_hz: float) -> pd.Series:
    """Segments that overlap or adjoin are of one recording, whatever their names."""
    runs = (when.sort_values().diff() > samples + GAP_S * rate_hz / 2).cumsum()
    return recordings.groupby(runs).transform("first")
