"""Rayleigh backscatter: the coherent sum, over the pulse, of each cell's echo."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Complex, Float

from sagnac.physics.trigonometry import cos_sin

MAX_UNROLLED_CELLS = 16


def backscatter(
    reflectivity: Complex[Array, "polarization cell"],
    phase_rad: Float[Array, "cell time"],
    pulse_cells: int,
    step_cells: int,
) -> Complex[Array, "polarization tap time"]:
    """The sum of reflectivity * exp(i phase) over `pulse_cells` cells, at a tap every `step_cells`.

    The reflectivity holds each cell's static phase, wrapped. `phase_rad` is only the perturbation, accumulated along
    the fibre, because float32 cannot hold the 1e11 rad of the whole round trip.
    """
    block = max(size for size in range(1, MAX_UNROLLED_CELLS + 1) if step_cells % size == 0)
    whole, rest = divmod(pulse_cells, block)
    if (whole, rest, step_cells) == (1, 0, block):
        return _block_sums(reflectivity, phase_rad, block, block)
    # Each block is summed once, however many pulses cover it. Compiled together, XLA would sum it for each again.
    sums, heads = (_block_sums(reflectivity, phase_rad, block, cells) if cells else None for cells in (block, rest))
    return _pulse_sums(sums, heads, whole, step_cells // block, (len(phase_rad) - pulse_cells) // step_cells + 1)


@partial(jax.jit, static_argnames=("block", "cells"))
def _block_sums(
    reflectivity: Complex[Array, "polarization cell"], phase_rad: Float[Array, "cell time"], block: int, cells: int
) -> Complex[Array, "polarization block time"]:
    """The sum over the first `cells` cells of each block."""
    blocks = (len(phase_rad) - cells) // block + 1
    # Unrolled and in real numbers, this becomes one vectorised loop that stores no cell's echo.
    real = imaginary = jnp.zeros(())
    for cell in range(cells):
        rows = slice(cell, cell + (blocks - 1) * block + 1, block)
        cosine, sine = cos_sin(phase_rad[rows][None])
        weight = reflectivity[:, rows][..., None]
        real = real + weight.real * cosine - weight.imag * sine
        imaginary = imaginary + weight.real * sine + weight.imag * cosine
    return lax.complex(real, imaginary)


@partial(jax.jit, static_argnames=("whole", "stride", "taps"))
def _pulse_sums(
    sums: Complex[Array, "polarization block time"],
    heads: Complex[Array, "polarization head time"] | None,
    whole: int,
    stride: int,
    taps: int,
) -> Complex[Array, "polarization tap time"]:
    """A pulse covers `whole` blocks and the head of the next."""
    parts = ([_window_sums(sums, whole)] if whole else []) + ([] if heads is None else [heads[:, whole:]])
    return jnp.sum(jnp.stack([part[:, ::stride][:, :taps] for part in parts]), axis=0)


def _window_sums(
    values: Complex[Array, "polarization block time"], width: int
) -> Complex[Array, "polarization window time"]:
    """Sums of `width` neighbouring blocks, by doubling."""
    if width == 1:
        return values
    halves, half = _window_sums(values, width // 2), width // 2
    sums = halves[:, :-half] + halves[:, half:]
    return sums[:, :-1] + values[:, width - 1 :] if width % 2 else sums
