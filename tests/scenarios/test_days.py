import numpy as np
import pytest
from scipy import stats

from sagnac.scenarios.days import draw_day
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.paths import draw_path
from sagnac.scenarios.plan import make_plan


def plan_of(spread):
    return make_plan(load_scenario("paper", {"days.spread": spread, "fibre.length_m": 120}), 0, 12)


def levels(spread):
    """(day, level): the logarithms of all that a day sets."""
    plan = plan_of(spread)
    days = [draw_day(plan, plan.day_name(number)) for number in range(30)]
    parts = ("light", "drift", "tones_hz", "tones_nanostrain", "noise_nanostrain_rthz")
    rows = [[*(np.log(getattr(day, part)) for part in parts), day.coupling_db[0]] for day in days]
    return np.array([np.hstack(row) for row in rows])


def test_the_spread_scales_every_difference_between_days_and_0_leaves_none():
    none, usual, double = (levels(spread) for spread in (0, 1, 2))
    assert not np.ptp(none[:, :-1], axis=0).any()  # the last holds the unevenness of one place too
    assert (usual - none).std(axis=0).min() > 0.03
    np.testing.assert_allclose(double - none, 2 * (usual - none), atol=1e-9)


@pytest.mark.parametrize(("spread", "likeness"), [(0, 0), (0.5, 0.2), (1, 0.8)])
def test_a_day_makes_its_acts_alike_for_any_class_and_keeps_their_range(spread, likeness):
    plan = plan_of(spread)
    for source in ("walk-b", "vehicle"):
        paths = [[draw_path(plan, f"day{day}", f"{day}-{take}", source) for take in (0, 1)] for day in range(1000)]
        shares = (np.array([[path.distance_m for path in pair] for pair in paths]) - 1) / 7
        assert stats.kstest(shares[:, 0], "uniform").pvalue > 0.001
        assert np.corrcoef(stats.norm.ppf(shares.T))[0, 1] == pytest.approx(likeness, abs=0.1)
