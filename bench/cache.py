"""Views of whole datasets, computed once and kept in the user's cache folder."""

import json
import os
import shutil
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import xarray as xr
import xxhash

from sagnac.bench.cache_folder import CacheFolder
from sagnac.bench.rows import Rows
from sagnac.data.batches import batch_slices, read_batch
from sagnac.data.schema import describe, name_of
from sagnac.errors import SagnacError
from sagnac.jobs import run_units

if TYPE_CHECKING:
    from sagnac.bench.frontend import FrontEnd

THREADS = 2
"""One batch is read or written while another is computed."""

_SOURCES = ("cache.py", "frontend.py", "preprocess.py", "features/*.py", "align/*.py")


def _code_version() -> str:
    """Changes with the code that computes views, so that nobody has to remember to raise a number."""
    files = [file for pattern in _SOURCES for file in sorted(Path(__file__).parent.glob(pattern))]
    return xxhash.xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files) + jax.__version__.encode())


CODE_VERSION = _code_version()


def prepare(
    dataset: xr.Dataset, fingerprint: str, front_end: "FrontEnd", views: Sequence[str], *, samples: int | None = None
) -> dict[str, Rows]:
    """The `views` of every segment, on disk. They are safe from eviction for as long as the result is alive.

    A dataset at another rate than the front end's is resampled, and `samples` then crops each segment.
    """
    cache, source = CacheFolder.of_user(), _Source(dataset, front_end, samples)
    keys = {view: _key(fingerprint, view, front_end.recipe(view), samples, CODE_VERSION) for view in views}
    with ExitStack() as unless_returned:
        pins = {view: unless_returned.enter_context(cache.pin(key)) for view, key in keys.items()}
        while missing := {view: key for view, key in keys.items() if not cache.entry(key).exists()}:
            with cache.filling(_key(*sorted(missing.values()))) as draft:
                # Another process may have filled some while this one waited.
                if not any(cache.entry(key).exists() for key in missing.values()):
                    _fill(cache, draft, missing, source)
        prepared = {view: Rows.open(cache.entry(key)) for view, key in keys.items()}
        for view, rows in prepared.items():
            weakref.finalize(rows, pins[view].release)
        unless_returned.pop_all()
    return prepared


def _key(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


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


def _fill(cache: CacheFolder, draft: Path, keys: Mapping[str, str], source: _Source) -> None:
    """Compute views in one pass over the data, resuming what `draft` holds. Each takes its name only when whole."""
    files = {view: draft / f"{view}.npy" for view in keys}
    if not ((draft / "done").exists() and all(file.exists() for file in files.values())):
        first = source.compute(slice(0, 1), list(keys))
        count = source.dataset.sizes["segment"]
        shutil.rmtree(draft, ignore_errors=True)
        cache.make_room(count * sum(values.nbytes for values in first.values()))
        draft.mkdir()
        for view, values in first.items():
            np.lib.format.open_memmap(files[view], "w+", values.dtype, (count, *values.shape[1:]))
    units = {f"{part.start}-{part.stop}": part for part in batch_slices(source.dataset)}
    run_units(partial(_write, source, files), units, "Preparing", draft / "done", threads=THREADS)
    for view, key in keys.items():
        files[view].replace(cache.entry(key))
    shutil.rmtree(draft)


def _write(source: _Source, files: Mapping[str, Path], segments: slice) -> None:
    for view, values in source.compute(segments, list(files)).items():
        with files[view].open("r+b") as file:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            file.seek(segments.start * values[0].nbytes, os.SEEK_CUR)
            file.write(np.ascontiguousarray(values).data)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave zeros in a unit recorded as done
