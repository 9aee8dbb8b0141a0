import logging
import pickle
import shlex
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from sagnac import SagnacError, from_arrays, simulate
from sagnac.bench.evaluation.corpus import open_corpus
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.scenarios.background.job import background_job
from sagnac.scenarios.background.threats import Speckle
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.plan import make_plan
from tests.test_docs import ROOT, blocks

RATE = 250
DIGS = {"classes.walk.count": 0, "classes.dig.count": 2946}
"""Sources that stand still, in equal numbers with the background, so that few programs are compiled."""
ABOVE_BAND = {"function": "tones", "parameters": {"frequencies_hz": [400]}}
SILENT = {"events.gain": 0}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def site(values, label=None, quantity="phase", **stated):
    return from_arrays(
        values, label, **{"quantity": quantity, "sample_rate_hz": RATE, "channel_spacing_m": 10} | stated
    )


def laid(data, settings=None, segments=16, **keywords):
    return simulate("B", background=data, segments=segments, settings=DIGS | (settings or {}), **keywords).load()


def added(data):
    """Each dig less the background segment that it shares its window with."""
    values, labels = data["otdr"].values.astype(float), data["label"].values
    return values[labels == "dig"] - values[labels == "background"]


def numbered(*shape):
    """A site whose every sample says where it lies."""
    return np.arange(np.prod(shape), dtype=float).reshape(shape)


def test_every_class_gets_the_same_real_windows_from_all_along_the_fibre_and_the_record():
    values = numbered(1, 60, 200 * RATE)
    data = simulate("B", background=site(values), segments=600, settings=SILENT).load()
    _, channel, sample = np.unravel_index(data["otdr"].values[:, 0, 0].astype(int), values.shape)
    for window, first, start in zip(data["otdr"].values, channel, sample, strict=True):
        np.testing.assert_array_equal(window, values[0, first : first + 12, start : start + RATE])
    np.testing.assert_array_equal([data["start_channel"], data["start_sample"]], [channel, sample])
    places = {
        label: set(zip(channel[rows], sample[rows], strict=True))
        for label, rows in data.groupby("label").groups.items()
    }
    assert places["walk"] <= places["dig"] <= places["background"] and len(places["background"]) == 223
    for label in places:
        along, when = np.array(list(places[label])).T
        assert stats.kstest(along, stats.uniform(0, 48).cdf).statistic < 0.1
        assert stats.kstest(when, stats.uniform(0, 200 * RATE).cdf).statistic < 0.05


