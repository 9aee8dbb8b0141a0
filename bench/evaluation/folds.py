"""Cross-validation within a trial's training and validation data, for the routes that choose their settings by it."""

import numpy as np
import pandas as pd

from sagnac.bench.evaluation import groups
from sagnac.bench.evaluation.splits import SplitKind, split_units

FOLDS = 5
ENOUGH_SEGMENTS, ENOUGH_RECORDINGS = 50, 8
"""Once every class has been held out this often, further folds would cost more than they tell."""


def inner_folds(
    table: pd.DataFrame,
    train: np.ndarray,
    validation: np.ndarray,
    kind: SplitKind,
    background: str | None,
    count: int | None = None,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows to train on and to hold out. Every fold trains on every class.

    The first holds out the validation rows, and the others share the training rows, in the largest unit that those two
    keep apart. There are `count` at most or, without it, as many of `FOLDS` as it takes to hold out enough.
    """
    if not len(validation) or np.isin(validation, train).any():
        return []
    labels, recordings = pd.factorize(table["label"])[0], groups.recordings(table)
    units = split_units(table, kind, background, [])[1], recordings, groups.segments(table)
    group = next(unit for unit in units if not np.isin(unit[validation], unit[train]).any())
    # As in validation data, simulated segments only train where there are real ones.
    simulated, seen = table["simulated"].to_numpy(), np.union1d(train, validation)
    offered = train[np.isin(simulated[train], simulated[validation])]
    others = min((count or FOLDS) - 1, -(-len(set(group[offered])) // len(set(group[validation]))))
    classes, folds = np.unique(labels[train]), []
    for held in (validation, *_dealt(offered, labels, group, others)):
        lost = np.setdiff1d(classes, labels[_outside(seen, held, group)])
        held = held[~np.isin(group[held], group[seen[np.isin(labels[seen], lost)]])]
        if not len(held):
            continue
        rest = _outside(seen, held, group)
        clear = rest[~groups.touching(table, held)[rest]] if kind != "segment" and group is units[0] else rest
        folds.append((clear if np.isin(classes, labels[clear]).all() else rest, held))
        so_far = np.concatenate([rows for _, rows in folds])
        if count is None and all(_is_enough(recordings[so_far[labels[so_far] == label]]) for label in classes):
            break
    return folds


def _outside(rows: np.ndarray, held: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Those of `rows` in no unit of `held`. A real recording's unit also holds the threats simulated over it."""
    return rows[~np.isin(group[rows], group[held])]


def _dealt(rows: np.ndarray, labels: np.ndarray, group: np.ndarray, count: int) -> list[np.ndarray]:
    """The groups, shuffled and then ordered by their rarest class, are dealt round `count` folds."""
    shuffled = np.random.default_rng(0).permutation(rows)
    rarity = np.bincount(labels[rows])[labels[shuffled]]
    order = pd.unique(group[shuffled[np.lexsort((labels[shuffled], rarity))]])
    return [rows[np.isin(group[rows], order[fold::count])] for fold in range(count)]


def _is_enough(recordings: np.ndarray) -> bool:
    return len(recordings) >= ENOUGH_SEGMENTS and len(set(recordings)) >= ENOUGH_RECORDINGS
