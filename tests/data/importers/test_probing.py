import struct
import zlib

import h5py
import numpy as np
import pytest
import xarray as xr

from sagnac import SagnacError, import_data
from tests.data.files import class_folders, column, damage, noise, save, snapshot, write_text, zero_middle


@pytest.fixture
def causes(tmp_path):
    """A folder of eight good files, and a word of the cause for each bad one."""
    dig = class_folders(tmp_path / "in", files=4) / "dig"
    for suffix in ("npy", "npz", "mat", "h5"):
        damage(save(dig / f"half.{suffix}", noise()), lambda content: content[: len(content) // 2])
    damage(save(dig / "holed.mat", noise()), zero_middle)
    with h5py.File(dig / "holed.h5", "w") as file:
        file.create_dataset("data", data=noise(shape=(20_000, 3)), compression="gzip")
    damage(dig / "holed.h5", zero_middle)
    write_text(dig / "zero.mat", "")
    write_text(dig / "page.mat", "<!DOCTYPE html>")
    write_text(dig / "next.mat.crdownload", "MATLAB")
    (dig / "link.npy").symlink_to(tmp_path / "nowhere")
    for name, shape in {"short": (150, 3), "wide": (200, 4), "cube": (200, 3, 2), "hollow": (0, 3)}.items():
        save(dig / f"{name}.npy", noise(shape=shape))
    save(dig / "iq.npy", noise(dtype=complex))
    return {
        **{f"half.{suffix}": "truncated" for suffix in ("npy", "npz", "mat", "h5")},
        **{"holed.mat": "damaged", "holed.h5": "damaged", "zero.mat": "empty", "page.mat": "web page"},
        **{"next.mat.crdownload": "unfinished", "link.npy": "missing", "short.npy": "150 samples"},
        **{"wide.npy": "4 channels", "cube.npy": "200 x 3 x 2", "hollow.npy": "empty", "iq.npy": "complex"},
    }


def test_one_pass_names_every_bad_file_and_writes_nothing(tmp_path, cli, causes):
    before = snapshot(tmp_path)
    result = cli("import", tmp_path / "in", "-o", tmp_path / "out" / "d.zarr")
    said = dict(line.strip().split(": ", 1) for line in result.err.splitlines() if line.startswith("  dig/"))
    assert result.code == 1 and "--skip-bad" in result.err and snapshot(tmp_path) == before
    assert {name: word for name, word in causes.items() if word in said[f"dig/{name}"]} == causes
    assert len(said) == len(causes)


def test_skip_bad_imports_the_rest_and_records_what_it_left_out(tmp_path, causes):
    dataset = import_data(tmp_path / "in", skip_bad=True)
    assert set(dataset.skipped) == {f"dig/{name}" for name in causes}
    xr.testing.assert_equal(dataset, import_data(class_folders(tmp_path / "clean", files=4)))


@pytest.mark.parametrize("options", [{}, {"sample_rate_hz": 100}, {"segment_length": 50}])
def test_mixed_rates_are_never_merged(tmp_path, options):
    for name, rate_hz in {"a": 100, "b": 100, "c": 125}.items():
        save(tmp_path / "dig" / f"{name}.npz", noise(), fs=rate_hz)
    with pytest.raises(SagnacError, match=r"c\.npz: its rate in Hz is 125, and that of most files is 100"):
        import_data(tmp_path, **options)


@pytest.mark.parametrize("stated", [("a", "b"), ("a",)])
def test_a_rate_that_only_some_files_state_needs_the_option_and_must_agree_with_it(tmp_path, stated):
    for name in "abc":
        save(tmp_path / "dig" / f"{name}.npz", noise(), **({"fs": 100} if name in stated else {}))
    for options in ({}, {"sample_rate_hz": 50}):
        with pytest.raises(SagnacError, match="rate"):
            import_data(tmp_path, **options)
    assert import_data(tmp_path, sample_rate_hz=100).sample_rate_hz == 100


def test_sizes_that_headers_promise_are_refused_before_allocating(tmp_path):
    stream = zlib.compress(struct.pack("<II", 14, 2**32 - 8) + bytes(100))
    first = b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(stream)) + stream
    (tmp_path / "bomb.mat").write_bytes(first)
    with pytest.raises(SagnacError, match=r"unpacks to 4\.0 GiB"):
        import_data(tmp_path / "bomb.mat")
    with h5py.File(tmp_path / "sparse.h5", "w") as file:
        file.create_dataset("data", (10**13, 8), "float32", chunks=(100, 8))[0] = 1
    with pytest.raises(SagnacError, match="never written"):
        import_data(tmp_path / "sparse.h5")
    with h5py.File(tmp_path / "promise.h5", "w") as file:
        file.create_dataset("data", (10**13, 8), "float32", external=[("samples.bin", 0, h5py.h5f.UNLIMITED)])
    with pytest.raises(SagnacError, match="GiB are free"):
        import_data(tmp_path / "promise.h5")
    with pytest.raises(SagnacError, match="the limit is 10,000,000"):
        import_data(tmp_path / "promise.h5", sample_rate_hz=1000)


def test_nans_and_dead_channels_are_kept_and_reported(tmp_path, cli):
    samples = noise(dtype="float32")
    samples[5:8, 0], samples[:, 2] = np.nan, 7
    save(class_folders(tmp_path / "in") / "walk" / "take9.npy", samples)
    result = cli("import", tmp_path / "in", "-o", tmp_path / "d.zarr")
    assert "NaN" in result.err and "channel 2 in 1 of 5 segments" in result.err
    dataset = xr.open_zarr(tmp_path / "d.zarr")
    assert np.array_equal(dataset["otdr"][4], samples.T, equal_nan=True)
    assert column(dataset, "source")[4] == "walk/take9.npy"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "nowhere: no such file"),
        (["empty"], "no MAT, NPY"),
        (["in", "--sample-rate", "0"], "--sample-rate is 0"),
        (["in", "--time-axis", "2"], "--time-axis is 2"),
        (["in", "--timezone", "Mars"], "not a time zone"),
        (["in", "--rename", "dig"], "OLD=NEW"),
        (["in", "--segment-length", "201"], "shorter than a segment"),
        (["in", "--append", "--overwrite"], "excludes --overwrite"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(tmp_path, cli, arguments, words):
    class_folders(tmp_path / "in")
    (tmp_path / "empty").mkdir()
    before = snapshot(tmp_path)
    result = cli("import", tmp_path / arguments[0], "-o", tmp_path / "d.zarr", *arguments[1:])
    assert result.code == 1 and words in result.err and snapshot(tmp_path) == before
