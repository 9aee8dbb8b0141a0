import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sagnac
from sagnac.bench.routes import plugins
from sagnac.bench.routes.interface import Examples, Task
from sagnac.bench.signals.rows import Rows
from tests.synthetic import save, tones


class Spectrum:
    takes = "signals"

    def fit(self, x, y):
        self.means = np.array([self.spectra(x[y == label]).mean(0) for label in np.unique(y)])

    def predict_proba(self, x):
        nearest = ((self.spectra(x)[:, None] - self.means) ** 2).sum(-1).argmin(1)
        return np.eye(len(self.means))[nearest]

    @staticmethod
    def spectra(x):
        return np.abs(np.fft.rfft(x)).mean(1)


def test_estimators_and_plain_objects_join_from_python():
    routes = {"forest": RandomForestClassifier(20), "ridge": RidgeClassifier, "spectrum": Spectrum()}
    run = sagnac.benchmark(tones(), routes=routes, report=False)
    assert run.results["route"].tolist() == list(routes)
    assert (run.results["accuracy"] > 0.9).all()


def test_seeds_reach_an_estimator_and_repeat():
    data = tones(strength=0.2)
    first, again = (sagnac.benchmark(data, routes=[RandomForestClassifier(5)], seeds=2, report=False) for _ in "ab")
    by_seed = first.predictions.pivot(index="segment", columns="seed", values="confidence")
    assert not by_seed[0].equals(by_seed[1])
    assert first.predictions.equals(again.predictions)


def test_a_route_joins_from_the_command_line(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("from sklearn.naive_bayes import GaussianNB\ndef bayes(): return GaussianNB()")
    assert cli("bench", save(tones(), "d.zarr"), "-o", "run", "--routes", "mine:bayes", "--no-report").code == 0
    assert sagnac.open_run("run").results.set_index("route").loc["mine:bayes", "accuracy"] > 0.9
    assert "has no attribute 'typo'" in cli("bench", "d.zarr", "-o", "other", "--routes", "mine:typo").err
    assert not sagnac.open_run("run").models


def test_a_route_that_gives_no_probabilities_is_named():
    class Broken(Spectrum):
        def predict_proba(self, x):
            return np.full((len(x), 3), np.nan)

    with pytest.raises(sagnac.SagnacError, match="Broken on dataset: predict_proba must give 3 finite probabilities"):
        sagnac.benchmark(tones(), routes=[Broken])


def test_two_files_of_one_name_are_not_taken_for_each_other(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "twin.py").write_text("from sklearn.naive_bayes import GaussianNB as route")
    with pytest.raises(sagnac.SagnacError, match=r"b/twin\.py:route.*another module is called twin"):
        sagnac.benchmark(tones(), routes=[f"{tmp_path / folder}/twin.py:route" for folder in "ab"])


class Bare:
    def fit(self, x, y):
        self.model = LogisticRegression().fit(x, y)

    def predict_proba(self, x):
        return self.model.predict_proba(x)


class Streaming(Bare):
    takes = ("stft",)


def midway(estimator, remedy):
    """The rare class's probability midway between two Gaussians, of which it has a tenth of the segments."""
    y = np.repeat([0, 1], [1800, 200])
    data = Examples(Rows.of((np.random.default_rng(0).standard_normal(2000) + y).reshape(-1, 1, 1)), y)
    shape = {"n_channels": 1, "n_samples": 8, "n_raw_samples": 8, "branch_a": (0,), "branch_b": ()}
    route = plugins.build(estimator, Task(classes=("a", "b"), imbalance=remedy, **shape))
    route.fit(data, data)
    return route.predict_proba(np.linspace(0, 1, 21).reshape(-1, 1, 1))[:, 1].mean()


@pytest.mark.parametrize("remedy", ["plain", "class-weights", "balanced-sampling", "logit-adjustment"])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        make_pipeline(StandardScaler(), make_pipeline(LogisticRegression())),
        make_pipeline(StandardScaler(), KNeighborsClassifier(100)),
        Bare(),
    ],
)
def test_a_remedy_replaces_an_estimators_prior_by_a_half(estimator, remedy):
    assert midway(estimator, remedy) == pytest.approx(0.1 if remedy == "plain" else 0.5, abs=0.07)


@pytest.mark.parametrize(
    ("estimator", "remedy"),
    [
        (LogisticRegression(), "focal-loss"),
        (RidgeClassifier(), "logit-adjustment"),
        (KNeighborsClassifier(1), "logit-adjustment"),
        (LogisticRegression(class_weight="balanced"), "class-weights"),
        (Streaming(), "balanced-sampling"),
    ],
)
def test_a_remedy_that_cannot_act_is_refused(estimator, remedy):
    with pytest.raises(sagnac.SagnacError, match=f"imbalance={remedy}"):
        midway(estimator, remedy)
