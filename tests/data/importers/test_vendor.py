import pickle
import shutil
import sys
import warnings

import h5py
import numpy as np
import pytest

from sagnac import SagnacError, import_data
from sagnac.data.importers.reading import record, vendor
from tests.data.files import NOON, Trap, column, ramp, save

PRODML, TDMS, TERRA15 = "iDAS005_hdf5_example.626.h5", "sample_tdms_file_v4713.tdms", "terra15_v5_test_file.hdf5"


def seconds(dataset):
    return ((dataset["start_time"] - dataset["start_time"][0]) / np.timedelta64(1, "s")).values.tolist()


@pytest.fixture
def edit(real_data, tmp_path):
    """Opens a copy of a real file, which is then `a.h5`."""
    return lambda name: h5py.File(shutil.copyfile(real_data / "vendor" / name, tmp_path / "a.h5"), "r+")


@pytest.mark.parametrize("name", ["decimated_optodas.hdf5", "gdr_1.h5", PRODML, TDMS, TERRA15])
def test_interrogator_files_hold_what_dascore_reads(real_data, monkeypatch, name):
    dascore = pytest.importorskip("dascore")
    patch = dascore.read(real_data / "vendor" / name)[0].transpose("distance", "time")
    monkeypatch.setattr(record, "SLAB_BYTES", patch.data.nbytes // 3)  # as a file too large to read at once
    dataset = import_data(real_data / "vendor" / name)
    assert np.array_equal(np.concatenate(dataset["otdr"].values, axis=1), patch.data, equal_nan=True)
    time, distance = patch.get_coord("time"), patch.get_coord("distance")
    assert dataset["otdr"].dtype == patch.data.dtype and abs(dataset["start_time"][0] - time.min()) < np.timedelta64(
        1, "us"
    )
    # DASCore takes Terra15's rate from its computer's stamps, and starts Silixa's fibre inside the instrument.
    rate_hz = 1 / 0.00031096 if name == TERRA15 else np.timedelta64(1, "s") / time.step
    start_m = -0.51043 if name == TDMS else distance.min()
    found = (dataset.sample_rate_hz, dataset.channel_spacing_m, dataset["start_m"][0].item())
    assert found == pytest.approx((rate_hz, distance.step, start_m))
    assert set(column(dataset, "day")) == {str(time.min())[:10]}


@pytest.mark.parametrize(
    ("name", "stamps", "per_second"),
    [
        ("gdr_1.h5", "DasRawData/DasTimeArray", 10**9),
        (PRODML, "Acquisition/Raw[0]/RawDataTime", 10**6),
        (TERRA15, "data_product/gps_time", 1),
    ],
)
def test_a_gap_in_an_interrogators_stamps_cuts_its_record(edit, tmp_path, name, stamps, per_second):
    edit(name).close()
    unbroken = import_data(tmp_path / "a.h5", segment_length=500)
    with edit(name) as file:
        file[stamps][500:] += 7 * per_second
    dataset = import_data(tmp_path / "a.h5", segment_length=500)
    assert dataset.sample_rate_hz == unbroken.sample_rate_hz and np.array_equal(dataset["otdr"], unbroken["otdr"])
    assert seconds(dataset)[1:] == pytest.approx(np.array(seconds(unbroken)[1:]) + 7, abs=1e-3)
    assert len(set(column(dataset, "recording"))) == 2


@pytest.mark.parametrize(
    "texts", [("03:38:50.626928-05:00", "03:38:51.625928-05:00"), ("08:38:50.626928Z", "09:00:00Z")]
)
def test_prodmls_clock_survives_offsets_and_a_wrong_end(edit, tmp_path, texts):
    with edit(PRODML) as file:
        for end, text in zip(("Start", "End"), texts, strict=True):
            file["Acquisition/Raw[0]/RawDataTime"].attrs[f"Part{end}Time"] = np.bytes_(f"2019-05-31T{text}")
    dataset = import_data(tmp_path / "a.h5")
    assert (dataset.sample_rate_hz, dataset["start_time"][0]) == (1000, np.datetime64("2019-05-31T08:38:50.626928"))


def test_terra15_files_join_by_their_stamps_and_an_unfinished_one_ends_with_them(edit, tmp_path):
    for number in range(2):
        with edit(TERRA15) as file:
            for array in file["data_product"].values():
                array[:1030], array[1030:] = array[1030 * number : 1030 * number + 1030], 0
        (tmp_path / "a.h5").rename(tmp_path / f"{number}.h5")
    dataset = import_data(tmp_path, whole=True)
    with edit(TERRA15) as file:
        assert np.array_equal(dataset["otdr"], [file["data_product/data"][()].T])


def test_a_spectrum_is_refused_and_febus_blocks_keep_their_times(real_data, edit, tmp_path):
    dascore = pytest.importorskip("dascore")
    with pytest.raises(SagnacError, match="it holds a spectrum"):
        import_data(real_data / "vendor" / "febus_2.h5")
    with edit("febus_2.h5") as file:  # a stand-in: the real file's header over other samples
        source = next(iter(file.values()))["Source1"]
        del source["Zone1"][next(iter(source["Zone1"]))], source["time"]
        source["Zone1/Strain Rate [nStrain|s]"] = np.random.default_rng(0).random((3, 3001, 101), "f4")
        source["time"] = 1.7e9 + np.array([0, 1.002, 62])
    dataset = import_data(tmp_path / "a.h5")
    assert seconds(dataset) == pytest.approx([0, 1, 62], abs=1e-3) and dataset["otdr"].quantity == "strain_rate"
    assert np.array_equal(np.concatenate(dataset["otdr"].values, axis=1).T, dascore.read(tmp_path / "a.h5")[0].data)


SILIXA = {
    "SamplingFrequency[Hz]": "100", "SpatialResolution[m]": 1, "Fibre Length Multiplier": "2", "StartPosition[m]": 240,
    "Start Distance (m)": 50.0, "GPSTimeStamp": "05/03/2024 12:00:00.000 (UTC)",
}  # fmt: skip
NEUBREX = {
    "TimeSamplingInterval(seconds)": 0.01, "SpatialSamplingInterval": 200, "StartPosition": 5000,
    "StartStopPositionUnit": "cm", "GPSTimeStamp(UTC)": "", "CPUTimeStamp(UTC)": "2024-03-05T12:00:00",
}  # fmt: skip
AP_SENSING = {
    "ProcessingServer/DataRate": [100], "DAQ/PositionStart": [50], "DAQ/PositionEnd": [58],
    "Metadata/Timestamp": "2024-03-05T14:00:00", "Metadata/Timezone": "UTC+2",
}  # fmt: skip


@pytest.mark.parametrize(("name", "header"), [("Acoustic", SILIXA), ("Acoustic", NEUBREX), ("DAS", AP_SENSING)])
def test_stand_ins_for_other_interrogators_give_rate_clock_and_place(tmp_path, name, header):
    with h5py.File(save(tmp_path / "a.h5", **{name: ramp(0, 100).T}), "r+") as file:
        (file if name == "DAS" else file[name].attrs).update(header)
    dataset = import_data(tmp_path / "a.h5")
    assert np.array_equal(dataset["otdr"], [ramp(0, 100)]) and dataset["start_time"][0] == NOON
    assert (dataset.sample_rate_hz, dataset.channel_spacing_m, dataset["start_m"][0]) == pytest.approx((100, 2, 50))


@pytest.mark.parametrize("name", ["Acquisition/StrainRate", "das"])
def test_stand_ins_for_uptech_and_das_hdf5_take_their_clocks_from_stamps(tmp_path, name):
    stamps = NOON.astype(int) / 1e9 + np.r_[0:100, 300:400] / 100
    axes = (
        {"t": stamps, "trace": np.arange(200), "channel": np.arange(4)}
        if name == "das"
        else {"Acquisition/Time": stamps}
    )
    with h5py.File(save(tmp_path / "a.h5", **{name: ramp(0, 200).T}, **axes), "r+") as file:
        file[name].attrs.update(acquisition_frequency=100.0, long_name="strain rate")
    dataset = import_data(tmp_path / "a.h5")
    assert np.array_equal(dataset["otdr"], [ramp(0, 100), ramp(100, 200)]) and dataset["otdr"].quantity == "strain_rate"
    assert seconds(dataset) == pytest.approx([0, 3]) and dataset["start_time"][0] == NOON


def test_a_patch_that_dascore_reads_keeps_its_rate_clock_and_place(tmp_path, monkeypatch):
    coords = {"time": NOON + np.timedelta64(10, "ms") * np.arange(100), "distance": 50.0 + 2 * np.arange(4)}
    patch = pytest.importorskip("dascore").Patch(ramp(0, 100).T, coords, ("time", "distance"))
    monkeypatch.setattr(vendor, "_dascore", lambda *_: [patch.set_units("radians", distance="ft")])
    (tmp_path / "a.raw").write_bytes(bytes(99))
    dataset = import_data(tmp_path)
    assert np.array_equal(dataset["otdr"], [ramp(0, 100)]) and dataset["start_time"][0] == NOON
    assert (dataset.sample_rate_hz, dataset["otdr"].units, dataset["start_m"][0]) == (100, "rad", pytest.approx(15.24))


def test_a_tdms_file_of_several_segments_keeps_its_order(tmp_path):
    nptdms = pytest.importorskip("nptdms")
    stated = {"wf_increment": 0.01, "wf_start_time": NOON.astype("datetime64[us]")}
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        for start in (0, 50):
            rows = enumerate(ramp(start, start + 50))
            writer.write_segment([nptdms.ChannelObject("take", str(number), row, stated) for number, row in rows])
    dataset = import_data(tmp_path)
    assert np.array_equal(dataset["otdr"], [ramp(0, 100)])
    assert (dataset.sample_rate_hz, dataset["start_time"][0]) == (100, NOON)


def test_a_tdms_file_cut_within_a_sample_is_bad(real_data, tmp_path):
    pytest.importorskip("nptdms")
    (tmp_path / "cut.tdms").write_bytes((real_data / "vendor" / TDMS).read_bytes()[:-1001])
    with pytest.raises(SagnacError, match="truncated"):
        import_data(tmp_path / "cut.tdms")


def test_a_segy_file_without_a_date_has_a_rate_and_no_clock(tmp_path):
    segyio = pytest.importorskip("segyio")
    segyio.tools.from_array2D(str(tmp_path / "a.sgy"), ramp(0, 100), dt=10_000, format=5)
    dataset = import_data(tmp_path)
    assert np.array_equal(dataset["otdr"], [ramp(0, 100)]) and dataset.sample_rate_hz == 100
    assert "start_time" not in dataset


def test_a_filter_that_hdf5_lacks_comes_from_the_extra(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", data=ramp(0, 100), **pytest.importorskip("hdf5plugin").Zstd())
    assert np.array_equal(import_data(tmp_path)["otdr"], [ramp(0, 100)])


def write_dasdae(path, times, **units):
    dascore = pytest.importorskip("dascore")
    coords = {"distance": 2.0 * np.arange(4), "time": times}
    attrs = {"data_type": "strain_rate", "data_units": "1/s"}
    with warnings.catch_warnings(action="ignore"):
        dascore.Patch(ramp(0, 250), coords, ("distance", "time"), attrs).set_units("1/s", **units).io.write(
            path, "dasdae"
        )
    return path


def test_dascores_own_files_are_read_without_unpickling_and_cut_at_gaps(tmp_path):
    times = NOON + np.r_[0:150, 400:500] * np.timedelta64(10, "ms")
    with h5py.File(write_dasdae(tmp_path / "a.h5", times), "r+") as file:
        for patch in file["waveforms"].values():
            patch.attrs["_attrs_coords"] = np.bytes_(pickle.dumps(Trap(tmp_path / "sprung"), protocol=0))
    dataset = import_data(tmp_path / "a.h5")
    assert np.array_equal(dataset["otdr"], [ramp(0, 100), ramp(150, 250)])
    assert np.array_equal(dataset["start_time"], times[[0, 150]]) and not (tmp_path / "sprung").exists()
    assert (dataset.sample_rate_hz, dataset.channel_spacing_m, dataset["otdr"].quantity) == (100, 2, "strain_rate")


@pytest.mark.parametrize(
    ("times", "unit", "rate_hz"),
    [
        (10 * np.arange(250), {"time": "ms"}, 100),
        (np.timedelta64(10, "ms") * np.arange(250), {}, 100),
        (np.arange(250), {}, None),
    ],
)
def test_dascores_axes_are_read_in_their_own_units(tmp_path, times, unit, rate_hz):
    dataset = import_data(write_dasdae(tmp_path / "a.h5", times, distance="ft", **unit))
    assert (dataset.sample_rate_hz, dataset.channel_spacing_m) == (rate_hz, pytest.approx(0.6096))
    assert "start_time" not in dataset


def test_without_a_formats_library_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nptdms", None)
    (tmp_path / "a.tdms").write_bytes(b"TDSm" + bytes(100))
    with pytest.raises(SagnacError, match="`vendor` extra"):
        import_data(tmp_path / "a.tdms")
