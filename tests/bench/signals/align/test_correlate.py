import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sagnac.bench.signals.align.correlate import float_engine
from tests.bench.signals.align import reference

MAX_LAG = 40


def peaks(sagnac, otdr, min_peak=0.3, max_rival=0.9):
    pair = (np.asarray(x, np.float32)[None] for x in (sagnac, otdr))
    found = float_engine(*pair, max_lag=MAX_LAG, min_peak=min_peak, max_rival=max_rival)
    return type(found)(*(column[0] for column in found))


def pearson(sagnac, otdr, lag):
    return np.corrcoef(sagnac[max(-lag, 0) : len(otdr) - max(lag, 0)], otdr[max(lag, 0) : len(otdr) + min(lag, 0)])[
        0, 1
    ]


@given(st.integers(1 - MAX_LAG, MAX_LAG - 1), st.sampled_from([1, -1, 1e-20, 1e20]), st.integers(0, 99))
def test_the_peak_is_pearsons_r_over_the_overlap_and_late_is_positive(lag, gain, seed):
    sagnac, noise = np.random.default_rng(seed).normal(size=(2, 301))
    otdr = gain * (np.roll(sagnac, lag) + 0.5 * noise + 100)
    found = peaks(sagnac, otdr)
    expected = np.array([pearson(sagnac, otdr, k) for k in range(-MAX_LAG, MAX_LAG + 1)])
    assert (found.lag, found.valid) == (lag, True)
    np.testing.assert_allclose([found.before, found.peak, found.after], expected[lag + MAX_LAG - 1 :][:3], atol=1e-4)
    np.testing.assert_allclose(reference.correlation(sagnac, otdr, MAX_LAG), expected, atol=1e-9)


def test_silence_a_rival_a_low_peak_and_the_last_lag_are_invalid():
    noise, other = np.random.default_rng(0).normal(size=(2, 301))
    assert peaks(noise, np.full(301, 0.1)) == (0, 0, 0, 0, 0, False)
    echoed = peaks(noise, np.roll(noise, 5) - np.roll(noise, -20), max_rival=0.8)
    assert echoed.rival > 0.6
    assert not echoed.valid
    assert not peaks(noise, other, max_rival=1).valid
    assert not peaks(noise, np.roll(noise, MAX_LAG)).valid
