import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_ridge import KernelRidge

import sagnac
from sagnac.bench.routes import members
from sagnac.bench.routes.auto import AutoRoute
from sagnac.bench.routes.blend import Blend
from sagnac.bench.routes.interface import Examples, Fit, Task
from sagnac.bench.routes.members import Forest, Ridge
from sagnac.bench.signals.rows import Rows

CLASSES = ("background", "hum", "knock")


def events(each, seed=0, channels=4, samples=256, strength=6.0):
    """Each event is on one channel, any one."""
    rng, y = np.random.default_rng(seed), np.arange(3 * each) % 3
    x, time = rng.standard_normal((len(y), channels, samples)), np.arange(samples)
    for segment, label in zip(x, y, strict=True):
        since = np.maximum(time - rng.integers(samples // 2 + 1), 0)
        waves = 0, np.sin(0.3 * time + rng.uniform(0, 6)), 3 * np.sin(2.0 * since) * np.exp(-since / 10)
        segment[rng.integers(channels)] += strength * waves[label]
    return x, y


def trained(x, y, sagnac_loop=None, **options):
    return sagnac.train(sagnac.from_arrays(x, np.array(CLASSES)[y], sagnac=sagnac_loop), **options)


def clouds(n, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    return (rng.standard_normal((n, 5)) + 1.5 * np.eye(5)[y]).astype(np.float32), y


def test_the_ridge_is_scikit_learns_on_its_scaled_features():
    (x, y), (new, _), counts = clouds(90), clouds(20, 1), np.linspace(0.5, 2, 90)
    (ridge,) = Ridge.fit(x, y, counts, 0.5, [0.1])
    scaled, scaled_new = ((rows - x.mean(0)) / x.std(0) * ridge.relevance for rows in (x, new))
    expected = (
        KernelRidge(0.1, kernel="rbf", gamma=1).fit(scaled, np.eye(3)[y] - ridge.bias, counts).predict(scaled_new)
    )
    np.testing.assert_allclose(ridge.scores(new) / members.RIDGE_SHARPNESS, expected + ridge.bias, atol=0.01)
    assert ridge.relevance[:3].min() > ridge.relevance[3:].max(), "only the first three tell the classes apart"


def test_a_ridge_with_few_centres_is_near_the_exact_one(monkeypatch):
    (x, y), (new, _) = clouds(900), clouds(200, 1)
    (exact,) = Ridge.fit(x, y, np.ones(900), 0.5, [1.0])
    monkeypatch.setattr(members, "MAX_CENTRES", 210)
    monkeypatch.setattr(members, "ROWS_AT_ONCE", 400)
    (small,) = Ridge.fit(x, y, np.ones(900), 0.5, [1.0])
    assert len(small.centres) == 210
    assert np.abs(small.scores(new) - exact.scores(new)).mean() < 0.02 * members.RIDGE_SHARPNESS


def test_the_forest_votes_as_scikit_learns_does():
    (x, y), (new, _) = clouds(90), clouds(50, 1)
    grown = ExtraTreesClassifier(20, random_state=0).fit(x, y)
    np.testing.assert_allclose(Forest.of(grown.estimators_).votes(new) / 20, grown.predict_proba(new))


def test_the_blend_finds_the_true_posterior_and_drops_a_member_that_knows_nothing():
    rng, y = np.random.default_rng(0), np.arange(3000) % 3
    first, second = (rng.standard_normal((3000, 3)) + np.eye(3)[y] for _ in range(2))
    scores = {"timid": first / 2, "bold": second * 3, "deaf": rng.standard_normal((3000, 3))}
    task = Task(classes=CLASSES, n_channels=1, n_samples=1, n_raw_samples=1, branch_a=(0,), branch_b=())
    blend, odds = Blend.fit(scores, Examples(None, y), task), np.exp(first + second)
    assert np.abs(blend(scores) - odds / odds.sum(1, keepdims=True)).mean() < 0.02
    assert set(blend.weights) == {"timid", "bold"}


def test_one_segment_a_class_is_enough():
    model, (new, truth) = trained(*events(1)), events(20, seed=1)
    assert np.mean(model.probabilities(new).argmax(1) == truth) > 0.9
    assert not len(model.background_scores)


@pytest.fixture(scope="module")
def faint():
    return trained(*events(60, strength=0.5))


def test_probabilities_and_the_threshold_hold_on_new_data(faint):
    new, truth = events(300, seed=1, strength=0.5)
    found = faint.probabilities(new)
    accuracy = np.mean(found.argmax(1) == truth)
    assert 0.5 < accuracy < 0.9
    assert found.max(1).mean() == pytest.approx(accuracy, abs=0.07)
    threshold = np.quantile(faint.background_scores, 0.7)
    assert np.mean(1 - found[truth == 0, 0] > threshold) == pytest.approx(0.3, abs=0.13)


def test_a_segment_is_judged_alike_in_any_batch_and_from_either_end_of_the_fibre(faint):
    new, _ = events(5, seed=1, strength=0.5)
    found = faint.probabilities(new)
    np.testing.assert_array_equal(faint.probabilities(new[3:4]), found[3:4])
    np.testing.assert_allclose(faint.probabilities(new[:, ::-1]), found, atol=1e-3)


def test_a_dead_channel_is_as_one_that_is_not_there(faint):
    new, _ = events(5, seed=1)
    new[:, -1] = 7
    found = faint.inputs(new)
    np.testing.assert_allclose(faint.route.predict_proba(found), faint.route.predict_proba(found[:, :-1]), atol=1e-3)


def test_the_unit_changes_nothing():
    (x, y), (new, _) = events(3), events(5, seed=1, strength=2)
    usual, tiny = (trained(x * unit, y).probabilities(new * unit) for unit in (1, 1e-12))
    np.testing.assert_allclose(tiny, usual, atol=0.03)


def test_a_level_that_conditioning_removes_still_counts():
    def levels(seed):
        x, y = events(4, seed, strength=0)
        return (20 * x + 1000 * 2 ** y[:, None, None]).astype(np.uint16), y

    new, truth = levels(1)
    assert trained(*levels(0)).probabilities(new).argmax(1).tolist() == truth.tolist()


def test_a_deaf_sensor_does_no_harm():
    def heard(each, seed):
        loop, y = events(each, seed, channels=1)
        return events(each, seed + 10, channels=3, strength=0)[0], y, loop[:, 0]

    fibre, truth, loop = heard(30, 1)
    model = trained(*heard(10, 0), settings={"alignment.enabled": False})
    assert np.mean(model.probabilities(fibre, loop).argmax(1) == truth) > 0.97


class Told:
    """Stands in for the network. It reads the class from the first conditioned sample, or guesses."""

    def __init__(self, knows):
        self.knows, self.learnt = knows, []

    def fit(self, train, validation):
        self.learnt.append(len(train))
        return Fit(size=1)

    def refit(self, examples):
        self.learnt.append(len(examples))

    def predict_proba(self, x):
        return 0.8 * np.eye(3)[x[:, 0, 0].astype(int) * self.knows] + 0.2 / 3


@pytest.mark.parametrize(("knows", "least", "learnt"), [(True, 90, [60, 90]), (False, 90, [60]), (True, 91, [])])
def test_the_network_is_kept_only_where_there_is_data_enough_and_it_helps(knows, least, learnt):
    shape = {"n_channels": 1, "n_samples": 16, "n_raw_samples": 16, "branch_a": (0,), "branch_b": ()}
    route, network = AutoRoute(Task(classes=CLASSES, auto={"network_segments": least}, **shape)), Told(knows)
    route._new_network = lambda: network
    x, y = np.random.default_rng(0).standard_normal((90, 1, 5 + 128 + 64 + 16)).astype(np.float32), np.arange(90) % 3
    x[:, 0, -16] = y
    _, held_out = route.cross_fit(examples := Examples(Rows.of(x), y), [(np.arange(60), np.arange(60, 90))])
    route.refit(examples)
    assert network.learnt == learnt
    assert ("signals" in route.takes) == (len(learnt) == 2)
    assert (held_out[60:].argmax(1) == y[60:]).all() == (len(learnt) == 2)
    assert np.isnan(held_out[:60]).all()
