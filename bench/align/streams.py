"""Making the two sensors comparable: the conditioning in front of every engine."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

from sagnac.bench.preprocess import ratio, unit_peak

BAND_BINS = 16


class Streams(NamedTuple):
    pair: Float[Array, "2 time"]
    cross: Complex[Array, " bin"]
    channels: Bool[Array, " channel"]


@partial(jax.jit, static_argnums=2)
def matched_streams(otdr: Float[Array, "channel time"], sagnac: Float[Array, " time"], quantity: str) -> Streams:
    n = len(sagnac)
    steps = jnp.diff(otdr).sum(axis=0)
    if quantity == "phase":
        steps -= 2 * np.pi * jnp.round(steps / (2 * np.pi))
    pair, _ = unit_peak(jnp.stack([jnp.diff(sagnac), steps]))
    taper = np.sin(np.pi / 2 * np.minimum(1, 40 * np.minimum(np.arange(n - 1), np.arange(n - 1)[::-1]) / n)) ** 2
    spectra = jnp.fft.rfft(pair * taper.astype(np.float32)[None], n)[:, 1:]
    bins = spectra.shape[-1]
    spectra = spectra / (2 * np.sin(np.pi * np.arange(1, bins + 1) / n)).astype(np.float32)[None]
    power = (
        jnp.pad(jnp.abs(spectra) ** 2, ((0, 0), (0, -bins % BAND_BINS)), mode="edge")
        .reshape(2, -1, BAND_BINS)
        .mean(axis=-1)
    )
    level = ratio(power, jnp.median(power, axis=-1, keepdims=True))
    excess = jnp.maximum(level - 1.7, 0)
    weight = jnp.repeat(ratio(jnp.sqrt(excess[0] * excess[1]), level[0] * level[1] - excess[0] * excess[1]), BAND_BINS)[
        :bins
    ]
    balance = jnp.repeat(jnp.sqrt(ratio(level[1], level[0])), BAND_BINS)[:bins]
    spectra = jnp.stack([spectra[0] * jnp.sqrt(weight * balance), 1j * spectra[1] * jnp.sqrt(ratio(weight, balance))])
    spectra = jnp.pad(spectra, ((0, 0), (1, 0)))
    return Streams(jnp.fft.irfft(spectra, n), spectra[0].conj() * spectra[1], jnp.ones(len(otdr), bool))


@jax.jit
def lag_uncertainty(cross: Complex[Array, " bin"], lag: float) -> Float[Array, ""]:
    frequency = jnp.linspace(0, np.pi, len(cross))
    turned = cross * jnp.exp(1j * frequency * lag)
    return jnp.sqrt(((frequency * turned.imag) ** 2).sum()) / jnp.abs((frequency**2 * turned.real).sum())
