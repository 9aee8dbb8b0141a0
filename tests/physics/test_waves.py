import jax
import numpy as np
import pytest

from sagnac.physics.waves import REACH_M, Medium, fence_response, propagate, transfer

SOIL = Medium(distance_m=4.0, speed_m_s=150.0, quality=20.0, spreading=0.5, decay_m=np.inf, extent_m=0.0)


@pytest.mark.parametrize("frequency_hz", [10.0, 60.0, 150.0])
def test_each_metre_of_soil_moves_as_the_mean_of_a_damped_surface_wave(frequency_hz):
    range_m = np.hypot(4, (np.arange(100 * REACH_M) + 0.5) / 100)
    wave = np.sqrt(4 / range_m) * np.exp(-np.pi * frequency_hz * range_m / 150 * (1 / 20 + 2j))
    found = jax.jit(transfer)(np.float32([frequency_hz]), SOIL)[:, 0]
    np.testing.assert_allclose(found, wave.reshape(REACH_M, -1).mean(axis=1), atol=0.07 * abs(wave).max())


def test_a_blow_arrives_later_and_weaker_down_the_fibre():
    blow = np.exp(-(((np.arange(1024) - 200) / 8) ** 2)).astype(np.float32)
    waves = np.asarray(propagate(blow, SOIL, np.ones(REACH_M, np.float32), 1e-5, 0.0, 1000.0, (100, 900))[0])
    np.testing.assert_allclose(waves.argmax(axis=1), 100 + np.hypot(4, np.arange(REACH_M) + 0.5) / 0.15, atol=0.6)
    assert (np.diff(waves.max(axis=1)) < 0).all()


def test_a_fence_amplifies_its_mode_alone():
    np.testing.assert_allclose(abs(fence_response(np.array([0.1, 8, 500]), 8, 0.05, 4)), [1, 4, 1], rtol=1e-3)
