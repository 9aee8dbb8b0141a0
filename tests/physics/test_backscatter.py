import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import TypeCheckError
from scipy import stats

from sagnac.physics.backscatter import backscatter
from sagnac.physics.fibre import phase_per_elongation_rad_m
from tests.physics.ensembles import (
    INDEX,
    WAVELENGTH_M,
    cell_fields,
    contrast,
    gauge_change,
    gaussian,
    scatterer_fields,
)

TRIALS, TAPS = 1000, 4
CELLS_M = np.arange(10 * TAPS) + 0.5


def both_models(elongation):
    """Fields at rest and under `elongation`, from 1 m cells in float32 and from scatterers in float64."""
    phase_rad = phase_per_elongation_rad_m(WAVELENGTH_M, INDEX) * np.outer(elongation(CELLS_M), [0, 1])
    return cell_fields(TRIALS, TAPS, phase_rad), scatterer_fields(TRIALS, TAPS, [np.zeros_like, elongation])


@pytest.mark.parametrize(("pulse", "step"), [(10, 10), (41, 10), (3, 10), (10, 1), (30, 20), (20, 17)])
def test_the_kernel_equals_the_plain_sum(pulse, step):
    cells = 4 * step + pulse
    reflectivity, phase = gaussian(0, 2, cells), 5 * gaussian(1, cells, 7).real
    echo = reflectivity[..., None].astype(complex) * np.exp(1j * phase.astype(float))
    plain = np.stack([echo[:, tap * step :][:, :pulse].sum(axis=1) for tap in range(5)], axis=1)
    found = backscatter(jnp.asarray(reflectivity), jnp.asarray(phase), pulse, step)
    np.testing.assert_allclose(found, plain, atol=1e-4)


def test_the_tests_check_the_shapes_in_annotations():
    with pytest.raises(TypeCheckError, match="phase_rad"):
        backscatter(jnp.ones((2, 20), complex), jnp.zeros((21, 7)), 10, 10)


def test_intensity_is_exponential_with_contrast_1_as_that_of_point_scatterers():
    cells, scatterers = (abs(fields[..., 0].ravel()) ** 2 for fields in both_models(np.zeros_like))
    assert stats.kstest(cells, "expon").pvalue > 0.001
    assert stats.ks_2samp(cells, scatterers).pvalue > 0.001
    assert contrast(cells) == pytest.approx(1, abs=4 / np.sqrt(len(cells)))


def test_uniform_strain_gives_9_28_rad_a_microstrain_metre_with_the_scatter_of_point_scatterers():
    cells, scatterers = (gauge_change(fields)[:, 0] for fields in both_models(lambda along_m: 5e-9 * along_m))
    assert np.median(cells) == pytest.approx(9.28 * 5e-3 * 10, rel=0.05)
    assert stats.ks_2samp(cells, scatterers).pvalue > 0.001


def test_past_an_event_the_phase_is_shifted_and_the_intensity_is_not():
    for fields in both_models(lambda along_m: 1e-7 * np.clip(along_m - 12, 0, 2) / 2):
        np.testing.assert_allclose(np.angle(fields[:, 2:, 1] / fields[:, 2:, 0]), 0.928, atol=0.01)
        change = abs(abs(fields[..., 1]) ** 2 - abs(fields[..., 0]) ** 2).mean(axis=0)
        assert change[1] > 0.3
        assert change[[0, 2, 3]].max() < 1e-3


def test_cells_hold_up_to_a_few_radians_each_and_fail_at_a_whole_turn():
    def likeness(rad_a_cell):
        models = both_models(lambda along_m: rad_a_cell / 9.2845e6 * along_m)
        return [np.corrcoef(abs(fields.reshape(-1, 2).T) ** 2)[0, 1] for fields in models]

    assert likeness(0.3)[0] == pytest.approx(likeness(0.3)[1], abs=0.08)
    assert likeness(3.0) == pytest.approx([0, 0], abs=0.08)
    assert likeness(2 * np.pi) == pytest.approx([1, 0], abs=0.08)
