import subprocess
import sys

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from sagnac.figures import export, pool
from sagnac.figures.content import Drawing, Panel, Series
from sagnac.figures.style import new_figure


@pytest.fixture(autouse=True)
def whole(full_figures):
    with full_figures():
        yield


DRAWING = Drawing(
    "panels:panel_figure", [Panel([Series("AV Type", [1, 100], [-1, 2])], "φ ≥ 3 µrad/√Hz", "Wavy", log_x=True)]
)


def pixels(path):
    return np.asarray(Image.open(path).convert("RGB"))


def fonts(figure):
    return {text.get_fontproperties().get_file() for text in figure.findobj(Text)}


def test_the_small_font_draws_what_the_whole_one_does(tmp_path, monkeypatch):
    small, whole = DRAWING.draw(), DRAWING.draw()
    export.export_figure(small, "Simulated data.", tmp_path / "small")
    monkeypatch.setattr(export, "_COMMON_LETTERS", frozenset())
    export.export_figure(whole, "Simulated data.", tmp_path / "whole")
    assert None not in fonts(small) and fonts(whole) == {None}
    np.testing.assert_array_equal(pixels(tmp_path / "small.png"), pixels(tmp_path / "whole.png"))


def test_another_alphabet_gets_the_whole_font_even_on_an_axis(tmp_path):
    bars, axes = new_figure()
    axes.bar(["фон", "шаг"], [1, 2])
    assert export.export_figure(bars, "", tmp_path / "bars").suffix == ".png"
    assert fonts(bars) == {None}


@pytest.fixture
def started(monkeypatch):
    for name, value in {"CORES": 2, "MAX_PROCESSES": 1, "_feeders": None, "_idle": pool.SimpleQueue()}.items():
        monkeypatch.setattr(pool, name, value)
    monkeypatch.setattr(pool.process, "is_command", True)
    pool.start_pool()


def test_the_pool_draws_the_same_files_and_what_it_fails_at_is_drawn_here(started, tmp_path):
    def exported(stem, figure=DRAWING):
        job = pool.Export(figure, "Simulated data.", tmp_path / stem)
        failure = job.in_pool.exception()
        return failure, job.result().file

    assert exported("there") == (None, tmp_path / "there.png")
    assert exported("drawn", DRAWING.draw()) == (None, tmp_path / "drawn.png")
    assert (tmp_path / "there.pdf").exists()
    with pytest.raises(FileNotFoundError, match="missing"):
        exported("missing/folder")
    failure, here = exported("here")
    assert failure is not None
    for name in ("there.png", "drawn.png"):
        np.testing.assert_array_equal(pixels(here), pixels(tmp_path / name))


def test_a_benchmarks_report_leaves_matplotlib_to_the_pool():
    code = "import sys, sagnac.bench.report.benchmark; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
