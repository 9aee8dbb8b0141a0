"""Sliding a saved model along time and fibre over a long record."""

import logging
import math
import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench.detector.checkpoint import facts_of
from sagnac.bench.detector.events import History
from sagnac.bench.detector.faults import DEAD, NOISY
from sagnac.bench.detector.model import Model, open_model
from sagnac.bench.detector.progress import Progress, append_to, resume
from sagnac.bench.detector.record import Request, open_record
from sagnac.bench.detector.table import course, event_table, in_order
from sagnac.bench.detector.thresholds import event_threshold, quiet_threshold
from sagnac.bench.detector.truth import Exposure, place_threats, read_truth, score_scan
from sagnac.bench.detector.waterfall import draw_waterfall
from sagnac.data.importers import reading
from sagnac.data.importers.inputs import Entry, option_of, read_options
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import building_file, remove_output
from sagnac.tables import write_csv

log = logging.getLogger("sagnac")

_ONLY_FOR_IMPORT = "segment_length segment_channels layout label rename background_class unlogged margin_s"


def scan(
    model: Model | str | Path,
    record: DatasetLike,
    output: str | Path | None = None,
    *,
    route: Any = None,
    nar: float | None = None,
    quiet: DatasetLike | None = None,
    alarms_per_hour: float | None = None,
    truth: DatasetLike | None = None,
    append: bool = False,
    min_excess_db: float | None = None,
    difference_m: float | None = None,
    overwrite: bool = False,
    **import_options: Any,
) -> pd.DataFrame:
    """The events in a record: `start_s, end_s, position_m, class, confidence`, clock time, source, speed and score.

    `record` is a dataset, or a file or folder that `import_data` reads with `import_options`. A waterfall goes beside
    `output`. The threshold follows from `nar`, or from `alarms_per_hour` in a `quiet` record. With `truth`, a log or
    a simulated record, the table's `attrs` hold the `score` and the `curve`. Repeating an interrupted call resumes
    it, and `append` goes on over what the record has gained. `min_excess_db=0` has the model judge every window.
    A network of your own needs its builder as `route`: see `open_model`.
    """
    trained, path = open_model(model, route), None if output is None else Path(output).expanduser()
    given = {"route": route, "nar": nar, "quiet": quiet, "alarms_per_hour": alarms_per_hour, "truth": truth}
    given |= {"append": append, "overwrite": overwrite, "min_excess_db": min_excess_db, "difference_m": difference_m}
    _check_model(trained)
    _check_options(path, given | import_options)
    options, threshold = read_options(import_options), event_threshold(trained, nar)
    command = partial(_command, {"model": model, "record": record, "output": output} | given | import_options)
    paths = output_paths(path, truth is not None) if path else {}
    request = Request(trained, options, difference_m, min_excess_db, append, tuple(paths.values()), command)
    with ExitStack() as stack:
        stack.callback(reading.release_memory)
        inputs = [model, record, quiet, truth]
        building = partial(building_file, overwrite=overwrite or append, command="scan", inputs=inputs)
        drafts = {
            name: stack.enter_context(building(file, beside=path if name == "waterfall" else None))
            for name, file in paths.items()
        }
        logged = None if truth is None else read_truth(truth, _home(record), options)
        if quiet is not None and alarms_per_hour is not None:
            threshold = _from_quiet(quiet, alarms_per_hour, threshold, record, request, path and _hidden(path, "quiet"))
        if path is not None and append:
            progress = append_to(path, record, request, threshold, _hidden(path, "scan"))
        else:
            progress = resume(record, request, threshold, path and _hidden(path, "scan"))
        history, timeline = progress.run("Scanning"), progress.scanner.timeline
        log.info("An alarm needs a score above %.2f; %d weaker events are left out.", threshold, history.weaker)
        tracks = in_order(history.events)
        events = event_table(tracks, trained, timeline, history.origin_ns)
        if logged is not None:
            progress.save()  # a log that does not fit the record is mended without another scan
            _score(events, logged, progress, history, drafts)
        if path is not None:
            from sagnac.figures.style import save_figure

            write_csv(events, drafts["events"])
            figure = draw_waterfall(history.waterfall, history.origin_ns, tracks, list(events["class"]), timeline)
            save_figure(figure, drafts["waterfall"])
            progress.save(drafts["events"])
    if path is not None and overwrite:
        for name, file in output_paths(path, is_scored=True).items():
            if name not in paths:  # or the former table's scores would pass for this one's
                remove_output(file, "scan")
    return events


def output_paths(output: Path, is_scored: bool) -> dict[str, Path]:
    scores = {"score": ".score.csv", "curve": ".curve.csv", "plot": ".curve.png"}
    endings = {"waterfall": ".png", **(scores if is_scored else {})}
    return {"events": output} | {name: output.with_suffix(ending) for name, ending in endings.items()}


def _hidden(output: Path, ending: str) -> Path:
    return output.resolve().with_name(f".{output.name}.{ending}")


