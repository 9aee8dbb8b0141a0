"""The fixed front of `robust-net`: each channel's spectrogram over its own noise, alone and bridged across fades.

Everything is in units of one stride. For `paper`'s conditioned signals a stride is 32 samples, or 10 ms.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sagnac.bench.routes.networks.layers import by_frames, convolve

SLOW = 4
"""Samples a stride of the low-passed signal. They stand in for the lowest bins, which are too coarse."""
SLOW_TAPS = 128
SLOW_BANDS = 12
SLOW_CYCLES = 0.008 + 0.425 * np.linspace(0, 1, SLOW_BANDS) ** 2
FAST_BANDS = 8
BANDS = SLOW_BANDS + FAST_BANDS
NOISE_BAND = (0.65, 0.9)
"""Shares of the Nyquist frequency: above what lasting events reach, and below the anti-aliasing filter's edge."""
REACH = 3
"""Neighbours on each side from which a channel's noise is predicted."""
DISTRUST = 0.2
TINY = 1e-8

Coefficients = Float[Array, "segment channel frame coefficient"]


class Noise(NamedTuple):
    covariance: Float[Array, "segment channel lag"]
    """Of the white noise, between each channel and the one `lag` further on."""
    excess: Float[Array, "segment channel"]
    """The variance that white noise does not explain: events, and slips of the unwrapped phase."""


class View(NamedTuple):
    energies: Float[Array, "segment channel step band"]
    noise: Float[Array, "segment channel 1 1"]
    """The variance of the white noise."""


