import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagnac.bench.evaluation.audit import audit_split
from sagnac.bench.evaluation.splits import PARTS, make_split
from sagnac.errors import SagnacError


def table(recordings=20, length=5, days=10, name="a", prefix="", **columns):
    kind, take, _ = np.indices((3, recordings, length)).reshape(3, -1)
    frame = pd.DataFrame({"label": np.array(["background", "dig", "walk"])[kind], "segment": np.arange(len(kind))})
    defaults = {
        "recording": [f"{prefix}{k}-{r}" for k, r in zip(kind, take, strict=True)],
        "day": [f"{prefix}day{r % days}" for r in take],
        "digest": name + frame["segment"].astype(str),
        "source": "file" + frame["segment"].astype(str),
    }
    fixed = {"dataset": name, "split": "", "usable": True, "simulated": False, "test_only": False}
    return frame.assign(**(defaults | fixed | columns), recording_guessed=lambda rows: rows["recording"] == "")


def pooled(*tables):
    return pd.concat(tables, ignore_index=True)


def sides(frame, fold, column):
    return [set(frame[column].iloc[getattr(fold, part)]) for part in PARTS]


def assert_apart(frame, fold, column):
    found = sides(frame, fold, column)
    assert sum(map(len, found)) == len(set().union(*found))


@given(st.integers(3, 25), st.integers(1, 6), st.integers(0, 1000), st.sampled_from(["recording", "day"]))
def test_no_group_is_on_two_sides_and_every_class_is_on_each(recordings, length, seed, kind):
    frame = table(recordings, length)
    (fold,) = make_split(frame, kind, seed).folds
    assert_apart(frame, fold, kind)
    assert [len(classes) for classes in sides(frame, fold, "label")] == [3, 3, 3]
    assert sorted(np.concatenate([fold.train, fold.validation, fold.test])) == list(range(len(frame)))


@pytest.mark.parametrize("kind", ["recording", "day", "segment"])
def test_a_fifth_of_each_class_is_tested_and_the_seed_fixes_which(kind):
    frame = table()
    first, again, other = (make_split(frame, kind, seed).folds[0].test for seed in (0, 0, 1))
    assert frame["label"].iloc[first].value_counts().tolist() == [20, 20, 20]
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize(("kind", "folds"), [("recording", 4), ("day", 3), ("day", 10)])
def test_folds_test_every_segment_once(kind, folds):
    frame = table()
    split = make_split(frame, kind, folds=folds)
    assert sorted(np.concatenate([fold.test for fold in split.folds])) == list(range(len(frame)))
    for fold in split.folds:
        assert_apart(frame, fold, kind)


def test_one_event_at_two_severities_is_never_on_two_sides():
    for test_only in (False, True):
        frame = pooled(table(simulated=True), table(name="b", simulated=True, test_only=test_only))
        (fold,) = make_split(frame).folds
        assert_apart(frame, fold, "recording")
        assert sides(frame, fold, "dataset")[2] == ({"b"} if test_only else {"a", "b"})


def test_an_unrelated_test_dataset_is_tested_whole():
    frame = pooled(table(), table(name="b", prefix="b", test_only=True))
    (fold,) = make_split(frame).folds
    assert fold.test.tolist() == list(range(300, 600))
    assert len(fold.train) + len(fold.validation) == 300


def test_simulated_segments_on_a_held_out_day_do_not_train():
    real = table(name="real")
    frame = pooled(table(name="simulated", prefix="s", simulated=True, day=real["day"]), real)
    (fold,) = make_split(frame, "day").folds
    assert frame["simulated"][fold.train].any()
    assert_apart(frame, fold, "day")


def test_simulated_data_pooled_with_real_only_trains():
    frame = pooled(table(name="simulated", prefix="s", simulated=True), table(name="real"))
    (fold,) = make_split(frame).folds
    assert sides(frame, fold, "dataset") == [{"simulated", "real"}, {"real"}, {"real"}]


def test_copies_of_a_segment_under_two_names_stay_together():
    frame = pooled(table(), table(name="b", prefix="copy").assign(digest=table()["digest"]))
    assert_apart(frame, make_split(frame).folds[0], "digest")


def test_unknown_recordings_are_split_by_file_and_that_is_said():
    split = make_split(table(recording=""))
    assert split.unit == "file"
    assert "Recordings are unknown" in split.notes[0]


def test_one_long_recording_is_split_into_whole_events_and_that_is_said():
    labels = np.tile(["background"] * 6 + ["dig"] * 2 + ["background"] * 4 + ["walk"] * 3, 20)
    frame = table(recording="long", label=labels)
    split = make_split(frame, background="background")
    event = (frame["label"] != frame["label"].shift()).cumsum().where(frame["label"] != "background", -frame["segment"])
    assert_apart(frame.assign(event=event), split.folds[0], "event")
    assert "blocks of time" in split.notes[0]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (table(recordings=1), {}, "no recording can be tested"),
        (table(day=""), {"kind": "day"}, "300 segments have no day"),
        (table(), {"kind": "given"}, "states no train and test split"),
        (table(), {"kind": "day", "folds": 11}, "use fewer folds"),
    ],
)
def test_an_impossible_split_is_refused_with_the_reason(frame, options, message):
    with pytest.raises(SagnacError, match=message):
        make_split(frame, **options)


def test_the_audit_counts_what_a_given_split_shares():
    frame = table(recordings=4, split=np.tile(["test", "train", "train", "train", "train"], 12))
    frame.loc[0, "digest"] = frame.loc[1, "digest"]
    frame.loc[frame["label"] == "walk", ["split", "day"]] = "train", "walking day"
    audit = audit_split(frame, make_split(frame, "given"))
    assert (audit.recordings, audit.days) == (12, 5)
    assert (audit.shared_recordings, audit.test_segments_in_shared_recordings) == (8, 8)
    assert (audit.shared_days, audit.identical_segments) == (4, 1)
    assert audit.classes_missing["test"] == ["walk"]
    assert audit.day_accuracy == pytest.approx(40 / 60)
