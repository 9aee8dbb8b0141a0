"""The laser's phase noise and frequency drift, as phases of each cell's echo."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from sagnac.physics.fibre import Value, travel_time_s
from sagnac.physics.noise import Index, Key, random_words
from sagnac.physics.trigonometry import TURN_RAD

WORD_BITS = 32


def detuning_phase_rad(shift_hz: float, distance_m: Value, group_index: float) -> Value:
    """The round-trip phase that a shift of the laser's frequency adds over `distance_m`."""
    return travel_time_s(distance_m, group_index) * (2 * TURN_RAD * shift_hz)


def phase_noise_variance_rad2(linewidth_hz: Value, distance_m: float, group_index: float) -> Value:
    """The variance of the laser's phase between two echoes `distance_m` apart."""
    return TURN_RAD * linewidth_hz * 2 * travel_time_s(distance_m, group_index)


def phase_walk(key: Key, first_cell: Index, first_sample: Index, shape: tuple[int, int]) -> Float[Array, "cell time"]:
    """A random walk along the cells, of variance 1 a cell and new for each pulse, from an arbitrary start.

    Each step is one random bit, up or down. That gives a Wiener process's variance over any span, and one
    draw serves 32 cells.
    """
    cells, samples = shape
    words = random_words(key, first_cell // WORD_BITS, first_sample, (-(-cells // WORD_BITS) + 1, samples))[0]
    # Shifted so that the first cell has the first bit, every cell's word and bit are known when compiling.
    shift = jnp.asarray(first_cell % WORD_BITS, jnp.uint32)
    words = (words[:-1] >> shift) | ((words[1:] << 1) << (WORD_BITS - 1 - shift))
    earlier = jnp.tri(len(words), k=-1) @ _climb(words, WORD_BITS)
    steps = jnp.arange(WORD_BITS, dtype=jnp.uint32)[None, :, None]
    walk = earlier[:, None] + _climb(words[:, None] & ((1 << steps) - 1), steps.astype(jnp.float32))
    return walk.reshape(-1, samples)[:cells]


def _climb(words: Array, steps: Array | int) -> Array:
    return 2 * lax.population_count(words).astype(jnp.int32).astype(jnp.float32) - steps
