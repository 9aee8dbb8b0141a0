import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import sagnac
from sagnac.bench.signals.align.lags import AlignmentSettings, delay, estimate_lag
from sagnac.tables import read_csv
from tests.bench.signals.align.signals import SAMPLES, bursts, sensors

SETTINGS = AlignmentSettings(window=SAMPLES, fallback_lag=7)
TURN = 2 * np.pi
MACHINERY = [0.0051, 0.0213, 0.0437]
"""Cycles a sample."""


def assert_found(found, lag, within=0.3):
    assert found.valid
    assert found.samples == pytest.approx(lag, abs=within)


@given(st.floats(-120, 120), st.sampled_from([1, -1]), st.sampled_from([0.005, 0.01, 0.03]))
def test_a_fractional_lag_is_found_on_either_side_of_the_midpoint(lag, side, cycles):
    otdr, loop = sensors(lag, cycles=cycles)
    found = estimate_lag(otdr, side * loop, "phase", SETTINGS)
    assert_found(found, lag)
    assert np.sign(found.peak) == -side
    assert {1, 2, 3, 4} <= set(found.channels)


@pytest.mark.parametrize("quantity", ["strain", "strain_rate"])
@pytest.mark.parametrize("stated", [True, False])
def test_tiny_strains_and_their_rates_align_without_a_half_sample_error(quantity, stated):
    otdr, loop = sensors(-31.3)
    stored = 1e-12 * (np.diff(otdr, prepend=otdr[:, :1]) if quantity == "strain_rate" else otdr)
    assert_found(estimate_lag(stored, loop, quantity if stated else "unknown", SETTINGS), -31.3)


def test_phase_in_counts_is_not_taken_modulo_a_turn():
    otdr, loop = sensors(20)
    assert_found(estimate_lag(np.round(3000 * otdr).astype(np.int16), loop, "phase", SETTINGS), 20)


@pytest.mark.parametrize("size_rad", [0.2, 10])
def test_intensity_aligns_whether_or_not_it_wraps(size_rad):
    time, noise = np.arange(SAMPLES), np.random.default_rng(0).normal(size=(6, SAMPLES))
    counts = 8000 + noise
    counts[3] += 400 * np.cos(1 + size_rad * bursts(time - 44)[0])
    loop = 0.05 * size_rad * bursts(time)[1] + 2e-6 * noise[0, ::-1]
    found = estimate_lag(counts.astype(np.uint16), loop, "intensity", SETTINGS)
    assert_found(found, 44, within=1)
    assert found.channels == (3,)


@pytest.mark.parametrize("point", [3, 6])
def test_a_fade_with_slips_is_bridged_or_left_out(point):
    otdr, loop = sensors(55.5)
    fade = np.diff(np.eye(7)[point])[:, None] * np.random.default_rng(1).uniform(-np.pi, np.pi, SAMPLES)
    assert_found(estimate_lag(np.unwrap((otdr + fade) % TURN), loop, "phase", SETTINGS), 55.5)


def test_the_event_is_found_among_many_channels():
    otdr, loop = sensors(9)
    wide = 0.002 * np.random.default_rng(1).normal(size=(100, SAMPLES))
    wide[70:76] += otdr
    found = estimate_lag(wide, loop, "phase", SETTINGS)
    assert_found(found, 9, within=0.5)
    assert {71, 72, 73, 74} <= set(found.channels)


def test_a_long_segment_is_searched_in_windows():
    otdr, loop = sensors(-80, samples=3 * SAMPLES + 17)
    assert_found(estimate_lag(np.roll(otdr, 7000, axis=1), np.roll(loop, 7000), "phase", SETTINGS), -80)


@pytest.mark.parametrize("case", ["silence", "dead otdr", "dead loop", "deep fade", "tone", "out of range", "short"])
def test_what_cannot_fix_a_lag_is_invalid_and_falls_back(case):
    otdr, loop = sensors(30)
    quiet_otdr, quiet_loop = sensors(0, size_rad=0)
    angle = TURN * 0.02 * np.arange(SAMPLES)
    pair = {
        "silence": (quiet_otdr, quiet_loop),
        "dead otdr": (0 * otdr, loop),
        "dead loop": (otdr, 0 * loop),
        "deep fade": (np.unwrap(np.random.default_rng(0).uniform(0, TURN, otdr.shape)), loop),
        "tone": (quiet_otdr + 0.1 * np.sin(angle - 1), quiet_loop + 1e-3 * np.cos(angle)),
        "out of range": sensors(170),
        "short": (otdr[:, :40], loop[:40]),
    }[case]
    found = estimate_lag(*pair, "phase", SETTINGS)
    assert (found.samples, found.valid) == (7, False)


