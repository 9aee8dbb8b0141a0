"""One small fusion network that takes the grouping as an input."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from sagnac.bench.routes.networks.cnn import Signals, first_stride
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
WIDTH = 32
MOST_INSTANTS = 512
"""Longer signals are thinned to this many samples for their moments."""
FLOOR = 1e-3
"""Added to energies before their logarithm. Scaled signals typically have an energy of 1."""

Branches = Float[Array, "segment branch channel"]
"""1 for the channels that a branch holds, else 0."""


class AnyGroupingCnn(nnx.Module):
    """As in `fusion-cnn`, waveforms meet only inside a branch, and branches only once time is pooled away.

    Every channel has first-layer weights of its own, and a branch sums those of the channels it holds. So a channel
    keeps its identity wherever it goes, and the costly first layer runs once for any number of groupings. The two
    branches share all weights and are joined symmetrically, so that a grouping scores as its mirror image does.
    """

    def __init__(self, n_channels: int, n_samples: int, n_classes: int, rng: np.random.Generator) -> None:
        self.stride = first_stride(n_samples)
        taps, spread = max(2 * self.stride, 32), (n_channels / 2) ** -0.5
        self.bands = parameter(by_frames(band_filters(taps, BANDS, rng), self.stride))
        self.levels = parameter(rng.normal(0, spread / BANDS**0.5, (n_channels, BANDS, WIDTH)))
        weights = rng.normal(0, spread, (n_channels, WIDTH))
        self.mixtures = parameter(band_mixtures(taps, self.stride, BANDS, weights, rng))
        self.merge = Dense(WIDTH, WIDTH, rng)
        self.layers = nnx.List(Conv(WIDTH, WIDTH, 4, 2, rng) for _ in range(2))
        self.wave_weights = parameter(rng.normal(0, spread, (n_channels, WIDTH)))
        self.envelope_weights = parameter(rng.normal(0, spread, (n_channels, WIDTH)))
        self.hidden = Dense(8 * WIDTH, 2 * WIDTH, rng)
        self.output = Dense(2 * WIDTH, n_classes, rng, gain=0.1)

    def __call__(
        self, x: Signals, in_a: Float[Array, "segment *grouping channel"]
    ) -> Float[Array, "segment *grouping label"]:
        segments, channels, length = x.shape
        branches = jnp.stack([in_a, 1 - in_a], axis=-2).reshape(segments, -1, channels)
        frames = max(length // self.stride, self.bands.shape[1] + 1)
        whole = jnp.pad(x, ((0, 0), (0, 0), (0, max(frames * self.stride - length, 0))))[:, :, : frames * self.stride]
        envelopes = jnp.log((whole.reshape(segments, channels, frames, -1) ** 2).mean(axis=-1) + FLOOR)
        pooled, waves, swells = (
            vectors.reshape(*in_a.shape[:-1], 2, -1)
            for vectors in (
                self._encode(whole, branches),
                joint_moments(x[:, :, :: -(-length // MOST_INSTANTS)], self.wave_weights[...], branches),
                joint_moments(envelopes, self.envelope_weights[...], branches),
            )
        )
        product = pooled[..., 0, :] * pooled[..., 1, :]
        joined = jnp.concatenate([pooled.sum(axis=-2), product, waves.sum(axis=-2), swells.sum(axis=-2)], axis=-1)
        return self.output(jax.nn.relu(self.hidden(joined)))

    def _encode(self, x: Signals, branches: Branches) -> Float[Array, "row pooled"]:
        segments, channels, length = x.shape
        energy = average_pairs(convolve(x.reshape(-1, length, 1), self.bands[...]) ** 2)
        loudness = jnp.log(energy.reshape(segments, channels, -1, BANDS) + FLOOR) / 4
        levels = jnp.einsum("sctb,cbw->sctw", loudness, self.levels[...])
        mixed = _add_up(jax.vmap(convolve, (1, 0), 1)(x[..., None], self.mixtures[...]), branches)
        hidden = jax.nn.relu(_add_up(levels, branches) + self.merge(jnp.log1p(average_pairs(jax.nn.relu(mixed)))))
        for layer in self.layers:
            hidden = jax.nn.relu(layer(hidden))
        return pool_over_time(hidden)


def _add_up(
    parts: Float[Array, "segment channel time feature"], branches: Branches
) -> Float[Array, "row time feature"]:
    """A row for each branch of each segment."""
    return (branches @ parts.reshape(*parts.shape[:2], -1)).reshape(-1, *parts.shape[2:])


def joint_moments(
    x: Signals, weights: Float[Array, "channel mixture"], branches: Branches
) -> Float[Array, "segment branch moment"]:
    """The second and third moments of mixtures of a branch's standardised channels, less each channel's own share.

    What is left is near zero unless channels of that branch depend on each other. Convolutions alone learn a small
    training set by heart before they find a relation that no pair of channels shows.
    """
    x = x - x.mean(axis=2, keepdims=True)
    x = x * jax.lax.rsqrt((x**2).mean(axis=2, keepdims=True) + 1e-9)
    held = branches[..., None] * weights[None, None]
    mixed = jnp.einsum("sct,sbcm->sbtm", x, held)
    moments = [(mixed**n).mean(axis=2) - (branches * (x**n).mean(axis=2)[:, None]) @ weights**n for n in (2, 3)]
    return jnp.arcsinh(jnp.concatenate(moments, axis=-1))  # one knock can make a third moment huge
