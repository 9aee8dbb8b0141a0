import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, f1_score
from sklearn.naive_bayes import GaussianNB

import sagnac
from sagnac.bench.evaluation import trials
from sagnac.bench.routes.registry import PAPER_ROUTES
from sagnac.bench.routes.svm import SvmRoute
from tests.synthetic import QUICK, save, tones

BRIEF = QUICK | {"training.epochs": 2, "training.min_epoch_segments": 64}


def bench(data, output=None, routes="stft-svm", settings=BRIEF, **options):
    return sagnac.benchmark(data, output, routes=routes, settings=settings, report=False, **options)


def arrays(model):
    with np.load(model / "arrays.npz") as stored:
        return {name: values.tolist() for name, values in stored.items()}


def test_results_are_the_scores_of_the_predictions():
    run = bench(tones(strength=0.25), routes="stft-svm,cao-svm", folds=3)
    for row in run.results.itertuples():
        rows = run.predictions.query("route == @row.route")
        assert sorted(rows["segment"]) == list(range(120))
        assert row.accuracy == pytest.approx(accuracy_score(rows["label"], rows["predicted"]))
        assert row.macro_f1 == pytest.approx(f1_score(rows["label"], rows["predicted"], average="macro"))
        assert row.nar == pytest.approx((rows["predicted"][rows["label"] == "background"] != "background").mean())
        assert row.accuracy_low < row.accuracy < row.accuracy_high
        assert 0 < row.model_latency_ms < row.latency_ms


def test_changing_the_test_labels_changes_no_model():
    data = tones(strength=0.3)
    tested = (data["split"] == "test").values
    relabelled = data.copy(deep=True)
    relabelled["label"].values[tested] = np.random.default_rng(0).choice(["knock", "dig", "new"], tested.sum())
    first, second = (bench(found, routes="fusion-psvm,cnn", split="given") for found in (data, relabelled))
    assert not first.results["accuracy"].equals(second.results["accuracy"])
    for route in first.models:
        assert arrays(first.models[route]) == arrays(second.models[route])


def test_a_killed_run_resumes_with_its_finished_routes_kept(tmp_path, monkeypatch):
    class Killed(GaussianNB):
        def fit(self, x, y):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bench(tones(), tmp_path / "run", {"stft-svm": "stft-svm", "mine": Killed()})
    with pytest.raises(sagnac.SagnacError, match="unfinished"):
        sagnac.open_run(tmp_path / "run")
    monkeypatch.delattr(SvmRoute, "_learn")
    run = bench(tones(), tmp_path / "run", {"stft-svm": "stft-svm", "mine": GaussianNB()})
    assert run.results["route"].tolist() == ["stft-svm", "mine"]
    assert list(run.models) == ["stft-svm"]


def test_a_new_route_joins_a_finished_run_without_retraining_the_others(tmp_path, monkeypatch):
    before = bench(tones(), tmp_path / "run").results
    (tmp_path / "run/notes.txt").write_text("mine")
    monkeypatch.delattr(SvmRoute, "_learn")
    with pytest.raises(sagnac.SagnacError, match="other settings"):
        bench(tones(), tmp_path / "run", [GaussianNB()], split="day")
    with pytest.raises(sagnac.SagnacError, match="other data"):
        bench(tones(strength=1), tmp_path / "run", [GaussianNB()])
    run = bench(tones(), tmp_path / "run", [GaussianNB()])
    assert run.results.iloc[0].dropna().to_dict() == before.iloc[0].dropna().to_dict()
    assert run.results["route"].tolist() == ["stft-svm", "GaussianNB"]
    assert (tmp_path / "run/notes.txt").read_text() == "mine"
    assert list(run.models) == ["stft-svm"]


def test_a_route_that_joins_without_a_report_renews_the_one_that_is_there(tmp_path):
    sagnac.benchmark(tones(), tmp_path / "run", routes="stft-svm", settings=BRIEF)
    assert "GaussianNB" in bench(tones(), tmp_path / "run", [GaussianNB()]).report.read_text(encoding="utf-8")


