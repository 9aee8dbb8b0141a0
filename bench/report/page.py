"""One self-contained page. Every text that it is given is shown as text."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from sagnac.bench.report.columns import Column
from sagnac.bench.report.table import Table
from sagnac.figures.style import can_draw, save_figure
from sagnac.tables import write_csv

DPI = 150
_SCREEN_PIXELS_AN_INCH = 100


class Page:
    """Add blocks in reading order, then `write`. Tables and figures also become files in `folder`."""

    def __init__(self, folder: Path, title: str, subtitle: str = "") -> None:
        self.folder, self.title, self.subtitle = folder, title, subtitle
        self._blocks: list[dict[str, Any]] = []

    def section(self, heading: str) -> None:
        self._add("section", text=heading)

    def paragraph(self, text: str, lead: str = "") -> None:
        """`lead` comes first, in bold."""
        self._add("paragraph", text=text, lead=lead)

    def warning(self, text: str) -> None:
        self._add("warning", text=text)

    def bullets(self, items: Iterable[str]) -> None:
        self._add("bullets", texts=list(items))

    def facts(self, facts: Mapping[str, str]) -> None:
        """Terms, each with a line of text."""
        self._add("facts", facts=facts)

    def table(
        self, name: str, frame: pd.DataFrame, columns: Sequence[Column], caption: str, *, folded: bool = False
    ) -> None:
        """Also `tables/NAME.tex`, and `tables/NAME.csv` with unrounded values. A `folded` table opens on a click."""
        table = Table.of(frame, columns, caption)
        self.save_csv(name, frame[[key for column in columns for key in column.keys if key in frame]])
        self._file("tables", f"{name}.tex").write_text(table.latex(), encoding="utf-8")
        self._add("table", name=name, table=table, folded=folded)

    def save_csv(self, name: str, frame: pd.DataFrame) -> None:
        """Write `tables/NAME.csv` alone: the numbers behind a figure."""
        write_csv(frame, self._file("tables", f"{name}.csv"))

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """Also `figures/NAME.png`."""
        file, kind = self._file("figures", f"{name}.png"), "image/png"
        _save_small_png(figure, file)
        if not can_draw(text.get_text() for text in figure.findobj(Text)):
            file, kind = file.with_suffix(".svg"), "image/svg+xml"  # the reader's fonts supply what ours lack
            save_figure(figure, file)
        source = f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"
        width = round(figure.get_figwidth() * _SCREEN_PIXELS_AN_INCH)
        self._add("figure", file=file.name, source=source, width=width, caption=caption)

    def write(self) -> Path:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        html = environment.get_template("page.html").render(page=self, blocks=self._blocks)
        (self.folder / "report.html").write_text(html, encoding="utf-8")
        return self.folder / "report.html"

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def _file(self, folder: str, name: str) -> Path:
        (self.folder / folder).mkdir(exist_ok=True)
        return self.folder / folder / name


def _save_small_png(figure: Figure, path: Path) -> None:
    """With a palette, a third of the size and quicker to compress."""
    pixels = io.BytesIO()
    save_figure(figure, pixels, format="tiff", dpi=DPI)
    image = Image.open(pixels).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, dpi=(DPI, DPI))
