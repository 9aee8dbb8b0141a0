"""`from_arrays`: a dataset from arrays that are already in Python."""

import math
import uuid
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from sagnac.data import schema
from sagnac.data.blocks import Block, Signals
from sagnac.data.schema import UNKNOWN, Header, find_background
from sagnac.data.store import header_attrs, write_dataset
from sagnac.data.units import quantity_named
from sagnac.errors import SagnacError


def from_arrays(
    otdr: ArrayLike,
    label: ArrayLike | None = None,
    *,
    output: str | Path | None = None,
    sagnac: ArrayLike | None = None,
    recording: ArrayLike | None = None,
    day: ArrayLike | None = None,
    split: ArrayLike | None = None,
    source: ArrayLike | None = None,
    time_axis: int | None = None,
    sample_rate_hz: float | None = None,
    quantity: str = UNKNOWN,
    units: str = UNKNOWN,
    channel_spacing_m: float | None = None,
    gauge_length_m: float | None = None,
    background_class: str | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """A dataset of `otdr` (segment, channel, time), in memory or, with `output`, on disk.

    `label`, `recording`, `day`, `split` and `source` take a value for each segment, or one for all. `sagnac` is
    (segment, time). Pass `time_axis=1` for (segment, time, channel), and one (channel, time) record as `[record]`.
    """
    if isinstance(label, Path) or (isinstance(label, str) and label.endswith(".zarr")):
        raise SagnacError(f"from_arrays: its second argument is the labels; write output={str(label)!r}")
    signals = _signals(otdr, sagnac, time_axis)
    given = {"label": label, "recording": recording, "day": day, "split": split, "source": source}
    table = pd.DataFrame({name: _text(name, values, len(signals.otdr)) for name, values in given.items()}, dtype=object)
    if odd := set(table["split"]) - {"", *schema.SPLITS}:
        raise SagnacError(f"from_arrays: split holds {min(odd)!r}; each must be train, test or empty")
    table["label"] = table["label"].map(schema.clean_name).astype(object)
    classes = tuple(name for name in table["label"].unique() if name)
    schema.refuse_respelt(classes, "spell them alike, or rename one to keep them apart")
    header = Header(
        *schema.shape_of(signals.otdr),
        dtype=signals.otdr.dtype.name,
        has_sagnac=sagnac is not None,
        sagnac_dtype=None if signals.sagnac is None else signals.sagnac.dtype.name,
        quantity=quantity_named(quantity) or UNKNOWN,
        units=units,
        sample_rate_hz=_positive("sample_rate_hz", sample_rate_hz),
        channel_spacing_m=_positive("channel_spacing_m", channel_spacing_m),
        gauge_length_m=_positive("gauge_length_m", gauge_length_m),
        classes=classes,
        background_class=find_background(
            classes, None if background_class is None else schema.clean_name(str(background_class)), "background_class"
        ),
    )
    if output is None:
        return _in_memory(header, table, signals)
    # Arrays have no lasting name, so an interrupted write is never taken for a part of this one.
    recipe, fill = {"arrays": uuid.uuid4()}, partial(_fill, signals)
    return write_dataset(output, header, table, fill, recipe=recipe, description="Writing", overwrite=overwrite)


def _signals(otdr: ArrayLike, sagnac: ArrayLike | None, time_axis: int | None) -> Signals:
    samples = _numbers("otdr", otdr)
    if samples.ndim != 3 or samples.size == 0:
        raise SagnacError(
            f"from_arrays: otdr has shape {samples.shape}, and needs (segment, channel, time); "
            "pass one record as otdr[None], or segments of one channel as otdr[:, None]"
        )
    if time_axis not in (None, 1, 2, -1, -2):
        raise SagnacError(f"from_arrays: time_axis is {time_axis}; it must be 1 or 2, as segments are axis 0")
    if time_axis is None and samples.shape[2] <= schema.MAX_ASSUMED_CHANNELS < samples.shape[1]:
        raise SagnacError(
            f"from_arrays: otdr has shape {samples.shape}, which looks like (segment, time, channel); "
            "pass time_axis=1 if it is, or time_axis=2 if it is not"
        )
    samples = np.moveaxis(samples, time_axis or 2, 2)
    if sagnac is None:
        return Signals(samples)
    loop = _numbers("sagnac", sagnac)
    if loop.shape != samples.shape[::2]:
        raise SagnacError(
            f"from_arrays: sagnac has shape {loop.shape}, and needs (segment, time), {samples.shape[::2]}"
        )
    return Signals(samples, loop.astype(np.result_type(loop.dtype, np.float32), copy=False))


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise SagnacError(f"from_arrays: the segments of {name} differ in shape; cut them to one size") from None
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8:
        raise SagnacError(f"from_arrays: {name} holds {array.dtype}; it needs real numbers of up to 64 bits")
    array = array.astype("float32" if array.dtype.name == "float16" else array.dtype.name, copy=False)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def _text(name: str, values: Any, count: int) -> list[str]:
    values = values.to_numpy() if isinstance(values, xr.DataArray) else values
    if np.ndim(values) == 0:
        values = [values] * count
    if np.shape(values) != (count,):
        raise SagnacError(
            f"from_arrays: {name} has shape {np.shape(values)}; it needs one value for each of {count} segments"
        )
    return ["" if pd.isna(value) else value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _positive(name: str, value: float | None) -> float | None:
    if value is not None and not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
        raise SagnacError(f"from_arrays: {name} is {value!r}; it must be a number above 0, or None if unknown")
    return None if value is None else float(value)


def _in_memory(header: Header, table: pd.DataFrame, signals: Signals) -> xr.Dataset:
    variables: dict[str, Any] = {name: ("segment", table[name].to_numpy()) for name in table}
    variables["otdr"] = (schema.OTDR_DIMS, signals.otdr, {"quantity": header.quantity, "units": header.units})
    if signals.sagnac is not None:
        variables["sagnac"] = (schema.SAGNAC_DIMS, signals.sagnac, {"quantity": "phase"})
    return xr.Dataset(variables, attrs=header_attrs(header))


def _fill(signals: Signals, block: Block) -> Signals:
    loop = None if signals.sagnac is None else signals.sagnac[block.segments, block.samples]
    return Signals(signals.otdr[block.segments, block.channels, block.samples], loop)
