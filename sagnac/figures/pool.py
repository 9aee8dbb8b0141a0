"""Exporting a report's figures on several cores. Matplotlib draws in Python, so that takes processes.

They start with a run and load Matplotlib while it trains. Each ends when its pipe closes, so none outlives a kill.
"""

import atexit
import os
import pickle
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from typing import TYPE_CHECKING, Any

from sagnac.jobs import process

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
PROCESSES = min(_CORES - 1, 3)

_idle: SimpleQueue[Any] = SimpleQueue()
_feeders: ThreadPoolExecutor | None = None


def start_pool() -> None:
    """Only in a command: a script or a notebook may have changed Matplotlib's settings."""
    global _feeders
    if _feeders is None and process.is_command and PROCESSES:
        _feeders = ThreadPoolExecutor(PROCESSES)
        code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as pool; pool.serve()"
        for _ in range(PROCESSES):
            _idle.put(child := Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE, stderr=DEVNULL))
            atexit.register(child.communicate)


class Export:
    """A call of `export_figure`, which the pool makes if it gets to it before `finish_exports`."""

    def __init__(self, figure: "Figure", footnote: str, stem: Path) -> None:
        self.arguments = figure, footnote, stem
        self.in_pool: Future[Path] = _feeders.submit(_send, self.arguments) if _feeders else Future()


def finish_exports(exports: Sequence[Export]) -> list[Path]:
    """What each call gives. This process takes those that the pool has not begun, from the last, or failed at."""
    from sagnac.figures.export import export_figure

    return [
        export_figure(*one.arguments) if one.in_pool.cancel() or one.in_pool.exception() else one.in_pool.result()
        for one in reversed(exports)
    ][::-1]


def _send(arguments: tuple[Any, ...]) -> Path:
    import cloudpickle

    child = _idle.get()
    try:
        child.stdin.write(cloudpickle.dumps(arguments))
        child.stdin.flush()
        return pickle.load(child.stdout)
    finally:
        _idle.put(child)


def serve() -> None:
    """The life of a process in the pool. Any failure ends it: the command repeats the export and shows why."""
    process.exempt_modules_from_collection()
    from sagnac.figures import export

    export.warm_up()
    while True:
        sys.stdout.buffer.write(pickle.dumps(export.export_figure(*pickle.load(sys.stdin.buffer))))
        sys.stdout.buffer.flush()
