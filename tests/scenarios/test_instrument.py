"""Closed forms once more, now from the settings to the stored values."""

import numpy as np
import pytest
from scipy import signal, special

RATE_HZ = 10_000
SILENT = {"events.gain": 0}
NOISELESS = {"receiver.phase_noise_rad_rthz": 1e-9, "receiver.bits": 16, "fading.severity": 0}
WHOLE_FIBRE = SILENT | {"instrument": {"channels": 1000, "samples": 16, "quantity": "intensity"}, "loop.enabled": False}
TONE = {"sources.tones.parameters.frequencies_hz": [200.0], "events.strength_db": 10}
PERFECT_LOOP = {"loop": {"gain_error": 0, "angle_error_rad": 0}}


def amplitude(values, frequency_hz=200):
    """The complex amplitude of a tone with a whole number of cycles."""
    return 2 * np.mean(values * np.exp(-2j * np.pi * frequency_hz * np.arange(values.shape[-1]) / RATE_HZ), axis=-1)


def test_stored_intensity_fades_as_each_receiver_should(small):
    def faded_share(kind, severity):
        settings = {"receiver.kind": kind, "fading.severity": severity, "fibre.polarization_length_m": 2000}
        data = small(WHOLE_FIBRE | settings | {"recordings.days": 24}, "probe", still=True, segments=24)
        return np.mean(data["otdr"].values.mean(axis=-1) < 0.1 + 0.005 * (1 + (kind == "diversity")))

    assert faded_share("coherent", 0) == pytest.approx(1 - np.exp(-0.1), abs=0.01)
    assert faded_share("coherent", 1) == pytest.approx(1 - special.expn(2, 0.1), abs=0.04)
    assert faded_share("diversity", 1) == pytest.approx(1 - np.exp(-0.1), abs=0.01)


def test_the_echo_falls_by_twice_the_loss(small):
    data = small(WHOLE_FIBRE | {"fading.severity": 0, "recordings.days": 12}, "probe")
    level_db = 10 * np.log10(data["otdr"].values.mean(axis=(0, 2)).reshape(10, -1).mean(axis=1))
    assert np.polyfit(np.arange(10) - 4.5, level_db, 1) == pytest.approx([-0.4, 0], abs=0.08)


def test_phase_noise_follows_the_stated_density_and_the_speckle(small):
    data = small(SILENT | {"receiver.phase_noise_rad_rthz": 1e-4, "fading.severity": 0}, still=True, segments=90)
    ends = np.random.default_rng(0).exponential(size=(2, 100_000))
    expected = 1e-8 * RATE_HZ / 2 * np.median((1 / ends).mean(axis=0))
    assert np.median(data["otdr"].values.var(axis=-1)) == pytest.approx(expected, rel=0.15)
    assert data["sagnac"].values.std(axis=-1).mean() == pytest.approx(3e-6 * np.sqrt(RATE_HZ / 2), rel=0.02)


def test_laser_noise_and_drift_reach_a_direct_detector_because_they_act_inside_the_sum(small):
    def variation(laser):
        receiver = {"kind": "direct", "noise_counts": 1e-3, "shot_counts": 0, "level_counts": 1000}
        return np.median(small(SILENT | {"receiver": receiver} | laser, still=True)["otdr"].values.std(axis=-1))

    assert variation({}) == 0
    assert variation({"laser.linewidth_hz": 1e4}) > 10
    assert variation({"laser.drift_hz_s": 5e6}) > 10


def test_crosstalk_mixes_each_channel_with_its_neighbours_and_moves_none(small):
    receiver = {"kind": "direct", "noise_counts": 1e-3, "shot_counts": 0}
    sharp, slow = (small({"receiver": receiver | {"crosstalk": share}}, still=True, segments=6) for share in (0, 0.25))
    mixed = sum(share * sharp["otdr"].values[:, shift : shift + 10] for shift, share in enumerate([0.25, 0.5, 0.25]))
    np.testing.assert_allclose(slow["otdr"].values[:, 1:-1], mixed, atol=1.01)
    np.testing.assert_array_equal(slow["start_m"], sharp["start_m"])


