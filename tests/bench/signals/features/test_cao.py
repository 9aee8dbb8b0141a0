import numpy as np
import pytest

from sagnac.bench.signals.features import cao
from tests.bench.signals.features import reference

NOISE = np.random.default_rng(0).normal(size=(3, 500))


@pytest.mark.parametrize(
    "raw", [(8000 + 15 * NOISE).astype(np.uint16), (1e-12 * NOISE).astype(np.float32), 1e9 + NOISE]
)
def test_statistics_equal_numpys_in_double_precision(raw):
    np.testing.assert_allclose(cao.statistics(raw), reference.cao_statistics(raw), rtol=2e-5)


def test_the_difference_of_counts_does_not_wrap():
    falling = np.arange(500, 0, -1, dtype=np.uint16) * np.ones((3, 1), np.uint16)
    assert cao.statistics(falling)[0, cao.NAMES.index("cao_difference_maximum")] == -1


def test_the_image_scales_all_channels_together():
    raw = np.array([[100, 200, 151], [300, 610, 100]], np.uint16)
    assert cao.image(raw).tolist() == [[0, 50, 26], [100, 255, 0]]


def test_a_dead_channel_does_not_flatten_the_image():
    raw = (8000 + 15 * NOISE).astype(np.uint16)
    np.testing.assert_array_equal(cao.image(np.vstack([raw, 0 * raw[:1]]))[:3], cao.image(raw))
