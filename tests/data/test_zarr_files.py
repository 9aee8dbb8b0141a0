import warnings

import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

from sagnac import from_arrays
from sagnac.data import store, zarr_files
from tests.data.files import column, noise


def chunk_files(array):
    return {path.relative_to(array): path.read_bytes() for path in array.glob("c/**/*") if path.is_file()}


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float32", "float64"])
@pytest.mark.parametrize("chunk_bytes", [1 << 8, 1 << 14])
def test_signals_and_text_are_stored_as_zarr_and_xarray_store_them(tmp_path, monkeypatch, dtype, chunk_bytes):
    monkeypatch.setattr(store, "CHUNK_BYTES", chunk_bytes)  # both leave chunks that the array does not fill
    otdr, labels = (noise(shape=(7, 3, 401)) % 100 + 1).astype(dtype), np.array(["挖掘", "", "NA", *"abcd"], object)
    from_arrays(otdr, labels, output=tmp_path / "ours")
    ours = zarr.open_group(tmp_path / "ours", use_consolidated=True)
    xr.Dataset({"label": ("segment", labels)}).to_zarr(tmp_path / "theirs", consolidated=False)
    theirs = zarr.open_group(tmp_path / "theirs")
    theirs.create_array(
        "otdr",
        data=otdr,
        chunks=ours["otdr"].chunks,
        compressors=None if otdr.dtype.kind == "f" else BloscCodec(cname="lz4", shuffle="bitshuffle"),
        dimension_names=("segment", "channel", "time"),
        attributes={"quantity": "unknown", "units": "unknown"},
    )
    for name in ("otdr", "label"):
        assert ours[name].metadata == theirs[name].metadata
        assert chunk_files(tmp_path / "ours" / name) == chunk_files(tmp_path / "theirs" / name)
    with warnings.catch_warnings(action="error"):
        assert np.array_equal(xr.open_zarr(tmp_path / "ours")["otdr"], otdr)


def test_text_of_several_chunks_keeps_its_order_and_its_empty_stretches(tmp_path, monkeypatch):
    monkeypatch.setattr(zarr_files, "TEXTS_A_CHUNK", 2)
    labels = ["a", "b", "", "", "", "c", "d"]
    assert column(from_arrays(np.ones((7, 1, 4)), labels, output=tmp_path / "d.zarr"), "label") == labels