def transform(x: Float[Array, "segment channel time"], stride: int) -> Coefficients:
    """For each stride, `SLOW` low-passed samples and the higher bins of a lapped cosine transform.

    Each keeps the variance of white noise. Frames come in pairs, at least one.
    """
    time = np.arange(2 * stride)[:, None] + 0.5
    cosines = np.cos(np.pi / stride * (time + stride / 2) * (np.arange(SLOW, stride) + 0.5))
    offset = (time - stride) * SLOW / stride - (np.arange(SLOW) - (SLOW - 1) / 2)
    lowpass = np.sinc(offset) * np.cos(np.pi / 5 * np.clip(offset, -2.5, 2.5))
    bank = np.hstack([lowpass, cosines * np.sin(np.pi * time / (2 * stride))])
    bank = (bank / np.linalg.norm(bank, axis=0)).astype(np.float32)
    length = (max((x.shape[2] // stride - 1) // 2, 1) * 2 + 1) * stride
    rows = jnp.pad(x, ((0, 0), (0, 0), (0, max(length - x.shape[2], 0))))[:, :, :length].reshape(-1, length, 1)
    return convolve(rows, by_frames(bank[:, None], stride)).reshape(*x.shape[:2], -1, stride)


def measure_noise(coefficients: Coefficients, lags: int) -> Noise:
    segments, channels, frames, stride = coefficients.shape
    low, high = (round(share * stride) for share in NOISE_BAND)
    band = coefficients[..., low:high].reshape(segments, channels, frames // 2, -1)
    power = (band**2).mean(axis=3, keepdims=True) + TINY
    # Blows reach this band too. Frames far above the geometric mean are turned down to count as noise.
    typical = jnp.exp(jnp.log(power).mean(axis=2, keepdims=True))
    band = (band * jnp.sqrt(jnp.minimum(1, 3 * typical / power))).reshape(segments, channels, -1)
    padded = jnp.pad(band, ((0, 0), (0, lags - 1), (0, 0)))
    covariance = jnp.stack([(band * padded[:, lag : lag + channels]).mean(axis=2) for lag in range(lags)], axis=2)
    return Noise(covariance, jnp.maximum((coefficients**2).mean(axis=(2, 3)) - covariance[..., 0], 0))


def bridge(coefficients: Coefficients, noise: Noise) -> tuple[Coefficients, Float[Array, "segment channel"]]:
    """Each channel less the noise that its neighbours predict, and the variance of the noise that is left.

    Adjoining gauges share an end, so a fade there adds opposite noise to the two, and this sums them. Where noise
    is independent, as in intensity, it changes nothing. Slips do not cancel, so a channel's excess counts against it.
    """
    channels = coefficients.shape[1]
    window = np.arange(2 * REACH + 1)
    around = ((0, 0), (REACH, REACH), (0, 0))
    first = np.arange(channels)[:, None, None] + np.minimum.outer(window, window)
    local = jnp.pad(noise.covariance, around)[:, first, np.abs(np.subtract.outer(window, window))[None]]
    loading = jnp.pad(DISTRUST * noise.excess + 1e-3 * noise.covariance[..., 0], around[:2]) + TINY
    loaded = local + loading[:, np.arange(channels)[:, None] + window][..., None] * np.eye(len(window))[None, None]
    weights = jnp.linalg.solve(loaded, jnp.broadcast_to(1.0 * (window == REACH), loaded.shape[:-1])[..., None])[..., 0]
    weights /= weights[..., REACH : REACH + 1]
    padded = jnp.pad(coefficients, (*around, (0, 0)))
    terms = [weights[:, :, k, None, None] * padded[:, k : k + channels] for k in window]
    variance = (weights[..., None] * local * weights[..., None, :]).sum(axis=(2, 3))
    return sum(terms[1:], terms[0]), jnp.maximum(variance, 0)  # between equal channels it can round below zero


def band_energies(coefficients: Coefficients) -> Float[Array, "segment channel step band"]:
    """A step is two strides. White noise of variance 1 gives about 1 in every band."""
    segments, channels, frames, stride = coefficients.shape
    rows, hop = segments * channels, 2 * SLOW
    margin = (SLOW_TAPS - hop) // 2
    slow = jnp.pad(coefficients[..., :SLOW].reshape(rows, -1), ((0, 0), (margin, margin))).reshape(rows, -1, hop)
    windows = jnp.concatenate([slow[:, k : k + frames // 2] for k in range(SLOW_TAPS // hop)], axis=2)
    parts = (windows.reshape(-1, SLOW_TAPS) @ _wavelets()) ** 2
    fast = (coefficients**2).reshape(-1, 2 * stride) @ _band_means(stride)
    energies = jnp.concatenate([parts[:, :SLOW_BANDS] + parts[:, SLOW_BANDS:], fast], axis=1)
    return energies.reshape(segments, channels, -1, BANDS)


def views(x: Float[Array, "segment channel time"], stride: int, bridging: bool) -> list[View]:
    """Each channel as it is and, with `bridging`, less the noise that its neighbours predict."""
    coefficients = transform(x, stride)
    noise = measure_noise(coefficients, 2 * REACH + 1 if bridging else 1)
    found = [(coefficients, noise.covariance[..., 0]), *([bridge(coefficients, noise)] if bridging else [])]
    return [View(band_energies(view), variance[..., None, None] + TINY) for view, variance in found]


def band_centres(stride: int) -> Float[np.ndarray, " band"]:
    """In bins of the cosine transform."""
    return np.append(2 * SLOW * SLOW_CYCLES, np.geomspace(SLOW, NOISE_BAND[1] * stride, FAST_BANDS))


def _wavelets() -> Float[np.ndarray, "tap part"]:
    """Real, then imaginary parts. For `paper` they lie from 3 to 180 Hz, and last from 300 to 40 ms."""
    time = np.arange(SLOW_TAPS)[:, None] - (SLOW_TAPS - 1) / 2
    length = np.clip(1.5 / np.gradient(SLOW_CYCLES), 16, SLOW_TAPS)
    wavelets = np.cos(np.pi * np.clip(time / length, -0.5, 0.5)) ** 2 * np.exp(2j * np.pi * SLOW_CYCLES * time)
    wavelets /= np.linalg.norm(wavelets, axis=0)
    return np.hstack([wavelets.real, wavelets.imag]).astype(np.float32)


def _band_means(stride: int) -> Float[np.ndarray, "coefficient band"]:
    """Triangles over the bins of two frames, evenly spaced in log frequency."""
    position = np.log(np.maximum(np.arange(stride), SLOW) / SLOW) / np.log(NOISE_BAND[1] * stride / SLOW)
    distance = np.abs(position[:, None] * (FAST_BANDS - 1) - np.arange(FAST_BANDS))
    shares = np.maximum(1 - distance / np.maximum(1, 1.01 * distance.min(axis=0)), 0)
    shares[:SLOW] = 0
    return np.tile(shares / shares.sum(axis=0) / 2, (2, 1)).astype(np.float32)
