from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagnac.physics import laser
from tests.physics.ensembles import C_M_S, INDEX, cell_fields, gauge_change

KEY = np.array([3, 4], np.uint32)


@partial(jax.jit, static_argnums=1)
def walk(first_block, samples):
    """Over 80 cells, in blocks of 10."""
    blocks = laser.phase_walk(jnp.asarray(KEY), first_block, 0, (8, samples), 10)
    return jnp.stack([blocks.at(cell) for cell in range(10)], axis=1).reshape(80, samples)


@pytest.mark.parametrize("gauge_m", [1, 10, 70])
def test_phase_variance_is_2_pi_linewidth_tau(gauge_m):
    phase = np.sqrt(laser.phase_noise_variance_rad2(1e3, 1.0, INDEX)) * np.asarray(walk(25, 20_000))
    expected = 2 * np.pi * 1e3 * 2 * INDEX * gauge_m / C_M_S
    assert np.var(phase[gauge_m] - phase[0]) == pytest.approx(expected, rel=4 * np.sqrt(2 / 20_000))


@given(st.integers(-100, 10_000))
def test_overlapping_stretches_see_the_same_laser(first_block):
    one, other = (np.diff(walk(block, 16), axis=0) for block in (first_block, first_block + 3))
    np.testing.assert_array_equal(one[30:], other[:-30])
    assert set(one.ravel()) == {-1, 1}


def test_a_frequency_shift_decorrelates_intensity_as_sinc_squared():
    width_s, shifts = 2 * INDEX * 10 / C_M_S, np.array([0, 0.25, 0.5, 1, 1.5])
    phase = np.stack([laser.detuning_phase_rad(x / width_s, np.arange(10.0), INDEX) for x in shifts], axis=1)
    intensity = abs(cell_fields(20_000, 1, phase)[:, 0]) ** 2
    np.testing.assert_allclose(np.corrcoef(intensity.T)[0], np.sinc(shifts) ** 2, atol=0.03)


def test_a_frequency_shift_moves_a_gauge_by_2_pi_f_tau():
    phase = np.outer(laser.detuning_phase_rad(1e5, np.arange(20.0), INDEX), [0, 1])
    expected = 2 * np.pi * 1e5 * 2 * INDEX * 10 / C_M_S
    assert np.median(gauge_change(cell_fields(10_000, 2, phase))) == pytest.approx(expected, rel=0.02)
