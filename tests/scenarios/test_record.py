import numpy as np
import pytest

from sagnac.scenarios import simulate

RECORD = {
    "instrument.channels": 48,
    "record": {"start_m": 2000, "events_km_min": 80, "event_s": 0.6},
    "events.strength_db": -10,
    "sources": {"vehicle.load_n": 0, "walk-b.load_n": 0},
    "receiver.phase_noise_rad_rthz": 1e-5,
    "receiver.bits": 16,
}


@pytest.fixture(scope="module")
def record(small):
    return small(RECORD, record_s=2.9, still=True)


def test_a_record_is_one_long_unlabelled_segment_at_its_place(record):
    assert (record["otdr"].shape, record["sagnac"].shape) == ((1, 48, 29_000), (1, 29_000))
    assert (record["start_m"].item(), record.attrs["channel_spacing_m"], record["label"].item()) == (2000, 10, "")


def test_the_events_are_where_and_when_the_list_says_and_nowhere_else(record, small):
    silent = small(RECORD | {"events.gain": 0}, record_s=2.9, still=True)
    change = np.angle(np.exp(1j * (record["otdr"].values[0] - silent["otdr"].values[0])))
    unexplained, places_m = change.copy(), 2000 + 10 * np.arange(48)
    assert (len(record.attrs["events"]), silent.attrs["events"]) == (2, [])
    for event in record.attrs["events"]:
        near = (event["start_m"] - 75 < places_m) & (places_m < event["end_m"] + 75)
        start, end = round(event["start_s"] * 10_000), round(event["end_s"] * 10_000)
        found_db = 10 * np.log10(np.mean(change[near, start:end] ** 2, axis=1).max() / (1e-10 * 5000))
        assert -6 < found_db - event["snr_db"] < 10  # a dim gauge makes more of a short wave than an unfaded one
        unexplained[near, max(start - 1000, 0) : end + 8000] = 0
    assert np.sqrt(np.mean(unexplained**2)) < 3e-4


def test_tiles_leave_no_seam_in_place_or_time(small, monkeypatch):
    drifting = RECORD | {"laser.drift_hz_s": 2e7, "fading.severity": 0, "days.spread": 0}
    whole = small(drifting, record_s=1)
    monkeypatch.setattr(simulate, "TILE_CELL_SAMPLES", 12 * 10 * 2000)
    tiled = small(drifting, record_s=1)
    assert np.quantile(np.abs(np.angle(np.exp(1j * (tiled["otdr"] - whole["otdr"]).values))), 0.99) < 2e-3
    np.testing.assert_allclose(tiled["sagnac"], whole["sagnac"], atol=1e-7)
    assert np.ptp(tiled["otdr"].values, axis=-1).max() > 2 * np.pi
    assert np.abs(np.diff(tiled["otdr"].values)).max() <= np.pi + 1e-3


def test_overlapping_vehicles_draw_tracks_at_their_listed_speeds(monkeypatch):
    monkeypatch.setattr(simulate, "TILE_CELL_SAMPLES", 26 * 10 * 1250)
    settings = {"record": {"events_km_min": 40, "event_s": 10}, "site.coupling_db": 0, "classes.tram.count": 0}
    data = simulate.simulate("street", record_s=10, settings=settings | {"sources.car.force_n": 1})
    strain, places_m = np.cumsum(data["otdr"].values[0], axis=1), 1000 + 5.1065 * np.arange(52)
    assert len(data.attrs["events"]) == 2
    for event in data.attrs["events"]:

        def squeeze(speed_m_s, event=event):
            time_s = np.r_[1.5:3.5:0.1, 6.5:8.5:0.1]
            passed_m = event["position_m"] + speed_m_s * (time_s - 5)
            return -sum(
                np.interp(x, places_m, strain[:, round(625 * t)]) for x, t in zip(passed_m, time_s, strict=True)
            )

        found_m_s = max(np.sign(event["speed_m_s"]) * np.arange(5, 25, 0.05), key=squeeze)
        assert found_m_s == pytest.approx(event["speed_m_s"], rel=0.03)
