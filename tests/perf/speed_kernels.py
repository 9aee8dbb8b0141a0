"""The kernel transform beside aeon's MiniRocket, which is not a dependency: without it that comparison is skipped.

`python -m tests.perf.speed_kernels REAL_DATA` measures `auto` itself: training on the fence task, and one decision on a
raw segment of `paper`.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np

import sagnac
from sagnac.bench.signals.features.kernels import kernel_features
from sagnac.bench.signals.features.octaves import Octaves
from tests.perf.harness import MissingBaseline, compare, seconds

BATCH_SAMPLES = 1 << 18


def transform(x):
    return kernel_features(Octaves(x.reshape(-1, x.shape[2])).scales).reshape(len(x), -1)


def ours(x):
    with ThreadPoolExecutor(2) as pool:
        return np.concatenate(list(pool.map(transform, np.array_split(x, max(x.size // BATCH_SAMPLES, 2)))))


def check(found, expected):
    """The kernels differ, so the values do. MiniRocket rounds its count down to a multiple of 84."""
    assert len(found) == len(expected)
    assert 0 <= found.shape[1] - expected.shape[1] < 84


def comparisons():
    if find_spec("aeon") is None:
        raise MissingBaseline("it needs aeon for MiniRocket; `pip install aeon`")
    from aeon.transformations.collection.convolution_based import MiniRocket

    for shape in [(1000, 12, 128), (400, 1, 2500), (100, 13, 3334)]:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        count = transform(x[:1]).shape[1]
        sides = partial(ours, x), partial(MiniRocket(count, n_jobs=2, random_state=0).fit(x).transform, x)
        size = f"{' x '.join(map(str, shape))}, {count:,} features"
        yield compare("random kernels", size, *sides, baseline="aeon's MiniRocket", target=2, check=check)


if __name__ == "__main__":
    from experiments.real_tasks import fence

    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAGNAC_CACHE"] = folder
        print(f"`train` on all of the fence: {seconds(partial(sagnac.train, fence(sys.argv[1]))):.1f} s (target: 60)")
        data = sagnac.simulate("paper", f"{folder}/paper.zarr", segments=3000, settings={"fading.severity": 1})
        run = sagnac.benchmark(data, routes="auto", report=False)
        print(f"A raw segment of `paper`: {run.results['latency_ms'].item():.1f} ms (the paper's: 12.8)")
        print(run.table("cells")["chosen"].item())
