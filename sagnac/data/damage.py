"""Noticing that a stored dataset is damaged, where zarr would read on without a word."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from sagnac.errors import SagnacError


def guard_against_damage(path: Path, dataset: xr.Dataset, needed: set[str]) -> None:
    """Refuse a store that has lost chunks or a `needed` array, and make a read of a corrupt chunk say so."""
    _check_chunks(path, dataset, needed)
    for name, variable in dataset.variables.items():
        if name not in dataset.indexes:
            checked: Any = indexing.LazilyIndexedArray(_CheckedArray(variable.copy(deep=False), path, str(name)))
            variable.data = indexing.MemoryCachedArray(indexing.CopyOnWriteArray(checked))


def damaged(path: Path, cause: str) -> SagnacError:
    return SagnacError(f"{path}: it is damaged: {cause}; copy it again, or make it again with --overwrite")


class _CheckedArray(BackendArray):
    """A stored variable whose chunks, when they fail to decode, say which dataset is damaged."""

    def __init__(self, variable: xr.Variable, path: Path, name: str) -> None:
        self.variable, self.path, self.name = variable, path, name
        self.shape, self.dtype = variable.shape, variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        try:
            return self.variable[key].values
        except (ValueError, RuntimeError, EOFError) as error:
            raise damaged(self.path, f"a chunk of `{self.name}` cannot be read ({str(error)[:80]})") from None


def _check_chunks(path: Path, dataset: xr.Dataset, needed: set[str]) -> None:
    """Zarr reads a lost chunk or array as zeros or blanks, and Blosc reads past the end of a short one."""
    if not (path / "zarr.json").exists():
        return
    listed = (json.loads((path / "zarr.json").read_text()).get("consolidated_metadata") or {}).get("metadata", ())
    for lost in needed.intersection(listed).difference(dataset.variables):
        raise damaged(path, f"`{lost}` is missing")
    for name, variable in dataset.variables.items():
        folder, encoding = path / str(name) / "c", variable.encoding
        chunks = [Path(parent, file) for parent, _, files in os.walk(folder) for file in files if file.isdecimal()]
        # A simulated record names the classes of its events, and has no label of its own.
        is_labelled = bool(dataset.attrs.get("classes")) and "events" not in dataset.attrs
        expected = int(folder.is_dir() or (name == "label" and is_labelled and _is_original(dataset)))
        if name in ("otdr", "sagnac") and _is_original(dataset):
            expected = math.prod(
                -(-size // step) for size, step in zip(variable.shape, encoding["chunks"], strict=True)
            )
        if len(chunks) < expected:
            raise damaged(path, f"{expected - len(chunks):,} of the chunks of `{name}` are missing")
        codecs = [type(codec).__name__ for codec in encoding.get("compressors", ())]
        if codecs == ["BloscCodec"] and not encoding.get("shards"):
            for chunk in chunks:
                with chunk.open("rb") as file:
                    if int.from_bytes(file.read(16)[12:], "little") != file.seek(0, os.SEEK_END):
                        raise damaged(path, f"the chunk {chunk.relative_to(path)} is truncated")


def _is_original(dataset: xr.Dataset) -> bool:
    """Whether the store is as this program wrote it, with every chunk. xarray leaves out those that are all zeros."""
    if "otdr" not in dataset or "format_version" not in dataset.attrs:
        return False
    shape, encoding = dataset["otdr"].shape, dataset["otdr"].encoding
    is_subset = tuple(dataset.attrs.get("health", {}).get("shape", shape)) != shape or encoding["chunks"][0] > shape[0]
    return not (is_subset or "_FillValue" in encoding or encoding.get("shards"))
