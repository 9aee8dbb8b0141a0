import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import detrend, resample_poly

from sagnac.bench.routes.interface import Examples
from sagnac.bench.routes.networks import spectra
from sagnac.bench.routes.networks.augmentation import Augmentation, RobustAugmentation
from sagnac.bench.routes.networks.noise import fade_noise
from sagnac.bench.routes.networks.robust import PITCH_OCTAVES, warp
from sagnac.bench.signals.rows import Rows
from sagnac.bench.signals.slips import mend_slips


def conditioned(raw):
    return resample_poly(detrend(raw), 1, 3, axis=-1, padtype="reflect").astype(np.float32)


def test_mending_recovers_a_tone_that_unwrapping_slips_had_buried():
    rng = np.random.default_rng(0)
    tone = np.sin(2 * np.pi * np.arange(9000) / 300)
    field = np.exp(1j * (tone + 2)) + 0.6 * (rng.standard_normal((1, 2, 9000)) + 1j * rng.standard_normal((1, 2, 9000)))
    x = conditioned(np.unwrap(np.angle(field)))
    mended = mend_slips(x, hybrid=True)
    assert (x[0, 0] - conditioned(tone)).std() > 3
    assert (mended[0, 0] - conditioned(tone)).std() < 0.7
    np.testing.assert_array_equal(mended[0, 1], x[0, 1])


def test_mending_leaves_alone_what_has_no_slips():
    time = np.arange(3000)
    loud_and_slow, quiet = 50 * np.sin(time / 100), 0.1 * np.sin(time)
    not_radians = 100 * np.random.default_rng(0).standard_normal(3000)
    x = np.array([[loud_and_slow, quiet, not_radians, 0 * time]], np.float32)
    np.testing.assert_array_equal(mend_slips(x, hybrid=False), x)


@jax.jit
def analyse(x):
    coefficients = spectra.transform(x, 32)
    noise = spectra.measure_noise(coefficients, 2 * spectra.REACH + 1)
    bridged, variance = spectra.bridge(coefficients, noise)
    return noise.covariance[..., 0], spectra.band_energies(coefficients), variance, spectra.band_energies(bridged)


def white(channels=7):
    return np.random.default_rng(0).standard_normal((1, channels, 20_000), np.float32)


def test_white_noise_has_its_variance_in_every_band_and_bridging_leaves_it():
    floor, energies, bridged_floor, _ = analyse(3 * white())
    np.testing.assert_allclose(energies.mean(axis=(0, 1, 2)), 9, rtol=0.4)
    np.testing.assert_allclose(floor, 9, rtol=0.08)
    np.testing.assert_allclose(bridged_floor, floor, rtol=0.02)


def test_a_higher_tone_lies_in_a_higher_band():
    cycles = np.array([0.001, 0.005, 0.015, 0.04, 0.1, 0.2, 0.44])[None, :, None]
    energies = analyse(np.sin(2 * np.pi * cycles * np.arange(20_000)).astype(np.float32))[1]
    bands = np.asarray(energies.mean(axis=2).argmax(axis=-1))[0]
    assert (np.diff(bands) > 0).all()
    assert bands[-1] == spectra.BANDS - 1


def test_loud_blows_hardly_raise_the_noise_floor():
    x = white()
    x[..., 5000:5400] *= 30
    assert x.var() > 15
    np.testing.assert_allclose(analyse(x)[0], 1, rtol=0.2)


def test_bridging_a_fade_leaves_the_noise_of_the_best_linear_estimate():
    """A step between two groups of ends is best found from each group's inverse-variance mean."""
    deviations = np.array([1, 1, 1, 10, 1, 1, 1, 1], np.float32)
    floor, _, bridged_floor, energies = analyse(np.diff(white(8) * deviations[:, None], axis=1))
    best = 1 / (deviations[:4] ** -2).sum() + 1 / (deviations[4:] ** -2).sum()
    assert floor[0, 3] == pytest.approx(101, rel=0.1)
    assert bridged_floor[0, 3] == pytest.approx(best, rel=0.25)
    assert energies[0, 3].mean() == pytest.approx(best, rel=0.25)


