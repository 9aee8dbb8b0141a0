"""The band of frequencies that recordings hold, which a filter may have ended early."""

import numpy as np
import xarray as xr
from jaxtyping import Shaped

from sagnac.data.schema import MISSING_ABOVE

CLIFF_DB = 35.0
"""A spectrum that falls by this much within an octave, and stays there, has been filtered."""
_SPECTRUM_SAMPLES, _SPECTRUM_CHANNELS, _SPECTRUM_SEGMENTS = 4096, 16, 4


def band_hz(rows: Shaped[np.ndarray, "row time"], rate_hz: float | None) -> float | None:
    """Half the rate or, if the rows have been through a low-pass filter, about its cutoff."""
    if rate_hz is None:
        return None
    rows = rows[(np.abs(rows, dtype=np.float64) < MISSING_ABOVE).all(1), :_SPECTRUM_SAMPLES].astype(np.float64)
    steps = np.diff(rows)  # so that the steep slope of a drift is not taken for a filter's
    if steps.shape[1] < 128 or not len(steps := steps[np.ptp(steps, axis=1) > 0]):
        return rate_hz / 2
    power = np.abs(np.fft.rfft((steps - steps.mean(1, keepdims=True)) * np.kaiser(steps.shape[1], 12))) ** 2
    level = np.median(power / power.sum(1, keepdims=True), axis=0)
    edges = np.unique(np.geomspace(16, 0.75 * len(level), 48).astype(int))
    # A quantile under the edge, as a tone over a floor ends nothing.
    below = np.array([np.quantile(level[edge // 2 : edge], 0.2) for edge in edges])
    above = np.array([np.quantile(level[edge * 5 // 4 :], 0.9) for edge in edges])
    ends = edges[below > above * 10 ** (CLIFF_DB / 10)]
    return rate_hz / 2 * (int(ends[0]) / len(level) if len(ends) else 1)


def some_rows(dataset: xr.Dataset) -> np.ndarray:
    """The first channels and samples of a few evenly spaced segments: enough for `band_hz`."""
    otdr = dataset["otdr"].variable
    segments = np.unique(np.linspace(0, len(otdr) - 1, _SPECTRUM_SEGMENTS).astype(int))
    return np.concatenate([otdr[segment, :_SPECTRUM_CHANNELS, :_SPECTRUM_SAMPLES].values for segment in segments])
