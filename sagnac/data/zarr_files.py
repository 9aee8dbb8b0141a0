"""Writing the files of a zarr v3 store.

zarr takes each array and chunk through an event loop and several copies, which costs more than importing a small
dataset. The tests hold these files to those that zarr and xarray write.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import Blosc, VLenUTF8, Zstd, blosc

blosc.use_threads = False  # as zarr sets it: units run side by side already

TEXTS_A_CHUNK = 1 << 16


@dataclass(frozen=True)
class StoredArray:
    """An array of numbers, or of text as objects, in the folder `path`."""

    path: Path
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    attrs: Mapping[str, Any]

    def write_chunk(self, region: Sequence[slice], values: np.ndarray) -> None:
        """Store the chunk that `region` fills, or fills as far as the array reaches."""
        chunk: Any = np.ascontiguousarray(values, self.dtype.newbyteorder("<"))
        if chunk.shape != tuple(part.stop - part.start for part in region):
            raise ValueError(f"{self.path.name}: values of shape {chunk.shape} do not fill {region}")
        if chunk.shape != self.chunks:
            inside, chunk = chunk, np.full(self.chunks, self._fill_value, chunk.dtype)
            chunk[tuple(map(slice, inside.shape))] = inside
        if self.dtype.hasobject:
            chunk = Zstd(0).encode(VLenUTF8().encode(chunk))
        elif self.dtype.kind in "iu":  # noisy floats barely compress, and trying costs more than making them
            chunk = Blosc("lz4", 5, Blosc.BITSHUFFLE).encode(chunk)
        numbers = (str(part.start // size) for part, size in zip(region, self.chunks, strict=True))
        _write_whole(self.path.joinpath("c", *numbers), chunk)

    def write_metadata(self) -> None:
        codecs = [_named("bytes", endian="little")]
        if self.dtype.hasobject:
            codecs = [_named("vlen-utf8"), _named("zstd", level=0, checksum=False)]
        elif self.dtype.kind in "iu":
            size = self.dtype.itemsize
            codecs.append(_named("blosc", typesize=size, cname="lz4", clevel=5, shuffle="bitshuffle", blocksize=0))
        _write_node(
            self.path,
            "array",
            shape=self.shape,
            data_type="string" if self.dtype.hasobject else self.dtype.name,
            chunk_grid=_named("regular", chunk_shape=self.chunks),
            chunk_key_encoding=_named("default", separator="/"),
            fill_value=self._fill_value,
            codecs=codecs,
            attributes=self.attrs,
            dimension_names=self.dims,
            storage_transformers=[],
        )

    @property
    def _fill_value(self) -> Any:
        return "" if self.dtype.hasobject else self.dtype.type(0).item()


def write_text(path: Path, dim: str, texts: np.ndarray) -> None:
    """Store a whole array of text along `dim`."""
    size = min(len(texts), TEXTS_A_CHUNK)
    array = StoredArray(path, (dim,), texts.shape, (size,), np.dtype(object), {})
    array.write_metadata()
    for start in range(0, len(texts), size):
        rows = slice(start, min(start + size, len(texts)))
        if texts[rows].any():  # a chunk that is absent reads as empty text
            array.write_chunk([rows], texts[rows].copy())


def write_group(path: Path, attrs: Mapping[str, Any]) -> None:
    """Make a group of the arrays in `path`, with their metadata consolidated: without it, every reader is warned."""
    arrays = {file.parent.name: json.loads(file.read_bytes()) for file in sorted(path.glob("*/zarr.json"))}
    consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
    _write_node(path, "group", attributes=attrs, consolidated_metadata=consolidated)


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def _write_node(path: Path, node_type: str, **metadata: Any) -> None:
    _write_whole(path / "zarr.json", json.dumps({**metadata, "zarr_format": 3, "node_type": node_type}).encode())


def _write_whole(file: Path, content: Any) -> None:
    """The file is never seen half written, though a command is killed or a cluster runs one unit twice at once."""
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_suffix(f".{uuid.uuid4().hex}.partial")
    unfinished.write_bytes(content)
    unfinished.replace(file)
