import numpy as np
import pandas as pd
import pytest
from scipy import stats

from experiments import interval_coverage
from sagnac.bench.evaluation import statistics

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


@pytest.mark.parametrize("case", [(2, 0.8, 1.0), (3, 0.6, 0.5), (4, 0.9, 1.0), (12, 0.8, 0.5), interval_coverage.RARE])
def test_intervals_cover_the_truth_and_equal_routes_seldom_differ(case):
    found = interval_coverage.measure(interval_coverage.Case(*case), repeats=150)
    assert found.filter(like="covers").mean() >= 0.92
    assert found.filter(like="real").mean() <= 0.06
    assert case[0] != 12 or found["width"] <= 1.3


def test_the_interval_is_that_of_the_recordings_and_not_of_the_segments():
    rng = np.random.default_rng(1)
    correct = rng.random((60, 50)) < rng.beta(2, 1, (60, 1))
    means = correct.mean(1)
    expected = stats.t.interval(0.95, 59, means.mean(), stats.sem(means))
    assert estimate(table(correct))["a"].interval("accuracy") == pytest.approx(expected, abs=0.008)


@pytest.mark.parametrize(("groups", "length"), [(30, 1), (10, 30)])
def test_a_perfect_score_has_wilsons_interval_for_its_groups(groups, length):
    low, high = estimate(table(np.ones((groups, length), bool)))["a"].interval("accuracy")
    assert (low, high) == pytest.approx(stats.binomtest(groups, groups).proportion_ci(method="wilson"))


def gaps(first, second):
    return statistics.differences(estimate(table(first), table(second, "b"))).set_index("metric")


@pytest.mark.parametrize("length", [1, 12])
@pytest.mark.parametrize("mistakes", range(1, 9))
def test_a_gap_in_thirty_recordings_is_real_when_the_exact_sign_test_says_so(mistakes, length):
    right = np.ones((30, length), bool)
    found = gaps(right, right & (np.arange(30) >= mistakes)[:, None]).loc["accuracy"]
    assert found["real"] == (found["low"] > 0) == (stats.binomtest(0, mistakes).pvalue < 0.05)


def test_one_disagreement_on_each_of_four_days_is_no_real_gap_in_any_score():
    right = np.ones((4, 8), bool)
    assert not gaps(right, right & (np.arange(8) > 0)[None])["real"].any()


def test_routes_that_agree_get_an_interval_with_width():
    same = np.random.default_rng(5).random((30, 4)) < 0.8
    found = gaps(same, same)
    assert len(found) == 4
    assert ((found["low"] < -0.1) & (found["high"] > 0.1) & (found["p_value"] == 1)).all()


def test_one_test_group_settles_nothing():
    found = gaps(np.ones((1, 500), bool), np.zeros((1, 500), bool))
    assert found[["low", "high", "real"]].to_numpy().tolist() == [[-1, 1, False]] * 4


def test_a_test_set_of_one_class_has_no_macro_f1():
    rows = table(np.random.default_rng(6).random((20, 10)) < 0.8).query("label == 'background'")
    found = estimate(rows, rows.assign(route="b"))
    assert statistics.summarise(found).filter(like="macro_f1").isna().all(axis=None)
    assert set(statistics.differences(found)["metric"]) == {"accuracy", "nar"}


def test_a_gap_over_equal_groups_follows_the_paired_t_test():
    rng = np.random.default_rng(7)
    first, second = (rng.random((25, 200)) < rng.uniform(low, 0.9, (25, 1)) for low in (0.7, 0.5))
    steps = first.mean(1) - second.mean(1)
    expected = stats.ttest_1samp(steps.mean() + (steps - steps.mean()) * np.sqrt(25 / 24), 0)
    found = gaps(first, second).loc["accuracy"]
    assert [found["low"], found["high"]] == pytest.approx(expected.confidence_interval())
    assert found["p_value"] == pytest.approx(expected.pvalue)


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
    rows = table(np.arange(30).reshape(10, 3) % 3 > 0).assign(dataset="d", segment=range(30))
    wilson = stats.binomtest(20, 30).proportion_ci(method="wilson")
    assert estimate(rows, rows)["a"].interval("accuracy") == pytest.approx(wilson, abs=1e-4)
