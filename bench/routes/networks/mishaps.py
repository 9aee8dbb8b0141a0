"""The augmentation of `robust-net`, which follows from how the two sensors work and fail."""

import math
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from sagnac.bench.routes.interface import Examples, Task
from sagnac.bench.routes.networks.augment import aligned_empty, random_gains
from sagnac.bench.routes.networks.trainer import Arguments

GAUGED = ("phase", "strain", "strain_rate")
TONES = 4
HUM_CYCLES = (0.002, 0.08)
"""Cycles a conditioned sample: 7 to 270 Hz in `paper`."""
HUM_DB = -24.0
BACKGROUND_BYTES = 2**26
CALM_SHARE = 0.6
BLEND_CHANCE = 0.4
NOISE_CHANCE = 0.4
STIR_CHANCE = 0.7
RUMBLE_CYCLES = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032)
LOOP_FAILURE = 0.1
FIBRE_FAILURE = 0.05
CHANNEL_FAILURE = 0.1


class Mishaps:
    """What could have happened to the same event: another background, other fades, other gains, and failures."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._backgrounds = np.empty(0)

    def collect_backgrounds(self, train: Examples) -> None:
        """Keep the calmer training background, without the storms and lorries that would drown an event."""
        task = self._task
        if task.background_class is None:
            return
        rows = np.flatnonzero(train.y == task.classes.index(task.background_class))
        count = min(len(rows), max(BACKGROUND_BYTES // (4 * math.prod(train.x.shape[1:])), 1))
        x = train.x[rows[np.linspace(0, len(rows) - 1, count).astype(int)]]
        unrest = np.array([_unrest(self._sensors(segment)[0]) for segment in x])
        self._backgrounds = x[unrest <= np.quantile(unrest, CALM_SHARE)]

    def __call__(self, rng: np.random.Generator, x: np.ndarray) -> Arguments:
        """The changed batch, and the shifts in time that the network applies to its spectrograms."""
        changed = aligned_empty(x.shape)
        changed[:] = x
        quantity = None if self._task.inputs == "sagnac" else self._task.quantity
        for segment in changed:
            fibre, loop = self._sensors(segment)
            if len(self._backgrounds) and rng.random() < BLEND_CHANCE:
                # In intensity an event's own gain is arbitrary, so it may come far down.
                kept = 10 ** rng.uniform(-1.5, 0) if quantity == "intensity" else 1 - rng.uniform(0, 0.5)
                self._blend(rng, fibre, loop, kept)
            disturb(rng, fibre, shared_ends=quantity in GAUGED)
            if len(loop):
                # The loop's gain falls towards its midpoint while its noise stays.
                loop /= disturb(rng, loop, shared_ends=False)
            if quantity == "intensity":
                if len(self._backgrounds) and rng.random() < STIR_CHANCE:
                    stir(rng, fibre)
                fibre *= random_gains(rng, (len(fibre), 1))
            _fail(rng, fibre, loop)
        return changed, rng.random(len(x), np.float32)

    def _sensors(self, segment: np.ndarray) -> list[np.ndarray]:
        return np.split(segment, [len(segment) - (self._task.inputs == "hybrid")])

    def _blend(self, rng: np.random.Generator, fibre: np.ndarray, loop: np.ndarray, kept: float) -> None:
        """Take all but `kept` of the power from another place and day, so that no recording is known by its noise."""
        other_fibre, other_loop = self._sensors(self._backgrounds[rng.integers(len(self._backgrounds))])
        for own, other in ((fibre, other_fibre[:: 1 if rng.random() < 0.5 else -1]), (loop, other_loop)):
            own *= math.sqrt(kept)
            own += math.sqrt(1 - kept) * other


def _unrest(x: Float[np.ndarray, "channel time"]) -> float:
    """The largest share of any channel's variance that is slow."""
    slow = np.add.reduceat(x, np.arange(0, x.shape[1], 16), axis=1).var(axis=1)
    return float(np.divide(slow, x.var(axis=1), out=np.zeros_like(slow), where=slow > 0).max())


