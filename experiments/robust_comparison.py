"""`robust-net` beside every other route, on unseen days of `paper` at fading severity 1, with an ablation.

    python -m experiments.robust_comparison FOLDER [--segments N] [--ablated-seeds K]

Repeating it resumes. MiniRocket needs aeon, whose pins differ from ours: run this from a virtual environment of its
own, after `pip install . aeon`.
"""

import argparse
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import StandardScaler

import sagnac
from sagnac.bench.evaluation import statistics
from sagnac.bench.routes.networks.builtin import RobustRoute
from sagnac.bench.routes.networks.robust import Parts
from sagnac.bench.routes.networks.scales import fit_scales
from sagnac.bench.routes.registry import BUILT_IN

SEEDS = (4, 5, 6)
"""Simulation seeds that played no part in developing any route."""
LEAST_SNR_DB = -10


class MiniRocket:
    """aeon's transform at its defaults, then a ridge classifier whose penalty is chosen on validation data."""

    takes = ("signals",)

    def __init__(self, task):
        from aeon.transformations.collection.convolution_based import MiniRocket
        from numba import get_num_threads

        self.rocket = MiniRocket(n_jobs=get_num_threads(), random_state=task.seed)

    def fit(self, train, validation):
        self.scales = fit_scales(train.x)
        sample = np.random.default_rng(0).permutation(len(train))[:1000]
        self.rocket.fit(self.scales.apply(train.x[sample]))
        features, held = (np.concatenate([*map(self.features, part.x.batches(256))]) for part in (train, validation))
        self.scaler = StandardScaler().fit(features)
        features, held = self.scaler.transform(features), self.scaler.transform(held)
        ridges = [RidgeClassifier(alpha).fit(features, train.y) for alpha in np.logspace(1, 5, 5)]
        self.ridge = max(ridges, key=lambda ridge: ridge.score(held, validation.y))

    def features(self, x):
        return self.rocket.transform(self.scales.apply(x))

    def predict_proba(self, x):
        return softmax(self.ridge.decision_function(self.scaler.transform(self.features(x))), axis=1)


def without(part, task):
    return RobustRoute(task, Parts(**{part: False}))


ROUTES = {name: name for name in BUILT_IN} | {"minirocket": MiniRocket}
ABLATIONS = {f"without {part.name}": partial(without, part.name) for part in fields(Parts)}


def predictions(folder, seed, segments, routes):
    """The test predictions of `routes`, each with its day as `group` and whether it is `counted`."""
    data, run = (folder / f"paper-{segments or 'all'}-{seed}{suffix}" for suffix in (".zarr", "-run"))
    if not data.exists():
        sagnac.simulate("paper", data, segments=segments, seed=seed, settings={"fading.severity": 1})
    finished = sagnac.open_run(run).record["routes"] if run.exists() else ()
    if missing := {name: route for name, route in routes.items() if name not in finished}:
        sagnac.benchmark(data, run, routes=missing, split="day", report=False)
    table, dataset = sagnac.open_run(run).predictions, sagnac.open_dataset(data)
    day, snr_db = (dataset[name].values[table["segment"]] for name in ("day", "snr_db"))
    counted = (table["label"] == "background") | (snr_db >= LEAST_SNR_DB)
    return table.assign(group=[f"{seed} {name}" for name in day], counted=counted)[table["route"].isin(routes)]


def errors(table):
    """Each route's error rate, and robust-net's over it, with a paired interval over days."""
    estimates = statistics.estimate(table, sorted(set(table["label"])), "background")
    ours = estimates["robust-net"]
    rows = {}
    for name, theirs in estimates.items():
        ratio, low, high = statistics.error_ratio(ours, theirs)
        rows[name] = {"error": 1 - theirs.value("accuracy"), "ratio": ratio, "low": low, "high": high}
    return pd.DataFrame(rows).T


def show(title, table):
    both = pd.concat({"counted": errors(table[table["counted"]]), "all": errors(table)}, axis=1)
    ours = table[table["route"] == "robust-net"]
    print(f"\n{title}: {len(ours)} segments on {ours['group'].nunique()} days, {ours['counted'].sum()} counted")
    print(both.sort_values(("counted", "error")).round(3).to_string(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--segments", type=int, help="for each seed; all of `paper` if unset")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--ablated-seeds", type=int, default=len(SEEDS), help="how many of them the ablation uses")
    parser.add_argument("--routes", nargs="+", default=ROUTES, choices=ROUTES)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for title, seeds, routes in (
        ("Routes", options.seeds, {name: ROUTES[name] for name in options.routes}),
        ("Ablation", options.seeds[: options.ablated_seeds], ABLATIONS),
    ):
        if seeds:
            routes = {"robust-net": "robust-net"} | routes
            show(title, pd.concat([predictions(options.folder, seed, options.segments, routes) for seed in seeds]))
