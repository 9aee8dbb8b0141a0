"""Taking a scan from where it stopped, if anywhere, to the end of its record."""

import copy
import json
import logging
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from sagnac.bench.detector.checkpoint import Checkpoint, load_checkpoint
from sagnac.bench.detector.events import EventTracker, History
from sagnac.bench.detector.record import Request, open_record
from sagnac.bench.detector.windows import Scanner
from sagnac.bench.routes.interface import Storable
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import stream_units

log = logging.getLogger("sagnac")

SAVE_EVERY_S = 2.0


@dataclass
class Progress:
    scanner: Scanner
    checkpoint: Checkpoint
    request: Request
    threshold: float
    path: Path | None
    """Where the checkpoint is kept."""

    def run(self, description: str) -> History:
        """Take the checkpoint to the record's last whole step, and return the history as if the record ended now."""
        scanner, checkpoint, history, provisional = self.scanner, self.checkpoint, self.checkpoint.history, []
        tracker = EventTracker(scanner, history, self.threshold, self.request.min_excess_db or 0)
        saved_at = time.monotonic()
        # The last block is judged again from its start, as the gate would have learnt from it in one scan.
        from_ns, half_sample_ns = checkpoint.block_ns, 5e8 / scanner.timeline.rate
        if from_ns is not None and (scanner.timeline.pieces[0].start_ns or 0) > from_ns:
            from_ns = history.end_ns
        checkpoint.is_finished, count = False, sum(1 for _ in scanner.blocks(from_ns))
        with closing(stream_units(scanner.judge, scanner.blocks(from_ns), count, description, threads=2)) as blocks:
            for block in blocks:
                for judged in block:
                    if history.end_ns is not None and judged.step.end_ns < history.end_ns + half_sample_ns:
                        continue
                    if judged.step.is_provisional:
                        provisional.append(judged)
                    else:
                        tracker.take(judged)
                        checkpoint.block_ns = block[0].step.start_ns
                if (started := time.monotonic()) > saved_at + SAVE_EVERY_S:
                    self.save()
                    # A large checkpoint is saved less often, so that saving takes a twentieth of the time at most.
                    saved_at = started + 20 * (time.monotonic() - started)
        tracker.history = history = copy.deepcopy(history)
        for judged in provisional:
            tracker.take(judged)
        tracker.finish()
        _tell_of_faults(history, scanner.timeline.name)
        return history

    def save(self, table: Path | None = None) -> None:
        """With the `table` that it has written, the scan is finished."""
        if self.path is not None:
            if table is not None:
                self.checkpoint.tables = [*self.checkpoint.tables[-8:], _digest(table)]
                self.checkpoint.is_finished = True
            self.checkpoint.remember(self.scanner)
            self.checkpoint.save(self.path)


def resume(record: DatasetLike, request: Request, threshold: float, path: Path | None) -> Progress:
    """From the checkpoint of an unfinished scan of just this record, or else from the start."""
    scanner, findings = open_record(record, request)
    findings.tell()
    old, new = path and load_checkpoint(path), _beginning(scanner, request, threshold)
    fits = old and not old.is_finished and old.recipe == new.recipe
    if old and fits and not old.first_change(scanner.timeline) and not old.lost(scanner.timeline):
        return Progress(scanner, old, request, threshold, path)
    return Progress(scanner, new, request, threshold, path)


def append_to(table: Path, record: DatasetLike, request: Request, threshold: float, path: Path) -> Progress:
    """From where the scan that wrote `table` ended. No row of it may be lost, even if its files have gone."""
    old = load_checkpoint(path)
    if table.exists() and (old is None or _digest(table) not in old.tables):
        cause = (
            "nothing is kept of the scan that wrote it" if old is None else "it has been edited since it was written"
        )
        raise SagnacError(f"{table}: {cause}, so --append could lose its rows; move it away, and repeat the command")
    if old is None:
        return resume(record, request, threshold, path)
    scanner, findings = open_record(record, request, old.settled)
    if old.settled and old.first_change(scanner.timeline):
        scanner, findings = open_record(record, request)
    if old.recipe != (new := _beginning(scanner, request, threshold)).recipe:
        if not table.exists():
            return resume(record, request, threshold, path)
        raise SagnacError(
            f"{table}: it was scanned with another model, threshold or fibre; give what was given then, or scan "
            "anew with --overwrite in place of --append"
        )
    if changed := old.first_change(scanner.timeline):
        if table.exists() and (lost := old.lost(scanner.timeline)):
            raise SagnacError(
                f"{changed}: it is new or altered within the time of {table}, and that cannot be scanned again without "
                f"{min(lost)}; put that file back, or scan to another output"
            )
        log.info("%s is new or altered within the time that was scanned, so the scan starts again.", changed)
        new.tables, old = old.tables, new
    findings.tell()
    return Progress(scanner, old, request, threshold, path)


def _digest(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(path.read_bytes())


def _beginning(scanner: Scanner, request: Request, threshold: float) -> Checkpoint:
    history = History.empty(scanner.timeline.pieces[0].start_ns or 0, scanner.timeline.header.n_channels)
    return Checkpoint(_recipe(scanner, request, threshold), history)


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
