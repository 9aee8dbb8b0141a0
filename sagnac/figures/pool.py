"""Drawing and exporting a report's figures on several cores. Matplotlib draws in Python, so that takes processes.

They start with a run and load Matplotlib while it trains. Each ends when its pipe closes, so none outlives a kill.
"""

import atexit
import os
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from typing import TYPE_CHECKING, Any, NamedTuple

from sagnac.figures.content import Drawing
from sagnac.jobs import process

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
MAX_PROCESSES = 4

_idle: SimpleQueue[Popen[bytes]] = SimpleQueue()
_feeders: ThreadPoolExecutor | None = None


def start_pool() -> None:
    """Only in a command: a script or a notebook may have changed Matplotlib's settings."""
    global _feeders
    if _feeders is not None or not process.is_command or CORES == 1:
        return
    count = min(CORES, MAX_PROCESSES)
    code = f"import sys; sys.path[:] = {sys.path!r}; sys.stdin.buffer.peek(); import {__name__} as pool; pool.serve()"
    children = [Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE, stderr=DEVNULL) for _ in range(count)]
    atexit.register(_end, children)
    # Each loads nothing until its turn, which leaves a core to the training.
    _feeders, turns = ThreadPoolExecutor(count), ThreadPoolExecutor(CORES - 1)
    for child in children:
        turns.submit(_call, _warm_up, child)


class Picture(NamedTuple):
    """An exported figure, as a page shows it."""

    file: Path
    width_in: float


class Export:
    """A figure on its way to its files: in the pool if there is one, and otherwise when it is asked for."""

    def __init__(self, figure: "Figure | Drawing", footnote: str, stem: Path) -> None:
        self._work = partial(_export, figure, footnote, stem)
        self.in_pool: Future[Picture] | None = _feeders.submit(_call, self._work) if _feeders else None

    def result(self) -> Picture:
        """What the pool fails at is repeated here, where the cause can be seen."""
        return self._work() if self.in_pool is None or self.in_pool.exception() else self.in_pool.result()


def _export(figure: "Figure | Drawing", footnote: str, stem: Path) -> Picture:
    from sagnac.figures.export import export_figure

    figure = figure.draw() if isinstance(figure, Drawing) else figure
    return Picture(export_figure(figure, footnote, stem), figure.get_figwidth())


def _warm_up() -> None:
    from sagnac.figures.export import warm_up

    warm_up()


def _call(work: Callable[[], Any], child: Any = None) -> Any:
    import cloudpickle

    child = child or _idle.get()
    try:
        child.stdin.write(cloudpickle.dumps(work))
        child.stdin.flush()
        return pickle.load(child.stdout)
    finally:
        _idle.put(child)


def _end(children: list[Any]) -> None:
    """All at once: each takes a while to unload."""
    for child in children:
        with suppress(OSError):
            child.stdin.close()
    for child in children:
        child.stdout.close()
        child.wait()


def serve() -> None:
    """The life of a process in the pool. Any failure ends it."""
    process.exempt_modules_from_collection()
    while True:
        sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)()))
        sys.stdout.buffer.flush()
