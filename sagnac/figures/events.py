"""Detected events on a waterfall."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from sagnac.figures.style import colour, new_figure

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
