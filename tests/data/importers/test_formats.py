import pickle
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest

from sagnac import SagnacError, import_data
from sagnac.data.importers.reading import record, vendor
from tests.data.files import NOON, column, noise, ramp, save, save_mat_v73

WRITERS = {
    **dict.fromkeys((".npy", ".NPY", ".npz", ".mat", ".MAT", ".h5", ".HDF5"), save),
    ".v73.mat": lambda path, array: save_mat_v73(path, data=array),
}
VENDOR_FILES = [
    "decimated_optodas.hdf5", "febus_2.h5", "gdr_1.h5", "iDAS005_hdf5_example.626.h5", "sample_tdms_file_v4713.tdms",
    "terra15_v5_test_file.hdf5",
]  # fmt: skip


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_samples_either_way_round(tmp_path, suffix):
    samples = noise()
    WRITERS[suffix](tmp_path / "dig" / f"a{suffix}", samples)
    WRITERS[suffix](tmp_path / "dig" / f"b{suffix}", samples.T)
    otdr = import_data(tmp_path)["otdr"]
    assert otdr.dtype == np.uint16 and np.array_equal(otdr, [samples.T] * 2)


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".v73.mat"])
def test_a_square_array_needs_the_axis_as_its_author_sees_it(tmp_path, suffix):
    path = WRITERS[suffix](tmp_path / f"a{suffix}", samples := noise(shape=(70, 70)))
    with pytest.raises(SagnacError, match="--time-axis"):
        import_data(path)
    assert np.array_equal(import_data(path, time_axis=0)["otdr"][0], samples.T)


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
def test_several_arrays_need_a_variable(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", raw=noise(1), clean=noise(2), t=np.arange(200))
    with pytest.raises(SagnacError, match=r"(raw, clean|clean, raw).*--variable"):
        import_data(path)
    assert np.array_equal(import_data(path, variable="clean")["otdr"][0], noise(2).T)


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "a.h5", "v73.mat", "struct.mat", "attributes.h5"])
def test_rate_and_quantity_come_from_the_file(tmp_path, name):
    path, values = tmp_path / name, {"data": noise(), "Fs": 100.0, "quantity": "Strain rate"}
    if name == "attributes.h5":
        with h5py.File(path, "w") as file:
            file["raw/data"] = values.pop("data")
            file["raw/data"].attrs.update(values)
    else:
        {"v73.mat": save_mat_v73}.get(name, save)(path, **({"take": values} if name == "struct.mat" else values))
    dataset = import_data(path)
    assert (dataset.sample_rate_hz, dataset["otdr"].quantity) == (100, "strain_rate")
    assert np.array_equal(dataset["otdr"], [noise()[:100].T, noise()[100:].T])


def test_files_of_several_types_share_one_that_holds_them_all(tmp_path):
    arrays = [noise(1, dtype=">u2"), -noise(2, dtype="int16"), noise(3, dtype="float32")]
    for number, array in enumerate(arrays):
        save(tmp_path / "dig" / f"{number}.npy", array)
    assert np.array_equal(import_data(tmp_path)["otdr"], [array.T for array in arrays])
    save(tmp_path / "dig" / "huge.npy", np.full((200, 3), 2**53 + 1))
    with pytest.raises(SagnacError, match=r"huge\.npy: its integers would be rounded"):
        import_data(tmp_path)


def test_nothing_is_unpickled(tmp_path):
    trap, folder = Trap(tmp_path / "sprung"), tmp_path / "in"
    save(folder / "good.npz", noise(), extra=np.array([trap], object))
    save(folder / "objects.npy", np.array([trap], object))
    for name in ("a.npy", "a.h5", "a.tdms", "a.raw"):
        (folder / name).write_bytes(pickle.dumps(("dascore.core Patch", trap)))
    with h5py.File(save(folder / "pytables.h5", noise(1), time=np.arange(200.0)), "r+") as file:
        file.attrs["PYTABLES_FORMAT_VERSION"] = np.bytes_("2.1")
        file.attrs["extra"] = file["data"].attrs["extra"] = np.bytes_(pickle.dumps(trap, protocol=0))
    dataset = import_data(folder, skip_bad=True)
    assert column(dataset, "source") == ["good.npz", "pytables.h5"] and "pickled" in dataset.skipped["objects.npy"]
    assert not trap.path.exists()


@pytest.mark.parametrize("name", VENDOR_FILES)
def test_interrogator_files_have_dascores_values_and_rate(real_data, monkeypatch, name):
    dascore = pytest.importorskip("dascore")
    patch = dascore.read(real_data / "vendor" / name)[0].transpose("distance", "time")
    monkeypatch.setattr(record, "SLAB_BYTES", patch.data.nbytes // 3)  # as a file too large to read at once
    dataset = import_data(real_data / "vendor" / name)
    assert np.array_equal(np.concatenate(dataset["otdr"].values, axis=1), patch.data, equal_nan=True)
    time, distance = patch.get_coord("time"), patch.get_coord("distance")
    assert dataset["otdr"].dtype == patch.data.dtype and dataset["start_time"][0] == time.min()
    assert dataset.sample_rate_hz == pytest.approx(np.timedelta64(1, "s") / time.step, rel=1e-12)
    assert (dataset.channel_spacing_m, dataset["start_m"][0]) == pytest.approx((distance.step, distance.min()))
    assert set(column(dataset, "day")) == {str(time.min())[:10]}


def test_a_tdms_file_cut_within_a_sample_is_bad(real_data, tmp_path):
    pytest.importorskip("dascore")
    (tmp_path / "cut.tdms").write_bytes((real_data / "vendor" / VENDOR_FILES[4]).read_bytes()[:-1001])
    with pytest.raises(SagnacError, match="truncated"):
        import_data(tmp_path / "cut.tdms")


def test_dascores_own_files_are_read_without_unpickling_and_cut_at_gaps(tmp_path):
    dascore = pytest.importorskip("dascore")
    times = NOON + np.r_[0:150, 400:500] * np.timedelta64(10, "ms")
    coords = {"distance": 2.0 * np.arange(4), "time": times}
    attrs = {"data_type": "strain_rate", "data_units": "1/s"}
    with warnings.catch_warnings(action="ignore"):
        dascore.Patch(ramp(0, 250), coords, ("distance", "time"), attrs).io.write(tmp_path / "a.h5", "dasdae")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        for patch in file["waveforms"].values():
            patch.attrs["_attrs_coords"] = np.bytes_(pickle.dumps(Trap(tmp_path / "sprung"), protocol=0))
    dataset = import_data(tmp_path / "a.h5")
    assert np.array_equal(dataset["otdr"], [ramp(0, 100), ramp(150, 250)])
    assert np.array_equal(dataset["start_time"], times[[0, 150]]) and not (tmp_path / "sprung").exists()
    assert (dataset.sample_rate_hz, dataset.channel_spacing_m, dataset["otdr"].quantity) == (100, 2, "strain_rate")


def test_without_dascore_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(vendor, "is_installed", lambda: False)
    (tmp_path / "a.tdms").write_bytes(b"TDSm" + bytes(100))
    with pytest.raises(SagnacError, match="`vendor` extra"):
        import_data(tmp_path / "a.tdms")
