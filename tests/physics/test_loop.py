import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sagnac.physics import loop
from tests.physics.ensembles import C_M_S, INDEX, gaussian

LENGTH_M = 10_000.0
IDEAL = loop.Ports(np.ones(3, np.float32), np.zeros(3, np.float32), 0.0)
SWEEP_RAD = np.linspace(0, 12, 20_000, dtype=np.float32)


def one_way_gain(frequency_hz, position_m):
    transit_s = loop.transit_difference_s(position_m, LENGTH_M, INDEX)
    return 2 * np.asarray(loop.loop_response(jnp.array(frequency_hz, float, ndmin=1), transit_s, 0.0))


@jax.jit
def read(phase_rad, ports):
    noise = jnp.asarray(np.sqrt(2) * gaussian(0, 3, 20_000).real)
    return loop.demodulate(loop.port_intensities(phase_rad, ports, noise))


def test_the_loop_is_a_differentiator_of_gain_0_009_at_50_hz_and_2_km():
    np.testing.assert_allclose(one_way_gain([50, 100], 2000), [0.00923j, 0.01846j], rtol=1e-3)


def test_the_loop_is_blind_at_its_midpoint():
    assert not one_way_gain([50, 4000], 5000).any()


def test_the_sign_flips_past_the_midpoint_so_the_two_passes_of_a_folded_cable_cancel():
    np.testing.assert_allclose(one_way_gain(50, 8000), -one_way_gain(50, 2000))


def test_nulls_fall_at_multiples_of_the_inverse_transit_difference():
    null_hz = C_M_S / (INDEX * 6000)
    np.testing.assert_allclose(abs(one_way_gain(null_hz * np.array([0.5, 1, 1.5, 2]), 2000)), [2, 0, 2, 0], atol=1e-4)


@pytest.mark.parametrize("position_m", [0.0, 2000.0, 9000.0])
def test_the_response_is_that_of_two_beams_delayed_by_fractions_of_a_sample(position_m):
    frequency_hz = np.array([50.0, 900.0, 4000.0])
    near, far = (
        np.exp(-2j * np.pi * frequency_hz * INDEX * way_m / C_M_S) for way_m in (position_m, LENGTH_M - position_m)
    )
    seen_by_pulse = 2 / near  # the pulse that bears the time t meets the fibre later, and passes twice
    lag_s = loop.optical_lag_s(position_m, LENGTH_M, INDEX)
    transit_s = loop.transit_difference_s(position_m, LENGTH_M, INDEX)
    response = loop.loop_response(jnp.asarray(frequency_hz), transit_s, lag_s)
    np.testing.assert_allclose(response, (near - far) / seen_by_pulse, atol=1e-5)
    assert 0.24 < -lag_s * 10_000 < 0.74


def test_the_ports_follow_the_two_beam_law_120_degrees_apart():
    expected = 0.5 + 0.5 + 2 * 0.5 * np.cos(SWEEP_RAD + np.radians([[0], [120], [-120]]))
    found = loop.port_intensities(jnp.asarray(SWEEP_RAD), IDEAL, jnp.zeros(expected.shape))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_ideal_ports_give_back_the_phase_with_the_stated_noise():
    np.testing.assert_allclose(read(SWEEP_RAD, IDEAL), SWEEP_RAD, atol=1e-5)
    assert np.std(read(SWEEP_RAD, IDEAL._replace(noise_rad=2e-4)) - SWEEP_RAD) == pytest.approx(2e-4, rel=0.02)


def test_port_errors_distort_the_phase_by_about_their_own_size():
    for flaw in ({"gain": np.float32([1, 1.02, 1])}, {"angle_error_rad": np.float32([0, 0.02, 0])}):
        assert 0.005 < np.abs(read(SWEEP_RAD, IDEAL._replace(**flaw)) - SWEEP_RAD).max() < 0.04
