"""`robust-net`: small networks shared by all channels, pooled by attention and joined in time with the loop."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from sagnac.bench.routes.networks import spectra
from sagnac.bench.routes.networks.cnn import Classifier, Logits, Signals, first_stride
from sagnac.bench.routes.networks.layers import Conv, Dense, pool_over_time
from sagnac.bench.routes.networks.probe import Probe, Summaries, summarise, summary_size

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
    committee: bool = True


def spectrograms(views: list[spectra.View], stride: int, noise_floor: bool, draws: Draws | None) -> Spectrograms:
    """Levels over each channel's own noise, which owe nothing to its sign or gain: a set for each view."""
    features = []
    for energies, noise in views:
        floor = noise if noise_floor else jnp.ones((1, 1, 1, 1))
        ratios = energies / floor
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


class SequenceClassifier(Classifier):
    def __init__(self, features: int, n_classes: int, rng: np.random.Generator) -> None:
        self.first = Conv(features, WIDTH, 4, 2, rng)
        self.layers = nnx.List(Conv(WIDTH, WIDTH, *shape, rng) for shape in ((4, 2), (5, 1)))
        super().__init__(4 * WIDTH, WIDTH, n_classes, rng)

    def __call__(self, sequence: Sequences) -> Logits:
        blows = rhythm = jax.nn.relu(self.first(sequence))
        for layer in self.layers:
            rhythm = jax.nn.relu(layer(rhythm))
        return super().__call__(jnp.concatenate([pool_over_time(blows), pool_over_time(rhythm)], axis=-1))


class Member(SequenceClassifier):
    """The sensors meet before time is pooled: what the loop hears out of step with the fibre is far away."""

    def __init__(self, n_classes: int, hybrid: bool, parts: Parts, rng: np.random.Generator) -> None:
        self.fibre = ChannelEncoder((1 + parts.bridging) * FEATURES, rng)
        self.pooling = ChannelPooling(parts.attention, rng)
        self.loop = ChannelEncoder(FEATURES, rng) if hybrid else None
        super().__init__(WIDTH + hybrid * LOCAL, n_classes, rng)
        self.alone = nnx.List(SequenceClassifier(width, n_classes, rng) for width in (WIDTH, LOCAL) if hybrid)

    def opinions(self, fibre: Spectrograms, *loop: Spectrograms) -> Float[Array, "segment opinion label"]:
        """From all its sensors and then, if there are two, from each alone."""
        sequences = [self.pooling(self.fibre(fibre))]
        if self.loop is not None:
            sequences.append(self.loop(*loop)[:, 0])
        alone = [classifier(sequence) for classifier, sequence in zip(self.alone, sequences, strict=False)]
        return jnp.stack([self(jnp.concatenate(sequences, axis=-1)), *alone], axis=1)


@dataclass(frozen=True)
class Front:
    """All that comes before the weights. With `hybrid`, the last channel is the Sagnac loop."""

    stride: int
    hybrid: bool
    parts: Parts

    def __call__(self, x: Signals, draws: Draws | None = None) -> tuple[list[Spectrograms], list[Summaries]]:
        """For each sensor."""
        sensors = [x[:, :-1], x[:, -1:]] if self.hybrid else [x]
        views = [spectra.views(sensor, self.stride, self.parts.bridging and not i) for i, sensor in enumerate(sensors)]
        return (
            [spectrograms(view, self.stride, self.parts.noise_floor, draws) for view in views],
            [summarise(*pair, self.parts.noise_floor) for pair in zip(sensors, views, strict=True)],
        )


class RobustNet(nnx.Module):
    """A committee on one set of spectrograms, and a linear probe on each sensor's."""

    def __init__(self, n_samples: int, n_classes: int, hybrid: bool, parts: Parts, rng: np.random.Generator) -> None:
        self.front = Front(first_stride(n_samples), hybrid, parts)
        self.members = nnx.List(Member(n_classes, hybrid, parts, rng) for _ in range(MEMBERS if parts.committee else 1))
        self.probes = nnx.List(Probe(summary_size(views), n_classes) for views in (1 + parts.bridging, 1)[: 1 + hybrid])
        self.deterministic = True

    def __call__(self, x: Signals, draws: Draws | None = None) -> Float[Array, "segment *member opinion label"]:
        """In training, each member's opinions. Otherwise the log of their mean probability, then the probes'."""
        sensors, summaries = self.front(x, draws)
        # Mapped over stacked weights, which compiles a third sooner than each member in turn.
        members = jax.tree.map(lambda *weights: jnp.stack(weights), *self.members)
        logits = jax.vmap(lambda member: member.opinions(*sensors), out_axes=1)(members)
        if not self.deterministic:
            return logits
        probed = jnp.stack([probe(summary) for probe, summary in zip(self.probes, summaries, strict=True)], axis=1)
        return jnp.concatenate([jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=1), probed], axis=1)
