"""Noise addressed by place: the draw for a row and a sample is the same in whichever window it is asked for."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.random import threefry2x32_p
from jaxtyping import Complex, Float, Int, UInt32

from sagnac.physics.trigonometry import TURN_RAD, cos_sin

Key = UInt32[Array, "2"]
Index = Int[Array, ""] | int


def random_words(key: Key, first_row: Index, first_sample: Index, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Two arrays of 32 random bits: the Threefry cipher of each row and sample number."""
    rows, samples = (
        (lax.broadcasted_iota(jnp.int32, shape, axis) + first).astype(jnp.uint32)
        for axis, first in enumerate((first_row, first_sample))
    )
    return tuple(threefry2x32_p.bind(jnp.full(shape, key[0]), jnp.full(shape, key[1]), rows, samples))


@partial(jax.jit, static_argnames="shape")
def white_noise(key: Key, first_row: Index, first_sample: Index, shape: tuple[int, int]) -> Complex[Array, "row time"]:
    """Gaussian noise whose real and imaginary parts are independent, each of variance 1."""
    size, direction = (
        ((word >> 8).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-24
        for word in random_words(key, first_row, first_sample, shape)
    )
    radius = jnp.sqrt(-2 * jnp.log(size))
    cosine, sine = cos_sin(TURN_RAD * direction)
    return lax.complex(radius * cosine, radius * sine)


def coloured_noise(
    key: Key, first_sample: Index, shape: tuple[int, int], gain: Float[Array, " frequency"]
) -> Float[Array, "row time"]:
    """White noise of variance 1 through a filter whose `gain` is given at the frequencies of a real FFT.

    The FFT is longer than the window. Windows join as well as the filter dies out within that margin.
    """
    rows, samples = shape
    length = 2 * (len(gain) - 1)
    margin = (length - samples) // 2
    white = white_noise(key, 0, first_sample - margin, (rows, length)).real
    return jnp.fft.irfft(jnp.fft.rfft(white) * gain[None, :])[:, margin : margin + samples]
