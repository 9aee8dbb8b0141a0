"""Every command and its Python call, on an input and on ten times as much, each in a new process with an empty cache.

python -m tests.perf.commands [COMMAND...]

The shape (8 channels of 6,000 samples, 4 classes) is one that nothing was tuned to. A Python call is timed twice:
the first includes loading libraries and compiling, and the second does not.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.perf.harness import measure

SIZES = (200, 2000)
SHAPE = {"instrument.channels": 8, "instrument.samples": 6000}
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


def cases(n):
    """Each command's arguments, and the same as a call. Later ones read what earlier ones wrote."""
    shape = " ".join(f"--set {key}={value}" for key, value in SHAPE.items())
    model, quick = "run/models/stft-svm", {"training.epochs": 2}
    yield f"simulate A -o data --segments {n} {shape}", f"simulate('A', segments={n}, settings={SHAPE})"
    yield "import files -o imported", "import_data('files')"
    yield "info data", "info('data')"
    yield "plot data -o data.png", "plot('data', run + '.png')"
    yield "align data -o lags.csv", "align('data')"
    yield "bench data -o run --routes stft-svm", "benchmark('data', routes='stft-svm')"
    yield f"predict {model} data -o labels.csv", f"predict('{model}', 'data')"
    yield "score run -o scored", "score('run')"
    yield (
        "sweep data -o swept --vary shots=2,5 --routes stft-svm",
        "sweep('data', vary={'shots': [2, 5]}, routes='stft-svm')",
    )
    yield "train data -o model --route stft-svm", "train('data', route='stft-svm')"
    yield f"simulate A -o record --record {n // 100} {shape}", f"simulate('A', record_s={n // 100}, settings={SHAPE})"
    yield f"scan {model} record -o events.csv", f"scan('{model}', 'record')"
    if n == SIZES[0]:  # their work is set by their settings, and hardly by the data
        yield "calibrate data -o site.toml", "calibrate('data')"
        yield "grouping data -o search --set training.epochs=2", f"search_groupings('data', settings={quick})"
        yield "study long-tail data -o tail --quick", "study('long-tail', 'data', quick=True)"
        yield "demo -o demo", "run_demo()"


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def time_size(n, wanted):
    for number, (arguments, call) in enumerate(cases(n)):
        command = arguments.split()[0]
        os.environ["SAGNAC_CACHE"] = str(Path(f"cache{number}").resolve())
        if command == "import":
            python(TO_FILES)
        if command in wanted or not wanted or command in ("simulate", "bench"):
            elapsed_s, peak_mib = measure(*arguments.split())
        if command in wanted or not wanted:
            first_s, again_s = map(float, python(TWICE.format(call=call)).split())
            record = "record" in arguments
            name, size = command + " --record" * ("--record" in arguments), f"{n // 100} s" if record else f"{n:,}"
            size = {"demo": "1,500"}.get(command, size)
            print(
                f"| `{name}` | {size} | {elapsed_s:.1f} | {peak_mib:.0f} | {first_s:.1f} | {again_s:.2f} |", flush=True
            )


if __name__ == "__main__":
    print(f"`sagnac --help`: {min(measure('--help')[0] for _ in range(3)):.2f} s\n")
    print("| command | segments | command (s) | peak (MiB) | first call (s) | second call (s) |\n" + "|---" * 6 + "|")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            time_size(size, sys.argv[1:])
            os.chdir("..")
