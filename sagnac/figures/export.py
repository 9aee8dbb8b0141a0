"""A report's figure as files: laid out once, then drawn in each format."""

import io
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from fontTools import subset  # type: ignore[import-untyped]
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from PIL import Image

from sagnac.figures.style import FONT, PlainTextFigure, can_draw, drawing, make_plain, new_figure
from sagnac.jobs import output_path

DPI = 150
VECTOR_FORMATS = ("pdf", "svg")
_COMMON_LETTERS = frozenset(
    [*map(chr, (*range(0x20, 0x7F), *range(0xA0, 0x100), *range(0x3B1, 0x3CA))), *"\n–—‘’“”…−√≤≥Δ"]
)


def export_figure(figure: Figure, footnote: str, stem: Path) -> Path:
    """Write `STEM.png`, `.pdf` and `.svg`, and give the one for a page to show."""
    with drawing(), ThreadPoolExecutor(1) as compressor:
        texts = _finish(figure, footnote)
        pixels = io.BytesIO()
        figure.savefig(pixels, format="tiff", dpi=DPI)
        compressed = compressor.submit(_save_small_png, pixels, Path(f"{stem}.png"))
        for kind in VECTOR_FORMATS:
            figure.savefig(f"{stem}.{kind}", dpi=DPI)
        compressed.result()
    # In an SVG, the reader's fonts supply the letters that ours lack.
    return Path(f"{stem}.{'png' if can_draw(text.get_text() for text in texts) else 'svg'}")


def warm_up() -> None:
    """Load now what the first figure would wait for."""
    figure, axes = new_figure(size_in=(2, 2))
    axes.set_title("φ", fontweight="bold")
    export_figure(figure, "", output_path(None, "figure"))


def _finish(figure: Figure, footnote: str) -> list[Text]:
    """Add a strip at the foot for `footnote`, and fix the layout and the fonts for good."""
    width_in, height_in = figure.get_size_inches()
    lines = textwrap.wrap(footnote, int(14 * width_in))
    strip_in = 0.15 * len(lines) + 0.06 * bool(lines)
    figure.set_size_inches(width_in, height_in + strip_in)
    share = strip_in / (height_in + strip_in)
    note = figure.text(0.05 / width_in, 0.04 / (height_in + strip_in), "\n".join(lines), fontsize=8.5, va="bottom")
    note.set_in_layout(False)
    for axis in (axis for axes in figure.axes if axes.axison for axis in (axes.xaxis, axes.yaxis)):
        axis.get_majorticklabels()  # they have no text until they are asked for
    texts = make_plain(figure)
    if all(_COMMON_LETTERS.issuperset(text.get_text()) for text in texts):
        for font in (text.get_fontproperties() for text in texts):
            if font.get_family()[0] == FONT:
                font.set_file(_small_font(font.get_style(), font.get_weight()))
    if isinstance(engine := figure.get_layout_engine(), ConstrainedLayoutEngine):
        engine.set(rect=(0, share, 1, 1 - share))
        engine.execute(figure)
    else:
        figure.axes[0].set_position((0, share, 1, 1 - share))
    figure.set_layout_engine(None)
    if isinstance(figure, PlainTextFigure):
        figure.is_finished = True
    return texts


@cache
def _small_font(style: Any, weight: str | int) -> Path:
    """The usual font with only its common letters. Each PDF would take longer to embed the whole one than to draw."""
    options = subset.Options(legacy_kern=True, notdef_outline=True)
    whole = findfont(FontProperties(family=[FONT], style=style, weight=weight))
    with subset.load_font(whole, options, dontLoadGlyphNames=True) as font:
        for table in {"FFTM", "GDEF", "GPOS", "GSUB", "MATH"}.intersection(font.keys()):  # `kern` has the kerning too
            del font[table]
        subsetter = subset.Subsetter(options)
        subsetter.populate(text="".join(_COMMON_LETTERS))
        subsetter.subset(font)
        font.save(path := output_path(None, "font.ttf"))
    return path


def _save_small_png(pixels: io.BytesIO, path: Path) -> None:
    """With a palette, a third of the size and quicker to compress."""
    image = Image.open(pixels).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, dpi=(DPI, DPI))
