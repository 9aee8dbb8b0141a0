"""Views of whole datasets, computed once and kept in the user's cache folder.

An entry is a folder with a file for each batch of segments, so no two workers write to one file. Each is a `.npy`
file followed by its checksum. A batch whose file is missing or damaged is computed.
"""

import io
import json
import uuid
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
import xxhash

import sagnac.bench
from sagnac.bench.signals.cache_folder import CacheFolder
from sagnac.bench.signals.rows import Rows
from sagnac.data.batches import batch_slices, read_batch
from sagnac.data.schema import describe, name_of
from sagnac.errors import SagnacError
from sagnac.jobs import run_units, source_digest

if TYPE_CHECKING:
    from sagnac.bench.signals.frontend import FrontEnd

THREADS = 2
"""One batch is read or written while another is computed."""

_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy")
_CHECKSUM_BYTES = 8


def _key(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


# An editable install may keep `bench` outside the package's folder.
CODE_VERSION = _key(source_digest(*sagnac.__path__, *sagnac.bench.__path__), *map(version, _LIBRARIES))


def prepare(
    dataset: xr.Dataset, fingerprint: str, front_end: "FrontEnd", views: Sequence[str], *, samples: int | None = None
) -> dict[str, Rows]:
    """The `views` of every segment, on disk. They are safe from eviction for as long as the result is alive.

    A dataset at another rate than the front end's is resampled, and `samples` then crops each segment.
    """
    import jax

    cache, source, batches = CacheFolder.of_user(), _Source(dataset, front_end, samples), batch_slices(dataset)
    processor = jax.default_backend(), jax.dtypes.canonicalize_dtype(float).name
    common = (fingerprint, samples, batches[0].stop, CODE_VERSION, *processor)
    keys = {view: _key(view, front_end.recipe(view), *common) for view in views}
    entries = {view: cache.entry(key) for view, key in keys.items()}
    with ExitStack() as unless_returned:
        pins = {view: unless_returned.enter_context(cache.pin(key)) for view, key in keys.items()}
        if missing := _unsound([(batch, entries) for batch in batches]):
            with cache.filling({keys[view] for _, lacking in missing for view in lacking}):
                _fill(cache, source, _unsound(missing))  # another process may have filled some while this one waited
        prepared = {view: _open(entry, batches) for view, entry in entries.items()}
        for view, rows in prepared.items():
            weakref.finalize(rows, pins[view].release)
        unless_returned.pop_all()
    return prepared


class _Source:
    """A dataset's segments, as a front end takes them."""

    def __init__(self, dataset: xr.Dataset, front_end: "FrontEnd", samples: int | None) -> None:
        self.dataset, self.front_end, self.samples = dataset, front_end, samples
        self.rate_hz = describe(dataset).sample_rate_hz

    def compute(self, segments: slice, views: Sequence[str]) -> dict[str, np.ndarray]:
        otdr, sagnac = read_batch(self.dataset, segments)
        return self.front_end.compute(self._fit(otdr), None if sagnac is None else self._fit(sagnac), views)

    def _fit(self, x: np.ndarray) -> np.ndarray:
        x = self.front_end.at_own_rate(x, self.rate_hz)
        if self.samples and x.shape[-1] < self.samples:
            raise SagnacError(
                f"{name_of(self.dataset)}: its segments give {x.shape[-1]} samples, and {self.samples} are needed; "
                "import it again with a longer --segment-length"
            )
        return x[..., : self.samples]


_Unit = tuple[slice, Mapping[str, Path]]
"""A batch of segments, and the entry of each view to compute for it."""


def _file(entry: Path, first_segment: int) -> Path:
    return entry / f"{first_segment}.npy"


def _checksum(file: Path) -> xxhash.xxh3_64:
    """It starts from the file's name, so that a sound file in another's place fails too."""
    return xxhash.xxh3_64(f"{file.parent.name}/{file.name}".encode())


def _unsound(units: Sequence[_Unit]) -> list[_Unit]:
    lacking = (
        (batch, {view: entry for view, entry in entries.items() if not _is_sound(_file(entry, batch.start))})
        for batch, entries in units
    )
    return [(batch, entries) for batch, entries in lacking if entries]


def _is_sound(file: Path) -> bool:
    checksum = _checksum(file)
    try:
        with file.open("rb") as stream:
            size = file.stat().st_size - _CHECKSUM_BYTES
            for start in range(0, size, step := 1 << 18):
                checksum.update(stream.read(min(step, size - start)))
            return stream.read() == checksum.digest()
    except OSError:
        return False


def _fill(cache: CacheFolder, source: _Source, units: Sequence[_Unit]) -> None:
    """Compute the views that each batch lacks, in one pass over the data."""
    if not units:
        return
    entries = {view: entry for _, lacking in units for view, entry in lacking.items()}
    first = source.compute(slice(0, 1), list(entries))
    cache.make_room(sum((batch.stop - batch.start) * first[view].nbytes for batch, views in units for view in views))
    for entry in entries.values():
        entry.mkdir(exist_ok=True)
        for abandoned in entry.glob("*.writing"):
            abandoned.unlink(missing_ok=True)
    run_units(partial(_write, source), units, "Preparing", threads=THREADS)


def _write(source: _Source, unit: _Unit) -> None:
    batch, entries = unit
    if not all(entry.is_dir() for entry in entries.values()):
        raise SagnacError(
            f"{next(iter(entries.values())).parent}: a worker cannot see this cache folder; "
            "set SAGNAC_CACHE to a folder that every worker has under the same path"
        )
    for view, values in source.compute(batch, list(entries)).items():
        file, header, values = _file(entries[view], batch.start), io.BytesIO(), np.ascontiguousarray(values)
        np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(values))
        checksum, unfinished = _checksum(file), file.with_suffix(f".{uuid.uuid4().hex}.writing")
        with unfinished.open("wb") as stream:
            for part in (header.getbuffer(), values.data):
                checksum.update(part)
                stream.write(part)
            stream.write(checksum.digest())
        unfinished.replace(file)


def _open(entry: Path, batches: Sequence[slice]) -> Rows:
    first = np.load(_file(entry, 0), mmap_mode="r")
    read = partial(_read, entry, first.offset, first.shape, first.dtype)
    return Rows((batches[-1].stop, *first.shape[1:]), first.dtype, read)


def _read(entry: Path, offset: int, batch_shape: tuple[int, ...], dtype: np.dtype, segments: np.ndarray) -> np.ndarray:
    """NumPy pads a header so that its length, `offset`, is the same for any number of rows."""
    rows, places = np.empty((len(segments), *batch_shape[1:]), dtype), defaultdict(list)
    for row, segment in zip(rows, segments.tolist(), strict=True):
        place = segment % batch_shape[0]
        places[segment - place].append((row, offset + place * row.nbytes))
    # One file is open at a time. Plain reads, since each touched page of a memory map counts as this process's memory.
    for start, wanted in places.items():
        with _file(entry, start).open("rb", buffering=0) as stream:
            for row, place in wanted:
                stream.seek(place)
                if stream.readinto(row.data) != row.nbytes:
                    raise SagnacError(f"{stream.name}: this cache file was cut short while in use; repeat the command")
    return rows
