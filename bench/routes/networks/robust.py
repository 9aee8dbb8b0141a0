"""`robust-net`: small networks shared by all channels, pooled by attention and joined in time with the loop."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from sagnac.bench.routes.networks import spectra
from sagnac.bench.routes.networks.cnn import Logits, Signals, first_stride
from sagnac.bench.routes.networks.layers import Conv, Dense, pool_over_time

PACE_OCTAVES = 0.2
PITCH_OCTAVES = 0.4

Draws = Float[Array, "segment 3"]
"""Uniform on [0, 1): the start, the pace and the pitch."""


def warp(
    levels: Float[Array, "segment channel step band"], centres: Float[np.ndarray, " band"], draws: Draws
) -> Float[Array, "segment channel step band"]:
    """The same event from another moment on, a little faster or slower, and a little higher or lower.

    Time is turned round. Doing that to the signals instead would put a click at the seam.
    """
    steps, bands = levels.shape[2:]
    start, pace, pitch = draws[:, :1], 2 * draws[:, 1:2] - 1, 2 * draws[:, 2:] - 1
    order = (start * steps + jnp.arange(steps)[None] * 2 ** (PACE_OCTAVES * pace)).astype(int) % steps
    octaves = np.log2(centres).astype(np.float32)
    places = jnp.interp(octaves[None] + PITCH_OCTAVES * pitch, octaves, np.arange(bands, dtype=np.float32))
    shares = jnp.maximum(1 - jnp.abs(places[:, None] - np.arange(bands)[None, :, None]), 0)
    paced = jnp.take_along_axis(levels, order[:, None, :, None], axis=2, mode="clip")
    return (paced.reshape(len(levels), -1, bands) @ shares).reshape(levels.shape)


MEMBERS = 3
LOCAL = 24
HEADS = 3
WIDTH = 48
SURROUNDINGS = 5
"""Channels on each side that show what is ambient at a place."""
RANGE = 100.0
"""A spectrogram reaches at most this far under its peak in power, so that all loud events look alike."""
FEATURES = spectra.BANDS + 2

Spectrograms = Float[Array, "segment channel step feature"]
Sequences = Float[Array, "segment step feature"]


@dataclass(frozen=True)
class Parts:
    """What an ablation can take away."""

    mending: bool = True
    noise_floor: bool = True
    bridging: bool = True
    attention: bool = True
    augmentation: bool = True
    committee: bool = True


def spectrograms(
    x: Signals, stride: int, bridging: bool, noise_floor: bool, draws: Draws | None = None
) -> Spectrograms:
    """Levels over each channel's own noise, which owe nothing to its sign or gain. Bridging adds a second set."""
    coefficients = spectra.transform(x, stride)
    noise = spectra.measure_noise(coefficients, 2 * spectra.REACH + 1 if bridging else 1)
    views = [(coefficients, noise.covariance[..., 0])]
    if bridging:
        views.append(spectra.bridge(coefficients, noise))
    features = []
    for view, variance in views:
        floor = variance[..., None, None] + spectra.TINY if noise_floor else jnp.ones((1, 1, 1, 1))
        ratios = spectra.band_energies(view) / floor
        loudness = 1 + ratios.max(axis=(2, 3), keepdims=True) / RANGE
        levels = jnp.log(ratios / loudness + 0.5) / 2
        if draws is not None:
            levels = warp(levels, spectra.band_centres(stride), draws)
        # The noise's own level is the only sign of an event that is both steady and white.
        steady = jnp.log(loudness) / 4, jnp.log(floor + 1e-3) / 16
        features += [levels, *(jnp.broadcast_to(value, (*levels.shape[:3], 1)) for value in steady)]
    return jnp.concatenate(features, axis=-1)


class ChannelEncoder(nnx.Module):
    """The same two layers for every channel. Each level is judged beside its mean over the segment."""

    def __init__(self, features: int, rng: np.random.Generator) -> None:
        self.now, self.overall = Dense(features, LOCAL, rng), Dense(features, LOCAL, rng, gain=1)
        self.conv = Conv(LOCAL, LOCAL, 4, 2, rng)

    def __call__(self, x: Spectrograms) -> Spectrograms:
        hidden = jax.nn.relu(self.now(x) + self.overall(x.mean(axis=2, keepdims=True)))
        return jax.nn.relu(self.conv(hidden.reshape(-1, *hidden.shape[2:]))).reshape(*x.shape[:2], -1, LOCAL)


