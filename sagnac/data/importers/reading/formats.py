"""NPY, NPZ, MAT, HDF5, WAV and text files, each opened as named values. None of these readers unpickles."""

import io
import math
import struct
import threading
import warnings
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
from isal import igzip_lib

from sagnac.data.importers.inputs import BadFile, ImportOptions
from sagnac.data.importers.reading.matrices import read_matrix
from sagnac.data.importers.reading.record import Record, check_loadable
from sagnac.data.importers.reading.variables import Values, text_of

INSTALL = "install the `vendor` extra: pip install 'sagnac[vendor]'"

_MAX_TEXT_LENGTH = 1000
_MAT_HEADER, _MAT_MATRIX, _MAT_COMPRESSED = 128, 14, 15
_OBJECT = ", only a MATLAB object ({}) that no other program can read; save its samples as a matrix"
_NPY_HEADER = threading.Lock()
"""NumPy parses one with `ast`, which in Python 3.11 may fail if another thread is parsing too."""


def _load_npy(path: str) -> Values:
    try:
        with _NPY_HEADER:
            return {"": np.lib.format.open_memmap(path, mode="r")}
    except ValueError as error:
        if "Python objects" in str(error):
            raise BadFile("it holds pickled objects, which are never loaded; save an array of numbers") from None
        raise


