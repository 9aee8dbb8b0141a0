import numpy as np
import pytest
import scipy.io
import xarray as xr

from sagnac import SagnacError, import_data, info
from tests.data.files import NOON, class_folders, column, noise, save, save_mat_v73, write_text

AWKWARD_NAMES = ["001", "50%_$a$", "<b>x<b>", "=1+1", "NA", "挖 掘"]


def test_bjtu_files_import_value_for_value(real_data):
    dataset = import_data(real_data / "bjtu")
    assert dataset["otdr"].shape == (228, 12, 10_000) and dataset["otdr"].dtype == np.uint16
    assert (len(set(column(dataset, "recording"))), len(set(column(dataset, "day")))) == (19, 2)
    for samples, source in zip(dataset["otdr"].values, column(dataset, "source"), strict=True):
        assert np.array_equal(samples.T, scipy.io.loadmat(real_data / "bjtu" / source)["data"])
    assert column(dataset, "split") == [source.split("/")[0] for source in column(dataset, "source")]
    assert (dataset.sample_rate_hz, dataset["otdr"].quantity) == (10_000, "intensity")
    assert any("10000" in text for text in dataset.assumptions)


def test_dvs_files_state_no_rate_recording_or_background(real_data):
    summary = info(import_data(real_data / "dvs"))
    assert (summary["segments"], summary["channels"], summary["test"], summary["recordings"]) == (60, 11, 30, 0)
    assert summary["sample_rate_hz"] is None and summary["background_class"] is None


@pytest.fixture
def download(tmp_path):
    """The BJTU layout with its quirks: other spellings, a misleading name, and lists in another order."""
    root = tmp_path / "my download" / "das_data"
    names = {
        "Training": ["01_backgroud/220509_bkg_walk50s_data_10", "01_backgroud/220509_bkg_walk50s_data_2"],
        "Test": ["06_walk/220118_yzs_run_data_1", "01_background/220509_bkg_walk50s_data_3"],
    }
    for side, files in names.items():
        for name in files:
            save(root / side / f"{name}.mat", noise(int(name.rpartition("_")[2])))
        lines = [f"/{name.replace('groud', 'ground')}.mat {int(name[:2]) - 1}" for name in files]
        write_text(root / side / "label.txt", "\n".join(lines))
    return root


def test_bjtu_names_give_recording_and_day_and_only_folders_give_the_class(download):
    dataset = import_data(download.parent)
    assert column(dataset, "label") == ["background"] * 3 + ["walk"]
    assert column(dataset, "recording") == ["220509_bkg_walk50s"] * 3 + ["220118_yzs_run"]
    assert column(dataset, "day") == ["220509"] * 3 + ["220118"]
    assert column(dataset, "split") == ["train", "test", "train", "test"]
    assert np.array_equal(dataset["otdr"], [noise(number).T for number in (2, 3, 10, 1)])
    assert dataset.background_class == "background" and dataset.notes == []


def test_one_bjtu_class_folder_keeps_its_class_and_split(download):
    dataset = import_data(download / "Test" / "06_walk")
    assert (column(dataset, "label"), column(dataset, "split")) == (["walk"], ["test"])


def test_a_label_list_stands_for_its_folder(download):
    assert column(import_data(download / "Test" / "label.txt"), "label") == ["background", "walk"]


def test_litter_and_lists_saved_on_windows_change_nothing(download):
    clean = import_data(download).load()
    for name in ("._220118_yzs_run_data_1.mat", ".DS_Store", "Thumbs.db", "__MACOSX/a/b.mat"):
        write_text(download / "Test" / "06_walk" / name, "litter")
    for path in download.glob("*/label.txt"):
        lines = path.read_text().replace("/", "\\").replace(".mat", ".MAT").splitlines()
        write_text(path, "\ufeff" + "\r\n\r\n".join(lines) + "\r\n")
    xr.testing.assert_identical(import_data(download), clean)


@pytest.mark.parametrize("line", ["/06_walk/220118_yzs_run_data_1.mat 1", "/02_dig/220118_yzs_run_data_1.mat 1"])
def test_a_list_that_disagrees_with_a_folder_is_reported(download, cli, tmp_path, line):
    write_text(download / "Test" / "label.txt", f"{line}\n/01_background/220509_bkg_walk50s_data_3.mat 0")
    result = cli("import", download, "-o", tmp_path / "d.zarr")
    assert "220118_yzs_run_data_1.mat" in result.err and "the list says dig" in result.err
    assert column(xr.open_zarr(tmp_path / "d.zarr"), "label")[-1] == "walk"


