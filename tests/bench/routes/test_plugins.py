import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier

import sagnac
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


def test_a_route_that_gives_no_probabilities_is_named():
    class Broken(Spectrum):
        def predict_proba(self, x):
            return np.full((len(x), 3), np.nan)

    with pytest.raises(sagnac.SagnacError, match="Broken: predict_proba must give 3 finite probabilities"):
        sagnac.benchmark(tones(), routes=[Broken])


def test_two_files_of_one_name_are_not_taken_for_each_other(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "twin.py").write_text("from sklearn.naive_bayes import GaussianNB as route")
    with pytest.raises(sagnac.SagnacError, match=r"b/twin\.py:route.*another module is called twin"):
        sagnac.benchmark(tones(), routes=[f"{tmp_path / folder}/twin.py:route" for folder in "ab"])
