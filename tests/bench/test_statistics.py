import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sagnac.bench import statistics

CLASSES = ("background", "dig")


def table(correct, route="a", seed=0):
    """Predictions that are right where the (group, segment) array `correct` is true."""
    group, segment = np.indices(correct.shape).reshape(2, -1)
    true = segment % 2
    named = {"label": true, "predicted": np.where(correct.ravel(), true, 1 - true)}
    return pd.DataFrame(
        {"route": route, "seed": seed, "group": group} | {k: np.array(CLASSES)[v] for k, v in named.items()}
    )


def estimate(*tables):
    return statistics.estimate(pd.concat(tables), CLASSES, "background")


@pytest.mark.parametrize("groups", [5, 30])
def test_intervals_cover_the_truth_when_errors_cluster_in_recordings(groups):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(100):
        correct = rng.random((groups, 40)) < rng.beta(3, 1.5, (groups, 1))
        low, high = estimate(table(correct))["a"].interval("accuracy")
        covered.append(low <= 3 / 4.5 <= high)
    assert np.mean(covered) >= 0.87


def test_the_interval_is_that_of_the_recordings_and_not_of_the_segments():
    rng = np.random.default_rng(1)
    correct = rng.random((60, 50)) < rng.beta(2, 1, (60, 1))
    means = correct.mean(1)
    expected = stats.t.interval(0.95, 59, means.mean(), stats.sem(means))
    assert estimate(table(correct))["a"].interval("accuracy") == pytest.approx(expected, abs=0.008)


def test_a_perfect_score_has_wilsons_interval():
    low, high = estimate(table(np.ones((10, 3), bool)))["a"].interval("accuracy")
    assert (low, high) == pytest.approx(stats.binomtest(30, 30).proportion_ci(method="wilson"))


def test_pairing_finds_a_small_steady_gap_and_no_gap_between_equals():
    rng = np.random.default_rng(2)
    skill, luck = rng.uniform(0.3, 0.9, (40, 1)), rng.random((40, 50))
    tables = table(luck < skill), table(luck < skill - 0.03, "worse"), table(rng.random((40, 50)) < skill, "equal")
    found = statistics.differences(estimate(*tables)).query("metric == 'accuracy'").set_index(["route", "versus"])
    assert found.loc[("a", "worse"), "real"]
    assert found.loc[("a", "worse"), "difference"] == pytest.approx(
        (luck < skill).mean() - (luck < skill - 0.03).mean()
    )
    assert not found.loc[("a", "equal"), "real"]


def test_a_gap_within_the_spread_between_seeds_is_not_real():
    luck = np.random.default_rng(3).random((40, 50))
    steady = [table(luck < 0.7, "steady", seed) for seed in range(3)]
    erratic = [table(luck < skill, "erratic", seed) for seed, skill in enumerate((0.55, 0.75, 0.9))]
    assert not statistics.differences(estimate(*steady, *erratic))["real"].any()


def test_a_nar_that_rests_on_one_recording_says_nothing():
    rows = table(np.random.default_rng(4).random((20, 10)) < 0.8)
    found = estimate(rows[(rows["label"] == "dig") | (rows["group"] == 0)])["a"]
    assert found.interval("nar") == (0, 1)
    assert 0.05 < found.interval("fnr")[0] < found.interval("fnr")[1] < 0.4


def test_scoring_a_segment_again_does_not_narrow_the_interval():
    rows = table(np.ones((10, 3), bool)).assign(dataset="d", segment=range(30))
    wilson = stats.binomtest(30, 30).proportion_ci(method="wilson")
    assert estimate(rows, rows)["a"].interval("accuracy") == pytest.approx(wilson)