class ChannelPooling(nnx.Module):
    """From any number of channels to one sequence, alike in both directions along the fibre."""

    def __init__(self, attention: bool, rng: np.random.Generator) -> None:
        self.mix = Dense(4 * LOCAL, WIDTH, rng)
        self.scores = Dense(2 * WIDTH, HEADS, rng, gain=0.1) if attention else None

    def __call__(self, hidden: Spectrograms) -> Sequences:
        # How far an event reaches tells rain from a spade, and wind from a hand on the fence.
        rings = [(-1, 1), (-2, 2), tuple(range(-SURROUNDINGS, SURROUNDINGS + 1))]
        hidden = jax.nn.relu(self.mix(jnp.concatenate([hidden, *(_mean_at(hidden, ring) for ring in rings)], axis=-1)))
        if self.scores is None:
            return hidden.mean(axis=1)
        segments, channels, steps, _ = hidden.shape
        scores = self.scores(pool_over_time(hidden.reshape(-1, steps, WIDTH))).reshape(segments, channels, HEADS)
        weights = jnp.repeat(jax.nn.softmax(scores, axis=1), WIDTH // HEADS, axis=2)
        return (hidden * weights[:, :, None]).sum(axis=1)


def _mean_at(hidden: Spectrograms, offsets: tuple[int, ...]) -> Spectrograms:
    """For each channel, the mean of those that lie at these offsets from it."""
    channels, reach = hidden.shape[1], max(offsets)
    padded = jnp.pad(hidden, ((0, 0), (reach, reach), (0, 0), (0, 0)))
    shifted = [padded[:, reach + offset : reach + offset + channels] for offset in offsets]
    places = np.add.outer(np.arange(channels), offsets)
    counts = np.maximum(((places >= 0) & (places < channels)).sum(axis=1), 1)
    return sum(shifted[1:], shifted[0]) / counts.astype(np.float32)[None, :, None, None]


class Member(nnx.Module):
    """The sensors meet before time is pooled: what the loop hears out of step with the fibre is far away."""

    def __init__(self, n_classes: int, hybrid: bool, parts: Parts, rng: np.random.Generator) -> None:
        self.fibre = ChannelEncoder((1 + parts.bridging) * FEATURES, rng)
        self.pooling = ChannelPooling(parts.attention, rng)
        self.loop = ChannelEncoder(FEATURES, rng) if hybrid else None
        self.first = Conv(WIDTH + hybrid * LOCAL, WIDTH, 4, 2, rng)
        self.layers = nnx.List(Conv(WIDTH, WIDTH, *shape, rng) for shape in ((4, 2), (5, 1)))
        self.hidden = Dense(4 * WIDTH, WIDTH, rng)
        self.output = Dense(WIDTH, n_classes, rng, gain=0.1)

    def __call__(self, fibre: Spectrograms, *loop: Spectrograms) -> Logits:
        sequence = self.pooling(self.fibre(fibre))
        if self.loop is not None:
            sequence = jnp.concatenate([sequence, self.loop(*loop)[:, 0]], axis=-1)
        blows = rhythm = jax.nn.relu(self.first(sequence))
        for layer in self.layers:
            rhythm = jax.nn.relu(layer(rhythm))
        pooled = jnp.concatenate([pool_over_time(blows), pool_over_time(rhythm)], axis=-1)
        return self.output(jax.nn.relu(self.hidden(pooled)))


class RobustNet(nnx.Module):
    """A committee on one set of spectrograms. With `hybrid`, the last channel is the Sagnac loop."""

    def __init__(self, n_samples: int, n_classes: int, hybrid: bool, parts: Parts, rng: np.random.Generator) -> None:
        self.stride, self.hybrid, self.parts = first_stride(n_samples), hybrid, parts
        self.members = nnx.List(Member(n_classes, hybrid, parts, rng) for _ in range(MEMBERS if parts.committee else 1))
        self.deterministic = True

    def __call__(self, x: Signals, draws: Draws | None = None) -> Float[Array, "segment *member label"]:
        """In training, each member's logits, so that each learns alone. Otherwise the log of their mean probability."""
        view = partial(spectrograms, stride=self.stride, noise_floor=self.parts.noise_floor, draws=draws)
        sensors = [view(x[:, : x.shape[1] - self.hybrid], bridging=self.parts.bridging)]
        if self.hybrid:
            sensors.append(view(x[:, -1:], bridging=False))
        logits = jnp.stack([member(*sensors) for member in self.members], axis=1)
        return jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=1) if self.deterministic else logits
