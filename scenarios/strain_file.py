"""A strain field from elsewhere, such as a finite-element result, as a dataset of what the instrument stores."""

import hashlib
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import jax
import numpy as np
import pandas as pd
import xarray as xr
from scipy import interpolate, sparse

from sagnac.data.blocks import Block, Signals
from sagnac.data.units import conversion
from sagnac.errors import SagnacError
from sagnac.scenarios.instrument import Instrument
from sagnac.scenarios.parameters import phase_per_elongation, stored_dtype
from sagnac.scenarios.plan import Plan, make_plan
from sagnac.scenarios.seeds import digest
from sagnac.scenarios.timing import true_lag

POSITION_NAMES = ("position_m", "cells_m", "distance_m", "x_m", "position", "distance", "x", "cell")
TIME_NAMES = ("time_s", "t_s", "time", "t")
MAX_VALUES = 110_000_000
"""In one segment, as given and on the cells."""
MAX_SEGMENTS = 100_000
MAX_NPZ_BYTES = 2 << 30
MAX_STRAIN = 0.01
"""Fibre is proof-tested to this."""
MAX_CELL_RAD = 3.0
"""Up to this change of phase in a cell, cells agree with point scatterers."""
SAME_GRID = 0.02
"""Places or times that differ by less than this share of a step are the same."""
MAX_POINTS_IN_CELL = 100
SPLINE_VALUES = 4_000_000

logger = logging.getLogger("sagnac")


