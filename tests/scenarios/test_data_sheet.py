"""pySEAFOM's six tests of an interrogator, each against its closed form."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, stats

from experiments.data_sheet import Bench, sine

RAD_PER_MICROSTRAIN = 92.845
STEADY = {
    "laser": {"linewidth_hz": 0, "drift_hz_s": 0},
    "fibre": {"loss_db_km": 0, "polarization_length_m": 1e6, "polarization_wander_rad_s": 0},
    "fading.severity": 0,
    "receiver.frequencies": 4,
}
NOISELESS = STEADY | {"receiver.phase_noise_rad_rthz": 1e-9, "receiver.bits": 16}
SHORT_PULSE = NOISELESS | {"instrument.pulse_width_s": 1e-8}
SAMPLES = 4000
NOISE_RAD_RTHZ = 1e-3 * np.sqrt(4 / 3)


def test_self_noise_is_the_budgets_times_the_root_of_m_over_m_less_1():
    noise = Bench(STEADY | {"receiver.phase_noise_rad_rthz": 1e-3}, SAMPLES).self_noise_picostrain_rthz()
    assert np.sqrt(np.mean(noise**2)) == pytest.approx(1e6 * NOISE_RAD_RTHZ / RAD_PER_MICROSTRAIN, rel=0.1)


def test_distortion_is_that_of_the_speckle_which_the_strain_changes():
    bench = Bench(NOISELESS, SAMPLES)
    setup = bench.instrument().setup
    cells = setup.day.reflectivity[:, setup.first_cell :][:, :1020].astype(complex)
    cell_rad = 1e5 * RAD_PER_MICROSTRAIN * sine(500, 0.08, 20)
    taps = (cells[..., None] * np.exp(1j * np.outer(np.arange(1020), cell_rad))).reshape(4, 102, 10, 20).sum(axis=2)
    weights = np.linalg.eigh(np.einsum("itn,jtn->tij", taps, taps.conj()))[1][..., -1]
    combined = np.einsum("ti,itn->tn", weights.conj(), taps)
    harmonics = np.abs(np.fft.rfft(np.unwrap(np.angle(combined[1:] * combined[:-1].conj()))))
    expected = 100 * np.linalg.norm(harmonics[:, 2:6], axis=1) / harmonics[:, 1]
    np.testing.assert_allclose(bench.distortion_percent(0.08), expected, rtol=0.02, atol=0.03)


def test_the_frequency_response_is_flat():
    assert np.abs(np.median(Bench(NOISELESS, SAMPLES).response_db(), axis=0)).max() < 0.02


def test_spatial_resolution_is_the_gauge_widened_by_the_pulse():
    class WithoutSpeckle(Bench):
        def instrument(self, *layout):
            real = super().instrument(*layout)
            day = replace(real.setup.day, reflectivity=np.full_like(real.setup.day.reflectivity, 0.3))
            return replace(real, setup=replace(real.setup, day=day))

    assert Bench(SHORT_PULSE, SAMPLES).resolution_m(1) == pytest.approx([10.0], abs=0.3)
    from_edge_m = np.arange(-6, 7)  # the channels that read 5% to 95%, on an edge blurred by the gauge and the pulse
    slope = np.polyfit(from_edge_m, stats.triang(0.5, -10, 20).cdf(from_edge_m), 1)[0]
    assert WithoutSpeckle(NOISELESS, SAMPLES).resolution_m(1, 0.05) == pytest.approx([1 / slope], rel=0.01)


def test_crosstalk_is_only_the_noise():
    found = Bench(STEADY | {"receiver.phase_noise_rad_rthz": 1e-3}, SAMPLES).crosstalk()
    window = signal.windows.flattop(SAMPLES // 2)
    noise = NOISE_RAD_RTHZ / RAD_PER_MICROSTRAIN * np.sqrt(10_000 / 2 * np.sum(window**2) * np.pi / 4)
    assert found["magnitudes"][np.isfinite(found["crosstalk_db"])].mean() == pytest.approx(noise, rel=0.15)
    assert found["max_xt_db"] < -45


def test_dynamic_range_ends_where_the_phase_steps_by_half_a_turn():
    limit_rad = RAD_PER_MICROSTRAIN * np.median(Bench(SHORT_PULSE, SAMPLES).dynamic_range_microstrain(5))
    assert limit_rad == pytest.approx(np.pi / (2 * np.sin(np.pi * 500 / 10_000)), rel=0.04)
