"""`robust-net`'s errors against labelled segments on real recordings, from random weights and from each given model.

    python -m experiments.robust_real REAL_DATA FOLDER [--start-from MODEL ...]

It uses the development folds and draws of `real_tasks`. Repeating it resumes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

import sagnac
from experiments import real_tasks

SHOTS = {"fence": (2, 8, 32), "dvs": (2, 5), "hammer": (2, 5, 15)}
"""Labelled segments of each class."""


def draws(real, name, shots):
    if name != "fence":
        return real_tasks.load(real, f"{name}-{shots}", develop=True, draws=real_tasks.FENCE_FOLDS)
    return [
        real_tasks.few_shots(fold, shots, seed, *(np.flatnonzero(fold["split"] == part) for part in ("train", "test")))
        for seed, fold in enumerate(real_tasks.load(real, name, develop=True))
    ]


def error(file, data, start, epochs):
    if not file.exists():
        options = {"start_from": start, "settings": {"training.epochs": epochs}, "report": False}
        run = sagnac.benchmark(data, routes="robust-net", split="given", **options)
        file.write_text(json.dumps(100 * (1 - run.results["accuracy"].item())))
    return json.loads(file.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--start-from", type=Path, nargs="*", default=[])
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    starts = {"random weights": None} | {path.name: path for path in options.start_from}
    errors = {
        (name, shots, draw): {
            label: error(options.folder / f"{label} {name} {shots} {draw}.json", data, start, options.epochs)
            for label, start in starts.items()
        }
        for name, counts in SHOTS.items()
        for shots in counts
        for draw, data in enumerate(draws(options.real, name, shots))
    }
    table = pd.DataFrame.from_dict(errors, orient="index")
    gaps = table.sub(table["random weights"], axis=0)
    print(table.groupby(level=[0, 1], sort=False).mean().round(1).to_string())
    print("\nMore errors than from random weights, in points, over all draws:")
    print(gaps.agg(["mean", "sem"]).round(1).to_string())