@dataclass(frozen=True)
class StrainField:
    """Strain that is read a segment at a time, and brought onto an instrument's cells and pulses."""

    source: Path | xr.DataArray
    """A .npy file stays a path, so that it is never copied to a worker."""
    scale: float
    to_cells: sparse.csr_array | None
    times: np.ndarray | None
    """Of the given values, in samples from the first. This and `to_cells` are None where nothing need change."""
    samples: int

    def given(self, segment: int) -> np.ndarray:
        values = np.asarray(_arrange(_open(self.source))[segment])
        return values if self.scale == 1 else values * self.scale

    def on_cells(self, segment: int) -> np.ndarray:
        values = self.given(segment) if self.to_cells is None else self.to_cells @ self.given(segment)
        if self.times is None:
            return values
        # No filter comes first: pulses sample the fibre, so what lies above half their rate aliases in life too.
        order, pulses = np.argsort(self.times), np.arange(self.samples)
        times, degree = self.times[order], min(3, len(order) - 1)
        groups = np.array_split(
            values, min(len(values), 1 + len(values) * max(len(order), len(pulses)) // SPLINE_VALUES)
        )
        splines = (interpolate.make_interp_spline(times, rows[:, order], degree, axis=1) for rows in groups)
        return np.concatenate([spline(pulses).astype(np.float32) for spline in splines])


@dataclass(frozen=True)
class StrainMaker:
    """Fills the blocks of a dataset with what `instrument` senses of each segment of `field`."""

    instrument: Instrument
    field: StrainField
    digests: tuple[str, ...]
    """Of each segment's strain, with its places and times."""

    @cached_property
    def plan(self) -> Plan:
        """The instrument's, with the field's length and identity, and no events."""
        plan = self.instrument.setup.plan
        changes = {"instrument": {"samples": self.field.samples}, "events": {"gain": 0.0}}
        tables = {name: getattr(plan.scenario, name).model_copy(update=keys) for name, keys in changes.items()}
        made = make_plan(plan.scenario.model_copy(update=tables), plan.seed, plan.geometry.layout.channels)
        return replace(made, identity=digest(made.identity, self.digests))

    def __call__(self, block: Block) -> Signals:
        sensed = [
            self.instrument.sense(self.field.on_cells(segment), jax.random.key(segment) if segment else None)
            for segment in range(block.segments.start, block.segments.stop)
        ]
        otdr, loop = zip(*sensed, strict=True)
        stored = np.array(otdr, stored_dtype(self.instrument.setup.plan.scenario))
        return Signals(stored, None if loop[0] is None else np.array(loop))

    def table(self) -> pd.DataFrame:
        """Equal fields are one recording, so that no split parts them."""
        setup, channels_m = self.instrument.setup, self.instrument.channels_m
        recordings = [f"rec-{digest(setup.recording, strain)}" for strain in self.digests]
        table = pd.DataFrame({"label": "", "recording": recordings, "day": setup.day.name, "start_m": channels_m[0]})
        if setup.plan.scenario.loop.enabled:
            table["true_lag"] = true_lag(setup.plan, 0.0, channels_m.mean())
        return table


def plan_strain(instrument: Instrument, strain: Any) -> StrainMaker:
    """Check all of `strain`: a path, an array, a mapping of arrays, or an xarray DataArray or Dataset."""
    source = Path(strain).expanduser().resolve() if isinstance(strain, str | Path) else strain
    with _named(strain if isinstance(strain, str | Path) else "strain"):
        array = _arrange(_open(source))
        segments, places, steps = array.shape
        if not array.size or segments > MAX_SEGMENTS or places * steps > MAX_VALUES:
            raise SagnacError(
                f"it has {segments:,} segments of {places:,} x {steps:,} values; "
                f"give 1 to {MAX_SEGMENTS:,} segments of 1 to {MAX_VALUES:,}"
            )
        positions_m, times_s = _coordinate(array, POSITION_NAMES, "m"), _coordinate(array, TIME_NAMES, "s")
        times, samples = (None, steps) if times_s is None else _in_samples(times_s, instrument.sample_rate_hz)
        cells = places if positions_m is None else len(instrument.cells_m)
        instrument.check_shape((cells, samples))
        if cells * samples > MAX_VALUES:
            raise SagnacError(
                f"it would fill {cells:,} cells for {samples:,} samples (the limit of their product is "
                f"{MAX_VALUES:,}); shorten it, or lower instrument.channels or instrument.sample_rate_hz"
            )
        to_cells = None if positions_m is None else _to_cells(positions_m, instrument)
        kept = source if isinstance(source, Path) and source.suffix == ".npy" else array
        field = StrainField(kept, _scale(array, "strain"), to_cells, times, samples)
        grid = b"".join(axis.tobytes() for axis in (positions_m, times_s) if axis is not None)
        return StrainMaker(instrument, field, _check_values(field, segments, grid, instrument))


@contextmanager
def _named(name: str | Path) -> Iterator[None]:
    try:
        yield
    except SagnacError as error:
        raise SagnacError(f"{name}: {error}") from None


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
    try:
        if path.is_dir():
            return xr.open_zarr(path, chunks=None, consolidated=False)
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_NPZ_BYTES:
                raise SagnacError(f"it unpacks to more than {MAX_NPZ_BYTES >> 30} GiB; save it as .npy or zarr")
            return dict(loaded)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile, MemoryError):
        raise SagnacError(
            "it is not a whole .npy, .npz or xarray zarr store of plain numbers, and pickles are never read; "
            "save it with numpy.save, numpy.savez or DataArray.to_zarr"
        ) from None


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


def _arrange(array: xr.DataArray) -> xr.DataArray:
    """As (segment, position, time). Axes without a known name are taken to be in that order."""
    if array.dtype.kind not in "fiu" or array.dtype == np.float16:
        raise SagnacError(f"its values are {array.dtype}; give real numbers against time, as float32 or float64")
    named = [
        next((array[name].dims[0] for name in names if name in (*array.dims, *array.coords) and array[name].ndim), None)
        for names in (("segment",), POSITION_NAMES, TIME_NAMES)
    ]
    rest = [dim for dim in array.dims if dim not in named]
    time, position, segment = (dim or (rest.pop() if rest else None) for dim in reversed(named))
    if rest or None in (time, position) or time == position or segment not in (None, "segment", "dim_0", named[0]):
        raise SagnacError(f"its axes are {dict(array.sizes)}; give (cell, time) or (segment, cell, time)")
    return (
        array.transpose(segment, position, time)
        if segment
        else array.expand_dims("segment").transpose("segment", position, time)
    )


def _coordinate(array: xr.DataArray, names: tuple[str, ...], unit: str) -> np.ndarray | None:
    """The positions or the times in `unit`, if the array has them."""
    dim = array.dims[1 if names == POSITION_NAMES else 2]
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
    return np.asarray(values)


