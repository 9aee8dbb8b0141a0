"""The lag of every segment of a dataset."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.bench.signals.settings import AlignmentSettings
from sagnac.data.batches import batch_slices, read_batch
from sagnac.data.schema import DatasetLike, describe, name_of, open_dataset
from sagnac.errors import SagnacError, suggest
from sagnac.jobs import building_file, run_units
from sagnac.settings import Settings, resolve
from sagnac.tables import write_csv

if TYPE_CHECKING:
    from sagnac.bench.signals.align.lags import Engine

ENGINES = ("float", "fixed", "rtl")
BATCH_BYTES = 8 << 20
"""Small, so that each batch reuses the memory of the last and the threads finish together."""

_log = logging.getLogger("sagnac")


class _Config(Settings):
    """The keys are spelt as they are for the benchmark."""

    alignment: AlignmentSettings = AlignmentSettings()


def align(
    dataset: DatasetLike,
    output: str | Path | None = None,
    *,
    engine: str = "float",
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """A row per segment: `segment, lag, peak, valid, uncertainty, channels`; also as CSV in `output`.

    `lag` is in samples, positive when the φ-OTDR stream is late. Where it is invalid, it is `alignment.fallback_lag`.
    `settings` holds `alignment.*` keys.
    """
    chosen, source = resolve(_Config, {}, settings, "settings").alignment, open_dataset(dataset)
    correlator, header = _engine(engine), describe(source)
    if not header.has_sagnac:
        raise SagnacError(
            f"{name_of(source)}: it has no Sagnac channel to align; import one with it, or simulate the `paper` preset"
        )
    path = None if output is None else Path(output).expanduser()
    with nullcontext() if path is None else building_file(path, overwrite, "align", inputs=[source]) as draft:
        work = partial(_align_batch, source, header.quantity, chosen, correlator)
        batches = run_units(work, batch_slices(source, BATCH_BYTES), "Aligning", threads=2)
        table = pd.concat(batches, ignore_index=True).rename_axis("segment").reset_index()
        if draft is not None:
            write_csv(table, draft)
    if header.quantity == "intensity":
        _log.warning("Intensity channels cannot be summed, so each lag includes the wave's travel time to one channel")
    _log.info("%d of %d segments have a valid lag", table["valid"].sum(), len(table))
    return table


def _engine(name: str) -> "Engine":
    if name not in ENGINES:
        raise SagnacError(f"--engine {name}: no such engine; {suggest(name, ENGINES)}")
    if name == "float":
        from sagnac.bench.signals.align.correlate import float_engine

        return float_engine
    from sagnac.bench.signals.align.core_engines import fixed_engine, rtl_engine

    return fixed_engine if name == "fixed" else rtl_engine


def _align_batch(
    dataset: xr.Dataset, quantity: str, settings: AlignmentSettings, engine: "Engine", segments: slice
) -> pd.DataFrame:
    from sagnac.bench.signals.align.lags import estimate_lag
    from sagnac.bench.signals.conditioning import fill_gaps

    otdr, sagnac = read_batch(dataset, segments)
    assert sagnac is not None
    lags = [
        estimate_lag(fill_gaps(x), fill_gaps(loop), quantity, settings, engine)
        for x, loop in zip(otdr, sagnac, strict=True)
    ]
    return pd.DataFrame(
        {
            "lag": np.round([lag.samples for lag in lags], 3),
            "peak": np.round([lag.peak for lag in lags], 4),
            "valid": [lag.valid for lag in lags],
            "uncertainty": np.round([lag.uncertainty for lag in lags], 3),
            "channels": [" ".join(map(str, lag.channels)) for lag in lags],
        }
    )
