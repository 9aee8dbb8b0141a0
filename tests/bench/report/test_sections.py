"""The sums and sentences behind single sections."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from sagnac.bench.evaluation.audit import Audit
from sagnac.bench.evaluation.run import DatasetRecord, RunRecord
from sagnac.bench.report.benchmark import add_families
from sagnac.bench.report.conditions import scores_by
from sagnac.bench.report.gaps import fusion_sentences, leader_sentence, ranking
from sagnac.bench.report.method import add_audit
from sagnac.bench.report.origin import origin
from sagnac.bench.report.page import Page
from sagnac.bench.routes.registry import BUILT_IN, RouteSpec
from sagnac.bench.signals.sensors import Inputs
from sagnac.tables import read_csv
from tests.bench.report.reading import Reading


def record_of(sides=((False, False),), **fields):
    datasets = [DatasetRecord.model_construct(simulated=kind, test_only=side) for kind, side in sides]
    return RunRecord.model_construct(kind="bench", datasets=datasets, seeds=[0], **fields)


def scored(scores, metric="accuracy", resolution=0.095):
    """Results and differences in which a gap is real if it exceeds `resolution`."""
    gaps = [(a, b, scores[a] - scores[b]) for a, b in combinations(scores, 2)]
    differences = pd.DataFrame(gaps, columns=["route", "versus", "difference"]).assign(metric=metric)
    differences = differences.eval(f"low = difference - {resolution}\nhigh = difference + {resolution}")
    results = pd.DataFrame({"route": list(scores), metric: list(scores.values())})
    return results, differences.assign(real=differences["low"] * differences["high"] > 0)


@pytest.mark.parametrize(
    ("scores", "sentence"),
    [
        ((0.5, 0.9), "b scores best, at 90.0%. Its lead is real over a."),
        ((0.5, 0.5), "Every route scores 50.0%."),
        ((0.9, 0.88, 0.87, 0.86), "a scores best, at 90.0%. Its lead is unproven over the other 3 routes."),
        (
            (0.1, 0.2, 0.3, 0.85, 0.9),
            "e scores best, at 90.0%. Its lead is unproven over d, and real over the other 3 routes.",
        ),
        ((0.9, 0.5, 0.9), "a and c tie for best, at 90.0%. Their lead is real over b."),
    ],
)
def test_the_leader_is_named_with_the_leads_that_are_real(scores, sentence):
    assert leader_sentence(*scored(dict(zip("abcde", scores, strict=False))), "accuracy") == sentence


def test_the_lowest_nar_is_best_and_comes_with_its_fnr():
    results, differences = scored({"eager": 0.4, "silent": 0.0}, "nar")
    sentence = leader_sentence(results.assign(fnr=[0.0, 1.0]), differences, "nar")
    assert sentence == "silent scores best, at 0.0%, with 100.0% FNR. Its lead is real over eager."


def test_the_ranking_names_whom_each_route_beats():
    table = ranking(*scored({"e": 0.2, "a": 0.9, "d": 0.25, "b": 0.85, "c": 0.5}))
    assert list(table["route"]) == list("abcde")
    assert list(table["beats"]) == ["every route from c down", "every route below", "d and e", "none", "none"]
    assert list(table["verdict"][1:]) == ["unproven", *["a real loss"] * 3]
    np.testing.assert_allclose(table.loc[2, ["gap", "gap_low", "gap_high"]].astype(float), [-0.4, -0.495, -0.305])


def test_a_fusion_network_that_loses_is_said_to_lose():
    _, differences = scored({"cnn-a": 0.9, "fusion-cnn": 0.7})
    assert fusion_sentences(record_of(inputs=Inputs.HYBRID), differences) == [
        "fusion-cnn minus cnn-a (the φ-OTDR alone) is −20.0 [−29.5, −10.5] points of accuracy: a real loss."
    ]


def test_a_family_is_represented_by_the_papers_route_even_if_another_scores_higher(tmp_path):
    results, differences = scored({"cnn-a": 0.9, "cnn-b": 0.4, "stft-svm": 0.8, "mpe-zcr-svm": 0.6})
    results = results.assign(
        macro_f1=0.5, nar=0.1, fnr=0.1, family=[BUILT_IN[name].family for name in results["route"]]
    )
    audit = {"segments": {"test": 9}, "unit": "day", "test_groups": 3, "test_segments_in_shared_recordings": 0}
    record = record_of(audit=Audit(**audit))
    add_families(Page(tmp_path, "title"), record, results, differences)
    table = read_csv(tmp_path / "tables" / "families.csv")
    assert list(table["route"]) == ["mpe-zcr-svm", "cnn-b"]
    assert list(table["paper_accuracy"]) == [0.4437, 0.8604]
    assert table["step"][1] == pytest.approx(-0.2) and table["step_verdict"][1] == "a real loss"


@pytest.mark.parametrize(
    ("trained", "tested", "words"),
    [
        ([True, True], [], "Simulated data"),
        ([False], [False], "Real recordings"),
        ([False, True], [], "Trained on simulated data and real recordings, tested on real recordings"),
        ([False], [True], "Trained on real recordings, tested on simulated data"),
        ([], [True], "Simulated data"),
        ([], [], "Data of unknown origin"),
    ],
)
def test_origin_tells_simulated_from_real_on_each_side(trained, tested, words):
    sides = [(kind, False) for kind in trained] + [(kind, True) for kind in tested]
    assert origin(record_of(sides)) == words


def test_guessed_recordings_are_never_said_to_be_apart(tmp_path):
    def said(**found):
        sizes = {"segments": {"train": 5, "validation": 2, "test": 3}, "recordings": 9}
        add_audit(page := Page(tmp_path, "title"), Audit(touching_segments=2, close_segments=1, **sizes, **found))
        return Reading(page.write()).text

    assert "Shared recordings None of 9" in said() and "guessed" not in said()
    assert "Shared recordings Unknown. Recordings were guessed" in said(guessed_recordings=True)
    assert "None of 9" not in said(guessed_recordings=True)
    assert "adjoin training data: 2. Found within 60 s" in said() and "times are known: 1." in said()


def test_every_built_in_route_has_its_own_description():
    descriptions = {RouteSpec.finished(name).description for name in (*BUILT_IN, "mine")}
    assert len(descriptions) == len(BUILT_IN) + 1


def test_conditions_have_no_nar_or_fnr_without_a_background_class():
    names = {"label": list("abab"), "predicted": list("abaa")}
    predictions = pd.DataFrame({"route": "r", "seed": 0, "group": range(4), **names})
    table = scores_by(predictions, pd.Series(list("xxyy")), record_of())
    assert table["accuracy"].tolist() == [1, 0.5]
    assert table[["nar", "fnr"]].isna().all(axis=None)
