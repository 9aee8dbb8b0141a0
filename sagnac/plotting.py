"""`plot`: a waterfall, a trace and a spectrogram of each class. It imports no JAX, and reads a block at a time."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from sagnac.data import schema
from sagnac.errors import SagnacError
from sagnac.figures.signals import Portrait, Trace, draw_portraits
from sagnac.figures.style import save_figure
from sagnac.jobs import building_file

MAX_ROWS = 24
_FORMATS = ("png", "svg", "pdf")
_CANDIDATES = 9
_WATERFALL_SHAPE = (400, 400)
_TRACE_COLUMNS = 1000
_FRAMES = 300
_BLOCK_VALUES = 2 << 20


def plot(
    dataset: schema.DatasetLike,
    output: str | Path | None = None,
    *,
    segments: Sequence[int] | None = None,
    overwrite: bool = False,
) -> Figure:
    """Draw a segment of middling activity from each class, or the given `segments`, and save it to `output`.

    The trace and the spectrogram are of the segment's most active channel, and of its Sagnac signal if it has one.
    """
    if output is None:
        return _draw(schema.open_dataset(dataset), segments)
    path = Path(output).expanduser()
    if path.suffix[1:].casefold() not in _FORMATS:
        raise SagnacError(f"{path}: its extension names no image format; end it in .{', .'.join(_FORMATS)}")
    with building_file(path, overwrite, "plot", inputs=[dataset]) as draft:
        figure = _draw(schema.open_dataset(dataset), segments)
        save_figure(figure, draft, dpi=100)
    return figure


def _draw(dataset: xr.Dataset, segments: Sequence[int] | None) -> Figure:
    header, table = schema.describe(dataset), schema.segment_table(dataset)
    given = [] if segments is None else np.ravel(segments).tolist()
    rows = _checked(given, header) if given else _typical_segments(dataset, header, table)
    portraits = [_portrait(dataset, header, table.iloc[segment], segment) for segment in rows]
    quantity = "value" if header.quantity == schema.UNKNOWN else header.quantity.replace("_", " ")
    quantity += f" ({header.units})" * (header.units != schema.UNKNOWN and len(header.units) <= 10)
    title = schema.name_of(dataset) + " (simulated)" * schema.is_simulated(dataset)
    return draw_portraits(portraits, header.sample_rate_hz, quantity, title)


def _checked(segments: Sequence[int], header: schema.Header) -> Sequence[int]:
    if len(segments) > MAX_ROWS:
        raise SagnacError(f"--segment is given {len(segments)} times, and a figure has room for {MAX_ROWS}")
    for segment in segments:
        if not 0 <= segment < header.n_segments:
            raise SagnacError(f"--segment is {segment}; it must be between 0 and {header.n_segments - 1}")
    return segments


def _typical_segments(dataset: xr.Dataset, header: schema.Header, table: pd.DataFrame) -> list[int]:
    """Of a few evenly spaced segments of each class, the one of median activity."""
    labels = [*header.classes, *[""] * bool((table["label"] == "").any())]
    if len(labels) > MAX_ROWS:
        logging.getLogger("sagnac").warning("Only the first %d classes are drawn; --segment chooses others.", MAX_ROWS)
    count = max(1, min(_CANDIDATES, 8 * _BLOCK_VALUES // (header.n_channels * header.n_samples)))
    chosen = []
    for label in labels[:MAX_ROWS]:
        members = np.flatnonzero(table["label"] == label)
        few = np.unique(members[((np.arange(count) + 0.5) * len(members) / count).astype(int)]).tolist()
        if len(few) > 1:
            few.sort(key=lambda segment: _activity(_levels(dataset["otdr"].variable[segment], header.quantity)).max())
        chosen.append(few[len(few) // 2])
    return chosen


def _portrait(dataset: xr.Dataset, header: schema.Header, row: pd.Series, segment: int) -> Portrait:
    otdr = dataset["otdr"].variable[segment]
    levels = _levels(otdr, header.quantity)
    channel = int(np.argmax(_activity(levels)))
    traces = [_trace(f"channel {channel}, the most active", otdr[channel])]
    if header.has_sagnac:
        traces.append(_trace("Sagnac", dataset["sagnac"].variable[segment]))
    fibre_m = None
    if (spacing_m := header.channel_spacing_m) and pd.notna(start_m := row.get("start_m")):
        fibre_m = (start_m - spacing_m / 2, start_m + (header.n_channels - 0.5) * spacing_m)
    # The highest channel of each row stands for it, so that an event on a few channels of a long fibre still shows.
    rows = np.fmax.reduceat(levels, _edges(header.n_channels, _WATERFALL_SHAPE[0])[:-1], axis=0)
    title = f"{row['label'] or 'unlabelled'}, segment {segment}"
    return Portrait(title, 10 * np.log10(rows.clip(1e-6)), header.n_channels, header.n_samples, traces, fibre_m)


def _edges(size: int, parts: int) -> np.ndarray:
    return np.linspace(0, size, min(size, max(1, parts)) + 1).astype(int)


def _blocks(signal: xr.Variable, edges: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Blocks of time as floats, each with the columns that it touches and where they start in it."""
    n_samples = signal.shape[-1]
    step = max(1, _BLOCK_VALUES * n_samples // signal.size)
    chunk = signal.encoding.get("chunks", (1,))[-1]
    step -= step % chunk if step > chunk else 0
    for start in range(0, n_samples, step):
        values = signal[..., start : start + step].values.astype(float)
        values[np.isinf(values)] = np.nan
        columns = np.arange(edges.searchsorted(start, "right") - 1, edges.searchsorted(start + values.shape[-1]))
        yield values, columns, (edges[columns] - start).clip(0)


def _levels(otdr: xr.Variable, quantity: str) -> np.ndarray:
    """Each channel's power in columns of time, over its own noise floor. A column with a NaN is NaN.

    Unscaled, a faded channel's noise would outshine any event. The floor is the power of white noise with the
    channel's sample-to-sample changes, in its quieter columns.
    """
    edges = _edges(otdr.shape[-1], min(_WATERFALL_SHAPE[1], otdr.shape[-1] // 4))
    sums, squares, changes = np.zeros((3, otdr.shape[0], len(edges) - 1))
    origin = np.nan_to_num(otdr[:, :1].values.astype(float), posinf=0, neginf=0)  # or a large offset costs the digits
    for values, columns, starts in _blocks(otdr, edges):
        values -= origin
        if quantity == "phase":  # or a slip of a whole turn in a fade would outshine it too
            values -= 2 * np.pi * np.round(values / (2 * np.pi))
        sums[:, columns] += np.add.reduceat(values, starts, axis=1)
        squares[:, columns] += np.add.reduceat(values**2, starts, axis=1)
        changes[:, columns] += np.add.reduceat(np.diff(values, prepend=values[:, :1]) ** 2, starts, axis=1)
    sizes = np.diff(edges)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a dead channel gives NaN, and is blank
        mean = np.nansum(sums, axis=1, keepdims=True) / (np.isfinite(sums) * sizes).sum(axis=1, keepdims=True)
        floor = np.nanquantile(np.where(changes > 0, changes / (2 * sizes), np.nan), 0.25, axis=1, keepdims=True)
        return ((squares - 2 * mean * sums) / sizes + mean**2).clip(0) / floor


def _activity(levels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(levels).mean(axis=1)


def _trace(name: str, signal: xr.Variable) -> Trace:
    edges = _edges(signal.size, _TRACE_COLUMNS)
    low, high = np.full((2, len(edges) - 1), np.nan)
    spectrogram = _Spectrogram(signal.size)
    for values, columns, starts in _blocks(signal, edges):
        low[columns] = np.fmin(low[columns], np.fmin.reduceat(values, starts))
        high[columns] = np.fmax(high[columns], np.fmax.reduceat(values, starts))
        spectrogram.add(values)
    return Trace(name, low, high, spectrogram.power_db())


class _Spectrogram:
    """Half-overlapping Hann frames of a signal that arrives in blocks, averaged into at most `_FRAMES` columns."""

    def __init__(self, n_samples: int) -> None:
        self.length = min(n_samples, int(np.clip(2 ** round(np.log2(2 * np.sqrt(n_samples))), 16, 512)))
        self.hop = max(1, self.length // 2)
        self.edges = _edges((n_samples - self.length) // self.hop + 1, _FRAMES)
        self.power = np.zeros((len(self.edges) - 1, self.length // 2 + 1))
        self.waiting, self.frames_done = np.empty(0), 0

    def add(self, values: np.ndarray) -> None:
        self.waiting = np.concatenate([self.waiting, values])
        if len(self.waiting) < self.length:
            return
        frames = np.lib.stride_tricks.sliding_window_view(self.waiting, self.length)[:: self.hop]
        window = np.hanning(self.length + 2)[1:-1]
        spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * window / window.sum())
        columns = self.edges.searchsorted(self.frames_done + np.arange(len(frames)), "right") - 1
        np.add.at(self.power, columns, np.abs(spectra) ** 2)
        self.waiting, self.frames_done = self.waiting[len(frames) * self.hop :], self.frames_done + len(frames)

    def power_db(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return 10 * np.log10(self.power.T / np.diff(self.edges))
