"""Random changes to a training batch that leave its labels true."""

import math

import numpy as np

from sagnac.bench.routes.networks.trainer import Arguments

GAIN_SPREAD_DB = 3.0
DROPOUT = 0.15


def shift_in_time(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    """A circular shift: where a segment was cut from its recording says nothing about its class."""
    return (np.roll(x, rng.integers(x.shape[2]), axis=2),)


def jostle(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    """The usual defences of a network on many channels: a shift in time, other gains, and channel dropout."""
    shape, cut = (*x.shape[:2], 1), int(rng.integers(x.shape[2]))
    gains = random_gains(rng, shape) * (rng.random(shape) > DROPOUT)
    jostled = aligned_empty(x.shape)
    np.multiply(x[..., cut:], gains, out=jostled[..., : x.shape[2] - cut])
    np.multiply(x[..., :cut], gains, out=jostled[..., x.shape[2] - cut :])
    return (jostled,)


def aligned_empty(shape: tuple[int, ...]) -> np.ndarray:
    """JAX reads an array in place if it starts at a multiple of 64 bytes, and copies any other."""
    size = math.prod(shape)
    memory = np.empty(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def random_gains(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return 10 ** rng.normal(0, GAIN_SPREAD_DB / 20, shape).astype(np.float32)
