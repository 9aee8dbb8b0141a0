"""How the two real background days differ, and what an unseen simulated day costs a classifier.

SAGNAC_TEST_DATA=FOLDER python -m experiments.unseen_day
"""

import os
from pathlib import Path

import numpy as np
from scipy import signal

import sagnac
from sagnac.scenarios.loading import load_scenario

ROUTES = ["stft-svm", "fusion-psvm"]
SEEDS = range(3)
SETTINGS = {"recordings.days": 6, "recordings.max_segments": 2} | {
    f"classes.{label}.count": 200 for label in ("background", "dig", "knock", "water", "shake", "walk")
}


def levels_db(values, dark_counts):
    """The light, and for a unit of it the drift and the ground's power in each octave from 2 to 512 Hz."""
    light = values.mean() - dark_counts
    power = signal.periodogram(signal.detrend(values), window="hann", detrend=False)[1]
    floor = power[..., 2000:4000].mean(axis=-1)
    octaves = [np.median(power[..., low : 2 * low].mean(axis=-1) - floor) for low in 2 ** np.arange(1, 9)]
    drift = np.median(abs(values[..., :200].mean(axis=-1) - values[..., -200:].mean(axis=-1)))
    return 10 * np.log10([light, (drift / light) ** 2, *np.divide(octaves, light**2)])


def real_days():
    real = sagnac.import_data(Path(os.environ["SAGNAC_TEST_DATA"]) / "bjtu").load()
    dark_counts = load_scenario("bjtu").receiver.offset_counts
    first, second = (levels_db(day["otdr"].values.astype(float), dark_counts) for _, day in real.groupby("day"))
    light, drift, *octaves = (first - second) / np.sqrt(2)
    print(f"deviation in dB: light {abs(light):.1f}, drift {abs(drift):.1f},", end=" ")
    print(f"ambient level {abs(np.mean(octaves)):.1f}, each octave {np.std(octaves, ddof=1):.1f}")


def cost(spread):
    """Accuracy in percent with recordings left out, and how much less it is with days left out."""
    scores = []
    for seed in SEEDS:
        data = sagnac.simulate("paper", seed=seed, settings=SETTINGS | {"days.spread": spread})
        runs = (
            sagnac.benchmark(data, routes=ROUTES, split=split, folds=3, report=False) for split in ("recording", "day")
        )
        scores.append([100 * run.results["accuracy"].to_numpy() for run in runs])
    for route, (seen, unseen) in zip(ROUTES, np.transpose(scores), strict=True):
        print(f"days.spread {spread}, {route}: {seen.mean():.1f}, less by {np.round(seen - unseen, 1)}", flush=True)


if __name__ == "__main__":
    real_days()
    for spread in (0, 1):
        cost(spread)
