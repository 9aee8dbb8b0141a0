import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sagnac.physics import receivers
from tests.physics.ensembles import gaussian, random_states

SAMPLES = 20_000
VARIANCE_ERROR = 4 * np.sqrt(2 / SAMPLES)
gauge_phase = jax.jit(receivers.gauge_phase, static_argnums=(1, 2))


def test_each_end_of_a_gauge_adds_a_phase_variance_of_1_over_2_snr():
    snr = np.array([[400], [100], [100]])
    phase = np.asarray(gauge_phase(1 + gaussian(0, 3, SAMPLES) / np.sqrt(snr), 1, 1))
    np.testing.assert_allclose(phase.var(axis=1), [1 / 800 + 1 / 200, 2 / 200], rtol=VARIANCE_ERROR)


def test_summing_two_gauges_bridges_a_30_db_fade_between_them():
    noise = np.sqrt(2) * receivers.quadrature_noise(1e-3, 10_000) * gaussian(0, 3, SAMPLES)
    event_rad = np.sin(np.arange(SAMPLES) / 50)
    field = np.array([[1], [10**-1.5], [1]]) * np.exp(1j * np.outer([0, 0.5, 1], event_rad)) + noise
    phase = np.asarray(gauge_phase(field, 1, 1))
    assert np.angle(np.exp(1j * (phase[0] - event_rad / 2))).std() == pytest.approx(1.4, abs=0.15)
    assert np.angle(np.exp(1j * (phase.sum(axis=0) - event_rad))).std() == pytest.approx(0.0707, rel=0.03)


def test_combining_gives_the_whole_power_at_the_noise_of_one_detector_whatever_the_state():
    states = np.vstack([random_states(0, 6), [[1, 0], [0, 1]]]).T[..., None]
    carrier = np.exp(1j * np.arange(SAMPLES) / 7)
    field, reference = states * carrier + 0.1 * gaussian(1, 2, 8, SAMPLES), np.ones((2, 8), np.complex64)
    combined = np.asarray(jax.jit(receivers.combine)(field, reference)) / carrier
    np.testing.assert_allclose(abs(combined.mean(axis=1)), 1, atol=0.005)
    np.testing.assert_allclose(combined.var(axis=1), 0.01, rtol=VARIANCE_ERROR)


def test_a_direct_detectors_variance_rises_with_its_light_and_its_converter_saturates():
    intensity = jnp.outer(jnp.array([0.0, 10, 100]), jnp.ones(SAMPLES))
    noise = jnp.asarray(np.sqrt(2) * gaussian(0, 3, SAMPLES).real)
    counts = np.asarray(receivers.detect_directly(intensity, noise, 300.0, 7800.0, 15.0, 0.1, 14))
    np.testing.assert_array_equal(counts, counts.round())
    np.testing.assert_allclose(counts.mean(axis=1), [7800, 10_800, 16_383], atol=1)
    np.testing.assert_allclose(counts.var(axis=1), [225, 525, 0], rtol=VARIANCE_ERROR)


def test_quantisation_adds_a_twelfth_of_a_step_squared():
    field = gaussian(0, SAMPLES)
    error = np.asarray(receivers.digitise(jnp.asarray(field), 8.0, 8)) - field
    assert error.real.var() == pytest.approx((16 / 256) ** 2 / 12, rel=VARIANCE_ERROR)
