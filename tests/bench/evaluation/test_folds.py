import numpy as np
import pytest

from sagnac.bench.evaluation.corpus import open_corpus
from sagnac.bench.evaluation.folds import inner_folds
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.evaluation.splits import make_split
from tests.synthetic import tones


def table_of(**options):
    return open_corpus(tones(channels=1, samples=64, **options), BenchSettings()).table


def folds_of(table, kind="recording", count=None):
    (fold,) = make_split(table, kind).folds
    return fold, inner_folds(table, fold.train, fold.validation, kind, "background", count)


@pytest.mark.parametrize(("kind", "recordings"), [("recording", 3), ("recording", 11), ("day", 10)])
def test_every_unit_is_held_out_once_and_no_test_row_is_seen(kind, recordings):
    table = table_of(recordings=recordings)
    fold, folds = folds_of(table, kind)
    assert sorted(np.concatenate([held for _, held in folds])) == sorted([*fold.train, *fold.validation])
    for train, held in folds:
        assert set(table[kind][train]).isdisjoint(table[kind][held])
        assert set(train).isdisjoint(fold.test)
        assert table["label"][train].nunique() == 3


def test_the_only_recording_of_a_class_always_trains():
    table = table_of()
    table.loc[table["label"] == "knock", "recording"] = "the only one"
    held = np.concatenate([held for _, held in folds_of(table)[1]])
    assert set(table["label"][held]) == {"background", "dig"}


def test_simulated_segments_are_not_held_out_beside_real_ones():
    table = table_of()
    table["simulated"] = table["day"] == "s0-day0"
    assert not any(table["simulated"][held].any() for _, held in folds_of(table)[1])


@pytest.mark.parametrize("kind", ["recording", "day"])
def test_threats_laid_over_a_held_out_recording_do_not_train_its_fold(kind):
    real = tones(channels=1, samples=64)
    laid = real.assign(otdr=real["otdr"].copy(data=2 * real["otdr"].values)).assign_attrs(simulated=True)
    table = open_corpus([real, laid], BenchSettings()).table
    folds = folds_of(table, kind)[1]
    assert len(folds) > 1
    for train, held in folds:
        assert table["simulated"][train].any()
        assert set(table[kind][train]).isdisjoint(table[kind][held])


def test_plenty_of_data_needs_one_fold_unless_more_are_asked_for():
    table = table_of(recordings=60, length=6)
    assert [len(folds_of(table, count=count)[1]) for count in (None, 5)] == [1, 5]
