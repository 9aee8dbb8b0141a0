"""Many independent pieces of fibre at once, and a float64 reference that shares no code with the simulator."""

import jax.numpy as jnp
import numpy as np

from sagnac.physics import polarization
from sagnac.physics.backscatter import backscatter

C_M_S, INDEX, WAVELENGTH_M = 299_792_458.0, 1.4682, 1550e-9


def gaussian(seed, *shape):
    """Complex, of mean power 1."""
    return (np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)).astype(np.complex64)


def random_states(seed, count):
    draws = gaussian(seed, count, 2)
    return draws / np.linalg.norm(draws, axis=-1, keepdims=True)


def returned_states(seed, count):
    """Independent round trips."""
    return np.asarray(polarization.round_trip(jnp.asarray(random_states(seed, count))))


def stokes(states):
    x, y = np.moveaxis(np.asarray(states), -1, 0)
    return np.stack([abs(x) ** 2 - abs(y) ** 2, 2 * (x.conj() * y).real, 2 * (x.conj() * y).imag], axis=-1)


def echoes(states, phase_rad=None, pulse_cells=10, seed=0):
    """(polarization, tap, time) fields of mean power 1, from adjoining pulses over cells in these `states`."""
    cells = len(states)
    phase_rad = np.zeros((cells, 1), np.float32) if phase_rad is None else np.asarray(phase_rad, np.float32)
    weights = np.asarray(states).T * gaussian(seed, cells) / np.sqrt(pulse_cells)
    return np.asarray(backscatter(jnp.asarray(weights), jnp.asarray(phase_rad), pulse_cells, pulse_cells))


def cell_fields(trials, taps, phase_rad, pulse_cells=10):
    """(trial, tap, time) fields in one polarization, each trial under the same (cell, time) phases."""
    states = np.ones((trials * taps * pulse_cells, 1))
    return echoes(states, np.tile(phase_rad, (trials, 1)), pulse_cells)[0].reshape(trials, taps, -1)


def scatterer_fields(trials, taps, elongations, shifts_hz=(0.0,), pulse_m=10.0, in_pulse=300, start_m=9000.0):
    """The same from point scatterers, each with its whole round-trip phase, for each elongation and laser shift.

    An elongation is a function of the distance from `start_m`.
    """
    rng = np.random.default_rng(1)
    along_m = pulse_m * (np.arange(taps)[:, None] + rng.uniform(size=(trials, taps, in_pulse)))
    fields = []
    for elongation in elongations:
        for shift_hz in shifts_hz:
            path_m = 2 * INDEX * (start_m + along_m + 0.78 * elongation(along_m))
            fields.append(np.exp(2j * np.pi * (C_M_S / WAVELENGTH_M + shift_hz) * path_m / C_M_S).sum(axis=-1))
    return np.stack(fields, axis=-1) / np.sqrt(in_pulse)


def gauge_change(fields):
    """How the phase between adjoining taps changes from the first time to the last."""
    gauges = fields[:, 1:] * fields[:, :-1].conj()
    return np.angle(gauges[..., -1] * gauges[..., 0].conj())


def contrast(intensity):
    return intensity.std() / intensity.mean()
