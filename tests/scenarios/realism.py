"""The distance between two sets of background segments, written apart from the calibration that it judges."""

import numpy as np
from scipy import signal, stats


def descriptors(segments):
    """Eight values for each channel of each (segment, channel, time)."""
    values = np.asarray(segments, np.float32)
    level = values.mean(axis=-1)
    power = signal.periodogram(signal.detrend(values), window="hann", detrend=False)[1]
    return [
        level,
        np.log1p(abs(np.diff(level))),
        np.log1p(abs(values[..., :200].mean(axis=-1) - values[..., -200:].mean(axis=-1))),
        np.log(np.diff(values).std(axis=-1)),
        *(np.log(power[..., low:high].mean(axis=-1)) for low, high in ((2, 16), (16, 64), (64, 256), (256, 1024))),
    ]


def distance(real, other):
    pairs = zip(descriptors(real), descriptors(other), strict=True)
    return np.mean([stats.wasserstein_distance(a.ravel(), b.ravel()) / a.std() for a, b in pairs])
