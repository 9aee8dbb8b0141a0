"""Matrices of percentages as shaded grids, such as confusion matrices.

All are placed by hand on one pair of axes, in inches: axes and ticks for each would take several times as long.
"""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sagnac.figures.panels import WIDTH_IN
from sagnac.figures.style import new_sheet, shorten

Percentages = Float[np.ndarray, "row column"]

_CELL_IN = 0.32
_NUMBERED_CELL_IN = 0.24
_NAMED_CELL_IN = 0.09
_NAMED_ROW_IN = 0.13
_MOST_NAMED_ROWS = 30
_MOST_NUMBERED_CELLS = 2000
_GAP_IN = 0.22
_TITLE_IN = 0.3
_LABEL_IN = 0.25
_SLANT_RAD = math.radians(50)


@dataclass(frozen=True)
class _Layout:
    cell_in: float
    row_in: float
    font_pt: float
    left_in: float
    """Room for the rows' names."""
    below_in: float
    """Room for the columns' names."""
    across: int
    slant_rad: float
    numbered: bool


def grid_figure(
    grids: Mapping[str, Percentages],
    rows: Sequence[str],
    columns: Sequence[str],
    row_label: str = "",
    column_label: str = "",
    *,
    blank_zero: bool = False,
) -> Figure:
    """A titled grid for each entry. Numbers, and then names, are left out where they would be too small to read."""
    rows, columns = [shorten(name) for name in rows], [shorten(name) for name in columns]
    layout = _lay_out(len(grids), rows, columns)
    width_in, height_in = layout.cell_in * len(columns), layout.row_in * len(rows)
    pitch_in = (width_in + _GAP_IN, _TITLE_IN + height_in + layout.below_in)
    left_in = layout.left_in + _LABEL_IN * bool(row_label)
    top_in = _TITLE_IN + _LABEL_IN * (not layout.numbered)
    tall_in = top_in - _TITLE_IN + math.ceil(len(grids) / layout.across) * pitch_in[1] + _LABEL_IN * bool(column_label)
    size_in = (left_in + layout.across * pitch_in[0] + _GAP_IN, max(tall_in, _width_in([row_label], 9)))
    figure, axes = new_sheet(size_in)
    for place, (title, values) in enumerate(grids.items()):
        down, along = divmod(place, layout.across)
        box = Rectangle((left_in + along * pitch_in[0], top_in + down * pitch_in[1]), width_in, height_in)
        _draw_grid(axes, box, shorten(title), values)
        if layout.numbered:
            _write_numbers(axes, box, values, blank_zero)
        named_rows = () if along or layout.row_in < _NAMED_CELL_IN else rows
        _write_names(axes, box, named_rows, columns if layout.cell_in >= _NAMED_CELL_IN else (), layout)
    if not layout.numbered:
        _draw_key(axes, size_in[0] - _GAP_IN)
    axes.text(0.05, size_in[1] / 2, row_label, rotation=90, va="center", fontsize=9)
    axes.text((left_in + size_in[0]) / 2, size_in[1] - 0.08, column_label, ha="center", fontsize=9)
    axes.set(xlim=(0, size_in[0]), ylim=(size_in[1], 0))
    return figure


def _lay_out(n_grids: int, rows: Sequence[str], columns: Sequence[str]) -> _Layout:
    left_in = max(_width_in(rows, 8), _width_in(columns[:1], 8) * math.cos(_SLANT_RAD)) + 0.15
    room_in = WIDTH_IN - left_in - _LABEL_IN - _GAP_IN
    crowded = n_grids > 1 and n_grids * len(rows) * len(columns) > _MOST_NUMBERED_CELLS
    cell_in = min(_CELL_IN, (room_in / (1 + crowded) - _GAP_IN) / len(columns))
    across = min(n_grids, int(room_in / (min(cell_in, _NUMBERED_CELL_IN) * len(columns) + _GAP_IN) + 1e-9))
    across = math.ceil(n_grids / math.ceil(n_grids / across))
    cell_in = min(max(_CELL_IN, 1.6 / len(columns)), (room_in / across - _GAP_IN) / len(columns))
    font_pt = min(8, 62 * cell_in)
    numbered = cell_in >= _NUMBERED_CELL_IN - 1e-9
    slant_rad = _SLANT_RAD if numbered else math.pi / 2
    below_in = _width_in(columns, font_pt) * math.sin(slant_rad) + 0.15 if cell_in >= _NAMED_CELL_IN else 0.1
    row_in = min(cell_in, max(_NUMBERED_CELL_IN, 0.9 / len(rows)))
    if len(rows) <= _MOST_NAMED_ROWS:  # routes keep their names, however many classes there are
        row_in = max(row_in, _NAMED_ROW_IN)
    return _Layout(cell_in, row_in, font_pt, left_in, below_in, across, slant_rad, numbered)


