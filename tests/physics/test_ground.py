import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import jit

from sagnac.physics import multirate
from sagnac.physics.ground import Soil, passing_load_strain, rayleigh_displacement_m_n
from tests.scenarios.reference import POLE, Ground, metre_means

SOIL_OF_50_MPA = Ground(speed_m_s=np.sqrt(50e6 / 1800) / POLE, depth_m=1.0)
displacement = jit(rayleigh_displacement_m_n)


@pytest.mark.parametrize(
    ("load_n", "offset_m", "nanostrain"), [(700.0, 1.0, 15), (15e3, 3.0, 180)], ids=["walker", "car"]
)
def test_a_passing_load_strains_a_10_m_gauge_as_boussinesq_says(load_n, offset_m, nanostrain):
    starts_m, position_m = np.arange(-5.0, 5), np.linspace(-30, 30, 601)
    strain = passing_load_strain(starts_m + 0.5, position_m, offset_m, load_n)
    expected = metre_means(lambda x: load_n * SOIL_OF_50_MPA.load_strain(x[:, None] - position_m, offset_m), starts_m)
    np.testing.assert_allclose(strain, expected, atol=2e-3 * np.abs(expected).max())
    assert 1e9 * np.abs(np.mean(strain, axis=0)).max() == pytest.approx(nanostrain, rel=0.1)


@given(st.floats(80, 1000), st.floats(5, 100), st.floats(0.05, 3), st.floats(0, 30))
def test_the_wave_displaces_the_fibre_by_the_integral_of_its_strain(speed_m_s, quality, depth_m, across_m):
    frequency_hz, (nodes, weights) = np.geomspace(0.1, 60, 12), np.polynomial.legendre.leggauss(40)
    moved_m = displacement(jnp.array(frequency_hz), jnp.array([1.0, 4.0]), across_m, Soil(speed_m_s, quality, depth_m))
    strain = Ground(speed_m_s, quality, depth_m).wave_strain(frequency_hz, 2.5 + 1.5 * nodes[:, None], across_m)
    assert (np.abs(np.diff(moved_m, axis=0)[0] - 1.5 * weights @ strain) < 3e-3 * np.abs(moved_m).max(axis=0)).all()


@pytest.mark.parametrize("factor", multirate.FACTORS)
def test_interpolation_is_right_to_the_top_of_its_band(factor):
    cycles, (before, count) = np.linspace(0, multirate.USABLE_SHARE, 36), multirate.span(1001, factor)
    low = jnp.array(np.sin(2 * np.pi * np.outer(cycles, np.arange(count) - before) + 1))
    high = jit(multirate.upsample, static_argnums=(1, 2))(low, factor, 1001)
    np.testing.assert_allclose(high, np.sin(2 * np.pi * np.outer(cycles, np.arange(1001) / factor) + 1), atol=0.004)