def _scale(array: xr.DataArray, unit: str) -> float:
    stated = str(array.attrs.get("units") or unit)
    factor = 1.0 if unit == "strain" and stated in ("1", "-", "m/m") else conversion(stated, unit)
    if factor is None:
        raise SagnacError(f"the units of {array.name or 'its values'} are {stated}; convert them to {unit}")
    return factor


def _in_samples(times_s: np.ndarray, rate_hz: float) -> tuple[np.ndarray | None, int]:
    """The times counted in pulses, or None if they are the pulses' own, and how many pulses they span."""
    times = (times_s - times_s.min()) * rate_hz
    is_same = np.abs(times - np.arange(len(times))).max() < SAME_GRID
    return None if is_same else times, math.floor(times.max() + SAME_GRID) + 1


def _to_cells(positions_m: np.ndarray, instrument: Instrument) -> sparse.csr_array | None:
    """The (cell, position) weights of linear interpolation. A mesh finer than the cells is averaged over each."""
    cells_m, cell_m = instrument.cells_m, instrument.setup.plan.geometry.cell_m
    if len(positions_m) == len(cells_m) and np.abs(positions_m - cells_m).max() < SAME_GRID * cell_m:
        return None
    order = np.argsort(positions_m)
    mesh_m = positions_m[order]
    count = int(np.clip(np.ceil(cell_m / np.diff(mesh_m).min() - SAME_GRID), 1, MAX_POINTS_IN_CELL))
    points_m = np.add.outer(cells_m, cell_m * ((np.arange(count) + 0.5) / count - 0.5)).ravel()
    inside = np.flatnonzero(np.abs(points_m - np.clip(points_m, mesh_m[0], mesh_m[-1])) < SAME_GRID * cell_m / count)
    spans = f"covers {mesh_m[0]:g} to {mesh_m[-1]:g} m of the fibre, and the cells {cells_m[0]:g} to {cells_m[-1]:g} m"
    if not len(inside):
        raise SagnacError(
            f"it {spans}; move its positions, or centre the channels on it with "
            f"events.position_m={(mesh_m[0] + mesh_m[-1]) / 2:g} and events.channel_share=0"
        )
    logger.info(f"The field {spans}. Both sensors feel it only where they overlap.")
    index = np.interp(points_m[inside], mesh_m, np.arange(len(mesh_m)))
    below = np.minimum(index.astype(int), len(mesh_m) - 2)
    weights = (np.concatenate([below + 1 - index, index - below]) / count).astype(np.float32)
    places = np.tile(inside // count, 2), order[np.concatenate([below, below + 1])]
    return sparse.csr_array((weights, places), shape=(len(cells_m), len(mesh_m)))


def _check_values(field: StrainField, segments: int, grid: bytes, instrument: Instrument) -> tuple[str, ...]:
    """Refuse what cannot be strain, before anything is written, and give each segment's digest."""
    digests, swing = [], 0.0
    for segment in range(segments):
        values = np.ascontiguousarray(field.given(segment))
        lows, highs = values.min(axis=1).astype(float), values.max(axis=1).astype(float)
        peak = np.abs([lows, highs]).max()
        if not np.isfinite(peak):
            row, sample = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
            raise SagnacError(f"segment {segment} has {values[row, sample]} at row {row}, step {sample}; fill it in")
        if peak > MAX_STRAIN:
            raise SagnacError(
                f"its values reach {peak:.3g}, and a strain above {MAX_STRAIN:g} may break a fibre; "
                "give it in m/m, in which a microstrain is 1e-6"
            )
        swing = max(swing, (highs - lows).max() / 2)
        digests.append(digest(hashlib.sha256(values.data).hexdigest(), values.shape, hashlib.sha256(grid).hexdigest()))
    plan = instrument.setup.plan
    if swing > (most := MAX_CELL_RAD / (plan.geometry.cell_m * phase_per_elongation(plan.scenario))):
        logger.warning(
            f"The strain swings by {swing:.2g}. Beyond {most:.2g} the model's speckle is not a real fibre's."
        )
    return tuple(digests)
