"""From a segment to its lag: windows, the engine, the sub-sample peak, and whether to believe it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped

from sagnac.bench.signals.align.correlate import float_engine
from sagnac.bench.signals.align.streams import Streams, matched_streams, matches_for
from sagnac.bench.signals.align.weights import standard_errors
from sagnac.bench.signals.conditioning import single_precision
from sagnac.bench.signals.settings import AlignmentSettings
from sagnac.hdl.model import Peaks

Engine = Callable[..., Peaks]

MIN_SAMPLES = 64
"""A shorter segment gets no valid lag."""
END_SHARE = 0.04
"""Of a window, at each end: its taper and a little more."""


class Lag(NamedTuple):
    samples: float
    """Positive when the φ-OTDR stream is late. Where it is not valid, this is the fallback."""
    peak: float
    """The correlation there. Its sign tells on which side of the loop's midpoint the source is."""
    valid: bool
    uncertainty: float
    """The standard error, in samples."""
    channels: tuple[int, ...]
    """The φ-OTDR channels that were summed."""


_NO_LAG = Lag(0.0, 0.0, False, np.inf, ())


def estimate_lag(
    otdr: Shaped[np.ndarray, "channel time"],
    sagnac: Shaped[np.ndarray, " time"],
    quantity: str,
    settings: AlignmentSettings,
    engine: Engine = float_engine,
) -> Lag:
    """The lag of one segment that has no gaps."""
    if len(sagnac) < MIN_SAMPLES:
        return _NO_LAG._replace(samples=settings.fallback_lag)
    window = min(settings.window, len(sagnac))
    max_lag = min(settings.max_lag, window // 4)
    streams = [
        matched_streams(
            single_precision(otdr[:, part]), single_precision(sagnac[part]), match, max_lag, settings.revision
        )
        for part in _windows(len(sagnac), window)
        for match in matches_for(quantity)
    ]
    pairs = np.stack([part.pair for part in streams], axis=1)
    peaks = engine(*pairs, max_lag=max_lag, min_peak=settings.min_peak, max_rival=settings.max_rival)
    lag = _combine([_judge(part, Peaks(*found), settings) for part, *found in zip(streams, *peaks, strict=True)])
    return lag if lag.valid else lag._replace(samples=settings.fallback_lag)


def _windows(n_samples: int, window: int) -> list[slice]:
    count = 1 + -(-2 * (n_samples - window) // window)
    return [slice(start, start + window) for start in np.linspace(0, n_samples - window, count, dtype=int)]


def _judge(streams: Streams, found: Peaks, settings: AlignmentSettings) -> Lag:
    """Refine one window's peak with a parabola, and hold it against the noise."""
    peak, before, after, rival = map(float, (found.peak, found.before, found.after, found.rival))
    curvature = 2 * peak - before - after
    if peak == 0 or curvature == 0:
        return _NO_LAG
    samples = int(found.lag) + min(max((after - before) / (2 * curvature), -0.5), 0.5)
    uncertainty, peak_error = standard_errors(np.asarray(streams.cross), samples, streams.pair.shape[-1])
    uncertainty /= abs(peak)  # the weaker the peak, the more the weights have fitted the noise that measures it
    # Two peaks of nearly equal height share most of their noise, so their difference is surer than either.
    stands_out = 1 - rival / abs(peak) >= 2 * (settings.min_margin * peak_error) ** 2
    valid = bool(found.valid) and stands_out and uncertainty <= settings.max_uncertainty
    if valid and settings.revision > 1:
        valid = not _rests_on_the_ends(np.asarray(streams.pair), int(found.lag))
    return Lag(samples, peak, valid, uncertainty, tuple(np.flatnonzero(np.asarray(streams.channels)).tolist()))


def _rests_on_the_ends(pair: Shaped[np.ndarray, "2 time"], lag: int) -> bool:
    """The window cuts a loud tone off at the same moments in both streams, which passes for a burst with no lag."""
    products, end = pair[0] * np.roll(pair[1], -lag), round(END_SHARE * pair.shape[1])
    return 2 * abs(products[end:-end].sum()) < abs(products.sum())


def _combine(windows: list[Lag]) -> Lag:
    """The surest window speaks for the segment, unless most valid windows contradict it."""
    best = min(windows, key=lambda lag: (not lag.valid, lag.uncertainty))
    agreement = [abs(lag.samples - best.samples) <= 1 for lag in windows if lag.valid]
    return best._replace(valid=2 * sum(agreement) > len(agreement))


def delay(x: Shaped[np.ndarray, "*rows time"], samples: int) -> Shaped[np.ndarray, "*rows time"]:
    """`x` later by a whole number of samples. The gap is filled with a mirror image, so the noise stays as it was."""
    n = x.shape[-1]
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(max(samples, 0), max(-samples, 0))], mode="reflect")
    return padded[..., :n] if samples > 0 else padded[..., -n:]
