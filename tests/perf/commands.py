"""What ten times the data costs each command, in time and in peak memory. Each run is a new process, with no cache.

python -m tests.perf.commands [--calls] [COMMAND...]

The shape (8 channels of 6,000 samples, 4 classes) is one that nothing was tuned to. `--calls` also times each command's
Python call twice: the first includes loading libraries and compiling, and the second does not. A command that fails
is marked in its row and does not change the exit status, so that `make perf` goes on.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.perf.harness import measure, print_head, print_row, use_default_settings, verdict

SIZES = (200, 2000)
MOST_TIME, MOST_MEMORY = 11, 1.3
SHAPE = {"instrument.channels": 8, "instrument.samples": 6000}
COLUMNS = ("command", "data", "time (s)", "ratio", "at most", "peak (MiB)", "ratio", "at most")
CALL_COLUMNS = ("first call (s)", "second call (s)")
TWICE = """
import os, time, sagnac
for run in "ab":
    os.environ["SAGNAC_CACHE"] += run
    start = time.perf_counter()
    sagnac.{call}
    print(time.perf_counter() - start)
"""
TO_FILES = """
import numpy as np, pathlib, sagnac
data = sagnac.open_dataset("data")
for index, label in enumerate(data["label"].values.tolist()):
    pathlib.Path("files", label).mkdir(parents=True, exist_ok=True)
    np.save(f"files/{label}/{index}.npy", data["otdr"][index].values)
"""


class Case(NamedTuple):
    arguments: str
    call: str
    size: str

    @property
    def command(self):
        return self.arguments.split()[0]

    @property
    def name(self):
        return f"`{self.command}{' --record' * ('--record' in self.arguments)}`"


def cases(n):
    """Each command on `n` segments, or on a record that grows with `n`. Later ones read what earlier ones wrote."""
    shape = " ".join(f"--set {key}={value}" for key, value in SHAPE.items())
    model, record_s = "run/models/stft-svm", n // 2
    on_segments = {
        f"simulate A -o data --segments {n} {shape}": f"simulate('A', segments={n}, settings={SHAPE})",
        "import files -o imported": "import_data('files')",
        "info data": "info('data')",
        "plot data -o data.png": "plot('data', run + '.png')",
        "align data -o lags.csv": "align('data')",
        "bench data -o run --routes stft-svm": "benchmark('data', routes='stft-svm')",
        f"predict {model} data -o labels.csv": f"predict('{model}', 'data')",
        "score run -o scored": "score('run')",
        # Each level conditions all the data and trains on it again.
        "sweep data -o swept --vary preprocess.band_hz=750,1500 --routes stft-svm": (
            "sweep('data', vary={'preprocess.band_hz': [750, 1500]}, routes='stft-svm')"
        ),
        "train data -o model --route stft-svm": "train('data', route='stft-svm')",
        "calibrate data -o site.toml": "calibrate('data')",
        "study long-tail data -o tail --quick": "study('long-tail', 'data', quick=True)",
        "grouping data -o search --set training.epochs=2": "search_groupings('data', settings={'training.epochs': 2})",
    }
    on_record = {
        f"simulate A -o record --record {record_s} {shape}": f"simulate('A', record_s={record_s}, settings={SHAPE})",
        f"scan {model} record -o events.csv": f"scan('{model}', 'record')",
    }
    sizes = (on_segments, f"{n:,} segments"), (on_record, f"{record_s} s")
    return [Case(arguments, call, size) for calls, size in sizes for arguments, call in calls.items()]


def python(code, **options):
    return subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True, **options)


def costs(case, folder, calls):
    """The command's seconds and peak MiB and, with `calls`, the seconds of the first and the second call."""
    with tempfile.TemporaryDirectory() as cache:
        options = {"cwd": folder, "env": os.environ | {"SAGNAC_CACHE": f"{cache}/cache"}}
        if case.command == "import":
            python(TO_FILES, **options)
        found = measure(*case.arguments.split(), **options)
        return *found, *map(float, python(TWICE.format(call=case.call), **options).split() if calls else ())


def growth(small, large, digits, most):
    return f"{small:.{digits}f}, {large:.{digits}f}", f"{large / small:.2f}x", verdict(most, large <= most * small)


def cells(pair, folders, calls):
    small, large = (costs(case, folder, calls) for case, folder in zip(pair, folders, strict=True))
    times_s, peaks_mib, *calls_s = zip(small, large, strict=True)
    sizes, of_calls = ", ".join(case.size for case in pair), ("{:.2f}, {:.2f}".format(*both) for both in calls_s)
    return sizes, *growth(*times_s, 1, MOST_TIME), *growth(*peaks_mib, 0, MOST_MEMORY), *of_calls


def main(root, wanted, calls):
    folders, columns = [root / str(size) for size in SIZES], COLUMNS + CALL_COLUMNS * calls
    for folder in folders:
        folder.mkdir()
    print(f"`sagnac --help`: {min(measure('--help')[0] for _ in range(3)):.2f} s\n")
    print_head(*columns)
    for pair in zip(*map(cases, SIZES), strict=True):
        if wanted and pair[0].command not in (*wanted, "simulate", "bench"):  # the others read what these two write
            continue
        try:
            print_row(pair[0].name, *cells(pair, folders, calls))
        except subprocess.CalledProcessError as error:
            print(error, error.stderr, sep="\n", file=sys.stderr)
            print_row(pair[0].name, f"FAILED with status {error.returncode}", *[""] * (len(columns) - 2))
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wanted", nargs="*", metavar="COMMAND")
    parser.add_argument("--calls", action="store_true")
    use_default_settings()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
