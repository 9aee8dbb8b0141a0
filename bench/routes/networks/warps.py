"""Changes of pace and pitch, which `robust-net` makes to its spectrograms in training."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

PACE_OCTAVES = 0.2
PITCH_OCTAVES = 0.4

Draws = Float[Array, "segment 3"]
"""Uniform on [0, 1): the start, the pace and the pitch."""


def warp(
    levels: Float[Array, "segment channel step band"], centres: Float[np.ndarray, " band"], draws: Draws
) -> Float[Array, "segment channel step band"]:
    """The same event from another moment on, a little faster or slower, and a little higher or lower.

    Time is turned round. Doing that to the signals instead would put a click at the seam.
    """
    steps, bands = levels.shape[2:]
    start, pace, pitch = draws[:, :1], 2 * draws[:, 1:2] - 1, 2 * draws[:, 2:] - 1
    order = (start * steps + jnp.arange(steps)[None] * 2 ** (PACE_OCTAVES * pace)).astype(int) % steps
    octaves = np.log2(centres).astype(np.float32)
    places = jnp.interp(octaves[None] + PITCH_OCTAVES * pitch, octaves, np.arange(bands, dtype=np.float32))
    shares = jnp.maximum(1 - jnp.abs(places[:, None] - np.arange(bands)[None, :, None]), 0)
    paced = jnp.take_along_axis(levels, order[:, None, :, None], axis=2, mode="clip")
    return (paced.reshape(len(levels), -1, bands) @ shares).reshape(levels.shape)
