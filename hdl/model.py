"""A bit-true model of the correlator: the same integers in give the same integers out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from sagnac.errors import SagnacError
from sagnac.hdl.core import FRACTION_BITS, ONE, Core, Flag, Result, Thresholds

Windows = Int[np.ndarray, "window time"]

_integer_root = np.frompyfunc(math.isqrt, 1, 1)


class Peaks(NamedTuple):
    """Each window's lag in samples, the correlation at and beside it, the rival peak, and the verdict."""

    lag: Int[np.ndarray, " window"]
    peak: Float[np.ndarray, " window"]
    before: Float[np.ndarray, " window"]
    after: Float[np.ndarray, " window"]
    rival: Float[np.ndarray, " window"]
    valid: Bool[np.ndarray, " window"]

    @classmethod
    def from_results(cls, results: Sequence[Result]) -> "Peaks":
        flags, lag, peak, before, after, rival = np.array(results, np.int64).reshape(-1, len(Result._fields)).T
        return cls(lag, peak / ONE, before / ONE, after / ONE, rival / ONE, flags == Flag.VALID)


def quantise(windows: Float[np.ndarray, "window time"], core: Core) -> Windows:
    """Scale each window to the core's full range and round. One that is not finite becomes silence."""
    values = np.where(np.isfinite(windows).all(axis=1, keepdims=True), windows, 0).astype(np.float64)
    largest = np.abs(values).max(axis=1, keepdims=True)
    return np.rint(values / np.where(largest > 0, largest, 1) * core.full_scale).astype(np.int32)


def check_windows(sagnac: np.ndarray, otdr: np.ndarray, core: Core) -> None:
    """Refuse samples that the core's ports could not carry."""
    for name, windows in (("sagnac", sagnac), ("otdr", otdr)):
        if windows.shape != (len(sagnac), core.window):
            raise SagnacError(f"{name} has shape {windows.shape}; give both streams as (windows, {core.window})")
        if windows.dtype.kind not in "iu" or ((windows > core.full_scale) | (windows < -core.full_scale - 1)).any():
            raise SagnacError(f"{name} must hold signed {core.sample_width}-bit integers; pass it through quantise")


def correlate(sagnac: Windows, otdr: Windows, core: Core, thresholds: Thresholds) -> list[Result]:
    """The core's result for each window."""
    check_windows(sagnac, otdr, core)
    return [search(coefficients(x, y, core), thresholds) for x, y in zip(sagnac, otdr, strict=True)]


def coefficients(x: Int[np.ndarray, " time"], y: Int[np.ndarray, " time"], core: Core) -> Int[np.ndarray, " lag"]:
    """The correlation of `x[t]` with `y[t + lag]` over their overlap, for each lag, in units of `1 / ONE`."""
    # BLAS sums integers exactly while they fit a double's 53 bits; beyond that, Python's integers do.
    exact = np.float64 if core.window * (core.full_scale + 1) ** 2 <= 2**53 else object
    x_exact, y_exact = x.astype(exact), y.astype(exact)
    margin = np.zeros(core.max_lag, exact)
    dot = _unbounded(np.correlate(np.concatenate([margin, y_exact, margin]), x_exact, "valid"))

    lags = np.arange(-core.max_lag, core.max_lag + 1)
    overlap = _unbounded(core.window - np.abs(lags))
    x_sum, y_sum = _overlap_sums(x_exact, lags), _overlap_sums(y_exact, -lags)
    covariance = overlap * dot - x_sum * y_sum
    x_spread = overlap * _overlap_sums(x_exact * x_exact, lags) - x_sum * x_sum
    y_spread = overlap * _overlap_sums(y_exact * y_exact, -lags) - y_sum * y_sum

    magnitude = (np.abs(covariance) << FRACTION_BITS) // np.maximum(_integer_root(x_spread * y_spread), 1)
    return np.where(covariance < 0, -magnitude, magnitude).astype(np.int64)


def search(scores: Int[np.ndarray, " lag"], thresholds: Thresholds) -> Result:
    """Find the peak and its rival among one window's coefficients, and judge them."""
    max_lag = len(scores) // 2
    padded = np.pad(scores, 1)
    left, middle, right = np.abs(padded[:-2]), np.abs(scores), np.abs(padded[2:])
    summits = np.sort(middle[(middle > left) & (middle >= right)])
    best = int(middle.argmax()) if len(summits) else max_lag
    before, peak, after = padded[best : best + 3].tolist()
    rival = int(summits[-2]) if len(summits) > 1 else 0
    lag = best - max_lag
    faults = {
        Flag.SILENT: peak == 0,
        Flag.TOO_LOW: abs(peak) < thresholds.min_peak,
        Flag.RIVALLED: rival * ONE > abs(peak) * thresholds.max_rival,
        Flag.AT_LIMIT: abs(lag) == max_lag,
    }
    flags = Flag(sum(flag for flag, found in faults.items() if found)) or Flag.VALID
    return Result(flags, lag, peak, before, after, rival)


def _overlap_sums(values: Shaped[np.ndarray, " time"], lags: Int[np.ndarray, " lag"]) -> Shaped[np.ndarray, " lag"]:
    """Sums that leave out the last `lag` values, or the first `-lag` where it is negative."""
    running = np.concatenate([np.zeros(1, values.dtype), np.cumsum(values)])
    return _unbounded(running[len(values) - np.maximum(lags, 0)] - running[np.maximum(-lags, 0)])


def _unbounded(integers: Shaped[np.ndarray, " lag"]) -> Shaped[np.ndarray, " lag"]:
    """The same values as Python integers, whose products cannot overflow."""
    return integers if integers.dtype == object else integers.astype(np.int64).astype(object)
