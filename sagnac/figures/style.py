"""The look shared by every figure, and the rule that users' text is drawn as it was typed."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import LogFormatterMathtext

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
SEQUENTIAL_COLOURS = "viridis"

FONT = "DejaVu Sans"
_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "SimHei",
    "Arial Unicode MS",
)
_MISSING_GLYPH = r"Glyph \d+ .*missing from font"
# SVG keeps text as text, so that the viewer's fonts supply the letters that ours lack. Many journals refuse a PDF with
# Matplotlib's usual Type 3 fonts.
_SAVING: dict[Any, Any] = {"svg.fonttype": "none", "pdf.fonttype": 42, "image.composite_image": False}


class PlainTextFigure(Figure):
    """A figure that never reads its text as maths, wherever and whenever it is drawn."""

    is_finished = False
    """Its text is plain already, and will not change."""

    def draw(self, renderer: RendererBase) -> None:
        if not self.is_finished:
            make_plain(self)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _MISSING_GLYPH)
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Show in a notebook without pyplot."""
        image = io.BytesIO()
        save_figure(self, image, format="png")
        return image.getvalue()


def make_plain(figure: Figure) -> list[Text]:
    """Make every label plain text, but for the powers of ten on log axes, and list them all."""
    powers = {
        tick.label1
        for axes in figure.axes
        for axis in (axes.xaxis, axes.yaxis)
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext)
        for tick in (*axis.get_major_ticks(), *axis.get_minor_ticks())
    }
    texts = figure.findobj(Text)
    for text in texts:
        if text not in powers and r"\mathdefault" not in text.get_text():
            text.set_parse_math(False)
            text.set_usetex(False)
            if text.get_fontfamily() == ["sans-serif"]:
                text.set_fontfamily(_font_families())
    return texts


def new_figure(
    rows: int = 1, columns: int = 1, *, size_in: tuple[float, float] = (6.0, 3.6), **grid: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them (`grid` is its other keywords)."""
    look: dict[Any, Any] = {
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "xtick.labelsize": 9,
        "ytick.labelsize": 9,
    }
    with matplotlib.rc_context(look):
        figure = PlainTextFigure(figsize=size_in, layout="constrained")
        return figure, figure.subplots(rows, columns, **grid)


def new_sheet(size_in: tuple[float, float]) -> tuple[Figure, Axes]:
    """A figure filled by one pair of unseen axes, on which to place things by hand."""
    figure = PlainTextFigure(figsize=size_in)
    figure.set_layout_engine(None)
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
    axes.set_axis_off()
    return figure, axes


@contextmanager
def drawing() -> Iterator[None]:
    """The settings under which figures are laid out and saved."""
    with matplotlib.rc_context(_SAVING), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        yield


def save_figure(figure: Figure, path: str | Path | IO[bytes], *, format: str | None = None, dpi: int = 130) -> None:
    """Write `figure` to a file or a buffer, in `format` or else the one its extension names."""
    with drawing():
        figure.savefig(path, format=format, dpi=dpi)
    if not can_draw(text.get_text() for text in figure.findobj(Text)):
        warn_of_missing_font()


def shorten(name: str, letters: int = 40) -> str:
    """A name on one line, with its middle cut out if it would crowd out the figure."""
    name = " ".join(name.split())
    return name if len(name) <= letters else f"{name[: letters // 2]}…{name[1 - letters // 2 :]}"


def colour(index: int) -> str:
    """The colour of the `index`-th class or route; the palette repeats after eight."""
    return PALETTE[index % len(PALETTE)]


def can_draw(texts: Iterable[str]) -> bool:
    """Whether the installed fonts hold every letter of `texts`."""
    letters = {ord(letter) for text in texts for letter in text if not letter.isascii()}
    return not letters or letters <= _letters_in_fonts()


@cache
def _font_families() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [FONT, *(name for name in _CJK_FONTS if name in installed)]


@cache
def _letters_in_fonts() -> set[int]:
    files = (fontManager.findfont(name) for name in _font_families())
    return {code for file in files for code in matplotlib.font_manager.get_font(file).get_charmap()}


@cache
def warn_of_missing_font() -> None:
    logging.getLogger("sagnac").warning(
        "No installed font has every letter of the labels, so PNG and PDF figures show boxes for some. "
        "Install one that does (Noto Sans CJK for Chinese), or save as SVG."
    )
