"""A run's tables, from its finished trials."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench import metrics, statistics
from sagnac.bench.corpus import Corpus
from sagnac.bench.splits import PARTS, Split
from sagnac.bench.trial import prediction_table
from sagnac.tables import write_csv

Trials = Mapping[tuple[str, int, int], Mapping[str, Any]]
"""Results by route, seed and fold."""

CURVE_COLUMNS = ["route", "seed", "fold", "epoch", "train_loss", "validation_loss", "validation_accuracy"]


def write_tables(
    folder: Path, corpus: Corpus, split: Split, seeds: int, routes: Mapping[str, Any], trials: Trials
) -> None:
    predictions = _predictions(corpus, split, seeds, routes, trials)
    estimates = statistics.estimate(predictions, corpus.classes, corpus.background_class)
    details = [_details(name, routes[name], estimates[name], predictions, trials) for name in routes]
    curves = [
        {"route": route, "seed": seed, "fold": fold, **row}
        for (route, seed, fold), trial in trials.items()
        for row in trial["history"]
    ]
    tables = {
        "results": pd.concat([statistics.summarise(estimates), pd.DataFrame(details)], axis=1),
        "predictions": predictions,
        "differences": statistics.differences(estimates),
        "splits": split_table(corpus, split),
        "curves": pd.DataFrame(curves, columns=CURVE_COLUMNS),
    }
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")


def split_table(corpus: Corpus, split: Split) -> pd.DataFrame:
    parts = [
        corpus.table.iloc[getattr(fold, part)][["dataset", "segment"]].assign(fold=number, part=part)
        for number, fold in enumerate(split.folds)
        for part in PARTS
    ]
    return pd.concat(parts).rename_axis("row").sort_values(["fold", "row"], ignore_index=True)


def _predictions(corpus: Corpus, split: Split, seeds: int, routes: Mapping[str, Any], trials: Trials) -> pd.DataFrame:
    tables = []
    for name, route in routes.items():
        for seed in range(seeds):
            for number, fold in enumerate(split.folds):
                probabilities = np.array(trials[name, seed if route["seeded"] else 0, number]["probabilities"])
                table = prediction_table(corpus, fold.test, split.group, probabilities).assign(fold=number)
                tables.append(
                    pd.concat([pd.DataFrame({"route": name, "seed": seed}, index=table.index), table], axis=1)
                )
    return pd.concat(tables, ignore_index=True)


def _details(
    name: str, route: Mapping[str, Any], estimate: statistics.Estimate, predictions: pd.DataFrame, trials: Trials
) -> dict[str, Any]:
    first, fits = trials[name, 0, 0], [trial for (owner, _, _), trial in trials.items() if owner == name]
    seeds = predictions[predictions["route"] == name].groupby("seed")
    errors = [metrics.calibration_error(rows["confidence"], rows["label"] == rows["predicted"]) for _, rows in seeds]
    return {
        "latency_ms": first["latency_ms"],
        "model_latency_ms": first["model_latency_ms"],
        "false_alarm_share": estimate.value("false_alarm_share"),
        "calibration_error": np.mean(errors),
        "accuracy_seed_sd": pd.Series(estimate.by_seed["accuracy"]).std(),
        "family": route["family"],
        "size": first["size"],
        "train_s": np.mean([fit["train_s"] for fit in fits]),
        "still_improving": any(fit["still_improving"] for fit in fits),
    }
