"""Random changes to a training batch that leave its labels true."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from sagnac.bench.routes.interface import Task
from sagnac.bench.routes.networks.trainer import Arguments

GAUGED = ("phase", "strain", "strain_rate")
DROPOUT = 0.15
TONES = 4
HUM_CYCLES = (0.002, 0.08)
"""Cycles a conditioned sample: 7 to 270 Hz in `paper`."""
HUM_DB = -24.0
NOISE_CHANCE = 0.5
NOISE_SHARE = 1.0
GAIN_SPREAD_DB = 3.0
LOOP_FAILURE = 0.1
FIBRE_FAILURE = 0.05
CHANNEL_FAILURE = 0.1


def shift_in_time(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    """A circular shift: where a segment was cut from its recording says nothing about its class."""
    return (np.roll(x, rng.integers(x.shape[2]), axis=2),)


def jostle(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    """The usual defences of a network on many channels: a shift in time, other gains, and channel dropout."""
    shape, cut = (*x.shape[:2], 1), int(rng.integers(x.shape[2]))
    gains = _gains(rng, shape) * (rng.random(shape) > DROPOUT)
    jostled = _aligned_empty(x.shape)
    np.multiply(x[..., cut:], gains, out=jostled[..., : x.shape[2] - cut])
    np.multiply(x[..., :cut], gains, out=jostled[..., x.shape[2] - cut :])
    return (jostled,)


def _aligned_empty(shape: tuple[int, ...]) -> np.ndarray:
    """JAX reads an array in place if it starts at a multiple of 64 bytes, and copies any other."""
    size = math.prod(shape)
    memory = np.empty(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _gains(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return 10 ** rng.normal(0, GAIN_SPREAD_DB / 20, shape).astype(np.float32)


@dataclass(frozen=True)
class Mishaps:
    """What could have happened to the same event: other noise, other fades, other gains, and failures."""

    task: Task

    def __call__(self, rng: np.random.Generator, x: np.ndarray) -> Arguments:
        x = x.copy()
        hybrid = self.task.inputs == "hybrid"
        quantity = None if self.task.inputs == "sagnac" else self.task.quantity
        for segment in x:
            fibre, loop = (segment[:-1], segment[-1:]) if hybrid else (segment, segment[:0])
            disturb(rng, fibre, shared_ends=quantity in GAUGED)
            if hybrid:
                # The loop's gain falls towards its midpoint while its noise stays.
                loop /= disturb(rng, loop, shared_ends=False)
            if quantity == "intensity":
                fibre *= _gains(rng, (len(fibre), 1))
            _fail(rng, fibre, loop)
        return x, rng.random(len(x), np.float32)


def disturb(rng: np.random.Generator, x: Float[np.ndarray, "channel time"], shared_ends: bool) -> float:
    """Add another day's hum and perhaps more noise, in place. Gives the typical factor by which the noise grew."""
    if x.shape[1] < 3:
        return 1.0
    levels = np.sort(np.sqrt((np.diff(x[:, :512], 2) ** 2).mean(axis=1) / 6))
    x += levels[len(x) // 4] * hum(rng, *x.shape)
    if rng.random() > NOISE_CHANCE:
        return 1.0
    share = rng.uniform(0, NOISE_SHARE)
    x += np.float32(levels[len(x) // 2] * share) * fade_noise(rng, len(x), x.shape[1], shared_ends)
    return float(np.hypot(1, share))


def hum(rng: np.random.Generator, channels: int, samples: int) -> Float[np.ndarray, "channel time"]:
    """Steady tones, mostly well under noise of variance 1, whose strength changes slowly along the fibre."""
    cycles = np.exp(rng.uniform(math.log(HUM_CYCLES[0]), math.log(HUM_CYCLES[1]), (TONES, 1)))
    angles = (2 * np.pi * (cycles * np.arange(samples) + rng.random((TONES, 1)))).astype(np.float32)
    patterns = np.cos(np.arange(channels)[:, None] * rng.normal(0, 0.4, TONES) + rng.uniform(0, 2 * np.pi, TONES))
    strengths = 10 ** (rng.normal(HUM_DB, 5) / 20 + rng.normal(0, 3 / 20, TONES))
    return np.einsum("ck,kt->ct", (2 * strengths * patterns).astype(np.float32), np.sin(angles))


def fade_noise(
    rng: np.random.Generator, channels: int, samples: int, shared_ends: bool
) -> Float[np.ndarray, "channel time"]:
    """White noise whose power is typically 1 and, as in speckle, far higher in a few places.

    With `shared_ends` its sources lie between the channels, and enter the gauges on each side with opposite signs.
    """
    bank = _noise_bank(samples)
    power = np.log(2) / (rng.exponential(size=(channels + shared_ends, 1)) + 0.01) / (1 + shared_ends)
    noise = bank[rng.integers(len(bank), size=len(power))] * np.sqrt(power, dtype=np.float32)
    return np.diff(noise, axis=0) if shared_ends else noise


@lru_cache(maxsize=2)
def _noise_bank(samples: int) -> Float[np.ndarray, "start time"]:
    """Windows on one long draw, since drawing afresh would take longer than a training step."""
    return sliding_window_view(np.random.default_rng(0).standard_normal(samples + 2**18, np.float32), samples)


def _fail(rng: np.random.Generator, fibre: np.ndarray, loop: np.ndarray) -> None:
    """Silence the loop, the whole φ-OTDR beside a working loop, or a few of its channels."""
    draw = rng.random()
    if draw < LOOP_FAILURE:
        loop[:] = 0
    elif draw < LOOP_FAILURE + FIBRE_FAILURE and loop.any():
        fibre[:] = 0
    elif draw > 1 - CHANNEL_FAILURE:
        fibre[rng.permutation(len(fibre))[: rng.integers(len(fibre) // 2 + 1)]] = 0
