"""What the routes see, for users to take away: conditioned signals and features."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from sagnac.bench.signals.cache import prepare
from sagnac.bench.signals.features import feature_names
from sagnac.bench.signals.frontend import FrontEnd, Steps
from sagnac.bench.signals.rows import Rows
from sagnac.bench.signals.settings import FAMILIES
from sagnac.data.batches import fingerprint
from sagnac.data.blocks import Block, Signals
from sagnac.data.schema import DatasetLike, describe, is_simulated, open_dataset, segment_table
from sagnac.data.store import write_dataset
from sagnac.errors import SagnacError, suggest
from sagnac.jobs import building_file, refuse_inputs
from sagnac.settings import resolve
from sagnac.tables import write_csv


def preprocess(
    dataset: DatasetLike,
    output: str | Path | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """A dataset of the conditioned signals that the routes see, with its Sagnac stream aligned.

    `settings` holds the benchmark's `preprocess.*` and `alignment.*` keys.
    """
    source = open_dataset(dataset)
    if output is not None:
        refuse_inputs(Path(output).expanduser(), [source])
    header, front_end, content = describe(source), _front_end(source, None, settings), fingerprint(source)
    header = replace(
        header,
        n_samples=front_end.conditioned_samples(header.n_samples),
        dtype="float32",
        sample_rate_hz=front_end.conditioned_rate_hz,
        attrs={"simulated": is_simulated(source), "conditioning": front_end.recipe("signals")},
    )
    signals = prepare(source, content, front_end, ["signals"])["signals"]
    return write_dataset(
        output,
        header,
        segment_table(source),
        partial(_conditioned_block, signals, header.has_sagnac),
        recipe={"source": content, **header.attrs},
        description="Writing",
        overwrite=overwrite,
    )


def _conditioned_block(signals: Rows, has_sagnac: bool, block: Block) -> Signals:
    values = signals[block.segments][..., block.samples]
    return Signals(values[:, block.channels], values[:, -1] if has_sagnac else None)


def features(
    dataset: DatasetLike,
    output: str | Path | None = None,
    *,
    families: Sequence[str] = FAMILIES,
    inputs: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """A row per segment and a column per channel and feature, such as `ch3_log_rms`; also as CSV in `output`.

    `families` are any of time, stft, mpe, zcr and cao-statistics. `settings` holds the benchmark's `preprocess.*`,
    `features.*` and `alignment.*` keys. `inputs` is hybrid by default where there is a Sagnac channel.
    """
    families, known = [families] if isinstance(families, str) else families, (*FAMILIES, "cao-statistics")
    for family in families or [""]:
        if family not in known:
            raise SagnacError(f"families: {family!r} is not a family of features; {suggest(family, known)}")
    source = open_dataset(dataset)
    front_end = _front_end(source, inputs, settings)
    channels = [f"ch{i}" for i in range(source.sizes["channel"]) if front_end.inputs.has_otdr]
    channels += ["sagnac"] * (front_end.inputs.has_loop)
    shape = front_end.conditioned_samples(source.sizes["time"]), front_end.conditioned_rate_hz
    with nullcontext() if output is None else building_file(Path(output).expanduser(), overwrite, "features") as draft:
        prepared = prepare(source, fingerprint(source), front_end, families)
        names = [name for family in prepared for name in feature_names(family, front_end.features, *shape)]
        values = Rows.join(list(prepared.values()))[:]
        columns = [f"{channel}_{name}" for channel in channels for name in names]
        frame = pd.DataFrame(values.reshape(len(values), -1), columns=columns).rename_axis("segment")
        if draft is not None:
            write_csv(frame.reset_index(), draft)
    return frame


def _front_end(dataset: xr.Dataset, inputs: str | None, settings: Mapping[str, Any] | None) -> FrontEnd:
    header = describe(dataset)
    inputs = inputs or ("hybrid" if header.has_sagnac else "otdr")
    stated = {"sample_rate_hz": header.sample_rate_hz, "quantity": header.quantity, "inputs": inputs}
    return resolve(FrontEnd, dict(resolve(Steps, {}, settings, "settings")), stated, "settings")
