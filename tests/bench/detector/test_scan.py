import shlex
from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import sagnac
from sagnac.bench.detector.levels import Gate, band_levels
from sagnac.bench.detector.tracks import Moment, Sighting, follow
from sagnac.bench.signals.frontend import FrontEnd
from sagnac.tables import read_csv
from tests.bench.detector.records import START, STEP, STEP_S, model, record, spans, tone, train
from tests.synthetic import tones

both_inputs = pytest.mark.parametrize("inputs", ["otdr", "hybrid"])


@both_inputs
@pytest.mark.parametrize("segments", [1, 10, 60])
def test_events_are_found_at_their_time_and_place(inputs, segments):
    events = sagnac.scan(model(inputs), record((1, 2, 8, 10), (2, 20, 30, 44), segments=segments))
    assert spans(events) == [("dig", 2, 8), ("knock", 20, 30)]
    np.testing.assert_allclose(events["position_m"], [125, 193], atol=1)
    assert events["start_time"].tolist() == [START + np.timedelta64(step * STEP, "ms") for step in (2, 20)]
    assert events["speed_m_s"].tolist() == [0, 0]


@pytest.mark.parametrize("first_step", [0, 6])
def test_a_hybrid_model_tells_apart_events_that_happen_together(first_step):
    data = record((1, first_step, 12, 10), (2, first_step, 12, 44), steps=12)
    events = sagnac.scan(model("hybrid"), data, min_excess_db=0)
    assert spans(events) == [("dig", first_step, 12), ("knock", first_step, 12)]
    np.testing.assert_allclose(events["position_m"], [125, 193], atol=1)


def test_what_only_the_loop_hears_is_put_nowhere_on_the_fibre():
    data = record(steps=10)
    data["sagnac"].values[0, 4 * STEP :] += tone(1, 6, strength=20)
    assert sagnac.scan(model("hybrid"), data, min_excess_db=0).empty


@pytest.mark.parametrize("channels", [slice(10, 16), slice(None)], ids=["one place", "the whole fibre"])
def test_an_event_that_fills_the_record_is_found(channels):
    data = record(steps=80, channels=24)
    data["otdr"].values[0, channels] += tone(1, 80)
    assert spans(sagnac.scan(model(), data)) == [("dig", 0, 80)]


def test_a_long_hiss_that_the_model_knows_is_a_threat_and_no_fault_of_the_fibre():
    leaks, data = tones(("background", "leak"), strength=0), record(steps=50, channels=24)
    leaks["otdr"].values[40:] *= 50
    data["otdr"].values[0, 8:12, 10 * STEP :] *= 50
    assert spans(sagnac.scan(train(leaks), data)) == [("leak", 10, 50)]


def test_the_gate_skips_most_noise_and_none_of_the_faint_changes_that_could_be_heard():
    rng, gate, everywhere = np.random.default_rng(0), Gate(64, 4000), np.ones(64, bool)
    for _ in range(8):
        gate.learn(band_levels(rng.standard_normal((64, 4000))), ~everywhere, everywhere)
    x = rng.standard_normal((64, 4000))
    assert gate.changed(band_levels(x)[None]).mean() < 0.1
    x[4] += 0.25 * np.sin(1.9 * np.arange(4000))
    x[12:16] *= 1.06
    x[24, 1000] += 12
    x[32] += 0.4 * np.sin(2 * np.pi * 5 * np.arange(4000) / 4000)
    x[40] += 2 * signal.sosfilt(signal.butter(4, 0.01, output="sos"), rng.standard_normal(4000))
    x[48] *= 0.8
    assert gate.changed(band_levels(x)[None])[0, [4, 14, 24, 32, 40, 48]].all()


