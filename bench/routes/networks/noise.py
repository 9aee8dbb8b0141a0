"""The hum, rumble and fade noise that augmentation adds. Frequencies are in cycles a sample."""

import math
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

TONES = 4
HUM_CYCLES = (0.002, 0.08)
"""7 to 270 Hz in `paper`."""
HUM_DB = -20.0
DRONE_CYCLES = (0.012, 0.08)
DRONE_CHANCE = 0.5
HARMONICS = 5
RUMBLE_CYCLES = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032)
SWAY_CYCLES = (0.001, 0.0014, 0.002, 0.0028, 0.004)
SWAY_CHANCE = 0.6
SWAY_QUALITY = 6.0

Channels = Float[np.ndarray, "channel time"]


def noise_levels(x: Channels) -> Float[np.ndarray, " channel"]:
    """The deviation of each channel's white noise, from second differences. It needs three samples."""
    return np.sqrt((np.diff(x[:, :512], 2) ** 2).mean(axis=1) / 6)


def hum(rng: np.random.Generator, channels: int, samples: int) -> Channels:
    """Steady tones, mostly well under noise of variance 1, whose strength changes slowly along the fibre."""
    cycles = np.exp(rng.uniform(math.log(HUM_CYCLES[0]), math.log(HUM_CYCLES[1]), (TONES, 1)))
    time = np.arange(samples, dtype=np.float32) + rng.integers(1000, size=(TONES, 1)).astype(np.float32)
    angles = (2 * np.pi * cycles).astype(np.float32) * time
    patterns = np.cos(np.arange(channels)[:, None] * rng.normal(0, 0.4, TONES) + rng.uniform(0, 2 * np.pi, TONES))
    strengths = 10 ** (rng.normal(HUM_DB, 5) / 20 + rng.normal(0, 3 / 20, TONES))
    return (2 * strengths * patterns).astype(np.float32) @ np.sin(angles)


def drone(rng: np.random.Generator, channels: int, samples: int) -> Channels:
    """A machine's tone, up to about as strong as noise of variance 1, with the harmonics that speckle adds to it."""
    cycles = math.exp(rng.uniform(math.log(DRONE_CYCLES[0]), math.log(DRONE_CYCLES[1])))
    orders = np.arange(1, HARMONICS + 1)
    time = np.arange(samples, dtype=np.float32) + np.float32(rng.integers(1000))
    tones = np.sin((2 * np.pi * cycles * orders[:, None]).astype(np.float32) * time)
    strengths = 10 ** rng.uniform(-1, 0.3) * orders ** -rng.uniform(0, 1.5)
    return (strengths * rng.standard_normal((channels, HARMONICS))).astype(np.float32) @ tones


def ambient_strain(rng: np.random.Generator, channels: int, samples: int) -> Channels:
    """A lasting hum and rumble, often with a drone or a slow sway, up to some 20 dB over noise of variance 1."""
    added = hum(rng, channels, samples) * np.float32(10 ** rng.uniform(-0.2, 1.1))
    if rng.random() < DRONE_CHANCE:
        added += drone(rng, channels, samples)
    shapes = [(corner, 0.5) for corner in rng.choice(RUMBLE_CYCLES, 2)]
    if rng.random() < SWAY_CHANCE:
        shapes.append((rng.choice(SWAY_CYCLES), SWAY_QUALITY))
    for corner, quality in shapes:
        bank = _noise_bank(samples, corner, quality)
        sources = bank[rng.integers(len(bank), size=2)] * np.float32(10 ** rng.uniform(0, 0.7) * (0.03 / corner) ** 0.5)
        added += rng.standard_normal((channels, 2), np.float32) @ sources
    swell = np.sin(np.linspace(rng.uniform(0, 10), rng.uniform(0, 10), samples, dtype=np.float32))
    return added * (1 + np.float32(rng.uniform(0, 0.7)) * swell)


def fade_noise(rng: np.random.Generator, channels: int, samples: int, shared_ends: bool) -> Channels:
    """White noise whose power is typically 1 and, as in speckle, far higher in a few places.

    With `shared_ends` its sources lie between the channels, and enter the gauges on each side with opposite signs.
    """
    bank = _noise_bank(samples)
    power = np.log(2) / (rng.exponential(size=(channels + shared_ends, 1)) + 0.01) / (1 + shared_ends)
    noise = bank[rng.integers(len(bank), size=len(power))] * np.sqrt(power, dtype=np.float32)
    return np.diff(noise, axis=0) if shared_ends else noise


@lru_cache(maxsize=32)
def _noise_bank(samples: int, corner_cycles: float = math.inf, quality: float = 0.5) -> Float[np.ndarray, "start time"]:
    """Windows on one long draw through a resonator, since drawing afresh would take longer than a training step."""
    noise = np.random.default_rng(0).standard_normal(samples + 2**18)
    ratio = np.fft.rfftfreq(len(noise)) / corner_cycles
    noise = np.fft.irfft(np.fft.rfft(noise) / np.hypot(1 - ratio**2, ratio / quality))
    return sliding_window_view(noise.astype(np.float32), samples)
