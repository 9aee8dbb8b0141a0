"""A formatted table, and its LaTeX."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from sagnac.bench.report.columns import Cell, Column

_ROWS_A_PAGE = 18
_HEADING_LETTERS = 11
_CONTINUED = r"\addtocounter{table}{-1}\caption[]{(continued)}"
_TIGHT = r"\setlength{\tabcolsep}{4pt}"
_SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    # A row that starts with one of these would be read as an option of the line break before it.
    | {letter: f"{{{letter}}}" for letter in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "–": "--",
        "−": "$-$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "φ": r"$\varphi$",
        "µ": r"$\mu$",
        "√": r"$\surd$",
    }
)


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: list[list[Cell]]
    caption: str

    @classmethod
    def of(cls, frame: pd.DataFrame, columns: Sequence[Column], caption: str) -> "Table":
        return cls(columns, [[column.cell(row) for column in columns] for row in frame.to_dict("records")], caption)

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The upper headings, and how many columns each spans. Empty if there are none."""
        spans = [(group, len(list(run))) for group, run in groupby(column.group for column in self.columns)]
        return spans if any(group for group, _ in spans) else []

    def latex(self, caption: str, label: str) -> str:
        """A float that shrinks to the line's width. Further rows continue in further floats, under the same number."""
        alignment = "".join("r" if column.numeric else "l" for column in self.columns)
        head = [r"\toprule", *self._latex_groups(), _latex_row(map(_latex_heading, self.columns)), r"\midrule"]
        lines = ["% Needs the packages booktabs and graphicx. Names in other scripts need XeLaTeX and a font for them."]
        for first in range(0, max(1, len(self.rows)), _ROWS_A_PAGE):
            title = _CONTINUED if first else rf"\caption{{{escape_latex(caption)}}}\label{{{label}}}"
            lines += [r"\begin{table}[htp]", r"\centering\small" + _TIGHT, title, r"\smallskip", _SHRINK]
            lines += [rf"\begin{{tabular}}{{{alignment}}}", *head]
            lines += [_latex_row(map(_latex_cell, row)) for row in self.rows[first : first + _ROWS_A_PAGE]]
            lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
        return "\n".join([*lines, ""])

    def _latex_groups(self) -> list[str]:
        cells, rules, first = [], [], 1
        for group, span in self.groups:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(group)}}}")
            if group:
                rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
            first += span
        return [_latex_row(cells), " ".join(rules)] if cells else []


def escape_latex(text: str) -> str:
    """Text that LaTeX prints as it is."""
    pieces = re.split(r"(?<=-)(?=-)", " ".join(text.split()))  # two hyphens would fuse into a dash
    return "{}".join(piece.translate(_LATEX) for piece in pieces)


def _latex_heading(column: Column) -> str:
    lines = textwrap.wrap(column.heading, _HEADING_LETTERS, break_long_words=False, break_on_hyphens=False)
    return _stacked([escape_latex(line) for line in lines], "b", "r" if column.numeric else "l")


def _latex_cell(cell: Cell) -> str:
    interval = [rf"\scriptsize {escape_latex(cell.interval)}"] if cell.interval else []
    return _stacked([escape_latex(cell.text), *interval], "t", "r")


def _stacked(lines: Sequence[str], anchor: str, side: str) -> str:
    joined = r"\\".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}" if len(lines) > 1 else joined


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
