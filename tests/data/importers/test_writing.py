import errno
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from sagnac import SagnacError, import_data, open_dataset
from sagnac.data import store
from sagnac.data.importers import appending
from tests.data.files import class_folders, column, noise, ramp, save, save_timed, snapshot

KILLED_AFTER_FIVE_BLOCKS = """
import itertools, os, signal, sys
import sagnac
from sagnac.data import store
store.CHUNK_BYTES, write, count = 1200, store._write_block, itertools.count()
store._write_block = lambda *args: os.kill(os.getpid(), signal.SIGKILL) if next(count) == 5 else write(*args)
sagnac.import_data(*sys.argv[1:])
"""


@pytest.fixture
def writes(monkeypatch):
    """A block is one segment. Lists the blocks written, and fills the disk at the count in `full_at`."""
    write = store._write_block

    class Writes(list):
        full_at = None

    def counted(*arguments):
        if found.full_at is not None and len(found) >= found.full_at:
            raise OSError(errno.ENOSPC, "No space left on device")
        found.append(arguments[-1])
        return write(*arguments)

    found = Writes()
    monkeypatch.setattr(store, "CHUNK_BYTES", 1200)
    monkeypatch.setattr(store, "_write_block", counted)
    return found


def test_a_killed_import_is_unfinished_and_resumes_to_the_same_dataset(tmp_path, writes):
    folder, output = class_folders(tmp_path / "in", files=4), tmp_path / "d.zarr"
    assert (
        subprocess.run([sys.executable, "-c", KILLED_AFTER_FIVE_BLOCKS, folder, output], check=False).returncode == -9
    )
    with pytest.raises(SagnacError, match="unfinished"):
        open_dataset(output)
    resumed = import_data(folder, output)
    assert len(writes) < 8
    xr.testing.assert_identical(resumed, import_data(folder))


def test_a_full_disk_leaves_no_dataset_and_repeating_gives_the_same(tmp_path, cli, writes):
    folder, output, writes.full_at = class_folders(tmp_path / "in", files=4), tmp_path / "d.zarr", 4
    result = cli("import", folder, "-o", output)
    assert result.code == 1 and "No space left" in result.err and not output.exists()
    writes.full_at = None
    xr.testing.assert_identical(import_data(folder, output), import_data(folder))


def test_blocks_from_a_file_that_has_since_changed_are_not_resumed(tmp_path, writes):
    folder, output, writes.full_at = class_folders(tmp_path / "in", files=4), tmp_path / "d.zarr", 6
    with pytest.raises(OSError, match="No space"):
        import_data(folder, output)
    writes.full_at = None
    save(folder / "dig" / "take0.npy", noise(99))
    with pytest.raises(SagnacError, match="--overwrite"):
        import_data(folder, output)
    assert np.array_equal(import_data(folder, output, overwrite=True)["otdr"][0], noise(99).T)


@pytest.fixture
def old(tmp_path):
    import_data(class_folders(tmp_path / "old"), tmp_path / "out" / "d.zarr")
    return tmp_path / "out" / "d.zarr"


def test_appending_floats_to_integers_rounds_nothing(tmp_path, old):
    before = open_dataset(old)["otdr"].values
    save(tmp_path / "new" / "background" / "a.npy", floats := noise(9, dtype="float64"))
    dataset = import_data(tmp_path / "new", old, append=True)
    assert np.array_equal(dataset["otdr"], [*before, floats.T])
    assert dataset.classes == ["dig", "walk", "background"] and dataset.background_class == "background"


def test_appending_adds_only_what_is_new_whatever_its_name_or_type(tmp_path, old):
    save(tmp_path / "old" / "dig" / "copy.mat", noise((0, 0, 1)).T.astype(float))
    save(tmp_path / "old" / "walk" / "more.npy", noise(9))
    for _ in range(2):
        dataset = import_data(tmp_path / "old", old, append=True)
        assert column(dataset, "source")[3:] == ["walk/take1.npy", "walk/more.npy"]


@pytest.mark.parametrize(
    ("array", "options", "words"),
    [
        (noise(shape=(100, 3)), {}, "segment length is 200, and that of the new files is 100"),
        (noise(), {"sample_rate_hz": 100}, "rate in Hz is unknown"),
        (noise((0, 1, 0)), {}, "same samples as walk"),
        (noise(9), {}, "No space"),
    ],
)
def test_a_failed_append_leaves_the_old_data_whole(tmp_path, old, writes, array, options, words):
    before, writes.full_at = snapshot(old), 2
    save(tmp_path / "new" / "dig" / "a.npy", array)
    with pytest.raises((SagnacError, OSError), match=words):
        import_data(tmp_path / "new", old, append=True, **options)
    assert snapshot(old) == before


def test_an_append_that_another_overtakes_does_not_undo_it(tmp_path, old, monkeypatch):
    write = appending.write_imported

    def overtaken(*arguments):
        monkeypatch.undo()
        import_data(class_folders(tmp_path / "first", seed=1), old, append=True)
        return write(*arguments)

    monkeypatch.setattr(appending, "write_imported", overtaken)
    with pytest.raises(SagnacError, match="another command changed it"):
        import_data(class_folders(tmp_path / "second", seed=2, files=1), old, append=True)
    assert open_dataset(old).sizes["segment"] == 8


def test_appended_files_that_run_on_from_old_ones_are_the_same_recording(tmp_path):
    for name, start in {"a": 0, "b": 150, "c": 9000}.items():
        path = save_timed(tmp_path / f"{name}.npz", ramp(start, start + 150), start / 100)
        dataset = import_data(path, tmp_path / "d.zarr", append=True)
    assert column(dataset, "recording") == ["a.npz", "a.npz", "c.npz"]