def test_a_run_is_not_joined_when_its_classes_come_in_another_order(tmp_path):
    bench(tones(), tmp_path / "run")
    with pytest.raises(sagnac.SagnacError, match="other data"):
        bench(tones().assign_attrs(classes=["knock", "dig", "background"]), tmp_path / "run", [GaussianNB()])


def always(label):
    return DummyClassifier(strategy="constant", constant=label)


def test_a_resumed_run_keeps_a_users_route_only_if_it_is_unchanged(tmp_path, monkeypatch):
    class Killed(GaussianNB):
        def fit(self, x, y):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bench(tones(), tmp_path / "run", {"same": always(0), "edited": always(1), "last": Killed()})
    trained, run_trial = [], trials.run_trial
    monkeypatch.setattr(trials, "run_trial", lambda *given: trained.append(given[0].route.name) or run_trial(*given))
    run = bench(tones(), tmp_path / "run", {"same": always(0), "edited": always(2)})
    assert trained == ["edited"]
    assert run.predictions.groupby("route")["predicted"].agg(set).to_dict() == {
        "same": {"background"},
        "edited": {"knock"},
    }


def test_a_finished_route_that_has_changed_keeps_its_scores_and_that_is_said(tmp_path, caplog):
    bench(tones(), tmp_path / "run", {"same": always(0), "edited": always(1)})
    run = bench(tones(), tmp_path / "run", {"same": always(0), "edited": always(2), "new": always(2)})
    assert set(run.predictions.query("route == 'edited'")["predicted"]) == {"dig"}
    assert {line.split()[0] for line in caplog.messages if "may have changed" in line} == {"edited"}


def test_settings_toml_repeats_the_run():
    data = tones(strength=0.3)
    first = bench(data, routes="mpe-zcr-svm", split="day", split_seed=3, branch_a=[0, 3])
    again = sagnac.benchmark(data, config=first.path / "settings.toml", report=False)
    assert again.predictions.equals(first.predictions)
    assert (again.record["branch_a"], again.record["branch_b"]) == ([0, 3], [1, 2])


def test_each_input_sees_its_own_sensor():
    data = tones(loop=True)
    data["otdr"].values[:] = tones(strength=0)["otdr"].values
    scores = {inputs: bench(data, inputs=inputs, folds=2).results["accuracy"][0] for inputs in ("otdr", "sagnac", None)}
    assert scores["otdr"] < 0.5 < 0.8 < min(scores["sagnac"], scores[None])


def test_a_test_dataset_is_matched_by_class_name_and_resampled():
    other = tones(seed=1)
    faster = other.isel(time=np.repeat(np.arange(256), 2))
    faster["otdr"].values[:] = np.fft.irfft(np.fft.rfft(other["otdr"].values), 512) * 2
    faster.attrs |= {"sample_rate_hz": 2000.0, "classes": ["knock", "dig", "background"]}
    run = bench(tones(), test_on=faster)
    assert len(run.predictions) == 120
    assert run.results["accuracy"][0] > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(otdr=d["otdr"].assign_attrs(quantity="intensity")), "its quantity is intensity"),
        (lambda d: d.assign(otdr=d["otdr"].assign_attrs(quantity="unknown")), "--quantity"),
        (lambda d: d.assign(otdr=d["otdr"].assign_attrs(units="counts")), "its unit is counts"),
        (lambda d: d.assign_attrs(sample_rate_hz=None), "--sample-rate"),
        (lambda d: d.isel(channel=[0, 1]), "it has 2 channels"),
        (lambda d: d.isel(time=slice(200)), "--segment-length 256"),
    ],
)
def test_an_unlike_test_dataset_is_refused_with_the_remedy(change, message):
    with pytest.raises(sagnac.SagnacError, match=message):
        bench(tones(), test_on=change(tones(seed=1)))


def test_unlabelled_and_dead_segments_are_left_out_and_counted():
    data = tones()
    data["label"].values[:2] = ""
    data["otdr"].values[2] = np.nan
    data["otdr"].values[3, 0, 5] = np.nan
    run = bench(data)
    assert sorted(run.splits["segment"]) == list(range(3, 120))
    assert [note[:19] for note in run.audit["notes"]] == [
        "2 segments have no ",
        "1 segments have no ",
        "1 segments have mis",
    ]
    assert run.results["accuracy"][0] == 1


