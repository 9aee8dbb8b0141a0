import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from sagnac.bench.routes.interface import Examples
from sagnac.bench.routes.networks.adapters import flax_route
from sagnac.bench.routes.networks.imbalance import epoch_order, loss, objective
from sagnac.bench.signals.rows import Rows

LABELS = np.repeat([0, 1, 2], [30, 8, 2])
LOGITS = np.random.default_rng(0).standard_normal((40, 3), np.float32)


def loss_under(remedy, logits=LOGITS):
    return loss(logits, LABELS, objective(remedy, LABELS, 3, focal_gamma=2))


def test_plain_loss_is_scikit_learns_log_loss():
    assert loss_under("plain") == pytest.approx(log_loss(LABELS, softmax(LOGITS, axis=1)), rel=1e-5)


def test_class_weights_are_scikit_learns_balanced_ones():
    expected = log_loss(LABELS, softmax(LOGITS, axis=1), sample_weight=compute_sample_weight("balanced", LABELS))
    assert loss_under("class-weights") == pytest.approx(expected, rel=1e-5)


def test_logit_adjustment_multiplies_the_probabilities_by_the_prior():
    expected = log_loss(LABELS, softmax(LOGITS + np.log([30, 8, 2]), axis=1))
    assert loss_under("logit-adjustment") == pytest.approx(expected, rel=1e-5)


def test_focal_loss_of_a_uniform_guess_is_its_closed_form():
    assert loss_under("focal-loss", 0 * LOGITS) == pytest.approx((2 / 3) ** 2 * np.log(3), rel=1e-5)


@pytest.mark.parametrize("remedy", ["plain", "focal-loss"])
def test_gradient_vanishes_where_the_network_is_certain_and_right(remedy):
    certain = 200 * np.eye(3, dtype=np.float32)[LABELS]
    np.testing.assert_allclose(jax.grad(lambda logits: loss_under(remedy, logits))(certain), 0, atol=1e-9)


def test_balanced_sampling_draws_the_classes_equally():
    order = epoch_order("balanced-sampling", LABELS, 9000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(LABELS[order]), 3000, atol=150)


@given(st.integers(1, 200))
def test_plain_epoch_shows_every_segment_equally_often(length):
    counts = np.bincount(epoch_order("plain", LABELS, length, np.random.default_rng(0)), minlength=40)
    assert counts.sum() == length
    assert np.ptp(counts) <= 1


class Linear(nnx.Module):
    def __init__(self, task):
        self.layer = nnx.Linear(1, 2, rngs=nnx.Rngs(task.seed))

    def __call__(self, x):
        return self.layer(x[:, 0, :1])


@pytest.mark.parametrize(
    ("remedy", "expected"),
    [("plain", 0.1), ("class-weights", 0.5), ("balanced-sampling", 0.5), ("logit-adjustment", 0.5)],
)
def test_midway_between_two_gaussians_a_remedy_replaces_the_prior_by_a_half(make_task, remedy, expected):
    def examples(seed):
        y = (np.arange(2000) % 10 == 0).astype(int)
        x = np.random.default_rng(seed).standard_normal(2000) + 2 * y - 1
        return Examples(Rows.of(x[:, None, None].astype(np.float32)), y)

    budget = {"epochs": 20, "learning_rate": 0.05, "weight_decay": 0, "max_gradient_norm": 0, "batch_size": 64}
    task = make_task(budget, classes=("common", "rare"), n_channels=1, n_samples=1, imbalance=remedy)
    route = flax_route(Linear, task)
    route.fit(examples(0), examples(1))
    assert route.predict_proba(np.zeros((1, 1, 1), np.float32))[0, 1] == pytest.approx(expected, abs=0.07)
