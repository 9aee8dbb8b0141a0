"""What a signal looks like: its waterfall, a trace and a spectrogram, and detected events on a waterfall."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import NullLocator

from sagnac.figures.content import MOST_FULL_TILES, Portrait, Trace
from sagnac.figures.style import PALETTE, SEQUENTIAL_COLOURS, colour, new_figure, new_sheet, shorten

if TYPE_CHECKING:
    import pandas as pd

_SPECTROGRAM_RANGE_DB = 60
_LEAST_RANGE_DB = 12
_LONGEST_TITLE = 48
_LEVEL = "dB over the noise"


def draw_portraits(portraits: Sequence[Portrait], in_seconds: bool, quantity: str, title: str) -> Figure:
    """A row for each portrait. Rows share their colour scales, so that a louder class looks louder."""
    n_traces = len(portraits[0].traces)
    size_in = (3.9 * (1 + 2 * n_traces), 0.7 + 1.75 * len(portraits) + (len(portraits) == 1))
    figure, grid = new_figure(len(portraits), 1 + 2 * n_traces, size_in=size_in, squeeze=False, sharex=True)
    figure.suptitle(title, fontsize=11)
    scale = _level_scale(portraits)
    bar: dict[str, Any] = {"aspect": 12 * len(portraits), "pad": 0.02}
    images = [_waterfall(axes, one, scale) for axes, one in zip(grid[:, 0], portraits, strict=True)]
    figure.colorbar(images[0], ax=grid[:, 0], label=_LEVEL, **bar)
    for index, unit in enumerate((quantity, "phase")[:n_traces]):
        scale = _power_scale([portrait.traces[index] for portrait in portraits])
        for row, portrait in zip(grid, portraits, strict=True):
            trace, line, spectrogram = portrait.traces[index], row[1 + 2 * index], row[2 + 2 * index]
            line.plot(*_outline(trace, portrait.span), color=PALETTE[index], linewidth=0.6)
            line.set_title(trace.name, loc="left", fontsize=9, y=1.06)  # above the axis's power of ten
            line.set_ylabel(unit, fontsize=9)
            mesh = _spectrogram(spectrogram, trace, portrait.frames_span, scale)
            spectrogram.set_ylabel("frequency (Hz)" if in_seconds else "cycles a sample", fontsize=9)
        figure.colorbar(mesh, ax=grid[:, 2 + 2 * index], label="power (dB)", **bar)
    for axes in grid[-1]:
        axes.set(xlabel="time (s)" if in_seconds else "time (samples)", xlim=portraits[0].span)
    return figure


def _percentile(arrays: Sequence[np.ndarray], percent: float) -> float:
    values = np.concatenate([array[np.isfinite(array)] for array in arrays])
    return float(np.percentile(values, percent)) if len(values) else 0.0


def _level_scale(portraits: Sequence[Portrait]) -> Normalize:
    levels = [portrait.level_db for portrait in portraits]
    floor_db = max(0, _percentile(levels, 20))
    return Normalize(floor_db, max(floor_db + _LEAST_RANGE_DB, _percentile(levels, 99.9)))


def _power_scale(traces: Sequence[Trace]) -> Normalize:
    """Up to the loudest passing event, since steady drift may be far louder still."""
    powers = [trace.power_db for trace in traces]
    passing = [power[power - 15 > np.median(power, axis=1, keepdims=True)] for power in powers]
    top_db = _percentile(powers, 99.95)
    if any(np.isfinite(found).any() for found in passing):
        top_db = max(_percentile(passing, 100), _percentile(powers, 90))
    return Normalize(min(max(top_db - _SPECTROGRAM_RANGE_DB, _percentile(powers, 10)), top_db - 1), top_db)


def _waterfall(axes: Axes, portrait: Portrait, scale: Normalize) -> AxesImage:
    title = portrait.title if len(portrait.title) <= _LONGEST_TITLE else portrait.title[: _LONGEST_TITLE - 1] + "…"
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", y=1)
    axes.set_ylabel("distance (m)" if portrait.fibre_m else "channel")
    axes.locator_params(axis="y", integer=portrait.fibre_m is None, nbins=5)
    extent = (*portrait.frames_span, *(portrait.fibre_m or (-0.5, portrait.n_channels - 0.5)))
    look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    # More rows or columns than pixels would drop some, and a short event with them.
    levels = _pooled(portrait.level_db, (120, 250))
    return axes.imshow(levels, cmap=SEQUENTIAL_COLOURS, norm=scale, extent=extent, **look)


def _pooled(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """At most this shape. By maxima, so that a short event cannot vanish."""
    for axis, (size, most) in enumerate(zip(values.shape, shape, strict=True)):
        values = np.fmax.reduceat(values, np.linspace(0, size, min(size, most), endpoint=False).astype(int), axis=axis)
    return values


def _outline(trace: Trace, span: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """A line through each column's least and greatest value looks like the full trace."""
    times = np.linspace(*span, len(trace.low), endpoint=False).repeat(2)
    return times, np.stack([trace.low, trace.high], axis=1).ravel()


