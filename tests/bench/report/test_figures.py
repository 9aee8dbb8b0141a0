import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from sagnac.figures.content import Estimates, Panel, Series
from sagnac.figures.grids import grid_figure
from sagnac.figures.panels import WIDTH_IN, forest_figure, look, panel_figure


def test_a_route_looks_the_same_in_every_figure_and_twelve_all_differ():
    order = [f"route {number}" for number in range(12)]
    figure = panel_figure([Panel([Series("route 9", [1, 2], [3, 4])])], order=order)
    (line,) = figure.axes[0].lines
    assert (line.get_color(), line.get_marker()) == (look(9)["color"], look(9)["marker"])
    assert len({(look(number)["color"], look(number)["marker"]) for number in range(12)}) == 12


def test_points_lie_over_their_own_category_with_their_bars():
    series = [Series("_a", ["x", "y"], [1, 2], [0, 1], [2, 4]), Series("b", ["y"], [3])]
    figure = panel_figure([Panel(series)], lines=False)
    axes = figure.axes[0]
    assert [list(np.round(line.get_xdata())) for line in axes.lines] == [[0, 1], [1]]
    assert [list(bar[:, 1]) for bar in axes.collections[0].get_segments()] == [[0, 2], [1, 4]]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_a", "b"]


def test_a_log_axis_fits_its_points():
    low, high = panel_figure([Panel([Series("a", [1, 10, 1000], [1, 2, 3])], log_x=True)]).axes[0].get_xlim()
    assert 0.5 < low < 1 and 1000 < high < 2000


def test_a_shared_axis_holds_the_points_of_every_panel():
    figure = panel_figure([Panel([Series("a", [1, 2], y)]) for y in ([1, 2], [-50, 90])], share_y=True)
    low, high = figure.axes[0].get_ylim()
    assert low < -50 and high > 90


def test_the_reference_is_in_the_legend_only_if_it_is_drawn():
    def legends(reference):
        panel = Estimates("title", *np.array([[50.0], [40], [60], [reference]]))
        return forest_figure(["route"], [panel], "ours", "theirs").legends

    assert legends(70) and not legends(np.nan)


def test_routes_keep_their_names_beside_200_classes():
    figure = grid_figure({"F1": np.zeros((2, 200))}, ["one", "other"], [str(number) for number in range(200)])
    assert {"one", "other"} <= {text.get_text() for text in figure.axes[0].texts}


def test_only_none_reads_0_and_only_all_reads_100():
    figure = grid_figure({"": np.array([[0, 0.2, 99.7, 100, np.nan]])}, [""], [""] * 5)
    assert [text.get_text() for text in figure.axes[0].texts if text.get_text()] == ["0", "<1", ">99", "100", "–"]


@pytest.mark.parametrize(
    ("grids", "size", "name"), [(1, 2, "a"), (5, 3, "a long name " * 9), (3, 30, "W"), (12, 200, "a")]
)
def test_grids_keep_their_text_inside_a_figure_of_the_pages_width(grids, size, name):
    names = [f"{name}{number}" for number in range(size)]
    values = {f"{name} route {number}": 100 * np.eye(size) for number in range(grids)}
    figure = grid_figure(values, names, names, "True class (test segments)", "Predicted class", blank_zero=True)
    renderer = FigureCanvasAgg(figure).get_renderer()
    assert figure.get_figwidth() <= WIDTH_IN + 1e-6
    for text in figure.axes[0].texts:
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent(renderer).corners()), text
