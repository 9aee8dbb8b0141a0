"""Step 4, write: carrying out a plan a block at a time."""

import math
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import xxhash

from sagnac.data.blocks import Block, Signals
from sagnac.data.importers.planning import ImportPlan
from sagnac.data.schema import Header
from sagnac.data.store import write_dataset
from sagnac.errors import SagnacError
from sagnac.jobs import partial_path

_BEST_COMPRESSION = 8


def read_block(plan: ImportPlan, block: Block) -> Signals:
    """The samples of `block`, exactly as the files hold them."""
    header, origins = plan.header, plan.origins[block.segments].tolist()
    _, n_channels, n_samples = block.shape
    otdr = np.empty((len(origins), n_channels, n_samples), header.dtype)
    loop = np.empty((len(origins), 1, n_samples), header.sagnac_dtype) if header.has_sagnac else None
    for index, (number, start, channel) in enumerate(origins):
        track, first = plan.tracks[number], start + block.samples.start
        pieces, loop_pieces = track.read(first, first + n_samples, channel + block.channels.start, n_channels)
        name = track.source_at(first).name
        join_exactly(pieces, otdr[index], name)
        if loop is not None:
            join_exactly(loop_pieces, loop[index], name)
    return Signals(otdr, None if loop is None else loop[:, 0])


def join_exactly(pieces: list[np.ndarray], out: np.ndarray, name: str) -> None:
    """Join `pieces` along time into `out`, whose type is the common type of all the files."""
    for piece in pieces:
        # Of all the promotions that NumPy makes, only that of a 64-bit integer to a float can round.
        if piece.dtype.kind in "iu" and out.dtype.kind == "f" and max(int(piece.max()), -int(piece.min())) > 2**53:
            raise SagnacError(f"{name}: its integers would be rounded among the other files' floats; import it apart")
    np.concatenate(pieces, axis=-1, out=out, casting="safe")


def write_plan(plan: ImportPlan, output: Path, overwrite: bool) -> xr.Dataset:
    return write_imported(output, plan.header, plan.table, partial(read_block, plan), digest_of(plan), overwrite)


def write_imported(
    output: Path,
    header: Header,
    table: pd.DataFrame,
    fill: Callable[[Block], Signals],
    digest: str,
    overwrite: bool,
    last_check: Callable[[], None] = lambda: None,
) -> xr.Dataset:
    """Write a dataset and count its faults. `last_check` runs under the output's lock, and may call it off."""
    _check_room(output, header)
    return write_dataset(
        output,
        header,
        table,
        fill,
        recipe={"import": digest},
        description="Importing",
        overwrite=overwrite,
        threads=2,
        count_faults=True,
        finish=lambda *_: last_check(),
    )


def digest_of(plan: ImportPlan) -> str:
    """Changes with anything that would change a block, so that only the same import is resumed."""
    header = plan.header
    digest = xxhash.xxh3_128(repr((header.n_channels, header.n_samples, header.dtype, header.sagnac_dtype)).encode())
    digest.update(plan.origins.tobytes())
    for part in (part for track in plan.tracks for part in track.parts):
        states = [Path(record.path).stat() for record in (part.record, part.loop) if record]
        digest.update(ascii((part, [(state.st_size, state.st_mtime_ns) for state in states])).encode())
    return digest.hexdigest()


def _check_room(output: Path, header: Header) -> None:
    """A header can promise any size, so refuse what cannot fit before a block is listed or written."""
    dtype = np.dtype(header.dtype)
    needed = math.prod(header.shape) * dtype.itemsize
    disk = shutil.disk_usage(next(folder for folder in output.resolve().parents if folder.exists()))
    room = disk.total if partial_path(output).exists() else disk.free
    if needed > room * (_BEST_COMPRESSION if dtype.kind in "iu" else 1):
        raise SagnacError(
            f"{output}: the samples take {needed / 2**30:,.1f} GiB, and {disk.free / 2**30:,.1f} GiB are free; "
            "choose another disk, or import fewer files"
        )
