"""Side-by-side timing.

Each `speed_*.py` beside this file defines `comparisons()`, which checks that both sides give the same answer and
yields `compare(...)` for a small and a large input. `make perf` runs those that `runner.py` lists, and
`python -m tests.perf speed_NAME` runs one. Other scripts here are single measurements, run with `python -m`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


class MissingBaseline(Exception):
    """A comparison needs a package that is not installed. The message says which."""


@dataclass(frozen=True)
class Comparison:
    work: str
    size: str
    baseline: str
    target: float
    first_s: float
    ours_s: float
    baseline_s: float

    @property
    def ratio(self):
        return self.baseline_s / self.ours_s


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(*arguments, status=0, **options):
    """Seconds and peak MiB of a command. A child starts with its parent's peak, so call this from a light process."""
    command = [sys.executable, "-m", "sagnac", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=messages, **options)
        _, ending, usage = os.wait4(process.pid, 0)
        elapsed_s, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(ending)
        if process.returncode != status:
            messages.seek(0)
            raise subprocess.CalledProcessError(process.returncode, command, stderr=messages.read())
    return elapsed_s, usage.ru_maxrss / 1024


def compare(work, size, ours, theirs, *, baseline, target, check, repeats=5):
    """Time `ours` and `theirs` in turn, after a first call of each whose results `check` must accept.

    Both must return only when their work is done. Our first call, with its compilation, is shown apart.
    """
    start = time.perf_counter()
    answer = ours()
    first_s = time.perf_counter() - start
    check(answer, theirs())
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    ours_s, baseline_s = (statistics.median(side) for side in zip(*rounds, strict=True))
    return Comparison(work, size, baseline, target, first_s, ours_s, baseline_s)


def use_default_settings():
    """For child processes: a cap on threads would slow the baselines, and JAX's cache would hide compiling."""
    for name in [name for name in os.environ if name.startswith("JAX_") or name.endswith("_NUM_THREADS")]:
        del os.environ[name]


def verdict(target, is_met):
    return f"{target:g}x" + " MISSED" * (not is_met)


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*columns):
    print_row(*columns)
    print("|---" * len(columns) + "|", flush=True)
