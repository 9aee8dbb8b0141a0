"""Which φ-OTDR channels to correlate.

The loop senses the strain summed along the fibre, so its match is the sum of every channel that the event reaches.
The sum of adjoining gauges has only the noise of its two ends, so a faded point does no harm inside it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from sagnac.bench.preprocess import ratio, unit_peak

MOST_CHANNELS = 24
PROBES = 600
"""How many of a window's samples the choice looks at."""
SLOW_SAMPLES = 32
"""Over this many samples an event changes more than it does over one, and white noise does not."""
NOISE_MARGIN = 1.2
TAIL_SHARE = 0.2
"""A channel is taken to hold at least this share of its neighbour's energy, since weak tails hide under the noise."""
TRUNCATION_COST = 4.0
"""Leaving out a tenth of the event's amplitude has to cut the noise power by exp(0.4), a third."""
RUNS = 9
SHARPNESS = 2.0
"""A run with twice the noise gets a quarter of the share."""


class Runs(NamedTuple):
    """Runs of adjoining channels, and the share that the sum of each has in the stream."""

    members: Bool[Array, "run channel"]
    shares: Float[Array, " run"]


def wrap(x: Array, period: Array) -> Array:
    """`x` modulo `period`, around 0. A period of 0 leaves it alone."""
    return x - period * jnp.rint(x * ratio(jnp.ones_like(period), period))


def strongest_channel(x: Float[Array, "channel time"]) -> Runs:
    _, _, energy = _probe(x, jnp.zeros(()))
    return Runs(jnp.arange(len(x))[None] == energy.argmax(), jnp.ones(1))


def event_runs(x: Float[Array, "channel time"], period: Array) -> Runs:
    """The runs that best trade their noise against the part of the event that they leave out.

    Runs with different ends have different noise, so their average has less than the best of them.
    """
    steps, period, energy = _probe(x, period)
    count = min(len(x), MOST_CHANNELS)
    first = jnp.clip(energy.argmax() - count // 2, 0, len(x) - count)
    steps, energy = (lax.dynamic_slice_in_dim(values, first, count) for values in (steps, energy))

    place = np.arange(count)
    starts, stops = np.triu_indices(count + 1, 1)
    runs = ((starts[:, None] <= place[None]) & (place[None] < stops[:, None])).astype(np.float32)
    energy = (energy[None] * TAIL_SHARE ** np.abs(np.subtract.outer(place, place))).max(axis=1)
    left_out = jnp.where(energy.sum() > 0, ratio(jnp.matmul(1 - runs, energy), energy.sum()), 1 - runs.mean(axis=1))
    noise = _noise(wrap(jnp.matmul(runs, steps), period))
    cost = jnp.log(noise) + TRUNCATION_COST * jnp.sqrt(left_out)
    merit, best = lax.top_k(jnp.where((noise > 0) & (left_out < 0.5), -cost, -1e6), min(RUNS, len(cost)))
    channel = jnp.arange(len(x))[None] - first
    members = (jnp.asarray(starts)[best, None] <= channel) & (channel < jnp.asarray(stops)[best, None])
    return Runs(members, jax.nn.softmax(SHARPNESS * merit))


def _probe(x: Float[Array, "channel time"], period: Array) -> tuple[Array, Array, Float[Array, " channel"]]:
    """A sample of each channel's steps, the period in their scale, and each channel's energy above its noise."""
    stride = max(1, x.shape[-1] // PROBES)
    before, after, later = (x[:, i : i + x.shape[-1] - SLOW_SAMPLES : stride] for i in (0, 1, SLOW_SAMPLES))
    changes = wrap(jnp.stack([after - before, later - before]), period)
    scaled, peak = unit_peak(changes.ravel())
    steps, slow = scaled.reshape(changes.shape)
    energy = jnp.maximum((slow**2).mean(axis=-1) - NOISE_MARGIN * _noise(steps), 0)
    return steps, ratio(period, peak[0]), energy


def _noise(steps: Float[Array, "row probe"]) -> Float[Array, " row"]:
    """The variance of Gaussian steps from their mean size, which a short burst moves less than their mean square."""
    return jnp.abs(steps).mean(axis=-1) ** 2 * (np.pi / 2)
