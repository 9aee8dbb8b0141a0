import numpy as np
import pytest
from scipy import signal

from tests.scenarios.reference import RAD_M

GAUGE_RAD_NANOSTRAIN = 10 * RAD_M * 1e-9
QUIET = {
    "events.gain": 0,
    "classes.tones.count": 60,
    "recordings": {"days": 60, "max_segments": 1},
    "ambient.place_spread_db": 0,
    "ambient.recording_spread_db": 0,
    "receiver": {"phase_noise_rad_rthz": 1e-7, "bits": 16},
    "loop": {"noise_rad_rthz": 0, "gain_error": 0, "angle_error_rad": 0, "max_offset_samples": 0},
}
HUM = {"ambient.tones_hz": [50.0], "ambient.tones_nanostrain": [0.3]}


def hum(values):
    """The complex amplitude at 50 Hz."""
    return 2 * np.fft.rfft(values.values)[..., 10] / 2000


def test_the_channels_have_the_stated_ground_noise_and_tones(small):
    """On their mean, since speckle moves the ends of a single gauge by metres."""
    ground = {"ambient.noise_hz": [20.0, 200.0], "ambient.noise_nanostrain_rthz": [0.02, 0.002], "site.coupling_db": 0}
    tone = {"ambient.tones_hz": [300.0], "ambient.tones_nanostrain": [0.3], "ambient.length_m": 400}
    data = small(QUIET | ground | tone, "probe", segments=None, still=True)
    frequency_hz, power = signal.periodogram(data["otdr"].values.mean(axis=1) / GAUGE_RAD_NANOSTRAIN, 10_000, "hann")
    power, sloping = power.mean(axis=0), (frequency_hz > 30) & (frequency_hz < 190)
    for ratios in np.array_split(np.sqrt(power[sloping]) * frequency_hz[sloping] / 0.4, 2):
        assert ratios.mean() == pytest.approx(1, abs=0.2)
    assert np.sqrt(5 * power[57:64].sum()) == pytest.approx(0.3, rel=0.15)
    assert np.sqrt(power[(frequency_hz > 220) & (frequency_hz < 280)].max()) < 1e-4


def test_the_loop_hears_the_ambient_strain_that_the_channels_add_up_to(small):
    """The channels cover the whole of a short fibre, and a coil gives the loop its delay."""
    short = {"fibre.length_m": 120, "loop.delay_coil_m": 10_000, "site.coupling_db": 8, "classes.tones.count": 20}
    data = small(QUIET | HUM | short, "probe", segments=None, still=True)
    light_s_m = 1.4682 / 299_792_458
    response = 1j * np.sin(np.pi * 50 * 10_000 * light_s_m) * np.exp(-2j * np.pi * 50 * 5120 * light_s_m)
    expected, found = response * hum(data["otdr"]).sum(axis=1), hum(data["sagnac"])
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(found)


def test_the_loops_two_keys_move_its_ambient_and_leave_the_channels_alone(small):
    usual, *moved = (
        small(QUIET | HUM | change, "probe", segments=2, still=True)
        for change in ({}, {"loop.coupling_db": -6}, {"interference.ambient_db": -38})
    )
    for data in moved:
        np.testing.assert_allclose(hum(data["sagnac"]) / hum(usual["sagnac"]), 10 ** (-6 / 20), rtol=0.01)
        np.testing.assert_array_equal(data["otdr"], usual["otdr"])
