"""`plot`: a waterfall, a trace and a spectrogram of each class."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from sagnac.data import schema
from sagnac.errors import SagnacError
from sagnac.jobs import building_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sagnac.bench.signals.portraits import Range, Viewer

MAX_ROWS = 24
FORMATS = ("png", "svg", "pdf")


def plot(
    dataset: schema.DatasetLike,
    output: str | Path | None = None,
    *,
    segments: Sequence[int] | None = None,
    band: "Range | None" = None,
    channel: int | None = None,
    span: "Range | None" = None,
    overwrite: bool = False,
) -> "Figure":
    """Draw one of the more active segments of each class, or the given `segments`, and save it to `output`.

    The trace and the spectrogram are of `channel`, or else of the most active one, and of the Sagnac signal if there
    is one. `band` is (low, high) in Hz and `span` is (start, end) in seconds from the segment's start; None leaves an
    end open. Without a sample rate they are in cycles a sample and in samples.
    """
    source = schema.open_dataset(dataset)
    if output is None:
        return _draw(source, segments, channel, band, span)
    path = Path(output).expanduser()
    if path.suffix[1:].casefold() not in FORMATS:
        raise SagnacError(f"{path}: its extension names no image format; end it in .{', .'.join(FORMATS)}")
    with building_file(path, overwrite, "plot", inputs=[dataset]) as draft:
        figure = _draw(source, segments, channel, band, span)
        from sagnac.figures.style import save_figure

        save_figure(figure, draft, dpi=100)
    return figure


def _draw(
    dataset: xr.Dataset, segments: Sequence[int] | None, channel: int | None, band: "Range | None", span: "Range | None"
) -> "Figure":
    header, given = schema.describe(dataset), [] if segments is None else np.ravel(segments).tolist()
    if len(given) > MAX_ROWS:
        raise SagnacError(f"--segment is given {len(given)} times, and a figure has room for {MAX_ROWS}")
    _check("--segment", given, header.n_segments)
    _check("--channel", [] if channel is None else [channel], header.n_channels)
    from sagnac.bench.signals.portraits import Viewer  # SciPy and Matplotlib are slow to load
    from sagnac.figures.signals import draw_portraits

    viewer = Viewer(dataset, band, span)
    portraits = [
        viewer.portrait(segment, f"{viewer.table['label'][segment] or 'unlabelled'}, segment {segment}", channel)
        for segment in given or _examples(viewer)
    ]
    quantity = "value" if header.quantity == schema.UNKNOWN else header.quantity.replace("_", " ")
    quantity += f" ({header.units})" * (header.units != schema.UNKNOWN and len(header.units) <= 10)
    title = schema.name_of(dataset) + " (simulated)" * schema.is_simulated(dataset)
    return draw_portraits(portraits, header.sample_rate_hz is not None, quantity, title)


def _check(option: str, numbers: Sequence[int], count: int) -> None:
    for number in numbers:
        if not isinstance(number, int | np.integer) or not 0 <= number < count:
            raise SagnacError(f"{option} is {number}; it must be a whole number between 0 and {count - 1}")


def _examples(viewer: "Viewer") -> list[int]:
    """One of each class. Unlabelled data is mostly quiet, so its loudest segment is drawn too."""
    unlabelled = int((viewer.table["label"] == "").sum())
    labels = [*viewer.header.classes, *[""] * bool(unlabelled)]
    if len(labels) > MAX_ROWS:
        logging.getLogger("sagnac").warning("Only the first %d classes are drawn; --segment chooses others.", MAX_ROWS)
    chosen = [viewer.example(label) if label else viewer.example("", 0.5) for label in labels[:MAX_ROWS]]
    if unlabelled:
        chosen.append(viewer.example("", 1, among=unlabelled))
    return list(dict.fromkeys(chosen))[:MAX_ROWS]