def test_added_fade_noise_cancels_between_adjoining_gauges_and_only_there():
    shared, apart = (np.corrcoef(fade_noise(np.random.default_rng(0), 12, 4000, ends)) for ends in (True, False))
    assert np.diag(shared, 1).mean() < -0.3
    assert max(np.abs(np.diag(shared, 2)).max(), np.abs(np.diag(apart, 1)).max()) < 0.1


@given(
    st.integers(1, 5), st.integers(1, 70), st.sampled_from(["otdr", "hybrid"]), st.sampled_from(["phase", "intensity"])
)
def test_augmentation_keeps_the_shape_and_never_touches_its_input(make_task, channels, samples, inputs, quantity):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((9, channels + (inputs == "hybrid"), samples), np.float32)
    x[0] = 0
    x.flags.writeable = False
    for kind in ("basic", "robust"):
        hook = Augmentation(make_task(inputs=inputs, quantity=quantity, background_class="background"), kind)
        hook.fit(Examples(Rows.of(x), np.arange(9) % 3))
        changed = hook(rng, x)[0]
        assert (changed.shape, changed.dtype) == (x.shape, x.dtype)
        assert np.isfinite(changed).all()


def test_augmentation_fails_each_sensor_but_never_both(make_task):
    x = np.random.default_rng(0).standard_normal((400, 5, 64), np.float32)
    changed = RobustAugmentation(make_task(inputs="hybrid"))(np.random.default_rng(0), x)
    fibre_dead, loop_dead = ~changed[:, :-1].any(axis=(1, 2)), ~changed[:, -1].any(axis=1)
    assert fibre_dead.any()
    assert loop_dead.any()
    assert not (fibre_dead & loop_dead).any()


def test_bridging_equal_channels_never_gives_a_negative_variance():
    x = np.random.default_rng(0).standard_normal((200, 8, 512), np.float32)
    x[:, 1:7] = 30 * x[:, 1:2]
    assert analyse(x)[2].min() >= 0


def test_a_warp_turns_time_round_and_moves_a_tone_by_its_share_of_an_octave():
    centres = 2 ** (PITCH_OCTAVES * np.arange(5))
    levels = np.zeros((3, 1, 10, 5), np.float32)
    levels[:, 0, 4, 2] = 1
    warped = warp(levels, centres, np.float32([[0, 0.5, 0.5], [0.31, 0.5, 0.5], [0, 0.5, 0.75]]))
    np.testing.assert_allclose(warped[0], levels[0], atol=1e-6)
    np.testing.assert_allclose(warped[1], np.roll(levels[1], -3, axis=1), atol=1e-6)
    np.testing.assert_allclose(warped[2, 0, 4], [0, 0.5, 0.5, 0, 0], atol=1e-6)


def test_a_tone_at_a_bands_stated_centre_is_loudest_in_that_band():
    bands = np.array([3, 6, 9, 13, 15, 17])
    cycles = spectra.band_centres(32)[bands][None, :, None] / 64
    energies = analyse(np.sin(2 * np.pi * cycles * np.arange(20_000)).astype(np.float32))[1]
    np.testing.assert_array_equal(energies.mean(axis=2).argmax(axis=-1)[0], bands)


@pytest.mark.parametrize(("quantity", "kept"), [("unknown", True), ("intensity", False), ("phase", False)])
def test_only_data_of_unknown_quantity_keeps_its_levels_and_gets_no_noise(make_task, quantity, kept):
    x = np.random.default_rng(0).standard_normal((60, 8, 256), np.float32)
    changed = RobustAugmentation(make_task(quantity=quantity))(np.random.default_rng(0), x)
    live = changed.any(axis=2)
    assert np.array_equal(changed[live], x[live]) == kept


@pytest.mark.parametrize("kind", ["basic", "robust"])
def test_raw_samples_are_augmented_about_their_offsets(make_task, kind):
    x = 1e9 + np.random.default_rng(0).standard_normal((30, 4, 256))
    hook = Augmentation(make_task(quantity="intensity", background_class="background"), kind, offsets=True)
    hook.fit(Examples(Rows.of(x), np.arange(30) % 3))
    (changed,) = hook(np.random.default_rng(0), x)
    assert 0.5 < (changed - x).std() < 20
    np.testing.assert_allclose(changed.mean(axis=2), 1e9, rtol=0, atol=20)
