import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from sagnac.bench.routes.interface import Examples, Task
from sagnac.bench.routes.kernel import fit_machines
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.bench.signals.rows import Rows
from sagnac.bench.signals.sensors import Inputs


def blobs(n, classes=3, seed=0, shares=None):
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, n, p=shares)
    return rng.standard_normal((n, 2, 3)) + 1.5 * np.eye(6)[y].reshape(n, 2, 3), y


def fitted(name, x, y, **changes):
    route, held = built(name, y.max() + 1, **changes), len(y) // 3
    route.fit(Examples(Rows.of(x[held:]), y[held:]), Examples(Rows.of(x[:held]), y[:held]))
    return route


@pytest.mark.parametrize("classes", [2, 4])
def test_decisions_equal_scikit_learns(classes):
    (x, y), (new, _) = blobs(200, classes), blobs(50, classes, seed=1)
    x, new = x.reshape(200, 6), new.reshape(50, 6)
    (machine,) = fit_machines(x, y, 0.6, [10.0], weighted=False, max_exact=200)
    expected = SVC(C=10, gamma=0.1, decision_function_shape="ovo").fit(x, y).decision_function(new)
    np.testing.assert_allclose(machine.decisions(new), -expected[:, None] if classes == 2 else expected, atol=0.01)


@pytest.mark.parametrize("unit", [1.0, 1e-18])
def test_cao_svm_decides_as_the_published_pipeline_does_in_any_unit(unit):
    (x, y), (new, _) = blobs(300, 4), blobs(200, 4, seed=1)
    published = make_pipeline(MinMaxScaler(), SVC(C=1, gamma=1 / 6)).fit(x.reshape(-1, 6), y)
    ours = fitted("cao-svm", x * unit, y).predict_proba(new * unit).argmax(1)
    assert ours.tolist() == published.predict(new.reshape(-1, 6)).tolist()


def thirds(n):
    return [(np.flatnonzero(np.arange(n) % 3 != fold), np.arange(fold, n, 3)) for fold in range(3)]


def built(name, classes=3, **changes):
    shape = {"n_channels": 2, "n_samples": 8, "n_raw_samples": 8, "branch_a": (0,), "branch_b": (1,)}
    return BUILT_IN[name].build(Task(classes=tuple("abcdef"[:classes]), **shape, **changes))


def test_the_search_is_scikit_learns_and_the_machine_then_learns_from_everything():
    (x, y), (new, _), grid = blobs(240), blobs(50, seed=1), {"c": [0.01, 3.0], "gamma": [0.6, 60.0]}
    route = built("stft-svm", svm=grid)
    fit, held_out = route.cross_fit(Examples(Rows.of(x), y), thirds(240))
    svc, flat = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")), x.reshape(-1, 6)
    search = GridSearchCV(svc, {"svc__C": grid["c"], "svc__gamma": [0.1, 10.0]}, cv=thirds(240)).fit(flat, y)
    assert search.best_params_ == {"svc__C": fit.chosen["c"], "svc__gamma": pytest.approx(fit.chosen["gamma"] / 6)}
    expected = search.decision_function(new.reshape(-1, 6))
    np.testing.assert_allclose(route.machine.decisions(route.scaling(new)), expected, atol=0.01)
    assert held_out.argmax(1).tolist() == cross_val_predict(search.best_estimator_, flat, y, cv=thirds(240)).tolist()


@pytest.mark.parametrize(("fibre", "loop"), [(0.0, 2.0), (2.0, 0.0), (1.5, 1.5)])
def test_fusion_is_as_good_as_the_sensor_that_can_hear(fibre, loop):
    rng = np.random.default_rng(0)
    y, x = rng.integers(3, size=2300), rng.standard_normal((2300, 13, 3))
    x[:, 5] += fibre * np.eye(3)[y]
    x[:, -1] += loop * np.eye(3)[y]

    def accuracy(inputs, x):
        task = built("stft-svm").task.model_copy(update={"inputs": Inputs(inputs), "n_channels": x.shape[1]})
        route, reopened = (BUILT_IN["fusion-psvm"].build(task) for _ in range(2))
        route.cross_fit(Examples(Rows.of(x[:300]), y[:300]), thirds(300))
        reopened.load_state(route.state())
        return np.mean(reopened.predict_proba(x[300:]).argmax(1) == y[300:])

    alone = max(accuracy("otdr", x[:, :-1]), accuracy("sagnac", x[:, -1:]))
    assert accuracy("hybrid", x) > alone + (0.01 if fibre == loop else -0.01)


def test_posteriors_are_near_the_true_ones():
    new, _ = blobs(500, seed=1)
    odds = np.exp(1.5 * new.reshape(-1, 6)[:, :3])
    found = fitted("fusion-psvm", *blobs(900)).predict_proba(new)
    assert np.abs(found - odds / odds.sum(1, keepdims=True)).mean() < 0.05


def test_shards_score_like_one_exact_machine():
    new, truth = blobs(2000, seed=1)
    routes = (fitted("stft-svm", *blobs(900), svm={"max_exact_segments": limit}) for limit in (600, 150))
    exact, sharded = ((route.predict_proba(new).argmax(1) == truth).mean() for route in routes)
    assert sharded > exact - 0.02 > 0.7


@pytest.mark.parametrize("remedy", ["class-weights", "balanced-sampling", "logit-adjustment"])
def test_each_remedy_raises_the_recall_of_a_rare_class(remedy):
    data, (new, truth) = blobs(900, 2, shares=[0.95, 0.05]), blobs(1000, 2, seed=1)
    plain, remedied = (
        fitted("fusion-psvm", *data, imbalance=how).predict_proba(new[truth == 1]) for how in ("plain", remedy)
    )
    assert remedied.argmax(1).mean() > plain.argmax(1).mean() + (0.05 if remedy == "logit-adjustment" else 0.15)


def remedied(route, counts, held, remedy, seed=0, strength=1.5):
    """The route, trained on `counts` segments of each class and validated on `held`."""
    rng = np.random.default_rng(seed)

    def draw(sizes):
        y = np.repeat(np.arange(len(sizes)), sizes)
        return Examples(Rows.of(rng.standard_normal((len(y), 2, 3)) + strength * np.eye(6)[y].reshape(-1, 2, 3)), y)

    svm = built(route, len(counts), imbalance=remedy)
    svm.fit(draw(counts), draw(held))
    return svm.predict_proba(draw([500]).x[:])


@pytest.mark.parametrize("route", ["stft-svm", "fusion-psvm", "cao-svm"])
@pytest.mark.parametrize("background_held", [1, 80])
@pytest.mark.parametrize("strength", [0.0, 1.5])
def test_one_validation_segment_a_threat_does_not_turn_background_into_alarms(route, background_held, strength):
    quiet = remedied(route, [300, 4, 3, 2, 2, 1], [background_held, *[1] * 5], "logit-adjustment", strength=strength)
    assert (quiet.argmax(1) != 0).mean() < 0.3


@pytest.mark.parametrize("remedy", ["class-weights", "balanced-sampling", "logit-adjustment"])
def test_each_remedy_acts_on_a_tiny_training_set(remedy):
    plain, changed = (remedied("cao-svm", [18, 4], [4, 1], how) for how in ("plain", remedy))
    assert np.abs(changed - plain).max() > 0.01
