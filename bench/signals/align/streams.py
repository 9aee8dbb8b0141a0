"""Making the two sensors comparable: the conditioning in front of every engine."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Complex, Float

from sagnac.bench.signals.align.weights import BAND_BINS, coherent_part, to_bands, without_tones
from sagnac.bench.signals.conditioning import ratio, unit_peak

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
TAPER_SHARE = 0.03
LISTED_SHARE = 0.01
"""A channel that counts for less is not listed as used."""
OVERLOAD_SAMPLES = 16
OVERLOAD_RAD = 1.1
"""A mean step above this has wrapped: steps that are random modulo a turn average pi/2."""
SAFE_RAD = 0.4
"""A mean step up to this leaves room for the peaks."""

Match = Literal["phase", "strain", "rate", "intensity", "envelope"]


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


class Streams(NamedTuple):
    pair: Float[Array, "2 time"]
    """The Sagnac stream, then the φ-OTDR's."""
    cross: Complex[Array, "band bin"]
    """Their cross-spectrum, from the first bin above 0."""
    channels: Bool[Array, " channel"]


def matches_for(quantity: str) -> tuple[Match, ...]:
    """The ways in which a stored quantity may follow the loop, which senses the rate of change of strain."""
    if quantity == "phase":
        return ("phase",)
    if quantity == "strain":
        return ("strain",)
    if quantity.endswith("rate"):
        return ("rate",)
    return ("intensity", "envelope") if quantity == "intensity" else ("strain", "rate")


@partial(jax.jit, static_argnums=(2, 3, 4))
@jax.default_matmul_precision("highest")
def matched_streams(
    otdr: Float[Array, "channel time"], sagnac: Float[Array, " time"], match: Match, max_lag: int, revision: int
) -> Streams:
    """One window of both sensors as streams of the same waveform, filtered to the band that they share."""
    n = len(sagnac)
    steps, channels = _steps(otdr, match)
    loop = sagnac - sagnac[0]
    loop = unit_peak(loop - loop.mean())[0]
    if match == "phase":
        loop, steps = _tame_overload(loop, steps, _turn_down if revision > 1 else _mute)
    pair = jnp.stack([loop**2 if match == "envelope" else loop, unit_peak(steps)[0]])
    taper = np.sin(np.pi / 2 * np.minimum(np.minimum(np.arange(n), np.arange(n)[::-1]) / (TAPER_SHARE * n), 1)) ** 2
    pair = (pair - pair.mean(axis=-1, keepdims=True)) * taper[None]
    spectra = to_bands(jnp.fft.rfft(pair)[:, 1:])
    # A step is the rate half a sample earlier, and makes white noise blue. Both are undone here.
    omega = 2 * np.pi / n * np.arange(1, spectra[0].size + 1).reshape(-1, BAND_BINS)
    spectra = jnp.stack([spectra[0], spectra[1] * (np.exp(0.5j * omega) / np.sin(omega / 2))])
    if revision > 1:
        spectra = without_tones(spectra, pair[0])
    shared = coherent_part(spectra[0], spectra[1], n, max_lag)
    filtered = jnp.fft.irfft(jnp.pad(shared.reshape(2, -1)[:, : n // 2], ((0, 0), (1, 0))), n)
    return Streams(filtered, shared[0].conj() * shared[1], channels)


def _steps(otdr: Float[Array, "channel time"], match: Match) -> tuple[Float[Array, " time"], Bool[Array, " channel"]]:
    """The change in each sample of what the loop senses, and the channels that it comes from."""
    if match == "rate":  # interrogators give it as a backward difference
        steps = otdr - otdr[:, :1]
        steps = steps - steps.mean(axis=-1, keepdims=True)
        otdr = jnp.cumsum(steps, axis=-1)
    else:
        steps = jnp.pad(jnp.diff(otdr), ((0, 0), (1, 0)))
    # Modulo a turn, the slips that a fade puts in two adjoining gauges cancel. Larger steps are not in radians.
    period = jnp.where(jnp.abs(steps).max() < 2.01 * np.pi, 2 * np.pi, 0) if match == "phase" else jnp.zeros(())
    # A channel of intensity has a gain and a sign of its own, so channels cannot be summed.
    runs = strongest_channel(otdr) if match in ("intensity", "envelope") else event_runs(otdr, period)
    summed = runs.shares @ wrap(jnp.matmul(runs.members, steps), period)
    channels = runs.shares @ runs.members > LISTED_SHARE
    return unit_peak(summed)[0] ** 2 if match == "envelope" else summed, channels


def _tame_overload(
    loop: Float[Array, " time"], steps: Float[Array, " time"], tame: Callable[[Array], Array]
) -> Float[Array, "2 time"]:
    """Take the weight off the moments when a blow outran the φ-OTDR's sampling, and as many of the loop's loudest.

    The ringing that follows is then what is matched.
    """
    blocks = jnp.pad(jnp.stack([loop, steps]), ((0, 0), (0, -len(loop) % OVERLOAD_SAMPLES)))
    blocks = blocks.reshape(2, -1, OVERLOAD_SAMPLES)
    size = jnp.abs(blocks[1]).mean(axis=-1)
    # Steps that are large throughout are the noise of a fade, not a blow.
    is_blow = (size.max() > OVERLOAD_RAD) & (size.mean() < 0.7 * OVERLOAD_RAD)
    return lax.cond(is_blow, tame, lambda blocks: blocks, blocks).reshape(2, -1)[:, : len(loop)]


def _turn_down(blocks: Float[Array, "2 block sample"]) -> Float[Array, "2 block sample"]:
    """By a gain that glides from each block's start to its end. Sharp edges would correlate with each other."""
    size = jnp.pad(jnp.abs(blocks).mean(axis=-1), ((0, 0), (3, 3)))
    # Each block counts as its louder neighbour, so that the gain is down before the blow sets in.
    size = jnp.maximum(jnp.maximum(size[:, :-2], size[:, 2:]), size[:, 1:-1])
    at_edges = (size[:, :-3] + 2 * size[:, 1:-2] + 2 * size[:, 2:-1] + size[:, 3:]) / 6
    safe = jnp.stack([_loudest_but(at_edges[0], (at_edges[1] > SAFE_RAD).sum()), SAFE_RAD])[:, None]
    gain = jnp.where(at_edges > safe, ratio(safe, at_edges), 1)[..., None] ** 3
    share = (np.arange(OVERLOAD_SAMPLES)[None, None] + 0.5) / OVERLOAD_SAMPLES
    return blocks * (gain[:, :-1] * (1 - share) + gain[:, 1:] * share)


def _mute(blocks: Float[Array, "2 block sample"]) -> Float[Array, "2 block sample"]:
    overloaded = jnp.abs(blocks[1]).mean(axis=-1) > OVERLOAD_RAD
    loudness = jnp.abs(blocks[0] - blocks[0].mean(axis=-1, keepdims=True)).mean(axis=-1)
    loudest = loudness > _loudest_but(loudness, overloaded.sum())
    return jnp.where(jnp.stack([loudest, overloaded])[..., None], 0, blocks)


def _loudest_but(loudness: Float[Array, " block"], count: Array) -> Array:
    return jnp.sort(loudness)[-1 - count]
