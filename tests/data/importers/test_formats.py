import io
import pickle
import struct
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import wavfile

from sagnac import SagnacError, import_data
from tests.data.files import NOON, Trap, column, damage, noise, ramp, save, save_mat_v73, write_text

WRITERS = {
    **dict.fromkeys((".npy", ".NPY", ".npz", ".mat", ".MAT", ".h5", ".HDF5"), save),
    ".v73.mat": lambda path, array: save_mat_v73(path, data=array),
}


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


def test_mat_files_of_every_kind_hold_what_scipy_reads(tmp_path):
    samples, plain, packer = noise(shape=(200, 4)), io.BytesIO(), zlib.compressobj()
    scipy.io.savemat(plain, {"data": samples})
    stream = packer.compress(plain.getvalue()[128:]) + packer.flush(zlib.Z_SYNC_FLUSH)
    (tmp_path / "unended.mat").write_bytes(plain.getvalue()[:128] + struct.pack("<II", 15, len(stream)) + stream)
    body = struct.pack(">8I2H4s2I", 6, 8, 6, 0, 5, 8, 200, 4, 4, 1, b"data", 4, 1600) + samples.astype(">u2").tobytes(
        "F"
    )
    (tmp_path / "big.mat").write_bytes(b"MATLAB 5.0".ljust(124) + b"\1\0MI" + struct.pack(">2I", 14, len(body)) + body)
    scipy.io.savemat(tmp_path / "v4.mat", {"data": samples}, format="4")
    np.savetxt(tmp_path / "ascii.mat", samples)
    assert np.array_equal(import_data(tmp_path)["otdr"], [samples.T] * 4)


def test_a_matlab_object_is_no_signal(tmp_path):
    with h5py.File(save_mat_v73(tmp_path / "a.mat", T=np.arange(6, dtype="u4")), "r+") as file:
        file["T"].attrs.update(MATLAB_class=np.bytes_("table"), MATLAB_object_decode=3)
    with pytest.raises(SagnacError, match=r"MATLAB object \(table\)"):
        import_data(tmp_path / "a.mat")


@pytest.mark.parametrize("dtype", ["int16", "uint8", "float32"])
def test_a_wav_file_gives_its_samples_and_rate(tmp_path, dtype):
    wavfile.write(tmp_path / "a.wav", 100, samples := noise(shape=(100, 70)).astype(dtype))
    dataset = import_data(tmp_path)
    assert np.array_equal(dataset["otdr"], [samples.T]) and (dataset.sample_rate_hz, dataset["otdr"].dtype) == (
        100,
        dtype,
    )
    damage(tmp_path / "a.wav", lambda content: content[: -70 * 4])
    with pytest.raises(SagnacError, match="truncated"):
        import_data(tmp_path)


@pytest.mark.parametrize(("dtype", "time_axis"), [("int16", None), (">f4", 1)])
def test_a_headerless_file_is_read_given_its_type_and_channel_count(tmp_path, dtype, time_axis):
    samples = noise(dtype=dtype)
    (tmp_path / "a.bin").write_bytes((samples.T if time_axis else samples).tobytes())
    assert np.array_equal(import_data(tmp_path, dtype=dtype, channel_count=3, time_axis=time_axis)["otdr"], [samples.T])
    with pytest.raises(SagnacError, match="give --dtype and --channel-count"):
        import_data(tmp_path)
    with pytest.raises(SagnacError, match="no multiple of"):
        import_data(tmp_path, dtype=dtype, channel_count=7)


