"""What belongs together stays on one side of a split, however the data hides it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sagnac
from sagnac.bench.evaluation import groups
from sagnac.bench.evaluation.audit import audit_split
from sagnac.bench.evaluation.corpus import open_corpus
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.evaluation.splits import make_split

NOON = np.datetime64("2024-03-05T12:00:00", "ns")


def dataset(samples, labels=None, **columns):
    labels = np.resize(["background", "dig"], len(samples)) if labels is None else labels
    data = sagnac.from_arrays(samples, labels, recording=range(len(samples)), sample_rate_hz=1000)
    return data.assign({name: ("segment", np.asarray(values)) for name, values in columns.items()})


def table_of(*datasets, test_on=None):
    return open_corpus(datasets, BenchSettings(), test_on).table


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def at_seconds(seconds):
    return NOON + (1e3 * np.asarray(seconds)).astype("m8[ms]")


def test_names_that_differ_only_in_spelling_are_one_recording():
    names = ["Take1", "take1", " TAKE_01", "\uff54ake-1", "take11", "take1_1", "caf\u00e9", "cafe\u0301"]
    assert groups.recordings(table_of(dataset(noise(8, 2, 50), recording=names))).tolist() == [0, 0, 0, 0, 1, 2, 3, 3]


def test_days_that_differ_only_in_spelling_are_one_day():
    days = ["2024-03-05", "2024/3/5", "2024-03-06", "2024-3-6 "]
    assert groups.days(table_of(dataset(noise(4, 2, 50), day=days))).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(("stored", "copied"), [("i2", "f4"), ("u2", "i8"), ("f4", "f8"), ("f8", "f4")])
def test_a_copy_in_another_type_is_the_same_recording(stored, copied):
    samples = (300 * noise(10, 3, 200) + 2000).astype(stored)
    table = table_of(dataset(samples), dataset(samples.astype(copied), recording=list("abcdefghij")))
    assert groups.recordings(table).tolist() == 2 * list(range(10))


@pytest.mark.parametrize("channels", [1, 12])
def test_sliding_windows_are_found_from_their_samples_alone(channels):
    records = np.round(50 * noise(6, channels, 1500))
    windows = [record[:, start : start + 500] for record in records for start in range(0, 1001, 125)]
    assert groups.recordings(table_of(dataset(np.array(windows)))).tolist() == np.repeat(range(6), 9).tolist()


@pytest.mark.parametrize("spread", [0.3, 1, 16])
def test_coarse_counts_with_shared_padding_are_not_taken_for_overlaps(spread):
    samples = np.round(spread * noise(300, 2, 400)) + np.array([[8000], [7000]])
    samples[..., :100] = 0
    assert len(set(groups.recordings(table_of(dataset(samples))))) == 300


@given(st.lists(st.integers(0, 600), min_size=4, max_size=12), st.integers(1, 3))
def test_spans_of_a_file_touch_exactly_when_no_sample_lies_between_them(starts, held):
    table = pd.DataFrame({"start_sample": starts, "start_channel": 0, "n_samples": 50, "n_channels": 2, "digest": ""})
    found = groups.touching(table.assign(dataset="d", source="a"), np.arange(held))
    expected = [any(abs(start - other) <= 50 for other in starts[:held]) for start in starts]
    assert found.tolist() == expected or not any(starts)


def test_spans_on_distant_channels_or_in_other_files_do_not_touch():
    place = {"start_sample": [10, 10, 10, 60], "start_channel": [0, 50, 0, 2], "source": ["a", "a", "b", "a"]}
    assert groups.recordings(table_of(dataset(noise(4, 2, 50), **place))).tolist() == [0, 1, 2, 0]


def test_files_that_adjoin_by_the_clock_are_one_recording_unless_the_clock_is_a_placeholder():
    samples, files = noise(4, 2, 500), list("abcd")
    timed = dataset(samples, source=files, start_time=at_seconds([0, 0.6, 5, 9]))
    assert groups.recordings(table_of(timed)).tolist() == [0, 0, 1, 2]
    dated = dataset(samples, source=files, start_time=at_seconds([0, 0, 0, 0]))
    assert groups.recordings(table_of(dated)).tolist() == [0, 1, 2, 3]


def test_files_some_seconds_apart_are_named_in_the_audit():
    take, part = np.divmod(np.arange(60), 3)
    columns = {"source": np.arange(60).astype(str), "start_time": at_seconds(600 * take + 5 * part)}
    table = table_of(dataset(noise(60, 2, 100), np.array(["background", "dig"])[take % 2], **columns))
    assert any("within 60 s" in warning for warning in audit_split(table, make_split(table)).warnings)
    together = table.assign(recording=take.astype(str))
    assert audit_split(together, make_split(together)).close_segments == 0


def test_blocks_of_one_record_keep_clear_of_the_test_blocks():
    starts, record = 25 * np.arange(400), noise(2, 10_100)
    labels = np.where(starts // 500 % 2, "dig", "background")
    place = {"source": ["a"] * 400, "start_sample": starts, "start_channel": [0] * 400}
    table = table_of(dataset(np.array([record[:, start : start + 100] for start in starts]), labels, **place))
    split = make_split(table, folds=3, background="background")
    assert split.unit == "block of time"
    for fold in split.folds:
        seen = starts[np.concatenate([fold.train, fold.validation])]
        assert np.abs(seen[:, None] - starts[fold.test][None]).min() > 100
    leaky = audit_split(table, make_split(table, "segment"))
    assert leaky.touching_segments == leaky.segments["test"]


def test_classes_with_one_recording_are_tested_on_blocks_that_no_training_window_touches():
    take, window = np.divmod(np.arange(200), 40)
    place = {"recording": take, "source": take.astype(str), "start_sample": 25 * window, "start_channel": 0 * take}
    table = table_of(dataset(noise(200, 1, 100), np.array(["a", "b", "c", "c", "c"])[take], **place))
    split = make_split(table)
    audit, (fold,) = audit_split(table, split), split.folds
    assert (audit.classes_missing["test"], audit.touching_segments, audit.shared_recordings) == ([], 0, 2)
    assert np.isin(take[fold.test], [2, 3, 4]).sum() == 40
    assert "share a recording" in audit.warnings[0]


def test_a_recording_that_is_only_a_files_name_is_reported_as_guessed(tmp_path):
    for number, samples in enumerate(noise(12, 2, 400)):
        (folder := tmp_path / ("background", "dig")[number % 2]).mkdir(exist_ok=True)
        np.save(folder / f"{number}.npy", samples)
    cut = sagnac.import_data(tmp_path, sample_rate_hz=1000, segment_length=200)
    for data in (cut, cut.drop_vars(["recording_guessed", "start_sample", "start_channel"])):
        split = make_split(table_of(data))
        assert split.unit == "file"
        assert "guessed" in split.notes[0]
