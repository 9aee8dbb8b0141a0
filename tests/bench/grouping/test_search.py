import numpy as np
import pandas as pd
import pytest

import sagnac
from sagnac.bench.evaluation import trials
from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.grouping.search import GroupingSettings
from sagnac.bench.report import grouping, paper
from sagnac.bench.report.page import Page
from sagnac.errors import SagnacError
from tests.relations import related, signs
from tests.synthetic import save, tones

TRIO = {"1", "6", "10"}
SMALL = {"training.epochs": 30, "training.min_epoch_segments": 480, "grouping.candidates": 6, "grouping.finalists": 1}
OPTIONS = {"split": "given", "seeds": 2, "settings": SMALL | {"grouping.screening_share": 0.03}}


def scattered():
    return related(signs, segments=160, samples=192)


@pytest.fixture(scope="module")
def run():
    return sagnac.search_groupings(scattered(), **OPTIONS)


def test_the_20_best_of_462_hold_three_related_channels_in_one_branch(run):
    ranked = run.groupings
    assert len(ranked) == ranked["score"].nunique() == 462
    assert ranked["score"].is_monotonic_decreasing
    assert all(len(TRIO & set(branch.split())) in (0, 3) for branch in ranked["branch_a"][:20])


def test_only_the_chosen_grouping_is_tested_and_its_model_is_kept(run):
    chosen = run.groupings.query("chosen").squeeze()
    model = sagnac.open_model(run.models["fusion-cnn"])
    assert list(model.card.task.branch_a) == run.record["branch_a"] == list(map(int, chosen["branch_a"].split()))
    tested = run.splits.query("part == 'test'")["segment"].tolist()
    assert run.predictions["segment"].tolist() == 2 * tested
    first = run.predictions.query("seed == 0").filter(like="p_class")
    np.testing.assert_allclose(model.probabilities(scattered()["otdr"].values[tested]), first, atol=1e-5)


def test_the_report_gives_the_verdict_and_sets_the_papers_five_beside_its_classes_only(run, tmp_path):
    page = run.report.read_text()
    assert run.record["search"]["verdict"] in page
    assert "Published, on other data" not in page
    assert {"ranking", "screening", "classes"} <= set(run.figures)
    assert "Route: fusion-cnn." in (run.path / "figures" / "screening.svg").read_text()
    renamed = sagnac.open_run(run.path)
    renamed.metadata.classes = list(paper.CLASSES)
    grouping._add_screening(Page(tmp_path, "title"), renamed, run.groupings.assign(rank=1))
    beside = pd.read_csv(tmp_path / "tables" / "paper_table_4.csv")
    assert beside["paper_rank"].tolist() == [1, 2, 3, 4, 5]
    mirrored = run.table("screening").query("branch_b == '1 7 8 9 10 11'")
    assert beside["accuracy"][0] == pytest.approx(mirrored["accuracy"].mean())


def test_a_stopped_search_resumes_and_other_test_data_changes_no_choice(run, tmp_path, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    data = scattered()
    test = (data["split"] == "test").values
    data["label"].values[test] = data["label"].values[test][::-1]
    data["otdr"].values[test] *= 3
    repeat = {"config": run.path / "settings.toml", "report": False}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Experiment, "keep", stop)
        sagnac.search_groupings(data, tmp_path / "run", **repeat)
    monkeypatch.setattr(trials, "run_trial", None)
    other = sagnac.search_groupings(data, tmp_path / "run", **repeat)
    pd.testing.assert_frame_equal(other.groupings, run.groupings)
    pd.testing.assert_frame_equal(other.table("finalists"), run.table("finalists"))
    assert other.results["accuracy"][0] < 0.5 < run.results["accuracy"][0]


def test_the_papers_method_on_three_channels_screens_the_network_that_it_retrains(cli, tmp_path):
    data = save(tones(channels=3, samples=64, strength=0.7, loop=True), tmp_path / "d.zarr")
    settings = ["training.epochs=1", "grouping.screening_share=1", "grouping.finalists=3", "inputs=hybrid"]
    done = cli(
        "grouping", data, "-o", tmp_path / "run", "--method=paper", "--seeds=1", *(f"--set={s}" for s in settings)
    )
    assert done.code == 0, done.err
    assert "Not used: inputs" in done.err
    found = sagnac.open_run(tmp_path / "run")
    ranked, finalists = found.groupings, found.table("finalists")
    assert sorted(zip(ranked["branch_a"], ranked["branch_b"], strict=True)) == [
        ("0 1", "2"),
        ("0 2", "1"),
        ("1 2", "0"),
    ]
    assert ranked["score"].tolist() == sorted(ranked["accuracy"], reverse=True)
    assert finalists["branch_a"].tolist() == ranked["branch_a"].tolist()
    # With the channels already in order, augmentation draws the same for both.
    screened, retrained = (
        table.query("branch_a == '0 1' and seed == 0") for table in (found.table("screening"), finalists)
    )
    assert screened["likelihood"].item() == pytest.approx(retrained["likelihood"].item(), rel=1e-3)
    best = finalists.sort_values(["accuracy", "likelihood"])["branch_a"].iloc[-1]
    assert f'--grouping "{best}"' in done.out


def test_a_search_never_starts_from_a_saved_network(caplog):
    training = GroupingSettings(training={"start_from": "run/models/fusion-cnn", "epochs": 2}).for_search().training
    assert (training.start_from, training.epochs) == (None, 2)
    assert "Not used: training.start_from" in caplog.text


@pytest.mark.parametrize(
    ("channels", "options", "message"),
    [
        (1, {}, "one φ-OTDR channel"),
        (4, {"settings": {"folds": 3}}, "another's test data"),
        (4, {"method": "best"}, "grouping.method"),
    ],
)
def test_what_cannot_be_searched_is_refused(channels, options, message):
    with pytest.raises(SagnacError, match=message):
        sagnac.search_groupings(tones(channels=channels), **options)
