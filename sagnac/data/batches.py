"""Reading a dataset a batch at a time, and fingerprinting its content."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import xarray as xr
import xxhash

from sagnac.jobs import run_units

BATCH_BYTES = 32 << 20
T = TypeVar("T")


def batch_slices(dataset: xr.Dataset, batch_bytes: int = BATCH_BYTES) -> list[slice]:
    """Consecutive ranges of segments of about `batch_bytes` each, in whole chunks where they fit."""
    otdr = dataset["otdr"]
    count = otdr.sizes["segment"]
    size = max(1, batch_bytes * count // otdr.nbytes)
    chunk = otdr.encoding.get("chunks", (1,))[0]
    if size > chunk:
        size -= size % chunk
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def read_batch(dataset: xr.Dataset, segments: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The φ-OTDR (segment, channel, time) and Sagnac (segment, time) samples of some segments."""
    sagnac = dataset["sagnac"].variable[segments].values if "sagnac" in dataset else None
    return dataset["otdr"].variable[segments].values, sagnac


def map_batches(dataset: xr.Dataset, work: Callable[[np.ndarray, np.ndarray | None], T]) -> list[T]:
    """`work(otdr, sagnac)` for each batch in turn."""
    return run_units(partial(_on_batch, dataset, work), batch_slices(dataset), "Reading", threads=2)


def _on_batch(dataset: xr.Dataset, work: Callable[[np.ndarray, np.ndarray | None], T], segments: slice) -> T:
    return work(*read_batch(dataset, segments))


def segment_digests(dataset: xr.Dataset) -> list[str]:
    """For each segment, 32 hex digits: 16 from its φ-OTDR samples, then 16 from its Sagnac samples."""
    return [digest for batch in map_batches(dataset, batch_digests) for digest in batch]


def batch_digests(otdr: np.ndarray, sagnac: np.ndarray | None) -> list[str]:
    loops = sagnac if sagnac is not None else np.empty((len(otdr), 0))
    return [
        "".join(xxhash.xxh3_64_hexdigest(part.ravel().data) for part in pair) for pair in zip(otdr, loops, strict=True)
    ]


def fingerprint(dataset: xr.Dataset, digests: list[str] | None = None) -> str:
    """A key that changes with any sample, or with the shape, type, rate or quantity. Labels are not in it."""
    otdr = dataset["otdr"]
    header = (otdr.shape, str(otdr.dtype), otdr.attrs.get("quantity"), dataset.attrs.get("sample_rate_hz"))
    return xxhash.xxh3_128_hexdigest(f"{header}{''.join(digests or segment_digests(dataset))}".encode())
