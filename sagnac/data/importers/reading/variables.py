"""Finding the signal, its axes and its metadata among the named values of a file."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from sagnac.data import units
from sagnac.data.importers.inputs import BadFile, ImportOptions, key_of, some
from sagnac.data.importers.reading.record import (
    ENDS_EARLY,
    Record,
    along_fibre,
    check_loadable,
    on_clock,
    stored_dtype,
)
from sagnac.data.schema import MAX_ASSUMED_CHANNELS
from sagnac.data.units import FIRST_CLOCK_NS, BadCell

# Names are compared without case and punctuation. Of two that mean the same, the earlier here wins.
_MEASURES = {
    "sample_rate_hz": ("Hz", "samplerate", "samplingrate", "samplingfrequency", "samplefrequency", "fs", "ratehz"),
    "interval_s": ("s", "dt", "sampleinterval", "timestep"),
    "channel_spacing_m": ("m", "channelspacing", "dx", "spatialsamplinginterval"),
    "gauge_length_m": ("m", "gaugelength"),
    "start_m": ("m", "startm", "startdistance", "start"),
}
"""The unit and the names of each number. A name may end in another unit, as `dt_ms` does."""
_WORDS = {
    "start_time": ("starttime", "begintime", "starttimeutc", "t0"),
    "quantity": ("quantity",),
    "units": ("units", "unit"),
    "time_axis": ("timeaxis",),
    "dims": ("dims",),
}
_AXES = {"time": "t|time|times|timestamp|timestamps", "distance": "distance|distances|dist|depth"}
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SPECTRUM = re.compile(r"(?i)(?<![a-z])(psd|fft|spectrum|spectra|spectrogram)(?![a-z])")

Values = Mapping[str, Any]
"""Arrays, numbers and text by their path in the file. An array may be lazy: it needs `shape` and `dtype`.

