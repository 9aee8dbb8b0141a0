"""The light budget and fading suppression, from the settings to the stored values."""

import numpy as np
import pytest
from scipy import stats

import sagnac
from sagnac.scenarios import simulate

STEADY = {
    "laser": {"linewidth_hz": 0, "drift_hz_s": 0},
    "instrument.channels": 1000,
    "loop.enabled": False,
    "fading.severity": 0,
    "receiver.frequencies": 4,
}
INTENSITY = {"instrument.quantity": "intensity", "fibre.loss_db_km": 0, "receiver.phase_noise_rad_rthz": 1e-9}
IDEAL = {"laser.peak_power_w": 0.1, "receiver.efficiency": 1}


def at_rest(settings, seed=0):
    instrument = sagnac.instrument(seed=seed, settings=STEADY | settings)
    return np.asarray(instrument.sense(np.zeros((len(instrument.cells_m), 100), np.float32))[0], float)


def noise_rad_rthz(settings):
    """Of each channel along the fibre, less the 4/3 in variance that the speckle of four frequencies adds."""
    return np.sqrt(at_rest(settings).var(axis=1, ddof=1) / 5000 * 3 / 4)


def mid_fibre_noise(settings):
    loss_db = 0.4 * (np.arange(1000) - 499.5) / 100
    return np.sqrt(np.mean(noise_rad_rthz(settings) ** 2 / 10 ** (loss_db / 10)))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 1e-3),
        (IDEAL, 80e-6),
        (IDEAL | {"laser.peak_power_w": 0.025}, 160e-6),
        (IDEAL | {"receiver.bandwidth_hz": 9e7}, 240e-6),
        (IDEAL | {"instrument.sample_rate_hz": 2500}, 80e-6),  # twice the density, in a quarter of the band
        (IDEAL | {"instrument.pulse_width_s": 2e-7}, 40e-6),
        (IDEAL | {"instrument.pulse_width_s": 2e-7, "receiver.bandwidth_hz": 1e7}, 80e-6 / np.sqrt(2)),
        (IDEAL | {"instrument.pulse_width_s": 2e-7, "receiver.phase_noise_rad_rthz": 3e-4}, 3e-4),
    ],
)
def test_noise_follows_the_light_unless_it_is_stated(settings, expected):
    if "instrument.pulse_width_s" in settings:  # or the two ends of a gauge share scatterers
        settings = settings | {"instrument.gauge_length_m": 20}
    assert mid_fibre_noise(settings) == pytest.approx(expected, rel=0.04)


def test_noise_rises_by_the_loss_both_ways():
    rise_db = 20 * np.log10(noise_rad_rthz(IDEAL) / noise_rad_rthz(IDEAL | {"fibre.loss_db_km": 0}))
    assert np.polyfit((np.arange(1000) + 0.5) / 100, rise_db, 1) == pytest.approx([0.4, 0], abs=0.02)


@pytest.mark.parametrize("preset", ["paper", "A", "B", "C", "long-tail", "probe"])
def test_the_presets_budget_gives_a_milliradian(preset):
    assert sagnac.instrument(preset).phase_noise_rad_rthz == pytest.approx(1e-3, rel=1e-3)


def test_a_direct_detectors_level_follows_the_echo():
    settings = {"receiver.kind": "direct", "fading.severity": None, "fibre.loss_db_km": 0, "laser.peak_power_w": 0.02}
    assert at_rest(settings).mean() - 7800 == pytest.approx(87.9 * 0.02e9 * 10**-8.2 * 100, rel=0.05)


@pytest.mark.parametrize(("count", "faded"), [(1, 0.095), (2, 0.0175), (4, 0.00078)])
def test_the_power_of_several_frequencies_is_gamma_distributed(count, faded):
    power = np.concatenate([at_rest(INTENSITY | {"receiver.frequencies": count}, seed)[:, 0] for seed in range(5)])
    assert stats.kstest(power, stats.gamma(count, scale=1 / count).cdf).pvalue > 0.01
    assert np.mean(power < 0.1) == pytest.approx(faded, abs=3 * np.sqrt(faded / len(power)))


@pytest.mark.parametrize("fade", [{"fading.severity": 1}, {"fading.depth_db": 20, "fading.length_m": 3000}])
def test_a_polarization_fade_takes_the_same_share_of_one_frequency_and_of_four(fade):
    def kept(count):
        settings = INTENSITY | {"receiver.frequencies": count, "fibre.polarization_length_m": 1e4}
        return (at_rest(settings | fade) / at_rest(settings))[:, 0]

    one, four = kept(1), kept(4)
    assert np.quantile(four, 0.1) < 0.5
    assert np.quantile(np.abs(four / one - 1), 0.75) < 0.1


@pytest.mark.parametrize("receiver", [{"frequencies": 4}, {"kind": "diversity"}])
def test_combining_leaves_no_seam_between_a_records_windows(small, monkeypatch, receiver):
    monkeypatch.setattr(simulate, "TILE_CELL_SAMPLES", 12 * 10 * 2000)
    settings = {"instrument.channels": 20, "events.gain": 0, "fading.severity": 1, "laser.drift_hz_s": 2e5}
    quiet = {"receiver": receiver | {"phase_noise_rad_rthz": 1e-6, "bits": 16}}
    phase_rad, rate = (
        small(settings | quiet | {"instrument.quantity": quantity}, record_s=0.9, still=True)["otdr"].values[0]
        for quantity in ("phase", "strain_rate")
    )
    steps_rad = np.diff(phase_rad)
    assert np.abs(steps_rad[:, 1999::2000]).mean() < 1.5 * np.abs(steps_rad).mean()
    np.testing.assert_allclose(steps_rad, rate[:, 1:] * 9.2845e7 / 10_000, atol=1e-6)
