"""`bench` with `stft-svm`, from files to scores, beside the same steps as a SciPy and scikit-learn script.

Both choose the layout of the channels, the width and the penalty on the same folds, and then train on all but the test
set. The script shares each fold's distances among the widths and penalties, as we do, which `GridSearchCV` would not.
It is handed the split and the folds, and writes nothing. Every call of ours starts with an empty cache, and also
hashes the data, audits the split, calibrates the probabilities, computes the intervals and saves the model.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby, product

import numpy as np
import xarray as xr
from scipy import signal
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import sagnac
from sagnac.bench.evaluation.corpus import open_corpus
from sagnac.bench.evaluation.folds import inner_folds
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.routes.interface import SvmSettings
from sagnac.bench.routes.svm import CLIP, SEARCH_SEGMENTS
from sagnac.bench.signals.conditioning import PreprocessSettings, lowpass_taps
from tests.bench.signals.features.reference import band_energies
from tests.perf.harness import compare

CONDITIONING, GRID = PreprocessSettings(), SvmSettings()
CHOICES = list(product(GRID.gamma, GRID.c))
SIZES = {
    "600 x 8 x 5000": (600, {"instrument.channels": 8, "instrument.samples": 5000}),
    "3000 x 12 x 10000": (3000, {}),
}


def run_ours(path):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SAGNAC_CACHE"] = cache
        run = sagnac.benchmark(path, routes="stft-svm", inputs="otdr", split="recording", report=False)
        del os.environ["SAGNAC_CACHE"]
    return run


def ours(path):
    return run_ours(path).results["accuracy"][0]


def folds_of(path, part):
    corpus = open_corpus(path, BenchSettings(inputs="otdr"))
    train, validation = (np.flatnonzero(part == name) for name in ("train", "validation"))
    folds = inner_folds(corpus.table, train, validation, "recording", corpus.background_class)
    assert max(len(rest) for rest, _ in folds) <= SEARCH_SEGMENTS, "we would search on fewer segments than the script"
    return folds


def band_features(dataset, start):
    rate_hz, x = dataset.attrs["sample_rate_hz"], signal.detrend(dataset["otdr"][start : start + 8].values)
    taps, factor = lowpass_taps(CONDITIONING.cutoff(rate_hz)).astype(np.float32), CONDITIONING.factor(rate_hz)
    return band_energies(signal.resample_poly(x, 1, factor, axis=-1, window=taps, padtype="reflect"))


def count_right(x, labels, train, held, choices):
    """For each (gamma, c) of `choices`, how many of `held` a machine fitted on `train` gets right."""
    x = StandardScaler().fit(x[train]).transform(x).clip(-CLIP, CLIP)
    distances = [euclidean_distances(x[rows], x[train], squared=True) / x.shape[1] for rows in (train, held)]
    counts = []
    for gamma, group in groupby(choices, key=lambda choice: choice[0]):
        kernel, held_kernel = (np.exp(-gamma * squares) for squares in distances)
        machines = (SVC(C=c, kernel="precomputed").fit(kernel, labels[train]) for _, c in group)
        counts += [np.sum(machine.predict(held_kernel) == labels[held]) for machine in machines]
    return counts


def script(path, part, folds):
    dataset = xr.open_zarr(path, chunks=None)
    labels = np.unique(dataset["label"].values.tolist(), return_inverse=True)[1]
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        bands = np.concatenate(list(pool.map(partial(band_features, dataset), range(0, len(labels), 8))))
        layouts = [x.reshape(len(x), -1).astype(float) for x in (bands, np.sort(bands, axis=1))]
        searches = [[pool.submit(count_right, x, labels, *fold, CHOICES) for fold in folds] for x in layouts]
        right = np.sum([[fold.result() for fold in layout] for layout in searches], axis=1)
    layout, choice = np.unravel_index(right.argmax(), right.shape)
    seen, test = np.flatnonzero(np.isin(part, ("train", "validation"))), np.flatnonzero(part == "test")
    return count_right(layouts[layout], labels, seen, test, [CHOICES[choice]])[0] / len(test)


def check(found, expected):
    # Ties are broken differently, so the two may choose different settings.
    assert abs(found - expected) < 0.08, (found, expected)


def comparisons():
    for size, (segments, settings) in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/data.zarr"
            sagnac.simulate("paper", path, segments=segments, seed=11, settings=settings)
            part = run_ours(path).splits.set_index("segment")["part"].reindex(range(segments)).to_numpy()
            sides = partial(ours, path), partial(script, path, part, folds_of(path, part))
            work, baseline = "`bench` with `stft-svm`", "a SciPy and scikit-learn script"
            yield compare(work, size, *sides, baseline=baseline, target=2, check=check, repeats=3)