def _width_in(names: Sequence[str], font_pt: float) -> float:
    def ems(letter: str) -> float:
        return 1.05 if unicodedata.east_asian_width(letter) in "WF" else 0.6 if letter.islower() else 0.72

    return max(sum(map(ems, name)) for name in names) * font_pt / 72


def _draw_grid(axes: Axes, box: Rectangle, title: str, values: Percentages) -> None:
    left, top, right, bottom = box.get_bbox().extents
    # Several pixels a cell, since some viewers blur the images in a PDF.
    times = max(1, 200 // max(values.shape))
    pixels = colormaps["Blues"](np.ma.masked_invalid(values) / 100, bytes=True).repeat(times, 0).repeat(times, 1)
    axes.imshow(pixels, extent=(left, right, bottom, top), aspect="auto", interpolation="none")
    box.set(fill=False, edgecolor="0.6", linewidth=0.6)
    axes.add_patch(box)
    font_pt = min(9.5, (box.get_width() + _GAP_IN / 2) / _width_in([title or " "], 1))
    axes.text((left + right) / 2, top - 0.07, title, ha="center", fontsize=font_pt)


def _draw_key(axes: Axes, right_in: float) -> None:
    """What the shades mean, where no numbers say it."""
    key = Rectangle((right_in - 2, 0.08), 1.6, 0.12)
    _draw_grid(axes, key, "", np.linspace(0, 100, 21)[None])
    axes.text(right_in - 2.05, 0.14, "0%", ha="right", va="center_baseline", fontsize=8)
    axes.text(right_in - 0.35, 0.14, "100%", va="center_baseline", fontsize=8)


def _write_numbers(axes: Axes, box: Rectangle, values: Percentages, blank_zero: bool) -> None:
    x, y = _centres(box, *values.shape)
    for (row, column), value in np.ndenumerate(values):
        if value != 0 or not blank_zero:
            ink = "white" if value > 55 else "black"
            axes.text(x[column], y[row], _written(value), ha="center", va="center_baseline", fontsize=7.5, color=ink)


def _written(percent: float) -> str:
    """Only none reads 0, and only all reads 100."""
    if np.isnan(percent):
        return "–"
    return "<1" if 0 < percent <= 0.5 else ">99" if 99.5 <= percent < 100 - 1e-9 else f"{percent:.0f}"


def _write_names(axes: Axes, box: Rectangle, rows: Sequence[str], columns: Sequence[str], layout: _Layout) -> None:
    font_pt, row_pt = layout.font_pt, min(8, 62 * layout.row_in)
    x, y = _centres(box, len(rows), len(columns))
    for name, height in zip(rows, y, strict=True):
        axes.text(box.get_x() - 0.06, height, name, ha="right", va="center_baseline", fontsize=row_pt)
    bottom, degrees = box.get_y() + box.get_height() + 0.06, math.degrees(layout.slant_rad)
    for name, place in zip(columns, x, strict=True):
        axes.text(place, bottom, name, ha="right", va="center", rotation=degrees, rotation_mode="anchor", size=font_pt)


def _centres(box: Rectangle, n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    x = box.get_x() + box.get_width() * (np.arange(n_columns) + 0.5) / max(n_columns, 1)
    return x, box.get_y() + box.get_height() * (np.arange(n_rows) + 0.5) / max(n_rows, 1)
