"""Rayleigh backscatter: the coherent sum, over the pulse, of each cell's echo."""

from abc import ABC, abstractmethod

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Complex, Float

from sagnac.physics.kernels import kernel, unfused
from sagnac.physics.trigonometry import cos_sin

MAX_UNROLLED_CELLS = 16


class Phases(ABC):
    """A pytree that stands for a (cell, time) array, and works out the rows that are asked of it, a block apart."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def __getitem__(self, rows: slice) -> Array: ...


def block_cells(step_cells: int) -> int:
    """How many cells are summed at a time, for taps this far apart."""
    return max(size for size in range(1, MAX_UNROLLED_CELLS + 1) if step_cells % size == 0)


@kernel("pulse_cells", "step_cells")
def backscatter(
    reflectivity: Complex[Array, "branch cell"],
    phase_rad: Float[Array, "cell time"] | Phases,
    pulse_cells: int,
    step_cells: int,
    change: Complex[Array, "branch cell"] | None = None,
) -> Complex[Array, "branch tap time"]:
    """The sum of reflectivity * exp(i phase) over `pulse_cells` cells, at a tap every `step_cells`.

    The reflectivity holds each cell's static phase, wrapped. `phase_rad` is only the perturbation, accumulated along
    the fibre, because float32 cannot hold the 1e11 rad of the whole round trip. The reflectivity may grow
    evenly by `change` from the first sample to the last.
    """
    block = block_cells(step_cells)
    whole, rest = divmod(pulse_cells, block)
    if (whole, rest, step_cells) == (1, 0, block):
        return _block_sums(reflectivity, change, phase_rad, block, block)
    # Each block is summed once, however many pulses cover it.
    sums = unfused(_block_sums, reflectivity, change, phase_rad, block, block)
    heads = unfused(_block_sums, reflectivity, change, phase_rad, block, rest) if rest else None
    return _pulse_sums(sums, heads, whole, step_cells // block, (phase_rad.shape[0] - pulse_cells) // step_cells + 1)


def _block_sums(
    reflectivity: Complex[Array, "branch cell"],
    change: Complex[Array, "branch cell"] | None,
    phase_rad: Float[Array, "cell time"] | Phases,
    block: int,
    cells: int,
) -> Complex[Array, "branch block time"]:
    """The sum over the first `cells` cells of each block."""
    blocks = (phase_rad.shape[0] - cells) // block + 1
    share = jnp.arange(phase_rad.shape[1])[None, None, :] / max(phase_rad.shape[1] - 1, 1)
    # Unrolled and in real numbers, this becomes one vectorised loop that stores no cell's echo.
    real = imaginary = jnp.zeros(())
    for cell in range(cells):
        rows = slice(cell, cell + (blocks - 1) * block + 1, block)
        cosine, sine = cos_sin(phase_rad[rows][None])
        weight = reflectivity[:, rows, None]
        along, across = weight.real, weight.imag
        if change is not None:
            along, across = along + share * change[:, rows, None].real, across + share * change[:, rows, None].imag
        real = real + along * cosine - across * sine
        imaginary = imaginary + along * sine + across * cosine
    return lax.complex(real, imaginary)


def _pulse_sums(
    sums: Complex[Array, "branch block time"],
    heads: Complex[Array, "branch head time"] | None,
    whole: int,
    stride: int,
    taps: int,
) -> Complex[Array, "branch tap time"]:
    """A pulse covers `whole` blocks and the head of the next."""
    parts = ([_window_sums(sums, whole)] if whole else []) + ([] if heads is None else [heads[:, whole:]])
    return jnp.sum(jnp.stack([part[:, ::stride][:, :taps] for part in parts]), axis=0)


def _window_sums(values: Complex[Array, "branch block time"], width: int) -> Complex[Array, "branch window time"]:
    """Sums of `width` neighbouring blocks, by doubling."""
    if width == 1:
        return values
    halves, half = _window_sums(values, width // 2), width // 2
    sums = halves[:, :-half] + halves[:, half:]
    return sums[:, :-1] + values[:, width - 1 :] if width % 2 else sums
