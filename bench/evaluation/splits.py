"""Dividing a table of segments into training, validation and test rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from sagnac.bench.evaluation import groups
from sagnac.errors import SagnacError

SplitKind = Literal["recording", "day", "given", "segment"]
PARTS = ("train", "validation", "test")
HELD_SHARE = 0.2
_RESTARTS = 4


@dataclass(frozen=True)
class Fold:
    """Row numbers in the table."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def seen(self, n_rows: int) -> np.ndarray:
        """A mask of the rows that train or validate."""
        return np.isin(np.arange(n_rows), np.concatenate([self.train, self.validation]))


Draw = Callable[[int], Fold]
"""Gives the training and validation rows for a seed."""


def fixed(fold: Fold) -> Draw:
    return lambda seed: fold


@dataclass(frozen=True)
class Split:
    folds: list[Fold]
    unit: str
    """What was kept whole: recording, day, file, block of time or segment."""
    group: np.ndarray
    """Each row's unit."""
    notes: list[str]
    """Where the split had to differ from what was asked."""


def make_split(
    table: pd.DataFrame,
    kind: SplitKind = "recording",
    seed: int = 0,
    folds: int | None = None,
    background: str | None = None,
) -> Split:
    """Split a `Corpus.table`. Only its `usable` rows get a part, and its `test_only` rows never train."""
    usable, test_only = table["usable"].to_numpy(), table["test_only"].to_numpy()
    _check(table[usable], kind, folds)
    notes: list[str] = []
    unit, group = split_units(table, kind, background, notes)
    scored = usable & _scorable(table, test_only if test_only.any() else usable)
    if (scored != usable).any() and not test_only.any():
        notes.append("Simulated segments only train: validation and test data are real.")
    if test_only.any():
        tests = [_test_elsewhere(table, group, scored & test_only, seed, notes)]
    elif kind == "given":
        tests = [scored & (table["split"] == "test").to_numpy()]
    elif folds is not None:
        tests = _rotate(table["label"], group, scored, folds, seed, unit)
    else:
        tests = [hold_out(table["label"], group, scored, seed)]
    made = []
    for test in tests:
        if not test.any():
            raise SagnacError(
                f"--split {kind}: no {unit} can be tested without leaving a class out of training; "
                "add recordings, or use --split segment and expect scores that are too high"
            )
        rest = usable & ~test_only & ~test
        if kind != "given":  # another dataset, or simulated segments, may hold more of a tested unit
            rest &= ~np.isin(group, group[test])
        if kind in ("recording", "day"):
            rest = _clear_of(table, rest, test, notes)
        made.append(_validate(table, kind, group, rest & ~_twins(table, test), test, seed, notes))
    return Split(made, unit, group, list(dict.fromkeys(notes)))


def training_fold(table: pd.DataFrame, kind: SplitKind, seed: int, background: str | None, share: float) -> Fold:
    """Every usable row as training data or, for about `share` of them, validation data, with none to test."""
    usable = table["usable"].to_numpy()
    _check(table[usable], kind, None)
    group = split_units(table, kind, background, [])[1]
    return _validate(table, kind, group, usable, np.zeros_like(usable), seed, [], share)


def _clear_of(table: pd.DataFrame, rest: np.ndarray, test: np.ndarray, notes: list[str]) -> np.ndarray:
    """Units such as days and blocks of time may still meet at their edges."""
    if (near := rest & groups.touching(table, np.flatnonzero(test))).any():
        notes.append("Segments that copy, overlap or adjoin a test segment are left out of training.")
    return rest & ~near


def _check(table: pd.DataFrame, kind: SplitKind, folds: int | None) -> None:
    elsewhere = table["test_only"].any()
    if elsewhere and (kind in ("given", "segment") or folds):
        option = "--folds" if folds else f"--split {kind}"
        raise SagnacError(f"--test-on already says what is tested; leave out {option}")
    if kind == "given":
        if folds:
            raise SagnacError("--split given has one fold; leave out --folds, or split by recording or day")
        real = table[_scorable(table, np.ones(len(table), bool))]
        if not (real["split"] == "test").any() or (real["split"] == "test").all():
            raise SagnacError("--split given: the data states no train and test split; use --split recording")
    if kind == "day":
        check_days(table)


