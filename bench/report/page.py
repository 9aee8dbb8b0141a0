"""One self-contained page. Every text that it is given is shown as text."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from sagnac.bench.evaluation.run import RECORD, Run, RunRecord
from sagnac.bench.evaluation.statistics import LEVEL
from sagnac.bench.report.columns import Column, counted, listed
from sagnac.bench.report.origin import origin as origin_of
from sagnac.bench.report.table import Table
from sagnac.figures.content import Drawing
from sagnac.figures.pool import Export, Picture
from sagnac.tables import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEDIA_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}
_SCREEN_PIXELS_AN_INCH = 100
_MOST_ROWS = 400
_MOST_NAMED_DATASETS = 3
_TERMS = {
    "NAR": "NAR, the nuisance alarm rate, is the share of background segments that raise an alarm.",
    "FNR": "FNR, the false negative rate, is the share of threat segments that raise none.",
}


class Page:
    """Add blocks in reading order, then `write`. Tables and figures also become files in `folder`.

    Those files must stand alone in a paper. So in a run's folder, each says whether its data is simulated, and
    names the run's route if there is only one. Their options `origin` and `routes` say it instead.
    """

    def __init__(self, folder: Path, title: str, subtitle: str = "", record: RunRecord | None = None) -> None:
        self.folder, self.title, self.subtitle = folder, title, subtitle
        self.record = record = record or (Run(folder).metadata if (folder / RECORD).exists() else None)
        self.origin = origin_of(record) if record else ""
        self.routes = list(record.routes) if record and len(record.routes) == 1 else []
        self._blocks: list[dict[str, Any]] = []
        self._exports: dict[str, Export] = {}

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
        self,
        name: str,
        frame: pd.DataFrame,
        columns: Sequence[Column],
        caption: str,
        *,
        folded: bool = False,
        most_rows: int = _MOST_ROWS,
        origin: str | None = None,
        routes: Sequence[str] | None = None,
    ) -> None:
        """Also `tables/NAME.tex`, and `tables/NAME.csv` with every row unrounded. A `folded` table opens on a click."""
        keys = list(dict.fromkeys(key for column in columns for key in column.keys if key in frame))
        self.save_csv(name, frame[keys])
        origin = self.origin if origin is None else origin
        routes = routes if routes is not None else [] if "route" in keys else self.routes
        cut = f"Only the first {most_rows:,} of {len(frame):,} rows are shown." * (len(frame) > most_rows)
        table = Table.of(frame.head(most_rows), columns, _joined(_opened(origin, caption), _named(routes), cut))
        latex = table.latex(self._alone(table, own=bool(origin)), self._label(name))
        self._file("tables", f"{name}.tex").write_text(latex, encoding="utf-8")
        self._add("table", name=name, table=table, folded=folded)

    def _alone(self, table: Table, own: bool) -> str:
        """The table's caption, with what the page says elsewhere. Published figures are not the run's `own`."""
        headings = " ".join(f"{column.group} {column.heading}" for column in table.columns)
        words = set(re.findall(r"\w+", f"{headings} {table.caption} {' '.join(row[0].text for row in table.rows)}"))
        notes = [meaning for term, meaning in _TERMS.items() if term in words]
        if any(cell.interval for row in table.rows for cell in row):
            notes.insert(0, f"Brackets hold {LEVEL:.0%} intervals.")
        if own and (record := self.record):
            # A study describes only the datasets that it audits, and may have used many more.
            if 0 < len(record.datasets) <= _MOST_NAMED_DATASETS and len(record.fingerprints) <= len(record.datasets):
                notes.append(f"Data: {listed(found.name for found in record.datasets)}.")
            if leaked := record.audit.test_segments_in_shared_recordings:
                verb = "shares" if leaked == 1 else "share"
                notes.append(f"{counted(leaked, 'test segment')} {verb} a recording with the training data.")
        return _joined(table.caption, *notes)

    def _label(self, name: str) -> str:
        """`tab:bench-street-results`, so that the tables of several runs fit in one paper."""
        record = self.record
        run = [record.kind, *(found.name.removesuffix(".zarr") for found in record.datasets[:1])] if record else []
        return "tab:" + "-".join(re.findall(r"[A-Za-z0-9]+", " ".join([*run, name])))

    def save_csv(self, name: str, frame: pd.DataFrame) -> None:
        """Write `tables/NAME.csv` alone: the numbers behind a figure."""
        write_csv(frame, self._file("tables", f"{name}.csv"))

    def figure(
        self,
        name: str,
        figure: "Figure | Drawing",
        caption: str,
        *,
        origin: str | None = None,
        routes: Sequence[str] | None = None,
    ) -> None:
        """Also `figures/NAME.png`, `.pdf` and `.svg`, once the page is written. `figure` must not change after this."""
        origin = self.origin if origin is None else origin
        footnote = _joined(f"{origin}." * bool(origin), _named(self.routes if routes is None else routes))
        self._exports[name] = Export(figure, footnote, self._file("figures", name))
        self._add("figure", name=name, caption=_opened(origin, caption))

    def write(self) -> Path:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        template = environment.get_template("page.html")
        images = {name: _embedded(export.result()) for name, export in self._exports.items()}
        html = template.render(page=self, blocks=self._blocks, images=images)
        (self.folder / "report.html").write_text(html, encoding="utf-8")
        return self.folder / "report.html"

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def _file(self, folder: str, name: str) -> Path:
        (self.folder / folder).mkdir(exist_ok=True)
        return self.folder / folder / name


def _embedded(picture: Picture) -> dict[str, str | int]:
    if picture.file.suffix == ".svg":
        from sagnac.figures.style import warn_of_missing_font  # Matplotlib is slow to load

        warn_of_missing_font()
    source = f"data:{_MEDIA_TYPES[picture.file.suffix]};base64,{base64.b64encode(picture.file.read_bytes()).decode()}"
    return {"source": source, "width": round(picture.width_in * _SCREEN_PIXELS_AN_INCH)}


def _opened(origin: str, caption: str) -> str:
    return caption if caption.startswith(origin) else f"{origin}. {caption}"


def _named(routes: Sequence[str]) -> str:
    return f"Route{'s' * (len(routes) > 1)}: {listed(routes)}." if routes else ""


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
