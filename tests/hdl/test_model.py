import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import find_peaks

from sagnac.errors import SagnacError
from sagnac.hdl.core import ONE, Core, Flag, Thresholds
from sagnac.hdl.model import Peaks, coefficients, correlate, quantise, search
from tests.hdl import windows
from tests.hdl.windows import THRESHOLDS

CORE = Core(window=200, max_lag=12)


def pearson(x, y, lag):
    return np.corrcoef(x[max(-lag, 0) : len(x) - max(lag, 0)], y[max(lag, 0) : len(y) - max(-lag, 0)])[0, 1]


@given(width=st.integers(8, 24), window=st.integers(40, 600), offset=st.floats(-0.9, 0.9), seed=st.integers(0, 999))
def test_coefficients_are_pearsons_over_the_overlap_to_the_last_bit(width, window, offset, seed):
    core = Core(width, window, max_lag=10)
    x, y = windows.noise(core, 1, seed)[:, 0] // 12 + round(offset * core.full_scale)
    truth = np.array([pearson(x, y, lag) for lag in range(-10, 11)])
    # The root's rounding shows only where the samples span few codes.
    root_error = 2 / ((window - 10) ** 2 * x.std() * y.std())
    np.testing.assert_allclose(coefficients(x, y, core) / ONE, truth, rtol=root_error, atol=1.001 / ONE)


@given(st.lists(st.integers(1, ONE), min_size=9, max_size=9, unique=True))
def test_rival_is_the_second_highest_local_maximum(heights):
    padded = np.pad(heights, 1)
    summits = sorted([0, *padded[find_peaks(padded)[0]]])
    result = search(np.array(heights) * (-1) ** np.arange(9), THRESHOLDS)
    assert (abs(result.peak), result.rival, result.lag) == (summits[-1], summits[-2], np.argmax(heights) - 4)


def test_late_otdr_has_a_positive_lag_and_a_copy_correlates_exactly():
    lags = [-11, -3, 0, 5, 11]
    sagnac, otdr = windows.delayed(CORE, lags)
    for sign in 1, -1:
        peaks = Peaks.from_results(correlate(sagnac, sign * otdr, CORE, THRESHOLDS))
        assert peaks.lag.tolist() == lags
        assert (peaks.peak == sign).all()
        assert peaks.valid.all()
    assert sign * peaks.before[3] == pytest.approx(pearson(sagnac[3], otdr[3], 4), abs=1e-6)
    assert sign * peaks.after[3] == pytest.approx(pearson(sagnac[3], otdr[3], 6), abs=1e-6)


def test_lag_at_or_past_the_limit_is_not_valid():
    results = correlate(*windows.delayed(CORE, [-12, 12, 13]), CORE, THRESHOLDS)
    assert [(result.lag, result.flags) for result in results[:2]] == [(-12, Flag.AT_LIMIT), (12, Flag.AT_LIMIT)]
    assert Flag.TOO_LOW in results[2].flags


def test_constant_stream_is_silent_whatever_the_thresholds():
    results = correlate(*windows.constant(CORE), CORE, Thresholds(0, ONE))
    assert results == [(Flag.SILENT, 0, 0, 0, 0, 0)] * 4


def test_first_of_equal_peaks_wins_and_is_not_valid():
    _, shifted_wave, _ = correlate(*windows.tied(CORE), CORE, THRESHOLDS)
    assert (shifted_wave.lag, shifted_wave.rival, shifted_wave.flags) == (-11, ONE, Flag.RIVALLED)


def test_one_count_on_a_full_scale_offset_is_found_exactly():
    core = Core(sample_width=24, window=4096, max_lag=10)
    results = correlate(*windows.full_scale(core), core, THRESHOLDS)
    assert [(result.lag, result.peak) for result in results[1:3]] == [(0, ONE), (0, -ONE)]


def test_quantise_fills_the_range_at_any_scale_and_silences_what_is_not_finite():
    rows = np.array([[1e-30, -2e-30, 0], [3e30, 1e30, 0], [0, 0, 0], [1, np.nan, 2], [1, np.inf, 2]], np.float32)
    assert quantise(rows, Core(sample_width=8)).tolist() == [[64, -127, 0], [127, 42, 0], *[[0, 0, 0]] * 3]


@pytest.mark.parametrize(
    ("otdr", "message"),
    [(np.zeros((1, 199), int), "shape"), (np.zeros((1, 200)), "integers"), (np.full((1, 200), 32768), "16-bit")],
)
def test_samples_that_the_ports_cannot_carry_are_refused(otdr, message):
    with pytest.raises(SagnacError, match=f"otdr .*{message}"):
        correlate(np.zeros((1, 200), int), otdr, CORE, THRESHOLDS)
