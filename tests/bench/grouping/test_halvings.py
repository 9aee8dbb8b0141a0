from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagnac.bench.grouping.halvings import Grouping, count_groupings, draw_groupings, membership, named_groupings


def unordered(halves):
    return frozenset(map(frozenset, halves))


@pytest.mark.parametrize(("channels", "count"), [(2, 1), (3, 3), (4, 3), (7, 35), (11, 462), (12, 462)])
def test_every_halving_is_drawn_once_and_never_its_mirror_image(channels, count):
    everyone = set(range(channels))
    truth = {unordered((half, everyone - set(half))) for half in combinations(everyone, channels // 2)}
    drawn = draw_groupings(channels, 1000, seed=0)
    assert len(drawn) == count_groupings(channels) == count
    assert {unordered(grouping) for grouping in drawn} == truth


@given(st.integers(2, 300), st.integers(1, 40), st.integers(0, 99))
def test_a_sample_divides_all_channels_with_the_odd_one_in_a(channels, size, seed):
    drawn = draw_groupings(channels, size, seed)
    assert len({unordered(grouping) for grouping in drawn}) == len(drawn) == min(size, count_groupings(channels))
    assert drawn == draw_groupings(channels, size + 5, seed)[:size]
    for (a, b), in_a in zip(drawn, membership(drawn), strict=True):
        assert sorted(a + b) == list(range(channels))
        assert len(a) - len(b) == channels % 2
        assert tuple(in_a.nonzero()[0]) == a
        assert Grouping.of(b, channels) == (a, b)


def test_the_candidates_open_with_contiguous_interleaved_and_the_papers():
    published = [(1, 7, 8, 9, 10, 11), (2, 3, 4, 5, 8, 9), (0, 3, 4, 5, 6, 11), (0, 1, 2, 6, 7, 8)]
    halves = [(0, 1, 2, 3, 4, 5), (0, 2, 4, 6, 8, 10), *published]
    first, second = draw_groupings(12, 24, seed=0), draw_groupings(12, 24, seed=1)
    assert all(half in grouping for half, grouping in zip(halves, first, strict=False))
    assert first[:6] == second[:6]
    assert first[6:] != second[6:]
    assert named_groupings(12)[first[0]] == "contiguous, paper 5"
    assert list(named_groupings(13).values()) == ["contiguous", "interleaved"]
