"""Repeated commands of this checkout beside those of another, such as the last release.

python -m tests.perf.versions OTHER_CHECKOUT [COMMAND...]

Both use this Python's libraries and read the same dataset, and each has its own cache. After a first run they take
turns, and the median counts. The demo, which is what a new user runs, is run once each, with an empty cache.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from tests.perf.harness import measure, print_head, print_row, use_default_settings

REPEATS = 5
SIMULATE = "simulate paper --segments 200"
BENCH = "bench ../data --routes stft-svm"
COMMANDS = (SIMULATE, "align ../data", BENCH, f"{BENCH} --no-report", "predict run/models/stft-svm ../data")
MISTAKES = (
    "bench ../data --routes stft",
    "bench ../data --set training.epoch=2",
    "bench lost.zarr",
    "simulate paper --set fading.severty=1",
)


def runner(checkout, folder):
    folder.mkdir()

    def run(command, output, cache="cache", status=0):
        settings = {"PYTHONPATH": str(checkout), "SAGNAC_CACHE": str(folder / cache)}
        arguments = *command.split(), "-o", output, "--overwrite"
        return measure(*arguments, status=status, cwd=folder, env=os.environ | settings)[0]

    return run


def row(command, sides, rounds, **options):
    times = [[run(command, **options) for run in sides] for _ in range(rounds)]
    ours_s, other_s = (statistics.median(side) for side in zip(*(times[1:] or times), strict=True))
    print_row(f"`{command}`", f"{ours_s:.2f}", f"{other_s:.2f}", f"{other_s / ours_s:.1f}x", f"{times[0][0]:.2f}")


def main(folder, other, *wanted):
    def chosen(commands):
        return [command for command in commands if not wanted or command.split()[0] in wanted]

    sides = runner(Path(__file__).parents[2], folder / "ours"), runner(Path(other).resolve(), folder / "other")
    sides[1](SIMULATE, "../data", cache="setup")
    for run in sides:
        run(f"{BENCH} --no-report", "run", cache="setup")
    print_head("command", "this checkout (s)", "the other (s)", "ratio", "our first run (s)")
    for number, command in enumerate(chosen(COMMANDS)):
        row(command, sides, 1 + REPEATS, output=f"output{number}", cache=f"cache{number}")
    for command in chosen(MISTAKES):
        row(command, sides, 1 + REPEATS, output="refused", status=1)
    for command in chosen(["demo"]):
        row(command, sides, 1, output="demo", cache="demo-cache")


if __name__ == "__main__":
    use_default_settings()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
