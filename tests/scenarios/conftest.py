import pytest

from sagnac import simulate

SMALL = {"instrument.samples": 2000, "recordings.max_segments": 3, "recordings.days": 2}
STILL = {
    "ambient": {"tones_hz": [], "tones_nanostrain": [], "noise_hz": [], "noise_nanostrain_rthz": []},
    "ambient.drift_nanostrain_s": 0,
    "laser": {"linewidth_hz": 0, "drift_hz_s": 0},
    "fibre": {"polarization_wander_rad_s": 0, "loss_db_km": 0},
    "days.spread": 0,
    "interference": {"probability": 0},
}


@pytest.fixture(scope="session")
def small():
    """Simulate short segments into memory. `still` leaves only the event and the detectors' noise."""

    def run(settings=None, scenario="paper", *, still=False, **keywords):
        if "record_s" not in keywords:
            keywords.setdefault("segments", 12)
        return simulate(scenario, settings=SMALL | (STILL if still else {}) | (settings or {}), **keywords).load()

    return run
