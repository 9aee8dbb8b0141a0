"""Reading a strain field that was made elsewhere, such as a finite-element result."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xarray as xr

from sagnac.data.units import conversion
from sagnac.errors import SagnacError
from sagnac.scenarios.seeds import digest

POSITION_NAMES = ("position_m", "cells_m", "distance_m", "x_m", "position", "distance", "x", "cell")
TIME_NAMES = ("time_s", "t_s", "time", "t")
MAX_VALUES = 110_000_000
"""In one segment, as given and on the cells."""
MAX_SEGMENTS = 100_000
MAX_NPZ_BYTES = 2 << 30
MAX_STRAIN = 0.01
"""Fibre is proof-tested to this."""


@dataclass(frozen=True)
class StrainField:
    """A field on its own positions and times, which are None where it has none. It is read a segment at a time."""

    name: str
    source: Path | xr.DataArray
    """A .npy file stays a path, so that it is never copied to a worker."""
    dims: tuple[Any, Any, Any]
    """Those of segment, position and time. The first may be None."""
    shape: tuple[int, int, int]
    scale: float
    positions_m: np.ndarray | None
    times_s: np.ndarray | None

    def values(self, segment: int) -> np.ndarray:
        """(position, time), in m/m."""
        with _reading():
            array = _open(self.source).isel({self.dims[0]: segment} if self.dims[0] else {})
            values = array.compute().transpose(*self.dims[1:]).values
        return values if self.scale == 1 else values * self.scale

    def survey(self) -> tuple[tuple[str, ...], float]:
        """Refuse values that cannot be strain. Give each segment's digest, and the largest amplitude in time."""
        grid = [
            None if axis is None else hashlib.sha256(axis.data).hexdigest() for axis in (self.positions_m, self.times_s)
        ]
        digests, swing = [], 0.0
        for segment in range(self.shape[0]):
            values = np.ascontiguousarray(self.values(segment))
            lows, highs = values.min(axis=1).astype(float), values.max(axis=1).astype(float)
            peak = np.abs([lows, highs]).max()
            if not np.isfinite(peak):
                row, sample = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
                raise SagnacError(
                    f"segment {segment} has {values[row, sample]} at row {row}, step {sample}; fill it in"
                )
            if peak > MAX_STRAIN:
                raise SagnacError(
                    f"its values reach {peak:.3g}, and a strain above {MAX_STRAIN:g} may break a fibre; "
                    "give it in m/m, in which a microstrain is 1e-6"
                )
            swing = max(swing, (highs - lows).max() / 2)
            digests.append(digest(hashlib.sha256(values.data).hexdigest(), values.shape, grid))
        return tuple(digests), swing


def read_strain(strain: Any) -> StrainField:
    """From a path, an array, a mapping of arrays, or an xarray DataArray or Dataset."""
    is_path = isinstance(strain, str | Path)
    name, source = (str(strain), Path(strain).expanduser().resolve()) if is_path else ("strain", strain)
    with named(name):
        array = _open(source)
        if array.dtype.kind not in "fiu" or array.dtype == np.float16:
            raise SagnacError(f"its values are {array.dtype}; give real numbers against time, as float32 or float64")
        dims = _dims(array)
        segments, places, steps = (array.sizes.get(dim, 1) for dim in dims)
        if not array.size or segments > MAX_SEGMENTS or places * steps > MAX_VALUES:
            raise SagnacError(
                f"it has {segments:,} segments of {places:,} x {steps:,} values; "
                f"give 1 to {MAX_SEGMENTS:,} segments of 1 to {MAX_VALUES:,}"
            )
        axes = _coordinate(array, dims[1], POSITION_NAMES, "m"), _coordinate(array, dims[2], TIME_NAMES, "s")
        kept = source if is_path and source.suffix == ".npy" else array
        return StrainField(name, kept, dims, (segments, places, steps), _scale(array, "strain"), *axes)


@contextmanager
def named(name: str) -> Iterator[None]:
    """Begin each refusal with the field's name."""
    try:
        yield
    except SagnacError as error:
        raise SagnacError(f"{name}: {error}") from None


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, EOFError, BadZipFile, MemoryError, RuntimeError, zlib.error):
        raise SagnacError(
            "it is not a whole .npy, .npz or xarray zarr store of plain numbers, and pickles are never read; "
            "save it with numpy.save, numpy.savez or DataArray.to_zarr"
        ) from None


