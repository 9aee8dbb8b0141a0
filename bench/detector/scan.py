"""Sliding a saved model along time and fibre over a long record."""

import copy
import json
import logging
import math
import shlex
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from sagnac.bench.detector.checkpoint import Checkpoint, load_checkpoint
from sagnac.bench.detector.events import DEAD, NOISY, History, Watch
from sagnac.bench.detector.model import Model, open_model
from sagnac.bench.detector.record import Request, open_record
from sagnac.bench.detector.table import course, draw_waterfall, event_table, in_order
from sagnac.bench.detector.thresholds import event_threshold, quiet_threshold
from sagnac.bench.detector.truth import Exposure, place_threats, read_truth, score_scan
from sagnac.bench.detector.windows import Scanner
from sagnac.bench.routes.interface import Storable
from sagnac.data.importers import reading
from sagnac.data.importers.inputs import Entry, option_of, read_options
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import building_file, stream_units
from sagnac.tables import write_csv

log = logging.getLogger("sagnac")

SAVE_EVERY_S = 2.0
_NOT_FOR_SCANS = (
    "segment_length",
    "segment_channels",
    "layout",
    "label",
    "rename",
    "background_class",
    "unlogged",
    "margin_s",
)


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
    _check(trained, path, nar, quiet, alarms_per_hour, append, overwrite, min_excess_db, import_options)
    options, threshold = read_options(import_options), event_threshold(trained, nar)
    given = {"route": route, "nar": nar, "quiet": quiet, "alarms_per_hour": alarms_per_hour, "truth": truth}
    given |= {"append": append, "overwrite": overwrite, "min_excess_db": min_excess_db, "difference_m": difference_m}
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
            threshold = _from_quiet(quiet, alarms_per_hour, threshold, record, request, _hidden(path, "quiet"))
        scanner, checkpoint = _start(record, request, threshold, _hidden(path, "scan"), path if append else None)
        history = _run(scanner, checkpoint, request, threshold, _hidden(path, "scan"), "Scanning")
        tracks = in_order(history.events)
        events = event_table(tracks, trained, scanner.timeline, history.origin_ns)
        if logged is not None:
            _score(events, logged, scanner, checkpoint, history, threshold, drafts)
        if path is not None:
            from sagnac.figures.style import save_figure

            write_csv(events, drafts["events"])
            save_figure(draw_waterfall(history, tracks, list(events["class"]), scanner.timeline), drafts["waterfall"])
            checkpoint.tables, checkpoint.is_finished = [*checkpoint.tables[-8:], _digest(drafts["events"])], True
            checkpoint.save(path.resolve().with_name(f".{path.name}.scan"))
    return events


def output_paths(output: Path, is_scored: bool) -> dict[str, Path]:
    endings = {"waterfall": ".png"} | (
        {"score": ".score.csv", "curve": ".curve.csv", "plot": ".curve.png"} if is_scored else {}
    )
    return {"events": output} | {name: output.with_suffix(ending) for name, ending in endings.items()}


def _hidden(output: Path | None, ending: str) -> Path | None:
    return output and output.resolve().with_name(f".{output.name}.{ending}")


def _home(record: DatasetLike) -> Path:
    """Where the paths in a log start."""
    path = Path(record).expanduser().absolute() if isinstance(record, str | Path) else Path.cwd()
    return path if path.is_dir() else path.parent