def check_days(table: pd.DataFrame) -> None:
    if unknown := (table["day"] == "").sum():
        raise SagnacError(f"--split day: {unknown} segments have no day; state it on import, or use --split recording")


def _scorable(table: pd.DataFrame, among: np.ndarray) -> np.ndarray:
    """The rows of `among` that may validate or test: the real ones, if there are any."""
    real = among & ~table["simulated"].to_numpy()
    return real if real.any() else among


def split_units(table: pd.DataFrame, kind: str, background: str | None, notes: list[str]) -> tuple[str, np.ndarray]:
    """The name of what stays on one side, and each row's unit. `notes` gets where that differs from `kind`."""
    if kind == "segment":
        return "segment", groups.segments(table)
    if kind == "day":
        return "day", groups.days(table)
    scored = _scorable(table, table["usable"].to_numpy())
    unknown = table["recording_guessed"][scored].any()
    unit, group = "file" if unknown else "recording", groups.recordings(table)
    labels = table["label"][scored]
    divisible = pd.Series(group[scored]).groupby(labels.to_numpy()).nunique() > 1
    is_named, is_placed = table["recording"][scored].ne("").all(), groups.is_timed(table).any()
    if divisible.sum() < 2 and not table["test_only"].any():
        if labels.groupby(group[scored]).nunique().max() > 1 and (is_named or is_placed):
            notes.append(
                f"There are too few {unit}s to keep each on one side, so blocks of time were kept whole instead. "
                "Scores hold for these recordings, and may be too high for a new one."
            )
            return "block of time", groups.time_blocks(table, background)
        if not is_named:
            unit, group = "segment", groups.recordings(table.assign(source=""))
    lone = np.isin(group, group[scored][~labels.map(divisible).to_numpy()]) & groups.is_timed(table)
    if unit != "segment" and lone.any() and divisible.mean() <= 0.5 and not table["test_only"].any():
        notes.append(
            f"{(~divisible).sum()} of {len(divisible)} classes have a single {unit}, which was cut into blocks of "
            "time. Their scores hold for that one, and may be too high for a new one."
        )
        return "block of time", groups.cut_in_time(table, group, lone)
    if unknown:
        action = "validation data was chosen" if kind == "given" else "the data was split"
        notes.append(
            f"Recordings are unknown or guessed, so {action} by {unit}. If several {unit}s come from one recording, "
            "scores are too high; state the recordings on import."
        )
    names = groups.recording_names(table)[scored]
    if unit in ("recording", "file") and len(set(group[scored])) < (named := names.mask(names == "").nunique()):
        notes.append(f"{named:,} {unit}s count as {len(set(group[scored])):,}: some copy, overlap or adjoin others.")
    elif groups.one_spelling(table["recording"]).nunique() < table["recording"].nunique():
        notes.append("Recordings whose names differ only in spelling count as one.")
    return unit, group


def hold_out(
    labels: pd.Series, group: np.ndarray, among: np.ndarray, seed: int, share: float = HELD_SHARE
) -> np.ndarray:
    """A mask of whole groups within the mask `among`, holding about `share` of each class.

    Every class keeps a group outside it and, if it can, has one inside. Groups are visited in a seeded order and
    moved while that helps: scikit-learn's stratified groups promise neither side a class that has few groups.
    """
    counts = pd.crosstab(group[among], labels.to_numpy()[among])
    shares = counts.to_numpy() / counts.to_numpy().sum(0)
    rng = np.random.default_rng(seed)
    tries = [
        _settle(shares, rng.permutation(len(shares)), share) for _ in range(_RESTARTS if len(shares) < 1000 else 1)
    ]
    held = min(tries, key=lambda found: _misfit(shares[found].sum(0), share))
    return among & np.isin(group, counts.index[held])


