"""The coherent sum over the pulse, beside NumPy in complex64 on every core."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax.numpy as jnp
import numpy as np
from scipy.signal import fftconvolve

from sagnac.physics.backscatter import backscatter
from tests.perf.harness import compare

CORES = os.cpu_count() or 1


def inputs(channels, samples, pulse_cells=10, step_cells=10):
    """Two polarizations, and a tap at each end of each gauge."""
    rng, cells = np.random.default_rng(0), channels * step_cells + pulse_cells
    reflectivity = (rng.normal(size=(2, cells, 2)) @ [1, 1j]).astype(np.complex64)
    return reflectivity, rng.standard_normal((cells, samples), np.float32), pulse_cells, step_cells


def echoes(reflectivity, phase_rad):
    carrier = np.empty(phase_rad.shape, np.complex64)  # several times quicker than np.exp(1j * phase)
    carrier.real, carrier.imag = np.cos(phase_rad), np.sin(phase_rad)
    return reflectivity[..., None] * carrier


def convolved(reflectivity, phase_rad, pulse_cells, step_cells):
    pulse = np.ones((1, pulse_cells, 1), np.float32)
    return fftconvolve(echoes(reflectivity, phase_rad), pulse, "valid", axes=1)[:, ::step_cells]


def summed(reflectivity, phase_rad, pulse_cells, step_cells):
    """The most that NumPy can do, by using that pulses adjoin and need no convolution."""
    return echoes(reflectivity, phase_rad).reshape(2, -1, pulse_cells, phase_rad.shape[1]).sum(axis=2)


def on_every_core(kernel, reflectivity, phase_rad, *pulse):
    """In pieces of time that fit the cache."""
    pieces = np.array_split(phase_rad, max(CORES, phase_rad.size // 100_000), axis=1)
    with ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(list(pool.map(lambda piece: kernel(reflectivity, piece, *pulse), pieces)), axis=-1)


def ours(*arguments):
    return np.asarray(backscatter(*arguments))


def comparisons():
    for size, arguments, kernel, baseline, target in [
        ("12 x 10,000", inputs(12, 10_000), convolved, "NumPy and fftconvolve", 10),
        ("200 x 4,000, 400 ns pulse", inputs(200, 4000, 41), convolved, "NumPy and fftconvolve", 10),
        ("12 x 10,000", inputs(12, 10_000), summed, "NumPy, reshape and sum", 2),
    ]:
        yield compare(
            "backscatter kernel",
            size,
            partial(ours, *map(jnp.asarray, arguments[:2]), *arguments[2:]),
            partial(on_every_core, kernel, *arguments),
            baseline=baseline,
            target=target,
            check=partial(np.testing.assert_allclose, atol=2e-4),
            repeats=9,
        )
