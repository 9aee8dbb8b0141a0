"""The three experiments: days left out, the labelling curve, and background that the routes never saw."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench import groups
from sagnac.bench.corpus import Corpus
from sagnac.bench.routes.registry import Entry
from sagnac.bench.splits import Fold, Split, hold_out, make_split
from sagnac.bench.studies.cells import Draw, Exam, revalidating
from sagnac.bench.studies.stages import Stage
from sagnac.bench.studies.transfer.settings import TransferSettings

SIMULATION, BOTH, TARGET = "simulation", "simulation + target", "target"
SAME_DAYS, OTHER_DAYS = "same days", "other days"
Routes = Mapping[str, Entry]


def _factors(experiment: str, tested_on: str, training: str, recordings: float = np.nan) -> dict[str, Any]:
    return {"experiment": experiment, "tested_on": tested_on, "recordings": float(recordings), "training": training}


def add_days(stage: Stage, routes: Routes, corpus: Corpus, settings: TransferSettings) -> None:
    """Test every segment twice: with its day left out of training, and with only its recording left out."""
    table, (name,) = corpus.table, corpus.datasets
    folds = max(2, min(settings.folds or 2, len(set(groups.days(table)[table["usable"]]))))
    by_day, by_recording = (
        make_split(table, kind, settings.split_seed, folds, corpus.background_class) for kind in ("day", "recording")
    )
    stage.describe("days left out", corpus, by_day)
    for training, split in ((SAME_DAYS, by_recording), (OTHER_DAYS, by_day)):
        for note in split.notes:
            stage.note(note)
        for fold in split.folds:
            exam = Exam(_factors("days", name, training), corpus, fold.test, by_day.group)
            stage.add(routes, corpus, revalidating(table["label"], split.group, fold), [exam])


def add_curve(stage: Stage, routes: Routes, corpus: Corpus, settings: TransferSettings) -> None:
    """`corpus` is the simulation and then the target. Every point is tested on the same recordings of the target."""
    table, name, in_target = corpus.table, list(corpus.datasets)[1], _in_second(corpus)
    labels, usable = table["label"], table["usable"].to_numpy()
    target = make_split(table[in_target], "recording", settings.split_seed, None, corpus.background_class)
    takes = np.concatenate([target.group.max() + 1 + groups.recordings(table[~in_target]), target.group])
    unit, kept_whole = ("day", groups.days(table)) if settings.split == "day" else (target.unit, takes)
    tested = hold_out(labels, kept_whole, usable & in_target, settings.split_seed, settings.test_share)
    if not tested.any():
        stage.note(f"{name} has no labelling curve: no {unit} can be tested without leaving a class out of training.")
        return
    pool, test = usable & in_target & ~tested, np.flatnonzero(tested)
    fewest = pd.Series(takes[pool]).groupby(labels[pool].to_numpy()).nunique().min()
    if beyond := [str(step) for step in settings.steps if step > fewest]:
        stage.note(f"{name} is too small for {', '.join(beyond)} recordings of each class: one has only {fewest}.")
    simulated = cache(partial(_labelled, labels, takes, usable & ~in_target, test, len(table)))
    whole = _joined(simulated, partial(_labelled, labels, takes, pool, test, len(table)), 0)
    stage.describe("the labelling curve", corpus, Split([whole], unit, kept_whole, target.notes))

    def exams(training: str, step: int) -> list[Exam]:
        return [Exam(_factors("curve", name, training, step), corpus, test, kept_whole)]

    stage.add(routes, corpus, simulated, exams(BOTH, 0))
    for step in (step for step in settings.steps if step <= fewest):
        alone = cache(partial(_labelled, labels, takes, pool, test, step))
        stage.add(routes, corpus, partial(_joined, simulated, alone), exams(BOTH, step))
        stage.add(routes, corpus, alone, exams(TARGET, step))


def add_background(stage: Stage, routes: Routes, corpus: Corpus, settings: TransferSettings) -> None:
    """`corpus` is the simulation and then background alone, of which each half is tested after adding the other."""
    table, (source, name), in_target = corpus.table, corpus.datasets, _in_second(corpus)
    usable, takes = in_target & table["usable"].to_numpy(), groups.recordings(table)
    fold = make_split(table[~in_target], "recording", settings.split_seed).folds[0]
    simulated = revalidating(table["label"], takes, fold)
    stage.describe("background", corpus, Split([replace(fold, test=np.flatnonzero(usable))], "recording", takes, []))

    def add(training: str, tested: np.ndarray) -> None:
        added = Fold(np.flatnonzero(usable & ~tested), np.empty(0, int), np.flatnonzero(tested))
        exams = [
            Exam(_factors("background", name, training), corpus, added.test, takes),
            Exam(_factors("background", source, training), corpus, fold.test, takes),
        ]
        stage.add(routes, corpus, partial(_joined, simulated, lambda _: added), exams)

    add(SIMULATION, usable)
    apart = groups.days(table) if has_days(table[usable]) else takes
    if (half := hold_out(table["label"], apart, usable, settings.split_seed, 0.5)).any():
        add(BOTH, half)
        add(BOTH, usable & ~half)
    else:
        stage.note(f"{name} is one recording, so none of it can be added to the training data.")


def has_days(table: pd.DataFrame) -> bool:
    """Whether every labelled segment has a day, and some can be left out without cutting a recording."""
    labelled = (table["label"] != "").to_numpy()
    return bool((table["day"][labelled] != "").all() and len(set(groups.days(table)[labelled])) > 1)


def _in_second(corpus: Corpus) -> np.ndarray:
    return (corpus.table["dataset"] == list(corpus.datasets)[1]).to_numpy()


def _labelled(labels: pd.Series, takes: np.ndarray, pool: np.ndarray, test: np.ndarray, step: int, seed: int) -> Fold:
    """`step` recordings of each class, validation data included. For one seed, a step adds to the one before."""
    shuffled = np.random.default_rng([seed, 4]).permutation(np.unique(takes[pool]))
    drawn = [
        shuffled[np.isin(shuffled, takes[pool & (labels == name).to_numpy()])][:step] for name in labels[pool].unique()
    ]
    chosen = pool & np.isin(takes, np.concatenate(drawn))
    held = hold_out(labels, takes, chosen, seed)
    return Fold(np.flatnonzero(chosen & ~held), np.flatnonzero(held), test)


def _joined(first: Draw, second: Draw, seed: int) -> Fold:
    """The training and validation rows of both, and the second's test rows."""
    one, other = first(seed), second(seed)
    return Fold(np.union1d(one.train, other.train), np.union1d(one.validation, other.validation), other.test)