def _load_npz(path: str) -> Values:
    values = {}
    with zipfile.ZipFile(path) as archive:
        check_loadable(sum(member.file_size for member in archive.infolist()))
        for name in filter(lambda name: name.endswith(".npy"), archive.namelist()):
            with _NPY_HEADER, archive.open(name) as member:
                is_old = np.lib.format.read_magic(member) == (1, 0)
                read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
                shape, _, dtype = read_header(member)
                if not dtype.hasobject:
                    check_loadable(math.prod(shape) * dtype.itemsize)
                    member.seek(0)
                    values[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    return values


def _load_mat(path: str) -> Values:
    variables = scipy.io.loadmat(_inflated(Path(path)), simplify_cells=True)
    values = _flattened({name: value for name, value in variables.items() if not name.startswith("__")})
    return values | ({"#object": _OBJECT.format("such as a table")} if "__function_workspace__" in variables else {})


def _inflated(path: Path) -> io.BytesIO:
    """A MAT file without its compression. SciPy would inflate any size, so the limit is held here."""
    check_loadable(size := path.stat().st_size)
    plain = io.BytesIO()
    with path.open("rb") as file:
        plain.write(header := file.read(_MAT_HEADER))
        order = {b"IM": "<", b"MI": ">"}.get(header[-2:])  # version 4 has no such mark, and no compression
        while order and file.tell() + 8 <= size:
            kind, length = struct.unpack(f"{order}II", file.read(8))
            if file.tell() + length > size:
                raise EOFError(f"it has {size:,} of at least {file.tell() + length:,} bytes")
            content = file.read(length)
            if kind == _MAT_COMPRESSED:
                inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
                kind, length = struct.unpack(f"{order}II", inflater.decompress(content, 8))
                check_loadable(plain.tell() + length)
                content = inflater.decompress(b"", length + 8)
                if not inflater.eof and len(content) != length:
                    raise EOFError("a variable does not end where it should")
            if kind == _MAT_MATRIX:
                plain.writelines([struct.pack(f"{order}II", kind, len(content)), content])
            elif length:
                raise ValueError("it holds something other than variables")
        plain.write(b"" if order else file.read())
    plain.seek(0)
    return plain


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            values |= _flattened(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray | str | int | float) and not isinstance(value, scipy.io.matlab.MatlabOpaque):
            values[prefix + name] = value
    return values


def _load_wav(path: str) -> Values:
    from scipy.io import wavfile

    with Path(path).open("rb") as file:
        head, size = file.read(8), file.seek(0, io.SEEK_END)
    # A stream that did not know its length states the greatest.
    if size < (promised := int.from_bytes(head[4:], "big" if head[3:4] == b"X" else "little") + 7) < 2**31 - 2**16:
        raise EOFError(f"it has {size:,} of {promised + 1:,} bytes")
    check_loadable(size)
    warnings.filterwarnings("ignore", category=wavfile.WavFileWarning)  # of the chunks that recorders add
    try:
        rate_hz, samples = wavfile.read(path)
    except ValueError as error:
        if str(error).startswith(("Unknown wave file format", "Unsupported")):
            raise BadFile("its encoding is not plain integers or floats; save it as PCM WAV") from None
        raise
    return {"otdr": samples, "fs": rate_hz, "time_axis": 0, "#signal": "otdr"}


def headerless(path: str, options: ImportOptions) -> tuple[Record, Values]:
    """A file of nothing but samples, whose type and channel count the user gives."""
    if options.dtype is None or options.channel_count is None:
        raise BadFile("it has no header that import knows; if it holds only samples, give --dtype and --channel-count")
    moment = np.dtype(options.dtype).itemsize * options.channel_count
    n_samples, rest = divmod(size := Path(path).stat().st_size, moment)
    if rest:
        raise BadFile(
            f"its {size:,} bytes are no multiple of {moment:,}; check --dtype, --channel-count and its length"
        )
    axis = (options.time_axis or 0) % 2
    shape = (options.channel_count, n_samples) if axis else (n_samples, options.channel_count)
    record = Record(path, "headerless", headerless=(options.dtype, shape))
    if options.time_axis is None and options.channel_count > 1:
        record = record.assuming("a headerless file holds every channel of one moment, then of the next (--time-axis)")
    return record, {"": np.memmap(path, options.dtype, "r", shape=shape), "time_axis": axis, "#signal": ""}


class _MatlabArray:
    """A v7.3 variable with the axes that MATLAB shows, which HDF5 stores in reverse."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape[::-1], dataset.dtype

    def __getitem__(self, index: tuple[int | slice, ...]) -> np.ndarray:
        return self._dataset[index[::-1]].T


def hdf5_values(file: h5py.File) -> dict[str, Any]:
    """Every dataset and attribute. Arrays are lazy."""
    values: dict[str, Any] = {}

    def add(name: str, node: Any) -> None:
        if name.startswith("#"):
            return
        if "MATLAB_object_decode" in node.attrs:
            values["#object"] = _OBJECT.format(text_of(node.attrs.get("MATLAB_class")))
            return
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            values[name] = value_of(node)
        values.update({f"{name}/{key}".lstrip("/"): value for key, value in _attributes(node).items()})

    add("", file)
    file.visititems(add)
    return values


def value_of(dataset: h5py.Dataset) -> Any:
    matlab_class = text_of(dataset.attrs.get("MATLAB_class"))
    if matlab_class == "char":
        return "".join(map(chr, dataset[()].ravel())) if dataset.size <= _MAX_TEXT_LENGTH else ""
    if dataset.attrs.get("MATLAB_empty"):
        return ""
    if dataset.size and not (dataset.is_virtual or dataset.external or dataset.id.get_storage_size()):
        return ""  # declared, and never written
    _load_filters(dataset)
    if dataset.size == 1:
        return dataset[()]
    return _MatlabArray(dataset) if matlab_class or dataset.file.filename.casefold().endswith(".mat") else dataset


def _attributes(node: Any) -> dict[str, Any]:
    """The numbers and text among the attributes of an HDF5 group or dataset, and lists of two."""
    found = {}
    for key in node.attrs:
        try:
            value = node.attrs[key]
        except (OSError, TypeError):  # PyTables writes booleans in a type that h5py does not convert
            attribute = node.attrs.get_id(key)
            if attribute.shape != () or attribute.get_type().get_size() != 1:
                continue
            attribute.read(value := np.zeros((), np.uint8), attribute.get_type())
        if not isinstance(value, h5py.Empty) and np.size(value) == 1:
            found[key] = value
        elif np.size(value) == 2 and np.asarray(value).dtype.kind in "OSU":
            found[key] = ",".join(text_of(item) or "" for item in np.ravel(value))
    return found


def _load_filters(dataset: h5py.Dataset) -> list[tuple[int, str]]:
    """The compression filters of `dataset`. Those that HDF5 lacks come from hdf5plugin, if it is installed."""
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(index) for index in range(settings.get_nfilters())]
    if not all(h5py.h5z.filter_avail(number) for number, *_ in filters):
        with suppress(ImportError):
            import_module("hdf5plugin")
    return [(number, text_of(name) or f"filter {number}") for number, _, _, name in filters]


def check_hdf5(dataset: h5py.Dataset, extent: tuple[int, ...]) -> None:
    """Refuse what HDF5 would read as zeros within `extent`, and unpack what is compressed, so that damage shows."""
    if dataset.is_virtual:
        _check_virtual(dataset)
    if dataset.chunks is None:
        return
    filters = _load_filters(dataset)
    if missing := [name for number, name in filters if not h5py.h5z.filter_avail(number)]:
        raise BadFile(f"it is compressed with {missing[0]}, which needs hdf5plugin; {INSTALL}")
    needed = math.prod(-(-size // step) for size, step in zip(extent, dataset.chunks, strict=True))
    if (written := dataset.id.get_num_chunks()) < needed:
        raise BadFile(
            f"it is unfinished: {needed - written:,} of its {needed:,} chunks were never written; save the rest apart"
        )

    def unpack(chunk: Any) -> None:
        dataset[chunk.chunk_offset]

    if filters:
        dataset.id.chunk_iter(unpack)


def _check_virtual(dataset: h5py.Dataset) -> None:
    own, sources = Path(dataset.file.filename), dataset.virtual_sources()
    for name, variable in dict.fromkeys((source.file_name, source.dset_name) for source in sources):
        places = [own] if name == "." else [own.parent / name, Path(name), own.parent / Path(name).name]
        if (path := next((place for place in places if place.is_file()), None)) is None:
            raise BadFile(f"its samples are virtual, and {name}, which holds some, is missing; put it beside this file")
        with h5py.File(path, "r") as file:
            if not isinstance(part := file.get(variable), h5py.Dataset) or part == dataset:
                raise BadFile(f"its samples are virtual, and {variable}, which holds some, is missing from {name}")
            check_hdf5(part, part.shape)
    if sum(source.vspace.get_select_npoints() for source in sources) < dataset.size:
        raise BadFile("its samples are virtual, and no file holds some of them; import the files that it points to")


LOADERS: dict[str, Callable[[str], Values]] = {
    "NPY": _load_npy,
    "NPZ": _load_npz,
    "MAT": _load_mat,
    "WAV": _load_wav,
    "text": lambda path: read_matrix(Path(path)) | {"#signal": "otdr"},
}


def read_array(array: Any, record: Record, start: int, stop: int) -> np.ndarray:
    """Stored samples `start` to `stop` of `record`, as (channel, time), from an array that may be lazy."""
    start, stop = start + record.first_sample, stop + record.first_sample
    if record.block_rows:
        first, count = record.block_rows
        blocks = np.moveaxis(array[start // count : -(-stop // count)], record.time_axis + 1, 1)
        return blocks[:, first : first + count].reshape(-1, record.n_channels)[start % count :][: stop - start].T
    index: list[int | slice] = [0 if size == 1 else slice(None) for size in array.shape]
    long_axes = [axis for axis, size in enumerate(array.shape) if size != 1]
    index[long_axes[record.time_axis]] = slice(start, stop)
    return np.atleast_2d(np.moveaxis(np.asarray(array[tuple(index)]), record.time_axis, -1))
