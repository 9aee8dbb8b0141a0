"""Noise addressed by place: the draw for a row and a sample is the same in whichever window it is asked for."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Complex, Int, UInt32

from sagnac.physics.kernels import kernel
from sagnac.physics.trigonometry import TURN_RAD, cos_sin

Key = UInt32[Array, "2"]
Index = Int[Array, ""] | int


def random_words(key: Key, first_row: Index, first_sample: Index, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Two arrays of 32 random bits: keyed hashes of each row and sample number.

    JAX's own generator would cost more than the coherent sum, and this one joins the loop that uses it.
    """
    rows = (first_row + jnp.arange(shape[0])[:, None]).astype(jnp.uint32)
    samples = (first_sample + jnp.arange(shape[1])[None, :]).astype(jnp.uint32)
    row_keys = [_hash(4 * rows + part, key[0], key[1]) for part in range(4)]
    return _hash(samples, *row_keys[:2]), _hash(samples, *row_keys[2:])


def _hash(word: Array, *keys: Array) -> Array:
    """For each key, a round of MurmurHash3's finaliser, in which every input bit flips half the output bits."""
    for key in keys:
        word = word ^ key
        word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
        word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
        word = word ^ (word >> 16)
    return word


@kernel("shape")
def white_noise(key: Key, first_row: Index, first_sample: Index, shape: tuple[int, int]) -> Complex[Array, "row time"]:
    """Gaussian noise whose real and imaginary parts are independent, each of variance 1."""
    size, direction = (
        ((word >> 8).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-24
        for word in random_words(key, first_row, first_sample, shape)
    )
    radius = jnp.sqrt(-2 * jnp.log(size))
    cosine, sine = cos_sin(TURN_RAD * direction)
    return lax.complex(radius * cosine, radius * sine)
