import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from sagnac.physics import polarization
from tests.physics.ensembles import contrast, echoes, gaussian, random_states, returned_states, stokes

COUNT = 40_000
SHARE_ERROR = 4 * np.sqrt(0.25 / COUNT)
fade = jax.jit(polarization.fade)


def matrix(column):
    a, b = column
    return np.array([[a, -b.conjugate()], [b, a.conjugate()]])


def at_random_oscillators(seed, count):
    oscillators, states = jnp.asarray(random_states(seed + 1, count)), jnp.asarray(returned_states(seed, count))
    return np.asarray(polarization.in_basis_of(oscillators, states))


def test_the_round_trip_is_u_transposed_u():
    forward = random_states(0, 5)
    expected = [(matrix(column).T @ matrix(column))[:, 0] for column in forward]
    np.testing.assert_allclose(polarization.round_trip(jnp.asarray(forward)), expected, atol=1e-6)


def test_the_mean_stokes_vector_of_the_return_has_length_one_third():
    forward = polarization.forward_matrices(np.sqrt(2) * gaussian(0, COUNT, 2), 1.0)
    assert np.linalg.norm(stokes(polarization.round_trip(forward)).mean(axis=0)) == pytest.approx(1 / 3, abs=0.02)


def test_the_forward_state_loses_its_correlation_over_the_stated_length():
    states = stokes(polarization.forward_matrices(np.sqrt(2) * gaussian(0, COUNT, 2), 1 / 20))
    assert (states[20:] * states[:-20]).sum(axis=1).mean() == pytest.approx(np.exp(-1), abs=0.05)


@pytest.mark.parametrize(("cells", "expected"), [(10, 0.775), (160, np.sqrt(5) / 3)])
def test_scrambling_within_the_pulse_only_lowers_a_direct_detectors_contrast(cells, expected):
    intensity = (abs(echoes(returned_states(0, 10_000 * cells), pulse_cells=cells, seed=5)) ** 2).sum(axis=0)
    assert intensity.mean() == pytest.approx(1, abs=0.03)
    assert contrast(intensity) == pytest.approx(expected, abs=0.02)


def test_efficiency_is_uniform_at_a_random_oscillator_and_two_thirds_at_an_aligned_one():
    assert stats.kstest(abs(at_random_oscillators(0, COUNT)[:, 0]) ** 2, "uniform").pvalue > 0.001
    assert np.mean(abs(returned_states(0, COUNT)[:, 0]) ** 2) == pytest.approx(2 / 3, abs=SHARE_ERROR)


def test_one_polarization_fades_as_1_minus_e2_and_diversity_leaves_the_speckle():
    intensity = abs(echoes(at_random_oscillators(0, COUNT).repeat(10, axis=0), seed=5)) ** 2
    assert np.mean(intensity[0] < 0.1) == pytest.approx(0.277, abs=SHARE_ERROR)
    for x in (0.01, 0.1, 1):
        assert np.mean(intensity[0] < x) == pytest.approx(1 - special.expn(2, x), abs=SHARE_ERROR)
        assert np.mean(intensity.sum(axis=0) < x) == pytest.approx(1 - np.exp(-x), abs=SHARE_ERROR)


def test_both_receivers_fade_less_when_the_state_is_scrambled_within_the_pulse():
    intensity = abs(echoes(at_random_oscillators(0, 10 * COUNT), seed=5)) ** 2
    assert np.mean(intensity[0] < 0.1) < 0.277 - 0.05
    assert np.mean(intensity.sum(axis=0) < 0.1) < 0.095 - 0.05


def test_severity_runs_from_no_mismatch_to_the_fibres_own_and_never_helps():
    states = at_random_oscillators(0, 2000)
    faded = np.array([fade(states, severity, np.zeros(2000, bool), 0.0) for severity in np.linspace(0, 1, 6)])
    np.testing.assert_allclose(abs(faded[0, :, 0]), 1, atol=1e-6)
    np.testing.assert_allclose(faded[-1], states, atol=1e-4)
    np.testing.assert_allclose((abs(faded) ** 2).sum(axis=-1), 1, atol=1e-5)
    assert (np.diff(abs(faded[..., 0]), axis=0) <= 1e-6).all()


def test_a_held_fade_has_the_stated_depth():
    held = np.arange(2000) < 10
    efficiency = abs(np.asarray(fade(at_random_oscillators(0, 2000), 0.0, held, 30.0))[:, 0]) ** 2
    np.testing.assert_allclose(efficiency, np.where(held, 1e-3, 1), rtol=1e-4)
