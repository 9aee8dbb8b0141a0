"""`robust-net` and `auto` beside the paper's routes, on unseen days of `paper` at fading severity 1.

    python -m experiments.robust_comparison FOLDER [--segments N] [--seeds S ...] [--routes NAME ...]

Repeating it resumes. Each seed is a simulation of its own, which is deleted once its routes are scored, and intervals
are Student's, over the seeds. `--routes` also takes the ablations, such as `without-bridging`.
"""

import argparse
import shutil
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import sagnac
from sagnac.bench.routes.networks.builtin import RobustRoute
from sagnac.bench.routes.networks.robust import Parts
from sagnac.bench.routes.registry import BUILT_IN, PAPER_ROUTES

SEEDS = (101, 102, 103, 104, 105)
"""Simulation seeds that played no part in developing any route."""


def augmented(route, kind, task):
    training = task.training.model_copy(update={"augmentation": kind})
    return BUILT_IN[route].build(task.model_copy(update={"training": training}))


def without(part, task):
    return RobustRoute(task, Parts(**{part: False}))


CONTROL = {"fusion-cnn-augmented": partial(augmented, "fusion-cnn", "robust")}
ROUTES = {name: name for name in (*PAPER_ROUTES, "robust-net", "auto")} | CONTROL
ABLATIONS = {f"without-{part.name}": partial(without, part.name) for part in fields(Parts)}
ABLATIONS["without-augmentation"] = partial(augmented, "robust-net", "none")


def errors(folder, seed, segments, routes):
    """Each route's error rate on the test days of one simulation."""
    data, run = (folder / f"paper-{segments or 'all'}-{seed}{suffix}" for suffix in (".zarr", "-run"))
    finished = sagnac.open_run(run).record["routes"] if run.exists() else ()
    if missing := {name: route for name, route in routes.items() if name not in finished}:
        if not data.exists():
            sagnac.simulate("paper", data, segments=segments, seed=seed, settings={"fading.severity": 1})
        sagnac.benchmark(data, run, routes=missing, split="day", report=False)
        shutil.rmtree(data)
    return 1 - sagnac.open_run(run).results.set_index("route")["accuracy"][list(routes)]


def with_interval(values):
    """The mean of each column, and its 95% interval."""
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return pd.DataFrame({"mean": values.mean(), "low": values.mean() - half, "high": values.mean() + half})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--segments", type=int, help="for each seed; all of `paper` if unset")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--routes", nargs="+", default=ROUTES, choices=ROUTES | ABLATIONS)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    routes = {name: (ROUTES | ABLATIONS)[name] for name in options.routes}
    table = pd.DataFrame({seed: errors(options.folder, seed, options.segments, routes) for seed in options.seeds}).T
    best = table.filter(PAPER_ROUTES if set(routes) & set(PAPER_ROUTES) else routes).mean().idxmin()
    ratios = np.exp(with_interval(np.log(table.div(table[best], axis=0))))
    print(f"Errors (%) for each seed, simulated:\n{(100 * table.T).round(1).to_string()}\n")
    print(pd.concat({"errors (%)": 100 * with_interval(table), f"over {best}'s": ratios}, axis=1).round(2).to_string())
