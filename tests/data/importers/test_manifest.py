import numpy as np
import pytest
import xarray as xr
from scipy.signal import resample_poly

from sagnac import SagnacError, benchmark, import_data
from sagnac.data import units
from tests.data.files import NOON, column, noise, ramp, save, save_timed, write_text
from tests.synthetic import QUICK, tones

CLEAN = "path,label,recording,day,split\n原始 data/a.npy,NA,001,d 1,train\n原始 data/b.npy,=1+1,002,d 2,test\n"
SAVED_OTHERWISE = {
    "excel": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n") + ";;;;\r\n",
    "title": "Field trial, March\n\n" + CLEAN.replace("\n", "\n\n"),
    "header": CLEAN.replace("path,label,recording,day,split", "File Name, CLASS ,Recording,Day,Split"),
    "windows": CLEAN.replace("原始 data/", ".\\原始 DATA\\").replace(".npy", ".NPY").replace("train", "Training"),
    "quoted tabs": "\n".join("\t".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
}


@pytest.fixture
def manifest(tmp_path):
    """Writes a manifest beside two small files and a record of 1,000 samples at 100 Hz, 10 m apart."""
    save(tmp_path / "原始 data/a.npy", noise(1))
    save(tmp_path / "原始 data/b.npy", noise(2))
    save(tmp_path / "long.npz", ramp(0, 1000, channels=8), fs=100, dx=10)
    return lambda text: write_text(tmp_path / "files.csv", text)


def test_cells_stay_text(manifest):
    dataset = import_data(manifest(CLEAN))
    assert (column(dataset, "label"), column(dataset, "recording")) == (["NA", "=1+1"], ["001", "002"])
    assert (column(dataset, "day"), column(dataset, "split")) == (["d 1", "d 2"], ["train", "test"])
    assert np.array_equal(dataset["otdr"], [noise(1).T, noise(2).T])


@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_a_manifest_as_people_save_it_gives_the_same_dataset(manifest, form):
    clean = import_data(manifest(CLEAN))
    xr.testing.assert_identical(import_data(manifest(SAVED_OTHERWISE[form])), clean)


@pytest.mark.parametrize(
    "text",
    [
        "path,label,start,end,start_channel,end_channel\nlong.npz,dig,250,480,2,5",
        "path,label,start_sample,end_sample,first_channel,last_channel\nlong.npz,dig,250.0,480,2,4",
        "path,label,start,end,channels\nlong.npz,dig,250,480,2-4",
        "path,label,start,end,channels\nlong.npz,dig,250,480,2:5",
        "path;label;Start (s);End (s);Start (m);End (m)\nlong.npz;dig;2,5;4,8;15;40",
        "path,label,Start [ms],End [ms],start_km,end_km\nlong.npz,dig,2500,4800,0.02,0.045",
        "path,label,start_s,duration_s,start_m,end_m\nlong.npz,dig,2.5,2.3,20,49.9",
    ],
)
def test_spans_and_ranges_select_the_same_samples_in_any_unit(manifest, text):
    dataset = import_data(manifest(text))
    assert np.array_equal(dataset["otdr"], [ramp(250, 350, 8)[2:5], ramp(350, 450, 8)[2:5]])
    assert column(dataset, "start_m") == [20, 20] and any("30 samples" in note for note in dataset.notes)


@pytest.mark.parametrize("place", ["channel\nlong.npz,0,100,3", "position_m\nlong.npz,0,100,32"])
def test_a_point_on_the_fibre_is_widened_to_the_segment(manifest, place):
    dataset = import_data(manifest(f"path,start,end,{place}"), segment_channels=3)
    assert np.array_equal(dataset["otdr"], [ramp(0, 100, 8)[2:5]])


def test_overlapping_rows_give_neither_repeats_nor_two_labels(manifest):
    rows = ["dig,0,300", "dig,0,100", "walk,250,450"]
    dataset = import_data(manifest("path,label,start,end\n" + "".join(f"long.npz,{row}\n" for row in rows)))
    assert np.array_equal(dataset["otdr"], [ramp(start, start + 100, 8) for start in (0, 100, 350)])
    assert column(dataset, "label") == ["dig", "dig", "walk"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path,label\nlong.npz,dig\nlost.npy,dig", "lost.npy: it is missing"),
        ("path,label,recordng\nlong.npz,dig,1", "rename it to recording"),
        ("path,label,split\nlong.npz,dig,tset", "line 2: split is 'tset'"),
        ("path,label\nlong.npz,dig,deep", "line 2: it has more cells"),
        ("path,label,start,end\nlong.npz,dig,0,1.000", "thousands"),
        ("path,label,start,end\nlong.npz,dig,0.5,2.5", "_s or _m"),
        ("path,label,start,end\nlong.npz,dig,300,200", "must come after"),
        ("path,label,start,end\nlong.npz,dig,900,1100", "the file has 1,000"),
        ("path,label,start,end\nlong.npz,dig,0,50\nlong.npz,dig,60,90", "--segment-length"),
        ("path,label,start_channel,end_channel\nlong.npz,dig,6,9", "8 channels"),
        ("path,label,start_s,end_s\n原始 data/a.npy,dig,0,1", "--sample-rate"),
        ("path,label,start,end\nlong.npz,dig,2024-03-05 12:00:00,2024-03-05 12:00:01", "no start time"),
        ("path;label;start_m;end_m\nlong.npz;dig;500;1.500", "thousands or decimals"),
        ("path,label,start_m,end_m\nlong.npz,dig,20,", "both start_m and end_m"),
        ("path,label,start,end\nlong.npz,dig,0,100\nlong.npz,Dig,100,200", "--rename Dig=dig"),
        ("path,label\n", "no rows"),
        ("long.npz,dig\n", "no row names the columns"),
    ],
)
def test_a_fault_is_named_with_its_remedy(manifest, text, words):
    with pytest.raises(SagnacError, match=words):
        import_data(manifest(text))


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-05T12:00:00Z", "2024-03-05 20:00", "2024/3/5 8:00:00 PM", "05.03.2024 20:00:00,0", "20:00:00",
        "2024-03-05 13:00:00+01:00", "2024-03-05 20:00:00 UTC+8", "20240305T200000", "5 Mar 2024 20:00",
    ],
)  # fmt: skip
def test_clock_times_are_read_in_any_form_that_means_one_moment(text):
    assert units.clock_ns(text, "2024-03-05", "Asia/Shanghai") == NOON.astype(int)


