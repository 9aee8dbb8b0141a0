import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from sagnac.bench.signals import conditioning as preprocess
from sagnac.bench.signals.conditioning import PreprocessSettings, condition, fill_gaps, resample, single_precision
from sagnac.errors import SagnacError

DEFAULT = PreprocessSettings()
NOISE = np.random.default_rng(0).normal(size=(3, 2000))


def tone(frequency_hz, rate_hz, samples):
    return np.cos(2 * np.pi * frequency_hz * np.arange(samples) / rate_hz)


@pytest.mark.parametrize(("rate_hz", "samples"), [(10_000, 2000), (10_000, 40), (5000, 777), (50_000, 2000)])
def test_conditioning_equals_scipys_detrend_and_filter(rate_hz, samples):
    x = (NOISE.cumsum(axis=-1) + 100)[:, :samples]
    taps = preprocess.lowpass_taps(DEFAULT.cutoff(rate_hz))
    expected = ndimage.convolve1d(signal.detrend(x), taps, mode="mirror")[:, :: DEFAULT.factor(rate_hz)]
    np.testing.assert_allclose(condition(single_precision(x), DEFAULT, rate_hz), expected, atol=1e-4)


def test_the_band_is_kept_and_nothing_aliases_into_it():
    kept, stopped = np.linspace(0, 1500, 200), np.linspace(10_000 / 3 - 1500, 5000, 400)
    taps = preprocess.lowpass_taps(DEFAULT.cutoff(10_000))
    assert np.abs(np.abs(signal.freqz(taps, worN=kept, fs=10_000)[1]) - 1).max() < 0.002
    assert np.abs(signal.freqz(taps, worN=stopped, fs=10_000)[1]).max() < 10 ** (-59 / 20)


@pytest.mark.parametrize(("rate_hz", "factor"), [(None, 1), (100, 1), (5000, 1), (8000, 2), (10_000, 3), (20_000, 6)])
def test_downsampling_follows_the_rate(rate_hz, factor):
    assert DEFAULT.factor(rate_hz) == factor


def test_a_band_far_below_the_rate_is_refused():
    with pytest.raises(SagnacError, match=r"band_hz is 0\.1.*at least 5"):
        PreprocessSettings(band_hz=0.1).factor(10_000)


def test_the_other_denoisers_equal_scipys():
    x = signal.detrend(NOISE + 5 * (np.abs(NOISE) > 2.5), type="constant").astype(np.float32)
    median, wiener = (
        condition(x, PreprocessSettings(detrend="constant", denoise=name), None) for name in ("median", "wiener")
    )
    np.testing.assert_allclose(median, ndimage.median_filter(x, (1, 3), mode="mirror"), atol=1e-5)
    np.testing.assert_allclose(wiener, [signal.wiener(row, 9) for row in x.astype(float)], atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "offset", "size"),
    [("u2", 60_000, 1), (">i2", -9000, 1), ("i4", 2**30, 1), ("u8", 2**40, 1), ("f8", 1e12, 1), ("f4", 0, 2.0**-50)],
)
def test_type_and_offset_change_nothing_and_loudness_is_kept(dtype, offset, size):
    counts = np.round(20 * NOISE)
    expected = np.asarray(condition(counts.astype(np.float32), DEFAULT, 10_000))
    found = condition(single_precision((offset + size * counts).astype(dtype)), DEFAULT, 10_000)
    np.testing.assert_allclose(np.asarray(found) / size, expected, atol=1e-4)


@given(st.sets(st.integers(1, 98), max_size=90), st.sampled_from([np.nan, np.inf, -np.inf, 9.97e36]))
def test_gaps_are_bridged_and_no_other_sample_changes(gaps, mark):
    line = np.stack([np.arange(100.0), NOISE[0, :100]])
    broken = line.copy()
    broken[0, list(gaps)] = mark
    np.testing.assert_array_equal(fill_gaps(broken), line)
    assert (broken != line).sum() == len(gaps)


@pytest.mark.parametrize("from_hz", [8000, 12_500, 44_100, 10_000 / 3])
def test_resampling_keeps_a_tone_in_place_on_a_large_offset(from_hz):
    found = resample(1e6 + tone(440, from_hz, 4000), from_hz, 10_000)
    assert len(found) == np.ceil(round(4000 * 10_000 / from_hz, 6))
    np.testing.assert_allclose(found[100:-100] - 1e6, tone(440, 10_000, len(found))[100:-100], atol=3e-3)


def test_resampling_removes_what_would_alias():
    assert np.abs(resample(tone(4600, 10_000, 4000), 10_000, 8000)[100:-100]).max() < 2e-3


def test_resampling_spreads_no_gap_and_leaves_a_dead_channel_dead():
    x = np.stack([tone(50, 8000, 800), np.full(800, 0.1)]).astype(np.float32)
    whole = resample(x, 8000, 10_000)
    x[0, 400] = np.nan
    np.testing.assert_allclose(resample(x, 8000, 10_000), whole, atol=2e-3)
    assert np.ptp(whole[1]) == 0


def test_rates_too_far_apart_are_refused():
    with pytest.raises(SagnacError, match="check both rates"):
        resample(NOISE, 1, 10_000)
