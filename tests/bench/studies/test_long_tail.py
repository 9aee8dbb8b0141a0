import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, precision_score

import sagnac
from sagnac.bench.evaluation.scores import row_numbers, score_predictions, select
from sagnac.bench.studies.draws import Tail
from sagnac.bench.studies.long_tail import LongTailSettings, with_precision
from tests.bench.studies.tiny import long_tail_data, long_tail_settings
from tests.synthetic import CLASSES


def repeated(rows, counts):
    """A test set that really has these class counts, made of whole copies of each class's rows."""
    copies = rows["label"].map(counts) / rows["label"].map(rows["label"].value_counts())
    assert (copies % 1 == 0).all()
    return rows.loc[rows.index.repeat(copies.astype(int))]


def independent_scores(rows):
    true, predicted = rows["label"], rows["predicted"]
    threat, alarm = true != "background", predicted != "background"
    return {
        "accuracy": accuracy_score(true, predicted),
        "macro_f1": f1_score(true, predicted, average="macro"),
        "precision": precision_score(threat, alarm, zero_division=np.nan),
        "precision_dig": precision_score(true == "dig", predicted == "dig", zero_division=np.nan),
        "nar": alarm[~threat].mean(),
        "fnr": 1 - alarm[threat].mean(),
        "fnr_at_nar": (rows["predicted_at_nar"][threat] == "background").mean(),
        "realised_nar": (rows["predicted_at_nar"][~threat] != "background").mean(),
    }


@pytest.mark.parametrize("remedy", ["plain", "class-weights", "balanced-control"])
def test_reweighted_scores_equal_those_of_a_really_imbalanced_test_set(long_tail_run, remedy):
    seeds = select(long_tail_run.predictions, ratio=8, remedy=remedy).groupby("seed")
    unit = np.lcm.reduce(seeds.get_group(0)["label"].value_counts())
    counts = {"background": 24 * unit, "dig": 2 * unit, "knock": unit}
    expected = pd.DataFrame(independent_scores(repeated(rows, counts)) for _, rows in seeds).mean(skipna=False)
    found = select(long_tail_run.results, ratio=8, remedy=remedy).iloc[0]
    assert found[expected.index].tolist() == pytest.approx(expected.tolist(), nan_ok=True)
    assert 0 < found["accuracy"] < 1


def test_every_row_scores_every_test_segment_once(long_tail_run):
    tested = long_tail_run.predictions.groupby(["ratio", "remedy", "seed"])["segment"].agg(lambda rows: (*rows,))
    assert tested.nunique() == 1
    assert len(set(tested.iloc[0])) == len(tested.iloc[0]) == long_tail_run.audit["segments"]["test"]


def test_training_and_validation_are_thinned_beside_a_balanced_control_of_the_same_size(long_tail_run):
    def counts(remedy, part):
        fold = select(long_tail_run.table("cells"), ratio=8, remedy=remedy)["fold"].iloc[0]
        return select(long_tail_run.splits, fold=fold, part=part)["label"].value_counts()[list(CLASSES)].tolist()

    assert counts("plain", "train") == counts("class-weights", "train") == [68, 5, 3]
    assert counts("plain", "validation") == [18, 1, 1]
    assert sorted(counts("balanced-control", "train")) == [25, 25, 26]


def test_a_ratio_that_the_data_cannot_give_and_a_remedy_that_does_not_apply_are_named(long_tail_run):
    assert set(long_tail_run.results["ratio"]) == {1, 8}
    assert "focal-loss" not in set(long_tail_run.results["remedy"])
    report = long_tail_run.report.read_text(encoding="utf-8")
    assert "too small for 100:1" in report
    assert "focal loss does not apply" in report


def test_false_alarms_count_the_segments_on_a_kilometre_in_an_hour(long_tail_run):
    results = long_tail_run.results
    assert results["nar"].max() > 0
    assert results["false_alarms_h_km"].tolist() == pytest.approx((results["nar"] * 3600 / 0.256 * 1000 / 40).tolist())


def test_no_false_alarm_in_a_small_test_set_does_not_prove_high_precision():
    labels = pd.Series(["background"] * 100 + ["dig"] * 100)
    weight = Tail("background", {"dig": 1}, 100).weights(labels)
    perfect = {"label": labels, "predicted": labels, "predicted_at_nar": labels, "group": labels.index}
    names = {"route": "a", "remedy": "plain", "seed": 0}
    predictions = pd.DataFrame(
        perfect
        | names
        | {"weight": weight, "confidence": 1.0, "dataset": "d", "recording": "", "segment": labels.index}
    )
    factors, classes = ["route", "remedy"], ["background", "dig"]
    scores = score_predictions(predictions, classes, "background", factors)
    row = with_precision(scores, predictions, row_numbers(predictions, factors), classes, "background").iloc[0]
    assert row["precision"] == row["macro_f1"] == 1
    assert row["precision_low"] == pytest.approx(1 / (1 + 100 * row["nar_high"])) == row["precision_dig_low"]
    assert row["macro_f1_low"] < 0.7


@given(st.floats(1, 200), st.floats(1, 20), st.integers(1, 6), st.integers(2000, 50_000))
def test_counts_add_up_and_never_fall_short_of_the_ratio(ratio, spread, n_threats, size):
    threats = {f"threat{i}": weight for i, weight in enumerate(np.geomspace(spread, 1, n_threats))}
    background, *counts = Tail("q", threats, ratio).counts_of(size).values()
    assert background + sum(counts) == size
    assert sum(counts) * ratio <= background + 1e-6 < (sum(counts) + 1) * (ratio + 1) - sum(counts) + 1e-6


def test_a_further_route_runs_at_the_highest_ratio_alone():
    settings = long_tail_settings(ratios=[1, 8], remedies="plain", control=False, draws=1, highest_routes="mpe-zcr-svm")
    run = sagnac.study("long-tail", long_tail_data(), routes="stft-svm", settings=settings)
    rows = run.results[["ratio", "route", "remedy"]].to_numpy().tolist()
    assert rows == [[1, "stft-svm", "plain"], [8, "stft-svm", "plain"], [8, "mpe-zcr-svm", "plain"]]


def test_one_training_key_leaves_the_studys_other_defaults():
    changed = LongTailSettings.model_validate({"training": {"learning_rate": 0.01}, "ratios": "100, 1"})
    assert changed.segments == LongTailSettings().segments
    assert changed.ratios == (1, 100)
