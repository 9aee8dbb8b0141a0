"""NPY, NPZ, MAT and plain HDF5 files, each opened as named values. None of these readers unpickles."""

import io
import math
import os
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np
import scipy.io
from isal import igzip_lib

from sagnac.data.importers.reading.record import BadFile, check_loadable
from sagnac.data.importers.reading.variables import Deferred, Values

_FILE_HEADER = 128
_TAG = 8
_HEAD = 256
"""The bytes of a variable that hold its name, shape and type."""
_MATRIX, _COMPRESSED = 14, 15
_NUMERIC_CLASSES = range(6, 16)
_CLASS_WITH_COMPLEX_AND_LOGICAL_FLAGS = 0x0AFF
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_MAX_TEXT_LENGTH = 1000


class _Variable(NamedTuple):
    """Where a variable lies in its file, and the start of it unpacked."""

    file: BinaryIO
    start: int
    size: int
    is_compressed: bool
    unpacked_size: int
    head: bytes

    def unpack(self) -> bytes:
        self.file.seek(self.start)
        content = self.file.read(self.size)
        if not self.is_compressed:
            return content
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
        content = inflater.decompress(content, self.unpacked_size + _TAG)
        if not inflater.eof:
            raise EOFError("a variable does not end where it should")
        return content


@contextmanager
def open_mat(path: str) -> Iterator[Values]:
    with open(path, "rb") as file:  # noqa: PTH123
        header, size = file.read(_FILE_HEADER), os.fstat(file.fileno()).st_size
        check_loadable(size)
        if (order := {b"IM": "<", b"MI": ">"}.get(header[_FILE_HEADER - 2 :])) is None:  # version 4
            yield _loaded(header + file.read())
            return
        arrays: dict[str, Any] = {}
        others = []
        for variable in _variables(file, size, order):
            if found := _plain_array(variable, order):
                arrays |= found
            else:
                others.append(variable.unpack())
        yield arrays | _loaded(b"".join([header, *others])) if others else arrays


def _variables(file: BinaryIO, file_size: int, order: str) -> Iterator[_Variable]:
    """Each variable's size is checked against the limit before it is unpacked."""
    end = total = _FILE_HEADER
    while (start := end) < file_size:
        file.seek(start)
        head = file.read(4 * _HEAD)
        kind, size = struct.unpack_from(f"{order}II", head)
        if (end := start + _TAG + size) > file_size:
            raise EOFError(f"it has {file_size:,} of at least {end:,} bytes")
        if kind == _COMPRESSED:
            start += _TAG
            head = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB).decompress(head[_TAG : _TAG + size], _HEAD)
        unpacked_size = _TAG + struct.unpack_from(f"{order}4xI", head)[0]
        check_loadable(total := total + unpacked_size)
        yield _Variable(file, start, end - start, kind == _COMPRESSED, unpacked_size, head[:_HEAD])


def _plain_array(variable: _Variable, order: str) -> dict[str, Deferred]:
    """The variable under its name, if it is an array of real numbers that reaches beyond its head."""
    head = variable.head
    if variable.unpacked_size <= _HEAD or len(head) < _HEAD:
        return {}
    kind, flags = struct.unpack_from(f"{order}I12xI", head)
    if kind != _MATRIX or flags & _CLASS_WITH_COMPLEX_AND_LOGICAL_FLAGS not in _NUMERIC_CLASSES:
        return {}
    try:
        (_, dims), (_, name), (number_type, numbers) = _elements(head, order, 3 * _TAG, 3)
        dtype = np.dtype(order + _NUMBER_TYPES[number_type])
    except (struct.error, KeyError):
        return {}
    shape = tuple(size for size in np.frombuffer(head[dims], f"{order}u4").tolist() if size != 1)
    is_whole = numbers.stop - numbers.start == math.prod(shape) * dtype.itemsize
    if not (is_whole and head[name][:1].isalpha()):
        return {}
    return {head[name].decode("latin1"): Deferred(shape, dtype, partial(_numbers, variable, shape, dtype, numbers))}