def _settle(shares: np.ndarray, order: np.ndarray, share: float) -> np.ndarray:
    held, total = np.zeros(len(shares), bool), np.zeros(shares.shape[1])
    misfit = _misfit(total, share)
    for index in np.tile(order, 2):
        moved = total - shares[index] if held[index] else total + shares[index]
        if (new := _misfit(moved, share)) < misfit - 1e-12:
            held[index], total, misfit = not held[index], moved, new
    return held


def _misfit(held: np.ndarray, share: float) -> float:
    return float(((held - share) ** 2 + (held < 1e-9) + 1e6 * (held > 1 - 1e-9)).sum())


def _rotate(
    labels: pd.Series, group: np.ndarray, among: np.ndarray, folds: int, seed: int, unit: str
) -> list[np.ndarray]:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold  # slow to load

    rows = np.flatnonzero(among)
    if folds > (available := len(set(group[rows]))):
        raise SagnacError(f"--folds is {folds}, but the data has {available} of its unit, the {unit}; use fewer folds")
    arguments = rows, labels.to_numpy()[rows], group[rows]
    tests = []
    if folds <= labels[among].value_counts().max():
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the audit reports missing classes
            tests = [test for _, test in StratifiedGroupKFold(folds, shuffle=True, random_state=seed).split(*arguments)]
    if not tests or min(map(len, tests)) == 0:
        tests = [test for _, test in GroupKFold(folds, shuffle=True, random_state=seed).split(*arguments)]
    return [np.isin(np.arange(len(among)), rows[test]) for test in tests]


def _test_elsewhere(
    table: pd.DataFrame, group: np.ndarray, offered: np.ndarray, seed: int, notes: list[str]
) -> np.ndarray:
    """All that is offered for testing, but of the groups that the training data holds too, only a fifth."""
    shared = offered & np.isin(group, group[table["usable"] & ~table["test_only"]])
    if not shared.any():
        return offered
    notes.append(
        f"{len(set(group[shared]))} recordings or days are in both the training and the test dataset, by name or as "
        "copies. They were split 80:20, so that none is on both sides."
    )
    return (offered & ~shared) | hold_out(table["label"], group, shared, seed)


def _twins(table: pd.DataFrame, held: np.ndarray) -> np.ndarray:
    """Rows whose recording is held out in another dataset, such as one event at another fading severity."""
    twins = np.zeros(len(table), bool)
    names = groups.one_spelling(table["recording"])
    for name, recordings in names[held].groupby(table["dataset"][held]):
        twins |= ((table["dataset"] != name) & names.isin(set(recordings) - {""})).to_numpy()
    return twins


def _validate(
    table: pd.DataFrame,
    kind: SplitKind,
    group: np.ndarray,
    rest: np.ndarray,
    test: np.ndarray,
    seed: int,
    notes: list[str],
    share: float = HELD_SHARE,
) -> Fold:
    """Take validation data from `rest`, in the test data's units or, if too few classes allow that, smaller ones."""
    labels, among = table["label"], _scorable(table, rest)
    if labels[rest].nunique() < 2:
        raise SagnacError(
            f"--split {kind}: fewer than two classes are left for training; add data or split another way"
        )
    enough = (labels[among].nunique() + 1) // 2
    validation = hold_out(labels, group, among, seed + 1, share)
    smaller = None
    for unit, finer in (("recording", groups.recordings), ("segment", groups.segments)):
        if labels[validation].nunique() < enough and (unit == "segment" or kind == "day"):
            group, smaller = finer(table), unit
            validation = hold_out(labels, group, among, seed + 1, share)
    if not validation.any():
        notes.append("No class has a segment to spare for validation, so routes choose on what they train on.")
        return Fold(*map(np.flatnonzero, (rest, rest, test)))
    if smaller:
        notes.append(f"Too little training data to group validation data like the test data: it is split by {smaller}.")
    train = rest & ~np.isin(group, group[validation]) & ~_twins(table, validation)
    return Fold(*map(np.flatnonzero, (train, validation, test)))
