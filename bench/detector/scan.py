"""Sliding a saved model along time and fibre over a long record."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import ndimage

from sagnac.bench.detector.compatibility import check_signals
from sagnac.bench.detector.model import Model, decide, open_model
from sagnac.bench.detector.thresholds import nar_threshold
from sagnac.bench.detector.windows import Scanner, StepResult
from sagnac.data.schema import DatasetLike, Header, describe, name_of, open_dataset
from sagnac.errors import SagnacError
from sagnac.figures.signals import event_waterfall
from sagnac.figures.style import save_figure
from sagnac.jobs import building_file, output_path, run_units
from sagnac.tables import write_csv

STEP_COLUMNS = ["first_step", "last_step"]
COLUMNS = [
    "start_s", "end_s", "position_m", "class", "confidence", "excess_db", "channel", "first_channel", "last_channel",
    "segment", "sample", *STEP_COLUMNS,
]  # fmt: skip


def merge_hits(scanner: Scanner, results: StepResult, threshold: float | None, positions_m: np.ndarray) -> pd.DataFrame:
    """Hits in neighbouring windows, with at most one step between them, are one event. `results` stacks all steps."""
    background = scanner.model.background
    judged = np.isfinite(results.probabilities).all(-1)
    hits = judged & (decide(results.probabilities, background, threshold) != background)
    events = []
    for stretch in _unbroken(scanner):
        bridged = hits[stretch]
        bridged[1:] |= hits[stretch][:-1]
        numbered = ndimage.label(bridged, np.ones((3, 3)))[0] * hits[stretch]
        for number, (steps, windows) in enumerate(ndimage.find_objects(numbered), start=1):
            inside_steps, inside_windows = np.nonzero(numbered[steps, windows] == number)
            cells = stretch[steps][inside_steps], windows.start + inside_windows
            events.append(_describe(scanner, results, *cells, positions_m))
    table = pd.DataFrame(events, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[6:], int))
    return table.sort_values(["first_step", "channel"], ignore_index=True)


def _unbroken(scanner: Scanner) -> list[np.ndarray]:
    """Runs of steps with no gap in time between them."""
    segment, _, start_s = np.array(scanner.steps).T
    follows = (np.diff(segment) == 0) | (np.abs(np.diff(start_s) / scanner.step_s - 1) < 0.01)
    return np.split(np.arange(len(segment)), np.flatnonzero(~follows) + 1)


def _describe(
    scanner: Scanner, results: StepResult, steps: np.ndarray, windows: np.ndarray, positions_m: np.ndarray
) -> tuple:
    """The place is the middle of the disturbance. The class is that of the windows centred on it."""
    channels = scanner.windows[windows]
    excess_db = results.excess_db[steps[:, None], channels].astype(np.float64)
    # A centre of mass in decibels: the strongest channel alone may be the one with least noise.
    weight = np.maximum(excess_db - excess_db.max() / 2, 0) + 1e-9
    centre = np.average(channels, weights=weight)
    channel = round(centre)
    nearest = np.abs(channels.mean(1) - channel)
    central = nearest <= max(nearest.min(), channels.shape[1] / 4)
    probabilities = results.probabilities[steps[central], windows[central]].mean(0)
    label = int(decide(probabilities, scanner.model.background, -np.inf))
    first, last = scanner.steps[steps.min()], scanner.steps[steps.max()]
    return (
        first.start_s,
        last.start_s + scanner.step_s,
        np.interp(centre, np.arange(len(positions_m)), positions_m),
        scanner.model.classes[label],
        float(probabilities[label]),
        float(excess_db.max()),
        channel,
        channels.min(),
        channels.max(),
        first.segment,
        first.sample,
        steps.min(),
        steps.max(),
    )


log = logging.getLogger("sagnac")


def scan(
    model: Model | str | Path,
    record: DatasetLike,
    output: str | Path | None = None,
    *,
    route: Any = None,
    nar: float | None = None,
    min_excess_db: float = 6.0,
    overwrite: bool = False,
    **import_options: Any,
) -> pd.DataFrame:
    """The events in a record: `start_s, end_s, position_m, class, confidence`, and where they were seen.

    `record` is a dataset or what `import_data` reads with `import_options`. A waterfall goes beside `output`.
    The model judges the windows in which a channel stands `min_excess_db` over its usual spectrum; 0 takes all.
    With `nar`, a window is a hit only above the alarm threshold that gave that rate on validation data.
    A network of your own needs its builder as `route`: see `open_model`.
    """
    trained, path = open_model(model, route), output_path(output, "events.csv")
    threshold = None if nar is None else nar_threshold(trained, nar)
    if not 0 <= min_excess_db <= 200:
        raise SagnacError(f"--min-excess-db is {min_excess_db:g}; it must be between 0 and 200")
    if path.suffix.lower() == ".png":
        raise SagnacError(f"{path}: the output is a table, and its waterfall goes beside it; name a .csv file")
    building = partial(building_file, overwrite=overwrite, command="scan", inputs=[model, record])
    with building(path) as table_draft, building(waterfall_path(path), beside=path) as figure_draft:
        dataset = _open_record(record, import_options)
        header = describe(dataset)
        _check(trained, header, name_of(dataset))
        scanner = Scanner.of(trained, dataset, header)
        found = run_units(
            partial(scanner.classify, scanner.baseline(), min_excess_db), scanner.steps, "Scanning", threads=2
        )
        results = StepResult(*map(np.stack, zip(*found, strict=True)))
        if (dead := results.dead.any(0).sum()) > 0:
            log.warning("%d channels are dead at times. Neighbours stand in; a mostly dead window is not judged.", dead)
        if silent := np.count_nonzero(results.dead_loop):
            log.warning(
                "The Sagnac channel is dead in %d of %d steps. Its quietest stands in, so events there may be missed.",
                silent,
                len(scanner.steps),
            )
        positions_m = _positions_m(dataset, header)
        events = merge_hits(scanner, results, threshold, positions_m)
        write_csv(events.drop(columns=STEP_COLUMNS), table_draft)
        save_figure(_draw(scanner, results, events, positions_m), figure_draft)
    return events.drop(columns=STEP_COLUMNS)


def waterfall_path(output: Path) -> Path:
    return output.with_suffix(".png")


def _open_record(record: DatasetLike, options: dict[str, Any]) -> xr.Dataset:
    if isinstance(record, xr.Dataset) or ".zarr" in Path(record).suffixes or (Path(record) / "zarr.json").exists():
        if given := [name for name, value in options.items() if value is not None]:
            raise SagnacError(f"{', '.join(given)}: the record is a dataset, which states this itself; leave it out")
        return open_dataset(record)
    from sagnac.data.importers import import_data

    return import_data(record, whole=True, **options)


def _check(model: Model, header: Header, name: str) -> None:
    card = model.card
    if model.background is None:
        raise SagnacError("the model has no background class, so every window would be an event; train one that has")
    if not card.task.inputs.has_otdr:
        raise SagnacError(
            "the model takes the Sagnac channel alone, which gives no position; train with --inputs otdr or hybrid"
        )
    check_signals(card.acquisition, card.task.inputs, header, name, "the model")


def _positions_m(dataset: xr.Dataset, header: Header) -> np.ndarray:
    """Where each channel lies, counted from the first if its place is unknown. NaN without a channel spacing."""
    first_m = np.nan_to_num(dataset["start_m"].values[0]) if "start_m" in dataset else 0.0
    return first_m + np.arange(header.n_channels) * (header.channel_spacing_m or np.nan)


def _draw(scanner: Scanner, results: StepResult, events: pd.DataFrame, positions_m: np.ndarray) -> Figure:
    placed = np.isfinite(positions_m).all()
    starts_s = np.array([step.start_s for step in scanner.steps])
    timed = np.allclose(np.diff(starts_s[:-1]), scanner.step_s, rtol=1e-3) and np.isfinite(starts_s).all()
    edges = np.append(starts_s, starts_s[-1] + scanner.step_s) if timed else np.arange(len(starts_s) + 1.0)
    fibre = positions_m if placed else np.arange(len(positions_m), dtype=float)
    marks = zip(
        events["class"],
        edges[events["first_step"]],
        edges[events["last_step"] + 1],
        fibre[events["channel"]],
        strict=True,
    )
    labels = "time (s)" if timed else "window in time", "position (m)" if placed else "channel"
    return event_waterfall(results.excess_db, (edges[0], edges[-1]), (fibre[0], fibre[-1]), list(marks), *labels)
