import json

import numpy as np

from sagnac import import_data, info
from sagnac.data import store, summary
from tests.data.files import class_folders, noise, save
from tests.synthetic import save as save_dataset
from tests.synthetic import tones


def test_info_counts_a_store_that_plain_xarray_wrote(tmp_path, cli):
    dataset = tones(classes=("background", "[b]NA[/b]"))
    dataset["otdr"][7, 1, 3] = np.nan
    path = save_dataset(dataset, tmp_path / "d.zarr")
    found = json.loads(cli("info", path, "--json").out)
    assert found["classes"]["[b]NA[/b]"] == {"segments": 40, "recordings": 10, "days": 5, "train": 32, "test": 8}
    assert (found["segments"], found["channels"], found["samples"], found["sample_rate_hz"]) == (80, 4, 256, 1000)
    assert found["health"]["first_non_finite_segments"] == [7]
    text = cli("info", path).out
    assert "[b]NA[/b]" in text and "NaN, infinite or" in text


def test_a_large_dataset_uses_imports_counts_and_its_subset_does_not(tmp_path, monkeypatch):
    save(class_folders(tmp_path, files=4) / "dig" / "take2.npy", noise() * [1, 0, 1])
    dataset = import_data(tmp_path)
    monkeypatch.setattr(summary, "QUICK_CHECK_BYTES", 0)
    monkeypatch.setattr(summary, "_SAMPLED_BYTES", 2 * 4800)
    monkeypatch.setattr(store, "CHUNK_BYTES", 4800)
    assert info(dataset)["health"]["dead_channels"] == {"1": 1}
    subset = dataset.isel(segment=slice(4))
    assert "from 50.0% of the samples" in repr(info(subset))
    assert info(subset, check=True)["health"]["dead_channels"] == {"1": 1}
