"""The instrument as a library."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sagnac
from experiments.gradient_check import gradient_errors
from sagnac import SagnacError

TIME_S = np.arange(2000) / 10_000
RAD_PER_STRAIN_M = 4 * np.pi * 1.4682 * 0.78 / 1550e-9
SMALL = {"instrument": {"channels": 2, "channel_spacing_m": 1}, "receiver.phase_noise_rad_rthz": 1e-5}


def bump(instrument, time_s, frequency_hz=53, at_m=None):
    along = (instrument.cells_m - (at_m or instrument.cells_m.mean()))[:, None] / 5
    return 1e-8 * np.exp(-(along**2)) * np.sin(2 * np.pi * frequency_hz * time_s + 1)


@pytest.mark.parametrize(("at_m", "coil_m"), [(2000, 0), (4990, 0), (5000, 0), (9000, 0), (5000, 30_000)])
@pytest.mark.parametrize("frequency_hz", [53, 4000])
def test_the_loop_stores_the_difference_of_its_two_beams(at_m, coil_m, frequency_hz):
    perfect = {"gain_error": 0, "angle_error_rad": 0, "noise_rad_rthz": 0, "delay_coil_m": coil_m}
    instrument = sagnac.instrument(settings={"loop": perfect, "events.position_m": at_m})
    # A sample of strain is what the pulse launched at that time finds, and the loop's is what then leaves the loop.
    out_s, round_s = 1.4682 / 299_792_458 * instrument.cells_m[:, None], 1.4682 / 299_792_458 * (10_000 + coil_m)
    back, forth = (bump(instrument, TIME_S - delay_s, frequency_hz, at_m) for delay_s in (2 * out_s, round_s))
    expected = RAD_PER_STRAIN_M / 2 * (back - forth).sum(axis=0)
    heard = instrument.sense(bump(instrument, TIME_S, frequency_hz, at_m))[1]
    np.testing.assert_allclose(heard[100:-100], expected[100:-100], atol=1e-3 * expected.max() + 1e-6)


def test_the_loop_is_deaf_to_a_static_strain():
    instrument, zeros = sagnac.instrument(), np.zeros((130, 2000))
    np.testing.assert_array_equal(instrument.sense(zeros + 1e-4)[1], instrument.sense(zeros)[1])


def test_a_strained_fibre_in_front_costs_the_channels_behind_it_no_digits():
    settings = {"instrument.channels": 1000, "loop.enabled": False, "receiver.frequencies": 4}
    instrument = sagnac.instrument(settings=settings).unquantised()
    strain = np.outer(instrument.cells_m < 9000, np.linspace(0, 1e-5, 100))
    np.testing.assert_allclose(instrument.sense(strain)[0][910:], instrument.sense(0 * strain)[0][910:], atol=1e-3)


def test_noise_follows_the_seed_and_the_key():
    def loop_noise(seed, key):
        return sagnac.instrument(seed=seed).sense(np.zeros((130, 2000)), key)[1]

    keys = [None, jax.random.key(0), jax.random.PRNGKey(1)]
    draws = [loop_noise(seed, key) for seed in (0, 1) for key in keys]
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(6), atol=0.1)
    np.testing.assert_array_equal(loop_noise(0, None), draws[0])
    with jax.enable_x64(True):
        np.testing.assert_array_equal(loop_noise(0, keys[1]), draws[1])


def test_jit_and_vmap_over_instruments_strains_and_keys_change_nothing():
    instruments = [sagnac.instrument(settings=SMALL | {"fading.severity": share}).unquantised() for share in (0, 0.7)]
    strains = np.stack([bump(instruments[0], TIME_S[:64], hz) for hz in (200, 500)])
    keys, stacked = jax.random.split(jax.random.key(0)), jax.tree.map(lambda *leaves: jnp.stack(leaves), *instruments)
    mapped = jax.jit(jax.vmap(lambda instrument, strain, key: instrument.sense(strain, key)))(stacked, strains, keys)
    for number, instrument in enumerate(instruments):
        for together, alone in zip(mapped, instrument.sense(strains[number], keys[number]), strict=True):
            np.testing.assert_allclose(together[number], alone, atol=1e-4)
    with pytest.raises(SagnacError, match="map over it"):
        stacked.sense(strains[0])


@pytest.mark.parametrize(("kind", "quantity", "frequencies"), [("direct", "intensity", 1), ("diversity", "strain", 2)])
def test_gradients_match_finite_differences(kind, quantity, frequencies):
    errors = gradient_errors(kind, quantity, frequencies)
    assert len(errors) >= 18
    assert {name: error for name, error in errors.items() if not error < 0.01} == {}


def test_gradients_pass_through_the_converters_and_are_finite_at_the_ends_of_each_range():
    instrument = sagnac.instrument(settings=SMALL | {"fading": {"depth_db": 3, "length_m": 5}, "loop.enabled": False})
    strain = bump(instrument, TIME_S[:64], 500)
    slopes = jax.jit(jax.grad(lambda instrument, strain: instrument.sense(strain)[0].var(axis=1).sum(), (0, 1)))
    smooth = (instrument.unquantised().sense(strain * share)[0].var(axis=1).sum() for share in (1.01, 0.99))
    assert np.sum(slopes(instrument, strain)[1] * strain) == pytest.approx(np.subtract(*smooth) / 0.02, rel=0.01)
    zeros = dict.fromkeys(instrument.parameters.keys() - {"laser.wavelength_m", "receiver.phase_noise_rad_rthz"}, 0)
    for ends in (zeros, {"fading.severity": 1, "fading.depth_db": 80}):
        found = slopes(instrument.replace({key: jnp.float32(value) for key, value in ends.items()}), 0 * strain)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))


def test_only_what_can_change_the_samples_is_a_parameter():
    def tables(scenario, settings=None):
        keys = sagnac.instrument(scenario, settings=settings).parameters
        return {key for key in keys if key.startswith(("receiver", "loop", "laser.peak"))}

    counts = {f"receiver.{name}_counts" for name in ("level", "offset", "noise", "shot")}
    assert tables("bjtu") == counts | {"receiver.crosstalk"}
    assert tables("bjtu", {"receiver.crosstalk": 0}) == counts
    assert tables("paper", {"loop.enabled": False}) == {"laser.peak_power_w", "receiver.efficiency"}
    assert tables("paper", SMALL | {"loop.enabled": False}) == {"receiver.phase_noise_rad_rthz"}


def test_mistakes_are_named():
    slow = sagnac.instrument(settings={"instrument.sample_rate_hz": 10})
    with pytest.raises(SagnacError, match=r"did you mean laser\.peak_power_w"):
        slow.replace({"laser.power_w": 1})
    with pytest.raises(SagnacError, match=r"shape \(20, 130\)"):
        slow.sense(np.zeros((20, 130)))
    with pytest.raises(SagnacError, match="complex"):
        slow.sense(np.zeros((130, 20), complex))
    with pytest.raises(SagnacError, match="lasts 60 s"):
        slow.sense(np.zeros((130, 600)))
    slow.replace({"fibre.polarization_wander_rad_s": 0.001}).check_shape((130, 600))
    with pytest.raises(SagnacError, match="not one JAX random key"):
        sagnac.instrument().sense(np.zeros((130, 2000)), 1)