A reader may add a remark of its own, under `#assumed` or `#note`. `#signal` marks a format that holds one array, so
that `--variable` does not apply, and `#object` describes a MATLAB object that cannot be read.
"""


def find_records(template: Record, values: Values, options: ImportOptions) -> tuple[list[Record], Record | None]:
    """The signal among `values`, and the Sagnac signal if a variable is named `sagnac`."""
    arrays = {name: value for name, value in values.items() if _is_series(value)}
    loops = [name for name in arrays if _key(name) == "sagnac" and len(arrays) > 1 and name != options.variable]
    name = _choose({name: array for name, array in arrays.items() if name not in loops}, values, options.variable)
    if options.variable is None:
        refuse_spectrum(name)
    records = describe(template, name, values, options.time_axis, options.sample_rate_hz)
    return records, describe(template, loops[0], values, options.time_axis, None)[0] if loops else None


def refuse_spectrum(name: str) -> None:
    if _SPECTRUM.search(name := name.rpartition("/")[2]):
        raise BadFile(f"it holds a spectrum, {name}, and not samples evenly spaced in time; export the signal itself")


def text_of(value: Any) -> str | None:
    """The text of a value, or None if it holds none."""
    value = value.ravel()[0] if isinstance(value, np.ndarray) and value.size == 1 else value
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text.strip() if isinstance(text, str) and text.strip().casefold() not in ("", "nan") else None


def _key(name: str) -> str:
    return key_of(name.rpartition("/")[2])


def _axes(array: Any) -> list[int]:
    return [size for size in array.shape if size != 1]


def _is_series(value: Any) -> bool:
    return bool(getattr(value, "shape", None) and _axes(value)) and value.dtype.kind not in "OSUMm"


def _is_axis(name: str, axis: str) -> re.Match[str] | None:
    return re.fullmatch(rf"(?:{_AXES[axis]})({units.UNIT})?", _key(name))


def _choose(arrays: Values, values: Values, wanted: str | None) -> str:
    if not arrays:
        raise BadFile(f"it holds no array of numbers{values.get('#object', '')}")
    if wanted is not None and list(values) != [""] and values.get("#signal") is None:
        path = wanted.strip("/")
        found = [path] if path in arrays else [name for name in arrays if name.endswith(f"/{path}")]
        if len(found) != 1:
            raise BadFile(f"it has no single array named {wanted}; give --variable one of {some(list(arrays), 10)}")
        return found[0]
    found = (
        [name for name in arrays if _key(name) == "otdr"]
        or [name for name, array in arrays.items() if len(_axes(array)) > 1]
        or [name for name in arrays if not any(_is_axis(name, axis) for axis in _AXES)]
        or list(arrays)
    )
    if len(found) > 1:
        raise BadFile(f"it holds several arrays ({some(found, 10)}); choose one with --variable")
    if "#object" in values and len(_axes(arrays[found[0]])) == 1:
        raise BadFile(f"it holds no matrix{values['#object']}, or choose {found[0]} with --variable")
    return found[0]


def _scalars(values: Values, variable: str) -> dict[str, str]:
    """The path of each key. What is attached to `variable` wins, and what is attached to another array is ignored."""
    names = [
        name
        for name, value in values.items()
        if math.prod(getattr(value, "shape", ())) == 1
        and ((owner := name.rpartition("/")[0]) == variable or owner not in values)
    ]
    nearest_last = sorted(names, key=lambda name: variable.startswith(owner := name.rpartition("/")[0]) * len(owner))
    return {_key(name): name for name in nearest_last}


def _unit_of(values: Values, name: str) -> str | None:
    """The unit that is stated on or beside `name`."""
    keys = (
        name + ending
        for ending in ("/units", "/unit", "/Units", "/Unit", "/Uom", ".uom", "_units", "_unit", "Unit", "Units")
    )
    return next(filter(None, (text_of(values.get(key)) for key in keys)), None)


def _factor(unit: str, to: str) -> float | None:
    return units.conversion(unit, to) or units.conversion(units.unit_named(unit), to)


def _measure(values: Values, scalars: Mapping[str, str], meaning: str) -> float | None:
    to, *stems = _MEASURES[meaning]
    for stem, key in ((stem, key) for stem in stems for key in scalars if key.startswith(stem)):
        if (ending := key.removeprefix(stem)) in ("min", "minute") or not re.fullmatch(f"({units.UNIT})?", ending):
            continue
        name = scalars[key]
        if key == "start" or (ending and units.conversion(units.unit_named(ending), to) is None):
            continue
        with suppress(BadCell, TypeError, ValueError):
            value = np.asarray(values[name]).ravel()[0]
            if isinstance(value, np.timedelta64):
                return float(value / np.timedelta64(1, "s"))
            text = text_of(value)
            # The shortest decimal that a float32 stands for: 0.001, and not 0.0010000000475.
            number = units.measure(text, to) if text else float(str(value))
            if math.isfinite(number) and (number > 0 or meaning == "start_m"):
                unit = None if text and text[-1].isalpha() else units.unit_named(ending) or _unit_of(values, name)
                return (factor := _factor(unit or to, to)) and number * factor
    return None


def describe(
    template: Record, name: str, values: Values, time_axis: int | None, given_hz: float | None
) -> list[Record]:
    """The array `name` as a record, or as several if its clock has gaps."""
    axes, scalars = _axes(values[name]), _scalars(values, name)
    stated = {
        meaning: np.asarray(values[scalars[key]]).ravel()[0]
        for meaning, keys in _WORDS.items()
        for key in reversed(keys)
        if key in scalars
    }
    size = " x ".join(map(str, values[name].shape))
    if 0 in axes:
        raise BadFile(f"its array is empty ({size})")
    if len(axes) > 2:
        raise BadFile(f"its array is {size}, not channels and time; give a stack of segments to sagnac.from_arrays")
    axis = _stated_axis(axes, stated, values, name) if time_axis is None else time_axis
    if axis is None and len(axes) == 2:
        if min(axes) > MAX_ASSUMED_CHANNELS or axes[0] == axes[1]:
            raise BadFile(f"its array is {size}, and either axis could be time; say which with --time-axis 0 or 1")
        template = template.assuming("the longer axis of each array is time (--time-axis)")
    axis = int(np.argmax(axes)) if axis is None else axis % len(axes)
    measures: dict[str, Any] = {meaning: _measure(values, scalars, meaning) for meaning in _MEASURES}
    if (interval_s := measures.pop("interval_s")) and not measures["sample_rate_hz"]:
        measures["sample_rate_hz"] = 1 / interval_s
    record = template._replace(
        variable=name,
        time_axis=axis,
        n_channels=axes[1 - axis] if len(axes) == 2 else 1,
        n_samples=axes[axis],
        dtype=stored_dtype(values[name].dtype),
        quantity=units.quantity_named(text_of(stated.get("quantity"))),
        units=text_of(stated.get("units")),
        **measures,
    )
    record = record.assuming(values["#assumed"]) if values.get("#assumed") else record
    record = record.noting(values["#note"]) if values.get("#note") else record
    record = _started(_unpacked(record, values), stated.get("start_time"))
    if record.n_channels > 1 and (found := _vector(values, name, "distance", record.n_channels)):
        vector, unit = found
        record = record if unit else record.assuming("distances that state no unit are in metres (--channel-spacing)")
        if factor := _factor(unit or "m", "m"):
            record = along_fibre(record, vector.astype(float) * factor)
    found = _vector(values, name, "time", record.n_samples)
    return _timed(record, *found, given_hz) if found else [record]


def _unpacked(record: Record, values: Values) -> Record:
    """With the packing that netCDF's conventions attach to an array."""
    keys = ("scale_factor", "add_offset", "_FillValue", "missing_value")
    found = (np.asarray(values.get(f"{record.variable}/{key}", np.nan)).ravel()[0] for key in keys)
    scale, offset, *fills = (value.item() if isinstance(value, np.number) else math.nan for value in found)
    record = record._replace(fill_values=tuple(fill for fill in fills if not math.isnan(fill)))
    packing = (1.0 if math.isnan(scale) else scale, 0.0 if math.isnan(offset) else offset)
    return record.scaled(*packing) if record.fill_values or packing != (1, 0) else record


