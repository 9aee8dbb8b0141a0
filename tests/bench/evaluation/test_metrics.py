import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from sagnac.bench.detector.model import alarm_threshold, decide
from sagnac.bench.evaluation import metrics

labelled = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.floats(0.1, 10)), min_size=1, max_size=60)


@given(labelled)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_accuracy_and_f1_equal_scikit_learns(rows):
    true, predicted, weight = map(np.array, zip(*rows, strict=True))
    counts = metrics.tally(true, predicted, 5, weight)
    found = metrics.scores(counts, None)
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(true, predicted, sample_weight=weight))
    f1 = sk.f1_score(true, predicted, average="macro", sample_weight=weight) if len(set(true)) > 1 else np.nan
    assert found["macro_f1"] == pytest.approx(f1, nan_ok=True)
    expected = sk.precision_recall_fscore_support(
        true, predicted, labels=range(5), sample_weight=weight, zero_division=np.nan
    )
    np.testing.assert_allclose(list(metrics.class_scores(counts).values()), expected[:3])


def test_nar_and_fnr_equal_a_hand_worked_case():
    # Background is class 1. One of its five raises an alarm. Two of the six threats pass as background, and one
    # is taken for the other threat, which is still an alarm.
    true = np.array([1, 1, 1, 1, 1, 0, 0, 0, 2, 2, 2])
    predicted = np.array([1, 1, 1, 1, 2, 0, 1, 2, 2, 2, 1])
    found = metrics.scores(metrics.tally(true, predicted, 3), background=1)
    assert (found["nar"], found["fnr"], found["false_alarm_share"]) == (1 / 5, 2 / 6, 1 / 5)
    found = metrics.scores(metrics.tally(true[:-2], predicted[:-2], 3), background=1)
    assert (found["nar"], found["fnr"], found["false_alarm_share"]) == (1 / 5, 1 / 4, 1 / 4)


def test_without_a_background_class_nar_and_fnr_are_not_numbers():
    found = metrics.scores(metrics.tally(np.array([0, 1]), np.array([0, 0]), 2), None)
    assert np.isnan([found["nar"], found["fnr"]]).all()


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50), st.floats(0.001, 0.99))
def test_the_alarm_threshold_is_the_lowest_that_keeps_the_rate(scores, nar):
    scores = np.array(scores)
    threshold = alarm_threshold(scores, nar)
    assert (scores > threshold).mean() <= nar + 1e-9 < (scores >= threshold).mean()


def test_a_threshold_names_the_likeliest_threat_even_when_background_is_likelier():
    probabilities = np.array([[0.6, 0.1, 0.3], [0.8, 0.15, 0.05]])
    assert decide(probabilities, 0, 0.3).tolist() == [2, 0]


def test_calibration_error_is_the_mean_gap_between_confidence_and_accuracy():
    confidence, correct = np.array([0.95] * 4 + [0.55] * 2), np.array([1, 1, 1, 0, 1, 0])
    assert metrics.calibration_error(confidence, correct) == pytest.approx((4 * 0.2 + 2 * 0.05) / 6)
