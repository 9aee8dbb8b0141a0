"""Step 2, read: what each file holds or why it is bad, and then its samples."""

import errno
import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from sagnac.data.importers import tables
from sagnac.data.importers.inputs import BINARY_EXTENSIONS, TEXT_EXTENSIONS, BadFile, ImportOptions, Source
from sagnac.data.importers.reading import formats, variables, vendor
from sagnac.data.importers.reading import record as limits
from sagnac.data.importers.reading.record import MAX_CHANNELS, DamagedFile, Record, is_same
from sagnac.jobs import run_units

_MOST_SURPLUS = 0.01
_MOST_LAG_S = 0.01
_FILTER_REACH = 10
"""Samples of the slower rate on each side of `resample_poly`'s filter."""
_FILES_A_UNIT = 64
_SIGNATURES = {
    b"\x93NUMPY": "NPY", b"PK\x03\x04": "NPZ", b"\x89HDF": "HDF5", b"MATLAB 7.3": "HDF5", b"MATLAB 5": "MAT",
    b"RIFF": "WAV", b"RIFX": "WAV", b"RF64": "WAV", b"TDSm": "TDMS",
}  # fmt: skip
_IMPOSTORS = {
    b"<": "it is a web page, not a recording; download it again",
    b"version https://git-lfs": "it is a Git LFS pointer, not a recording; fetch it with `git lfs pull`",
    b"# Created by Octave": "it is in Octave's text format; save it with `save -v7`",
    b"CDF\x01": "it is netCDF 3; save it as netCDF 4",
    b"CDF\x02": "it is netCDF 3; save it as netCDF 4",
}
_BY_EXTENSION = {".mat": "MAT", ".sgy": "SEG-Y", ".segy": "SEG-Y", ".das": "SENTEK", ".raw": "SINTELA_BINARY"}
_LOADERS = formats.LOADERS | vendor.LOADERS
_READ_IN_SLABS = ("NPY", "HDF5", "headerless")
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
        record, loop = self.record, self.loop
        return loop is not None and (loop.path, loop.variable) == (record.path, record.variable)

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
        # The filter's phases differ a little in gain, which would turn an offset into a tone.
        signal, gain = resample_poly(np.vstack([samples, np.ones(samples.shape)]), up, down, axis=1, padtype="edge")
        resampled = (signal / gain)[None]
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