def test_a_listed_file_that_is_absent_is_bad(download):
    (download / "Test/06_walk/220118_yzs_run_data_1.mat").unlink()
    with pytest.raises(SagnacError, match=r"Test/06_walk/220118_yzs_run_data_1\.mat: it is missing"):
        import_data(download)


@pytest.mark.filterwarnings("error")
def test_awkward_names_stay_text_for_plain_xarray(tmp_path):
    import_data(class_folders(tmp_path / "in", classes=AWKWARD_NAMES, files=1), tmp_path / "d.zarr")
    dataset = xr.open_zarr(tmp_path / "d.zarr")
    assert column(dataset, "label") == dataset.classes == AWKWARD_NAMES


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (("01_dig", "10_m", "20_m"), ["dig", "10_m", "20_m"]),
        (("1_dig", "2_walk", "wind"), ["dig", "walk", "wind"]),
        (("5_ton_truck", "car"), ["5_ton_truck", "car"]),
        (("01_car", "02_bus", "5_ton_truck"), ["car", "bus", "5_ton_truck"]),
        (("car", "train"), ["car", "train"]),
        (("test/car", "test/train", "train/car", "train/train"), ["car", "train"]),
    ],
)
def test_a_folder_gives_the_class_that_its_name_means(tmp_path, folders, classes):
    assert import_data(class_folders(tmp_path, classes=folders, files=1)).classes == classes


def test_a_split_beside_classes_needs_a_layout(tmp_path):
    with pytest.raises(SagnacError, match="could be a split or a class"):
        import_data(class_folders(tmp_path, classes=("dig", "test")))
    assert import_data(tmp_path, layout="label").classes == ["dig", "test"]


@pytest.mark.parametrize(
    ("names", "options", "seconds"),
    [
        (["2024-03-05/a_120002", "2024-03-05/b_120000"], {"name_time": "%H%M%S"}, [0, 1, 2, 3]),
        (["235958", "000000"], {"name_time": "%H%M%S", "date": "2024-03-05"}, [43198, 43199, 43200, 43201]),
        (["x_240305_140000_1"], {"name_time": "%y%m%d_%H%M%S", "timezone": "UTC+02:00"}, [0, 1]),
    ],
)
def test_names_give_start_times(tmp_path, names, options, seconds):
    for name in names:
        save(tmp_path / f"{name}.npy", noise())
    dataset = import_data(tmp_path, sample_rate_hz=100, **options)
    assert np.array_equal(dataset["start_time"], NOON + np.timedelta64(1, "s") * np.array(seconds))
    assert len(set(column(dataset, "recording"))) == 1 and "recording_guessed" not in dataset


def test_names_that_are_rounded_to_seconds_keep_a_take_whole_and_unclear_ones_are_bad(tmp_path):
    for name in ("120000", "120002", "120005", "120007"):
        save(tmp_path / f"{name}.npy", noise(shape=(250, 3)))
    dataset = import_data(tmp_path, sample_rate_hz=100, name_time="%H%M%S")
    assert (set(column(dataset, "recording")), set(column(dataset, "day"))) == ({"120000.npy"}, {""})
    save(tmp_path / "220305_120010.npy", noise())
    with pytest.raises(SagnacError, match="fits several parts of its name"):
        import_data(tmp_path, name_time="%H%M%S")


