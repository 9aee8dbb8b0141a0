import numpy as np
import pytest
import xarray as xr

from sagnac import SagnacError, from_arrays
from tests.data.files import column, noise

OTDR = noise(shape=(4, 3, 100))


def test_a_dataset_is_the_same_in_memory_and_on_disk(tmp_path):
    loop = noise(1, (4, 100), "float64")
    given = {"sagnac": loop, "recording": [1, 1, 2, None], "day": "NA", "sample_rate_hz": 100, "background_class": 0}
    dataset = from_arrays(OTDR, np.array([0, 0, 7, 7]), **given)
    assert np.array_equal(dataset["otdr"], OTDR) and np.array_equal(dataset["sagnac"], loop)
    assert (column(dataset, "recording"), column(dataset, "day")) == (["1", "1", "2", ""], ["NA"] * 4)
    assert (dataset.classes, dataset.background_class) == (["0", "7"], "0")
    xr.testing.assert_identical(from_arrays(OTDR, [0, 0, 7, 7], output=tmp_path / "d.zarr", **given), dataset)


def test_time_before_channels_must_be_declared():
    with pytest.raises(SagnacError, match="time_axis=1"):
        from_arrays(OTDR.swapaxes(1, 2))
    assert np.array_equal(from_arrays(OTDR.swapaxes(1, 2), time_axis=1)["otdr"], OTDR)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"otdr": OTDR[0]}, r"needs \(segment, channel, time\)"),
        ({"otdr": [OTDR[0], OTDR[0, :2]]}, "differ in shape"),
        ({"otdr": OTDR * 1j}, "real numbers"),
        ({"label": ["dig"] * 3}, "each of 4 segments"),
        ({"label": "d.zarr"}, "output="),
        ({"split": "dev"}, "train, test or empty"),
        ({"sagnac": OTDR[:, 0, 1:]}, r"\(4, 100\)"),
        ({"sample_rate_hz": 0}, "above 0"),
        ({"label": "dig", "background_class": "quiet"}, "no class is called quiet"),
    ],
)
def test_a_mistake_is_named(arguments, words):
    with pytest.raises(SagnacError, match=words):
        from_arrays(**{"otdr": OTDR, **arguments})
