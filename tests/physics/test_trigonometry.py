import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sagnac.physics.trigonometry import angle, phasor, unwrap


def test_phasor_equals_numpys():
    phase = np.linspace(-7, 7, 100_001, dtype=np.float32)
    np.testing.assert_allclose(jax.jit(phasor)(phase), np.exp(1j * phase.astype(float)), atol=4e-6)


def test_angle_equals_numpys_at_any_size_and_is_0_at_0():
    field = (np.exp(1j * np.linspace(-3.14, 3.14, 10_001)) * np.array([[0], [1e-12], [1], [1e9]])).astype(np.complex64)
    np.testing.assert_allclose(jax.jit(angle)(field), np.angle(field + 0), atol=1e-6)


@given(st.integers(0, 1000), st.floats(0.01, 3.0))
def test_unwrap_restores_a_phase_whose_steps_are_under_half_a_turn(seed, largest_rad):
    phase = np.random.default_rng(seed).uniform(-largest_rad, largest_rad, (2, 300)).cumsum(axis=1)
    wrapped = np.angle(np.exp(1j * phase)).astype(np.float32)
    np.testing.assert_allclose(jax.jit(unwrap)(wrapped), phase, atol=1e-4)