@pytest.mark.parametrize("text", ["05/03/2024 12:00", "12:00:00", "2024-03-05", "45356.5", "2024-10-27 02:30"])
def test_a_clock_time_that_could_mean_two_moments_is_refused(text):
    with pytest.raises(units.BadCell):
        units.clock_ns(text, "", "Europe/Berlin")


@pytest.mark.parametrize("way", ["sagnac", "sagnac_channel", "variable"])
def test_the_sagnac_signal_comes_from_a_file_a_channel_or_a_variable(tmp_path, way):
    otdr, loop = noise(1), noise(2, 200, "float64")
    save(tmp_path / "sagnac.npy", loop)
    save(tmp_path / "sagnac_channel.npy", np.insert(otdr.astype(float), 1, loop, axis=1))
    save(tmp_path / "variable.mat", otdr, sagnac=loop)
    save(tmp_path / "plain.npy", otdr)
    row = {"sagnac": "plain.npy,sagnac.npy,", "sagnac_channel": "sagnac_channel.npy,,1", "variable": "variable.mat,,"}
    dataset = import_data(write_text(tmp_path / "m.csv", f"path,sagnac,sagnac_channel\n{row[way]}"), segment_length=100)
    assert np.array_equal(dataset["otdr"], [otdr[:100].T, otdr[100:].T])
    assert np.array_equal(dataset["sagnac"], [loop[:100], loop[100:]])


