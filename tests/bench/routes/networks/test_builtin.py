from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy.signal import detrend

from sagnac.bench.routes.interface import Examples, UnsuitableError
from sagnac.bench.routes.networks import trainer
from sagnac.bench.routes.networks.scales import fit_scales
from sagnac.bench.routes.networks.trainer import train_epoch
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.bench.signals.rows import Rows
from sagnac.errors import SagnacError
from tests.relations import signs


@pytest.fixture(scope="module", params=["cnn", "fusion-cnn"])
def trained(request, make_task, tones):
    route = BUILT_IN[request.param].build(make_task())
    return request.param, route, route.fit(tones(240, 0), tones(30, 1))


def test_network_finds_a_tone_on_any_channel(trained, tones, accuracy):
    _, route, fit = trained
    assert accuracy(route, tones(90, 2)) > 0.95
    assert [row["epoch"] for row in fit.history] == [1, 2, 3, 4]
    assert fit.history[-1]["train_loss"] < fit.history[0]["train_loss"] / 2


def test_saved_arrays_restore_the_same_probabilities(trained, make_task, tones, tmp_path):
    name, route, _ = trained
    np.savez(tmp_path / "model.npz", **route.state())
    restored = BUILT_IN[name].build(make_task(seed=5))
    restored.load_state(np.load(tmp_path / "model.npz", allow_pickle=False))
    x = tones(20, 2).x[:]
    np.testing.assert_array_equal(restored.predict_proba(x), route.predict_proba(x))


def test_a_segments_probabilities_do_not_depend_on_its_batch(trained, tones):
    _, route, _ = trained
    x = tones(19, 2).x[:]
    alone = np.concatenate([route.predict_proba(segment[None]) for segment in x])
    np.testing.assert_allclose(route.predict_proba(x), alone, atol=1e-5)
    np.testing.assert_allclose(alone.sum(axis=1), 1)


def test_silence_and_a_millionfold_signal_give_finite_probabilities(trained, tones):
    _, route, _ = trained
    x = tones(3, 2).x[:]
    assert np.isfinite(route.predict_proba(np.concatenate([0 * x, 1e6 * x]))).all()


def test_training_repeats_exactly_and_another_seed_differs(trained, make_task, tones):
    name, route, _ = trained
    x = tones(6, 2).x[:]
    for seed in (0, 1):
        again = BUILT_IN[name].build(make_task(seed=seed))
        again.fit(tones(240, 0), tones(30, 1))
        assert np.array_equal(again.predict_proba(x), route.predict_proba(x)) == (seed == 0)


def test_another_seed_size_budget_and_remedy_compile_nothing(trained, make_task, tones, caplog):
    task = make_task({"epochs": 1, "learning_rate": 0.01}, seed=9, imbalance="focal-loss")
    with jax.log_compiles():
        BUILT_IN[trained[0]].build(task).fit(tones(50, 0), tones(7, 1))
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize(("name", "sees_it"), [("cnn-a", False), ("cnn-b", True)])
def test_single_branch_sees_only_its_own_channels(name, sees_it, make_task, tones, accuracy):
    route = BUILT_IN[name].build(make_task({"epochs": 2}, branch_a=(0, 2), branch_b=(3, 1)))
    route.fit(tones(120, 0, [1]), tones(30, 1, [1]))
    score = accuracy(route, tones(90, 2, [1]))
    assert score > 0.95 if sees_it else score < 0.5


def test_cao_network_learns_from_an_image(make_task, tones, accuracy):
    def images(count, seed):
        examples = tones(count, seed, [0, 1], n_channels=2, n_samples=2300)
        return Examples(Rows.of(np.clip(128 + 20 * examples.x[:], 0, 255).astype(np.uint8)), examples.y)

    route = BUILT_IN["cao-cnn"].build(make_task({"epochs": 70}, n_channels=2, n_raw_samples=2300))
    route.fit(images(600, 0), images(30, 1))
    assert route.takes == ("cao-image",)
    assert accuracy(route, images(90, 2)) > 0.8


def test_routes_that_cannot_take_the_data_say_why(make_task):
    with pytest.raises(UnsuitableError, match="at least 2,248 samples, and segments have 256"):
        BUILT_IN["cao-cnn"].build(make_task())
    for name in ("cnn-a", "cnn-b", "fusion-cnn"):
        with pytest.raises(UnsuitableError, match="one channel"):
            BUILT_IN[name].build(make_task(n_channels=1, branch_a=(0,), branch_b=()))


def test_a_loss_that_is_not_finite_is_an_error_and_not_a_model(make_task, tones):
    broken = Examples(Rows.of(np.full((16, 4, 256), np.nan, np.float32)), np.arange(16) % 3)
    with pytest.raises(SagnacError, match="not finite in epoch 1"):
        BUILT_IN["cnn"].build(make_task()).fit(broken, tones(6, 1))


def test_scales_ignore_a_few_loud_segments_and_survive_a_dead_channel():
    x = np.random.default_rng(0).standard_normal((50, 3, 4000)) * np.array([2, 0.01, 0])[:, None] + 7
    x[:5] *= 1000
    scales = fit_scales(Rows.of(x))
    np.testing.assert_allclose(scales.gain.ravel(), [0.5, 100, 1], rtol=0.02)
    np.testing.assert_allclose(scales.centre.ravel(), 7, atol=0.05)