def test_the_fence_task_is_one_import(real_data):
    options = {"channels": "middle:12", "segment_length": 128, "layout": "label/recording"}
    dataset = import_data(real_data / "fence", name_time="%y%m%d_%H%M%S", **options)
    summary = info(dataset)
    assert (summary["segments"], summary["recordings"], summary["days"], len(dataset.classes)) == (995, 28, 5, 6)
    frames = np.loadtxt(real_data / "fence" / column(dataset, "source")[1], delimiter=",")
    assert np.array_equal(dataset["otdr"][1].T, frames[128:256, (frames.shape[1] - 12) // 2 :][:, :12])


def test_the_street_record_is_unbroken(real_data):
    dataset = import_data(real_data / "street", name_time="%H%M%S", date="2024-05-07", sample_rate_hz=625, whole=True)
    assert dataset["otdr"].shape == (1, 52, 300_000) and dataset["start_time"] == np.datetime64("2024-05-07T09:02:52")
    assert np.array_equal(dataset["otdr"][0, :, 6250:12500].T, np.load(real_data / "street" / "090302.npy"))


def test_a_stand_in_for_tomasovs_dataset_gives_the_windows_that_its_masks_mark(tmp_path):
    marks = {"regular": [(0, 1), (1, 1), (5, 1)], "fence": [(2, 0), (2, 79)]}  # block 5 would run past the end
    samples = {label: noise(len(label), (16_384, 80), "int16") for label in marks}
    for label, marked in marks.items():
        save(tmp_path / "data" / label / "take.h5", **{"Acquisition/Raw[0]/RawData": samples[label]})
        (mask := np.zeros((8, 80), bool))[tuple(zip(*marked, strict=True))] = True
        save(tmp_path / "data" / label / "take.npy", mask)
        write_text(tmp_path / "data" / label / "take.json", "{}")
    dataset = import_data(tmp_path)
    windows = [("fence", 4096, 0), ("fence", 4096, 79), ("regular", 0, 1), ("regular", 2048, 1)]
    assert (
        list(zip(*(column(dataset, name) for name in ("label", "start_sample", "start_channel")), strict=True))
        == windows
    )
    assert np.array_equal(dataset["otdr"][:, 0], [samples[label][t : t + 8192, c] for label, t, c in windows])
    assert column(dataset, "recording") == ["fence/take"] * 2 + ["regular/take"] * 2
    assert (dataset.background_class, dataset.sample_rate_hz) == ("regular", 20_000)


def test_a_stand_in_for_polyus_dataset_gives_its_instances_unscaled(tmp_path):
    original = np.random.default_rng(0).normal(size=(2, 6, 5, 159)) * np.arange(1, 7)[:, None, None]
    for label, instances in zip(("background", "digging"), original, strict=True):
        low, high = instances.min((1, 2), keepdims=True), instances.max((1, 2), keepdims=True)
        stored = np.pad((instances - low) / (high - low), [(0, 0), (0, 0), (41, 0)]).astype("f4")
        columns = {"group_id": [1.0, 1, 2, 2, 3, 3], "split_code": [1, 1, 2, 2, 3, 3]}
        columns |= {"normalization_min": low.ravel(), "normalization_max": high.ravel()}
        save_mat_v73(tmp_path / "data" / "spatiotemporal" / f"{label}.mat", instances=stored.T, **columns)
    save(tmp_path / "data" / "time_frequency" / "stft.npz", noise())
    write_text(tmp_path / "data" / "metadata.csv", "class_name,channel_start\nbackground,80")
    dataset = import_data(tmp_path / "data")
    np.testing.assert_allclose(dataset["otdr"], original.reshape(12, 5, 159), atol=1e-5)
    assert column(dataset, "recording")[4:8] == ["background/3"] * 2 + ["digging/1"] * 2
    assert column(dataset, "split") == (["train"] * 4 + ["test"] * 2) * 2
    assert (dataset.classes, dataset.sample_rate_hz) == (["background", "digging"], 2000)


def test_options_rename_classes_and_name_the_background(tmp_path, cli):
    folder = class_folders(tmp_path / "in", classes=("dig", "spade", "wind"), files=1)
    cli("import", folder, "-o", tmp_path / "d.zarr", "--rename", "spade=dig", "--background", "wind")
    dataset = xr.open_zarr(tmp_path / "d.zarr")
    assert (column(dataset, "label"), dataset.background_class) == (["dig", "dig", "wind"], "wind")
    for options in ({"background_class": "wnid"}, {"rename": {"wnid": "quiet"}}):
        with pytest.raises(SagnacError, match="did you mean wind"):
            import_data(folder, **options)


def test_two_levels_of_folders_need_a_layout_unless_one_is_dates(tmp_path):
    for name in ("dig/a", "walk/a"):
        save(tmp_path / "takes" / name / "1.npy", noise())
    with pytest.raises(SagnacError, match="--layout"):
        import_data(tmp_path / "takes")
    dataset = import_data(tmp_path / "takes", layout="label/recording")
    assert (column(dataset, "label"), column(dataset, "recording")) == (["dig", "walk"], ["dig/a", "walk/a"])
    for day in ("2024-03-05", "2024-03-06"):
        class_folders(tmp_path / "days" / day, files=1)
    assert column(import_data(tmp_path / "days"), "day") == ["2024-03-05", "2024-03-06"] * 2
