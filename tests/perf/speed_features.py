"""The four families of features, and Cao's statistics, beside SciPy and antropy on both cores."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from sagnac.bench.signals.features import cao, extract
from sagnac.bench.signals.settings import FAMILIES, FeatureSettings
from tests.bench.signals.features import reference
from tests.perf.harness import compare

SETTINGS = FeatureSettings()
# Both sides take this many samples at a time: the baseline's best, of 2**16 to 2**22.
BATCH_SAMPLES = 1 << 18


def ours(signals):
    return np.concatenate(list(extract(signals, FAMILIES, SETTINGS).values()), axis=-1)


def theirs(signals):
    parts = [
        reference.time_statistics(signals),
        reference.band_energies(signals),
        reference.permutation_entropies(signals, SETTINGS.scales),
        reference.zero_crossing_rates(signals, SETTINGS.scales),
    ]
    return np.concatenate(parts, axis=-1)


def by_segment(work, segments):
    with ThreadPoolExecutor(2) as pool:
        return np.stack(list(pool.map(work, segments)))


def by_batch(work, segments):
    with ThreadPoolExecutor(2) as pool:
        batches = np.array_split(segments, np.clip(segments.size // BATCH_SAMPLES, 2, len(segments)))
        return np.concatenate(list(pool.map(work, batches)))


def check(found, expected):
    # Rounding can reorder two near-equal sums, which moves an entropy in its fourth digit.
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-3)


def comparisons():
    for shape in [(60, 11, 256), (200, 13, 3334), (20, 48, 8000)]:
        noise = np.random.default_rng(0).standard_normal(shape, np.float32)
        signals = noise + 0.05 * noise.cumsum(axis=-1)
        size = " x ".join(map(str, shape))
        sides = partial(by_batch, ours, signals), partial(by_batch, theirs, signals)
        yield compare("features", size, *sides, baseline="SciPy and antropy", target=3, check=check, repeats=9)
    counts = np.random.default_rng(0).normal(8000, 16, (100, 12, 10_000)).astype(np.uint16)
    sides = partial(by_segment, cao.statistics, counts), partial(by_batch, reference.cao_statistics, counts)
    yield compare("Cao's statistics", "100 x 12 x 10000", *sides, baseline="NumPy and SciPy", target=2, check=check)
