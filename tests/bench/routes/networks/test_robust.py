import jax
import numpy as np
import pytest
from scipy.special import softmax

from sagnac.bench.routes.interface import Examples
from sagnac.bench.routes.networks.robust import Parts, RobustNet
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.bench.signals.rows import Rows

HYBRID = {"n_channels": 9, "inputs": "hybrid", "quantity": "phase", "background_class": "background"}


@pytest.fixture(scope="module")
def heard(tones):
    """Tones on one φ-OTDR channel, and on a loop whose values are a thousand times smaller."""

    def make(count, seed, n_channels=8):
        fibre, loop = tones(count, seed, n_channels=n_channels), tones(count, seed + 100, n_channels=1)
        return Examples(Rows.of(np.concatenate([0.1 * fibre.x[:], 1e-4 * loop.x[:]], axis=1)), fibre.y)

    return make


@pytest.fixture(scope="module")
def route(make_task, heard):
    route = BUILT_IN["robust-net"].build(make_task(**HYBRID))
    route.fit(heard(240, 0), heard(30, 1))
    return route


@pytest.mark.parametrize("dead", [slice(0), slice(-1), slice(-1, None)], ids=["neither", "fibre", "loop"])
def test_either_sensor_may_fail(route, heard, accuracy, dead):
    test = heard(90, 2)
    x = test.x[:]
    x[:, dead] = 0
    assert accuracy(route, Examples(Rows.of(x), test.y)) > 0.95


def test_signs_and_the_direction_along_the_fibre_change_nothing(route, heard):
    x = heard(9, 2).x[:]
    mirrored = x[:, [*range(7, -1, -1), 8]] * np.resize(np.float32([1, -1]), (9, 1))
    np.testing.assert_allclose(route.predict_proba(mirrored), route.predict_proba(x), atol=1e-4)


def test_gains_forty_decibels_apart_change_no_decision(route, heard):
    x = heard(90, 2).x[:]
    gained = x * np.resize(np.float32([0.03, 3, 1, 1]), (9, 1))  # any higher, and phase would seem to slip
    np.testing.assert_array_equal(route.predict_proba(gained).argmax(axis=1), route.predict_proba(x).argmax(axis=1))


def test_saved_network_takes_another_number_of_channels(route, make_task, heard, accuracy):
    restored = BUILT_IN["robust-net"].build(make_task(seed=3, **HYBRID))
    restored.load_state(route.state())
    test = heard(90, 2, n_channels=24)
    x = test.x[:]
    x[:, -1] = 0
    assert accuracy(restored, Examples(Rows.of(x), test.y)) > 0.9


def test_silence_and_a_millionfold_signal_give_finite_probabilities(route, heard):
    x = heard(3, 2).x[:]
    identical = x[:, [0] * 9]
    assert np.isfinite(route.predict_proba(np.concatenate([0 * x, 1e6 * x, identical]))).all()


@pytest.mark.parametrize(("n_channels", "n_samples"), [(1, 1), (2, 100), (12, 1700), (200, 20_000)])
@pytest.mark.parametrize("parts", [Parts(), Parts(noise_floor=False, bridging=False, attention=False)])
def test_any_shape_gives_a_row_of_logits_from_the_committee_and_one_from_the_probe(n_channels, n_samples, parts):
    network = RobustNet(n_samples, 5, False, parts, np.random.default_rng(0))
    assert jax.eval_shape(network, jax.ShapeDtypeStruct((2, n_channels, n_samples), np.float32)).shape == (2, 2, 5)


def test_intensity_gets_no_lean_towards_background_but_a_model_saved_with_one_keeps_it(make_task, tones, caplog):
    task = make_task({"epochs": 1, "min_epoch_segments": 16}, quantity="intensity", background_class="background")
    trained, older = (BUILT_IN["robust-net"].build(task) for _ in "ab")
    trained.fit(tones(15, 0), tones(6, 1))
    x = tones(6, 2).x[:]
    own = softmax(trained.trust @ trained.learner.logits((x,)) / trained.temperature, axis=1)
    np.testing.assert_allclose(trained.predict_proba(x), own, atol=1e-6)
    older.load_state(trained.state() | {"prior": np.array([8.0, 1, 1])})
    leaning = own * [[8, 1, 1]]
    np.testing.assert_allclose(older.predict_proba(x), leaning / leaning.sum(1, keepdims=True), atol=1e-6)
    assert "by 8.0" in caplog.text


def test_two_segments_a_class_are_enough_and_the_validation_data_is_learnt_from_too(make_task, tones, accuracy):
    route = BUILT_IN["robust-net"].build(make_task({"epochs": 1, "min_epoch_segments": 16}))
    route.fit(tones(3, 0), tones(3, 1))
    assert route.refits
    before = route.weights()
    route.refit(Examples(Rows.stack([tones(3, 0).x, tones(3, 1).x]), np.arange(6) % 3))
    assert accuracy(route, tones(90, 2)) > 0.95
    assert all((array != before[name]).any() for name, array in route.weights().items() if "kernel" in name)


@pytest.mark.parametrize(("name", "deaf"), [("robust-net", 0), ("fusion-cnn", 0), ("fusion-cnn", 1)])
def test_a_sensor_that_hears_only_noise_gets_little_trust(make_task, heard, accuracy, name, deaf):
    def half_deaf(count, seed):
        examples = heard(count, seed)
        x, rows = examples.x[:], (slice(-1), slice(-1, None))[deaf]
        x[:, rows] = x[np.random.default_rng(seed).permutation(count), rows]
        return Examples(Rows.of(x), examples.y)

    task = make_task({"epochs": 2}, branch_a=tuple(range(8)), branch_b=(8,), **HYBRID)
    route = BUILT_IN[name].build(task)
    route.fit(half_deaf(24, 0), half_deaf(60, 1))
    test = half_deaf(90, 2)
    sway = route.trust * route.learner.logits((test.x[:],)).std(axis=2).mean(axis=0)
    assert sway[1 + deaf] < 0.15 * sway.sum()
    assert accuracy(route, test) > 0.95