def with_hum(lag, size_rad, cycles, hum_rad, seed):
    """The lag under machinery that each sensor hears with a phase of its own."""
    rng = np.random.default_rng(seed)
    angles = TURN * np.multiply.outer(cycles, np.arange(SAMPLES)) + rng.uniform(0, TURN, (2, len(cycles), 1))
    in_fibre, in_loop = hum_rad * np.sin(angles).sum(axis=1)
    otdr, loop = sensors(lag, size_rad=size_rad, cycles=0.03, seed=seed)
    return estimate_lag(otdr + in_fibre, loop + 0.03 * in_loop, "phase", SETTINGS)


def test_machinery_does_not_move_the_lag_of_an_event():
    for seed in range(10):
        assert_found(with_hum(-42.4, 1, MACHINERY, 0.005, seed), -42.4)


@pytest.mark.parametrize(("cycles", "hum_rad"), [(MACHINERY, 0.02), ([0.0213], 5)])
def test_machinery_alone_gives_no_lag_even_where_the_window_cuts_it_off(cycles, hum_rad):
    assert not any(with_hum(0, 0, cycles, hum_rad, seed).valid for seed in range(20))


def test_a_burst_in_a_narrow_band_is_not_taken_for_a_tone():
    otdr, loop = (x[..., 600:1800] for x in sensors(17.5, cycles=0.008))
    assert_found(estimate_lag(otdr, loop, "phase", SETTINGS), 17.5, within=0.5)


@pytest.mark.parametrize("size_rad", [3, 6, 15])
def test_a_blow_that_outruns_the_sampling_is_matched_by_its_ringing(size_rad):
    def ring(time):
        turns = np.multiply.outer([0.023, 0.041, 0.067], time)
        return np.sin(TURN * turns).sum(axis=0) * np.exp(-time / 80) * (1 + np.tanh(time / 4)) * size_rad

    rng, time = np.random.default_rng(0), np.arange(SAMPLES) - 1500
    for lag in rng.uniform(-100, 100, 10):
        otdr, loop = sensors(0, size_rad=0)
        otdr[3] += ring(time - lag)
        loop += 0.05 * ring(time + 1e-9j).imag / 1e-9
        assert_found(estimate_lag(np.unwrap(otdr % TURN), loop, "phase", SETTINGS), lag)


def test_the_uncertainty_is_the_spread_of_the_lags():
    found = [estimate_lag(*sensors(10, size_rad=0.2, seed=seed), "phase", SETTINGS) for seed in range(60)]
    spread = np.std([lag.samples for lag in found if lag.valid])
    assert 0.6 < spread / np.median([lag.uncertainty for lag in found]) < 1.6


def test_a_delay_moves_samples_later_and_mirrors_the_gap():
    assert delay(np.arange(5), 2).tolist() == [2, 1, 0, 1, 2]
    assert delay(np.arange(5), -2).tolist() == [2, 3, 4, 3, 2]
    assert delay(np.arange(5), 0).tolist() == [0, 1, 2, 3, 4]


@pytest.fixture
def dataset():
    otdr, loop = map(np.stack, zip(sensors(12.5), sensors(0, size_rad=0), strict=True))
    otdr[0, 2, 1100], loop[0, 9] = np.nan, np.inf
    variables = {"otdr": (("segment", "channel", "time"), otdr, {"quantity": "phase"})}
    return xr.Dataset(variables | {"sagnac": (("segment", "time"), loop), "true_lag": ("segment", [99, 99])})


@pytest.mark.filterwarnings("ignore:Consolidated")
def test_the_command_writes_a_row_per_segment_and_replaces_nothing(dataset, cli, tmp_path):
    dataset.to_zarr(tmp_path / "d.zarr")
    command = ("align", tmp_path / "d.zarr", "-o", tmp_path / "lags.csv", "--set", "alignment.fallback_lag=-2")
    assert cli(*command).code == 0
    table = read_csv(tmp_path / "lags.csv")
    assert list(table) == ["segment", "lag", "peak", "valid", "uncertainty", "channels"]
    assert table["valid"].tolist() == [True, False]
    np.testing.assert_allclose(table["lag"], [12.5, -2], atol=0.3)
    assert "already exists" in cli(*command).err


def test_mistakes_are_named_and_write_nothing(dataset, tmp_path):
    for source, options, message in [
        (dataset.drop_vars("sagnac"), {}, "no Sagnac channel"),
        (dataset, {"engine": "fixd"}, "did you mean fixed"),
        (dataset, {"settings": {"alignment.window": 100}}, "four times max_lag"),
    ]:
        with pytest.raises(sagnac.SagnacError, match=message):
            sagnac.align(source, tmp_path / "lags.csv", **options)
    assert not list(tmp_path.iterdir())