def test_ambient_strain_has_the_stated_tone_and_density(small):
    ambient = {"tones_hz": [200], "tones_nanostrain": [1.0], "noise_hz": [2000], "noise_nanostrain_rthz": [0.01]}
    even = dict.fromkeys(["tone_spread", "place_spread_db", "day_spread_db", "recording_spread_db"], 0)
    settings = {f"ambient.{key}": value for key, value in (ambient | even | {"length_m": 200}).items()}
    data = small(
        SILENT | NOISELESS | settings | {"instrument.quantity": "strain", "recordings.days": 10},
        still=True,
        segments=60,
    )
    nanostrain = 1e9 * data["otdr"].values
    frequency_hz, density = signal.welch(nanostrain, RATE_HZ)
    floor = density[..., (frequency_hz > 500) & (frequency_hz < 1500)].mean(axis=-1)
    assert np.median(abs(amplitude(nanostrain))) / np.sqrt(2) == pytest.approx(0.8, rel=0.25)
    assert np.sqrt(np.median(floor)) == pytest.approx(0.009, rel=0.25)


def test_the_loop_hears_the_summed_phase_with_the_gain_and_lag_of_the_truth_columns(small):
    settings = TONE | NOISELESS | PERFECT_LOOP | {"loop.noise_rad_rthz": 0, "loop.coupling_db": -6}
    data = small(settings, "probe", still=True)
    transit_s = 1.4682 * (10_000 - 2 * data["position_m"].values) / 299_792_458
    lead = np.exp(2j * np.pi * 200 * data["true_lag"].values / RATE_HZ)
    expected = 10 ** (-6 / 20) * 1j * np.sin(np.pi * 200 * transit_s) * lead
    found = amplitude(data["sagnac"].values) / amplitude(data["otdr"].values.sum(axis=1))
    np.testing.assert_allclose(found, expected, rtol=2e-3)
    assert 50 < np.abs(data["true_lag"]).max() < 100.8


def test_a_delay_coil_moves_the_blind_point_off_the_fibre(small):
    def heard(coil_m):
        data = small(TONE | {"events.position_m": 5000, "loop.delay_coil_m": coil_m}, "probe", still=True, segments=2)
        return abs(amplitude(data["sagnac"].values))

    assert heard(0).max() < 5e-5 < 1e-2 < heard(12_000).min()


def test_far_interference_reaches_the_loop_alone_and_gain_0_silences_it(small):
    quiet = {"classes.tones.sources": ["quiet-a"], "interference.strength_db": 30}
    calm, loud, silenced = (
        small(quiet | change, "probe", still=True)
        for change in ({}, {"interference.probability": 1}, {"interference.probability": 1} | SILENT)
    )
    assert np.median(loud["sagnac"].std("time")) > 10 * np.median(calm["sagnac"].std("time"))
    np.testing.assert_array_equal(loud["otdr"], calm["otdr"])
    np.testing.assert_array_equal(silenced["sagnac"], calm["sagnac"])


def test_snr_db_is_the_strongest_channels_power_over_the_unfaded_noise(small):
    data = small(TONE | {"fading.severity": 0, "receiver.phase_noise_rad_rthz": 1e-5}, "probe", still=True, segments=40)
    measured_db = 10 * np.log10(abs(amplitude(data["otdr"].values)).max(axis=1) ** 2 / 2 / (1e-10 * RATE_HZ / 2))
    assert np.median(measured_db - data["snr_db"].values) == pytest.approx(0, abs=1.5)
    assert np.median(data["snr_db"]) == pytest.approx(10 + 40, abs=1)


def test_strain_and_strain_rate_are_the_phase_in_other_units(small):
    instrument = {"channels": 5, "channel_spacing_m": 5, "gauge_length_m": 20}
    phase, strain, rate = (
        small({"instrument": instrument | {"quantity": quantity}}, segments=6)["otdr"]
        for quantity in ("phase", "strain", "strain_rate")
    )
    assert [one.attrs["units"] for one in (phase, strain, rate)] == ["rad", "m/m", "1/s"]
    np.testing.assert_allclose(strain * 9.2845e6 * 20, phase, rtol=1e-4)
    np.testing.assert_allclose(rate[..., 1:] * 9.2845e6 * 20 / RATE_HZ, np.diff(phase), atol=1e-3)


def test_a_held_fade_damages_the_channels_at_the_event_unless_there_is_diversity(small):
    def noise_at_event(settings):
        data = small(SILENT | settings)
        channel = ((data["position_m"] - data["start_m"]) / 10).round().astype(int)
        return np.median(np.diff(data["otdr"].isel(channel=channel)).std(axis=-1)), data["fade_db"].values

    (plain, _), (faded, fade_db) = noise_at_event({}), noise_at_event({"fading.depth_db": 30})
    diverse, no_loss = noise_at_event({"fading.depth_db": 30, "receiver.kind": "diversity"})
    assert max(plain, diverse) < 0.3 < 1.5 < faded
    np.testing.assert_allclose(fade_db, 30, atol=1e-3)
    assert not no_loss.any()
