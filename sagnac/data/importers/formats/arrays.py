"""NPY, NPZ, MAT and plain HDF5 files, each opened as named values. None of these readers unpickles."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import h5py
import numpy as np

from sagnac.data.importers.formats.mat import open_mat
from sagnac.data.importers.formats.record import BadFile, check_loadable
from sagnac.data.importers.formats.variables import Deferred, Values

_MAX_TEXT_LENGTH = 1000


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
