import jax
import numpy as np
import optax
import pytest
from flax import linen, nnx

from sagnac.bench.routes.interface import TrainingSettings
from sagnac.bench.routes.networks.adapters import flax_route, torch_route
from sagnac.bench.routes.networks.flax_learner import FlaxLearner
from sagnac.bench.routes.networks.imbalance import objective
from sagnac.bench.routes.networks.route import NetworkRoute
from sagnac.errors import SagnacError

BUDGET = {"learning_rate": 0.02}


class WithState(nnx.Module):
    def __init__(self, task):
        rngs = nnx.Rngs(task.seed)
        self.conv = nnx.Conv(task.n_channels, 16, 9, strides=4, rngs=rngs)
        self.norm = nnx.BatchNorm(16, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.output = nnx.Linear(16, task.n_classes, rngs=rngs)

    def __call__(self, x):
        return self.output(self.dropout(nnx.relu(self.norm(self.conv(x.transpose(0, 2, 1)))).mean(axis=1)))


class Linen(linen.Module):
    n_classes: int

    @linen.compact
    def __call__(self, x):
        return linen.Dense(self.n_classes)(linen.relu(linen.Conv(16, 9, 4)(x.transpose(0, 2, 1))).mean(axis=1))


def torch_model(task):
    nn = pytest.importorskip("torch").nn
    layers = nn.Conv1d(task.n_channels, 16, 9, 4), nn.BatchNorm1d(16), nn.ReLU(), nn.AdaptiveAvgPool1d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.1), nn.Linear(16, task.n_classes))


@pytest.mark.parametrize("kind", ["nnx", "linen", "torch"])
def test_users_network_learns_predicts_each_segment_alone_and_is_restored(kind, make_task, tones, accuracy):
    if kind == "torch":
        pytest.importorskip("torch")
    adapter, make = {
        "nnx": (flax_route, WithState),
        "linen": (flax_route, lambda task: Linen(task.n_classes)),
        "torch": (torch_route, torch_model),
    }[kind]
    route = adapter(make, make_task(BUDGET))
    route.fit(tones(240, 0), tones(30, 1))
    test = tones(90, 2)
    assert accuracy(route, test) > 0.95
    np.testing.assert_allclose(route.predict_proba(test.x[:2]), route.predict_proba(test.x[:])[:2], atol=1e-5)
    restored = adapter(make, make_task(BUDGET, seed=1))
    restored.load_state(route.state())
    np.testing.assert_array_equal(restored.predict_proba(test.x[:]), route.predict_proba(test.x[:]))


def test_batch_statistics_are_updated_and_the_users_own_module_is_not(make_task, tones):
    task = make_task(BUDGET)
    module = WithState(task)
    route = flax_route(lambda task: module, task)
    route.fit(tones(48, 0), tones(6, 1))
    assert np.abs(route.state()["network.norm.var"] - 1).max() > 0.1
    np.testing.assert_array_equal(module.norm.var[...], 1)


def test_a_network_of_the_wrong_shape_is_refused_before_training(make_task):
    with pytest.raises(SagnacError, match=r"gives shape \(2, 5\).*task.n_classes"):
        flax_route(lambda task: Linen(5), make_task())
    with pytest.raises(SagnacError, match=r"fails on a trial batch.*4 channels"):
        flax_route(lambda task: WithState(make_task(n_channels=3)), make_task())


class Masked(nnx.Module):
    def __init__(self):
        self.output = nnx.Linear(4, 3, rngs=nnx.Rngs(0))

    def __call__(self, x, shown):
        return self.output(x.mean(axis=2) * shown)


@pytest.mark.parametrize("piece_size", [None, 3])
def test_steps_equal_optaxs_clipped_adamw_whole_or_in_pieces(piece_size):
    rng = np.random.default_rng(0)
    arguments, labels = (rng.standard_normal((8, 4, 2), np.float32), np.ones((8, 4), np.float32)), np.arange(8) % 3
    module = Masked()
    learner = FlaxLearner(module, piece_size)
    learner.start(objective("plain", labels, 3, 0), TrainingSettings(batch_size=8, max_gradient_norm=0.1))
    recipe = optax.chain(optax.clip_by_global_norm(0.1), optax.adamw(0.1, weight_decay=0.05))
    optimiser = nnx.Optimizer(module, recipe, wrt=nnx.Param)

    def cross_entropy(module):
        return optax.softmax_cross_entropy_with_integer_labels(module(*arguments), labels).mean()

    for _ in range(5):
        learner.step(arguments, labels, 0.1)
        optimiser.update(module, nnx.grad(cross_entropy)(module))
    np.testing.assert_allclose(learner.logits(arguments), module(*arguments), atol=1e-5)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), learner.module, module)


def test_a_hook_gives_the_network_further_arguments(make_task, tones):
    def hide_some(rng, x):
        return x, rng.integers(0, 2, x.shape[:2]).astype(np.float32)

    route = NetworkRoute(FlaxLearner(Masked()), make_task(), hook=hide_some, validation_hook=hide_some)
    route.fit(tones(30, 0), tones(6, 1))
    x = tones(20, 2).x[:]
    assert np.ptp(route.predict_proba(x, np.zeros((20, 4), np.float32)), axis=0).max() == 0
    assert np.ptp(route.predict_proba(x, np.ones((20, 4), np.float32)), axis=0).min() > 0
