from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sagnac.bench.signals import features
from sagnac.bench.signals.features import FeatureSettings, feature_names
from sagnac.bench.signals.features.bands import resolutions
from tests.bench.signals.features import reference

SETTINGS = FeatureSettings(scales=(1, 2, 6, 11))
RATE_HZ = 10_000 / 3


def extract(x, family, settings):
    return features.extract(x[None], [family], settings)[family][0]


def wandering(samples):
    noise = np.random.default_rng(samples).normal(size=(3, samples))
    return (noise + 0.1 * noise.cumsum(axis=-1) + 0.3 * noise**2).astype(np.float32)


@pytest.mark.parametrize("size", [1, 1e-12, 1e12])
def test_time_statistics_equal_scipys_at_any_size(size):
    x = wandering(3334) * np.float32(size)
    np.testing.assert_allclose(extract(x, "time", SETTINGS), reference.time_statistics(x.astype(float)), atol=1e-4)


@pytest.mark.parametrize(("samples", "size"), [(3334, 1), (3334, 1e-25), (256, 1), (101, 1)])
def test_band_energies_equal_scipys(samples, size):
    x = wandering(samples) * np.float32(size)
    ours = extract(x, "stft", SETTINGS)
    np.testing.assert_allclose(ours, reference.band_energies(x.astype(float)), atol=1e-4)
    assert ours.shape[-1] == len(feature_names("stft", SETTINGS, samples, None))


@pytest.mark.parametrize("frequency_hz", [2, 4.5, 7, 15, 42, 85, 470, 1400])
def test_a_tone_lands_in_the_band_that_is_named_for_it_with_its_power(frequency_hz):
    tone = 2 * np.sin(2 * np.pi * frequency_hz * np.arange(3334) / RATE_HZ) * np.ones((3, 1))
    names = feature_names("stft", SETTINGS, 3334, RATE_HZ)
    values = extract(tone.astype(np.float32), "stft", SETTINGS)[0].tolist()
    power, name = max((10**value, name) for name, value in zip(names, values, strict=True) if "power" in name)
    low_hz, high_hz = map(float, name.split("_")[2:4])
    assert low_hz < frequency_hz < high_hz
    assert 0.6 * 2 < power < 1.01 * 2


@given(st.integers(4, 200_000), st.integers(8, 200), st.integers(1, 12))
def test_bands_cover_the_spectrum_without_a_gap(samples, half_window, per_octave):
    plan = resolutions(samples, 2 * half_window, per_octave)
    assert plan[0].edges[0] == 1
    assert plan[-1].edges[-1] == plan[-1].window // 2 + 1
    for longer, shorter in pairwise(plan):
        assert abs(longer.edges[-1] - shorter.edges[0] / shorter.window * longer.window) <= 0.5


@pytest.mark.parametrize("order", [2, 3, 4, 5])
@given(x=arrays(np.int8, (2, 71), elements=st.integers(-2, 2), fill=st.nothing()))
def test_permutation_entropy_equals_antropys_with_ties(order, x):
    ours = extract(x.astype(np.float32), "mpe", FeatureSettings(scales=(1, 2, 6, 11), entropy_order=order))
    np.testing.assert_allclose(ours, reference.permutation_entropies(x, (1, 2, 6, 11), order), atol=1e-5)


@given(arrays(np.int8, (2, 71), elements=st.integers(-2, 2), fill=st.nothing()))
def test_zero_crossing_rate_equals_antropys_with_zeros(x):
    ours = extract(x.astype(np.float32), "zcr", SETTINGS)
    np.testing.assert_allclose(ours, reference.zero_crossing_rates(x, (1, 2, 6, 11)), atol=1e-6)


def test_permutation_entropy_of_real_counts_equals_antropys(real_data):
    from scipy.io import loadmat

    counts = loadmat(min((real_data / "bjtu").rglob("*.mat")))["data"].T
    ours = extract(counts.astype(np.float32), "mpe", SETTINGS)
    np.testing.assert_allclose(ours, reference.permutation_entropies(counts, (1, 2, 6, 11)), atol=1e-5)


@pytest.mark.parametrize("family", ["time", "stft"])
def test_a_dead_channel_reads_as_quiet_at_the_scale_of_the_others(family):
    x = wandering(3334) * np.float32(1e-9)
    live = extract(x, family, SETTINGS)
    x[1] = 0
    found = extract(x, family, SETTINGS)
    np.testing.assert_array_equal(found[[0, 2]], live[[0, 2]])
    assert np.abs(found - live).max() < 3