def test_a_fill_value_is_a_missing_sample():
    data = tones()
    data["otdr"].values[0, :, 100:] = 9.97e36
    data["otdr"].values[1, 2, 100:] = -9.97e36
    data["otdr"].values[2, 2, 100] = 9.97e36
    assert bench(data).audit["notes"] == [
        "1 segments have no live channel and are left out.",
        "1 segments have a dead channel (constant, or over 1% missing).",
        "2 segments have missing samples, which are filled in.",
    ]


@pytest.mark.parametrize(("inputs", "dropouts"), [("otdr", np.s_[::4]), ("hybrid", np.s_[::4]), ("sagnac", np.s_[:])])
def test_dropouts_do_not_make_recordings_copies_of_each_other(inputs, dropouts):
    data = tones(loop=True)
    data["otdr"].values[dropouts] = 0
    audit = bench(data, inputs=inputs).audit
    assert (audit["unit"], audit["test_groups"]) == ("recording", 6)
    assert audit["identical_segments"] == audit["repeated_segments"] == 0


def test_a_dataset_with_no_live_segment_is_named():
    data = tones()
    data["otdr"].values[:] = np.nan
    with pytest.raises(sagnac.SagnacError, match="every labelled segment is constant or missing"):
        bench(data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.zarr", "-o", "run"], "missing.zarr: no such dataset"),
        (["d.zarr", "-o", "run", "--routes", "stft-svn"], "did you mean stft-svm?"),
        (["d.zarr", "-o", "run", "--routes", "cao-cnn"], "cao-cnn cannot take this data"),
        (["d.zarr", "-o", "run", "--set", "training.epoch=3"], "did you mean epochs?"),
        (["d.zarr", "-o", "run", "--seeds", "0"], "seeds is 0; it must be between 1 and 1000"),
        (["d.zarr", "-o", "run", "--split", "days"], "split is 'days'"),
        (["d.zarr", "-o", "run", "--inputs", "hybrid"], "no Sagnac channel"),
        (["d.zarr", "-o", "run", "--grouping", "0 4"], "channels from 0 to 3"),
        (["d.zarr", "-o", "d.zarr", "--routes", "stft-svm"], "already exists"),
        (["d.zarr", "-o", "d.zarr", "--routes", "stft-svm", "--overwrite"], "did not write it"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(tmp_path, monkeypatch, cli, arguments, message):
    monkeypatch.chdir(tmp_path)
    save(tones(), "d.zarr")
    before = sorted(tmp_path.rglob("*"))
    result = cli("bench", *arguments)
    assert result.code == 1
    assert message in result.err
    assert sorted(tmp_path.rglob("*")) == before


@pytest.fixture(scope="module")
def background(real_data):
    return sagnac.import_data(real_data / "bjtu")


def test_real_background_alone_is_not_enough(background):
    with pytest.raises(sagnac.SagnacError, match="one class is not enough"):
        bench(background)


def test_random_names_on_real_recordings_score_chance_unless_segments_leak(background):
    def dealt(seed, split):
        recordings = background["recording"].values.tolist()
        order = np.random.default_rng(seed).permutation(sorted(set(recordings))).tolist()
        named = background.assign(label=("segment", ["abcd"[order.index(name) % 4] for name in recordings]))
        return bench(named, split=split, folds=4, settings={})

    honest, leaky = [dealt(seed, "recording") for seed in range(4)], dealt(0, "segment")
    accuracy = np.mean([run.results["accuracy"][0] for run in honest])
    assert accuracy == pytest.approx(0.25, abs=0.1), "one dealing of 19 recordings has a deviation of about 0.07"
    assert accuracy + 0.3 < leaky.results["accuracy"][0]
    assert "share a recording" in leaky.audit["warnings"][0]
    assert honest[0].audit["shared_recordings"] == 0


def test_the_shallow_routes_recognise_real_events(real_data):
    run = bench(sagnac.import_data(real_data / "dvs"), routes=PAPER_ROUTES[:3], split="given", settings={})
    assert run.results["accuracy"].max() >= 27 / 30
    assert run.results[["nar", "fnr"]].isna().all(axis=None)
