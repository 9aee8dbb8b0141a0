"""The coherent sum over the pulse, beside NumPy in complex64 on every core."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sagnac.physics.backscatter import backscatter
from tests.perf.harness import compare

CORES = os.cpu_count() or 1


def inputs(channels, samples, pulse_cells=10, step_cells=10):
    """Two polarizations, and a tap at each end of each gauge."""
    rng, cells = np.random.default_rng(0), channels * step_cells + pulse_cells
    reflectivity = (rng.normal(size=(2, cells, 2)) @ [1, 1j]).astype(np.complex64)
    return reflectivity, rng.standard_normal((cells, samples), np.float32), pulse_cells, step_cells


def in_numpy(reflectivity, phase_rad, pulse_cells, step_cells):
    """A small matrix product for each tap, on views: no echo is stored, and no sum is made that is not kept."""
    carrier = np.empty(phase_rad.shape, np.complex64)  # several times quicker than np.exp(1j * phase)
    carrier.real, carrier.imag = np.cos(phase_rad), np.sin(phase_rad)
    weights, carriers = (sliding_window_view(x, pulse_cells, axis=0)[::step_cells] for x in (reflectivity.T, carrier))
    return (np.ascontiguousarray(weights) @ carriers.swapaxes(1, 2)).swapaxes(0, 1)


def on_every_core(reflectivity, phase_rad, *pulse):
    """In pieces of time that fit the cache."""
    pieces = np.array_split(phase_rad, max(CORES, phase_rad.size // 100_000), axis=1)
    with ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(list(pool.map(lambda piece: in_numpy(reflectivity, piece, *pulse), pieces)), axis=-1)


def ours(*arguments):
    return np.asarray(backscatter(*arguments))


def comparisons():
    for size, arguments in [
        ("12 x 10,000", inputs(12, 10_000)),
        ("200 x 4,000, 400 ns pulse", inputs(200, 4000, 41)),
    ]:
        yield compare(
            "backscatter kernel",
            size,
            partial(ours, *map(jnp.asarray, arguments[:2]), *arguments[2:]),
            partial(on_every_core, *arguments),
            baseline="NumPy, a matrix product a tap",
            target=2,
            check=partial(np.testing.assert_allclose, atol=2e-4),
            repeats=9,
        )
