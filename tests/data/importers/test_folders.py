import numpy as np
import pytest
import scipy.io
import xarray as xr

from sagnac import SagnacError, import_data, info
from tests.data.files import class_folders, column, noise, save, write_text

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


def test_a_number_prefix_goes_unless_it_tells_classes_apart(tmp_path):
    dataset = import_data(class_folders(tmp_path, classes=("01_dig", "10_m", "20_m"), files=1))
    assert dataset.classes == ["dig", "10_m", "20_m"]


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
