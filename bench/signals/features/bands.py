"""Energies in log-spaced bands, from short-time Fourier transforms of several lengths.

One window cannot both resolve a 3 Hz sway and catch a 20 ms strike, so each band is measured with the shortest
window that resolves it.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.fft import prev_fast_len

from sagnac.bench.signals.conditioning import unit_peak
from sagnac.bench.signals.features.statistics import log_level

WINDOW_RATIO = 8
LOWEST_BIN = 4
"""A short window's lower bins are left to the next longer window."""
MOST_PRODUCT_BINS, MOST_PRODUCT_WINDOW = 64, 4096
"""Up to these sizes, a matrix product finds the wanted bins sooner than an FFT finds them all."""
FLOOR = 1e-14
"""Relative to a channel's squared peak: about what float32 rounding leaves in a band."""


@dataclass(frozen=True)
class Resolution:
    """One transform, and the FFT bins at which its bands start and stop."""

    window: int
    edges: tuple[int, ...]
    is_short: bool
    """Whether the window fits often enough to show how the energy changes."""


def resolutions(n_samples: int, shortest: int, bands_per_octave: int) -> list[Resolution]:
    """The transforms that cover every frequency from one cycle a segment to Nyquist's, longest first."""
    found: list[Resolution] = []
    window, top = shortest, 0.5
    while True:
        is_short = 2 * window <= n_samples
        window = window if is_short else 2 * prev_fast_len(n_samples // 2)
        low, high = LOWEST_BIN if is_short else 1, max(2, round(top * window))
        count = max(1, round(bands_per_octave * math.log2(high / low)))
        edges = np.unique(np.geomspace(low, high, count + 1).round().astype(int)).tolist()
        edges[-1] += top == 0.5  # the highest band takes Nyquist's bin too
        found.insert(0, Resolution(window, tuple(edges), is_short))
        if not is_short:
            return found
        window, top = window * WINDOW_RATIO, LOWEST_BIN / window


def band_names(n_samples: int, shortest: int, bands_per_octave: int, rate_hz: float | None) -> list[str]:
    rate, unit = (rate_hz, "_hz") if rate_hz else (1.0, "")
    powers, bursts = [], []
    for part in resolutions(n_samples, shortest, bands_per_octave):
        limits = np.minimum((np.array(part.edges) - 0.5) / part.window, 0.5) * rate
        bands = [f"{low:.4g}_{high:.4g}{unit}" for low, high in pairwise(limits)]
        powers += [f"log_power_{band}" for band in bands]
        bursts += [f"log_burst_{band}" for band in bands if part.is_short]
    return powers + bursts


def band_energies(x: Float[Array, "channel time"], shortest: int, bands_per_octave: int) -> Float[Array, "channel n"]:
    """log10 of each band's mean power, lowest band first; then, for short windows, of its highest over its mean."""
    x, peak = unit_peak(x)
    powers, bursts = [], []
    for part in resolutions(x.shape[-1], shortest, bands_per_octave):
        by_frame = _band_power(x, part)
        mean = jnp.maximum(by_frame.mean(axis=1), FLOOR)
        powers.append(jnp.where(peak > 0, jnp.log10(mean), 0) + 2 * log_level(peak))
        if part.is_short:
            bursts.append(jnp.log10(jnp.maximum(by_frame.max(axis=1), FLOOR) / mean))
    return jnp.concatenate([*powers, *bursts], axis=-1)


def _band_power(x: Float[Array, "channel time"], part: Resolution) -> Float[Array, "channel frame band"]:
    """Mean-square signal in each band, in Hann windows that overlap by half."""
    window, hop = part.window, part.window // 2
    halves = x[:, : x.shape[-1] // hop * hop].reshape(len(x), -1, hop)
    frames = jnp.concatenate([halves[:, :-1], halves[:, 1:]], axis=-1)
    hann = np.hanning(window + 1)[:-1].astype(np.float32)
    bins = np.arange(part.edges[0], part.edges[-1])
    if len(bins) <= MOST_PRODUCT_BINS and window <= MOST_PRODUCT_WINDOW:
        angles = 2 * np.pi / window * np.outer(np.arange(window), bins)
        waves = (hann[:, None] * np.hstack([np.cos(angles), np.sin(angles)])).astype(np.float32)
        real, imaginary = jnp.split(jnp.matmul(frames, waves, precision="highest"), 2, axis=-1)
    else:
        spectrum = jnp.fft.rfft(frames * hann[None, None])[..., bins[0] : bins[-1] + 1]
        real, imaginary = spectrum.real, spectrum.imag
    density = np.where(bins == hop, 1, 2) / (window * np.sum(hann**2))
    members = np.stack([density * (low <= bins) * (bins < high) for low, high in pairwise(part.edges)], axis=-1)
    return jnp.matmul(real**2 + imaginary**2, members.astype(np.float32), precision="highest")
