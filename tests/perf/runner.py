"""Running the speed comparisons, each in a process of its own, so that a failure costs only its remaining rows."""

import multiprocessing
import sys
from importlib import import_module

from tests.perf.harness import MissingBaseline, print_head, print_row, use_default_settings, verdict

# The slowest come last. `speed_scan` stands beside the clock, not a baseline, and runs only when it is named.
SCRIPTS = [
    f"speed_{name}" for name in ("alignment", "backscatter", "kernels", "features", "import", "bench", "networks")
]
COLUMNS = ("work", "input", "beside", "sagnac", "baseline", "ratio", "target", "first call")


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def print_remark(name, remark):
    print_row(f"`{name}`", remark, *[""] * (len(COLUMNS) - 2))


def print_comparisons(name):
    try:
        for row in import_module(f"tests.perf.{name}").comparisons():
            times = duration(row.ours_s), duration(row.baseline_s), f"{row.ratio:.2f}x"
            target = verdict(row.target, row.ratio >= row.target)
            print_row(row.work, row.size, row.baseline, *times, target, duration(row.first_s))
    except MissingBaseline as reason:
        print_remark(name, f"SKIPPED: {reason}")


def succeeds(name):
    process = multiprocessing.get_context("spawn").Process(target=print_comparisons, args=(name,))
    process.start()
    process.join()
    if process.exitcode:
        print_remark(name, f"FAILED with status {process.exitcode}")
    return not process.exitcode


def main(names):
    use_default_settings()
    print_head(*COLUMNS)
    failed = [name for name in names or SCRIPTS if not succeeds(name)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
