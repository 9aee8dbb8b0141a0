"""Step 2, read: what each file holds or why it is bad, and then its samples."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import h5py
import numpy as np

from sagnac.data.importers.inputs import ImportOptions, Source
from sagnac.data.importers.reading import formats, vendor
from sagnac.data.importers.reading.record import MAX_CHANNELS, SLAB_BYTES, BadFile, DamagedFile, Record, is_same
from sagnac.data.importers.reading.variables import Deferred, channels_by_time, find_records
from sagnac.jobs import run_units

_MOST_SURPLUS = 0.01
_MOST_LAG_S = 0.01
_FILTER_REACH = 10
"""Samples of the slower rate on each side of `resample_poly`'s filter."""
_FILES_A_UNIT = 64

_SIGNATURES = {b"\x93NUMPY": "NPY", b"PK\x03\x04": "NPZ", b"\x89HDF": "HDF5", b"MATLAB 7.3": "HDF5", b"MATLAB 5": "MAT"}
_ONE_LARGE_SLAB_AT_A_TIME = threading.Lock()


class Part(NamedTuple):
    """A record, with the Sagnac signal that goes with it: a channel of `loop`, which may be the record itself."""

    source: Source
    record: Record
    loop: Record | None = None
    loop_channel: int = 0
    loop_ratio: tuple[int, int] = (1, 1)
    """So many samples of the record last as long as so many of `loop`."""

    @property
    def holds_loop(self) -> bool:
        return self.loop is not None and (self.loop.path, self.loop.variable) == (
            self.record.path,
            self.record.variable,
        )

    @property
    def n_channels(self) -> int:
        """φ-OTDR channels."""
        return self.record.n_channels - self.holds_loop

    def file_channels(self, first: int, count: int) -> slice | np.ndarray:
        """Where some φ-OTDR channels are in the record."""
        if not self.holds_loop:
            return slice(first, first + count)
        channels = np.arange(first, first + count)
        return channels + (channels >= self.loop_channel)

    @property
    def loop_dtype(self) -> str | None:
        return np.result_type(self.loop.dtype, np.float32).name if self.loop else None

    def stating(self, **metadata: Any) -> "Part":
        record = self.record._replace(**metadata)
        return self._replace(record=record, loop=record if self.holds_loop else self.loop)

    def read_loop(self, start: int, stop: int) -> np.ndarray:
        """The Sagnac signal (1, time) at samples `start` to `stop` of the record."""
        assert self.loop is not None
        channel, (up, down) = slice(self.loop_channel, self.loop_channel + 1), self.loop_ratio
        if up == down:
            return read(self.loop, channel, start, stop)
        from scipy.signal import resample_poly  # slow to import, and seldom needed

        # Whole periods of the two rates, beyond the filter's reach, give the samples of resampling it all at once.
        margin = -(-_FILTER_REACH // min(up, down))
        first, last = max(0, start // up - margin), -(-stop // up) + margin
        samples = read(self.loop, channel, first * down, min(last * down, self.loop.n_samples))
        resampled = resample_poly(samples.astype(float), up, down, axis=1, padtype="edge")
        return resampled[:, start - first * up : stop - first * up].astype(self.loop_dtype)


def with_loop(part: Part, loop: Record, channel: int | None, rates_hz: tuple[float | None, float | None]) -> Part:
    """`part` with a `channel` of `loop`. `rates_hz` are those to assume for the two, where their files state none."""
    part, record = part._replace(loop=loop, loop_channel=channel or 0), part.record
    if channel is None and loop.n_channels > 1:
        raise BadFile(f"its Sagnac signal has {loop.n_channels} channels; choose one with --sagnac-channel")
    if part.loop_channel >= loop.n_channels or part.n_channels == 0:
        raise BadFile(f"it has {loop.n_channels} channels, too few for Sagnac channel {channel} (they count from 0)")
    if part.holds_loop:
        return part
    if record.start_ns and loop.start_ns and (lag_s := abs(record.start_ns - loop.start_ns) / 1e9) > _MOST_LAG_S:
        raise BadFile(f"it and its Sagnac signal start {lag_s:g} s apart; check that they belong together")
    rate_hz, loop_rate_hz = record.sample_rate_hz or rates_hz[0], rates_hz[1] or loop.sample_rate_hz
    exact = rate_hz / loop_rate_hz if rate_hz and loop_rate_hz else 1
    ratio = Fraction(exact).limit_denominator(10_000)
    surplus = math.ceil(loop.n_samples * ratio) - record.n_samples
    if not 0 <= surplus <= _MOST_SURPLUS * record.n_samples or abs(ratio / exact - 1) * record.n_samples > 0.5:
        raise BadFile(
            f"it has {record.n_samples:,} samples and its Sagnac signal {loop.n_samples:,}, which is not the same "
            "time; if their rates differ, give --sample-rate and --sagnac-rate"
        )
    return part._replace(loop_ratio=ratio.as_integer_ratio())


Probed = Mapping[Source, list[Part] | str]
"""The parts of each good file, and the cause for each bad one."""


def probe_files(sources: list[Source], options: ImportOptions) -> Probed:
    """Deferred records are not unpacked: `find_damage` or reading them does that."""
    examine = partial(_probe, options)
    first = _each(examine, sources[:1], threads=1)
    # Reading headers alone is work for the interpreter, where a second thread only gets in the way.
    rest = _each(examine, sources[1:], threads=1 if _is_deferred(first[0]) else 2)
    return dict(zip(sources, first + rest, strict=True))


def find_damage(probed: Probed, sources: Iterable[Source]) -> dict[Source, str]:
    """The cause for each of `sources` that probed well and cannot be unpacked."""
    records = {source: found[0].record for source in sources if _is_deferred(found := probed[source])}
    causes = _each(check, list(records.values()), threads=2)
    return {source: cause for source, cause in zip(records, causes, strict=True) if cause is not None}


def _is_deferred(found: Any) -> TypeGuard[list[Part]]:
    return not isinstance(found, str) and found[0].record.is_deferred


def _each(examine: Callable[[Any], Any], files: list[Any], threads: int) -> list[Any]:
    """What `examine` gives for each file, or the cause if it is bad."""
    size = max(1, min(_FILES_A_UNIT, len(files) // 16))
    units = [files[start : start + size] for start in range(0, len(files), size)]
    found = run_units(partial(_examine_some, examine), units, "Checking files", threads=threads)
    return [result for unit in found for result in unit]


def _examine_some(examine: Callable[[Any], Any], files: list[Any]) -> list[Any]:
    results = []
    for file in files:
        try:
            results.append(examine(file))
        except BadFile as cause:
            results.append(str(cause))
    return results


def _probe(options: ImportOptions, source: Source) -> list[Part]:
    records, loop = probe(source.path, options)
    if source.sample_rate_hz is not None:
        if not is_same(records[0].sample_rate_hz or source.sample_rate_hz, source.sample_rate_hz):
            raise BadFile(f"it states {records[0].sample_rate_hz:g} Hz, and its row {source.sample_rate_hz:g} Hz")
        records = [record._replace(sample_rate_hz=source.sample_rate_hz) for record in records]
    channel = options.sagnac_channel if source.sagnac_channel is None else source.sagnac_channel
    if source.sagnac_path is not None:
        loop = _probe_loop(source.sagnac_path, options)
    if loop is None and channel is None:
        return [Part(source, record) for record in records]
    if loop is not None and len(records) > 1:
        raise BadFile("its clock has gaps, so a Sagnac file cannot be matched to it; save each stretch apart")
    rates_hz = (options.sample_rate_hz, options.sagnac_rate_hz)
    return [with_loop(Part(source, record), loop or record, channel, rates_hz) for record in records]


def _probe_loop(path: str, options: ImportOptions) -> Record:
    try:
        records, loop = probe(path, options.model_copy(update={"variable": None, "time_axis": None}))
        check(records[0])
    except BadFile as cause:
        raise BadFile(f"its Sagnac file {path} is bad: {cause}") from None
    return loop or records[0]


def probe(path: str, options: ImportOptions) -> tuple[list[Record], Record | None]:
    """The records in a file, and its Sagnac variable if it has one. Raises `BadFile` with the cause."""
    with _causes():
        records, loop = _records(path, options)
        if not records:
            raise BadFile("it holds no samples")
        if (channels := max(record.n_channels for record in records)) > MAX_CHANNELS:
            raise BadFile(f"it has {channels:,} channels, and the limit is {MAX_CHANNELS:,}; check --time-axis")
        if records[0].format not in ("NPY", *formats.READ_WHOLE) and not records[0].is_read_whole:
            _unpack_compressed(path)
    return records, loop


def _records(path: str, options: ImportOptions) -> tuple[list[Record], Record | None]:
    format = _format_of(path)
    names_an_array = options.variable is not None and not options.variable.isdecimal()
    if format == "HDF5" and not path.casefold().endswith(".mat") and not names_an_array:
        if vendor.is_dasdae(path):
            return vendor.probe_dasdae(path), None
        format = (vendor.is_installed() and vendor.detect(path, is_hdf5=True)) or format
    if format not in formats.OPENERS:
        return [vendor.probe(path, format, options.variable)], None
    template = Record(path, format, "", 0, 0, 0, "", is_read_whole=format in formats.READ_WHOLE)
    with formats.OPENERS[format](path) as values:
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
        with _causes(), formats.OPENERS[record.format](record.path) as values:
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
    if record.format not in formats.OPENERS:
        return vendor.read(record, start, stop)
    with formats.OPENERS[record.format](record.path) as values:
        samples = channels_by_time(values[record.variable], record, start, stop)
        return samples.copy(order="K") if record.format == "NPY" else samples


def release_memory() -> None:
    _slab.cache_clear()
