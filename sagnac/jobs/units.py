"""All long work is a list of independent units, run by `run_units`."""

import json
import logging
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from sagnac.errors import SagnacError
from sagnac.jobs.workers import is_on_cluster, map_unordered

U = TypeVar("U")

LASTING_S = 3.0
"""Longer work leaves its finished bar behind, in a log file too."""
_STREAMED_ON_CLUSTER = 32

_nested: ContextVar[bool] = ContextVar("nested", default=False)


def run_units(
    work: Callable[[U], Any],
    units: Sequence[U] | Mapping[str, U],
    description: str,
    done_folder: Path | None = None,
    *,
    threads: int = 1,
) -> list[Any]:
    """Call `work` on each unit, with a progress bar, and return the results in the units' order.

    With a `done_folder`, each result is kept there as JSON, under the unit's key or position, and a repeated call
    runs only the units that have none. `work` and the units must pickle, use absolute paths and be safe to
    repeat: a cluster runs them elsewhere. Without a cluster, `threads` units run at a time.
    """
    named = dict(units) if isinstance(units, Mapping) else {str(i): unit for i, unit in enumerate(units)}
    results: dict[str, Any] = {}
    if done_folder is not None:
        done_folder.mkdir(parents=True, exist_ok=True)
        results = {path.stem: json.loads(path.read_text()) for path in done_folder.glob("*.json") if path.stem in named}
    remaining = {name: unit for name, unit in named.items() if name not in results}
    if done_folder is not None and is_on_cluster():
        work = partial(_marked_as_running, done_folder.resolve(), work)
    if remaining:
        with (
            _progress(description, len(named), len(results)) as advance,
            closing(map_unordered(partial(_inside_unit, work), remaining, threads)) as finished,
        ):
            for name, result in finished:
                results[name] = result if done_folder is None else _record(done_folder, name, result)
                advance()
    return [results[name] for name in named]


def stream_units(
    work: Callable[[U], Any], units: Iterable[U], count: int, description: str, *, threads: int = 1
) -> Generator[Any, None, None]:
    """As `run_units`, for `count` units whose results are too many to hold: each is yielded in its turn."""
    remaining, size = iter(units), _STREAMED_ON_CLUSTER if is_on_cluster() else 2 * threads
    with _progress(description, count, 0) as advance:
        while some := {str(i): unit for i, unit in enumerate(islice(remaining, size))}:
            results = dict(map_unordered(partial(_inside_unit, work), some, threads))
            for name in some:
                yield results.pop(name)
                advance()


def wait_for_units(done_folder: Path) -> None:
    """A cluster finishes the units that it was running when their command was killed. Wait until it has."""
    for mark in list(done_folder.rglob("*.running")):
        lock = FileLock(mark)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            logging.getLogger("sagnac").warning("Waiting for a worker that still runs a unit of an earlier command.")
            lock.acquire()
        lock.release()
        mark.unlink(missing_ok=True)


def _marked_as_running(done_folder: Path, work: Callable[[U], Any], unit: U) -> Any:
    if not done_folder.is_dir():  # the unit would write to the worker's own disk, and leave a hole in the output
        raise SagnacError(
            f"{done_folder.parent}: a worker cannot see this folder; "
            "choose an output in a folder that every worker has under the same path"
        )
    mark = done_folder / f"{uuid.uuid4().hex}.running"
    try:
        with FileLock(mark):
            return work(unit)
    finally:
        mark.unlink(missing_ok=True)


def _inside_unit(work: Callable[[U], Any], unit: U) -> Any:
    token = _nested.set(True)
    try:
        return work(unit)
    finally:
        _nested.reset(token)


def _record(folder: Path, name: str, result: Any) -> Any:
    """Keep a result, and return it as a resumed run would read it."""
    text = json.dumps(result, default=lambda array: array.tolist())
    unfinished = folder / f"{name}.writing"
    unfinished.write_text(text)
    unfinished.replace(folder / f"{name}.json")
    return json.loads(text)


@contextmanager
def _progress(description: str, total: int, completed: int) -> Iterator[Callable[[], None]]:
    """One bar at a time: work inside a unit shows none."""
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    live = (console.is_terminal or console.is_jupyter) and not _nested.get()
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=4)
    task = bar.add_task(description, total=total, completed=completed)
    with bar if live else nullcontext():
        yield lambda: bar.advance(task)
    if (bar.tasks[0].elapsed or 0) >= LASTING_S and not _nested.get():
        console.print(bar)
