import os
import shutil

import numpy as np
import pytest
import xarray as xr

from sagnac import SagnacError, from_arrays, info, open_dataset, simulate
from sagnac.data import store
from sagnac.data.schema import is_simulated, segment_table
from sagnac.data.units import conversion
from tests.data.files import damage, noise, zero_middle

HARMS = {
    "cut short": lambda chunk: os.truncate(chunk, 20),
    "holed": lambda chunk: damage(chunk, zero_middle),
    "lost": os.unlink,
    "lost with its folder": lambda chunk: shutil.rmtree(chunk.parent),
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHUNK_BYTES", 2400)
    return lambda samples: from_arrays(samples, ["dig", "walk"] * 3, output=tmp_path / "d.zarr") and tmp_path / "d.zarr"


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(("name", "dtype"), [("otdr", "u2"), ("otdr", "f4"), ("label", "f4")])
def test_a_damaged_or_lost_chunk_is_refused(write, name, dtype, harm):
    path = write(noise(shape=(6, 3, 200), dtype=dtype))
    HARMS[harm](max(chunk for chunk in (path / name / "c").rglob("*") if chunk.is_file()))
    with pytest.raises(SagnacError, match=rf"d\.zarr: it is damaged.*`{name}`"):
        open_dataset(path).load()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_a_silent_subset_that_xarray_saved_without_chunks_opens(write, tmp_path, dtype):
    xr.open_zarr(write(np.zeros((6, 3, 200), dtype)), chunks=None).isel(segment=[1]).to_zarr(tmp_path / "s.zarr")
    assert not open_dataset(tmp_path / "s.zarr")["otdr"].values.any()


def test_columns_may_be_bytes_or_one_value_and_have_no_other_axis():
    data = xr.Dataset({"otdr": (("segment", "channel", "time"), noise(shape=(2, 3, 9))), "day": "monday"})
    data = data.assign(label=("segment", np.array([b"dig", "挖".encode()])), snr_db=("segment", [1, 2]))
    assert list(info(data)["classes"]) == ["dig", "挖"] and not is_simulated(data)
    assert segment_table(open_dataset(data))["day"].tolist() == ["monday"] * 2
    with pytest.raises(SagnacError, match="has the dimensions"):
        open_dataset(xr.concat([data, data], "time", data_vars="all"))


def test_class_names_that_look_alike_are_one_class_or_are_refused():
    assert from_arrays(np.ones((2, 1, 9)), ["cafe\u0301 ", "caf\xe9"]).classes == ["café"]
    with pytest.raises(SagnacError, match="differ only in case"):
        from_arrays(np.ones((2, 1, 9)), ["background", "Background"])


def test_a_scenario_does_not_lose_a_misspelt_background_class():
    with pytest.raises(SagnacError, match=r"background_class is Background.*did you mean background"):
        simulate("B", segments=3, settings={"background_class": "Background"})


def test_a_short_chunk_without_a_checksum_is_refused_on_opening(write, monkeypatch):
    create = store.zarr.create_array
    monkeypatch.setattr(
        store.zarr, "create_array", lambda *path, **keys: create(*path, **keys | {"compressors": store.BloscCodec()})
    )
    path = write(noise(shape=(6, 3, 200)))
    damage(path / "otdr/c/1/0/0", lambda content: content[:-9])
    with pytest.raises(SagnacError, match="otdr/c/1/0/0 is truncated"):
        open_dataset(path)


@pytest.mark.parametrize(
    ("unit", "to", "factor"),
    [("ft", "m", 0.3048), ("µε/s", "nm/m/s", 1000), ("nϵ / s", "1/s", 1e-9), ("mrad", "rad", 1e-3)]
    + [(unit, "strain/s", None) for unit in ("rad/s", "counts/s", "strain", "dB", "a.u.", "9**9**9**9")],
)
def test_only_units_of_one_quantity_convert(unit, to, factor):
    assert conversion(unit, to) == factor