def _home(record: DatasetLike) -> Path:
    """Where the paths in a log start."""
    path = Path(record).expanduser().absolute() if isinstance(record, str | Path) else Path.cwd()
    return path if path.is_dir() else path.parent


def _check_model(model: Model) -> None:
    if model.background is None:
        raise SagnacError("the model has no background class, so every window would be an event; train one that has")
    if not model.card.task.inputs.has_otdr:
        raise SagnacError(
            "the model takes the Sagnac channel alone, which gives no position; train with --inputs otdr or hybrid"
        )


def _check_options(path: Path | None, given: Mapping[str, Any]) -> None:
    per_hour = given["alarms_per_hour"]
    if (given["quiet"] is None) != (per_hour is None):
        raise SagnacError("--quiet and --alarms-per-hour set the threshold together; give both")
    if per_hour is not None and given["nar"] is not None:
        raise SagnacError("--nar and --quiet each set the threshold; give one")
    if per_hour is not None and not 0 < per_hour < math.inf:
        raise SagnacError(f"--alarms-per-hour is {per_hour:g}; it must be a number above 0")
    if not 0 <= (given["min_excess_db"] or 0) <= 200:
        raise SagnacError(f"--min-excess-db is {given['min_excess_db']:g}; it must be between 0 and 200")
    if given["append"] and (given["overwrite"] or path is None):
        raise SagnacError("--append needs the table to add to as its output, and excludes --overwrite")
    if path is not None and path.suffix.lower() == ".png":
        raise SagnacError(f"{path}: the output is a table, and its waterfall goes beside it; name a .csv file")
    if unused := [key for key in _ONLY_FOR_IMPORT.split() if given.get(key) is not None]:
        raise SagnacError(f"{', '.join(unused)}: a scan cuts and labels nothing; leave it out")


def _command(given: Mapping[str, Any], changes: Mapping[str, Any]) -> str:
    """Python's objects have no name on the command line, so a placeholder stands for each."""
    values = {key: value for key, value in {**given, **changes}.items() if value is not None and value is not False}

    def text(key: str, placeholder: str) -> str:
        if isinstance(value := values.pop(key, None), float):
            return f"{value:.12g}"
        return str(value) if isinstance(value, str | int | Path | date) else placeholder

    words = ["sagnac", "scan", text("model", "MODEL"), text("record", "RECORD"), "-o", text("output", "events.csv")]
    for key, value in list(values.items()):
        words += [option_of(key)] if value is True else [option_of(key), text(key, key.upper())]
    return shlex.join(words)


def _from_quiet(
    quiet: DatasetLike, per_hour: float, default: float, record: DatasetLike, request: Request, saved: Path | None
) -> float:
    """The rate is for the whole of `record`'s fibre, of which the quiet record may hold more or less."""
    timeline = open_record(record, request)[0].timeline
    if timeline.header.sample_rate_hz is None:
        raise SagnacError(f"--alarms-per-hour: the sample rate of {timeline.name} is unknown; use --nar")
    progress = resume(quiet, request, math.inf, saved)
    history = progress.run("Scanning the quiet record")
    progress.save()
    hours = history.channel_seconds / timeline.header.n_channels / 3600
    scores = np.array([track.score for track in history.candidates])
    return quiet_threshold(scores, hours, per_hour, default, history.least_kept)


def _score(
    events: pd.DataFrame,
    logged: list[tuple[Entry, float]],
    progress: Progress,
    history: History,
    drafts: Mapping[str, Path],
) -> None:
    scanner, threshold = progress.scanner, progress.threshold
    timeline, model = scanner.timeline, scanner.model
    starts_s = {
        name: (at_ns - history.origin_ns) / 1e9 - first / timeline.rate
        for name, first, _, at_ns, _ in reversed([*progress.checkpoint.pieces, *map(facts_of, timeline.pieces)])
    }
    exposure = Exposure(
        timeline, history.origin_ns, starts_s, history.covered_s, history.channel_seconds,
        scanner.length / timeline.rate, scanner.windows.shape[1],
    )  # fmt: skip
    threats = place_threats(logged, {"background", model.card.task.background_class or "", DEAD, NOISY}, exposure)
    found = pd.DataFrame(
        [
            (track.began.start_s, track.end_s, *sorted(course(track, timeline.places)), track.score, track.alarm_s)
            for track in history.events + history.candidates
            if not track.fault
        ],
        columns=["start", "end", "low", "high", "score", "alarm"],
        dtype=float,
    )
    scores, curve = score_scan(found, threats, threshold, exposure, history.least_kept)
    events.attrs = {"score": scores, "curve": curve.to_dict("list")}
    if drafts:
        from sagnac.figures.signals import detection_curve
        from sagnac.figures.style import save_figure

        write_csv(pd.DataFrame([scores]), drafts["score"])
        write_csv(curve, drafts["curve"])
        save_figure(detection_curve(curve, threshold), drafts["plot"])
