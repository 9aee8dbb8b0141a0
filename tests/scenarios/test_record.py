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