def overlapping():
    """One record in half-overlapping windows, each named as a recording of its own."""
    windows = np.lib.stride_tricks.sliding_window_view(numbered(12, 40 * RATE), RATE, axis=1)[:, :: RATE // 2]
    data = site(windows.swapaxes(0, 1), recording=range(windows.shape[1]), source="long.npy")
    return data.assign(start_sample=("segment", RATE // 2 * np.arange(windows.shape[1])), start_channel=0)


def clocked():
    """Files of two seconds that follow one another, listed out of order."""
    order = np.random.default_rng(0).permutation(20)
    data = site(numbered(12, 20, 2 * RATE).swapaxes(0, 1)[order], source=order)
    return data.assign(start_time=("segment", pd.Timestamp("2024-05-07") + pd.to_timedelta(2 * order, unit="s")))


@pytest.mark.parametrize(
    "make", [lambda: site(numbered(1, 30, 40 * RATE)), lambda: site(numbered(40, 12, RATE)), overlapping, clocked]
)
def test_one_record_is_cut_into_blocks_that_share_no_sample_and_that_a_split_keeps_apart(make):
    data = laid(make(), SILENT, segments=120)
    samples = [np.unique(data["otdr"].values[rows]) for rows in data.groupby("recording").groups.values()]
    assert len(samples) == 5 and sum(map(len, samples)) == len(np.unique(data["otdr"]))
    split = open_corpus(data, BenchSettings()).split(BenchSettings(folds=5))
    assert (split.unit, len(set(split.group))) == ("recording", 5)


def test_recordings_and_days_are_those_of_the_real_samples_and_only_background_is_used():
    takes = np.arange(24) // 4
    labels = np.tile(["calm", "calm", "dig", ""], 6)
    values = noise(24, 12, RATE) + 100 * np.arange(24)[:, None, None]
    data = laid(site(values, labels, recording=takes, day=takes // 3, background_class="calm"), SILENT, segments=40)
    origin = np.rint(data["otdr"].values.mean(axis=(1, 2)) / 100).astype(int)
    assert set(origin) == set(np.flatnonzero(labels == "calm"))
    np.testing.assert_array_equal([data["recording"], data["day"]], np.array([origin // 4, origin // 12], str))


def test_the_instrument_is_the_sites_and_what_it_does_not_state_is_assumed_aloud(caplog):
    with caplog.at_level(logging.INFO, "sagnac"):
        data = simulate("bjtu", background=site(noise(1, 5, 9000), None, "strain_rate", units="nε/s"), settings=SILENT)
    assert data["otdr"].shape == (2617, 5, RATE) and "sagnac" not in data
    assert data["otdr"].attrs == {"quantity": "strain_rate", "units": "nε/s"}
    assert [data.attrs[key] for key in ("sample_rate_hz", "channel_spacing_m", "gauge_length_m")] == [RATE, 10, None]
    assert "gauge_length_m is 10" in caplog.text and "gauge_length_m is 10" in data.attrs["assumptions"][0]


@pytest.mark.parametrize("scale", [1e-9, 1e4])
def test_strength_is_over_the_sites_own_noise_in_any_unit(scale):
    data = laid(site(scale * noise(8, 12, RATE)), {"events.strength_db": 12})
    found_db = 10 * np.log10(added(data).var(axis=2).max(axis=1) / scale**2)
    assert np.median(found_db) == pytest.approx(13, abs=1) and np.abs(found_db - 13).max() < 2  # the louder channels'
    np.testing.assert_allclose(data["snr_db"].dropna("segment"), 12, atol=0.01)


def test_by_default_threats_run_from_faint_to_very_loud_and_lie_where_the_truth_says():
    data = laid(site(noise(1, 40, 30 * RATE)), segments=120)
    digs = data.isel(segment=data["label"].values == "dig")
    assert -4.1 < digs["snr_db"].min() < 2 and 35 < digs["snr_db"].max() <= 50
    power = added(data).var(axis=2)
    centre_m = 10 * (digs["start_channel"] + power @ np.arange(12) / power.sum(axis=1))
    assert np.median(np.abs(centre_m - digs["position_m"])) < 5


def test_by_default_only_blows_may_be_fainter_than_the_noise():
    data = laid(site(noise(8, 12, RATE)), {"sources.excavator.function": "tones"}, 240)
    faintest_db = data["snr_db"].to_series().groupby(data["event"].values).min()
    assert faintest_db["dig"] < 0 and 5 < faintest_db["tones"] < 9


def test_strain_rate_is_the_derivative_of_phase_and_a_physical_force_has_the_sites_unit():
    physical, quiet = {"sources.dig.force_n": 500, "sources.excavator.force_n": 500}, 1e-6 * noise(4, 12, RATE)
    phase = added(laid(site(quiet, units="rad", gauge_length_m=10), physical, 8))
    rate = added(laid(site(quiet, None, "strain_rate", units="nanostrain/s", gauge_length_m=10), physical, 8))
    expected = np.diff(phase) * RATE / (9.28e-3 * 10)  # radians for a nanostrain on a metre
    np.testing.assert_allclose(rate[..., 1:], expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize(("cutoff_hz", "beyond_hz"), [(None, 170), (50, 110)])
def test_a_source_above_the_sites_band_is_neither_aliased_nor_kept(cutoff_hz, beyond_hz):
    values = noise(4, 12, 2 * RATE)
    if cutoff_hz:
        values = signal.sosfiltfilt(signal.butter(10, cutoff_hz, fs=RATE, output="sos"), values)
    tones = {"function": "tones", "parameters": {"frequencies_hz": [20, beyond_hz]}}
    settings = {"sources.dig": tones, "classes.dig.sources": ["dig"], "instrument.samples": RATE}
    power = signal.periodogram(added(laid(site(values), settings, 4)), RATE, "hann")[1].sum(axis=(0, 1))
    assert power[min(beyond_hz, RATE - beyond_hz)] < 1e-5 * power[20]


@pytest.mark.parametrize(("dtype", "step"), [(np.int16, 1), (np.int16, 16), (np.float32, 0.25)])
def test_counts_stay_counts_and_loud_ones_clip_where_they_would_wrap(dtype, step):
    values = (step * np.rint(20 * noise(4, 12, RATE))).astype(dtype)
    faint, loud = (laid(site(values), {"events.strength_db": level}, 8) for level in (10, 80))
    assert faint["otdr"].dtype == dtype and not (faint["otdr"].values % step).any()
    assert np.abs(added(faint)).max() > 20 * step
    assert (np.sign(added(faint)) * np.sign(added(loud)) >= 0).all()


def test_dead_channels_stay_dead_gaps_are_bridged_and_dead_stretches_are_left_out():
    values = noise(6, 80, RATE)
    values[:, 30:], values[:, 10], values[:, 20], values[:, :30, 100] = np.nan, np.inf, 7.0, np.nan
    data = laid(site(values), {"events.strength_db": 30}, 40)
    channels = data["start_channel"].values[:, None] + np.arange(12)
    assert np.isfinite(data["otdr"]).all() and channels.max() <= 35
    np.testing.assert_array_equal(
        np.ptp(data["otdr"].values, axis=2) == 0, np.isin(channels, [10, 20]) | (channels >= 30)
    )


def speckle_site(dark=5000):
    light = np.random.default_rng(1).exponential(400, (60, 12, 1))
    return site(np.rint(dark + light + 4 * noise(60, 12, RATE)).astype(np.uint16), None, "intensity")


def test_intensity_answers_a_faint_event_most_where_it_is_bright_and_is_never_darker_than_dark():
    everywhere = {"sources.dig": {"path": "point", "extent_m": 30}, "classes.dig.sources": ["dig"]}
    faint, loud = (laid(speckle_site(), everywhere | {"events.strength_db": level}, 120) for level in (5, 70))
    assert faint["otdr"].dtype == np.uint16 and np.nanmedian(faint["snr_db"]) == pytest.approx(5, abs=0.5)
    levels = faint["otdr"].values[faint["label"].values == "background"].mean(axis=2) - 5000
    swings = added(faint).std(axis=2)
    moved = swings > 0.5
    assert np.polyfit(np.log(levels[moved]), np.log(swings[moved]), 1)[0] > 0.15
    assert loud["otdr"].min() > 4960 and np.abs(added(loud)).max() > 2000


def test_speckle_equals_that_of_scatterers_picked_for_having_the_real_level():
    plan = make_plan(load_scenario("bjtu", {"receiver.crosstalk": 0, "instrument.pulse_width_s": 1e-7}), 0, 1)
    rng, level, live = np.random.default_rng(0), 3.0, np.array([True])
    phase_rad = np.outer(np.arange(10), np.linspace(0, 0.5, 16)).astype(np.float32)
    drawn = [Speckle.draw(plan, np.full((1, 16), level), live, 2 - level, rng) for _ in range(1000)]
    scatterers = rng.normal(0, np.sqrt(0.05), (200_000, 10, 2)) @ [1, 1j]
    picked = scatterers[np.abs(np.abs(scatterers.sum(axis=1)) ** 2 - level) < 0.1]
    expected = np.abs(picked @ np.exp(1j * phase_rad)) ** 2
    found = np.array([speckle.change(phase_rad)[0] for speckle in drawn])
    for moment in (2, 8, 15):
        assert stats.ks_2samp(found[:, moment], expected[:, moment] - expected[:, 0]).pvalue > 0.001
    np.testing.assert_allclose(drawn[0].change(phase_rad / 100), drawn[0].slope(phase_rad / 100), atol=1e-3)


def test_the_same_seed_gives_the_same_data_from_a_store_and_from_memory_and_its_maker_pickles(tmp_path):
    values = noise(1, 30, 9 * RATE)
    stored = site(values, output=tmp_path / "site.zarr", recording="a")
    first, again, other = laid(tmp_path / "site.zarr"), laid(site(values, recording="a")), laid(stored, seed=1)
    np.testing.assert_array_equal(first["otdr"], again["otdr"])
    assert not np.array_equal(first["otdr"], other["otdr"])
    maker = background_job(load_scenario("B"), None, stored, 0, 6)["fill"]
    assert pickle.loads(pickle.dumps(maker)).plan == maker.plan
    with pytest.raises(SagnacError, match="would replace the input"):
        simulate("B", tmp_path / "site.zarr", background=stored, overwrite=True)


def test_a_site_of_180_gigabytes_takes_little_memory():
    record = np.lib.stride_tricks.as_strided(noise(3500), (30_000, 500, 3000), (0, 4, 4))
    short = site(noise(1, 1, RATE))
    data = short.drop_dims("segment").assign(otdr=(short["otdr"].dims, record, short["otdr"].attrs))
    tracemalloc.start()
    blocks = set(laid(data, SILENT, 80)["recording"].values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(blocks) == 20 and peak < 50e6


@pytest.mark.parametrize(
    ("data", "keywords", "reason"),
    [
        (site(noise(2, 2, RATE), None, "unknown"), {}, "--quantity"),
        (site(noise(2, 2, RATE), sample_rate_hz=None), {}, "--sample-rate"),
        (site(noise(2, 2, RATE), ["Dig", "Dig"]), {}, "marked as background"),
        (site(noise(2, 2, RATE), ["car", "tram"]), {}, "marked as background"),
        (site(0 * noise(2, 2, RATE)), {}, "constant or missing"),
        (site(noise(2, 2, 8)), {}, "16 or more"),
        (site(noise(2, 2, RATE)), {"settings": {"instrument.sample_rate_hz": 500}}, "leave the key out"),
        (site(noise(2, 2, RATE)), {"settings": {"instrument.channels": 3}}, "has only 2"),
        (site(noise(2, 2, RATE)), {"settings": {"sources.dig": ABOVE_BAND}}, "none of it lies under"),
        (site(noise(2, 2, RATE)), {"record_s": 5}, "drop --record"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_remedy(data, keywords, reason, tmp_path):
    with pytest.raises(SagnacError, match=reason):
        simulate("B", tmp_path / "out.zarr", background=data, **keywords)
    assert not list(tmp_path.iterdir())


def test_the_guide_leads_from_a_folder_of_recordings_to_a_scored_detector(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "site-detector.md"
    exec(blocks(page, "python")[0], {})
    for line in blocks(page, "sh")[0].splitlines():
        result = cli(*shlex.split(line, comments=True)[1:])
        assert result.code == 0, result.err
    assert "Detected 3 of 3 threats" in result.out + result.err and "False alarms: 0" in result.out + result.err