@pytest.mark.parametrize(
    "stated",
    [
        {"dt_ms": 10.0, "dx_ft": 2 / 0.3048, "start_time": "2024-03-05 14:00:00 UTC+02:00"},
        {"fs": "0.1 kHz", "dx": 200, "dx_units": "cm", "begin_time": "2024-03-05T07:00:00-05:00"},
        {"dt": np.float32(0.01), "dx": 2, "t0": NOON.astype(int) / 1e9},
        {"time": NOON.astype(int) // 10**6 + 10 * np.arange(200), "distance_km": 0.002 * np.arange(3)},
        {"time": NOON + np.timedelta64(10, "ms") * np.arange(200), "distance": 2.0 * np.arange(3)},
        {"t": np.arange(200, dtype="f4") / 100, "start_time": str(NOON), "dx": 2},
        {"time": np.arange(200), "fs": 100, "start_time": str(NOON), "dx": 2},
    ],
)
def test_rate_clock_and_spacing_are_read_in_any_unit(tmp_path, stated):
    dataset = import_data(save(tmp_path / "a.npz", noise(), **stated))
    assert (dataset.sample_rate_hz, dataset.channel_spacing_m) == pytest.approx((100, 2), rel=1e-12)
    assert np.array_equal(dataset["start_time"], [NOON, NOON + np.timedelta64(1, "s")])


@pytest.mark.parametrize("times", [np.arange(200), 10.0 * np.arange(200), 739_000 + np.arange(200) / 8.64e6])
def test_times_in_an_unknown_unit_give_no_rate(tmp_path, times):
    dataset = import_data(save(tmp_path / "a.npz", noise(), time=times))
    assert dataset.sample_rate_hz is None and dataset["otdr"].shape == (1, 3, 200) and "start_time" not in dataset


@settings(max_examples=15)
@given(st.sampled_from([100.0, 625.0, 3000.0]), st.integers(300, 700), st.integers(1, 10_000), st.floats(0, 0.1))
def test_a_gap_in_the_times_changes_neither_rate_nor_clock(tmp_path_factory, rate_hz, at, lost, jitter):
    numbers = np.r_[0:at, at + lost : 1000 + lost]
    times = 1.7e9 + (numbers + jitter * np.random.default_rng(0).uniform(-1, 1, 1000)) / rate_hz
    dataset = import_data(save(tmp_path_factory.mktemp("gap") / "a.h5", ramp(0, 1000), time=times), segment_length=300)
    starts = (dataset["otdr"].values[:, 0, 0] // 100).astype(int)
    assert starts.tolist() == [*range(0, at - 299, 300), *range(at, 701, 300)] == column(dataset, "start_sample")
    assert dataset.sample_rate_hz == pytest.approx(rate_hz, rel=1e-3)
    np.testing.assert_allclose(dataset["start_time"].values.astype(int) / 1e9, times[starts], 0, 0.5 / rate_hz)


@pytest.mark.parametrize("jitter", [0.15, 0.4])
def test_jitter_in_a_computers_stamps_is_no_gap(tmp_path, jitter):
    times = 1.7e9 + (np.r_[0:500, 600:1100] + jitter * np.random.default_rng(0).normal(size=1000)) / 100
    dataset = import_data(save(tmp_path / "a.npz", ramp(0, 1000), time=times, fs=100), whole=True)
    assert np.array_equal(dataset["otdr"], [ramp(0, 500), ramp(500, 1000)]) and dataset.sample_rate_hz == 100


def test_rounded_times_give_the_rate_and_uneven_ones_are_refused(tmp_path):
    rounded = save(tmp_path / "a.npz", ramp(0, 4000), time_s=np.round(np.arange(4000) / 1600, 3))
    assert import_data(rounded, whole=True).sample_rate_hz == 1600
    with pytest.raises(SagnacError, match="not evenly spaced"):
        import_data(save(tmp_path / "b.npz", ramp(0, 200), time_s=np.r_[0:1:0.01, 1:2.25:0.0125]))


def test_a_start_along_the_fibre_may_be_in_any_unit(tmp_path):
    assert column(import_data(save(tmp_path / "a.npz", noise(), start_km=1.5, start_s=3, start=9)), "start_m") == [1500]


def test_two_stretches_of_fibre_have_no_spacing(tmp_path):
    dataset = import_data(save(tmp_path / "a.npz", ramp(0, 200), distance_m=[0.0, 2, 100, 102]))
    assert dataset.channel_spacing_m is None and "uneven" in dataset.notes[0]


def test_packed_samples_are_unpacked_and_units_are_converted(tmp_path):
    stored = noise(dtype="int16")
    stored[5, 0], packings = -999, {"a": ("nm/m/s", 2.0), "b": ("nanostrain/s", 2.0), "c": ("µε/s", 0.002)}
    for name, (unit, scale) in packings.items():
        with h5py.File(save(tmp_path / "dig" / f"{name}.nc", stored), "r+") as file:
            file["data"].attrs.update(units=unit, scale_factor=scale, add_offset=scale * 5, _FillValue=np.int16(-999))
    otdr = import_data(tmp_path)["otdr"]
    np.testing.assert_allclose(otdr, [np.where(stored == -999, np.nan, 2.0 * stored + 10).T] * 3)
    assert otdr.units == "nm/m/s"
    save(tmp_path / "dig" / "d.npz", stored, units="rad/s")
    with pytest.raises(SagnacError, match="its unit is rad/s"):
        import_data(tmp_path)


def test_what_hdf5_would_read_as_zeros_is_refused(tmp_path):
    layout = h5py.VirtualLayout((400, 3), "u2")
    for part in range(2):
        save(tmp_path / f"{part}.h5", noise(part))
        layout[200 * part : 200 * part + 200] = h5py.VirtualSource(f"{part}.h5", "data", (200, 3))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    assert np.array_equal(import_data(tmp_path / "all.h5")["otdr"][0].T, [*noise(0), *noise(1)])
    with h5py.File(tmp_path / "1.h5", "w") as file:
        file.create_dataset("data", (200, 3), "u2", chunks=(50, 3))[:150] = 1
    with pytest.raises(SagnacError, match="1 of its 4 chunks were never written"):
        import_data(tmp_path / "all.h5")
    (tmp_path / "1.h5").unlink()
    with pytest.raises(SagnacError, match=r"1\.h5, which holds some, is missing"):
        import_data(tmp_path / "all.h5")


def test_a_sound_file_is_not_called_damaged(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset(
            "data", (200, 3), "u2", compression=399, allow_unknown_filter=True, chunks=(200, 3)
        )
        dataset.id.write_direct_chunk((0, 0), b"packed")
    with pytest.raises(SagnacError, match="compressed with filter 399"):
        import_data(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.create_dataset("time", (200,), compression=399, allow_unknown_filter=True, chunks=(200,), dtype="f8")
        file["time"].id.write_direct_chunk((0,), b"packed")
    with pytest.raises(SagnacError, match="needs hdf5plugin"):
        import_data(tmp_path / "a.h5")
    with pytest.raises(SagnacError, match="Git LFS"):
        import_data(write_text(tmp_path / "b.npy", "version https://git-lfs.github.com/spec/v1"))
    hold = "import h5py, sys\nfile = h5py.File(sys.argv[1], 'r+')\nprint(flush=True)\nsys.stdin.read()"
    command = [sys.executable, "-c", hold, save(tmp_path / "c.h5", noise())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(SagnacError, match="another program has it open"):
            import_data(tmp_path / "c.h5")
