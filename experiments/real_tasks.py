"""Error rates on five tasks of real recordings: `python -m experiments.real_tasks REAL_DATA FOLDER --routes A,B`.

Each result is kept in FOLDER, and the table shows all that are there, so a repeated command resumes and others add
rows. To add an earlier release's routes, run this file with that release installed and a `--label`. The names in
`RIVALS` need aeon and PyTorch.

REAL_DATA holds `fence`, `dvs` and `hammer.npz`. A task is a list of datasets, one for each fold or draw, whose `split`
says what trains and what is tested. `develop` gives other folds and draws, on which to choose a design.
"""

import argparse
import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import sagnac

TASKS = ("fence", "dvs-2", "dvs-5", "hammer-2", "hammer-5")
FENCE_CHANNELS, FENCE_FRAMES, FENCE_FOLDS = 12, 128, 4
DRAWS = 8
RIVALS = {
    "MiniRocket": ("convolution_based", "MiniRocketClassifier"),
    "MultiRocket-Hydra": ("convolution_based", "MultiRocketHydraClassifier"),
    "QUANT": ("interval_based", "QUANTClassifier"),
}
"""With aeon's defaults, on the samples as stored or, after `-centred`, with each channel less its mean."""


def fence(real):
    """Windows of the middle channels of each recording."""
    windows, labels, recordings = [], [], []
    for file in sorted(Path(real, "fence").glob("*/*.csv")):
        frames = np.loadtxt(file, np.float32, delimiter=",")
        first, count = (frames.shape[1] - FENCE_CHANNELS) // 2, len(frames) // FENCE_FRAMES
        middle = frames[: count * FENCE_FRAMES, first : first + FENCE_CHANNELS]
        windows.append(middle.reshape(count, FENCE_FRAMES, -1).swapaxes(1, 2))
        labels += [file.parent.name] * count
        recordings += [file.stem] * count
    return sagnac.from_arrays(np.concatenate(windows), labels, recording=recordings)


def dvs(real):
    files = sorted(Path(real, "dvs").glob("*/*/*.npy"))
    labels, split = zip(*((file.parent.name, file.parent.parent.name) for file in files), strict=True)
    return sagnac.from_arrays([np.load(file).T for file in files], labels, split=split)


def hammer(real):
    with np.load(Path(real, "hammer.npz")) as stored:
        return sagnac.from_arrays(stored["x"][:, None], stored["label"], quantity="intensity")


def divided(data, train, test):
    split = np.array(["train"] * len(train) + ["test"] * len(test), object)
    return data.isel(segment=np.concatenate([train, test])).assign(split=("segment", split))


def by_recording(data, folds, seed):
    """The recordings of each class in turn, shuffled and dealt round the folds."""
    rng, labels, recordings = np.random.default_rng(seed), data["label"].values, data["recording"].values
    order = np.concatenate([rng.permutation(np.unique(recordings[labels == name])) for name in np.unique(labels)])
    tested = [np.isin(recordings, order[fold::folds]) for fold in range(folds)]
    return [divided(data, np.flatnonzero(~test), np.flatnonzero(test)) for test in tested]


def few_shots(data, shots, seed, pool, test=None):
    """`shots` training segments of each class from the rows `pool`. Without `test`, the rest of them are tested."""
    rng, labels = np.random.default_rng(seed), data["label"].values[pool]
    train = np.concatenate([rng.choice(pool[labels == name], shots, replace=False) for name in np.unique(labels)])
    return divided(data, train, np.setdiff1d(pool, train) if test is None else test)


def load(real, task, develop=False, draws=DRAWS):
    """One of `TASKS`; any number of shots may follow the dash. To `develop`, DVS keeps to its given training set."""
    if task == "fence":
        return by_recording(fence(real), FENCE_FOLDS, int(develop))
    name, shots = task.split("-")
    data = {"dvs": dvs, "hammer": hammer}[name](real)
    given = data["split"].values == "test"
    test = np.flatnonzero(given) if given.any() and not develop else None
    return [few_shots(data, int(shots), (develop, draw), np.flatnonzero(~given), test) for draw in range(draws)]


def mistakes(route, data):
    """Whether each test segment gets a wrong class; None if the route cannot take the data."""
    if (rival := route.removesuffix("-centred")) not in RIVALS:
        try:
            found = sagnac.benchmark(data, routes=route, split="given", report=False).predictions
        except sagnac.SagnacError as error:
            if "cannot take this data" not in str(error):
                raise
            return None
        return (found["predicted"] != found["label"]).tolist()
    module, name = RIVALS[rival]
    classifier = getattr(import_module(f"aeon.classification.{module}"), name)(random_state=0)
    x, y, tested = data["otdr"].values.astype(np.float32), data["label"].values.astype(str), data["split"] == "test"
    x -= x.mean(axis=2, keepdims=True) * (rival != route)
    return (classifier.fit(x[~tested], y[~tested]).predict(x[tested]) != y[tested]).tolist()


def table(folder):
    """Errors in percent, over all of a task's folds or draws together, and in brackets how many those were."""
    rows = pd.DataFrame([json.loads(file.read_text()) for file in folder.glob("*.json")]).dropna()
    cells = rows.groupby(["route", "task"])["mistakes"]
    errors = cells.agg(lambda draws: 100 * np.concatenate(list(draws)).mean())
    shown = errors.map("{:.1f}".format) + cells.size().map(" ({})".format)
    return shown.unstack().assign(mean=errors.unstack().mean(axis=1, skipna=False).round(1)).fillna("")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--routes", default="auto", help=f"built-in ones, or {', '.join(RIVALS)}")
    parser.add_argument("--label", default="", help="shown after their names")
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--draws", type=int, default=DRAWS, help="the most draws or folds of a task")
    parser.add_argument("--develop", action="store_true", help="other folds and draws than the reported ones")
    options = parser.parse_args()
    results = options.folder / ("development" if options.develop else "reported")
    results.mkdir(parents=True, exist_ok=True)
    for task in options.tasks.split(","):
        for draw, data in enumerate(load(options.real, task, options.develop, options.draws)[: options.draws]):
            for route in options.routes.split(","):
                name = f"{route} {options.label}".strip()
                if not (file := results / f"{name} {task} {draw}.json").exists():
                    file.write_text(json.dumps({"route": name, "task": task, "mistakes": mistakes(route, data)}))
    print(table(results).to_string())
