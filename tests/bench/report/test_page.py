import base64
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sagnac.bench.report import columns, page, paper
from sagnac.bench.report.table import escape_latex
from sagnac.figures.grids import grid_figure
from sagnac.tables import read_csv
from tests.bench.report.reading import AWKWARD, Reading

LATIN = [*AWKWARD[:-1], "[1] a&b #{c} ~^|", "*", r"\input{x}", "a--b", "3 µrad/√Hz ± φ"]


def write_names(folder, names):
    report = page.Page(folder, names[0], names[0])
    report.section(names[0])
    report.facts(dict.fromkeys(names, names[0]))
    frame = pd.DataFrame({"route": names, "accuracy": 1 / 3, "accuracy_low": 0.25, "accuracy_high": 0.5, "nar": np.nan})
    shown = [columns.text("route", names[0]), columns.percent("accuracy", group=names[0]), columns.percent("nar")]
    report.table("names", frame, shown, names[0])
    return Reading(report.write())


def test_a_table_is_rounded_on_the_page_and_exact_in_its_csv(tmp_path):
    found = write_names(tmp_path, AWKWARD)
    assert "b" not in found.tags
    assert found.tables[0][2:] == [[name, "33.3 [25.0, 50.0]", "not applicable"] for name in AWKWARD]
    saved = read_csv(tmp_path / "tables" / "names.csv")
    assert tuple(saved["route"]) == AWKWARD
    assert (saved["accuracy"] == 1 / 3).all() and (saved["accuracy_high"] == 0.5).all()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("copies", [1, 8])
def test_latex_compiles_short_and_long_tables(tmp_path, copies):
    write_names(tmp_path, LATIN * copies)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "a.tex").write_text(preamble + r"\begin{document}\input{tables/names}\end{document}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout
    assert b"too large" not in done.stdout and b"Overfull" not in done.stdout
    assert r"\newlabel{tab:names}{{1}" in (tmp_path / "a.aux").read_text()


def test_latex_gets_the_usual_escapes():
    assert escape_latex("50%_$a$") == r"50\%\_\$a\$"
    assert escape_latex("<b>\n--") == r"\textless{}b\textgreater{} -{}-"


@given(st.text(r"ab \&%$#_{}~^[]*" + "\n"))
def test_escaped_latex_holds_no_active_character(text):
    harmless = r"\\text(backslash|asciitilde|asciicircum)\{\}|\\[&%$#_{}]|\{[\[\]*]\}"
    assert set(re.sub(harmless, "", escape_latex(text))) <= set("ab ")


@pytest.mark.parametrize(
    ("gap", "written"), [(0.0123, "+1.2"), (-0.0123, "−1.2"), (-0.0001, "0.0"), (0.1, "+10.0"), (np.nan, "–")]
)
def test_a_gap_keeps_its_sign_unless_it_rounds_to_zero(gap, written):
    assert columns.percent("gap", "Gap", spec="+.1f").cell({"gap": gap}).text == written


def test_letters_that_no_font_has_reach_the_page_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr("sagnac.figures.export.can_draw", lambda texts: False)
    report = page.Page(tmp_path, "title")
    report.figure("grid", grid_figure({"route": 100 * np.eye(6)}, AWKWARD, AWKWARD), "caption")
    (source,) = Reading(report.write()).links
    drawing = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")).decode()
    assert all(f">{name}<" in drawing for name in ("&lt;b&gt;x&lt;/b&gt;", *AWKWARD[1:]))
    assert Image.open(tmp_path / "figures" / "grid.png").format == "PNG"


def test_published_figures_match_the_papers_text(real_data):
    if not (file := real_data.parent / "paper.txt").exists():
        pytest.skip("the paper's text is not beside the recordings")
    lines = file.read_text().splitlines()
    for table, label in ((paper.table_2(), "paper_name"), (paper.table_4(), "paper_rank")):
        for row in table.to_dict("records"):
            scores = "\t".join(column.cell(row).text for column in paper.paper_columns())
            ending = f"{scores}\t{row['paper_latency_ms']:.4f}" if "paper_latency_ms" in row else scores
            (line,) = [line for line in lines if line.startswith(f"{row[label]}\t") and line.endswith(ending)]
            if "branch_a" in row:
                branches = [" ".join(re.findall(r"\d+", cell)) for cell in line.split("\t")[1:3]]
                assert branches == [row["branch_a"], row["branch_b"]]
