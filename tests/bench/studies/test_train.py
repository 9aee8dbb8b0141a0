import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB

import sagnac
from tests.synthetic import QUICK, save, tones


def test_the_model_learns_from_every_segment_and_its_threshold_holds_on_new_data():
    data = tones(strength=0.2, recordings=50)
    model = sagnac.train(data, route="stft-svm", settings=QUICK)
    features = model.inputs(data["otdr"].values).astype(float)
    features[:, : model.route.scaling.sorted_channels].sort(axis=1)
    assert model.route.scaling.offset == pytest.approx(features.mean(0).ravel())
    assert len(model.background_scores) == 200

    def nar(quiet):
        return (sagnac.predict(model, quiet, nar=0.2)["predicted"] != "background").mean()

    assert nar(tones(classes=["background"], recordings=250, seed=1)) == pytest.approx(0.2, abs=0.07)
    assert nar(data.isel(segment=slice(200))) < 0.05, "its own rows would have set a threshold far too low"


def test_it_learns_from_the_simulated_segments_of_every_real_recording_too():
    real = tones(recordings=5, length=2)
    laid = real.assign(otdr=real["otdr"].copy(data=2 * real["otdr"].values)).assign_attrs(simulated=True)
    model = sagnac.train([real, laid], route="stft-svm", settings=QUICK)
    features = model.inputs(np.concatenate([real["otdr"], laid["otdr"]])).astype(float)
    features[:, : model.route.scaling.sorted_channels].sort(axis=1)
    assert model.route.scaling.offset == pytest.approx(features.mean(0).ravel())


def test_the_folder_serves_predict_and_is_replaced_only_when_asked(cli, tmp_path):
    data, model = save(tones(), tmp_path / "d.zarr"), tmp_path / "model"
    done = cli("train", data, "-o", model, "--route", "cao-svm")
    assert "Cross-validated by recording" in done.err
    assert sagnac.predict(model, tones(seed=1))["predicted"].tolist() == tones(seed=1)["label"].values.tolist()
    assert "already exists" in cli("train", data, "-o", model, "--route", "cao-svm").err
    assert "did not write" in cli("train", data, "-o", data, "--route", "cao-svm", "--overwrite").err
    assert cli("train", data, "-o", model, "--route", "stft-svm", "--overwrite").code == 0
    assert sagnac.open_model(model).card.route == "stft-svm"


def test_data_without_background_trains_without_a_threshold():
    model = sagnac.train(tones(classes=("dig", "walk"), recordings=2), settings=QUICK)
    assert (model.card.route, len(model.background_scores)) == ("auto", 0)
    assert np.array_equal(
        model.probabilities(tones(classes=("dig", "walk"), seed=1)["otdr"].values).argmax(1), np.repeat([0, 1], 40)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"route": GaussianNB()}, "pickle"),
        ({"route": RandomForestClassifier()}, "pickle"),
        ({"route": "cao-cnn"}, "cannot take"),
        ({"split": "segment"}, "unseen takes"),
    ],
)
def test_what_cannot_be_kept_is_refused_before_training(tmp_path, options, message):
    with pytest.raises(sagnac.SagnacError, match=message):
        sagnac.train(tones(), tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())
