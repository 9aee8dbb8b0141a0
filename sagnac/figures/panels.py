"""Lines or points with intervals, in panels that share one legend, and forest plots."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from sagnac.figures.content import Estimates, Panel, Series
from sagnac.figures.style import PALETTE, colour, new_figure, shorten

WIDTH_IN = 10.0
_MARKERS = "osD^vPX<>*h"
_DASHES = ("-", "--", "-.", ":")
_MOST_MARKED_POINTS = 15
_LETTERS_AN_INCH = 13
_OURS = {"color": colour(0), "marker": "o", "markersize": 5}
_REFERENCE = {"color": colour(1), "marker": "D", "markersize": 4.5, "markerfacecolor": "none"}


def panel_figure(
    panels: Sequence[Panel],
    *,
    lines: bool = True,
    columns: int | None = None,
    share_y: bool = False,
    height_in: float = 2.8,
    order: Sequence[str] = (),
) -> Figure:
    """Lines with bands, or points with bars. `order` lists the labels, so that several figures style them alike."""
    drawn = dict.fromkeys(series.label for panel in panels for series in panel.series)
    looks = {label: look(i) for i, label in enumerate(dict.fromkeys([*order, *drawn])) if label in drawn}
    columns = min(columns or (2 if len(panels) == 4 else 3), len(panels))
    rows, width_in = math.ceil(len(panels) / columns), WIDTH_IN if columns > 1 or not lines else 7.0
    size_in = (width_in, rows * height_in + 0.2 * math.ceil(len(looks) / _legend_columns(looks, width_in)))
    figure, grid = new_figure(rows, columns, size_in=size_in, squeeze=False, sharey=share_y)
    for axes, panel in zip(grid.flat, panels, strict=False):
        _draw(axes, panel, looks, lines, width_in / columns)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    add_legend(figure, looks, lines)
    return figure


def look(index: int) -> dict[str, Any]:
    """The colour, marker and dashes of the `index`-th series, which tell it apart in grey print too."""
    dashes = _DASHES[index // len(PALETTE) % len(_DASHES)]
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)], "linestyle": dashes, "markersize": 4.5}


def add_legend(figure: Figure, looks: Mapping[str, Mapping[str, Any]], lines: bool = True) -> None:
    if labels := [label for label in looks if label]:
        handles = [Line2D([], [], **looks[label], linewidth=1.4 * lines) for label in labels]
        columns = _legend_columns(looks, figure.get_figwidth())
        names = [shorten(label) for label in labels]
        figure.legend(handles, names, loc="outside upper center", ncols=columns, frameon=False, fontsize=9)


def _legend_columns(looks: Mapping[str, Any], width_in: float) -> int:
    fitting = max(int(width_in * _LETTERS_AN_INCH / (max((len(shorten(label)) for label in looks), default=0) + 8)), 1)
    return max(math.ceil(len(looks) / max(math.ceil(len(looks) / fitting), 1)), 1)


def _draw(axes: Axes, panel: Panel, looks: Mapping[str, dict[str, Any]], lines: bool, width_in: float) -> None:
    names = list(dict.fromkeys(x for one in panel.series for x in np.asarray(one.x).tolist() if isinstance(x, str)))
    if panel.log_x and not names:
        axes.set_xscale("log")
    for position, series in enumerate(panel.series):
        x = np.array([names.index(x) if names else x for x in np.asarray(series.x).tolist()], float)
        if names and not lines:
            x += ((position + 0.5) / len(panel.series) - 0.5) * min(0.75, 0.2 * len(panel.series))
        joints = {"drawstyle": "steps-post" if panel.steps else "default"}
        _draw_series(axes, x, series, looks[series.label] | joints, lines or panel.steps)
    if panel.diagonal:
        axes.axline((0, 0), slope=1, color="0.5", linewidth=0.8, zorder=0)
    if panel.level is not None:
        axes.axhline(panel.level, color="0.5", linewidth=0.8, zorder=0)
    if panel.mark is not None:
        axes.axvline(panel.mark, color="0.5", linewidth=0.8, zorder=0)
    # Even a limit of None would freeze the axis, and cut off later panels that share it.
    limits = {key: given for key, given in (("xlim", panel.x_limits), ("ylim", panel.y_limits)) if given}
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, **limits)
    axes.set_title(textwrap.fill(panel.title, int(12 * width_in), max_lines=3, placeholder="…"), fontsize=10, y=1)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)
    if names:
        _name_ticks(axes, names, width_in)
        if len(panel.series) > 2 and not lines:
            axes.vlines(
                np.arange(1, len(names)) - 0.5, 0, 1, "0.8", linewidth=0.8, transform=axes.get_xaxis_transform()
            )
    elif panel.log_x:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_locator(NullLocator())
    elif all(np.asarray(series.x).dtype.kind in "iu" for series in panel.series):
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def _draw_series(axes: Axes, x: np.ndarray, series: Series, style: dict[str, Any], lines: bool) -> None:
    if series.low is not None and series.high is not None:
        low, high = np.asarray(series.low, float), np.asarray(series.high, float)
        if lines and len(x) > 1:
            axes.fill_between(x, low, high, color=style["color"], alpha=0.13, linewidth=0)
        else:
            axes.vlines(x, low, high, color=style["color"], linewidth=1.1)
    every: float = math.ceil(len(x) / 5) if lines and len(x) > _MOST_MARKED_POINTS else 1
    if style["drawstyle"] != "default":  # by distance, since steps crowd at one end of a log axis
        every = 0.2
    axes.plot(x, np.asarray(series.y, float), **style, linewidth=1.4 * lines, markevery=every)


def _name_ticks(axes: Axes, names: Sequence[str], width_in: float) -> None:
    room = int((width_in - 0.6) * _LETTERS_AN_INCH / len(names))
    if max(len(word) for name in names for word in name.split(" ")) < room:
        axes.set_xticks(range(len(names)), [textwrap.fill(name, room, break_on_hyphens=False) for name in names])
    else:
        axes.set_xticks(
            range(len(names)), [shorten(name) for name in names], rotation=40, ha="right", rotation_mode="anchor"
        )
    axes.set_xlim(-0.5, len(names) - 0.5)


def forest_figure(names: Sequence[str], panels: Sequence[Estimates], label: str, reference_label: str) -> Figure:
    figure, grid = new_figure(1, len(panels), size_in=(WIDTH_IN, 1.15 + 0.25 * len(names)), squeeze=False)
    rows = np.arange(len(names))
    for axes, panel in zip(grid[0], panels, strict=True):
        axes.barh(rows[::2], 1, height=1, color="0.955", transform=axes.get_yaxis_transform(), zorder=0)
        axes.hlines(rows, panel.low, panel.high, color=_OURS["color"], linewidth=1.3)
        axes.plot(panel.value, rows, **_OURS, linewidth=0)
        axes.plot(panel.reference, rows, **_REFERENCE, linewidth=0)
        top = np.nanmax([5, *panel.value, *panel.high, *panel.reference])
        axes.set(xlim=(-0.04 * top, 1.04 * top), ylim=(len(names) - 0.5, -0.5), yticks=[])
        axes.set_xlabel(panel.title, fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    grid[0, 0].set_yticks(rows, [shorten(name) for name in names])
    if any(np.isfinite(panel.reference).any() for panel in panels):
        add_legend(figure, {label: _OURS, reference_label: _REFERENCE}, lines=False)
    return figure
