"""Random changes to a training batch that leave its labels true."""

import math

import numpy as np

from sagnac.bench.routes.interface import Examples, Task
from sagnac.bench.routes.networks.noise import Channels, ambient_strain, fade_noise, hum, noise_levels
from sagnac.bench.routes.networks.settings import AugmentationKind
from sagnac.bench.routes.networks.trainer import Arguments

GAIN_SPREAD_DB = 3.0
DROPOUT = 0.15
GAUGED = ("phase", "strain", "strain_rate")
BACKGROUND_BYTES = 2**26
CALM_SHARE = 0.6
BLEND_CHANCE = 0.4
MIDPOINT_CHANCE = 0.1
LOOP_HUM_DB = 14.0
"""The loop sums the hum of the whole fibre, and may hear up to this much more of it over its noise."""
NOISE_CHANCE = 0.4
AMBIENT_CHANCE = 0.7
LOOP_FAILURE = 0.1
FIBRE_FAILURE = 0.05
CHANNEL_FAILURE = 0.1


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


class RobustAugmentation:
    """What could have happened to the same event: another background, other fades, other gains, and failures."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._quantity = task.quantity if task.inputs.has_otdr else None
        self._backgrounds = np.empty(0)

    def collect_backgrounds(self, train: Examples) -> None:
        """Keep the calmer training background, without the storms and lorries that would drown an event."""
        task = self._task
        if task.background_class is None:
            return
        rows = np.flatnonzero(train.y == task.classes.index(task.background_class))
        count = min(len(rows), max(BACKGROUND_BYTES // (4 * math.prod(train.x.shape[1:])), 1))
        x = train.x[rows[np.linspace(0, len(rows) - 1, count).astype(int)]]
        x = (x - x.mean(axis=2, keepdims=True)).astype(np.float32, copy=False)
        slow_shares = np.array([_slow_share(self._sensors(segment)[0]) for segment in x])
        self._backgrounds = x[slow_shares <= np.quantile(slow_shares, CALM_SHARE)]

    def __call__(self, rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
        changed = aligned_empty(x.shape)
        changed[:] = x
        for segment in changed:
            fibre, loop = self._sensors(segment)
            if len(self._backgrounds):
                self._move(rng, fibre, loop)
            # Where the quantity is unknown, what passes for noise may be signal, and a class may lie in its level.
            if x.shape[2] >= 3 and self._quantity != "unknown":
                self._disturb(rng, fibre, loop)
            if self._quantity == "intensity":
                fibre *= random_gains(rng, (len(fibre), 1)) * random_gains(rng, (1, 1))
            _fail(rng, fibre, loop)
        return changed

    def _sensors(self, segment: np.ndarray) -> list[np.ndarray]:
        return np.split(segment, [len(segment) - self._task.inputs.has_both])

    def _move(self, rng: np.random.Generator, fibre: Channels, loop: Channels) -> None:
        """Take some of the power from another place and day, so that no recording is known by its noise."""
        other_fibre, other_loop = self._sensors(self._backgrounds[rng.integers(len(self._backgrounds))])
        kept = 1.0
        if rng.random() < BLEND_CHANCE:
            # In intensity an event's own gain is arbitrary, so it may come far down.
            kept = 10 ** rng.uniform(-1.5, 0) if self._quantity == "intensity" else 1 - rng.uniform(0, 0.5)
            _blend(fibre, other_fibre[:: 1 if rng.random() < 0.5 else -1], kept)
        if rng.random() < MIDPOINT_CHANCE:
            # The loop is all but deaf near its midpoint, however loud the event is on the φ-OTDR.
            kept *= 10 ** rng.uniform(-4, 0)
        _blend(loop, other_loop, kept)

    def _disturb(self, rng: np.random.Generator, fibre: Channels, loop: Channels) -> None:
        _add_hum(rng, fibre, loop)
        if rng.random() < NOISE_CHANCE:
            _add_noise(rng, fibre, shared_ends=self._quantity in GAUGED)
        if len(loop) and rng.random() < NOISE_CHANCE:
            # With position the loop's gain changes while its noise stays.
            loop /= _add_noise(rng, loop, shared_ends=False)
        if self._quantity == "intensity" and len(self._backgrounds) and rng.random() < AMBIENT_CHANCE:
            _add_ambient_strain(rng, fibre)


class Augmentation:
    """The `training.augmentation` of a task, or else the network's `default`, as a training hook.

    A network that `warps` its own spectrograms gets the draws for that in place of a shift in time. With `offsets`,
    each channel is changed about its mean, since a gain on a detector's offset would dwarf any signal.
    """

    def __init__(self, task: Task, default: AugmentationKind, warps: bool = False, offsets: bool = False) -> None:
        self._kind, self._warps, self._offsets = task.training.augmentation or default, warps, offsets
        self._robust = RobustAugmentation(task)

    def fit(self, train: Examples) -> None:
        if self._kind == "robust":
            self._robust.collect_backgrounds(train)

    def __call__(self, rng: np.random.Generator, x: np.ndarray) -> Arguments:
        if self._kind == "none":
            return (x,)
        if not self._offsets:
            return self._change(rng, x)
        means = x.mean(axis=2, keepdims=True, dtype=np.result_type(x.dtype, np.float32))
        return (self._change(rng, x - means)[0] + means,)

    def _change(self, rng: np.random.Generator, x: np.ndarray) -> Arguments:
        if self._kind == "basic":
            return jostle(rng, x)
        changed = self._robust(rng, x)
        return (changed, rng.random((len(x), 3), np.float32)) if self._warps else shift_in_time(rng, changed)


def _slow_share(x: Channels) -> float:
    """The largest share of any channel's variance that is slow."""
    slow = np.add.reduceat(x, np.arange(0, x.shape[1], 16), axis=1).var(axis=1)
    return float(np.divide(slow, x.var(axis=1), out=np.zeros_like(slow), where=slow > 0).max())


