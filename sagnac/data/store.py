"""Writing a dataset block by block, so that it never has to fit in memory."""

import json
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from sagnac.data import schema
from sagnac.data.blocks import Block, Signals, blocks_of
from sagnac.data.health import block_faults, total_faults
from sagnac.data.schema import Header
from sagnac.jobs import building_folder, output_path, run_units

CHUNK_BYTES = 4 << 20
_ZARR_CONFIG: Any = {"write_empty_chunks": True}
"""So that a missing chunk is always damage, and never a run of zeros."""
VARIABLES = ("otdr", "sagnac", *schema.TEXT_COLUMNS, *schema.PLACE_COLUMNS)
"""What this program writes in any dataset. A simulated one has the truth too."""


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
    finish: Callable[[Path, list[Any]], None] | None = None,
) -> xr.Dataset:
    """Write a dataset whose per-segment columns are `table` and whose signals `fill` makes, and open it.

    An interrupted write with the same `recipe` resumes. `count_faults` adds the attribute `health`. `finish` may
    amend the signals, given each block's note, before the store takes its name, and must be safe to repeat.
    """
    path = output_path(output, "dataset.zarr")
    chunks = chunks or chunk_shape(header)
    blocks = blocks_of(header, chunks)
    if header.attrs.get("simulated"):  # an import gains nothing by it, nor do a cluster's workers
        _keep_freed_memory()
    with building_folder(path, {**recipe, "chunks": chunks}, overwrite, written_variables) as draft:
        arrays = _signal_arrays(draft.path, header, chunks, fresh=not any(draft.done.glob("*.json")))
        write = partial(_write_block, arrays, fill, count_faults)
        found = run_units(write, blocks, description, draft.done, threads=threads)
        attrs, notes = header_attrs(header), [result.pop("note", None) for result in found]
        if count_faults:
            attrs["health"] = total_faults(header, blocks, [result.pop("faults") for result in found])
        columns = {name: ("segment", values) for name, values in _completed(table, blocks, found).items()}
        # zarr warns of consolidated metadata, but without it every reader is warned.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            xr.Dataset(columns, attrs=attrs).to_zarr(draft.path, mode="a", consolidated=True, zarr_format=3)
        if finish is not None:
            finish(draft.path, notes)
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


def _signal_arrays(path: Path, header: Header, chunks: tuple[int, int, int], fresh: bool) -> dict[str, zarr.Array]:
    def signal(name: str, dims: tuple[str, ...], dtype: np.dtype, **attrs: Any) -> zarr.Array:
        if not fresh:
            return zarr.open_array(path / name, mode="r+", zarr_format=3).with_config(_ZARR_CONFIG)
        axes = [schema.OTDR_DIMS.index(dim) for dim in dims]
        shape, chunk = (tuple(sizes[axis] for axis in axes) for sizes in (header.shape, chunks))
        return zarr.create_array(
            path / name,
            shape=shape,
            chunks=chunk,
            dtype=dtype,
            # Noisy floats barely compress, and trying costs more than making them.
            compressors=[*[BloscCodec(cname="lz4", shuffle="bitshuffle")] * (dtype.kind in "iu"), Crc32cCodec()],
            dimension_names=dims,
            attributes=attrs,
            overwrite=True,
            config=_ZARR_CONFIG,
        )

    dtype = np.dtype(header.dtype)
    arrays = {"otdr": signal("otdr", schema.OTDR_DIMS, dtype, quantity=header.quantity, units=header.units)}
    if header.has_sagnac:
        dtype = np.dtype(header.sagnac_dtype or np.result_type(dtype, np.float32))
        arrays["sagnac"] = signal("sagnac", schema.SAGNAC_DIMS, dtype, quantity="phase")
    return arrays


def _write_block(
    arrays: Mapping[str, zarr.Array], fill: Callable[[Block], Signals], count_faults: bool, block: Block
) -> dict[str, Any]:
    signals = fill(block)
    arrays["otdr"][block.segments, block.channels, block.samples] = np.asarray(signals.otdr)
    if signals.sagnac is not None and block.channels.start == 0:
        arrays["sagnac"][block.segments, block.samples] = np.asarray(signals.sagnac)
    found: dict[str, Any] = {name: np.asarray(values) for name, values in signals.columns.items()}
    return found | {"note": signals.note} | ({"faults": block_faults(block, signals)} if count_faults else {})


def _completed(table: pd.DataFrame, blocks: list[Block], found: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Every text column, the rest of `table`, and the columns that came with each segment's first block."""
    are_first = [block.channels.start == block.samples.start == 0 for block in blocks]
    firsts = list(compress(found, are_first))
    return {
        **dict.fromkeys(schema.TEXT_COLUMNS, np.full(len(table), "", object)),
        **{name: table[name].to_numpy() for name in table},
        **{name: np.concatenate([columns[name] for columns in firsts]) for name in firsts[0]},
    }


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
    ours = {*VARIABLES, *(schema.TRUTH_COLUMNS if attrs.get("simulated") else ())}
    if "format_version" not in attrs or "otdr" not in arrays or not arrays <= ours:
        return None
    return [path / name for name in ("zarr.json", *arrays)]
