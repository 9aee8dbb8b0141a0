"""Import a stand-in for the whole BJTU download: its 15,419 file names, with generated signals.

    python -m tests.perf.bjtu_stand_in FOLDER

needs SAGNAC_TEST_DATA for the official lists, and 5 GB in FOLDER, where the files stay for the next run. It prints the
time and peak memory of `import` on a tenth of the files and on all, the time of `info`, and the given split's audit.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.io

from tests.perf.harness import measure


def write_file(path, seed, shape=(10_000, 12)):
    """Noise about a level for each channel, which packs about as well as the real files do (to 135 kB)."""
    rng = np.random.default_rng(seed)
    samples = rng.integers(7_000, 9_000, shape[1]) + 20 * rng.standard_normal(shape, np.float32)
    path.parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, {"data": samples.astype(np.uint16)}, do_compression=True)


def write_download(root, step):
    """Every `step`-th file of the official lists."""
    lists = Path(os.environ["SAGNAC_TEST_DATA"]) / "bjtu-labels"
    for number, side in enumerate(("train", "test")):
        if (root / side / "label.txt").exists():
            continue
        lines = (lists / side / "label.txt").read_text().splitlines()[::step]
        paths = [root / side / line.rpartition(" ")[0].lstrip("/") for line in lines]
        with ThreadPoolExecutor() as pool:
            list(pool.map(write_file, paths, [(number, index) for index in range(len(paths))]))
        (root / side / "label.txt").write_text("\r\n".join(lines))
    return root


def audit(path):
    from sagnac.bench.evaluation.audit import audit_split
    from sagnac.bench.evaluation.corpus import open_corpus
    from sagnac.bench.evaluation.settings import BenchSettings
    from sagnac.bench.evaluation.splits import make_split

    table = open_corpus(path, BenchSettings()).table
    return audit_split(table, make_split(table, "given"))


def main(folder):
    for name, step in (("tenth", 10), ("all", 1)):
        download, dataset = write_download(folder / name, step), folder / f"{name}.zarr"
        print(
            "import, {}: {:.1f} s, {:.0f} MiB".format(name, *measure("import", download, "-o", dataset, "--overwrite"))
        )
    print(f"info: {min(measure('info', dataset)[0] for _ in range(3)):.2f} s")
    print(audit(dataset).model_dump(include={"segments", "recordings", "days", "test_segments_in_shared_recordings"}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
