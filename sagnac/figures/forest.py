"""A row for each name and a panel for each score, with intervals and reference values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sagnac.figures.panels import WIDTH_IN, add_legend, shorten
from sagnac.figures.style import colour, new_figure

_OURS = {"color": colour(0), "marker": "o", "markersize": 5}
_REFERENCE = {"color": colour(1), "marker": "D", "markersize": 4.5, "markerfacecolor": "none"}


class Estimates(NamedTuple):
    """Percentages, one for each name. NaN is left out."""

    title: str
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    reference: np.ndarray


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
