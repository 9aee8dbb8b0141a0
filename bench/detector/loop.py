"""The Sagnac loop hears the whole fibre. Here each window gets only what was heard at its own place.

That place is where the φ-OTDR channels are coherent with the loop. Elsewhere the loop's quietest past stands in.
"""

import numpy as np
import scipy
from jaxtyping import Float, Shaped

from sagnac.bench.detector.levels import spectra

BAND_BINS = 32
"""Few enough that the lag between the two sensors hardly turns the phase within a band."""
RAISED, QUIETER = 2.5, 1.8
"""Ratios of a band's power to that of the quiet past: over it, and under it."""
CHANCE = 1e-6
"""That a channel of noise seems coherent with the loop in one test."""
LOCAL_SHARE = 1 / 3
"""What more of the channels hear is ambient."""
LEAST_SHARE = 0.3
"""A window with less of the best one's coherence in a band gets none of that band."""
_CHANNELS_AT_ONCE = 32

Fibre = Shaped[np.ndarray, "channel time"]
Loop = Float[np.ndarray, " time"]


def quieter(quiet: Loop | None, loop: Loop) -> Loop:
    """`quiet`, with each band in which `loop` is clearly quieter taken from that. A busy fibre is never all quiet."""
    if quiet is None:
        return loop
    old, new = spectra(quiet), spectra(loop)
    starts, _, band_of = _bands(len(old))
    is_quieter = QUIETER * _power(new, starts) < _power(old, starts)
    return loop if is_quieter.all() else quiet + scipy.fft.irfft(is_quieter[band_of] * (new - old), len(loop))


def without_lasting(quiet: Loop, otdr: Fibre, loop: Loop) -> Loop:
    """`quiet` with noise in place of what the loop still hears of one place, since an event may fill the past."""
    heard, usual = spectra(loop), spectra(quiet)
    starts, bins, band_of = _bands(len(heard))
    power = _power(usual, starts) / bins + 1e-300
    is_coherent = _evidence(_coherence(otdr, heard, np.ones(len(heard))), bins) > -np.log(CHANCE)
    local = is_coherent.any(0) & (is_coherent.mean(0) <= LOCAL_SHARE) & (_power(heard, starts) < RAISED * power * bins)
    clean = np.argmin(power, keepdims=True) if local.all() else np.flatnonzero(~local)
    floor = np.exp(np.interp(np.arange(len(starts)), clean, np.log(power[clean])))
    noise = np.random.default_rng(0).standard_normal((len(heard), 2)) @ [1, 1j] * np.sqrt(floor / 2)[band_of]
    return quiet + scipy.fft.irfft((local & (power > RAISED * floor))[band_of] * (noise - usual), len(loop))


def _power(spectrum: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(np.abs(spectrum, dtype=np.float64) ** 2, starts)


def share_out(otdr: Fibre, loop: Loop, quiet: Loop, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the windows that hear more than `quiet`, and what each hears."""
    heard, usual = spectra(loop), np.abs(spectra(quiet), dtype=np.float64) ** 2
    starts, bins, band_of = _bands(len(heard))
    # Hum and drift are coherent everywhere, so each bin counts against what the quiet moment has there.
    floor = (np.exp(np.add.reduceat(np.log(usual + 1e-300), starts) / bins + np.euler_gamma))[band_of]
    usual = np.maximum(scipy.ndimage.uniform_filter1d(usual, 3) / 3, floor)
    weights = np.sqrt(floor / usual) * np.minimum(np.arange(len(heard)) / BAND_BINS, 1)
    raised = np.add.reduceat(np.abs(heard) ** 2 / usual, starts) > RAISED * bins
    if not raised.any():
        return np.empty(0, int), np.empty((0, len(loop)))
    coherence = _coherence(otdr, heard, weights)[:, raised]
    evidence = _evidence(coherence, bins[raised])
    # A weak event is coherent in no one band, but over all that it raises.
    # Blows make the bands vary together, so that they are worth fewer than they are.
    pooled = scipy.special.gammainccinv(raised.sum() / 4, CHANCE) * 4
    is_near = (evidence.max(1) > -np.log(CHANCE)) | (evidence.sum(1) > pooled)
    owners = np.flatnonzero(is_near[windows].any(1))
    best = (coherence * is_near[:, None])[windows[owners]].max(1, initial=0)
    shares = np.zeros((len(owners), len(starts)))
    shares[:, raised] = best / best.max(0, initial=1e-9)
    shares[shares < LEAST_SHARE] = 0
    return owners, quiet + scipy.fft.irfft(shares[:, band_of] * spectra(loop - quiet), len(loop))


def _bands(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each band's first bin and its width, and each bin's band."""
    starts = np.arange(0, max(1, size - BAND_BINS + 1), BAND_BINS)
    return starts, np.diff(starts, append=size), np.minimum(np.arange(size) // BAND_BINS, len(starts) - 1)


def _evidence(coherence: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """By chance alone, it is exponential with a mean of 1."""
    return -(bins - 1) * np.log1p(-np.minimum(coherence, 1 - 1e-6))


def _coherence(otdr: Fibre, heard: np.ndarray, weights: np.ndarray) -> Float[np.ndarray, "channel band"]:
    starts, weights, found = _bands(len(heard))[0], weights.astype(np.float32), []
    heard = (heard / max(np.abs(heard).max(), 1e-30)).conj() * weights
    power = np.add.reduceat(np.abs(heard) ** 2, starts)
    for start in range(0, len(otdr), _CHANNELS_AT_ONCE):
        rows = spectra(otdr[start : start + _CHANNELS_AT_ONCE]) * weights
        size = np.abs(rows)
        scale = 1 / np.maximum(size.max(1, keepdims=True), 1e-30)
        cross = np.abs(np.add.reduceat(rows * heard, starts, axis=1)) * scale
        found.append(cross**2 / (np.add.reduceat((size * scale) ** 2, starts, axis=1) * power + 1e-30))
    return np.concatenate(found).astype(np.float64)
