"""The five tasks on real recordings.

REAL_DATA holds `fence`, `dvs` and `hammer.npz`. A task is a list of datasets, one for each fold or draw, whose `split`
says what trains and what is tested. `develop` gives other folds and draws, on which to choose a design.
"""

from pathlib import Path

import numpy as np

import sagnac

TASKS = ("fence", "dvs-2", "dvs-5", "hammer-2", "hammer-5")
FENCE_CHANNELS, FENCE_FRAMES, FENCE_FOLDS = 12, 128, 4
DRAWS = 8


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