def _blend(own: Channels, other: Channels, kept: float) -> None:
    own *= math.sqrt(kept)
    own += math.sqrt(1 - kept) * other


def _add_hum(rng: np.random.Generator, fibre: Channels, loop: Channels) -> None:
    """The same tones in both sensors, or a tone that both hear would pass for an event."""
    tones = hum(rng, len(fibre) + len(loop), fibre.shape[1])
    fibre += np.sort(noise_levels(fibre))[len(fibre) // 4] * tones[: len(fibre)]
    loop += noise_levels(loop)[:, None] * tones[len(fibre) :] * np.float32(10 ** rng.uniform(0, LOOP_HUM_DB / 20))


def _add_noise(rng: np.random.Generator, x: Channels, shared_ends: bool) -> float:
    """Gives the typical factor by which the noise grew."""
    share = rng.random()
    x += np.float32(np.sort(noise_levels(x))[len(x) // 2] * share) * fade_noise(rng, len(x), x.shape[1], shared_ends)
    return math.hypot(1, share)


def _add_ambient_strain(rng: np.random.Generator, fibre: Channels) -> None:
    """Where speckle happens to be steep, intensity shows the ordinary ambient strain far over the noise."""
    start = rng.integers(len(fibre))
    stretch = fibre[max(start - rng.integers(4), 0) : start + 1 + rng.integers(4)]
    stretch += noise_levels(stretch)[:, None] * ambient_strain(rng, *stretch.shape)


def _fail(rng: np.random.Generator, fibre: Channels, loop: Channels) -> None:
    """Silence the loop, the whole φ-OTDR beside a working loop, or a few of its channels."""
    draw = rng.random()
    if draw < LOOP_FAILURE:
        loop[:] = 0
    elif draw < LOOP_FAILURE + FIBRE_FAILURE and loop.any():
        fibre[:] = 0
    elif draw > 1 - CHANNEL_FAILURE:
        fibre[rng.permutation(len(fibre))[: rng.integers(len(fibre) // 2 + 1)]] = 0
