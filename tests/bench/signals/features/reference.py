"""The features as one would write them with SciPy, pandas and antropy, over any leading axes."""

from itertools import pairwise

import antropy
import numpy as np
import pandas as pd
from scipy import fft, signal, stats

from sagnac.bench.signals.features.bands import resolutions


def time_statistics(x):
    columns = []
    for part in (x, np.diff(x)):
        size = np.abs(part)
        rms, peak = np.sqrt(np.mean(part**2, axis=-1)), size.max(axis=-1)
        columns += [
            np.log10(rms),
            np.log10(np.ptp(part, axis=-1)),
            stats.skew(part, axis=-1),
            np.log10(stats.kurtosis(part, axis=-1, fisher=False)),
            np.log10(peak / rms),
            np.log10(rms / size.mean(axis=-1)),
            np.log10(peak / np.sqrt(size).mean(axis=-1) ** 2),
        ]
    return np.stack(columns, axis=-1)


def band_energies(x, shortest=64, bands_per_octave=2):
    powers, bursts = [], []
    for part in resolutions(x.shape[-1], shortest, bands_per_octave):
        density = signal.spectrogram(x, 1.0, "hann", part.window, part.window // 2, detrend=False)[2]
        for low, high in pairwise(part.edges):
            power = density[..., low:high, :].sum(axis=-2) / part.window
            powers.append(power.mean(axis=-1))
            bursts += [power.max(axis=-1) / powers[-1]] * part.is_short
    return np.log10(np.stack(powers + bursts, axis=-1))


def coarse(x, scale):
    return x[..., : x.shape[-1] // scale * scale].reshape(*x.shape[:-1], -1, scale).mean(axis=-1)


def permutation_entropies(x, scales, order=4):
    rows = x.reshape(-1, x.shape[-1])
    if order in (3, 4):
        columns = [antropy.perm_entropy(coarse(rows, scale), order, normalize=True) for scale in scales]
    else:
        columns = [
            [antropy.perm_entropy(row, order, normalize=True) for row in coarse(rows, scale)] for scale in scales
        ]
    return np.stack(columns, axis=-1).reshape(*x.shape[:-1], -1)


def zero_crossing_rates(x, scales):
    return np.stack([antropy.num_zerocross(coarse(x, scale), normalize=True) for scale in scales], axis=-1)


def cao_statistics(raw):
    columns = []
    for x in (raw.astype(float), np.diff(raw.astype(float))):
        spectrum = np.abs(fft.rfft(x))[..., 1:]
        shares = spectrum / spectrum.sum(axis=-1, keepdims=True)
        top, rms, mean_absolute = x.max(axis=-1), np.sqrt(np.mean(x**2, axis=-1)), np.abs(x).mean(axis=-1)
        columns += [top, x.min(axis=-1), np.ptp(x, axis=-1), x.mean(axis=-1), np.mean(spectrum**2, axis=-1)]
        columns += [x.var(axis=-1), x.std(axis=-1), rms, mean_absolute, rms / mean_absolute, top / mean_absolute]
        columns += [top / rms, top / np.sqrt(np.abs(x)).mean(axis=-1) ** 2]
        columns += [pd.DataFrame(x.reshape(-1, x.shape[-1])).kurt(axis=1).to_numpy().reshape(top.shape)]
        columns += [np.mean((x**2) ** 2, axis=-1) / rms**4, -np.sum(shares * np.log2(shares + 1e-5), axis=-1)]
    return np.stack(columns, axis=-1)
