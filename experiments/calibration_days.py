"""How near simulated background comes to real days, fitted to or not, and the figure of it in the docs.

SAGNAC_TEST_DATA=FOLDER python -m experiments.calibration_days
"""

import os
from pathlib import Path

import numpy as np

import sagnac
from sagnac.figures.calibration import draw_calibration
from sagnac.figures.style import save_figure
from sagnac.scenarios.calibration.statistics import descriptors, distances, summarise
from tests.scenarios.realism import distance

ONLY_BACKGROUND = {f"classes.{label}.count": 0 for label in ("dig", "knock", "water", "shake", "walk")}
SEEDS = range(8)


def backgrounds(scenario):
    return [
        sagnac.simulate(scenario, segments=228, seed=seed, settings=ONLY_BACKGROUND)["otdr"].values for seed in SEEDS
    ]


def report(title, real, simulated):
    each = [distance(real, one) for one in simulated]
    print(f"{title}: {np.mean(each):.3f} ({min(each):.3f} to {max(each):.3f})", np.round(each, 2), flush=True)


def draw(real, simulated):
    summaries = [summarise(values) for values in (real, simulated)]
    sides = [descriptors(summary, True) for summary in summaries]
    pairs = {f"{name}: {apart:.2f}": (sides[0][name], sides[1][name]) for name, apart in distances(*sides).items()}
    figure = draw_calibration(pairs, [summary.spectrum for summary in summaries], 10_000, "counts")
    save_figure(figure, "docs/figures/calibration.png", dpi=75)


if __name__ == "__main__":
    real = sagnac.import_data(Path(os.environ["SAGNAC_TEST_DATA"]) / "bjtu").load()
    preset = backgrounds("bjtu")
    report("the bjtu preset against both days", real["otdr"].values, preset)
    draw(real["otdr"].values, np.concatenate(preset[:3]))
    for day in np.unique(real["day"]):
        fitted, other = (real.isel(segment=(real["day"].values == day) == same) for same in (True, False))
        report(f"day {day} against the other day", other["otdr"].values, [fitted["otdr"].values])
        report(f"fitted to {day}, against the other day", other["otdr"].values, backgrounds(sagnac.calibrate(fitted)))
