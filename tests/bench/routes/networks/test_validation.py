import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import sem
from sklearn.metrics import brier_score_loss

from sagnac.bench.routes.interface import Examples
from sagnac.bench.routes.networks.validation import (
    StoppingRule,
    brier_scores,
    fit_temperature,
    fit_trust,
    standard_error,
)


def follow(means, patience=3, spread=0.01, segments=100):
    """The rule after epochs with these mean scores, and how many epochs it allowed."""
    rule, rng = StoppingRule(patience), np.random.default_rng(0)
    for epoch, mean in enumerate(means, 1):
        noise = rng.standard_normal(segments)
        rule.keeps(mean + spread * (noise - noise.mean()))
        if rule.exhausted:
            return rule, epoch
    return rule, len(means)


def test_brier_scores_are_scikit_learns():
    logits, labels = np.random.default_rng(0).standard_normal((30, 3)), np.arange(30) % 3
    assert brier_scores(logits, labels).mean() == pytest.approx(brier_score_loss(labels, softmax(logits, axis=1)))


def test_overfitting_stops_training_and_the_best_epoch_is_kept():
    rule, epochs = follow([0.5, 0.3, 0.4, 0.5, 0.6, 0.1])
    assert (epochs, rule.kept_epoch, rule.still_improving) == (5, 2, False)


def test_a_lucky_epoch_on_few_segments_stops_nothing():
    rule, epochs = follow([0.5, 0.3, 0.4, 0.4, 0.4, 0.4], spread=0.5, segments=6)
    assert (epochs, rule.kept_epoch) == (6, 6)


def test_copies_of_a_segment_do_not_shrink_the_standard_error():
    values, recordings = np.random.default_rng(0).standard_normal(12), np.arange(12).repeat(30)
    assert standard_error(values, None) == pytest.approx(sem(values))
    assert standard_error(values[recordings], 7 * recordings) == pytest.approx(sem(values))
    assert standard_error(values, np.zeros(12, int)) == pytest.approx(sem(values))


def test_an_epoch_that_is_lucky_on_one_long_recording_is_not_kept():
    recordings = np.arange(20).repeat(40)
    lucky, later = 1.0 * (recordings > 17), 1.0 * (recordings > 16)
    for known, kept in ((recordings, 2), (None, 1)):
        rule = StoppingRule(3, known)
        rule.keeps(lucky), rule.keeps(later)
        assert rule.kept_epoch == kept


def test_only_a_score_that_falls_to_the_end_is_flagged_as_still_improving():
    assert follow([0.8, 0.6, 0.4, 0.2])[0].still_improving
    assert not follow([0.8, 0.2, 0.2, 0.2])[0].still_improving


def test_temperature_undoes_a_known_overconfidence():
    rng = np.random.default_rng(0)
    honest = 2 * rng.standard_normal((20_000, 4))
    labels = (honest + rng.gumbel(size=honest.shape)).argmax(axis=1)
    assert fit_temperature(3 * honest, labels, np.ones(len(labels))) == pytest.approx(3, rel=0.03)


def test_six_right_answers_do_not_buy_certainty():
    labels = np.arange(6) % 3
    logits = 20 * np.eye(3)[labels]
    confidence = softmax(logits / fit_temperature(logits, labels, np.ones(6)), axis=1).max()
    assert confidence == pytest.approx(1 - (2 / 3) / 8, abs=1e-3)


def test_trust_finds_the_product_of_independent_posteriors_and_drops_a_confident_guess():
    """For a unit Gaussian about each class's corner, the observation itself is the log likelihood."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=20_000)
    first, second, guess = np.array([1, 1, 0])[:, None, None] * np.eye(4)[labels] + rng.standard_normal((3, 20_000, 4))
    opinions = np.stack([first, 5 * second, 20 * guess], axis=1)
    trust = fit_trust(opinions, Examples(None, labels), np.ones(len(labels)), np.ones(3))
    np.testing.assert_allclose(trust * [1, 5, 20], [1, 1, 0], atol=0.05)


def test_trust_keeps_to_its_prior_where_validation_cannot_tell_opinions_apart():
    labels = np.arange(3)
    opinions = np.stack([np.eye(3), np.eye(3)], axis=1)
    trust = fit_trust(opinions, Examples(None, labels), np.ones(3), np.array([1.0, 4.0]))
    np.testing.assert_allclose(trust, [0.25, 1], atol=0.01)