@pytest.mark.parametrize(("quantity", "mends"), [("phase", True), ("intensity", False)])
def test_a_saved_network_sees_through_slips_of_phase_only(quantity, mends, make_task, tones):
    route = BUILT_IN["fusion-cnn"].build(make_task({"epochs": 1}, quantity=quantity))
    route.fit(tones(48, 0), tones(9, 1))
    restored = BUILT_IN["fusion-cnn"].build(make_task())
    restored.load_state(route.state())
    clean = detrend(0.2 * tones(9, 2).x[:])
    slipped = detrend(clean + 2 * np.pi * (np.arange(256, dtype=np.float32) > 100))
    assert np.allclose(restored.predict_proba(slipped), route.predict_proba(clean), atol=1e-3) == mends


def test_fusion_learns_a_class_that_lies_only_in_the_signs_of_three_channels(make_task, accuracy):
    def examples(count, seed):
        rng, y = np.random.default_rng(seed), np.arange(count) % 4
        x = 0.5 * rng.standard_normal((count, 8, 256))
        x[:, :3] += signs(rng, y, 256)
        return Examples(Rows.of(x.astype(np.float32)), y)

    halves = {"branch_a": (0, 1, 2, 3), "branch_b": (4, 5, 6, 7)}
    route = BUILT_IN["fusion-cnn"].build(make_task({"epochs": 10}, classes=tuple("abcd"), n_channels=8, **halves))
    route.fit(examples(200, 0), examples(40, 1))
    assert accuracy(route, examples(200, 2)) > 0.9


@pytest.fixture
def epochs(monkeypatch):
    """Records the step sizes of each epoch in `rates`, and kills a `cnn` in those whose count is in `fatal`."""
    seen = SimpleNamespace(rates=[], fatal=())

    def dying(learner, batches, rates):
        seen.rates.append(rates)
        loss = train_epoch(learner, batches, rates)
        if len(seen.rates) in seen.fatal:
            state = learner.state()
            learner.load_state(state | {"hidden.bias": state["hidden.bias"] - 1e4})
        return loss

    monkeypatch.setattr(trainer, "train_epoch", dying)
    return seen


def test_a_network_whose_units_die_starts_again_and_learns(make_task, tones, accuracy, epochs):
    route, epochs.fatal = BUILT_IN["cnn"].build(make_task()), [1]
    fit = route.fit(tones(240, 0), tones(30, 1))
    assert fit.history[0]["validation_accuracy"] == pytest.approx(1 / 3)
    assert accuracy(route, tones(90, 2)) > 0.95


def test_a_refit_keeps_the_pace_that_survived_and_halves_it_if_it_dies_too(make_task, tones, accuracy, epochs):
    route, epochs.fatal = BUILT_IN["cnn"].build(make_task({"schedule": "constant"})), [1, 8]
    assert route.fit(tones(240, 0), tones(30, 1)).chosen["epoch"] == 4
    route.refit(tones(270, 0))
    assert [rates[0] for rates in epochs.rates] == [2e-3, *[1e-3] * 7, *[5e-4] * 4]
    assert accuracy(route, tones(90, 2)) > 0.95
    epochs.fatal = range(100)
    with pytest.raises(SagnacError, match="one answer for every segment"):
        route.refit(tones(270, 0))


def test_a_refit_stops_at_the_epoch_that_was_kept(make_task, tones, epochs):
    route, epochs.fatal = BUILT_IN["cnn"].build(make_task()), [4]
    assert route.fit(tones(240, 0), tones(30, 1)).chosen["epoch"] == 3
    route.refit(tones(270, 0))
    np.testing.assert_array_equal(epochs.rates[4:], epochs.rates[:3])


@pytest.mark.parametrize("name", ["cnn", "robust-net"])
def test_a_refit_equals_a_first_fit_on_those_examples_but_keeps_its_calibration(name, make_task, tones):
    task = make_task({"epochs": 1, "min_epoch_segments": 48}, background_class="background")
    refitted, fresh, other = BUILT_IN[name].build(task), BUILT_IN[name].build(task), tones(60, 3)
    other = Examples(Rows.of(5 * other.x[:]), other.y)
    fit = refitted.fit(tones(48, 0), tones(9, 1))
    trust = refitted.trust
    refitted.refit(other)
    fresh.fit(other, tones(9, 1))
    np.testing.assert_equal(
        refitted.state(), fresh.state() | {"temperature": fit.chosen["temperature"], "trust": trust}
    )


def test_each_augmentation_trains_another_network_and_basic_is_the_papers_default(make_task, tones):
    def trained_with(augmentation):
        route = BUILT_IN["cnn"].build(make_task({"epochs": 1, "min_epoch_segments": 16, "augmentation": augmentation}))
        route.fit(tones(15, 0), tones(6, 1))
        return route.weights()["network.output.kernel"].tobytes()

    default, *chosen = map(trained_with, (None, "basic", "robust", "none"))
    assert default == chosen[0]
    assert len(set(chosen)) == 3
