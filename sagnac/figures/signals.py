"""What a signal looks like: its waterfall, a trace and a spectrogram, and detected events on a waterfall."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sagnac.figures.style import PALETTE, SEQUENTIAL_COLOURS, colour, new_figure

_SPECTROGRAM_RANGE_DB = 60
_LEAST_RANGE_DB = 6
_MOST_LINEAR_BINS = 64
_LONGEST_TITLE = 48


@dataclass(frozen=True)
class Trace:
    """One channel, reduced to columns of time."""

    name: str
    low: Float[np.ndarray, " column"]
    high: Float[np.ndarray, " column"]
    power_db: Float[np.ndarray, "frequency frame"]
    """From zero to half the sample rate."""


@dataclass(frozen=True)
class Portrait:
    """One segment, reduced to what a figure can show."""

    title: str
    level_db: Float[np.ndarray, "row column"]
    """Power over each channel's noise floor."""
    n_channels: int
    n_samples: int
    traces: Sequence[Trace]
    """A φ-OTDR channel and then, if there is one, the Sagnac signal."""
    fibre_m: tuple[float, float] | None = None
    """The near edge of the first channel and the far edge of the last."""


def draw_portraits(portraits: Sequence[Portrait], sample_rate_hz: float | None, quantity: str, title: str) -> Figure:
    """A row for each portrait. Rows share their colour scales, so that a louder class looks louder."""
    n_traces = len(portraits[0].traces)
    size_in = (3.9 * (1 + 2 * n_traces), 0.7 + 1.75 * len(portraits) + (len(portraits) == 1))
    figure, grid = new_figure(len(portraits), 1 + 2 * n_traces, size_in=size_in, squeeze=False, sharex=True)
    figure.suptitle(title, fontsize=11)
    duration = portraits[0].n_samples / (sample_rate_hz or 1)
    levels = [portrait.level_db for portrait in portraits]
    floor_db = max(0, _percentile(levels, 20))
    scale = Normalize(floor_db, max(floor_db + _LEAST_RANGE_DB, _percentile(levels, 99.8)))
    images = [_waterfall(axes, one, duration, scale) for axes, one in zip(grid[:, 0], portraits, strict=True)]
    figure.colorbar(images[0], ax=grid[:, 0], label="dB over the channel's noise", aspect=12 * len(portraits), pad=0.02)
    for index, unit in enumerate((quantity, "phase")[:n_traces]):
        traces = [portrait.traces[index] for portrait in portraits]
        _draw_traces(grid[:, 1 + 2 * index], traces, duration, unit, PALETTE[index])
        image = _draw_spectrograms(grid[:, 2 + 2 * index], traces, duration, sample_rate_hz)
        figure.colorbar(image, ax=grid[:, 2 + 2 * index], label="power (dB)", aspect=12 * len(portraits), pad=0.02)
    for axes in grid[-1]:
        axes.set_xlabel("time (s)" if sample_rate_hz else "time (samples)")
    return figure


def _percentile(arrays: Sequence[np.ndarray], percent: float) -> float:
    values = np.concatenate([array[np.isfinite(array)] for array in arrays])
    return float(np.percentile(values, percent)) if len(values) else 0.0


def _waterfall(axes: Axes, portrait: Portrait, duration: float, scale: Normalize) -> AxesImage:
    title = portrait.title if len(portrait.title) <= _LONGEST_TITLE else portrait.title[: _LONGEST_TITLE - 1] + "…"
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_ylabel("distance (m)" if portrait.fibre_m else "channel")
    axes.locator_params(axis="y", integer=portrait.fibre_m is None, nbins=5)
    extent = (0, duration, *(portrait.fibre_m or (-0.5, portrait.n_channels - 0.5)))
    look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    return axes.imshow(portrait.level_db, cmap=SEQUENTIAL_COLOURS, norm=scale, extent=extent, **look)


def _draw_traces(column: Sequence[Axes], traces: Sequence[Trace], duration: float, unit: str, colour: str) -> None:
    for axes, trace in zip(column, traces, strict=True):
        # A line through each column's least and greatest value looks like the full trace.
        times = np.linspace(0, duration, len(trace.low), endpoint=False).repeat(2)
        axes.plot(times, np.stack([trace.low, trace.high], axis=1).ravel(), color=colour, linewidth=0.6)
        axes.set_title(trace.name, loc="left", fontsize=9)
        axes.set_ylabel(unit, fontsize=9)


def _draw_spectrograms(
    column: Sequence[Axes], traces: Sequence[Trace], duration: float, sample_rate_hz: float | None
) -> QuadMesh:
    top_db = _percentile([trace.power_db for trace in traces], 99.95)
    floor_db = max(top_db - _SPECTROGRAM_RANGE_DB, _percentile([trace.power_db for trace in traces], 20))
    scale = Normalize(min(floor_db, top_db - 1), top_db)
    for axes, trace in zip(column, traces, strict=True):
        n_bins, n_frames = trace.power_db.shape
        # Without the bin at zero, which the frames' detrending empties.
        frequencies = (np.arange(n_bins) + 0.5) * (sample_rate_hz or 1) / max(1, 2 * (n_bins - 1))
        times = np.linspace(0, duration, n_frames + 1)
        mesh = axes.pcolormesh(
            times, frequencies, trace.power_db[1:], cmap=SEQUENTIAL_COLOURS, norm=scale, rasterized=True
        )
        axes.set_yscale("log" if n_bins > _MOST_LINEAR_BINS else "linear")
        axes.set_ylabel("frequency (Hz)" if sample_rate_hz else "cycles a sample", fontsize=9)
    return mesh


MAX_PIXELS = 1500


def event_waterfall(
    excess_db: Float[np.ndarray, "step channel"],
    time_range: tuple[float, float],
    fibre_range: tuple[float, float],
    events: Sequence[tuple[str, float, float, float]],
    time_label: str,
    fibre_label: str,
) -> Figure:
    """Each event is its class, start, end and place, in the units of the two ranges."""
    for axis, size in enumerate(excess_db.shape):  # by maxima, so that a short event cannot vanish
        excess_db = np.maximum.reduceat(excess_db, np.arange(0, size, -(-size // MAX_PIXELS)), axis=axis)
    figure, axes = new_figure(size_in=(10, 5))
    extent = (fibre_range[0], max(fibre_range[1], fibre_range[0] + 1), *time_range)
    image = axes.imshow(excess_db, cmap="Greys", vmin=0, vmax=20, aspect="auto", origin="lower", extent=extent)
    names = sorted({event[0] for event in events})
    marks = []
    for index, name in enumerate(names):
        start, end, place = np.array([event[1:] for event in events if event[0] == name]).T
        caps = {"fmt": "none", "capsize": 5, "elinewidth": 1.2, "ecolor": colour(index)}
        marks.append(axes.errorbar(place, (start + end) / 2, (end - start) / 2, **caps))
    if marks:
        figure.legend(marks, names, loc="outside upper center", ncols=min(len(names), 6), frameon=False)
    axes.set(xlabel=fibre_label, ylabel=time_label)
    figure.colorbar(image, label="most raised band over its usual level (dB)", extend="max")
    return figure
