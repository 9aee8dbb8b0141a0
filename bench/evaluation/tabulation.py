"""Finished trials as rows of a run's tables: `predictions`, `splits`, `cells` and `curves`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench.detector.model import alarm_threshold, decide
from sagnac.bench.evaluation.corpus import Corpus
from sagnac.bench.evaluation.splits import PARTS
from sagnac.bench.evaluation.trials import Outcome, TestSet, Trial

CURVE_COLUMNS = ["route", "seed", "fold", "epoch", "train_loss", "validation_loss", "validation_accuracy"]


def tabulate(
    tested: Sequence[tuple[Trial, Outcome, TestSet, np.ndarray]], nar: float, first_fold: int
) -> dict[str, pd.DataFrame]:
    """Tests with the same data on every side share a `fold` number."""
    folds: dict[tuple[Any, ...], tuple[int, pd.DataFrame, dict[str, int]]] = {}
    predictions, cells, curves = [], [], []
    for trial, outcome, test, probabilities in tested:
        sides = (trial.corpus, trial.train), (trial.corpus, trial.validation), (test.corpus, test.rows)
        key = tuple((tuple(corpus.datasets), rows.tobytes()) for corpus, rows in sides)
        if key not in folds:
            split = _split_table(sides, number := first_fold + len(folds))
            folds[key] = number, split, _sizes(split)
        (number, _, sizes), fit, quiet = folds[key], outcome.fit, outcome.background_scores
        names = {**test.levels, "route": trial.route.name, "seed": trial.seed}
        table = _prediction_table(test, probabilities, number, alarm_threshold(quiet, nar) if len(quiet) else None)
        predictions.append(pd.concat([pd.DataFrame(names, index=table.index), table], axis=1))
        facts = {"family": trial.route.family, "size": fit.size, "still_improving": fit.still_improving}
        cells.append(names | {"fold": number} | sizes | facts | outcome.times | {"chosen": _in_words(fit.chosen)})
        curves += [names | {"fold": number} | check for check in fit.history]
    return {
        "predictions": pd.concat(predictions),
        "splits": pd.concat(split for _, split, _ in folds.values()),
        "cells": pd.DataFrame(cells),
        "curves": pd.DataFrame(curves, columns=[*test.levels, *CURVE_COLUMNS]),
    }


def _in_words(chosen: Mapping[str, Any]) -> str:
    """What a route chose, as far as single values say it."""
    shown = {name: f"{value:.3g}" if isinstance(value, float) else value for name, value in chosen.items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items() if isinstance(value, str | int))


def _split_table(sides: Sequence[tuple[Corpus, np.ndarray]], fold: int) -> pd.DataFrame:
    parts = [corpus.table.iloc[rows].assign(part=part) for part, (corpus, rows) in zip(PARTS, sides, strict=True)]
    table = pd.concat(parts).assign(fold=fold).sort_index(kind="stable")
    return table[["dataset", "segment", "fold", "part", "recording", "day", "label"]]


def _sizes(split: pd.DataFrame) -> dict[str, int]:
    tested = split["part"] == "test"
    shared = set(split["recording"][tested]) & set(split["recording"][~tested]) - {""}
    sizes = {f"{part}_segments": int((split["part"] == part).sum()) for part in PARTS}
    return sizes | {"shared_recordings": len(shared)}


def _prediction_table(test: TestSet, probabilities: np.ndarray, fold: int, threshold: float | None) -> pd.DataFrame:
    """`predicted_at_nar` is the decision at the threshold that validation data fixed, and empty without one."""
    corpus, names = test.corpus, np.array(test.corpus.classes, object)
    table = corpus.table.iloc[test.rows][["dataset", "segment", "recording", "label"]].reset_index(drop=True)
    decided = {"predicted": names[probabilities.argmax(1)], "confidence": probabilities.max(1)}
    columns = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in names])
    at_nar: Any = ""
    if threshold is not None and corpus.background_class is not None:
        at_nar = names[decide(probabilities, corpus.classes.index(corpus.background_class), threshold)]
    table = pd.concat([table.assign(**decided), columns], axis=1)
    return table.assign(group=test.group[test.rows], fold=fold, predicted_at_nar=at_nar)
