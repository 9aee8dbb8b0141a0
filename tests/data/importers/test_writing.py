import errno
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from sagnac import SagnacError, cluster, import_data, open_dataset
from sagnac.data import store
from sagnac.data.importers import appending
from tests.data.files import class_folders, column, damage, noise, ramp, save, save_timed, snapshot, zero_middle

KILLED_AFTER_FIVE_BLOCKS = """
import os, signal, sys
import sagnac
from sagnac.data import store
from sagnac.jobs import units
store.CHUNK_BYTES, record = 1200, units._record
def record_five(done, *args):
    return os.kill(os.getpid(), signal.SIGKILL) if len(os.listdir(done)) == 5 else record(done, *args)
units._record = record_five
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
    assert len(writes) == 3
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


def holed_folders(root, suffix=".mat"):
    """Eight good files, and two whose headers are whole and whose samples are not. Those come late."""
    for name in ("take2b", "take9"):
        damage(save(root / "walk" / f"{name}{suffix}", noise(shape=(3000, 3))), zero_middle)
    return class_folders(root, suffix, files=4, write=lambda path, array: save(path, np.tile(array, (15, 1))))


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
def test_damage_within_compressed_samples_is_all_named_before_anything_is_written(tmp_path, writes, suffix):
    folder, before = holed_folders(tmp_path / "in", suffix), snapshot(tmp_path)
    with pytest.raises(SagnacError, match=r"2 of the inputs.*\n.*take2b.*damaged.*\n.*take9.*damaged"):
        import_data(folder, tmp_path / "out" / "d.zarr")
    assert not writes and snapshot(tmp_path) == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_import_that_skips_such_damage_resumes(tmp_path, writes, monkeypatch, overwrite):
    monkeypatch.setattr(store, "CHUNK_BYTES", 18_000)
    folder, output = holed_folders(tmp_path / "in"), tmp_path / "d.zarr"
    whole = import_data(folder, skip_bad=True)
    assert set(whole.skipped) == {"walk/take2b.mat", "walk/take9.mat"}
    assert np.array_equal(whole["otdr"][..., :200], [noise((0, k, n)).T for k in range(2) for n in range(4)])
    writes.clear()
    writes.full_at = 5
    with pytest.raises(OSError, match="No space"):
        import_data(folder, output, skip_bad=True, overwrite=overwrite)
    writes.clear()
    writes.full_at = None
    xr.testing.assert_identical(import_data(folder, output, skip_bad=True, overwrite=overwrite), whole)
    assert len(writes) < 8


def test_workers_skip_the_same_damage(tmp_path):
    folder = holed_folders(tmp_path / "in")
    with cluster(workers=2):
        spread = import_data(folder, skip_bad=True)
    xr.testing.assert_identical(spread, import_data(folder, skip_bad=True))


def test_damage_is_named_though_no_segment_would_hold_it(tmp_path):
    save(tmp_path / "good.mat", noise(shape=(4000, 3)))
    damage(save(tmp_path / "short.mat", noise(shape=(3000, 3))), zero_middle)
    damage(save(tmp_path / "beside.mat", noise(shape=(4000, 3)), t=noise(shape=40_000)), zero_middle)
    skipped = import_data(tmp_path, segment_length=4000, skip_bad=True).skipped
    assert set(skipped) == {"short.mat", "beside.mat"} and all("damaged" in cause for cause in skipped.values())


def test_files_that_are_out_of_reach_for_a_while_cost_no_finished_block(tmp_path, writes, monkeypatch):
    folder, output, write = class_folders(tmp_path / "in", ".mat", files=4), tmp_path / "d.zarr", store._write_block

    def unmounting(*arguments):
        if arguments[-1].segments.start == 6:
            folder.rename(tmp_path / "away")
        return write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SagnacError, match="missing"):
        patch.setattr(store, "_write_block", unmounting)
        import_data(folder, output)
    (tmp_path / "away").rename(folder)
    writes.clear()
    assert import_data(folder, output).sizes["segment"] == 8 and len(writes) < 8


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


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("option", ["append", "overwrite"])
@pytest.mark.parametrize("name", ["position_m", "weather"])
def test_a_column_that_a_user_added_is_never_lost(tmp_path, old, option, name):
    xr.Dataset({name: ("segment", np.arange(4.0))}, attrs=open_dataset(old).attrs).to_zarr(old, mode="a")
    before = snapshot(old)
    with pytest.raises(SagnacError, match="did not write"):
        import_data(class_folders(tmp_path / "new", seed=1), old, **{option: True})
    assert snapshot(old) == before


def test_an_import_does_not_replace_a_dataset_that_holds_its_input(old):
    with pytest.raises(SagnacError, match="would replace the input"):
        import_data(save(old / "otdr" / "a.npy", noise()), old, overwrite=True)


def test_an_append_that_was_killed_between_its_renames_is_finished_by_repeating_it(tmp_path, old):
    kill = "lambda event, _: event == 'os.rename' and not os.path.exists(sys.argv[2]) and os._exit(9)"
    script = f"import os, sys, sagnac; sys.addaudithook({kill}); sagnac.import_data(*sys.argv[1:], append=True)"
    new = class_folders(tmp_path / "new", seed=1)
    assert subprocess.run([sys.executable, "-c", script, new, old], check=False).returncode == 9
    assert import_data(new, old, append=True).sizes["segment"] == 8
