"""Writing a dataset block by block, so that it never has to fit in memory."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.data import schema
from sagnac.data.blocks import Block, Signals, blocks_of
from sagnac.data.health import block_faults, total_faults
from sagnac.data.schema import Header
from sagnac.data.zarr_files import StoredArray, write_group, write_text
from sagnac.jobs import building_folder, output_path, run_units

CHUNK_BYTES = 4 << 20
_VARIABLES = ("otdr", "sagnac", *schema.TEXT_COLUMNS, *schema.PLACE_COLUMNS, *schema.TRUTH_COLUMNS)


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
    count_faults: bool = False,
    finish: Callable[[Path], None] | None = None,
) -> xr.Dataset:
    """Write a dataset whose per-segment columns are `table` and whose signals `fill` makes, and open it.

    An interrupted write with the same `recipe` resumes. `count_faults` adds the attribute `health`. `finish` may
    amend the signals before the store takes its name, and must be safe to repeat.
    """
    path = output_path(output, "dataset.zarr")
    chunks = chunks or chunk_shape(header)
    blocks = blocks_of(header, chunks)
    _keep_freed_memory()
    with building_folder(path, {**recipe, "chunks": chunks}, overwrite, written_variables) as draft:
        arrays = _signal_arrays(draft.path, header, chunks)
        write = partial(_write_block, arrays, fill, count_faults)
        found = run_units(write, blocks, description, draft.done, threads=threads)
        attrs = header_attrs(header)
        if count_faults:
            attrs["health"] = total_faults(header, blocks, [result.pop("faults") for result in found])
        for array in arrays.values():
            array.write_metadata()
        _write_columns(draft.path, _completed(table, blocks, found))
        write_group(draft.path, attrs)
        if finish is not None:
            finish(draft.path)
    return schema.open_dataset(path)


def chunk_shape(header: Header) -> tuple[int, int, int]:
    values = CHUNK_BYTES // np.dtype(header.dtype).itemsize
    segment = header.n_channels * header.n_samples
    if segment <= 4 * values:
        return min(header.n_segments, max(1, values // segment)), header.n_channels, header.n_samples
    channels = min(header.n_channels, 128)
    return 1, channels, min(header.n_samples, values // channels)


def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones instead of paging each in afresh."""
    np.empty(30 << 20, np.uint8)


def _signal_arrays(path: Path, header: Header, chunks: tuple[int, int, int]) -> dict[str, StoredArray]:
    def signal(name: str, dims: tuple[str, ...], dtype: np.dtype, **attrs: str) -> StoredArray:
        axes = [schema.OTDR_DIMS.index(dim) for dim in dims]
        shape, chunk = (tuple(sizes[axis] for axis in axes) for sizes in (header.shape, chunks))
        return StoredArray(path / name, dims, shape, chunk, dtype, attrs)

    dtype = np.dtype(header.dtype)
    arrays = {"otdr": signal("otdr", schema.OTDR_DIMS, dtype, quantity=header.quantity, units=header.units)}
    if header.has_sagnac:
        dtype = np.dtype(header.sagnac_dtype or np.result_type(dtype, np.float32))
        arrays["sagnac"] = signal("sagnac", schema.SAGNAC_DIMS, dtype, quantity="phase")
    return arrays


def _write_block(
    arrays: Mapping[str, StoredArray], fill: Callable[[Block], Signals], count_faults: bool, block: Block
) -> dict[str, Any]:
    signals = fill(block)
    arrays["otdr"].write_chunk((block.segments, block.channels, block.samples), signals.otdr)
    if signals.sagnac is not None and block.channels.start == 0:
        arrays["sagnac"].write_chunk((block.segments, block.samples), signals.sagnac)
    found: dict[str, Any] = {name: np.asarray(values) for name, values in signals.columns.items()}
    return found | ({"faults": block_faults(block, signals)} if count_faults else {})


def _completed(table: pd.DataFrame, blocks: list[Block], found: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Every text column, the rest of `table`, and the columns that came with each segment's first block."""
    are_first = [block.channels.start == block.samples.start == 0 for block in blocks]
    firsts = list(compress(found, are_first))
    return {
        **dict.fromkeys(schema.TEXT_COLUMNS, np.full(len(table), "", object)),
        **{name: table[name].to_numpy() for name in table},
        **{name: np.concatenate([columns[name] for columns in firsts]) for name in firsts[0]},
    }


def _write_columns(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    if others := {name: ("segment", values) for name, values in columns.items() if name not in schema.TEXT_COLUMNS}:
        xr.Dataset(others).to_zarr(path, mode="a", consolidated=False)  # it encodes times and missing values
    for name in schema.TEXT_COLUMNS:
        write_text(path / name, "segment", columns[name])


def header_attrs(header: Header) -> dict[str, Any]:
    """A dataset's attributes, as JSON gives them back."""
    attrs = {name: getattr(header, name) for name in schema.HEADER_ATTRS}
    return json.loads(json.dumps(attrs | {**header.attrs, "format_version": schema.FORMAT_VERSION}))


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
