"""`bench` with `stft-svm`, from files to scores, beside the same steps as a SciPy and scikit-learn script.

Every call of ours starts with an empty cache, and also hashes the data, audits the split, computes the intervals
and saves the model. The script is handed the split and the folds of the search, and writes nothing.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import xarray as xr
from scipy import signal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sagnac
from sagnac.bench.evaluation.corpus import open_corpus
from sagnac.bench.evaluation.folds import inner_folds
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.routes.interface import SvmSettings
from sagnac.bench.signals.conditioning import PreprocessSettings, lowpass_taps
from tests.bench.signals.features.reference import band_energies
from tests.perf.harness import compare

CONDITIONING, GRID = PreprocessSettings(), SvmSettings()


def run_ours(path):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SAGNAC_CACHE"] = cache
        run = sagnac.benchmark(path, routes="stft-svm", inputs="otdr", report=False)
        del os.environ["SAGNAC_CACHE"]
    return run


def ours(path):
    return run_ours(path).results["accuracy"][0]


def folds_of(path, part):
    table = open_corpus(path, BenchSettings(inputs="otdr")).table
    return inner_folds(table, np.flatnonzero(part == "train"), np.flatnonzero(part == "validation"), "recording", None)


def script(path, part, folds):
    dataset = xr.open_zarr(path, chunks=None)
    rate, labels = dataset.attrs["sample_rate_hz"], np.array(dataset["label"].values.tolist())
    taps = lowpass_taps(CONDITIONING.cutoff(rate)).astype(np.float32)

    def features(start):
        x = signal.detrend(dataset["otdr"][start : start + 8].values)
        return band_energies(signal.resample_poly(x, 1, CONDITIONING.factor(rate), axis=-1, window=taps))

    def fit(choice):
        layout, gamma, c = choice
        x = layouts[layout]
        model = make_pipeline(StandardScaler(), SVC(C=c, gamma=gamma / x.shape[1], cache_size=1000))
        right = [(model.fit(x[rest], labels[rest]).predict(x[held]) == labels[held]).sum() for rest, held in folds]
        return sum(right), model, x

    with ThreadPoolExecutor(2) as pool:
        bands = np.concatenate(list(pool.map(features, range(0, len(labels), 8))))
        layouts = [x.reshape(len(x), -1) for x in (bands, np.sort(bands, axis=1))]
        _, model, x = max(pool.map(fit, product(range(2), GRID.gamma, GRID.c)), key=lambda found: found[0])
    return model.fit(x[part != "test"], labels[part != "test"]).score(x[part == "test"], labels[part == "test"])


def check(found, expected):
    # Ties are broken differently, so the two may choose different settings.
    assert abs(found - expected) < 0.08, (found, expected)


def comparisons():
    sizes = {
        "600 x 8 x 5000": (600, {"instrument.channels": 8, "instrument.samples": 5000}),
        "3000 x 12 x 10000": (3000, {}),
    }
    for size, (segments, settings) in sizes.items():
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/data.zarr"
            sagnac.simulate("paper", path, segments=segments, seed=11, settings=settings)
            part = run_ours(path).splits["part"].to_numpy()
            sides = partial(ours, path), partial(script, path, part, folds_of(path, part))
            work, baseline = "`bench` with `stft-svm`", "a SciPy and scikit-learn script"
            yield compare(work, size, *sides, baseline=baseline, target=2, check=check, repeats=3)