def _open(source: Any) -> xr.DataArray:
    if isinstance(source, Path):
        source = _read(source)
    if isinstance(source, xr.Dataset):
        source = source.set_coords([name for name in (*POSITION_NAMES, *TIME_NAMES) if name in source])
        return source[_strain_name(list(source.data_vars))]
    if isinstance(source, Mapping):
        return _from_mapping(source)
    try:
        return source if isinstance(source, xr.DataArray) else xr.DataArray(np.asanyarray(source))
    except ValueError:
        raise SagnacError("its rows differ in length; give one array of (cell, time)") from None


def _read(path: Path) -> Any:
    if not path.exists():
        raise SagnacError("no such file; check the path")
    with _reading():
        if path.is_dir():
            return xr.open_zarr(path, chunks=None, consolidated=False)
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_NPZ_BYTES:
                raise SagnacError(f"it unpacks to more than {MAX_NPZ_BYTES >> 30} GiB; save it as .npy or zarr")
            return dict(loaded)


def _strain_name(names: list[Any]) -> Any:
    if "strain" not in names and len(names) != 1:
        raise SagnacError(
            f"it holds {', '.join(map(str, names)) or 'no field'}; name the one that is the strain `strain`"
        )
    return "strain" if "strain" in names else names[0]


def _from_mapping(arrays: Mapping[str, Any]) -> xr.DataArray:
    """The arrays of a .npz file. Their lengths tell which axis is which; where they cannot, time is last."""
    found = [next((name for name in names if name in arrays), None) for names in (POSITION_NAMES, TIME_NAMES)]
    others = [name for name in arrays if name not in found]
    strain_name = _strain_name(others)
    if None in found and len(others) > 1:
        unread = ", ".join(name for name in others if name != strain_name)
        raise SagnacError(f"{unread} would be ignored; name its positions position_m and its times time_s")
    values = _open(arrays[strain_name]).values
    axes = {name: (dim, np.ravel(arrays[name])) for name, dim in zip(found, ("place", "step"), strict=True) if name}
    for last in (("place", "step"), ("step", "place")) if values.ndim in (2, 3) else ():
        sizes = dict(zip(("segment", *last)[-values.ndim :], values.shape, strict=True))
        if all(len(axis) == sizes[dim] for dim, axis in axes.values()):
            return xr.DataArray(values, axes, list(sizes))
    lengths = "".join(f", {name} has {len(axis)} values" for name, (_, axis) in axes.items())
    raise SagnacError(
        f"the strain has shape {values.shape}{lengths}; give (position, time) or (segment, position, time)"
    )


def _dims(array: xr.DataArray) -> tuple[Any, Any, Any]:
    """Those of segment, position and time. Axes without a known name are taken to be in that order."""
    known = [
        next((array[name].dims[0] for name in names if name in (*array.dims, *array.coords) and array[name].ndim), None)
        for names in (("segment",), POSITION_NAMES, TIME_NAMES)
    ]
    rest = [dim for dim in array.dims if dim not in known]
    time, position, segment = (dim or (rest.pop() if rest else None) for dim in reversed(known))
    if rest or None in (time, position) or time == position or segment not in (None, "segment", "dim_0", known[0]):
        raise SagnacError(f"its axes are {dict(array.sizes)}; give (cell, time) or (segment, cell, time)")
    return segment, position, time


def _coordinate(array: xr.DataArray, dim: Any, names: tuple[str, ...], unit: str) -> np.ndarray | None:
    """The positions or the times in `unit`, if the array has them."""
    along = {str(name): axis for name, axis in array.coords.items() if axis.dims == (dim,)}
    # Whole numbers or text under any other name, as under `cell`, only label the rows.
    measures = {*names} - {"cell"}
    labels = {name for name, axis in along.items() if axis.dtype.kind in "iuUO" and name not in measures}
    name = next((name for name in names if name in along and name not in labels), None)
    if name is None:
        for unknown in along.keys() - labels:
            raise SagnacError(f"its coordinate {unknown} would be ignored; name it {names[0]}, or drop it")
        return None
    axis = along[name]
    if axis.dtype.kind in "mM" and unit == "s":
        values = (axis.values - axis.values.min()) / np.timedelta64(1, "s")
    else:
        values = axis.values.astype(float) * _scale(axis, unit) if axis.dtype.kind in "fiu" else np.array([np.nan])
    if len(values) < 2 or not np.isfinite(values).all() or len(np.unique(values)) < len(values):
        raise SagnacError(f"{name} must be two or more finite numbers, none of them repeated; merge or drop the others")
    return np.ascontiguousarray(values)


def _scale(array: xr.DataArray, unit: str) -> float:
    stated = str(array.attrs.get("units") or unit)
    factor = 1.0 if unit == "strain" and stated in ("1", "-", "m/m") else conversion(stated, unit)
    if factor is None:
        raise SagnacError(f"the units of {array.name or 'its values'} are {stated}; convert them to {unit}")
    return factor