def _elements(head: bytes, order: str, start: int, count: int) -> Iterator[tuple[int, slice]]:
    """The type and the bytes of consecutive elements. One of up to four bytes lies within its tag."""
    for _ in range(count):
        kind, size = struct.unpack_from(f"{order}II", head, start)
        if small_size := kind >> 16:
            yield kind & 0xFFFF, slice(start + 4, start + 4 + small_size)
            start += _TAG
        else:
            yield kind, slice(start + _TAG, start + _TAG + size)
            start += _TAG + size + -size % _TAG


def _numbers(variable: _Variable, shape: tuple[int, ...], dtype: np.dtype, place: slice) -> np.ndarray:
    return np.frombuffer(variable.unpack(), dtype, math.prod(shape), place.start).reshape(shape, order="F")


def _loaded(content: bytes) -> dict[str, Any]:
    variables = scipy.io.loadmat(io.BytesIO(content), simplify_cells=True)
    return _flattened({name: value for name, value in variables.items() if not name.startswith("__")})


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            values |= _flattened(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray | str | int | float):
            values[prefix + name] = value
    return values


@contextmanager
def _open_npy(path: str) -> Iterator[Values]:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" in str(error):
            raise BadFile("it holds pickled objects, which are never loaded; save an array of numbers") from None
        raise
    yield {"": array}


@contextmanager
def _open_npz(path: str) -> Iterator[Values]:
    def unpack(name: str) -> np.ndarray:
        with archive.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    values: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        check_loadable(sum(member.file_size for member in archive.infolist()))
        for name in filter(lambda name: name.endswith(".npy"), archive.namelist()):
            with archive.open(name) as member:
                is_old = np.lib.format.read_magic(member) == (1, 0)
                read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
                shape, _, dtype = read_header(member)
            if not dtype.hasobject:
                check_loadable(math.prod(shape) * dtype.itemsize)
                can_wait = dtype.kind in "iuf" and math.prod(shape) > 1
                array = Deferred(shape, dtype, partial(unpack, name)) if can_wait else unpack(name)
                values[name.removesuffix(".npy")] = array
        yield values


class _MatlabArray:
    """A v7.3 variable with the axes that MATLAB shows, which HDF5 stores in reverse."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape[::-1], dataset.dtype

    def __getitem__(self, index: tuple[int | slice, ...]) -> np.ndarray:
        return self._dataset[index[::-1]].T


@contextmanager
def _open_hdf5(path: str) -> Iterator[Values]:
    values: dict[str, Any] = {}

    def add(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None and not name.startswith("#"):
            values[name] = _value(node, is_matlab=path.casefold().endswith(".mat") or "MATLAB_class" in node.attrs)
        values.update({f"{name}/{key}".lstrip("/"): value for key, value in attributes(node).items()})

    with h5py.File(path, "r") as file:
        add("", file)
        file.visititems(add)
        yield values


def _value(dataset: h5py.Dataset, *, is_matlab: bool) -> Any:
    if dataset.attrs.get("MATLAB_class") == b"char":
        return "".join(map(chr, dataset[()].ravel())) if dataset.size <= _MAX_TEXT_LENGTH else ""
    if dataset.attrs.get("MATLAB_empty"):
        return ""
    if dataset.size == 1:
        return dataset[()]
    if dataset.size and not dataset.is_virtual and not dataset.id.get_storage_size():
        return ""  # declared, and never written
    return _MatlabArray(dataset) if is_matlab else dataset


def attributes(node: Any) -> dict[str, Any]:
    """The numbers and text among the attributes of an HDF5 group or dataset."""
    found = {}
    for key in node.attrs:
        try:
            value = node.attrs[key]
        except (OSError, TypeError):  # PyTables writes booleans in a type that h5py cannot read
            continue
        if not isinstance(value, h5py.Empty) and np.size(value) == 1:
            found[key] = value
    return found


OPENERS: dict[str, Callable[[str], AbstractContextManager[Values]]] = {
    "NPY": _open_npy,
    "NPZ": _open_npz,
    "MAT": open_mat,
    "HDF5": _open_hdf5,
}
READ_WHOLE = ("NPZ", "MAT")
