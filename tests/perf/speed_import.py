"""`import` beside a script that loads the same files on two threads and writes them with xarray."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.io
import xarray as xr

import sagnac
from tests.perf.bjtu_stand_in import write_file
from tests.perf.harness import compare

BATCH_BYTES = 64 << 20


def script(folder, output, shape):
    """It checks no file before it writes, and looks for no NaN or dead channel."""
    paths = sorted(folder.glob("*/*.mat"))
    step = BATCH_BYTES // (2 * shape[0] * shape[1])
    with ThreadPoolExecutor(2) as pool:
        for start in range(0, len(paths), step):
            batch = paths[start : start + step]
            otdr = np.stack(list(pool.map(lambda path: scipy.io.loadmat(path)["data"].T, batch)))
            labels = np.array([path.parent.name for path in batch], object)
            dataset = xr.Dataset({"otdr": (("segment", "channel", "time"), otdr), "label": ("segment", labels)})
            first = {"mode": "w", "encoding": {"otdr": {"chunks": (16, *otdr.shape[1:])}}}
            dataset.to_zarr(output, consolidated=False, **({"append_dim": "segment"} if start else first))
    return xr.open_zarr(output, consolidated=False, chunks=None)


def check(ours, theirs):
    assert all(np.array_equal(ours[name], theirs[name]) for name in ("otdr", "label"))


def comparison(root, count, shape):
    paths = [root / "in" / f"class{number % 3}" / f"{number:05}.mat" for number in range(count)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_file, paths, range(count), [shape] * count))
    return compare(
        "import",
        f"{count:,} MAT files of {shape[1]} x {shape[0]:,}",
        lambda: sagnac.import_data(root / "in", root / "ours.zarr", overwrite=True),
        lambda: script(root / "in", root / "theirs.zarr", shape),
        baseline="SciPy and xarray",
        target=1,
        check=check,
        repeats=3,
    )


def comparisons():
    for count, shape in ((90, (4_000, 20)), (900, (10_000, 12))):
        with tempfile.TemporaryDirectory() as folder:
            yield comparison(Path(folder), count, shape)