def _vectors(values: Values, variable: str, axis: str) -> list[str]:
    """The arrays that are named like an axis, those in the group of `variable` first."""
    names = [
        name
        for name, value in values.items()
        if getattr(value, "shape", None) and len(_axes(value)) == 1 and name != variable and _is_axis(name, axis)
    ]
    return sorted(names, key=lambda name: -variable.startswith(owner := name.rpartition("/")[0]) * (1 + len(owner)))


def _vector(values: Values, variable: str, axis: str, size: int) -> tuple[np.ndarray, str | None] | None:
    """The values and the unit of an axis of `size`."""
    for name in _vectors(values, variable, axis):
        if _axes(values[name]) == [size] and values[name].dtype.kind in ("iufMmSUO" if axis == "time" else "iuf"):
            check_loadable(8 * size)
            vector = np.asarray(values[name][(slice(None),) * len(values[name].shape)]).ravel()
            ending = (_is_axis(name, axis) or ("", ""))[1]
            return vector, _unit_of(values, name) or (units.unit_named(ending) if ending else None)
    return None


def _stated_axis(axes: list[int], stated: Values, values: Values, variable: str) -> int | None:
    """The time axis, if the file numbers it, names it or holds a vector of times or distances that fits one axis."""
    if stated.get("time_axis") in (0, 1):
        return int(stated["time_axis"])
    dims = (text_of(stated.get("dims")) or "").replace(" ", "").split(",")
    if "time" in dims and len(dims) == len(axes):
        return dims.index("time")
    for kind in _AXES if len(axes) == 2 else ():
        sizes = [_axes(values[name]) for name in _vectors(values, variable, kind)]
        if len(fitting := [axis for axis, size in enumerate(axes) if [size] in sizes]) == 1:
            return fitting[0] if kind == "time" else 1 - fitting[0]
    return None


