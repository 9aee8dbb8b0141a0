import numpy as np
import pytest
import xarray as xr
from scipy import stats

from sagnac import SagnacError, benchmark
from sagnac.scenarios import segments, simulate


def test_a_dataset_opens_with_plain_xarray_and_holds_the_truth(cli, tmp_path, recwarn):
    result = cli("simulate", "A", "-o", tmp_path / "a.zarr", "--segments", 8, "--set", "instrument.samples=2000")
    data = xr.open_zarr(tmp_path / "a.zarr")
    assert (result.code, data["otdr"].shape, data["sagnac"].shape, len(recwarn)) == (0, (8, 12, 2000), (8, 2000), 0)
    assert set(data["scenario"].values) == set(data["source"].values) == {"A"}
    assert data.attrs["settings"]["fading"]["severity"] == 0.5
    np.testing.assert_array_equal(np.isnan(data["snr_db"]), data["label"] == "background")
    assert ((data["position_m"] - data["start_m"]) > 18).all()
    assert ((data["position_m"] - data["start_m"]) < 92).all()


def test_a_segment_does_not_depend_on_the_batch_the_threads_or_how_many_are_asked_for(small, monkeypatch):
    counts = {f"classes.{label}.count": 6 for label in ("background", "dig", "knock", "water", "shake", "walk")}
    whole = small(counts, segments=None)
    monkeypatch.setattr(simulate, "CHUNK_BYTES", 1)
    monkeypatch.setattr(simulate, "MAX_THREADS", 1)
    xr.testing.assert_equal(small(counts, segments=12), whole.isel(segment=slice(None, None, 3)))


def test_drift_tones_and_events_run_on_from_one_segment_into_the_next(small):
    settings = {"classes.water.count": 3, "classes.background.count": 0, "recordings.days": 1, "events.strength_db": 15}
    settings |= {"receiver.phase_noise_rad_rthz": 1e-6, "laser": {"linewidth_hz": 0, "drift_hz_s": 2e6}}
    data = small(settings | {"loop.noise_rad_rthz": 0, "fibre.polarization_wander_rad_s": 0.5}, "C", segments=None)
    for joined in (np.unwrap(np.hstack(data["otdr"].values)), data["sagnac"].values.reshape(1, -1)):
        bends = np.abs(np.diff(joined, 2))
        assert (bends[:, [1998, 1999, 3998, 3999]].max(axis=1) <= np.sort(bends)[:, -5]).all()


def test_two_severities_share_their_events_scatterers_and_noise(small):
    mild, severe = (small({"fading.severity": severity}) for severity in (0.2, 0.9))
    xr.testing.assert_equal(mild.drop_vars(["otdr", "fade_db"]), severe.drop_vars(["otdr", "fade_db"]))
    assert (severe["fade_db"] > mild["fade_db"]).all()
    steps = [np.diff(data["otdr"].values).reshape(-1, 1999) for data in (mild, severe)]
    assert np.median([np.corrcoef(pair)[0, 1] for pair in zip(*steps, strict=True)]) > 0.9
    totals = [
        small({"fading.severity": severity, "receiver.kind": "diversity", "fibre.polarization_length_m": 1e6})["otdr"]
        for severity in (0.2, 0.9)
    ]
    assert stats.spearmanr(*(np.diff(total).std(axis=-1).ravel() for total in totals)).statistic > 0.98


@pytest.mark.parametrize("fade", [{}, {"fading.depth_db": 30}])
def test_with_the_events_silenced_nothing_tells_the_class(small, fade):
    data = small({"events.gain": 0} | fade, segments=240)
    assert np.isnan(data["snr_db"]).all()
    firsts = data.drop_vars(["otdr", "sagnac"]).to_dataframe().assign(offset=data["position_m"] - data["start_m"])
    for column in ("position_m", "offset", "true_lag"):
        assert stats.kruskal(*(group[column] for _, group in firsts.groupby("label"))).pvalue > 0.001
    run = benchmark(data, routes=["stft-svm"], folds=2, report=False)
    assert run.results["accuracy"].item() < 1 / 6 + 3.5 * np.sqrt(5 / 36 / 240)


def test_an_interrupted_run_is_not_a_dataset_and_resumes_with_only_the_rest(small, tmp_path, monkeypatch):
    whole, made, make = small(), [], segments.make_segment

    def failing_once(*place):
        made.append(place)
        if len(made) == 8:
            raise KeyboardInterrupt
        return make(*place)

    monkeypatch.setattr(simulate, "CHUNK_BYTES", 1)
    monkeypatch.setattr(simulate, "MAX_THREADS", 1)
    monkeypatch.setattr(segments, "make_segment", failing_once)
    with pytest.raises(KeyboardInterrupt):
        small(output=tmp_path / "d.zarr")
    assert not (tmp_path / "d.zarr").exists()
    with pytest.raises(SagnacError, match="other settings"):
        small(output=tmp_path / "d.zarr", seed=1)
    xr.testing.assert_identical(small(output=tmp_path / "d.zarr"), whole)
    assert len(made) == 12 + 1


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--segments", 3], "between 6, one a class"),
        (["--seed", -1], "--seed is -1"),
        (["--segments", 9, "--record", 2], "exclude each other"),
        (["--record", 1e6], "3600 seconds"),
        (["--record", 1, "--set", "record.channels=1001"], "record.channels is 1001"),
        (["--set", "instrument.samples=400000", "--set", "instrument.channels=100"], "use --record"),
        (["--set", "recordings.max_segments=5000"], "lower recordings.max_segments"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, tmp_path, arguments, reason):
    result = cli("simulate", "paper", "-o", tmp_path / "d.zarr", *arguments)
    assert (result.code, list(tmp_path.iterdir())) == (1, [])
    assert reason in result.err
