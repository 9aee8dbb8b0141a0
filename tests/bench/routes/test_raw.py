import numpy as np
import pytest
from flax import nnx

import sagnac
from sagnac.bench.evaluation.corpus import open_corpus
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.signals.frontend import FrontEnd
from tests.synthetic import tones

BRIEF = {"training.epochs": 3, "training.learning_rate": 0.02, "preprocess.band_hz": 100}


def counts(dtype, offset, loop=False):
    data = tones(loop=loop)
    return data.assign(
        otdr=data["otdr"].copy(data=(np.rint(3 * data["otdr"].values).astype(int) + offset).astype(dtype))
    )


@pytest.mark.parametrize(("dtype", "offset"), [("uint16", 60_000), ("int32", 2**30), ("float64", 10**12)])
@pytest.mark.parametrize("takes", ["raw", ("raw",)])
def test_a_route_gets_the_stored_samples_with_the_loop_last(dtype, offset, takes):
    data, seen = counts(dtype, offset, loop=True), {}

    class Watching:
        def __init__(self, task):
            self.takes, seen["task"] = takes, task

        def fit(self, train, _):
            seen["train"] = train if takes == "raw" else train.x[:]

        def predict_proba(self, x):
            return np.full((len(x), 3), 1 / 3)

    run = sagnac.benchmark(data, routes=[Watching], settings=BRIEF, report=False)
    rows = run.splits.query("part == 'train'")["segment"]
    np.testing.assert_array_equal(seen["train"][:, :-1], data["otdr"].values[rows])
    np.testing.assert_array_equal(seen["train"][:, -1], data["sagnac"].values[rows])
    assert seen["train"].dtype == (np.float32 if dtype == "uint16" else np.float64)
    assert seen["task"].n_raw_samples == 256 > seen["task"].n_samples
    assert seen["task"].raw_sample_rate_hz == 1000 > seen["task"].sample_rate_hz


def test_pooling_with_a_narrower_type_rounds_no_sample():
    wide = counts("int32", 2**30)
    rows = open_corpus([tones(seed=1), wide], BenchSettings()).rows(["raw"])
    np.testing.assert_array_equal(rows[120:], wide["otdr"].values)


def test_a_missing_raw_sample_is_filled_and_the_loop_can_stand_alone():
    loop = np.array([[1.0, np.nan, 5.0]])
    assert FrontEnd(inputs="sagnac").compute(np.zeros((1, 2, 3)), loop, ["raw"])["raw"].tolist() == [[[1, 3, 5]]]


class Steps(nnx.Module):
    """Its tones lie over the band that conditioning keeps, and it sees only their differences."""

    takes = "raw"

    def __init__(self, task):
        self.samples = task.n_raw_samples
        self.head = nnx.Linear(1, task.n_classes, rngs=nnx.Rngs(0))

    def __call__(self, x):
        steps = (x[..., 1 : self.samples] - x[..., :-1]).mean(1).reshape(len(x), 255)
        return self.head(4 * (steps.std(1, keepdims=True) - 3))


@pytest.mark.parametrize(("dtype", "offset", "origin"), [("float64", 1000, 0), ("int32", 2**30, 2**30)])
def test_a_network_loses_its_offset_only_where_float32_would_lose_the_signal(dtype, offset, origin):
    data = counts(dtype, offset)
    run = sagnac.benchmark(data, routes=[Steps], settings=BRIEF, report=False)
    assert run.results["accuracy"].item() > 0.9
    model = sagnac.open_model(run.models["Steps"], Steps)
    stored = data["otdr"].values
    np.testing.assert_array_equal(model.route.mend(model.inputs(stored)), stored - origin)
    assert (sagnac.predict(model, data)["predicted"] == data["label"].values).mean() > 0.9
    with pytest.raises(sagnac.SagnacError, match="float32 would round"):
        sagnac.predict(model, counts(dtype, -(2**29)))


def test_a_network_cannot_take_features():
    class Featured(Steps):
        takes = "features"

    with pytest.raises(sagnac.SagnacError, match="must be 'signals' or 'raw'"):
        sagnac.benchmark(tones(), routes=[Featured])
