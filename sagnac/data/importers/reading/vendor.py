"""Interrogators' formats, through DASCore, and DASCore's own."""

import struct
import threading
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sagnac.data.importers.reading.formats import attributes
from sagnac.data.importers.reading.record import BadFile, Record, check_loadable, positive, stored_dtype
from sagnac.data.importers.reading.variables import text_of
from sagnac.data.schema import quantity_named

INSTALL = "install the `vendor` extra, or pip install dascore"

# DASCore's own detection tries every reader it has, and three of them unpickle. Only these are ever called.
_HDF5_FORMATS = (
    "APSENSING", "DASHDF5", "DASVADER", "FEBUS", "GDR_DAS", "NEUBREXDAS", "OPTODAS", "PRODML", "SILIXA_H5", "TERRA15",
    "UPTECH_H5",
)  # fmt: skip
_BINARY_FORMATS = ("TDMS", "SINTELA_BINARY", "SENTEK", "SEGY")
_MARGIN = 4
_NOT_THREAD_SAFE = threading.RLock()
_PICKLED_NONE = "N."


def is_installed() -> bool:
    return find_spec("dascore") is not None


def detect(path: str, *, is_hdf5: bool) -> str | None:
    """The format's name and version, if it is one that DASCore reads without unpickling."""
    with _NOT_THREAD_SAFE:
        found = (reader.get_format(path) for reader in _readers(_HDF5_FORMATS if is_hdf5 else _BINARY_FORMATS))
        return next((" ".join(name_and_version) for name_and_version in found if name_and_version), None)


@cache
def _readers(names: tuple[str, ...]) -> list[Any]:
    from dascore.io import FiberIO

    return [reader for reader in FiberIO.manager.yield_fiberio() if reader.name.upper() in names]


def probe(path: str, format: str, variable: str | None) -> Record:
    name = format.split()[0]
    with _NOT_THREAD_SAFE:
        zones = _reader(format).scan(path)
    if len(zones) > 1 and variable not in [str(zone) for zone in range(len(zones))]:
        raise BadFile(f"it holds {len(zones)} zones; choose one with --variable 0 to {len(zones) - 1}")
    zone = int(variable or 0) if len(zones) > 1 else 0
    record = _describe(path, format, zone, zones[zone])._replace(is_read_whole=name.upper() in _BINARY_FORMATS)
    if record.is_read_whole:
        check_loadable(Path(path).stat().st_size)
    # Only the samples show their type, after the reader's scaling.
    last = read(record, max(0, record.n_samples - 2), record.n_samples)
    record = record._replace(dtype=stored_dtype(last.dtype))
    return record._replace(ends_early=name == "TDMS" and _tdms_ends_early(record))


def _reader(format: str) -> Any:
    from dascore.io import FiberIO

    name, version = format.split()
    return FiberIO.manager.get_fiberio(format=name, version=version)


def _tdms_ends_early(record: Record) -> bool:
    """DASCore reads what there is of a short file and says nothing. One that ends on a whole sample is usable."""
    path = Path(record.path)
    with path.open("rb") as file:
        promised, header = (28 + length for length in struct.unpack("<12xQQ", file.read(28)))
    size = path.stat().st_size
    if size < promised and (size - header) % (record.n_channels * np.dtype(record.dtype).itemsize):
        raise EOFError("it ends in the middle of a sample")
    return size < promised


def _describe(path: str, format: str, zone: int, attrs: Any) -> Record:
    dims = list(attrs.dim_tuple)
    if len(dims) != 2 or "time" not in dims:
        raise BadFile(f"its axes are {', '.join(dims)}, not time and distance")
    dims.remove("time")
    time, fibre = attrs.coords["time"], attrs.coords[dims[0]]
    if not all(axis.step is not None and axis.step == axis.step and axis.step for axis in (time, fibre)):
        raise BadFile("its samples are not evenly spaced; resample it with DASCore")
    metres = _metres(fibre.units) if dims == ["distance"] else None
    units = f"{attrs.data_units:~}".removeprefix("1.0 ").removeprefix("1 ") if attrs.data_units else None
    gauge = positive(attrs.get("gauge_length"))
    return Record(
        path,
        format,
        str(zone),
        attrs.dim_tuple.index("time"),
        n_channels=round(abs((fibre.max - fibre.min) / fibre.step)) + 1,
        n_samples=round((time.max - time.min) / time.step) + 1,
        dtype="float64",
        sample_rate_hz=float(np.timedelta64(1, "s") / time.step),
        quantity=quantity_named(attrs.data_type, units),
        units=units,
        channel_spacing_m=positive(fibre.step * metres) if metres else None,
        gauge_length_m=gauge * _metres(attrs.get("gauge_length_units")) if gauge else None,
        start_m=float(fibre.min * metres) if metres and fibre.step > 0 else None,
        start_ns=int(time.min.astype(np.int64)),
    )


def _metres(units: Any) -> float:
    from dascore.units import get_quantity

    return float(get_quantity(units).to("m").magnitude) if units else 1.0


def read(record: Record, start: int, stop: int) -> np.ndarray:
    """Samples `start` to `stop`, as (channel, time)."""
    assert record.sample_rate_hz is not None
    if record.is_read_whole or (start, stop) == (0, record.n_samples):
        first, samples = 0, _read_patch(record, None)[1]
    else:
        # Readers round the ends of a range in their own ways, and Febus's stamps a range one sample late. So ask for
        # more, and count from the stamp that a range gives the first sample.
        origin_ns, _ = _read_patch(record, (-_MARGIN, _MARGIN))
        first_ns, samples = _read_patch(record, (start - _MARGIN, stop + _MARGIN))
        first = round((first_ns - origin_ns) * record.sample_rate_hz / 1e9)
    samples = samples[:, start - first : stop - first]
    if first > start or samples.shape != (record.n_channels, stop - start):
        raise EOFError("it holds other samples than its header promises")
    return samples


def _read_patch(record: Record, samples: tuple[int, int] | None) -> tuple[int, np.ndarray]:
    """The time of the first sample that DASCore gives, and the samples as (channel, time)."""
    assert record.sample_rate_hz is not None and record.start_ns is not None
    ends = [np.datetime64(record.start_ns + round(end * 1e9 / record.sample_rate_hz), "ns") for end in samples or ()]
    with _NOT_THREAD_SAFE:
        patch = _reader(record.format).read(record.path, **({"time": tuple(ends)} if ends else {}))[
            int(record.variable)
        ]
    first_ns = int(patch.get_coord("time").min().astype(np.int64))
    return first_ns, np.moveaxis(np.asarray(patch.data), patch.dims.index("time"), -1)


def is_dasdae(path: str) -> bool:
    with h5py.File(path, "r") as file:
        return text_of(file.attrs.get("__format__")) == "DASDAE"


def probe_dasdae(path: str) -> list[Record]:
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
