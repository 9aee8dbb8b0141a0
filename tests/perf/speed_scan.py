"""`scan` as a command, beside the time that its record lasts: `python -m tests.perf.speed_scan [STREET_MODEL]`.

The long fibre is simulated. The street is `$SAGNAC_TEST_DATA/street`, with a model of `train`'s default, which is
trained on the street's own background unless one is given. Longer records repeat the same files under later names.
"""

import os
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from tests.perf.harness import Comparison, measure, use_default_settings

FILE_S = 10
LONG_FIBRE = ("--sample-rate", 10_000, "--quantity", "phase", "--units", "rad", "--channel-spacing", 10)
STREET = ("--sample-rate", 625, "--quantity", "strain_rate", "--channel-spacing", 5.1065, "--name-time", "%H%M%S")
TO_NPY = "import sys, numpy, xarray; numpy.save(sys.argv[2], xarray.open_zarr(sys.argv[1])['otdr'][0].values.T.copy())"


def repeated(files, folder, count):
    folder.mkdir()
    for number in range(count):
        start = datetime(2000, 1, 1) + timedelta(seconds=FILE_S * number)
        (folder / f"{start:%H%M%S}.npy").hardlink_to(files[number % len(files)])
    return folder


def scans(work, model, files, counts, options, target, root):
    for count in counts:
        folder = repeated(files, root / f"{work[:4]}-{count}", count)
        command = ("scan", model, folder, "-o", root / "events.csv", "--overwrite", *options)
        runs = [measure(*command) for _ in range(3 if count == counts[0] else 1)]
        wall_s, peak_mib = min(runs)
        size = f"{FILE_S * count:,} s, in {peak_mib:.0f} MiB"
        yield Comparison(f"scan {work}", size, "real time", target, runs[0][0], wall_s, FILE_S * count)


def long_fibre(root):
    measure("simulate", "paper", "--segments", 600, "-o", root / "paper.zarr")
    measure("train", root / "paper.zarr", "--route", "stft-svm", "--inputs", "otdr", "-o", root / "svm")
    measure("simulate", "paper", "--record", FILE_S, "--set", "record.channels=1000", "-o", root / "record.zarr")
    subprocess.run([sys.executable, "-c", TO_NPY, root / "record.zarr", root / "record.npy"], check=True)
    options = (*LONG_FIBRE, "--time-axis", 0, "--name-time", "%H%M%S", "--min-excess-db", 0)
    yield from scans("1,000 channels at 10 kHz", root / "svm", [root / "record.npy"], (6, 60), options, 4, root)


def street(root, model):
    if "SAGNAC_TEST_DATA" not in os.environ:
        return
    files = []
    for path in sorted(Path(os.environ["SAGNAC_TEST_DATA"], "street").glob("*.npy")):
        files.append(root / path.name)
        files[-1].write_bytes(path.read_bytes())
    if model is None:
        measure("import", repeated(files, root / "site", 36), "-o", root / "site.zarr", *STREET)
        measure("simulate", "B", "--background", root / "site.zarr", "-o", root / "threats.zarr")
        measure("train", root / "threats.zarr", "-o", model := root / "auto")
    yield from scans("the street", model, files, (len(files), 10 * len(files)), STREET, 100, root)


def comparisons(street_model=None):
    with tempfile.TemporaryDirectory() as folder:
        yield from long_fibre(Path(folder))
        yield from street(Path(folder), street_model)


if __name__ == "__main__":
    use_default_settings()
    for row in comparisons(*sys.argv[1:]):
        print(f"{row.work}, {row.size}: {row.ours_s:.1f} s, {row.ratio:.1f} times real time (target {row.target})")