def _digest(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(path.read_bytes())


def _check(
    model: Model,
    path: Path | None,
    nar: float | None,
    quiet: DatasetLike | None,
    per_hour: float | None,
    append: bool,
    overwrite: bool,
    min_excess_db: float | None,
    import_options: Mapping[str, Any],
) -> None:
    faults = {
        "the model has no background class, so every window would be an event; train one that has": model.background
        is None,
        "the model takes the Sagnac channel alone, which gives no position; train with --inputs otdr or hybrid": (
            not model.card.task.inputs.has_otdr
        ),
        "--quiet and --alarms-per-hour set the threshold together; give both": (quiet is None) != (per_hour is None),
        "--nar and --quiet each set the threshold; give one": nar is not None and quiet is not None,
        f"--alarms-per-hour is {per_hour}; it must be a number above 0": per_hour is not None
        and not 0 < per_hour < math.inf,
        f"--min-excess-db is {min_excess_db}; it must be between 0 and 200": not 0 <= (min_excess_db or 0) <= 200,
        "--append needs the table to add to as its output, and excludes --overwrite": append
        and (overwrite or path is None),
        f"{path}: the output is a table, and its waterfall goes beside it; name a .csv file": (
            path is not None and path.suffix.lower() == ".png"
        ),
    }
    faults |= {
        f"{key} is for import, and a scan cuts and labels nothing; leave it out": import_options.get(key) is not None
        for key in _NOT_FOR_SCANS
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise SagnacError(fault)


def _command(given: Mapping[str, Any], changes: Mapping[str, Any]) -> str:
    values = {key: value for key, value in {**given, **changes}.items() if value is not None and value is not False}

    def text(key: str, otherwise: str) -> str:
        value = values.pop(key, None)
        return (
            f"{value:g}"
            if isinstance(value, float)
            else str(value)
            if isinstance(value, str | int | Path)
            else otherwise
        )

    words = ["sagnac", "scan", text("model", "MODEL"), text("record", "RECORD"), "-o", text("output", "events.csv")]
    for key, value in list(values.items()):
        words += [option_of(key)] if value is True else [option_of(key), text(key, key.upper())]
    return shlex.join(words)


def _recipe(scanner: Scanner, request: Request, threshold: float) -> str:
    """All that must stay the same for a scan to go on."""
    model, timeline = scanner.model, scanner.timeline
    settings = [threshold, request.min_excess_db, timeline.difference, timeline.rate, timeline.has_clock]
    digest = xxhash.xxh3_128(json.dumps([*settings, scanner.conversion.factor, scanner.conversion.order]).encode())
    digest.update(model.card.model_dump_json(exclude={"takes"}).encode())
    state = model.route.state() if isinstance(model.route, Storable) else {}
    for array in (timeline.channels, timeline.positions_m, *(state[name] for name in sorted(state))):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()


def _start(
    record: DatasetLike, request: Request, threshold: float, saved: Path | None, table: Path | None
) -> tuple[Scanner, Checkpoint]:
    """The record, and how far it has been scanned. `table` is the one to append to, whose events must not be lost."""
    old, is_kept = load_checkpoint(saved) if saved else None, table is not None and table.exists()
    if table is not None and is_kept and (old is None or _digest(table) not in old.tables):
        cause = (
            "nothing is kept of the scan that wrote it" if old is None else "it has been edited since it was written"
        )
        raise SagnacError(f"{table}: {cause}, so --append could lose its rows; move it away, and repeat the command")
    if old is not None and old.is_finished and not request.may_wait and threshold < math.inf:
        old = None
    scanner, findings = open_record(record, request, old.settled if old else None)
    if old is not None and old.settled and old.first_change(scanner.timeline):
        scanner, findings = open_record(record, request)
    recipe, timeline = _recipe(scanner, request, threshold), scanner.timeline
    if old is not None and old.recipe != recipe:
        if is_kept:
            raise SagnacError(
                f"{table}: it was scanned with another model, threshold or fibre; give what was given then, or scan "
                "anew with --overwrite in place of --append"
            )
        if old.settled:
            scanner, findings = open_record(record, request)
        old, timeline = None, scanner.timeline
    if old is not None and (changed := old.first_change(timeline)):
        lost = {piece[0] for piece in old.pieces} - {piece.source for piece in timeline.pieces}
        if is_kept and lost:
            raise SagnacError(
                f"{changed}: it is new or altered within the time of {table}, and that cannot be scanned again without "
                f"{min(lost)}; put that file back, or scan to another output"
            )
        log.info("%s is new or altered within the time that was scanned, so the scan starts again.", changed)
        old = Checkpoint(recipe, _no_history(scanner), tables=old.tables)
    findings.tell()
    return scanner, old or Checkpoint(recipe, _no_history(scanner))


def _no_history(scanner: Scanner) -> History:
    return History.empty(scanner.timeline.pieces[0].start_ns or 0, scanner.timeline.header.n_channels)


def _run(
    scanner: Scanner, checkpoint: Checkpoint, request: Request, threshold: float, saved: Path | None, description: str
) -> History:
    """Bring `checkpoint` up to the record's last whole step, and return the history as if the record ended now."""
    timeline, history, provisional = scanner.timeline, checkpoint.history, []
    watch, saved_at = Watch(scanner, history, threshold, request.min_excess_db or 0), time.monotonic()
    # The last block is judged again from its start, as the gate would have learnt from it in one scan.
    from_ns, half_sample_ns = checkpoint.block_ns, 5e8 / timeline.rate
    if from_ns is not None and (timeline.pieces[0].start_ns or 0) > from_ns:
        from_ns = history.end_ns
    checkpoint.is_finished = False
    count = sum(1 for _ in scanner.blocks(from_ns))
    with closing(stream_units(scanner.judge, scanner.blocks(from_ns), count, description, threads=2)) as blocks:
        for block in blocks:
            for judged in block:
                if judged.step.is_provisional:
                    provisional.append(judged)
                elif history.end_ns is None or judged.step.end_ns > history.end_ns + half_sample_ns:
                    watch.take(judged)
                    checkpoint.block_ns = block[0].step.start_ns
            if saved is not None and time.monotonic() > saved_at + SAVE_EVERY_S:
                started = time.monotonic()
                checkpoint.remember(scanner)
                checkpoint.save(saved)
                saved_at = time.monotonic() + 20 * (time.monotonic() - started)
    checkpoint.remember(scanner)
    watch.history = history = copy.deepcopy(history)
    for judged in provisional:
        if history.end_ns is None or judged.step.end_ns > history.end_ns:
            watch.take(judged)
    watch.finish()
    _tell_of_faults(history, timeline.name)
    return history


def _tell_of_faults(history: History, name: str) -> None:
    if history.dead_loop_steps == history.waterfall.steps:
        raise SagnacError(
            f"{name}: its Sagnac channel is constant or missing, and the model needs it; "
            "scan with a model trained with --inputs otdr"
        )
    if history.dead_loop_steps:
        log.warning(
            "The Sagnac channel is dead in %d of %d steps, so events there may be missed.",
            history.dead_loop_steps,
            history.waterfall.steps,
        )
    if dead := history.was_dead.sum():
        log.warning(
            "%d channels of %s are dead at times, %d of them throughout. Neighbours stand in; a mostly dead window is "
            "not judged.",
            dead,
            name,
            (~history.was_live).sum(),
        )


def _from_quiet(
    quiet: DatasetLike, per_hour: float, default: float, record: DatasetLike, request: Request, saved: Path | None
) -> float:
    """The rate is for the whole of `record`'s fibre, of which the quiet record may hold more or less."""
    timeline = open_record(record, request)[0].timeline
    if timeline.header.sample_rate_hz is None:
        raise SagnacError(f"--alarms-per-hour: the sample rate of {timeline.name} is unknown; use --nar")
    scanner, checkpoint = _start(quiet, request, math.inf, saved, None)
    history = _run(scanner, checkpoint, request, math.inf, saved, "Scanning the quiet record")
    if saved is not None:
        checkpoint.save(saved)
    hours = history.channel_seconds / timeline.header.n_channels / 3600
    scores = np.array([track.score for track in history.candidates])
    return quiet_threshold(scores, hours, per_hour, default, history.least_kept)


def _score(
    events: pd.DataFrame,
    logged: list[tuple[Entry, float]],
    scanner: Scanner,
    checkpoint: Checkpoint,
    history: History,
    threshold: float,
    drafts: Mapping[str, Path],
) -> None:
    timeline, model = scanner.timeline, scanner.model
    pieces = [*checkpoint.pieces, *((p.source, p.first_sample, 0, p.start_ns or 0, None) for p in timeline.pieces)]
    starts_s = {
        name: (at_ns - history.origin_ns) / 1e9 - first / timeline.rate for name, first, _, at_ns, _ in pieces[::-1]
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
