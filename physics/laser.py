"""The laser's phase noise and frequency drift, as phases of each cell's echo."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from sagnac.physics.fibre import Value, travel_time_s
from sagnac.physics.noise import Index, Key, random_words
from sagnac.physics.trigonometry import TURN_RAD


def detuning_phase_rad(shift_hz: float, distance_m: Value, group_index: float) -> Value:
    """The round-trip phase that a shift of the laser's frequency adds over `distance_m`."""
    return travel_time_s(distance_m, group_index) * (2 * TURN_RAD * shift_hz)


def phase_noise_variance_rad2(linewidth_hz: Value, distance_m: float, group_index: float) -> Value:
    """The variance of the laser's phase between two echoes `distance_m` apart."""
    return TURN_RAD * linewidth_hz * 2 * travel_time_s(distance_m, group_index)


class Walk(NamedTuple):
    """A random walk along blocks of cells, of variance 1 a cell and new for each pulse, from an arbitrary start.

    Each step is one random bit, up or down. That gives a Wiener process's variance over any span, and one
    draw serves a block.
    """

    starts: Any
    steps: Any

    def at(self, cell: int) -> Float[Array, "block time"]:
        """At this cell of each block."""
        return self.starts + _climb(self.steps, cell)


def phase_walk(key: Key, first_block: Index, first_sample: Index, shape: tuple[int, int], block_cells: int) -> Walk:
    """`shape` is (block, time), and a block has fewer than 32 cells."""
    steps = random_words(key, first_block, first_sample, shape)[0]
    return Walk(lax.scan(lambda at, row: (at + _climb(row, block_cells), at), jnp.zeros(shape[1]), steps)[1], steps)


def _climb(words: Array, steps: int) -> Array:
    return 2 * lax.population_count(words & jnp.uint32(2**steps - 1)).astype(jnp.int32).astype(jnp.float32) - steps