def _epoch_unit(value: float) -> str | None:
    """The unit in which a number is a time from 2001 to 2100, counted from 1970."""
    return next((unit for unit, ticks in _PER_SECOND.items() if 1e9 <= value / ticks < 4.1e9), None)


def _epoch_ns(value: Any, unit_s: float) -> int:
    if isinstance(value, np.integer):
        return int(value) * round(unit_s * 1e9)
    return round(float(value) * unit_s * 1e6) * 1000  # a float's digits end near the microsecond


def _started(record: Record, value: Any) -> Record:
    start_ns = None
    if isinstance(value, np.datetime64) and not np.isnat(value):
        start_ns = int(value.astype("datetime64[ns]").astype(np.int64))
    elif isinstance(value, np.number) and (unit := _epoch_unit(float(value))):
        start_ns = _epoch_ns(value, 1 / _PER_SECOND[unit])
    elif text := text_of(value):
        try:
            start_ns = units.clock_ns(text)
        except BadCell:
            return record.noting("These files have no clock, as their start time is not one clear moment")
    return record._replace(start_ns=start_ns if start_ns and start_ns >= FIRST_CLOCK_NS else None)


def _timed(record: Record, times: np.ndarray, unit: str | None, given_hz: float | None) -> list[Record]:
    """`record` with the rate, the start and the gaps that a vector of times shows."""
    origin_ns = record.start_ns
    if times.dtype.kind in "SUO":
        try:
            times = np.array([units.clock_ns(text_of(text) or "") for text in times], "datetime64[ns]")
        except BadCell:
            return [record.noting("These files have no clock, as their times are not clear moments")]
    if times.dtype.kind in "Mm" and not np.isnat(times).any():
        times, unit = times.astype(f"{times.dtype.kind}8[ns]").astype(np.int64), "ns"
    unit, _, epoch = (unit or "").partition(" since ")
    if times[0] > 0 and times[-1] == 0 and _epoch_unit(times[0]):  # room was set aside, and the take ended sooner
        times = times[: np.flatnonzero(times)[-1] + 1]
        record = record._replace(n_samples=len(times)).noting(ENDS_EARLY)
    if not np.isfinite(times).all():
        raise BadFile(
            f"its time number {np.argmin(np.isfinite(times)) + 1:,} is missing; fill it in, or remove the times"
        )
    offsets = (times - times[0] if times.dtype.kind == "f" else times.astype(np.int64) - int(times[0])).astype(float)
    if not offsets.max() > 0:
        return [record]
    unit = unit or _epoch_unit(times[0]) or ""
    if (unit_s := 1 / _PER_SECOND[unit] if unit in _PER_SECOND else _factor(unit, "s")) is None:
        step, rate_hz = float(np.median(np.diff(offsets[:100_000]))), record.sample_rate_hz or given_hz
        if unit or rate_hz or not 2e-6 < step < 1:
            return _cut_at_gaps(record, offsets / step, rate_hz) if step > 0 else [record]
        record, unit_s = record.assuming("times that state no unit are in seconds (--sample-rate)"), 1.0
    first_ns = _epoch_ns(times[0], unit_s)
    if epoch:
        with suppress(BadCell):
            origin_ns = first_ns + units.clock_ns(epoch if ":" in epoch else f"{epoch} 00:00")
    elif FIRST_CLOCK_NS <= first_ns < 2**62:
        origin_ns = first_ns
    offsets *= unit_s
    return on_clock(record, offsets, origin_ns if origin_ns and origin_ns >= FIRST_CLOCK_NS else None, given_hz)


def _cut_at_gaps(record: Record, numbers: np.ndarray, rate_hz: float | None) -> list[Record]:
    """Times in no known unit give no rate, but as sample `numbers` they show where samples are missing."""
    try:
        found = on_clock(record, numbers / (rate_hz or 1), record.start_ns if rate_hz else None, rate_hz or 1)
    except BadFile:
        return [record.noting("The times in these files are uneven and state no unit, so they are not used")]
    if len(found) == 1:
        return [record]
    return [part._replace(sample_rate_hz=record.sample_rate_hz, period_ns=None, notes=record.notes) for part in found]
