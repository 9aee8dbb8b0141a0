from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flax import nnx

import sagnac
from sagnac.bench.detector.model import MARKS
from sagnac.bench.evaluation.fine_tuning import Parent, build_route, open_parent, training_marks
from sagnac.bench.routes.interface import UnsuitableError
from sagnac.bench.routes.registry import choose_routes
from tests.synthetic import tones

TESTS = Path(__file__).parents[2]
BUILDERS = TESTS / "format_3" / "builders.py"


def started(route, model, **changes):
    """The weights of `route`, started from a stored model whose task it has but for `changes`, and the model's."""
    parent = open_parent(str(TESTS / model))
    task = parent.stored.card.task
    training = task.training.model_copy(update={"start_from": parent.name})
    task = task.model_copy(update={"training": training, "seed": 1, **changes})
    return build_route(choose_routes([route])[0], task).weights(), parent.weights


@pytest.mark.parametrize(
    ("route", "model", "output"),
    [
        ("cnn", "format_2/models/cnn", "output.kernel"),
        ("cao-cnn", "format_1/models/cao-cnn", "kernel"),
        ("fusion-cnn", "format_1/models/fusion-cnn", "output.kernel"),
        ("robust-net", "format_1/models/robust-net", "members.2.output.kernel"),
        (f"{BUILDERS}:Raw", "format_3/models/Raw", "head.kernel"),
    ],
)
def test_every_weight_is_taken_and_classes_keep_their_outputs_by_name(route, model, output):
    new, old = started(route, model, classes=("water", "cut", "background"))
    changed = {name for name in old if not np.array_equal(new[name], old[name])}
    assert all(new[name].shape[-1] == old[name].shape[-1] + 1 for name in changed)
    new, old = new[f"network.{output}"], old[f"network.{output}"]
    np.testing.assert_array_equal(np.delete(new, 1, axis=1), old[:, [1, 0, *range(2, old.shape[1])]])


def test_other_channels_renew_only_the_layer_that_spans_them():
    new, old = started("cnn-a", "format_2/models/cnn", n_channels=8, branch_a=tuple(range(7)), branch_b=(7,))
    assert [name for name in old if not np.array_equal(new[name], old[name])] == ["network.encoder.mixtures"]


class Other(nnx.Module):
    def __init__(self, task):
        self.head = nnx.Linear(task.n_channels, task.n_classes, rngs=nnx.Rngs(0))

    def __call__(self, x):
        return self.head(x.std(axis=2))


@pytest.mark.parametrize(
    ("route", "model", "needed"),
    [
        ("robust-net", "format_2/models/cnn", "route cnn can"),
        (Other, "format_2/models/cnn", "route cnn can"),
        ("cnn", "format_3/models/Raw", "Raw can"),
        (Other, "format_3/models/Raw", "Raw can"),
    ],
)
def test_another_network_is_refused_with_the_route_that_fits(route, model, needed):
    with pytest.raises(UnsuitableError, match=needed):
        started(route, model)


def test_what_is_no_network_is_refused(tmp_path):
    with pytest.raises(sagnac.SagnacError, match="stft-svm is not a network"):
        open_parent(str(TESTS / "format_1/models/stft-svm"))
    with pytest.raises(sagnac.SagnacError, match="not a saved model"):
        open_parent(str(tmp_path / "missing"))
    with pytest.raises(sagnac.SagnacError, match="no weights are shipped"):
        sagnac.train(tones(), start_from="pretrained")


def test_segments_that_only_the_loop_heard_are_not_taken_for_copies():
    parent = open_parent(str(TESTS / "format_2/models/cnn"))
    route = build_route(choose_routes(["cnn"])[0], task := parent.stored.card.task)
    table = pd.DataFrame({"recording": ["a", "b", "c"], "recording_guessed": [False, False, True], "digest": ""})
    marks = {MARKS: training_marks(route, task, table[:1])}
    assert Parent("", parent.stored._replace(arrays=marks)).has_seen(table).tolist() == [True, False, False]


def test_a_fine_tuned_network_keeps_what_it_knew_and_is_never_tested_on_what_it_learnt(tmp_path):
    first, second, third = (tones(recordings=5, length=2, seed=seed) for seed in range(3))
    one_step = {"training.epochs": 1, "training.min_epoch_segments": 1, "training.learning_rate": 1e-6}
    sagnac.train(first, tmp_path / "parent", route="cnn", folds=2, settings={"training.epochs": 1})
    reordered = second.assign_attrs(classes=second.attrs["classes"][::-1])
    child = sagnac.train(reordered, tmp_path / "child", start_from=tmp_path / "parent", folds=2, settings=one_step)
    assert (child.card.route, child.classes) == ("cnn", ("knock", "dig", "background"))
    assert (sagnac.predict(child, third)["predicted"] == third["label"].values.tolist()).mean() > 0.95

    louder = first.assign(otdr=first["otdr"].copy(data=2 * first["otdr"].values))
    renamed = second.assign(recording="other " + second["recording"])
    for seen in (louder, renamed):
        with pytest.raises(sagnac.SagnacError, match="has learnt from the recordings of 6 test segments"):
            sagnac.benchmark(seen, routes="cnn", start_from=tmp_path / "child", report=False)
