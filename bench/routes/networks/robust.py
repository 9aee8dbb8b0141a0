"""`robust-net`: one small network shared by all channels, pooled by attention and joined in time with the loop."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from sagnac.bench.routes.networks import spectra
from sagnac.bench.routes.networks.cnn import Logits, Signals, first_stride
from sagnac.bench.routes.networks.layers import Conv, Dense, pool_over_time

LOCAL = 32
HEADS = 4
WIDTH = 64

Spectrograms = Float[Array, "segment channel step feature"]
Shifts = Float[Array, " segment"]
Sequences = Float[Array, "segment step feature"]


@dataclass(frozen=True)
class Parts:
    """What an ablation can take away."""

    noise_floor: bool = True
    bridging: bool = True
    attention: bool = True
    augmentation: bool = True


class SensorEncoder(nnx.Module):
    """From any number of like channels to one sequence. Their signs and their direction along the fibre are unseen."""

    def __init__(self, stride: int, spatial: bool, parts: Parts, rng: np.random.Generator) -> None:
        self.stride, self.spatial, self.parts = stride, spatial, parts
        self.bridges = spatial and parts.bridging
        self.embed = Dense((1 + self.bridges) * (spectra.BANDS + 1), LOCAL, rng)
        self.local = Conv(LOCAL, LOCAL, 4, 2, rng)
        self.mix = Dense((3 if spatial else 1) * LOCAL, WIDTH, rng)
        if spatial and parts.attention:
            self.scores = Dense(2 * WIDTH, HEADS, rng, gain=0.1)

    def __call__(self, x: Signals, shift: Shifts | None) -> Sequences:
        spectrograms = self._spectrograms(x)
        if shift is not None:
            # One shift for the batch. Shifting the signals instead would put a click at the seam.
            spectrograms = jnp.roll(spectrograms, (shift[0] * spectrograms.shape[2]).astype(int), axis=2)
        hidden = jax.nn.relu(self.embed(spectrograms))
        hidden = jax.nn.relu(self.local(hidden.reshape(-1, *hidden.shape[2:]))).reshape(*x.shape[:2], -1, LOCAL)
        if not self.spatial:
            return jax.nn.relu(self.mix(hidden[:, 0]))
        return self._pool(jax.nn.relu(self.mix(_with_neighbours(hidden))))

    def _spectrograms(self, x: Signals) -> Spectrograms:
        coefficients = spectra.transform(x, self.stride)
        noise = spectra.measure_noise(coefficients, 2 * spectra.REACH + 1 if self.bridges else 1)
        views = [(coefficients, noise.covariance[..., 0])]
        if self.bridges:
            views.append(spectra.bridge(coefficients, noise))
        features = []
        for view, variance in views:
            floor = variance[..., None, None] + spectra.TINY if self.parts.noise_floor else jnp.ones((1, 1, 1, 1))
            levels = jnp.log(spectra.band_energies(view) / floor + 0.5) / 2
            features += [levels, jnp.broadcast_to(jnp.log(floor + 1e-3) / 4, (*levels.shape[:3], 1))]
        return jnp.concatenate(features, axis=-1)

    def _pool(self, hidden: Spectrograms) -> Sequences:
        if not self.parts.attention:
            return hidden.mean(axis=1)
        segments, channels, steps, _ = hidden.shape
        scores = self.scores(pool_over_time(hidden.reshape(-1, steps, WIDTH))).reshape(segments, channels, HEADS)
        weights = jnp.repeat(jax.nn.softmax(scores, axis=1), WIDTH // HEADS, axis=2)
        return (hidden * weights[:, :, None]).sum(axis=1)


def _with_neighbours(hidden: Spectrograms) -> Spectrograms:
    """Beside each channel, the means of those one and two away: how far an event reaches tells rain from a spade."""
    channels = hidden.shape[1]
    padded = jnp.pad(hidden, ((0, 0), (2, 2), (0, 0), (0, 0)))
    rings = [(padded[:, 2 - k : 2 - k + channels] + padded[:, 2 + k : 2 + k + channels]) / 2 for k in (1, 2)]
    return jnp.concatenate([hidden, *rings], axis=-1)


class RobustNet(nnx.Module):
    """With `hybrid`, the last channel is the Sagnac loop."""

    def __init__(self, n_samples: int, n_classes: int, hybrid: bool, parts: Parts, rng: np.random.Generator) -> None:
        stride = first_stride(n_samples)
        self.fibre = SensorEncoder(stride, True, parts, rng)
        self.loop = SensorEncoder(stride, False, parts, rng) if hybrid else None
        self.first = Conv((1 + hybrid) * WIDTH, WIDTH, 4, 2, rng)
        self.layers = nnx.List(Conv(WIDTH, WIDTH, *shape, rng) for shape in ((4, 2), (5, 1)))
        self.hidden = Dense(4 * WIDTH, WIDTH, rng)
        self.output = Dense(WIDTH, n_classes, rng, gain=0.1)

    def __call__(self, x: Signals, shift: Shifts | None = None) -> Logits:
        """Training gives `shift`, the share of the segment by which time is turned round."""
        if self.loop is None:
            sequence = self.fibre(x, shift)
        else:
            sequence = jnp.concatenate([self.fibre(x[:, :-1], shift), self.loop(x[:, -1:], shift)], axis=-1)
        blows = rhythm = jax.nn.relu(self.first(sequence))
        for layer in self.layers:
            rhythm = jax.nn.relu(layer(rhythm))
        pooled = jnp.concatenate([pool_over_time(blows), pool_over_time(rhythm)], axis=-1)
        return self.output(jax.nn.relu(self.hidden(pooled)))
