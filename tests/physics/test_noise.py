import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sagnac.physics.noise import white_noise

KEY = np.array([1, 2], np.uint32)


def test_white_noise_is_gaussian_and_independent_between_parts_rows_and_samples():
    noise = np.asarray(white_noise(KEY, 0, 0, (2, 50_000)))
    series = [*noise.real[:, 1:], *noise.imag[:, 1:], noise.real[0, :-1]]
    assert min(stats.kstest(one, "norm").pvalue for one in series) > 0.001
    np.testing.assert_allclose(np.corrcoef(series), np.eye(5), atol=4 / np.sqrt(50_000))


def test_white_noise_has_no_line_in_place_or_time_and_neighbouring_keys_share_nothing():
    noises = [np.asarray(white_noise(KEY + step, 0, 0, (256, 1024))) for step in np.uint32([[0, 0], [1, 0], [0, 1]])]
    for series in (noises[0], noises[0] * noises[1].conj(), noises[0] * noises[2].conj(), abs(noises[0]) ** 2 - 2):
        power = abs(np.fft.fft2(series)) ** 2
        assert power.max() < (np.log(power.size) + 7) * power.mean()


@given(st.integers(-50, 10**6), st.integers(-50, 10**9))
def test_a_draw_depends_on_its_place_and_not_on_the_window(row, sample):
    whole, moved = white_noise(KEY, row, sample, (4, 64)), white_noise(KEY, row + 1, sample + 10, (4, 64))
    np.testing.assert_array_equal(np.asarray(whole)[1:, 10:], np.asarray(moved)[:-1, :-10])
