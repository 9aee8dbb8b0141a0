import io
import warnings

from sagnac.figures.style import can_draw, new_figure, save_figure


def as_svg(figure):
    image = io.BytesIO()
    save_figure(figure, image, format="svg")
    return image.getvalue().decode()


def test_labels_are_never_read_as_maths():
    names = ["50%_$a$", r"$\nonsense{$"]
    figure, axes = new_figure()
    axes.bar(names, [1, 2], label="$b$ in a legend")
    axes.set_title("$c$ in a title")
    axes.legend()
    svg = as_svg(figure)
    assert all(f">{text}<" in svg for text in [*names, "$b$ in a legend", "$c$ in a title"])


def test_log_axes_keep_their_powers_of_ten():
    figure, axes = new_figure()
    axes.loglog([1, 1e3], [2, 5])
    assert ">$" not in as_svg(figure)


def test_chinese_labels_raise_no_warning(tmp_path):
    figure, axes = new_figure()
    axes.set_title("风炮")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        save_figure(figure, tmp_path / "figure.png")
        assert "风炮" in as_svg(figure)


def test_letters_that_no_font_has_are_noticed():
    assert can_draw(["φ-OTDR"])
    assert not can_draw(["\U0010fffd"])