def test_the_gate_loses_no_faint_event_that_the_model_finds():
    faint, data = train(tones(strength=0.45, recordings=20)), record(steps=60, channels=120)
    for number in range(6):
        data["otdr"].values[0, 20 * number :][:6, (8 + 8 * number) * STEP :][:, : 4 * STEP] += tone(1, 4, 0.45)
    judged, gated = sagnac.scan(faint, data, min_excess_db=0), sagnac.scan(faint, data)
    for events in (judged, gated):
        assert set(events.query("`class` == 'dig'")["channel"].add(5) // 20) == set(range(6))


def test_each_channel_of_each_step_goes_through_the_front_end_once(monkeypatch):
    trained, rows, compute = model(), [], FrontEnd.compute
    monkeypatch.setattr(
        FrontEnd, "compute", lambda self, x, *rest: rows.append(x[..., 0].size) or compute(self, x, *rest)
    )
    sagnac.scan(trained, record(channels=64), min_excess_db=0)
    assert sum(rows) == 64 * 30


def test_the_future_changes_no_event_of_the_past():
    data = record((1, 2, 8, 10), steps=60)
    early = sagnac.scan(model(), data.isel(time=slice(20 * STEP)))
    data["otdr"].values[0, :, 20 * STEP :] *= np.linspace(0.1, 3, 60)[:, None]
    pd.testing.assert_frame_equal(sagnac.scan(model(), data)[:1], early)


def moving(*courses, steps=30):
    """Each course is a class's number, a first channel and channels a step."""
    data = record(steps=steps, channels=80)
    for kind, first, pace in courses:
        centre = first + pace * np.arange(steps * STEP) / STEP
        data["otdr"].values[0] += (np.abs(np.arange(80)[:, None] - centre) < 3) * tone(kind, steps)
    return data


@pytest.mark.parametrize(("first", "pace"), [(30, 0.2), (70, -2)])
def test_a_moving_threat_is_one_event_with_its_speed(first, pace):
    (event,) = sagnac.scan(model(), moving((1, first, pace))).to_dict("records")
    assert event["speed_m_s"] == pytest.approx(pace * 2 / STEP_S, rel=0.05)
    assert event["position_m"] == pytest.approx(100 + 2 * (first + 15 * pace), abs=1)


def test_doubtful_hits_neither_hold_nor_move_a_sure_event():
    def seen(centre, log_odds):
        return Sighting(0, 40, centre, 4, True, log_odds, log_odds, 20, [0, 1])

    steps = [[seen(10, 0.6), seen(18, 0.7)]] * 3 + [[seen(14, 5)]] * 3 + [[seen(17 + n, 0.4)] for n in range(4)]
    tracks = []
    for time, sightings in enumerate(steps):
        tracks = follow(tracks, Moment(time, time + 1, 0, 0, "", 0), sightings, threshold=3)
    (alarm,) = (track for track in tracks if track.alarm_s)
    assert (alarm.began.start_s, alarm.alarm_s, alarm.end_s, alarm.place(0)) == (3, 4, 6, 14)


def test_two_tracks_that_pass_the_threshold_once_they_are_joined_are_an_alarm():
    def seen(centre, reach=2):
        return Sighting(0, 40, centre, reach, True, 1, 2, 20, [0, 1])

    steps = [[seen(10), seen(20)], [seen(10), seen(20), seen(23)], [seen(18, reach=12)]]
    tracks = []
    for time, sightings in enumerate(steps):
        tracks = follow(tracks, Moment(time, time + 1, 0, 0, "", 0), sightings, threshold=3)
    assert [track.score for track in tracks] == pytest.approx([0.5 + 1.5 * 3**0.5] * 2)
    assert [track.alarm_s for track in tracks] == [3, 3]


def test_two_threats_that_cross_stay_two():
    events = sagnac.scan(model(), moving((1, 10, 2), (1, 55, -1)))
    assert spans(events) == [("dig", 0, 30)] * 2
    np.testing.assert_allclose(events["speed_m_s"], np.array([2, -1]) * 2 / STEP_S, rtol=0.1)


@pytest.mark.parametrize(
    ("gain", "name"), [(0, "dead-fibre"), (np.nan, "dead-fibre"), (0.01, "dead-fibre"), (30, "noisy-fibre")]
)
def test_a_stretch_that_fails_is_one_event_and_hides_no_other(gain, name):
    data = record((1, 20, 26, 10), steps=50)
    data["otdr"].values[0, 40:, 12 * STEP :] *= gain
    events = sagnac.scan(model(), data)
    assert spans(events) == [(name, 12, 50), ("dig", 20, 26)]
    assert events.loc[0, ["first_channel", "last_channel"]].tolist() == [40, 59]


def test_a_fade_that_comes_on_slowly_is_no_fault():
    data = record(steps=150, channels=16)
    data["otdr"].values[0, 6:12] *= 10 ** np.clip(np.arange(150 * STEP) / STEP / 50 - 0.4, 0, 1)
    assert not sagnac.scan(model(), data)["class"].str.endswith("fibre").any()


def test_loud_traffic_that_passes_is_no_fault():
    data, centre = record(steps=100), np.linspace(-30, 90, 100 * STEP)
    data["otdr"].values[0] *= 1 + 100 * np.exp(-(((np.arange(60)[:, None] - centre) / 12) ** 2))
    assert not sagnac.scan(model(), data)["class"].str.endswith("fibre").any()


@both_inputs
def test_a_quiet_record_with_a_dead_and_a_noisy_channel_has_no_events(inputs):
    data = record()
    data["otdr"].values[0, 7] = np.nan
    data["otdr"].values[0, 30, 1024:2048] *= 30
    assert sagnac.scan(model(inputs), data).empty


@both_inputs
def test_a_dead_channel_does_not_hide_an_event(inputs):
    data = record((1, 2, 8, 10))
    data["otdr"].values[0, 12] = 0
    assert sagnac.scan(model(inputs), data)["class"].tolist() == ["dig"]


@both_inputs
def test_a_dead_loop_is_reported_and_matters_only_to_a_hybrid_model(inputs, caplog):
    data = record((1, 2, 8, 10))
    data["sagnac"].values[0, 20 * STEP :] = 0
    assert spans(sagnac.scan(model(inputs), data, min_excess_db=0)) == [("dig", 2, 8)]
    assert ("dead in 10 of 30 steps" in caplog.text) == (inputs == "hybrid")
    data["sagnac"].values[:] = np.nan
    with pytest.raises(sagnac.SagnacError, match="--inputs otdr") if inputs == "hybrid" else nullcontext():
        assert sagnac.scan(model(inputs), data)["class"].tolist() == ["dig"]


def test_a_stricter_setting_only_takes_events_away():
    trained, data = train(tones(strength=0.3, recordings=30)), record(steps=40)
    for number, strength in enumerate(np.geomspace(0.1, 1, 6)):
        data["otdr"].values[0, 10 * number :][:6, 5 * number * STEP :][:, : 9 * STEP] += tone(1, 9, strength)
    found = [set(sagnac.scan(trained, data, nar=nar)["score"]) for nar in (0.5, 0.1, 1e-3, None, 1e-9)]
    assert all(looser >= stricter for looser, stricter in pairwise(found))
    assert len(found[0]) > len(found[-1]) > 0


def test_a_quiet_record_sets_the_threshold_and_says_when_it_is_too_short(caplog):
    quiet = record(*((1, 2, 2 + steps, 10 * steps) for steps in range(1, 6)), steps=10)
    hours = 10 * STEP_S / 3600
    for allowed in (4, 2, 0.001):
        caplog.clear()
        events = sagnac.scan(model(), quiet, quiet=quiet, alarms_per_hour=allowed / hours)
        assert len(events) == int(allowed)
        assert ("too short" in caplog.text) == (allowed < 3)
    twice_the_fibre = record(steps=2, channels=120)
    caplog.clear()
    sagnac.scan(model(), twice_the_fibre, quiet=quiet, alarms_per_hour=4 / hours)
    assert "1.28 seconds" in caplog.text and "leaves 2 alarms" in caplog.text


def test_a_record_that_is_a_little_smaller_than_the_window_is_mirrored_and_a_much_smaller_one_refused(caplog, tmp_path):
    data = record((2, 0, 1, 0), steps=1, channels=3).isel(time=slice(150))
    assert sagnac.scan(model(), data)["class"].tolist() == ["knock"]
    assert caplog.text.count("mirrored") == 2
    with pytest.raises(sagnac.SagnacError, match="needs 4 of 256"):
        sagnac.scan(model(), record().isel(channel=[0, 1]), tmp_path / "events.csv")
    assert not list(tmp_path.iterdir())


def test_the_command_that_a_refusal_gives_scans_the_record(tmp_path, cli):
    data = record((2, 5, 9, 20))
    strain = data["otdr"].values[0] / (4 * np.pi * 1.4682 * 0.78 / 1550e-9 * 10)
    np.save(tmp_path / "a record.npy", strain.T)
    model().save(tmp_path / "model")
    arguments = ["scan", tmp_path / "model", tmp_path / "a record.npy", "-o", tmp_path / "events.csv"]
    refusal = cli(*arguments, "--quantity", "strain", "--channel-spacing", 2).err
    assert cli(*shlex.split(refusal.split("`")[1])[1:]).code == 0
    (event,) = read_csv(tmp_path / "events.csv").to_dict("records")
    assert (event["class"], event["start_s"], event["position_m"]) == ("knock", 5 * STEP_S, pytest.approx(45, abs=1))


def test_velocity_is_scanned_as_its_difference_over_a_gauge():
    rates = tones().assign(otdr=lambda d: d["otdr"].assign_attrs(quantity="strain_rate", units="microstrain/s"))
    trained, data = train(rates), record((1, 2, 8, 10))
    speeds = np.zeros((1, 62, 30 * STEP))
    for channel in range(60):
        speeds[0, channel + 2] = speeds[0, channel] + data["otdr"].values[0, channel] * 4e-3
    data = data.assign(otdr=(data["otdr"].dims, speeds[:, 1:-1], {"quantity": "velocity", "units": "mm/s"}))
    with pytest.raises(sagnac.SagnacError, match="--difference 10"):
        sagnac.scan(trained, data)
    events = sagnac.scan(trained, data, difference_m=4).query("102 < position_m < 210")
    assert spans(events) == [("dig", 2, 8)]


@pytest.mark.parametrize(
    "name",
    [
        "decimated_optodas.hdf5",
        "gdr_1.h5",
        "iDAS005_hdf5_example.626.h5",
        "sample_tdms_file_v4713.tdms",
        "terra15_v5_test_file.hdf5",
    ],
)
def test_each_interrogator_file_is_scanned_or_the_refusal_gives_a_command_that_does(real_data, tmp_path, cli, name):
    model().save(tmp_path / "model")
    done = cli("scan", tmp_path / "model", real_data / "vendor" / name, "-o", tmp_path / "events.csv")
    assert done.code == 0 or cli(*shlex.split(done.err.split("`")[1])[1:]).code == 0
