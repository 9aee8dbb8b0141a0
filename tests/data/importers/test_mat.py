import struct

import numpy as np
import pytest
import scipy.io

from sagnac.data.importers.reading.formats import open_mat
from sagnac.data.importers.reading.variables import Deferred
from tests.data.files import noise

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]


def read(path):
    """Each variable's values, and the names of those that SciPy did not read."""
    with open_mat(str(path)) as values:
        deferred = {name for name, value in values.items() if isinstance(value, Deferred)}
        return {name: value.unpack() if name in deferred else value for name, value in values.items()}, deferred


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
def test_every_variable_is_what_scipy_reads(tmp_path, options):
    plain = {name + "x" * number: noise(number, (101, 3), name) for number, name in enumerate(TYPES)}
    plain |= {"n" * 63: noise(), "row": noise(shape=(1, 500))}
    others = {"fs": 100.0, "text": "strain" * 99, "iq": noise(dtype=complex), "few": np.arange(3.0)}
    if "format" not in options:
        plain["padded"], others["mask"] = noise(shape=(1, 200, 1, 3)), noise() > 99
    scipy.io.savemat(tmp_path / "a.mat", others | plain, **options)
    ours, deferred = read(tmp_path / "a.mat")
    theirs = scipy.io.loadmat(tmp_path / "a.mat", simplify_cells=True)
    assert ours.keys() == (plain | others).keys() and deferred == (set() if "format" in options else set(plain))
    for name, values in ours.items():
        np.testing.assert_array_equal(values, theirs[name], strict=True)


def test_big_endian_doubles_that_matlab_stored_as_small_integers_keep_their_values(tmp_path):
    samples = noise(shape=(200, 4))
    body = struct.pack(">8I2H4s2I", 6, 8, 6, 0, 5, 8, 200, 4, 4, 1, b"data", 4, 1600)
    body += samples.astype(">u2").tobytes("F")
    (tmp_path / "a.mat").write_bytes(b"MATLAB 5.0".ljust(124) + b"\1\0MI" + struct.pack(">2I", 14, len(body)) + body)
    ours, deferred = read(tmp_path / "a.mat")
    np.testing.assert_array_equal(ours["data"], scipy.io.loadmat(tmp_path / "a.mat")["data"], strict=True)
    assert deferred == {"data"} and np.array_equal(ours["data"], samples)
