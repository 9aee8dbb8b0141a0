import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import sagnac
from sagnac.bench.detector.model import FORMAT_VERSION
from sagnac.bench.detector.thresholds import nar_threshold
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.tables import read_csv
from tests.synthetic import QUICK, save, tones

VERSION_1 = Path(__file__).parents[2] / "format_1"
REPEAT = """
import sagnac, sys
run = sagnac.open_run(sys.argv[1])
for route, model in run.models.items():
    sagnac.predict(model, sys.argv[2], f"{sys.argv[3]}/{route}.csv")
"""


@pytest.fixture(scope="module")
def data():
    return tones(strength=0.35, recordings=25)


@pytest.fixture(scope="module")
def run(data):
    return sagnac.benchmark(data, routes="stft-svm", settings=QUICK, report=False)


def test_every_route_repeats_its_predictions_exactly_in_a_new_process(tmp_path):
    path = save(tones(strength=0.1, recordings=5, length=2, channels=3, samples=2400, loop=True), tmp_path / "d.zarr")
    brief = QUICK | {"training.epochs": 1, "training.min_epoch_segments": 32}
    run = sagnac.benchmark(path, settings=brief, report=False)
    subprocess.run([sys.executable, "-c", REPEAT, run.path, path, tmp_path], check=True, capture_output=True)
    assert set(run.models) == set(BUILT_IN)
    for route, rows in run.predictions.groupby("route"):
        again = read_csv(tmp_path / f"{route}.csv").loc[rows["segment"]]
        assert again["predicted"].tolist() == rows["predicted"].tolist(), route
        assert again["confidence"].tolist() == rows["confidence"].tolist(), route


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_dataset_and_models_of_every_format_version_still_open(version):
    folder = VERSION_1.with_name(f"format_{version}")
    expected = read_csv(folder / "predictions.csv")
    dataset = sagnac.open_dataset(VERSION_1 / "dataset.zarr")
    for route, rows in expected.groupby("route"):
        builder = f"{folder}/builders.py:{route}" if route[0].isupper() else None
        found = sagnac.predict(folder / "models" / route, dataset, route=builder).loc[rows["segment"]]
        assert dataset["label"].values[rows["segment"]].tolist() == rows["label"].tolist()
        np.testing.assert_allclose(found.filter(like="p_"), rows.filter(like="p_"), atol=1e-3, err_msg=route)


def test_a_model_keeps_the_aligner_that_it_was_trained_behind(run):
    models = VERSION_1 / "models" / "stft-svm", run.models["stft-svm"]
    assert [sagnac.open_model(model).card.front_end.alignment.revision for model in models] == [1, 2]


@pytest.mark.parametrize(("route", "mends"), [("cnn", False), ("fusion-cnn", False), ("robust-net", True)])
def test_a_network_of_version_1_mends_slips_only_if_it_was_trained_so(route, mends):
    slipped = np.zeros((1, 3, 768), np.float32)
    slipped[0, 0, 384:] = 2 * np.pi
    seen = sagnac.open_model(VERSION_1 / "models" / route).route.mend(slipped)
    np.testing.assert_allclose(seen, 0 if mends else slipped, atol=1e-5)


@pytest.mark.parametrize("nar", [0.07, 0.25, 0.5])
def test_the_threshold_gives_about_its_nar_on_new_background(run, nar):
    quiet = tones(classes=["background"], recordings=150, seed=1)
    alarms = sagnac.predict(run.models["stft-svm"], quiet, nar=nar)["predicted"] != "background"
    assert alarms.mean() == pytest.approx(nar, abs=2.5 * np.sqrt(nar * (1 - nar) / 50))


def test_too_few_different_scores_set_no_threshold_under_odds_of_e(run):
    many, repeated = np.linspace(0.001, 0.1, 500), np.linspace(0.001, 0.1, 100).repeat(5)
    new, old = (sagnac.open_model(path).card for path in (run.models["stft-svm"], VERSION_1 / "models" / "stft-svm"))

    def threshold(scores, card):
        return nar_threshold(SimpleNamespace(background_scores=scores, card=card), 0.01)

    assert threshold(many, new) == many[-6]
    assert threshold(repeated, new) == pytest.approx(np.e / (1 + np.e))
    assert threshold(repeated, old) == repeated[-6]


def test_a_faulty_segment_gets_no_confident_class_and_harms_no_other(data, run):
    faulty = data.copy(deep=True)
    faulty["otdr"].values[0] = np.nan
    faulty["otdr"].values[1, 2] = 7.0
    faulty["otdr"].values[2, 1, 100:] = np.inf
    faulty["otdr"].values[3, 3, 9] = np.nan
    clean, found = (sagnac.predict(run.models["stft-svm"], dataset) for dataset in (data, faulty))
    assert found["predicted"][:4].tolist() == ["", "", "", clean["predicted"][3]]
    assert found["confidence"][:3].tolist() == [0, 0, 0]
    assert found["problem"][1:4].tolist() == ["dead channels 2", "dead channels 1", "missing samples in channels 3"]
    assert found[4:].equals(clean[4:])


def test_a_channel_that_was_dead_in_training_does_not_stop_prediction():
    data = tones()
    data["otdr"].values[:, 1] = 0
    model = sagnac.benchmark(data, routes="stft-svm", settings=QUICK, report=False).models["stft-svm"]
    assert (sagnac.predict(model, data)["predicted"] == data["label"].values.tolist()).all()


def test_names_stay_text_from_dataset_to_predictions(tmp_path, cli):
    names = ("=1+1", "NA", "001")
    path = save(tones(names), tmp_path / "d.zarr")
    run = sagnac.benchmark(path, routes="stft-svm", settings=QUICK, report=False)
    assert set(run.predictions["predicted"]) == set(names)
    assert cli("predict", run.models["stft-svm"], path, "-o", tmp_path / "p.csv").code == 0
    assert read_csv(tmp_path / "p.csv")["predicted"].unique().tolist() == list(names)
    assert "no background" in cli("predict", run.models["stft-svm"], path, "-o", tmp_path / "q.csv", "--nar", 0.1).err


def test_a_damaged_newer_or_pickled_model_is_refused(run, tmp_path):
    folder = Path(shutil.copytree(run.models["stft-svm"], tmp_path / "model"))
    np.savez(folder / "arrays.npz", vectors=np.array([{}], object))
    with pytest.raises(sagnac.SagnacError, match="damaged"):
        sagnac.open_model(folder)
    (folder / "model.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(sagnac.SagnacError, match="upgrade sagnac"):
        sagnac.open_model(folder)
    with pytest.raises(sagnac.SagnacError, match=r"give .*models/stft-svm"):
        sagnac.open_model(run.path)
