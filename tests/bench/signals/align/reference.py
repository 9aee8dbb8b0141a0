"""Normalised cross-correlation as one would write it with SciPy."""

import numpy as np
from scipy import signal


def correlation(sagnac, otdr, max_lag):
    """Pearson's r over the overlap, at each lag."""
    n, lags = len(sagnac), np.arange(-max_lag, max_lag + 1)
    x, y = sagnac - sagnac.mean(), otdr - otdr.mean()
    products = signal.correlate(np.pad(y, max_lag), x, mode="valid", method="fft")
    count = n - np.abs(lags)
    (x_sum, x_squares), (y_sum, y_squares) = _overlap_sums(x, max_lag), _overlap_sums(y, max_lag)[:, ::-1]
    spread = np.sqrt((x_squares - x_sum**2 / count) * (y_squares - y_sum**2 / count))
    return (products - x_sum * y_sum / count) / spread


def _overlap_sums(x, max_lag):
    powers = np.stack([x, x * x])
    head, tail = powers[:, :max_lag].cumsum(axis=1), powers[:, : -max_lag - 1 : -1].cumsum(axis=1)
    return powers.sum(axis=1, keepdims=True) - np.hstack([head[:, ::-1], np.zeros((2, 1)), tail])
