"""A cell: one route, trained once, and the data that it is then tested on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sagnac.bench import metrics
from sagnac.bench.corpus import Corpus
from sagnac.bench.routes.interface import Builder, Task
from sagnac.bench.splits import Fold, hold_out
from sagnac.bench.trial import prediction_table, run_trial
from sagnac.errors import SagnacError

Factors = Mapping[str, Any]
Draw = Callable[[int], Fold]
"""Gives the training and validation rows for a seed."""


class Exam(NamedTuple):
    """Test data, and the factors that name its row of `results.csv`."""

    factors: Factors
    corpus: Corpus
    rows: np.ndarray
    group: np.ndarray
    """For each row of the corpus, the unit that intervals resample."""


@dataclass(frozen=True)
class Cell:
    route: str
    build: Builder
    task: Task
    corpus: Corpus
    fold: Fold
    """Its training and validation rows count. What is tested is in `exams`."""
    exams: Sequence[Exam]
    timed: bool


def revalidating(labels: pd.Series, group: np.ndarray, fold: Fold) -> Draw:
    """The fold with other validation groups for each seed, so that intervals cover the luck of that choice too."""
    rest = np.isin(np.arange(len(labels)), np.concatenate([fold.train, fold.validation]))

    @cache
    def draw(seed: int) -> Fold:
        held = hold_out(labels, group, rest, 1000 + seed) if seed else np.zeros_like(rest)
        enough = labels[held].nunique() >= labels.iloc[fold.validation].nunique()
        return Fold(np.flatnonzero(rest & ~held), np.flatnonzero(held), fold.test) if enough else fold

    return draw


def run_cell(cells: Sequence[Cell], nar: float, number: int) -> dict[str, Any]:
    """Train one of the `cells` and sit its exams. The threshold gave the NAR `nar` on validation data."""
    cell = cells[number]
    try:
        trial = run_trial(cell.corpus, cell.route, cell.build, cell.task, cell.fold)
    except SagnacError as error:
        raise SagnacError(f"{cell.route} on {', '.join(cell.corpus.datasets)}: {error}") from error
    quiet = trial.model.background_scores
    facts = {"train_s": trial.train_s, "still_improving": trial.fit.still_improving}
    return {
        "probabilities": [trial.probabilities(exam.rows, exam.corpus) for exam in cell.exams],
        "threshold": metrics.alarm_threshold(quiet, nar) if len(quiet) else None,
        "facts": facts | (trial.latencies_ms() if cell.timed else {}),
    }


def tabulate(cells: Sequence[Cell], outcomes: Sequence[Mapping[str, Any]]) -> dict[str, pd.DataFrame]:
    """`predictions`, `splits` and `cells`. Exams with the same data on every side share a `fold` number."""
    folds: dict[tuple[Any, ...], int] = {}
    predictions, splits, facts = [], [], []
    for cell, outcome in zip(cells, outcomes, strict=True):
        for exam, probabilities in zip(cell.exams, outcome["probabilities"], strict=True):
            parts = _parts(cell, exam)
            key = tuple((tuple(corpus.datasets), rows.tobytes()) for corpus, rows in parts.values())
            if key not in folds:
                folds[key] = len(folds)
                splits.append(_split_table(parts, folds[key]))
            names = {**exam.factors, "route": cell.route, "seed": cell.task.seed, "fold": folds[key]}
            table = _predictions(exam, np.array(probabilities), outcome["threshold"])
            predictions.append(pd.concat([pd.DataFrame(names, index=table.index), table], axis=1))
            facts.append(names | _sizes(splits[folds[key]]) | outcome["facts"])
    return {"predictions": pd.concat(predictions), "splits": pd.concat(splits), "cells": pd.DataFrame(facts)}


Parts = Mapping[str, tuple[Corpus, np.ndarray]]


def _parts(cell: Cell, exam: Exam) -> Parts:
    return {
        "train": (cell.corpus, cell.fold.train),
        "validation": (cell.corpus, cell.fold.validation),
        "test": (exam.corpus, exam.rows),
    }


def _split_table(parts: Parts, fold: int) -> pd.DataFrame:
    tables = [corpus.table.iloc[rows].assign(fold=fold, part=part) for part, (corpus, rows) in parts.items()]
    return pd.concat(tables)[["dataset", "segment", "fold", "part", "recording", "day", "label"]]


def _sizes(split: pd.DataFrame) -> dict[str, int]:
    tested = split["part"] == "test"
    shared = set(split["recording"][tested]) & set(split["recording"][~tested]) - {""}
    sizes = {f"{part}_segments": count for part, count in split["part"].value_counts(sort=False).items()}
    return sizes | {"shared_recordings": len(shared)}


def _predictions(exam: Exam, probabilities: np.ndarray, threshold: float | None) -> pd.DataFrame:
    """`predicted_at_nar` is the decision at the threshold, and empty without one."""
    classes, background = exam.corpus.classes, exam.corpus.background_class
    table = prediction_table(exam.corpus, exam.rows, exam.group, probabilities)
    if threshold is None or background is None:
        return table.assign(predicted_at_nar="")
    decided = metrics.decide(probabilities, classes.index(background), threshold)
    return table.assign(predicted_at_nar=np.array(classes, object)[decided])
