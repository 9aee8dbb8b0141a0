"""A formatted table, and its LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from sagnac.bench.report.columns import Cell, Column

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

    def latex(self) -> str:
        alignment = "".join("r" if column.numeric else "l" for column in self.columns)
        lines = [
            r"% Needs \usepackage{booktabs}. Letters beyond Latin need XeLaTeX or LuaLaTeX, and a font that has them.",
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{escape_latex(self.caption)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            *self._latex_groups(),
            _latex_row([escape_latex(column.heading) for column in self.columns]),
            r"\midrule",
            *(_latex_row([_latex_cell(cell) for cell in row]) for row in self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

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


def _latex_cell(cell: Cell) -> str:
    interval = rf" {{\scriptsize {escape_latex(cell.interval)}}}" if cell.interval else ""
    return escape_latex(cell.text) + interval


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
