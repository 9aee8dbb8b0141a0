from contextlib import nullcontext

import numpy as np
import pytest
import xarray as xr

import sagnac
from sagnac.tables import read_csv
from tests.synthetic import QUICK, tones

STEP_S = 0.256


@pytest.fixture(scope="module", params=["otdr", "hybrid"])
def model(request):
    run = sagnac.benchmark(tones(loop=True), routes="stft-svm", inputs=request.param, settings=QUICK, report=False)
    return run.models["stft-svm"]


def record(*events, segments=1):
    """30 steps of 60 channels. An event is its class's number, first and last step, and first channel of six."""
    rng = np.random.default_rng(1)
    otdr, loop = rng.standard_normal((60, 30 * 256), np.float32), rng.standard_normal(30 * 256, np.float32)
    for kind, start, stop, channel in events:
        tone = 2 * np.sin(2 * np.pi * 0.07 * kind * np.arange(256 * (stop - start)))
        otdr[channel : channel + 6, 256 * start : 256 * stop] += tone
        loop[256 * start : 256 * stop] += tone
    variables = {
        "otdr": (("segment", "channel", "time"), np.stack(np.split(otdr, segments, -1)), tones()["otdr"].attrs),
        "sagnac": (("segment", "time"), loop.reshape(segments, -1)),
        "start_m": ("segment", [100.0] * segments),
        "start_time": ("segment", np.datetime64("2026-01-01", "ms") + np.arange(segments) * (7680 // segments)),
    }
    return xr.Dataset(variables, attrs={"sample_rate_hz": 1000.0, "channel_spacing_m": 2.0})


@pytest.mark.parametrize("segments", [1, 10])
def test_events_are_found_at_their_time_and_place(model, tmp_path, segments):
    data = record((1, 2, 8, 10), (2, 20, 30, 44), segments=segments)
    events = sagnac.scan(model, data, tmp_path / "events.csv")
    assert events["class"].tolist() == ["dig", "knock"]
    np.testing.assert_allclose(events[["start_s", "end_s"]] / STEP_S, [[2, 8], [20, 30]])
    np.testing.assert_allclose(events["position_m"], [125, 193], atol=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".events.csv.scan", "events.csv", "events.png"]


def test_a_quiet_record_with_a_dead_and_a_noisy_channel_has_no_events(model):
    data = record()
    data["otdr"].values[0, 7] = np.nan
    data["otdr"].values[0, 30, 1024:2048] *= 30
    assert sagnac.scan(model, data).empty


def test_a_dead_channel_does_not_hide_an_event(model):
    data = record((1, 2, 8, 10))
    data["otdr"].values[0, 12] = 0
    assert sagnac.scan(model, data)["class"].tolist() == ["dig"]


def test_a_dead_loop_is_reported_and_matters_only_to_a_hybrid_model(model, caplog):
    data, hybrid = record((1, 2, 8, 10)), sagnac.open_model(model).card.task.inputs == "hybrid"
    data["sagnac"].values[0, 20 * 256 :] = 0
    assert sagnac.scan(model, data, min_excess_db=0)["end_s"].tolist() == [8 * STEP_S]
    assert ("dead in 10 of 30 steps" in caplog.text) == hybrid
    data["sagnac"].values[:] = np.nan
    with pytest.raises(sagnac.SagnacError, match="--inputs otdr") if hybrid else nullcontext():
        assert sagnac.scan(model, data)["class"].tolist() == ["dig"]


def test_a_record_smaller_than_the_window_is_refused_and_nothing_is_written(model, tmp_path):
    with pytest.raises(sagnac.SagnacError, match="needs 4 of 256"):
        sagnac.scan(model, record().isel(channel=[0, 1]), tmp_path / "events.csv")
    assert not list(tmp_path.iterdir())


def test_a_raw_file_is_scanned_without_a_separate_import(model, tmp_path, cli):
    data = record((2, 5, 9, 20))
    np.savez(tmp_path / "record.npz", otdr=data["otdr"].values[0].T, sagnac=data["sagnac"].values[0])
    stated = ["--sample-rate", 1000, "--quantity", "phase", "--channel-spacing", 2]
    assert cli("scan", model, tmp_path / "record.npz", "-o", tmp_path / "events.csv", *stated).code == 0
    (event,) = read_csv(tmp_path / "events.csv").to_dict("records")
    assert (event["class"], event["start_s"], event["position_m"]) == ("knock", 5 * STEP_S, pytest.approx(45, abs=2))
