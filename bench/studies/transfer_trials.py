"""The transfer study's trials: days left out, the labelling curve, and background that the routes never saw."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench.evaluation import groups
from sagnac.bench.evaluation.corpus import Corpus
from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.evaluation.splits import Draw, Fold, Split, fixed, hold_out, make_split
from sagnac.bench.evaluation.trials import TestSet
from sagnac.bench.report.names import BOTH, OTHER_DAYS, OVERLAID, SAME_DAYS, SIMULATION, TARGET
from sagnac.bench.routes.registry import RouteSpec
from sagnac.bench.studies.draws import few_shot, fewest_recordings, revalidating


def _levels(experiment: str, tested_on: str, training: str, recordings: float = np.nan) -> dict[str, Any]:
    return {"experiment": experiment, "tested_on": tested_on, "recordings": float(recordings), "training": training}


def add_days(run: Experiment, routes: Sequence[RouteSpec], corpus: Corpus) -> None:
    """Test every segment twice: with its day left out of training, and with only its recording left out."""
    table, (name,) = corpus.table, corpus.datasets
    folds = max(2, min(run.settings.folds or 2, len(set(groups.days(table)[table["usable"]]))))
    by_day, by_recording = (
        make_split(table, kind, run.settings.split_seed, folds, corpus.background_class)
        for kind in ("day", "recording")
    )
    run.audit(corpus, by_day, "days left out")
    for training, split in ((SAME_DAYS, by_recording), (OTHER_DAYS, by_day)):
        for note in split.notes:
            run.note(note)
        for fold in split.folds:
            test_set = TestSet(corpus, fold.test, by_day.group, _levels("days", name, training))
            run.add(routes, corpus, revalidating(table["label"], split.group, fold), [test_set])


def add_curve(
    run: Experiment, routes: Sequence[RouteSpec], corpus: Corpus, steps: Sequence[int], test_share: float
) -> None:
    """`corpus` is the simulation and then the target. Every point is tested on the same recordings of the target."""
    table, name, in_target = corpus.table, list(corpus.datasets)[1], _in(corpus, 1)
    labels, usable = table["label"], table["usable"].to_numpy()
    target = make_split(table[in_target], "recording", run.settings.split_seed, None, corpus.background_class)
    takes = np.concatenate([target.group.max() + 1 + groups.recordings(table[~in_target]), target.group])
    unit, kept_whole = ("day", groups.days(table)) if run.settings.split == "day" else (target.unit, takes)
    tested = hold_out(labels, kept_whole, usable & in_target, run.settings.split_seed, test_share)
    if not tested.any():
        run.note(f"{name} has no labelling curve: no {unit} can be tested without leaving a class out of training.")
        return
    pool, test = usable & in_target & ~tested, np.flatnonzero(tested)
    fewest = fewest_recordings(labels, takes, pool)
    if beyond := [str(step) for step in steps if step > fewest]:
        run.note(f"{name} is too small for {', '.join(beyond)} recordings of each class: one has only {fewest}.")
    simulated = cache(partial(few_shot, labels, takes, usable & ~in_target, test, len(table)))
    whole = _joined(simulated, partial(few_shot, labels, takes, pool, test, len(table)), 0)
    run.audit(corpus, Split([whole], unit, kept_whole, target.notes), "the labelling curve")

    def tests(training: str, step: int) -> list[TestSet]:
        return [TestSet(corpus, test, kept_whole, _levels("curve", name, training, step))]

    run.add(routes, corpus, simulated, tests(BOTH, 0))
    for step in (step for step in steps if step <= fewest):
        alone = cache(partial(few_shot, labels, takes, pool, test, step))
        run.add(routes, corpus, partial(_joined, simulated, alone), tests(BOTH, step))
        run.add(routes, corpus, alone, tests(TARGET, step))


def add_background(run: Experiment, routes: Sequence[RouteSpec], corpus: Corpus) -> None:
    """`corpus` is the simulation, a target of background alone, and simulated threats laid over that background.

    Each half of the target is tested after training on the other, as it is and with its threats.
    """
    table, (source, name, laid_name) = corpus.table, corpus.datasets
    labels, takes = table["label"], groups.recordings(table)
    target, laid = (_in(corpus, place) & table["usable"].to_numpy() for place in (1, 2))
    fold = make_split(table[_in(corpus, 0)], "recording", run.settings.split_seed).folds[0]
    simulated = revalidating(labels, takes, fold)
    run.audit(corpus, Split([replace(fold, test=np.flatnonzero(target))], "recording", takes, []), "background")

    def add(training: str, draw: Draw, tested: np.ndarray) -> None:
        rows = {name: np.flatnonzero(target & tested), laid_name: np.flatnonzero(laid & tested), source: fold.test}
        tests = [TestSet(corpus, own, takes, _levels("background", data, training)) for data, own in rows.items()]
        run.add(routes, corpus, draw, tests)

    add(SIMULATION, simulated, target | laid)
    apart = groups.days(table) if has_days(table[target]) else takes
    half = np.isin(apart, apart[hold_out(labels, apart, target, run.settings.split_seed, 0.5)])
    if not half.any():
        run.note(f"{name} is one recording, so none of it can be added to the training data.")
        return
    for tested in (half, ~half):
        added = Fold(np.flatnonzero(target & ~tested), np.empty(0, int), np.flatnonzero(target & tested))
        add(BOTH, partial(_joined, simulated, fixed(added)), tested)
        add(OVERLAID, partial(few_shot, labels, takes, laid & ~tested, added.test, len(table)), tested)


def has_days(table: pd.DataFrame) -> bool:
    """Whether every labelled segment has a day, and some can be left out without cutting a recording."""
    labelled = (table["label"] != "").to_numpy()
    return bool((table["day"][labelled] != "").all() and len(set(groups.days(table)[labelled])) > 1)


def _in(corpus: Corpus, place: int) -> np.ndarray:
    """Which rows are of the dataset at this place."""
    return (corpus.table["dataset"] == list(corpus.datasets)[place]).to_numpy()


def _joined(first: Draw, second: Draw, seed: int) -> Fold:
    """The training and validation rows of both, and the second's test rows."""
    one, other = first(seed), second(seed)
    return Fold(np.union1d(one.train, other.train), np.union1d(one.validation, other.validation), other.test)
