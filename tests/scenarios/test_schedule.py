import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.plan import make_plan
from sagnac.scenarios.schedule import scale_counts, schedule

TABLE_1 = {"background": 2946, "dig": 2512, "knock": 2530, "water": 2253, "shake": 2728, "walk": 2450}


def recordings(scenario="paper", segments=None, seed=0, settings=None):
    return pd.DataFrame(schedule(make_plan(load_scenario(scenario, settings), seed, 12), segments))


def test_paper_has_the_counts_of_table_1_with_each_class_spread_evenly_over_21_days():
    table = recordings()
    by_day = table.pivot_table("segments", "day", "label", "sum")
    assert by_day.sum().to_dict() == TABLE_1
    assert (len(by_day), table["name"].nunique(), table["segments"].max()) == (21, 430, 40)
    assert (by_day.max() - by_day.min()).max() == 1


def test_fewer_segments_shorten_recordings_before_they_drop_any():
    assert list(recordings(segments=600)["name"]) == list(recordings()["name"])
    few = recordings(segments=60)
    assert list(few["segments"]) == [1] * 60
    assert few.groupby("day")["label"].nunique().eq(6).all()


@given(st.lists(st.integers(1, 20_000), min_size=1, max_size=8), st.integers(8, 30_000))
def test_scaled_counts_add_up_keep_every_class_and_stay_in_proportion(counts, total):
    scaled = list(scale_counts(dict(enumerate(counts)), total).values())
    exact = [count * total / sum(counts) for count in counts]
    assert sum(scaled) == total
    assert min(scaled) >= 1
    assert scaled == pytest.approx(exact, abs=1 + sum(share < 1 for share in exact))


@pytest.mark.parametrize(
    "settings",
    [{"fading.severity": 1}, {"fading.depth_db": 30}, {"receiver.kind": "direct"}, {"loop.coupling_db": -20}],
)
def test_recordings_keep_their_names_on_another_instrument(settings):
    assert recordings(settings=settings).equals(recordings())


def test_another_seed_or_site_shares_no_recording_or_day():
    for other in (recordings(seed=1), recordings(settings={"site.soil.quality": 5})):
        assert not other[["name", "day"]].stack().isin(recordings()[["name", "day"]].stack()).any()


def test_a_name_means_the_same_source_in_every_preset():
    together = pd.concat([recordings(preset) for preset in ("paper", "A", "B", "C", "long-tail")])
    assert together["name"].duplicated().any()
    assert together.groupby("name")[["label", "source", "day"]].nunique().eq(1).all(axis=None)
