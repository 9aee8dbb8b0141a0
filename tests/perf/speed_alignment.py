"""The normalised cross-correlation and its peak, beside `scipy.signal.correlate`, each on both cores."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from sagnac.bench.signals.align.correlate import float_engine
from tests.bench.signals.align import reference
from tests.perf.harness import compare


def ours(max_lag, sagnac, otdr):
    peaks = float_engine(sagnac, otdr, max_lag=max_lag, min_peak=0, max_rival=1)
    return np.stack([peaks.lag, peaks.peak], axis=-1)


def theirs(max_lag, sagnac, otdr):
    found = np.array([reference.correlation(*pair, max_lag) for pair in zip(sagnac, otdr, strict=True)])
    best = np.abs(found).argmax(axis=-1)
    return np.stack([best - max_lag, found[np.arange(len(found)), best]], axis=-1)


def in_halves(work, max_lag, sagnac, otdr):
    with ThreadPoolExecutor(2) as pool:
        return np.concatenate(list(pool.map(partial(work, max_lag), np.split(sagnac, 2), np.split(otdr, 2))))


def comparisons():
    check = partial(np.testing.assert_allclose, atol=1e-4)
    for windows, samples, max_lag in [(40, 2000, 64), (400, 10_000, 128), (40, 75_000, 200)]:
        sagnac, noise = np.random.default_rng(0).standard_normal((2, windows, samples), np.float32)
        sides = [partial(in_halves, work, max_lag, sagnac, noise + np.roll(sagnac, 37)) for work in (ours, theirs)]
        size = f"{windows} x {samples}, ±{max_lag} lags"
        yield compare("alignment", size, *sides, baseline="`scipy.signal.correlate`, normalised", target=2, check=check)
