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


def phase_noise_variance_rad2(linewidth_hz: float, distance_m: float, group_index: float) -> float:
    """The variance of the laser's phase between two echoes `distance_m` apart."""
    return TURN_RAD * linewidth_hz * 2 * travel_time_s(distance_m, group_index)


def phase_walk(key: Key, first_cell: Index, first_sample: Index, shape: tuple[int, int]) -> Float[Array, "cell time"]:
    """A random walk along the cells, of variance 1 a cell and new for each pulse, from an arbitrary start.

    Each step is one random bit, up or down. That gives a Wiener process's variance over any span, and one
    draw serves 32 cells.
    """
    cells, samples = shape
    count = cells // WORD_BITS + 2
    words = random_words(key, first_cell // WORD_BITS, first_sample, (count, samples))[0]
    earlier = jnp.tri(count, k=-1) @ _climb(words, WORD_BITS)
    word, steps = divmod(first_cell % WORD_BITS + jnp.arange(cells), WORD_BITS)
    within = words[word] & ((1 << steps.astype(jnp.uint32)) - 1)[:, None]
    return earlier[word] + _climb(within, steps.astype(jnp.float32)[:, None])


def _climb(words: Array, steps: Array | int) -> Array:
    return 2 * lax.population_count(words).astype(jnp.int32).astype(jnp.float32) - steps
