import numpy as np
import pandas as pd
import pytest
from scipy.stats import permutation_test
from sklearn.metrics import accuracy_score, f1_score, log_loss

from sagnac.bench.evaluation.metrics import METRICS
from sagnac.bench.evaluation.scores import best_first
from sagnac.bench.grouping import spread as spread_module
from sagnac.bench.grouping.routes import validation_scores
from sagnac.bench.grouping.spread import rank_agreement, spread, verdict
from sagnac.bench.routes.interface import Task


def test_spreads_recover_the_deviations_that_made_the_scores():
    rng = np.random.default_rng(0)
    found = spread(rng.normal(0.7, 0.04, (400, 1)) + rng.normal(0, 0.03, (400, 2)))
    assert found["between_seeds"] == pytest.approx(0.03, rel=0.1)
    assert found["between_groupings"] == pytest.approx(0.05, rel=0.1)
    assert "stands out from the noise" in verdict(found)


def test_the_p_value_is_that_of_an_exact_permutation_test():
    accuracy = np.array([[0.5, 0.6], [0.7, 0.5], [0.9, 0.8], [0.6, 0.75], [0.8, 0.95]])
    exact = permutation_test(
        (accuracy[:, 0],), lambda x: np.var(x + accuracy[:, 1]), permutation_type="pairings", alternative="greater"
    )
    assert spread(accuracy)["p_value"] == pytest.approx(exact.pvalue, abs=0.015)


def test_noise_seldom_stands_out_even_if_one_seed_is_lucky_for_all(monkeypatch):
    monkeypatch.setattr(spread_module, "SHUFFLES", 99)
    scores = np.random.default_rng(0).normal([[[0.6, 0.8]]], 0.05, (200, 24, 2))
    assert 0.01 <= np.mean([spread(accuracy)["stands_out"] for accuracy in scores]) <= 0.09


@pytest.mark.parametrize(
    ("shape", "words"), [((24, 2), "does not stand out"), ((24, 1), "cannot be told"), ((1, 2), "nothing to compare")]
)
def test_equal_or_too_few_scores_claim_no_effect(shape, words):
    assert words in verdict(spread(np.ones(shape)))


def test_rank_agreement_is_undefined_for_ties_or_two_groupings():
    assert rank_agreement(np.array([1, 2, 3, 4]), np.array([1, 4, 99, 9])) == pytest.approx(0.8)
    assert rank_agreement(np.arange(4), np.ones(4)) is None
    assert rank_agreement(np.arange(2), np.arange(2)) is None


def test_validation_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    p, y = rng.dirichlet(np.ones(3), 50), rng.integers(3, size=50)
    sizes = {"n_channels": 2, "n_samples": 9, "n_raw_samples": 9, "branch_a": (0,), "branch_b": (1,)}
    task = Task(classes=("dig", "quiet", "walk"), background_class="quiet", **sizes)
    predicted = p.argmax(1)
    assert validation_scores(predicted, p[np.arange(50), y], y, task) == pytest.approx(
        {
            "accuracy": accuracy_score(y, predicted),
            "macro_f1": f1_score(y, predicted, average="macro"),
            "nar": np.mean(predicted[y == 1] != 1),
            "fnr": np.mean(predicted[y != 1] == 1),
            "likelihood": np.exp(-log_loss(y, p)),
        }
    )


def test_likelihood_breaks_ties_of_accuracy_and_nothing_else():
    scores = dict.fromkeys((*METRICS, "likelihood"), 0.0) | {"accuracy": [1.0, 0.9, 1.0], "likelihood": [0.7, 0.9, 0.8]}
    trials = pd.DataFrame({"grouping": [0, 1, 2], "branch_a": "0", "branch_b": "1"} | scores)
    assert best_first(trials, ["grouping"]).index.tolist() == [2, 0, 1]