def probe_files(sources: list[Source], options: ImportOptions) -> Mapping[Source, list[Part] | str]:
    """The parts of each good file, and the cause for each bad one. Whatever is compressed is unpacked to check it."""
    size = max(1, min(_FILES_A_UNIT, len(sources) // 16))
    units = [sources[start : start + size] for start in range(0, len(sources), size)]
    found = run_units(partial(_probe_some, options), units, "Checking files", threads=2)
    return dict(zip(sources, (result for unit in found for result in unit), strict=True))


def _probe_some(options: ImportOptions, sources: list[Source]) -> list[list[Part] | str]:
    results: list[list[Part] | str] = []
    for source in sources:
        try:
            results.append(_parts(options, source))
        except BadFile as cause:
            results.append(str(cause))
    return results


def _parts(options: ImportOptions, source: Source) -> list[Part]:
    if source.sample_rate_hz is not None:
        options = options.model_copy(update={"sample_rate_hz": source.sample_rate_hz})
    records, loop = _probe(source.path, options)
    if source.sample_rate_hz is not None:
        if not is_same(records[0].sample_rate_hz or source.sample_rate_hz, source.sample_rate_hz):
            raise BadFile(f"it states {records[0].sample_rate_hz:g} Hz, and its row {source.sample_rate_hz:g} Hz")
        records = [record._replace(sample_rate_hz=source.sample_rate_hz) for record in records]
    if source.start_ns is not None:
        if len(records) > 1 and records[0].start_ns is None:
            raise BadFile("its times have gaps and no start, so --name-time cannot place it; save each stretch apart")
        tick_ns = 0 if "%f" in (pattern := options.name_time or "") else 10**9 * (1 if "%S" in pattern else 60)
        shift_ns = source.start_ns - (records[0].start_ns or 0)
        records = [record._replace(start_ns=(record.start_ns or 0) + shift_ns, tick_ns=tick_ns) for record in records]
    channel = options.sagnac_channel if source.sagnac_channel is None else source.sagnac_channel
    if source.sagnac_path is not None:
        loop = _probe_loop(source.sagnac_path, options)
    if loop is None and channel is None:
        return [Part(source, record) for record in records]
    if loop is not None and len(records) > 1:
        raise BadFile("its clock has gaps, so a Sagnac signal cannot be matched to it; save each stretch apart")
    rates_hz = (options.sample_rate_hz, options.sagnac_rate_hz)
    return [with_loop(Part(source, record), loop or record, channel, rates_hz) for record in records]


def _probe_loop(path: str, options: ImportOptions) -> Record:
    own = {"variable": None, "time_axis": None, "sample_rate_hz": options.sagnac_rate_hz, "channel_count": 1}
    try:
        records, loop = _probe(path, options.model_copy(update=own))
        if len(records) > 1:
            raise BadFile("its clock has gaps; save each stretch apart")
    except BadFile as cause:
        raise BadFile(f"its Sagnac file {path} is bad: {cause}") from None
    return loop or records[0]


def _probe(path: str, options: ImportOptions) -> tuple[list[Record], Record | None]:
    """The records in a file, and its Sagnac variable if it has one."""
    with _causes():
        template = Record(path, _format_of(path, options))
        if template.format == "HDF5":
            records, loop = _probe_hdf5(template, options)
        elif template.format == "headerless":
            records, loop = variables.find_records(*formats.headerless(path, options), options)
        else:
            if template.format in ("WAV", *vendor.LOADERS):
                options = options.model_copy(update={"time_axis": None})
            records, loop = variables.find_records(template, _LOADERS[template.format](path), options)
    if not records:
        raise BadFile("it holds no samples")
    if (channels := max(record.n_channels for record in records)) > MAX_CHANNELS:
        raise BadFile(f"it has {channels:,} channels, and the limit is {MAX_CHANNELS:,}; check --time-axis")
    return records, loop


def _probe_hdf5(template: Record, options: ImportOptions) -> tuple[list[Record], Record | None]:
    with h5py.File(template.path, "r") as file:
        values, loop = formats.hdf5_values(file), None
        if (records := vendor.find_records(template, file, values, options)) is None:
            records, loop = variables.find_records(template, values, options)
        for record in {record.variable: record for record in (*records, loop) if record}.values():
            dataset = file[record.variable]
            # An unfinished take is whole as far as its last time stamp.
            ends_early = limits.ENDS_EARLY in record.notes and record.time_axis == 0
            length = record.first_sample + record.n_samples if ends_early else len(dataset)
            formats.check_hdf5(dataset, (length, *dataset.shape[1:]))
    return records, loop


def _format_of(path: str, options: ImportOptions) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        head = file.read(32)
    if not head:
        raise BadFile("it is empty (0 bytes)")
    suffix = Path(path).suffix.casefold()
    if suffix == ".jld2":
        return "DASVADER" if vendor.is_dasvader(path) else "HDF5"
    if known := next((format for signature, format in _SIGNATURES.items() if head.startswith(signature)), None):
        return known
    if options.dtype is not None and suffix in BINARY_EXTENSIONS:
        return "headerless"
    if h5py.is_hdf5(path):
        return "HDF5"
    if cause := next((cause for start, cause in _IMPOSTORS.items() if head.lstrip().startswith(start)), None):
        raise BadFile(cause)
    if suffix in (".npy", ".npz", ".h5", ".hdf5", ".wav", ".tdms"):
        raise BadFile(f"it is truncated, or not a {suffix} file; fetch or save it again")
    if suffix in set(TEXT_EXTENSIONS).difference(BINARY_EXTENSIONS) or (
        b"\0" not in head and tables.kind_of(Path(path)) == "matrix"
    ):
        return "text"
    return _BY_EXTENSION.get(suffix, "headerless")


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
    except MemoryError:
        raise BadFile("it does not fit in memory; save it as HDF5 or NPY, which are read in parts") from None
    except Exception as error:  # on damaged bytes, readers raise errors of any kind
        detail, number = " ".join(str(error).split())[:160] or type(error).__name__, getattr(error, "errno", None)
        if number == errno.EAGAIN or "already open" in str(error):
            raise BadFile("another program has it open for writing; close it there, or wait until it is done") from None
        if "plugin" in str(error) or "not registered" in str(error):
            raise BadFile(f"its compression needs hdf5plugin; {formats.INSTALL}") from None
        if number not in (None, errno.EINVAL) or isinstance(error, NotImplementedError):
            raise BadFile(f"it cannot be read ({detail})") from None
        raise DamagedFile(f"it is truncated or damaged ({detail}); fetch or save it again") from None


def read(record: Record, channels: slice | np.ndarray, start: int, stop: int) -> np.ndarray:
    """Samples `start` to `stop` of some channels, as (channel, time)."""
    size, count = record.n_samples, len(np.arange(record.n_channels)[channels])
    if not count:
        return np.empty((0, stop - start), record.dtype)
    if record.format in _READ_IN_SLABS:
        size = max(1, limits.SLAB_BYTES // (record.n_channels * np.dtype(record.dtype).itemsize))
        # A slab is of no use to a read that is nearly as large, nor to a look at one moment.
        if (count + 1 >= record.n_channels and 2 * (stop - start) >= size) or stop - start == 1:
            with _causes():
                return _slab.__wrapped__(record, start, stop, 0)[channels]
    is_large = record.n_channels * record.n_samples > limits.SLAB_BYTES // 8
    pieces = []
    for first in range(start - start % size, stop, size):
        with _causes(), _ONE_LARGE_SLAB_AT_A_TIME if is_large else nullcontext():
            slab = _slab(record, first, min(first + size, record.n_samples), Path(record.path).stat().st_mtime_ns)
        pieces.append(slab[channels, max(start - first, 0) : stop - first])
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)


@lru_cache(maxsize=3)
def _slab(record: Record, start: int, stop: int, modified_ns: int) -> np.ndarray:
    """Every channel over a stretch of time, kept so that the segments in it cost one read between them."""
    if record.format == "HDF5":
        with h5py.File(record.path, "r") as file:
            array = formats.value_of(dataset := file[record.variable])
            return record.samples_of(formats.read_array(dataset if record.block_rows else array, record, start, stop))
    if record.headerless:
        array = np.memmap(record.path, record.headerless[0], "r", shape=record.headerless[1])
    else:
        load = _last_array.__wrapped__ if record.format in _READ_IN_SLABS else _last_array  # a map is cheap to make
        array = load(record.path, record.format, record.variable, modified_ns)
    stored = formats.read_array(array, record, start, stop)
    return record.samples_of(stored.copy(order="K") if record.format in _READ_IN_SLABS else stored)


@lru_cache(maxsize=2)
def _last_array(path: str, format: str, variable: str, modified_ns: int) -> np.ndarray:
    """Kept, since a file with gaps holds many records."""
    return _LOADERS[format](path)[variable]


def release_memory() -> None:
    _slab.cache_clear()
    _last_array.cache_clear()
