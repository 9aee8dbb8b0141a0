"""Finding the signal, its axes and its metadata among the named values of a MAT, NumPy or HDF5 file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sagnac.data.importers.inputs import ImportOptions, some
from sagnac.data.importers.reading.record import BadFile, Record, positive, stored_dtype
from sagnac.data.schema import MAX_ASSUMED_CHANNELS, quantity_named

_NAMES = {
    "sample_rate_hz": (
        "sampleratehz", "samplerate", "samplingratehz", "samplingrate", "samplingfrequency", "fs", "fshz", "ratehz",
    ),
    "interval_s": ("dt", "dts"),
    "channel_spacing_m": ("channelspacingm", "channelspacing", "dx", "dxm"),
    "gauge_length_m": ("gaugelengthm", "gaugelength"),
    "start_m": ("startm",),
    "start_time": ("starttime",),
    "quantity": ("quantity",),
    "units": ("units", "unit"),
    "time_axis": ("timeaxis",),
    "dims": ("dims",),
}  # fmt: skip

Values = Mapping[str, Any]
"""Arrays, numbers and text by their path in the file. An array may be lazy: it needs `shape` and `dtype`."""


@dataclass(frozen=True)
class Deferred:
    """An array of numbers that is known from its header, and is unpacked whole when any of it is asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype
    unpack: Callable[[], np.ndarray]

    def __getitem__(self, index: tuple[int | slice, ...]) -> np.ndarray:
        return self.unpack()[index]


def find_records(template: Record, values: Values, options: ImportOptions) -> tuple[Record, Record | None]:
    """The signal among `values`, and the Sagnac signal if a variable is named `sagnac`."""
    arrays = {name: value for name, value in values.items() if _is_series(value)}
    loops = [name for name in arrays if _key(name) == "sagnac" and len(arrays) > 1 and name != options.variable]
    name = _choose({name: array for name, array in arrays.items() if name not in loops}, values, options.variable)
    signal = _record(template, name, values, options.time_axis)
    return signal, _record(template, loops[0], values, options.time_axis) if loops else None


def text_of(value: Any) -> str | None:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text.strip() or None if isinstance(text, str) else None


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.rpartition("/")[2].casefold())


def _axes(array: Any) -> list[int]:
    return [size for size in array.shape if size != 1]


def _is_series(value: Any) -> bool:
    return bool(getattr(value, "shape", None) and _axes(value)) and value.dtype.kind not in "OSUMm"


def _choose(arrays: Values, values: Values, wanted: str | None) -> str:
    if not arrays:
        raise BadFile("it holds no array of numbers")
    if wanted is not None and list(values) != [""]:
        path = wanted.strip("/")
        found = [path] if path in arrays else [name for name in arrays if name.endswith(f"/{path}")]
        if len(found) != 1:
            raise BadFile(f"it has no single array named {wanted}; give --variable one of {some(list(arrays), 10)}")
        return found[0]
    found = (
        [name for name in arrays if _key(name) == "otdr"]
        or [name for name, array in arrays.items() if len(_axes(array)) > 1]
        or [name for name in arrays if _key(name) not in ("t", "time")]
        or list(arrays)
    )
    if len(found) > 1:
        raise BadFile(f"it holds several arrays ({some(found, 10)}); choose one with --variable")
    return found[0]


def _stated(values: Values, variable: str) -> dict[str, Any]:
    """Metadata by meaning. What is attached to `variable` wins, and what is attached to another array is ignored."""
    scalars = {
        name: value
        for name, value in values.items()
        if not _is_series(value) and ((owner := name.rpartition("/")[0]) == variable or owner not in values)
    }
    nearest_last = sorted(scalars, key=lambda name: variable.startswith(owner := name.rpartition("/")[0]) * len(owner))
    keyed = {_key(name): np.asarray(scalars[name]) for name in nearest_last}
    keyed = {key: value.ravel()[0] for key, value in keyed.items() if value.size == 1}
    return {meaning: keyed[key] for meaning, keys in _NAMES.items() for key in reversed(keys) if key in keyed}


def _record(template: Record, name: str, values: Values, time_axis: int | None) -> Record:
    axes, stated = _axes(values[name]), _stated(values, name)
    size = " x ".join(map(str, values[name].shape))
    if 0 in axes:
        raise BadFile(f"its array is empty ({size})")
    if len(axes) > 2:
        raise BadFile(f"its array is {size}, not channels and time; give a stack of segments to sagnac.from_arrays")
    axis = _stated_axis(axes, stated, values) if time_axis is None else time_axis
    is_assumed = axis is None and len(axes) == 2
    if is_assumed and (min(axes) > MAX_ASSUMED_CHANNELS or axes[0] == axes[1]):
        raise BadFile(f"its array is {size}, and either axis could be time; say which with --time-axis 0 or 1")
    axis = int(np.argmax(axes)) if axis is None else axis % len(axes)
    interval_s = positive(stated.get("interval_s"))
    rate_hz = positive(stated.get("sample_rate_hz")) or (1 / interval_s if interval_s else None)
    return template._replace(
        variable=name,
        is_deferred=isinstance(values[name], Deferred),
        time_axis=axis,
        n_channels=axes[1 - axis] if len(axes) == 2 else 1,
        n_samples=axes[axis],
        dtype=stored_dtype(values[name].dtype),
        axis_is_assumed=is_assumed,
        sample_rate_hz=rate_hz,
        quantity=quantity_named(text_of(stated.get("quantity"))),
        units=text_of(stated.get("units")),
        channel_spacing_m=positive(stated.get("channel_spacing_m")),
        gauge_length_m=positive(stated.get("gauge_length_m")),
        start_m=float(stated["start_m"]) if "start_m" in stated else None,
        start_ns=_start_ns(stated.get("start_time")),
    )


def _stated_axis(axes: list[int], stated: Values, values: Values) -> int | None:
    """The time axis, if the file numbers it, names it or holds a time vector that fits only it."""
    if stated.get("time_axis") in (0, 1):
        return int(stated["time_axis"])
    dims = (text_of(stated.get("dims")) or "").replace(" ", "").split(",")
    if "time" in dims and len(dims) == len(axes):
        return dims.index("time")
    clocks = [_axes(value) for name, value in values.items() if _key(name) in ("t", "time") and _is_series(value)]
    fitting = [axis for axis, size in enumerate(axes) if [size] in clocks]
    return fitting[0] if len(fitting) == 1 else None


def _start_ns(value: Any) -> int | None:
    """Only a date in ISO order is a clock time: a bare number could count from anywhere."""
    text = str(value) if isinstance(value, np.datetime64) else text_of(value)
    if text is None or not re.match(r"\d{4}-\d\d-\d\d[T ]\d", text):
        return None
    return int(pd.Timestamp(text).as_unit("ns").value)


def channels_by_time(array: Any, record: Record, start: int, stop: int) -> np.ndarray:
    """Samples `start` to `stop` of `record`, as (channel, time), from an array that may be lazy."""
    index: list[int | slice] = [0 if size == 1 else slice(None) for size in array.shape]
    long_axes = [axis for axis, size in enumerate(array.shape) if size != 1]
    index[long_axes[record.time_axis]] = slice(record.first_sample + start, record.first_sample + stop)
    return np.atleast_2d(np.moveaxis(np.asarray(array[tuple(index)]), record.time_axis, -1))