def disturb(rng: np.random.Generator, x: Float[np.ndarray, "channel time"], shared_ends: bool) -> float:
    """Add another day's hum and perhaps more noise, in place. Gives the typical factor by which the noise grew."""
    if x.shape[1] < 3:
        return 1.0
    levels = np.sort(_noise_levels(x))
    x += levels[len(x) // 4] * hum(rng, *x.shape)
    if rng.random() > NOISE_CHANCE:
        return 1.0
    share = rng.random()
    x += np.float32(levels[len(x) // 2] * share) * fade_noise(rng, len(x), x.shape[1], shared_ends)
    return float(np.hypot(1, share))


def stir(rng: np.random.Generator, x: Float[np.ndarray, "channel time"]) -> None:
    """Add, in place, a lasting rumble and hum to a short stretch.

    Where speckle happens to be steep, intensity shows the ordinary ambient strain tens of decibels over the noise.
    """
    channels, samples = x.shape
    if samples < 3:
        return
    start = rng.integers(channels)
    stretch = x[max(start - rng.integers(4), 0) : start + 1 + rng.integers(4)]
    added = hum(rng, len(stretch), samples) * np.float32(10 ** rng.uniform(0, 1.3))
    for corner in rng.choice(RUMBLE_CYCLES, 2):
        bank = _noise_bank(samples, corner)
        sources = bank[rng.integers(len(bank), size=2)] * np.float32(10 ** rng.uniform(0, 0.7) * (0.03 / corner) ** 0.5)
        added += rng.standard_normal((len(stretch), 2), np.float32) @ sources
    added *= 1 + np.float32(rng.uniform(0, 0.7)) * np.sin(
        np.linspace(rng.uniform(0, 10), rng.uniform(0, 10), samples, dtype=np.float32)
    )
    stretch += _noise_levels(stretch)[:, None] * added


def _noise_levels(x: Float[np.ndarray, "channel time"]) -> Float[np.ndarray, " channel"]:
    return np.sqrt((np.diff(x[:, :512], 2) ** 2).mean(axis=1) / 6)


def hum(rng: np.random.Generator, channels: int, samples: int) -> Float[np.ndarray, "channel time"]:
    """Steady tones, mostly well under noise of variance 1, whose strength changes slowly along the fibre."""
    cycles = np.exp(rng.uniform(math.log(HUM_CYCLES[0]), math.log(HUM_CYCLES[1]), (TONES, 1)))
    time = np.arange(samples, dtype=np.float32) + rng.integers(1000, size=(TONES, 1)).astype(np.float32)
    angles = (2 * np.pi * cycles).astype(np.float32) * time
    patterns = np.cos(np.arange(channels)[:, None] * rng.normal(0, 0.4, TONES) + rng.uniform(0, 2 * np.pi, TONES))
    strengths = 10 ** (rng.normal(HUM_DB, 5) / 20 + rng.normal(0, 3 / 20, TONES))
    return (2 * strengths * patterns).astype(np.float32) @ np.sin(angles)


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


@lru_cache(maxsize=16)
def _noise_bank(samples: int, corner_cycles: float | None = None) -> Float[np.ndarray, "start time"]:
    """Windows on one long draw, white or low-passed, since drawing afresh would take longer than a training step."""
    noise = np.random.default_rng(0).standard_normal(samples + 2**18)
    if corner_cycles is not None:
        noise = np.fft.irfft(np.fft.rfft(noise) / (1 + (np.fft.rfftfreq(len(noise)) / corner_cycles) ** 2))
    return sliding_window_view(noise.astype(np.float32), samples)


def _fail(rng: np.random.Generator, fibre: np.ndarray, loop: np.ndarray) -> None:
    """Silence the loop, the whole φ-OTDR beside a working loop, or a few of its channels."""
    draw = rng.random()
    if draw < LOOP_FAILURE:
        loop[:] = 0
    elif draw < LOOP_FAILURE + FIBRE_FAILURE and loop.any():
        fibre[:] = 0
    elif draw > 1 - CHANNEL_FAILURE:
        fibre[rng.permutation(len(fibre))[: rng.integers(len(fibre) // 2 + 1)]] = 0
