import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import kurtosis, skew

from sagnac.bench.routes.networks import spectra
from sagnac.bench.routes.networks.probe import Probe, fit_probe, summarise, summary_size


def fitted(summaries, labels, balanced=False):
    probe = Probe(summaries.shape[1], labels.max() + 1)
    for name, array in fit_probe(summaries, labels, labels.max() + 1, balanced).items():
        getattr(probe, name)[...] = array
    return probe


@pytest.mark.parametrize(("n_classes", "balanced"), [(2, False), (3, False), (3, True)])
def test_a_probe_finds_the_posterior_of_gaussian_classes(n_classes, balanced):
    rng, shares = np.random.default_rng(0), softmax(np.arange(n_classes))
    labels = rng.choice(n_classes, 8000, p=shares)
    x = np.eye(n_classes)[labels] + rng.standard_normal((len(labels), n_classes))
    found = softmax(fitted(3 * x + 7, labels, balanced)(3 * x + 7), axis=1)
    assert np.abs(found - softmax(x + (0 if balanced else np.log(shares)), axis=1)).mean() < 0.015


def test_a_summary_ignores_dead_channels_and_a_dead_sensor_has_no_opinion():
    x = np.random.default_rng(0).exponential(size=(3, 2, 256)).astype(np.float32)
    x -= x.mean(axis=2, keepdims=True)
    x[0, 1], x[1], x[2] = 0, x[0, 0], 0
    summaries = np.asarray(summarise(x, spectra.views(x, 8, bridging=False), noise_floor=False))
    assert summaries.shape == (3, summary_size(1))
    np.testing.assert_allclose(summaries[0], summaries[1], atol=1e-4)
    shape = np.arcsinh(skew(x[0, 0])), np.log1p(kurtosis(x[0, 0], fisher=False))
    np.testing.assert_allclose(summaries[0, :2], 2 * np.array(shape), rtol=1e-4)
    np.testing.assert_array_equal(fitted(summaries + np.arange(3)[:, None], np.array([0, 1, 1]))(summaries)[2], 0)
