"""Every file format behind two calls: `probe` tells what a file holds, and `read` gives some of its samples."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np

from sagnac.data.importers.formats import arrays, dasdae, vendor
from sagnac.data.importers.formats.record import MAX_CHANNELS, SLAB_BYTES, BadFile, DamagedFile, Record
from sagnac.data.importers.formats.variables import Deferred, channels_by_time, find_records
from sagnac.data.importers.options import ImportOptions

EXTENSIONS = (
    ".mat", ".npy", ".npz", ".h5", ".hdf5", ".hdf", ".he5", ".nc", ".jld2", ".tdms", ".sgy", ".segy", ".das", ".raw",
)  # fmt: skip
_SIGNATURES = {b"\x93NUMPY": "NPY", b"PK\x03\x04": "NPZ", b"\x89HDF": "HDF5", b"MATLAB 7.3": "HDF5", b"MATLAB 5": "MAT"}
_ONE_LARGE_SLAB_AT_A_TIME = threading.Lock()


def probe(path: str, options: ImportOptions) -> tuple[list[Record], Record | None]:
    """The records in a file, and its Sagnac variable if it has one. Raises `BadFile` with the cause."""
    with _causes():
        records, loop = _probe(path, options)
        if not records:
            raise BadFile("it holds no samples")
        if (channels := max(record.n_channels for record in records)) > MAX_CHANNELS:
            raise BadFile(f"it has {channels:,} channels, and the limit is {MAX_CHANNELS:,}; check --time-axis")
        if records[0].format not in ("NPY", *arrays.READ_WHOLE) and not records[0].is_read_whole:
            _unpack_compressed(path)
    return records, loop


def _probe(path: str, options: ImportOptions) -> tuple[list[Record], Record | None]:
    format = _format_of(path)
    names_an_array = options.variable is not None and not options.variable.isdecimal()
    if format == "HDF5" and not path.casefold().endswith(".mat") and not names_an_array:
        if dasdae.is_dasdae(path):
            return dasdae.probe(path), None
        format = (vendor.is_installed() and vendor.detect(path, is_hdf5=True)) or format
    if format not in arrays.OPENERS:
        return [vendor.probe(path, format, options.variable)], None
    template = Record(path, format, "", 0, 0, 0, "", is_read_whole=format in arrays.READ_WHOLE)
    with arrays.OPENERS[format](path) as values:
        record, loop = find_records(template, values, options)
        for name, value in values.items():
            if name != record.variable and isinstance(value, Deferred):
                value.unpack()  # reading the record would not show damage here
    return [record], loop


def _format_of(path: str) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        head = file.read(16)
    if not head:
        raise BadFile("it is empty (0 bytes)")
    if known := next((format for signature, format in _SIGNATURES.items() if head.startswith(signature)), None):
        return known
    suffix = Path(path).suffix.casefold()
    if h5py.is_hdf5(path):
        return "HDF5"
    if head.lstrip().startswith(b"<"):
        raise BadFile("it is a web page, not a recording; download it again")
    if suffix == ".mat":
        return "MAT"
    if suffix in (".npy", ".npz", ".h5", ".hdf5"):
        raise BadFile(f"it is truncated, or not a {suffix} file; fetch or save it again")
    if not vendor.is_installed():
        raise BadFile(f"it is not a MAT, NPY, NPZ or HDF5 file; for interrogators' formats, {vendor.INSTALL}")
    if known := vendor.detect(path, is_hdf5=False):
        return known
    raise BadFile("it is not a MAT, NPY, NPZ or HDF5 file, nor in an interrogator's format that DASCore reads")


def _unpack_compressed(path: str) -> None:
    """Damage inside a compressed HDF5 array shows only when it is unpacked."""

    def unpack(_: str, node: object) -> None:
        if isinstance(node, h5py.Dataset) and node.compression and node.id.get_storage_size():
            node.id.chunk_iter(lambda chunk: unpack_chunk(node, chunk.chunk_offset))

    def unpack_chunk(dataset: h5py.Dataset, corner: tuple[int, ...]) -> None:
        dataset[corner]

    with h5py.File(path, "r") as file:
        file.visititems(unpack)


@contextmanager
def _causes() -> Iterator[None]:
    try:
        yield
    except BadFile:
        raise
    except FileNotFoundError:
        raise BadFile("it is missing") from None
    except (PermissionError, IsADirectoryError) as error:
        raise BadFile(f"it cannot be opened ({error.strerror})") from None
    except Exception as error:  # on damaged bytes, readers raise errors of any kind
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        kind = BadFile if isinstance(error, MemoryError) or getattr(error, "errno", None) else DamagedFile
        raise kind(f"it is truncated or damaged ({detail}); fetch or save it again") from None


def check(record: Record) -> None:
    """Raise `BadFile` for the damage that probing could not see."""
    if record.is_deferred:
        with _causes(), arrays.OPENERS[record.format](record.path) as values:
            values[record.variable].unpack()


def read(record: Record, channels: slice | np.ndarray, start: int, stop: int) -> np.ndarray:
    """Samples `start` to `stop` of some channels, as (channel, time)."""
    size = record.slab_samples
    is_large = record.n_channels * record.n_samples > SLAB_BYTES // 8
    pieces = []
    for first in range(start - start % size, stop, size):
        with _causes(), _ONE_LARGE_SLAB_AT_A_TIME if is_large else nullcontext():
            slab = _slab(record, first, Path(record.path).stat().st_mtime_ns)
        pieces.append(slab[channels, max(start - first, 0) : stop - first])
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)


@lru_cache(maxsize=3)
def _slab(record: Record, start: int, modified_ns: int) -> np.ndarray:
    """Every channel over a stretch of time, kept so that the segments in it cost one read between them."""
    stop = min(start + record.slab_samples, record.n_samples)
    if record.format not in arrays.OPENERS:
        return vendor.read(record, start, stop)
    with arrays.OPENERS[record.format](record.path) as values:
        samples = channels_by_time(values[record.variable], record, start, stop)
        return samples.copy(order="K") if record.format == "NPY" else samples


def release_memory() -> None:
    _slab.cache_clear()
