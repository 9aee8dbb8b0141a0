import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagnac.bench.signals.features import kernels, octaves
from sagnac.bench.signals.features.octaves import AMPLITUDE_QUANTILES, OUTLINE, Octaves

RNG = np.random.default_rng(0)


def test_kernel_features_are_shares_of_a_plain_convolution():
    x, expected = RNG.standard_normal((3, 205)).cumsum(axis=1).astype(np.float32), []
    for width in (1, 2, 4, 8):
        scale = x[:, : 205 // width * width].reshape(3, -1, width).mean(axis=2)
        scale /= np.abs(np.diff(scale)).mean(axis=1, keepdims=True)
        for weights, biases in zip(kernels.WEIGHTS.T, kernels.BIASES.T, strict=True):
            output = np.array([np.correlate(row, weights) for row in scale])
            expected += [(output > bias).mean(axis=1) for bias in biases]
    np.testing.assert_allclose(kernels.kernel_features(Octaves(x).scales), np.transpose(expected), atol=1e-6)


def test_the_kernels_of_stored_models_stay_as_they_were():
    assert kernels.WEIGHTS[0, :2] == pytest.approx([0.42446, -0.2514], abs=1e-5)
    assert kernels.BIASES[-1, -2:] == pytest.approx([1.63566, 2.1248], abs=1e-5)


def test_levels_and_shape_are_numpys_quantiles():
    x, count = RNG.exponential(size=(2, 300)).astype(np.float32) - 1, len(AMPLITUDE_QUANTILES)
    found, rms = Octaves(x).describe(np.full((2, 1), 50.0)), np.sqrt((x**2).mean(axis=1, keepdims=True))
    quantiles = np.quantile(x, AMPLITUDE_QUANTILES, axis=1).T
    np.testing.assert_allclose(found[:, :count], np.log10(np.hypot(50 + quantiles, rms)), atol=1e-5)
    np.testing.assert_allclose(found[:, count + 1 : 2 * count + 1], quantiles / rms, atol=1e-5)


def test_rhythm_finds_the_rate_and_depth_of_a_modulation():
    envelope = 1 + 0.5 * np.sin(2 * np.pi * 5 * np.arange(128) / 128)
    depth = octaves._rhythm(envelope[None])[0]
    assert (depth.argmax(), 10 ** depth.max()) == (2, pytest.approx(0.5**2 / 4))


@pytest.mark.parametrize("correlation", [0.0, 0.6, 1.0])
def test_outlines_keep_the_correlation_of_two_channels(correlation):
    first, other = RNG.standard_normal((2, 200, 1000), np.float32)
    second = correlation * first + (1 - correlation**2) ** 0.5 * other
    one, two = (Octaves(x).outlines().reshape(200, -1, OUTLINE) for x in (first, second))
    np.testing.assert_allclose((one * two).sum(axis=2).mean(axis=0)[::2], correlation, atol=0.03)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 600), st.integers(-25, 25))
def test_any_length_and_unit_gives_finite_rows_that_owe_nothing_to_the_others(samples, decade):
    x = (np.random.default_rng(samples).standard_normal((3, samples)) * 10.0**decade).astype(np.float32)
    x[1] = 0

    def views(rows):
        found = Octaves(rows)
        return found.describe(np.zeros((len(rows), 1))), found.outlines(), kernels.kernel_features(found.scales)

    together, count = views(x), octaves.count_octaves(samples)
    assert all(np.isfinite(view).all() for view in together)
    np.testing.assert_equal([view[2:] for view in together], list(views(x[2:])))
    assert together[1].shape[1] == 2 * OUTLINE * len(octaves.outlined_octaves(count))
    assert together[2].shape[1] == kernels.PER_SCALE * count
    assert together[1].any(axis=1).tolist() == [True, False, True]
