"""Settings and data that make a study take seconds."""

from functools import cache

from tests.synthetic import QUICK, tones

INSTRUMENT = {"instrument.samples": 1000, "instrument.channels": 8, "recordings.days": 2}
SIMULATED = QUICK | INSTRUMENT | {f"classes.{name}.count": 0 for name in ("dig", "shake", "walk")}
FADING = SIMULATED | {
    "segments": 36,
    "recording_segments": 2,
    "probe_segments": 6,
    "folds": 2,
    "draws": 1,
    "severities": [0, 1],
    "depths_db": 30,
    "loop_noises_rad_rthz": [],
    "loop_couplings_db": -30,
    "unevenness_db": [],
    "midpoint_distances_m": [],
    "interferences_db": [],
}
TRANSFER = SIMULATED | {"segments": 36, "site_segments": 72, "steps": [2, 4, 50], "folds": 2, "draws": 2}


@cache
def long_tail_data():
    """Tones weak enough for errors of every kind, with a 10 m spacing."""
    return tones(recordings=30, length=4, strength=0.3).assign_attrs(channel_spacing_m=10.0)


def long_tail_settings(**changes):
    return QUICK | {"ratios": [1, 8, 100], "draws": 2, "threat_spread": 2, "nar": 0.1} | changes
