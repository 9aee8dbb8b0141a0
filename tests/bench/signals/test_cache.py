import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import xarray as xr

from sagnac.bench.signals import cache
from sagnac.bench.signals.conditioning import PreprocessSettings, resample
from sagnac.bench.signals.features import FeatureSettings
from sagnac.bench.signals.frontend import FrontEnd
from sagnac.data.batches import batch_slices, fingerprint
from sagnac.errors import SagnacError
from sagnac.jobs import source_digest

FRONT_END = FrontEnd(sample_rate_hz=10_000, features=FeatureSettings(scales=(1,)))
VIEW_GB = 6 * 2 * 100 * 4 / 1e9


def dataset(seed=0, rate_hz=10_000):
    otdr = np.random.default_rng(seed).normal(size=(6, 2, 300)).astype(np.float32)
    return xr.Dataset({"otdr": (("segment", "channel", "time"), otdr)}, attrs={"sample_rate_hz": rate_hz})


def prepare(data, views=("signals",), front_end=FRONT_END, **options):
    return cache.prepare(data, fingerprint(data), front_end, views, **options)


def expected(data):
    return FRONT_END.compute(data["otdr"].values, None, ["signals"])["signals"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SAGNAC_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "batch_slices", partial(batch_slices, batch_bytes=2 * 2400))
    return tmp_path / "views"


@pytest.fixture
def written(monkeypatch):
    """The (view, first segment) of each unit that is computed."""
    units, write = [], cache._write

    def watch(source, unit):
        write(source, unit)
        units.extend((view, unit[0].start) for view in unit[1])

    monkeypatch.setattr(cache, "_write", watch)
    return units


def test_views_are_computed_once_and_a_later_one_alone(written):
    np.testing.assert_array_equal(prepare(dataset())["signals"][:], expected(dataset()))
    written.clear()
    prepare(dataset(), ["signals", "zcr"])
    assert sorted(written) == [("zcr", 0), ("zcr", 2), ("zcr", 4)]


def test_one_changed_sample_misses_the_cache():
    data = dataset()
    prepare(data)
    data["otdr"][5, 1, 7] += 1
    np.testing.assert_array_equal(prepare(data)["signals"][:], expected(data))


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({"preprocess": PreprocessSettings(detrend="constant")}, {"signals", "zcr"}),
        ({"features": FeatureSettings(scales=(2,))}, {"zcr"}),
    ],
)
def test_changed_settings_miss_only_the_views_that_they_shape(written, change, missed):
    views = ["signals", "zcr", "cao-image"]
    prepare(dataset(), views)
    written.clear()
    prepare(dataset(), views, FRONT_END.model_copy(update=change))
    assert {view for view, _ in written} == missed


def test_changed_code_misses_the_cache(written, monkeypatch):
    prepare(dataset())
    monkeypatch.setattr(cache, "CODE_VERSION", "other")
    prepare(dataset())
    assert len(written) == 6


def test_the_code_version_follows_every_source_file_through_moves_and_links(tmp_path):
    (package := tmp_path / "package").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (package / "linked").symlink_to(tmp_path / "elsewhere")
    (package / "constants.py").write_text("LIMIT = 1")
    before = source_digest(package)
    moved = (package / "constants.py").rename(tmp_path / "elsewhere/limits.py")
    assert source_digest(package) == before
    moved.write_text("LIMIT = 2")
    assert source_digest(package) != before


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-20]),
        lambda file: file.write_bytes(file.read_bytes()[:300] + bytes(8) + file.read_bytes()[308:]),
        lambda file: file.write_bytes(file.with_name("0.npy").read_bytes()),
    ],
    ids=["removed", "emptied", "cut short", "zeros inside", "another batch"],
)
def test_a_damaged_file_alone_is_computed_again(folder, written, damage):
    prepare(dataset())
    written.clear()
    damage(next(folder.glob("*/2.npy")))
    np.testing.assert_array_equal(prepare(dataset())["signals"][:], expected(dataset()))
    assert written == [("signals", 2)]


def test_rows_come_in_the_order_asked_from_batches_of_unequal_size(folder, monkeypatch):
    monkeypatch.setattr(cache, "batch_slices", partial(batch_slices, batch_bytes=11 * 2400))
    data = xr.concat([dataset(seed) for seed in range(4)], "segment")
    rows, order = prepare(data)["signals"], np.random.default_rng(0).integers(24, size=100)
    np.testing.assert_array_equal(rows[order], expected(data)[order])
    assert sorted(len(np.load(file)) for file in folder.glob("*/*")) == [2, 11, 11]


def test_another_rate_is_resampled_and_cropped():
    data = dataset(rate_hz=8000)
    resampled = resample(data["otdr"].values, 8000, 10_000)[..., :300]
    found = prepare(data, samples=300)["signals"][:]
    np.testing.assert_array_equal(found, FRONT_END.compute(resampled, None, ["signals"])["signals"])
    with pytest.raises(SagnacError, match="give 375 samples, and 400 are needed"):
        prepare(data, samples=400)


def test_an_interrupted_fill_is_never_read_and_resumes(folder, written, monkeypatch):
    write = cache._write

    def interrupt(source, unit):
        if unit[0].start == 4:
            raise KeyboardInterrupt
        write(source, unit)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cache, "_write", interrupt)
        patch.setattr(cache, "THREADS", 1)
        prepare(dataset())
    np.testing.assert_array_equal(prepare(dataset())["signals"][:], expected(dataset()))
    assert [start for _, start in written] == [0, 2, 4]


def test_jobs_that_want_one_entry_at_once_compute_it_once(written):
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(prepare, [dataset()] * 3))
    assert len(written) == 3
    for views in found:
        np.testing.assert_array_equal(views["signals"][:], expected(dataset()))


def test_the_cap_evicts_the_least_recently_used_and_never_a_users_file(folder, written, monkeypatch):
    monkeypatch.setenv("SAGNAC_CACHE_GB", str(2.5 * VIEW_GB))
    folder.mkdir()
    (folder / "mine.npy").write_text("x")
    for seed in (0, 1, 0, 2):
        prepare(dataset(seed))
        gc.collect()
    written.clear()
    prepare(dataset(0))
    assert not written
    assert len(list(folder.glob("*.batches"))) == 2
    assert (folder / "mine.npy").exists()


def test_rows_in_use_outlast_the_cap(monkeypatch):
    monkeypatch.setenv("SAGNAC_CACHE_GB", "0")
    taken = prepare(dataset())["signals"].take(np.array([4]))
    gc.collect()
    prepare(dataset(1))
    np.testing.assert_array_equal(taken[:], expected(dataset())[4:5])


def test_another_process_holds_its_entry_until_it_is_killed(folder, monkeypatch):
    monkeypatch.setenv("SAGNAC_CACHE_GB", "0")
    prepare(dataset())
    (entry,) = folder.glob("*.batches")
    hold = f"from {cache.__name__}_folder import *; CacheFolder.of_user().pin({entry.stem!r}); print(); input()"
    with subprocess.Popen([sys.executable, "-uc", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        prepare(dataset(1))
        assert entry.exists()
        other.kill()
    prepare(dataset(2))
    assert not entry.exists()


@pytest.mark.parametrize(("name", "value"), [("SAGNAC_CACHE_GB", "lots"), ("SAGNAC_CACHE", __file__)])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SagnacError, match=name):
        prepare(dataset())
