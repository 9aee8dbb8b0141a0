"""Writing a dataset block by block, so that it never has to fit in memory."""

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

from sagnac.data import schema
from sagnac.data.schema import Header
from sagnac.jobs import building_folder, output_path, run_units

CHUNK_BYTES = 4 << 20
_SIGNALS = {"otdr": schema.OTDR_DIMS, "sagnac": schema.SAGNAC_DIMS}
_VARIABLES = (*_SIGNALS, *schema.TEXT_COLUMNS, *schema.PLACE_COLUMNS, *schema.TRUTH_COLUMNS)


@dataclass(frozen=True)
class Block:
    """One chunk of the store, and so one unit of work: whole segments, or a stretch of one long segment."""

    segments: slice
    channels: slice
    samples: slice


@dataclass(frozen=True)
class Signals:
    """A block's content. `sagnac` is stored from the blocks that start at channel 0."""

    otdr: np.ndarray
    sagnac: np.ndarray | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """Per-segment values that only come with the signals, kept from each segment's first block."""


def write_dataset(
    output: str | Path | None,
    header: Header,
    table: pd.DataFrame,
    fill: Callable[[Block], Signals],
    *,
    recipe: Mapping[str, Any],
    description: str,
    overwrite: bool = False,
    chunks: tuple[int, int, int] | None = None,
    threads: int = 1,
    finish: Callable[[zarr.Group], None] | None = None,
) -> xr.Dataset:
    """Write a dataset whose per-segment columns are `table` and whose signals `fill` makes, and open it.

    An interrupted write with the same `recipe` resumes. `finish` may amend the store before it takes its name,
    and must be safe to repeat.
    """
    path = output_path(output, "dataset.zarr")
    chunks = chunks or chunk_shape(header)
    blocks = blocks_of(header, chunks)
    with building_folder(path, {**recipe, "chunks": chunks}, overwrite, written_variables) as draft:
        if not any(draft.done.glob("*.json")):
            _create(draft.path, header, chunks)
        write = partial(_write_block, draft.path, fill)
        found = run_units(write, blocks, description, draft.done, threads=threads)
        found = [
            columns
            for block, columns in zip(blocks, found, strict=True)
            if block.channels.start == block.samples.start == 0
        ]
        table = table.assign(**{name: np.concatenate([columns[name] for columns in found]) for name in found[0]})
        _write_columns(draft.path, header, table)
        if finish is not None:
            finish(zarr.open_group(draft.path, mode="r+", use_consolidated=False))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # without it, every reader is warned
            zarr.consolidate_metadata(draft.path)
    return schema.open_dataset(path)


def chunk_shape(header: Header) -> tuple[int, int, int]:
    values = CHUNK_BYTES // np.dtype(header.dtype).itemsize
    segment = header.n_channels * header.n_samples
    if segment <= 4 * values:
        return min(header.n_segments, max(1, values // segment)), header.n_channels, header.n_samples
    channels = min(header.n_channels, 128)
    return 1, channels, min(header.n_samples, values // channels)


def blocks_of(header: Header, chunks: tuple[int, int, int]) -> list[Block]:
    """In order of time within a segment, which is the order in which a long record's files are read."""
    sizes = (header.n_segments, header.n_channels, header.n_samples)
    segments, channels, samples = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(sizes, chunks, strict=True)
    )
    return [Block(s, c, t) for s in segments for t in samples for c in channels]


def _create(path: Path, header: Header, chunks: tuple[int, int, int]) -> None:
    group = zarr.open_group(path, mode="w")
    shape = (header.n_segments, header.n_channels, header.n_samples)
    _create_signal(group, "otdr", shape, chunks, header.dtype, {"quantity": header.quantity, "units": header.units})
    if header.has_sagnac:
        dtype = header.sagnac_dtype or np.result_type(header.dtype, np.float32).name
        _create_signal(group, "sagnac", shape[::2], chunks[::2], dtype, {"quantity": "phase"})


def _create_signal(
    group: zarr.Group,
    name: str,
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    dtype: str,
    attrs: dict[str, Any],
) -> None:
    # Noisy floats barely compress, and trying costs more than making them.
    compressors = BloscCodec(cname="lz4", shuffle="bitshuffle") if np.dtype(dtype).kind in "iu" else None
    group.create_array(
        name,
        shape=shape,
        chunks=chunks,
        dtype=dtype,
        compressors=compressors,
        dimension_names=_SIGNALS[name],
        attributes=attrs,
    )


def _write_block(path: Path, fill: Callable[[Block], Signals], block: Block) -> dict[str, Any]:
    signals = fill(block)
    _write_region(path / "otdr", (block.segments, block.channels, block.samples), signals.otdr)
    if signals.sagnac is not None and block.channels.start == 0:
        _write_region(path / "sagnac", (block.segments, block.samples), signals.sagnac)
    return {name: np.asarray(values) for name, values in signals.columns.items()}


def _write_region(path: Path, region: tuple[slice, ...], values: np.ndarray) -> None:
    array = zarr.open_array(path, mode="r+", zarr_format=3).with_config({"write_empty_chunks": True})
    array[region] = np.asarray(values)


def _write_columns(path: Path, header: Header, table: pd.DataFrame) -> None:
    table = table.assign(**{name: "" for name in schema.TEXT_COLUMNS if name not in table})
    columns = {name: ("segment", _column(table[name])) for name in table}
    dataset = xr.Dataset(columns, attrs=header_attrs(header))
    dataset.to_zarr(path, mode="a", consolidated=False)


def header_attrs(header: Header) -> dict[str, Any]:
    """A dataset's attributes, as JSON gives them back."""
    attrs = {name: getattr(header, name) for name in schema.HEADER_ATTRS}
    return json.loads(json.dumps(attrs | {**header.attrs, "format_version": schema.FORMAT_VERSION}))


def _column(values: pd.Series) -> np.ndarray:
    is_text = pd.api.types.is_string_dtype(values)
    return values.to_numpy(dtype=object) if is_text else values.to_numpy()


def written_variables(path: Path) -> list[Path] | None:
    """What this program wrote in the folder `path`; None if it is not a dataset that it wrote."""
    try:
        attrs = json.loads((path / "zarr.json").read_text())["attributes"]
    except (OSError, ValueError, KeyError):
        return None
    arrays = {array.parent.name for array in path.glob("*/zarr.json")}
    if "format_version" not in attrs or "otdr" not in arrays or not arrays.issubset(_VARIABLES):
        return None
    return [path / name for name in ("zarr.json", *arrays)]
