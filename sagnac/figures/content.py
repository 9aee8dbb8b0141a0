"""What figures show. It is apart from how they are drawn, so that a command can leave Matplotlib to the pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FULL_TILES = 24
"""More portraits than this are drawn small, as waterfalls under one line."""


class Drawing:
    """A call, yet to be made, of a `function` in this package, such as `panels:panel_figure`."""

    def __init__(self, function: str, *arguments: Any, **options: Any) -> None:
        self.function, self.arguments, self.options = function, arguments, options

    def draw(self) -> "Figure":
        return resolve_name(f"sagnac.figures.{self.function}")(*self.arguments, **self.options)


@dataclass(frozen=True)
class Series:
    label: str
    x: ArrayLike
    """Numbers, or the names of categories."""
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None


@dataclass(frozen=True)
class Panel:
    series: Sequence[Series]
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None
    log_x: bool = False
    level: float | None = None
    """The height of a grey line to compare with, such as zero or chance."""
    diagonal: bool = False
    """A grey line on which y equals x."""
    steps: bool = False
    """Each y holds until the next x, on a line even among panels of points."""
    mark: float | None = None
    """The place of an upright grey line, such as a target."""


class Estimates(NamedTuple):
    """Percentages, one for each name. NaN is left out."""

    title: str
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    reference: np.ndarray


@dataclass(frozen=True)
class Trace:
    """One channel, reduced to columns of time."""

    name: str
    low: Float[np.ndarray, " column"]
    high: Float[np.ndarray, " column"]
    power_db: Float[np.ndarray, "row frame"]
    frequencies: Float[np.ndarray, " row+1"]
    """The edges of those rows."""


@dataclass(frozen=True)
class Portrait:
    """One segment, reduced to what a figure can show."""

    title: str
    level_db: Float[np.ndarray, "row frame"]
    """Power over each channel's noise."""
    n_channels: int
    span: tuple[float, float]
    frames_span: tuple[float, float]
    """The part of `span` that the frames stand for."""
    traces: Sequence[Trace]
    """A φ-OTDR channel and then, if there is one, the Sagnac signal."""
    fibre_m: tuple[float, float] | None = None
    """The near edge of the first channel and the far edge of the last."""
