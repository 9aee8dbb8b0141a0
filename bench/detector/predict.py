"""Labelling a dataset with a saved model."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.bench.detector.compatibility import check_shape, conform
from sagnac.bench.detector.model import Model, decide, open_model
from sagnac.bench.detector.thresholds import nar_threshold
from sagnac.bench.signals.sensors import find_faults
from sagnac.data.batches import batch_slices, read_batch
from sagnac.data.schema import DatasetLike, describe, name_of, open_dataset
from sagnac.jobs import building_file, output_path, run_units
from sagnac.tables import write_csv

log = logging.getLogger("sagnac")

BATCH_BYTES = 8 << 20


def predict(
    model: Model | str | Path,
    data: DatasetLike,
    output: str | Path | None = None,
    *,
    route: Any = None,
    nar: float | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """A row per segment: `segment, predicted, confidence, problem` and `p_CLASS`.

    With `nar`, a threat is named only above the alarm threshold that gave that rate on validation data.
    A segment that the model cannot judge gets no class and a confidence of 0, and `problem` says why.
    A network of your own needs its builder as `route`: see `open_model`.
    """
    trained, dataset = open_model(model, route), open_dataset(data)
    card, header = trained.card, describe(dataset)
    name, kept_hz = name_of(dataset), card.front_end.preprocess.band_hz
    dataset, notes = conform(dataset, name, card.acquisition, card.task.inputs, kept_hz, "the model")
    any_channels = card.any_channels or not card.task.inputs.has_otdr
    check_shape(card.acquisition, header, name, "the model", any_channels)
    threshold = None if nar is None else nar_threshold(trained, nar)
    for note in notes:
        log.warning("%s", note)
    with building_file(output_path(output, "predictions.csv"), overwrite, "predict", inputs=[model, dataset]) as draft:
        work = partial(_label, trained, dataset, header.sample_rate_hz, threshold)
        table = pd.concat(run_units(work, batch_slices(dataset, BATCH_BYTES), "Predicting"), ignore_index=True)
        write_csv(table, draft)
    if (faulty := table["problem"] != "").any():
        unjudged = (table["predicted"] == "").sum()
        log.warning(
            "%d segments have a fault, and %d of them get no class; see the column `problem`.", faulty.sum(), unjudged
        )
    return table


def _label(
    model: Model, dataset: xr.Dataset, rate_hz: float | None, threshold: float | None, segments: slice
) -> pd.DataFrame:
    otdr, sagnac = read_batch(dataset, segments)
    dead, gaps = find_faults(otdr, sagnac, model.card.task.inputs)
    judged = model.can_judge(dead)
    probabilities = model.probabilities(*model.at_own_rate(otdr, sagnac, rate_hz)).astype(np.float64)
    decided = decide(probabilities, model.background, threshold)
    table = {
        "segment": np.arange(segments.start, segments.stop),
        "predicted": np.where(judged, np.array(model.classes, object)[decided], ""),
        "confidence": np.where(judged, probabilities[np.arange(len(decided)), decided], 0.0),
        "problem": [_problem(*faults) for faults in zip(dead, gaps, strict=True)],
    }
    probabilities[~judged] = np.nan
    return pd.DataFrame(
        table | {f"p_{name}": column for name, column in zip(model.classes, probabilities.T, strict=True)}
    )


def _problem(dead: np.ndarray, gaps: np.ndarray) -> str:
    faults = {"dead channels": dead, "missing samples in channels": gaps & ~dead}
    return "; ".join(
        f"{what} {' '.join(map(str, np.flatnonzero(found)))}" for what, found in faults.items() if found.any()
    )
