"""Scores of the ways to divide channels between two branches."""

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sagnac.figures.panels import WIDTH_IN, look
from sagnac.figures.style import colour, new_figure

_SIZE_IN = (WIDTH_IN, 3.2)


def ranking_figure(scores: Float[np.ndarray, " rank"], in_a: Bool[np.ndarray, "best channel"]) -> Figure:
    """Every score, best first, beside the branch of each channel in the best groupings."""
    figure, (curve, grid) = new_figure(1, 2, size_in=_SIZE_IN)
    curve.plot(np.arange(len(scores)) + 1, scores, ".", markersize=4)
    curve.set(xlabel="Rank", ylabel="Score")
    best, channels = in_a.shape
    edges = np.arange(channels + 1) - 0.5, np.arange(best + 1) + 0.5
    grid.pcolormesh(*edges, in_a, cmap=ListedColormap(["0.88", colour(0)]), vmin=0, vmax=1, edgecolor="w", lw=0.4)
    grid.set(xlabel="Channel (dark: branch A)", ylabel="Rank", ylim=(best + 0.5, 0.5))
    for axis in (curve.xaxis, grid.xaxis, grid.yaxis):
        axis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    return figure


def screening_figure(
    accuracy_percent: Float[np.ndarray, "place seed"], scores: Float[np.ndarray, " place"] | None
) -> Figure:
    """Each seed's accuracy for each candidate: by its place and, if there are `scores`, against those."""
    figure, grid = new_figure(1, 1 if scores is None else 2, size_in=_SIZE_IN, squeeze=False, sharey=True)
    first = grid[0, 0]
    _draw_seeds(first, np.arange(len(accuracy_percent)) + 1, accuracy_percent)
    first.set(xlabel="Place in screening", ylabel="Validation accuracy (%)")
    first.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if scores is not None:
        _draw_seeds(grid[0, 1], scores, accuracy_percent)
        grid[0, 1].set(xlabel="Score from the ranking network")
    return figure


def _draw_seeds(axes: Axes, x: np.ndarray, accuracy_percent: Float[np.ndarray, "place seed"]) -> None:
    axes.vlines(x, accuracy_percent.min(axis=1), accuracy_percent.max(axis=1), color="0.7", linewidth=1)
    for seed, values in enumerate(accuracy_percent.T):
        axes.plot(x, values, **look(seed), linewidth=0)
