"""DASCore's own file format, read with h5py because DASCore's reader unpickles its attributes."""

from itertools import pairwise
from typing import Any

import h5py
import numpy as np

from sagnac.data.importers.formats.arrays import attributes
from sagnac.data.importers.formats.record import BadFile, Record, check_loadable, positive, stored_dtype
from sagnac.data.importers.formats.variables import text_of
from sagnac.data.schema import quantity_named

_PICKLED_NONE = "N."


def is_dasdae(path: str) -> bool:
    with h5py.File(path, "r") as file:
        return text_of(file.attrs.get("__format__")) == "DASDAE"


def probe(path: str) -> list[Record]:
    """A record for each unbroken stretch of each patch."""
    with h5py.File(path, "r") as file:
        return [record for patch in file["waveforms"].values() for record in _records(path, patch)]


def _records(path: str, patch: h5py.Group) -> list[Record]:
    stated = {key.removeprefix("_attrs_"): value for key, value in attributes(patch).items()}
    dims = (_text(stated.get("_dims")) or "").split(",")
    if len(dims) != 2 or "time" not in dims:
        raise BadFile(f"its axes are {', '.join(dims)}, not time and distance")
    time_axis, data = dims.index("time"), patch["data"]
    check_loadable(8 * max(data.shape))
    times = patch["_coord_time"][()]
    times_ns = times if times.dtype.kind == "i" else np.round(times * 1e9).astype(np.int64)
    step_ns = float(np.median(np.diff(times_ns)))
    distances_m = patch["_coord_distance"][()] if "distance" in dims else np.empty(0)
    units = _text(stated.get("data_units"))
    record = Record(
        path,
        "HDF5",
        data.name.lstrip("/"),
        time_axis if min(data.shape) > 1 else 0,
        n_channels=data.shape[1 - time_axis],
        n_samples=len(times),
        dtype=stored_dtype(data.dtype),
        sample_rate_hz=1e9 / step_ns,
        quantity=quantity_named(_text(stated.get("data_type")), units),
        units=units,
        channel_spacing_m=positive(np.ptp(distances_m) / (len(distances_m) - 1)) if len(distances_m) > 1 else None,
        gauge_length_m=positive(stated.get("gauge_length")),
        start_m=float(distances_m[0]) if len(distances_m) else None,
    )
    if np.any(np.diff(distances_m) <= 0):
        raise BadFile("its distances do not increase; sort them with DASCore")
    gaps = np.flatnonzero(np.abs(np.diff(times_ns) - step_ns) > step_ns / 2) + 1
    return [
        record._replace(first_sample=start, n_samples=stop - start, start_ns=int(times_ns[start]))
        for start, stop in pairwise([0, *gaps.tolist(), len(times)])
    ]


def _text(value: Any) -> str | None:
    text = text_of(value)
    return None if text == _PICKLED_NONE or (text and "\n" in text) else text
