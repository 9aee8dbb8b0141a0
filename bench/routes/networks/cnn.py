"""The paper's networks: one encoder for `cnn`, `cnn-a` and `cnn-b`, and two that interact for `fusion-cnn`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from sagnac.bench.routes.networks.layers import (
    Conv,
    Dense,
    average_pairs,
    band_filters,
    band_mixtures,
    by_frames,
    convolve,
    parameter,
    pool_over_time,
)

BANDS = 16
MIXTURES = 32
LOCAL = 32
WIDTH = 64
ENERGY_FLOOR = 1e-3
"""Added before the logarithm. Scaled signals typically have an energy of 1."""

Signals = Float[Array, "segment channel time"]
Vectors = Float[Array, "segment pooled"]
Logits = Float[Array, "segment label"]


def first_stride(n_samples: int) -> int:
    """The power of two from 8 to 64 that cuts a segment into about a hundred frames."""
    return int(2 ** np.clip(np.round(np.log2(n_samples / 100)), 3, 6))


class Encoder(nnx.Module):
    """A 1-D CNN from signals to one vector.

    Its first layer has filters of two kinds. Band filters run over each channel alone and are pooled over the
    channels, so they learn from an event wherever it lies. Mixing filters span the channels, tell them apart and see
    how their waveforms relate. A logarithm after each tames the 40 dB between quiet and loud events.
    """

    def __init__(self, n_channels: int, n_samples: int, rng: np.random.Generator) -> None:
        self.stride = first_stride(n_samples)
        taps = max(2 * self.stride, 32)
        self.bands = parameter(by_frames(band_filters(taps, BANDS, rng), self.stride))
        weights = rng.normal(0, n_channels**-0.5, (n_channels, MIXTURES))
        self.mixtures = parameter(np.concatenate(band_mixtures(taps, self.stride, BANDS, weights, rng)))
        self.now, self.overall = Dense(BANDS, LOCAL, rng, gain=1), Dense(BANDS, LOCAL, rng, gain=1)
        self.merge = Dense(2 * LOCAL + MIXTURES, WIDTH, rng)
        self.layers = nnx.List(Conv(WIDTH, WIDTH, *shape, rng) for shape in ((4, 2), (4, 2), (4, 2), (5, 1)))

    def __call__(self, x: Signals) -> Vectors:
        # Whole frames, as many as give an even number of steps.
        overlap = self.bands.shape[1] - 1
        length = (max((x.shape[2] // self.stride - overlap) // 2, 1) * 2 + overlap) * self.stride
        x = jnp.pad(x, ((0, 0), (0, 0), (0, max(length - x.shape[2], 0))))[:, :, :length]
        hidden = jax.nn.relu(self.merge(jnp.concatenate([*self._band_features(x), self._mixture_levels(x)], axis=-1)))
        for layer in self.layers:
            hidden = jax.nn.relu(layer(hidden))
        return pool_over_time(hidden)

    def _band_features(self, x: Signals) -> tuple[Float[Array, "segment step feature"], ...]:
        """The mean and the maximum over the channels. Each level is judged beside its mean over the segment."""
        segments, channels, length = x.shape
        energy = average_pairs(convolve(x.reshape(-1, length, 1), self.bands[...]) ** 2)
        levels = jnp.log(energy + ENERGY_FLOOR) / 4
        features = jax.nn.relu(self.now(levels) + self.overall(levels.mean(axis=1))[:, None])
        features = features.reshape(segments, channels, -1, LOCAL)
        return features.mean(axis=1), features.max(axis=1)

    def _mixture_levels(self, x: Signals) -> Float[Array, "segment step feature"]:
        # Whole frames of each channel are set side by side, which is much cheaper than transposing single samples.
        segments, channels, _ = x.shape
        frames = x.reshape(segments, channels, -1, self.stride).transpose(0, 2, 1, 3)
        mixed = convolve(frames.reshape(segments, -1, channels * self.stride), self.mixtures[...])
        return jnp.log1p(average_pairs(jax.nn.relu(mixed)))


def take_channels(x: Signals, channels: tuple[int, ...]) -> Signals:
    if channels == tuple(range(channels[0], channels[-1] + 1)):
        return x[:, channels[0] : channels[-1] + 1]
    return x[:, np.array(channels)]


class Classifier(nnx.Module):
    def __init__(self, features: int, width: int, n_classes: int, rng: np.random.Generator) -> None:
        self.hidden = Dense(features, width, rng)
        self.output = Dense(width, n_classes, rng, gain=0.1)

    def __call__(self, pooled: Vectors) -> Logits:
        return self.output(jax.nn.relu(self.hidden(pooled)))


class Cnn(Classifier):
    def __init__(self, channels: Sequence[int], n_samples: int, n_classes: int, rng: np.random.Generator) -> None:
        self.channels = tuple(channels)
        self.encoder = Encoder(len(channels), n_samples, rng)
        super().__init__(2 * WIDTH, WIDTH, n_classes, rng)

    def __call__(self, x: Signals) -> Logits:
        return super().__call__(self.encoder(take_channels(x, self.channels)))


class FusionCnn(nnx.Module):
    """Two encoders, each pooled over time to a vector, then cross-branch interaction and a confidence output.

    With `hybrid` the branches are two sensors, of which one may be deaf, so each also gives an opinion of its own.
    """

    def __init__(
        self,
        branch_a: Sequence[int],
        branch_b: Sequence[int],
        n_samples: int,
        n_classes: int,
        rng: np.random.Generator,
        hybrid: bool = False,
    ) -> None:
        self.branch_a, self.branch_b = tuple(branch_a), tuple(branch_b)
        self.encoder_a = Encoder(len(branch_a), n_samples, rng)
        self.encoder_b = Encoder(len(branch_b), n_samples, rng)
        self.gates = Dense(4 * WIDTH, 2, rng, gain=0.1)
        self.hidden = Dense(6 * WIDTH, WIDTH, rng)
        self.output = Dense(WIDTH, n_classes + 1, rng, gain=0.1)
        self.alone = nnx.List(Classifier(2 * WIDTH, WIDTH, n_classes, rng) for _ in range(2 * hybrid))

    def __call__(self, x: Signals) -> Float[Array, "segment *opinion label"]:
        a, b = self.encoder_a(take_channels(x, self.branch_a)), self.encoder_b(take_channels(x, self.branch_b))
        if not self.alone:
            return self.decide(a, b)
        return jnp.stack([self.decide(a, b), self.alone[0](a), self.alone[1](b)], axis=1)

    def decide(self, a: Vectors, b: Vectors) -> Logits:
        """Each branch is weighted in the light of both. The confidence sharpens or flattens the class scores."""
        gates = jax.nn.sigmoid(self.gates(jnp.concatenate([a, b], axis=-1)))
        a, b = a * gates[:, :1], b * gates[:, 1:]
        outputs = self.output(jax.nn.relu(self.hidden(jnp.concatenate([a, b, a * b], axis=-1))))
        scores, confidence = outputs[:, :-1], jax.nn.sigmoid(outputs[:, -1:])
        # With no floor, the quickest way to a flat guess is a confidence of 0, where every gradient vanishes for good.
        return (0.5 + confidence) * scores