def _spectrogram(axes: Axes, trace: Trace, span: tuple[float, float], scale: Normalize) -> QuadMesh:
    power_db = _pooled(trace.power_db, (len(trace.power_db), 250))
    times = np.linspace(*span, power_db.shape[1] + 1)
    if trace.frequencies[-1] > 100 * trace.frequencies[0]:
        axes.set_yscale("log")
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:g}")
    return axes.pcolormesh(times, trace.frequencies, power_db, cmap=SEQUENTIAL_COLOURS, norm=scale, rasterized=True)


_SHEET_IN = 10.0
_MARGIN_IN = 0.8
_GAP_IN = 0.1
_LINE_IN = 0.135


def contact_sheet(portraits: Sequence[Portrait], in_seconds: bool) -> Figure:
    """Small portraits on shared scales, under the lines of their titles.

    All are placed by hand on one pair of axes, in inches: axes and ticks for each would take ten times as long.
    """
    full, first = len(portraits) <= MOST_FULL_TILES, portraits[0]
    n_traces = min(len(portrait.traces) for portrait in portraits) * full
    n_lines = max(portrait.title.count("\n") for portrait in portraits) + 1 if full else 1
    across = 10 if not full else 4 if n_lines > 2 else min(6, max(3, len(portraits)))
    width_in, strip_in = (_SHEET_IN - _MARGIN_IN) / across - _GAP_IN, 0.62 if full else 0.42
    pitch_in = n_lines * _LINE_IN + 0.16 + (1 + n_traces) * (strip_in + 0.05)
    height_in = math.ceil(len(portraits) / across) * pitch_in + 0.6
    figure, axes = new_sheet((_SHEET_IN, height_in))
    scales = [_level_scale(portraits), *(_power_scale([one.traces[i] for one in portraits]) for i in range(n_traces))]
    edges = first.traces[0].frequencies if full else np.ones(1)
    frequencies, unit = np.geomspace(edges[0], edges[-1], 129)[1::2], "Hz" if in_seconds else "/sample"
    names = ["φ-OTDR\nchannel", f"its busiest\n({unit})", f"Sagnac\n({unit})"] if full else ["channel"]
    ticks = [(0, first.n_channels - 1), *[(edges[0], edges[-1])] * n_traces]
    for place, portrait in enumerate(portraits):
        down, along = divmod(place, across)
        left, top = _MARGIN_IN + along * (width_in + _GAP_IN), down * pitch_in + 0.1
        for number, line in enumerate(portrait.title.split("\n")[:n_lines]):
            name, weight = shorten(line, int(width_in * (17 if number else 14))), "normal" if number else "bold"
            axes.text(left, top + (number + 0.8) * _LINE_IN, name, fontsize=7.5, fontweight=weight)
        images = [portrait.level_db, *(_at(trace, frequencies) for trace in portrait.traces[:n_traces])]
        for number, (image, scale) in enumerate(zip(images, scales, strict=True)):
            upper = top + n_lines * _LINE_IN + 0.04 + number * (strip_in + 0.05)
            _paint(axes, _pooled(image, (64, int(110 * width_in))), scale, left, upper, width_in, strip_in)
            if along == 0:
                _name_strip(axes, names[number], ticks[number], upper, strip_in)
    start, end = first.span
    note = f"Each picture spans {end - start:g} {'s' if in_seconds else 'samples'}, from left to right."
    axes.text(_MARGIN_IN, height_in - 0.33, note + " Frequency is on a log scale." * full, fontsize=7.5, va="center")
    keys = (f"φ-OTDR: {_LEVEL}", "its busiest channel: power (dB)", "Sagnac: power (dB)")
    for number, (scale, key) in enumerate(zip(scales, keys, strict=False)):
        left, middle = _MARGIN_IN + 3.1 * number, height_in - 0.12
        _paint(axes, np.linspace(scale.vmin or 0, scale.vmax or 0, 32)[None], scale, left, middle - 0.05, 0.45, 0.1)
        words = f"{key}, {scale.vmin:.0f} to {scale.vmax:.0f}".replace(" -", " −")
        axes.text(left + 0.5, middle, words, fontsize=7.5, va="center")
    axes.set(xlim=(0, _SHEET_IN), ylim=(height_in, 0))
    return figure


def _at(trace: Trace, frequencies: np.ndarray) -> np.ndarray:
    """The spectrogram's rows at these frequencies, blank where it has none."""
    padded = np.pad(trace.power_db, ((1, 1), (0, 0)), constant_values=np.nan)
    return padded[trace.frequencies.searchsorted(frequencies)]


def _paint(
    axes: Axes, values: np.ndarray, scale: Normalize, left: float, top: float, width: float, height: float
) -> None:
    colours = colormaps[SEQUENTIAL_COLOURS](scale(np.ma.masked_invalid(values)), bytes=True)
    extent = (left, left + width, top + height, top)
    axes.imshow(colours, origin="lower", aspect="auto", interpolation="none", extent=extent)


