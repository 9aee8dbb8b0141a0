import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate

from sagnac.bench.routes.networks.cao import MIN_SAMPLES, CaoCnn
from sagnac.bench.routes.networks.cnn import Encoder, FusionCnn
from sagnac.bench.routes.networks.layers import band_filters, by_frames, convolve


@settings(max_examples=10)
@given(st.integers(1, 5), st.integers(1, 4), st.integers(1, 3), st.integers(0, 20))
def test_convolution_equals_scipys_correlation(stride, parts, features, spare):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, stride * parts + spare, features), np.float32)
    kernel = rng.standard_normal((stride * parts, features, 3), np.float32)
    expected = [[correlate(row, kernel[..., n], "valid")[::stride, 0] for n in range(3)] for row in x]
    np.testing.assert_allclose(convolve(x, by_frames(kernel, stride)), np.transpose(expected, (0, 2, 1)), atol=1e-4)


def test_convolution_has_the_gradients_of_xlas_own():
    rng = np.random.default_rng(0)
    x, kernel = rng.standard_normal((2, 39, 3), np.float32), rng.standard_normal((12, 3, 5), np.float32)

    def reference(x, kernel, stride):
        return jax.lax.conv_general_dilated(x, kernel, (stride,), "VALID", dimension_numbers=("NWC", "WIO", "NWC"))

    ours, theirs = (
        jax.jit(jax.grad(lambda x, kernel, layer=layer: (layer(x, kernel, 4) ** 2).sum(), (0, 1)))(x, kernel)
        for layer in (lambda x, kernel, stride: convolve(x, by_frames(kernel, stride)), reference)
    )
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-3)


@pytest.mark.parametrize("taps", [32, 64, 128])
def test_band_filters_have_unit_energy_and_rise_through_the_whole_spectrum(taps):
    filters = band_filters(taps, 16, np.random.default_rng(0))[:, 0]
    power = np.abs(np.fft.rfft(filters, 1024, axis=0)) ** 2
    centres = np.fft.rfftfreq(1024) @ power / power.sum(axis=0)
    np.testing.assert_allclose((filters**2).sum(axis=0), 1)
    assert centres[0] < 0.02
    assert centres[-1] > 0.4
    assert (np.diff(centres) > 0).all()


@pytest.mark.parametrize("n_samples", [1, 39, 40, 257, 3334, 20_001])
def test_encoder_gives_one_vector_for_a_segment_of_any_length(n_samples):
    encoder = Encoder(3, n_samples, np.random.default_rng(0))
    assert jax.eval_shape(encoder, np.zeros((2, 3, n_samples), np.float32)).shape == (2, 128)


def test_cao_network_has_the_400_features_of_the_original():
    assert CaoCnn(12, 10_000, 6, np.random.default_rng(0)).kernel.shape == (400, 6)


@pytest.mark.parametrize(("n_channels", "n_samples"), [(12, 3001), (1, MIN_SAMPLES), (13, 2600)])
def test_cao_network_equals_its_description_in_xlas_image_operations(n_channels, n_samples):
    rng = np.random.default_rng(0)
    network = CaoCnn(n_channels, n_samples, 6, rng)
    image = rng.integers(0, 256, (2, n_channels, n_samples), np.uint8)

    def block(x, layer, shape, stride, border):
        kernel = layer.kernel[...].transpose(1, 0, 2).reshape(shape).transpose(2, 0, 1, 3)
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (1, stride), [(1, 1)] * 2, dimension_numbers=layout)
        x = jax.nn.relu(x + layer.bias[...][None, None, None])
        borders = [(0, 0), (border, border), (border, border), (0, 0)]
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), borders)

    def reference(image):
        hidden = block(image[..., None].astype(np.float32), network.first, (200, 1, 3, 5), 50, border=1)
        features = block(hidden, network.second, (20, 5, 2, 10), 4, border=0)
        return features.reshape(2, -1) @ network.kernel[...] + network.bias[...][None]

    np.testing.assert_allclose(jax.jit(network.__call__)(image), jax.jit(reference)(image), atol=1e-3)


def test_fusion_network_with_no_confidence_keeps_a_third_of_its_scores():
    rng = np.random.default_rng(0)
    network, vectors = FusionCnn([0], [1], 256, 3, rng), rng.random((2, 4, 128), np.float32)
    logits = []
    for bias in (-100, 100):
        network.output.bias[...] = jax.numpy.array([0, 0, 0, bias], np.float32)
        logits.append(network.decide(*vectors))
    np.testing.assert_allclose(3 * logits[0], logits[1], rtol=1e-5)