@pytest.mark.parametrize("sagnac_channel", [0, 2, 6])
def test_a_sagnac_channel_has_no_place_along_the_fibre(tmp_path, sagnac_channel):
    otdr = ramp(0, 100, 6)
    save_timed(tmp_path / "a.npz", np.insert(otdr, sagnac_channel, -1, axis=0), 0)
    manifest = write_text(tmp_path / "m.csv", "path,label,start_m,end_m\na.npz,dig,530,540")
    dataset = import_data(manifest, sagnac_channel=sagnac_channel)
    assert np.array_equal(dataset["otdr"], [otdr[3:5]]) and column(dataset, "start_m") == [530]


@pytest.mark.parametrize(("loop_rate_hz", "up", "down"), [(441, 100, 441), (1000, 1, 10), (40, 5, 2)])
def test_a_faster_or_slower_sagnac_signal_is_resampled_as_if_whole(tmp_path, loop_rate_hz, up, down):
    save(tmp_path / "a.npz", noise(shape=(400, 3)), fs=100)
    save(tmp_path / "loop.npy", loop := noise(1, 4 * loop_rate_hz, "float64"))
    manifest = write_text(tmp_path / "m.csv", "path,sagnac\na.npz,loop.npy")
    dataset = import_data(manifest, sagnac_rate_hz=loop_rate_hz, segment_length=57)
    whole = import_data(manifest, sagnac_rate_hz=loop_rate_hz, whole=True)["sagnac"].values[0]
    np.testing.assert_allclose(dataset["sagnac"].values.ravel(), whole[:399])
    np.testing.assert_allclose(whole, resample_poly(loop, up, down, padtype="edge"), rtol=1e-3)
    save(tmp_path / "loop.npy", np.full(4 * loop_rate_hz, 32768.0))
    np.testing.assert_allclose(import_data(manifest, sagnac_rate_hz=loop_rate_hz)["sagnac"], 32768, rtol=1e-12)


@pytest.mark.parametrize("text", ["1500.5", "1500,5", "1,500.5", "1.500,5", "1\xa0500,5", "1'500.5", "1.5005e3"])
def test_numbers_are_read_in_any_form_that_means_one_number(text):
    assert units.number(text) == 1500.5


@pytest.mark.parametrize("sign", ["", "-", "+", "−"])
def test_a_comma_before_three_digits_is_refused_whatever_the_sign(sign):
    with pytest.raises(units.BadCell, match="thousands or decimals"):
        units.number(f"{sign}1,500")
    assert units.mark_may_group([f"{sign}1.500", "500"]) == f"{sign}1.500"
    assert abs(units.number(f"{sign}1,5")) == abs(units.number(f"{sign}1.500")) == 1.5


def test_a_sagnac_file_of_another_length_is_bad(tmp_path):
    save(tmp_path / "a.npy", noise())
    save(tmp_path / "loop.npy", noise(shape=199))
    with pytest.raises(SagnacError, match="200 samples and its Sagnac signal 199"):
        import_data(write_text(tmp_path / "m.csv", "path,sagnac\na.npy,loop.npy"))


def test_hybrid_recordings_reach_the_benchmark(tmp_path):
    truth, rows = tones(recordings=5, length=2, loop=True), ["path,sagnac,label,recording"]
    for number, (label, recording) in enumerate(zip(column(truth, "label"), column(truth, "recording"), strict=True)):
        save(tmp_path / f"{number}.npy", truth["otdr"].values[number])
        save(tmp_path / f"{number}-loop.npy", truth["sagnac"].values[number])
        rows.append(f"{number}.npy,{number}-loop.npy,{label},{recording}")
    dataset = import_data(write_text(tmp_path / "m.csv", "\n".join(rows)))
    run = benchmark(dataset, routes=["stft-svm"], inputs="hybrid", settings=QUICK, report=False)
    assert run.results["accuracy"].item() > 0.8