def _name_strip(axes: Axes, name: str, ends: tuple[float, float], top: float, height: float) -> None:
    axes.text(0.17, top + height / 2, name, fontsize=7, rotation=90, ha="center", va="center")
    for end, y, side in zip(ends, (top + height, top), ("bottom", "top"), strict=True):
        number = f"{end:,.0f}" if end >= 10 else f"{end:.2g}"
        axes.text(_MARGIN_IN - 0.04, y, number, fontsize=7, ha="right", va=side)


_WATERFALL_ROWS = 550


class Mark(NamedTuple):
    """An event on a waterfall: a line between its first and last place, or the area between them."""

    name: str
    start: float
    end: float
    first_place: float
    last_place: float
    is_area: bool = False


def event_waterfall(
    excess_db: Float[np.ndarray, "row column"],
    spans: Float[np.ndarray, "row 2"],
    places: Float[np.ndarray, " channel"],
    marks: Sequence[Mark],
    time_label: str,
    fibre_label: str,
) -> Figure:
    """Each row covers its span of time. Gaps are tinted or, where they would fill the picture, closed up."""
    times = heights = np.maximum.accumulate(spans.ravel())
    lengths = np.diff(times)
    if lengths[1::2].sum() > 3 * lengths[::2].sum():
        lengths[1::2] = 0
        heights, time_label = np.append(0, lengths.cumsum()), f"{time_label}, without the gaps"
    scaled = (heights - heights[0]) / (heights[-1] - heights[0]) * _WATERFALL_ROWS
    image = np.full((_WATERFALL_ROWS, excess_db.shape[1]), np.nan, np.float32)
    for row, (low, high) in zip(excess_db, scaled.round().astype(int).reshape(-1, 2), strict=True):
        pixels = slice(min(low, _WATERFALL_ROWS - 1), max(high, low + 1))
        image[pixels] = np.fmax(image[pixels], row)
    figure, axes = new_figure(size_in=(10, 5))
    half = (places[-1] - places[0]) / (len(places) - 1) / 2 if len(places) > 1 else 0.5
    extent = (places[0] - half, places[-1] + half, heights[0], heights[-1])
    shades = colormaps["Greys"].with_extremes(bad="#f6e8c3")
    look: dict[str, Any] = {"aspect": "auto", "origin": "lower", "interpolation": "nearest"}
    shown = axes.imshow(_pooled(image, (_WATERFALL_ROWS, 1024)), cmap=shades, vmin=3, vmax=33, extent=extent, **look)
    names, keys = sorted({mark.name for mark in marks}), []
    for index, name in enumerate(names):
        points = []
        for _, start, end, first, last, is_area in (mark for mark in marks if mark.name == name):
            low, high = np.interp([start, end], times, heights)
            left, right = first - half, last + half
            box = [(left, low), (right, low), (right, high), (left, high), (left, low)]
            points += [*(box if is_area else [(first, low), (last, high)]), (np.nan, np.nan)]
        keys += axes.plot(*np.array(points).T, color=colour(index), linewidth=1.5, marker="_", markersize=8)
    if keys:
        figure.legend(keys, names, loc="outside upper center", ncols=min(len(names), 7), frameon=False)
    axes.set(xlabel=fibre_label, ylabel=time_label, xlim=extent[:2], ylim=extent[2:])
    figure.colorbar(shown, label="most raised band over its usual level (dB)", extend="max")
    return figure


def detection_curve(curve: "pd.DataFrame", threshold: float) -> Figure:
    """The share of threats detected against false alarms, with the intervals of both at the `threshold` in use."""
    is_rate = curve["false_alarms_km_day"].notna().all()
    false = curve["false_alarms_km_day" if is_rate else "false_alarms"]
    figure, axes = new_figure(size_in=(6.5, 4.2))
    low, share, high = (100 * curve[f"detection{end}"] for end in ("_low", "", "_high"))
    axes.fill_between(false, low, high, step="post", color=PALETTE[0], alpha=0.15, linewidth=0, label="95% interval")
    axes.step(false, share, where="post", color=PALETTE[0], label="as the threshold falls")
    used = (curve["threshold"] == threshold).idxmax()
    ends = [curve[f"false_alarms_km_day_{end}"][used] if is_rate else false[used] for end in ("low", "high")]
    x, y = false[used], share[used]
    axes.plot([*ends, np.nan, x, x], [y, y, np.nan, low[used], high[used]], color=PALETTE[1], clip_on=False)
    axes.plot(x, y, "o", color=PALETTE[1], label="threshold in use", clip_on=False)
    one = (false / curve["false_alarms"]).max() if curve["false_alarms"].any() else max(ends[1], 1)
    axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(one)), linscale=0.5)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.set(xlim=(0, 1.3 * max(false.max(), ends[1], 1)), ylim=(0, 102), ylabel="threats detected (%)")
    axes.set_xlabel("false alarms a kilometre and day" if is_rate else "false alarms in the record")
    axes.legend(loc="lower right", frameon=False)
    return figure
