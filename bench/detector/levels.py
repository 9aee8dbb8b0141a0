"""Each channel's power in bands: the gate that spares the model plain noise, and the baseline that events rise over."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from jaxtyping import Bool, Float, Shaped

from sagnac.bench.signals.slips import mend_slips

WIDEST_BINS = 64
STEADY_BINS = 8
"""A narrower band is too noisy to be read alone."""
GATE_SIGMAS = 4.2
MEMORY_STEPS = 32
_LOW_EDGES = (1, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192)
_CHANNELS_AT_ONCE = 32
_POOLED_CHANNELS, _POOLED_BANDS = 4, 4

Levels = Float[np.ndarray, "*step channel band"]
"""In dB. After the bands comes one more column, for the sharpest jump between two samples."""


@cache
def band_edges(n_samples: int) -> np.ndarray:
    """FFT bins: half-octaves, and then bands narrow enough that a weak tone still shows."""
    end = n_samples // 2 + 1
    starts = (*_LOW_EDGES, *range(_LOW_EDGES[-1] + WIDEST_BINS, end, WIDEST_BINS))
    return np.array([1, *(start for start in starts[1:] if start + STEADY_BINS <= end), max(end, 2)])


def spectra(x: Shaped[np.ndarray, "*rows time"]) -> Shaped[np.ndarray, "*rows bin"]:
    """Of each row less the line between its ends, whose jump would otherwise leak into every band."""
    x = np.subtract(x, x[..., :1], dtype=np.result_type(x.dtype, np.float32)).astype(np.float32, copy=False)
    ends = max(1, x.shape[-1] // 32)
    rise = x[..., -ends:].mean(-1, keepdims=True) - x[..., :ends].mean(-1, keepdims=True)
    x -= rise * (np.arange(x.shape[-1], dtype=np.float32) / max(1, x.shape[-1] - ends))
    return scipy.fft.rfft(x, overwrite_x=True)


def band_levels(x: Shaped[np.ndarray, "channel time"], in_radians: bool = False) -> Levels:
    """A phase's slips of whole turns are left out: they are loud, and say only that the channel has faded."""
    edges, found = band_edges(x.shape[-1]), []
    for start in range(0, len(x), _CHANNELS_AT_ONCE):
        rows = x[start : start + _CHANNELS_AT_ONCE]
        rows = mend_slips(rows[None], False)[0] if in_radians and rows.dtype.kind == "f" else rows
        jumps = np.subtract(rows[:, 1:], rows[:, :-1], dtype=np.result_type(x.dtype, np.float32))
        peak = np.maximum(jumps.max(1), -jumps.min(1))[:, None]
        peak = np.where(peak > 0, peak, 1)
        # In units of the peak, since squares of strain can leave float32's range.
        parts = spectra(rows).view(np.float32)
        parts /= peak
        power = np.add.reduceat(np.square(parts, out=parts), 2 * edges[:-1], axis=1) / np.diff(edges)
        found.append(10 * np.log10(np.hstack([power + 1e-20, np.ones_like(peak)])) + 20 * np.log10(peak))
    return np.concatenate(found, dtype=np.float32)


class Gate:
    """Tells which channels are, within chance, as they were when the model last found nothing in them.

    So whatever the model takes for a threat is judged for as long as it lasts, however steady or widespread.
    """

    def __init__(self, n_channels: int, n_samples: int) -> None:
        # The square of the greatest of n normal values scatters about as a mean of this many bins does.
        bins = np.append(np.diff(band_edges(n_samples)), (np.log(n_samples) / 1.5) ** 2)
        self.spread = (1 / (9 * bins)).astype(np.float32)
        self.cleared_db = np.zeros((n_channels, len(bins)), np.float32)
        self.counts = np.zeros((n_channels, 1), np.float32)

    def changed(self, levels: Float[np.ndarray, "step channel band"]) -> Bool[np.ndarray, "step channel"]:
        """In one band or several, on one channel or its neighbours too, upwards or downwards."""
        # Paulson's approximation turns a ratio of two mean squares into standard deviations.
        root, usual = 10 ** (np.clip(levels - self.cleared_db, -60, 60) / 30), self.spread / np.maximum(self.counts, 1)
        sigmas = ((1 - usual) * root - (1 - self.spread)) / np.sqrt(usual * root**2 + self.spread)
        changed = np.broadcast_to(self.counts[:, 0] == 0, levels.shape[:2]).copy()
        for in_bands in (
            sigmas,
            _pooled(sigmas, _POOLED_BANDS, 2),
            sigmas.sum(2, keepdims=True) / len(self.spread) ** 0.5,
        ):
            for pooled in (in_bands, _pooled(in_bands, _POOLED_CHANNELS, 1)):
                changed |= np.abs(pooled).max(2) > GATE_SIGMAS
        return changed

    def learn(
        self, levels: Levels, changed: Bool[np.ndarray, " channel"], cleared: Bool[np.ndarray, " channel"]
    ) -> None:
        self.counts[changed | ~cleared] = 0
        self.counts[cleared] += 1
        # A running mean of power, kept in dB.
        share = 1 / np.maximum(self.counts, 1)
        mean = (1 - share) * 10 ** (np.clip(self.cleared_db - levels, -60, 60) / 10) + share
        self.cleared_db = levels + 10 * np.log10(mean)


def _pooled(sigmas: np.ndarray, size: int, axis: int) -> np.ndarray:
    """Each with the `size` - 1 before it, in standard deviations again."""
    pooled = sigmas.copy()
    for shift in range(1, size):
        pooled.swapaxes(0, axis)[shift:] += sigmas.swapaxes(0, axis)[:-shift]
    return pooled / size**0.5


@dataclass
class Baseline:
    """What is usual for each channel, from the record's past alone. It falls quickly and rises slowly."""

    usual_db: np.ndarray
    counts: np.ndarray

    def rise_db(self, levels: Levels, live: np.ndarray) -> Float[np.ndarray, "channel band"]:
        """Over the baseline or, for a channel that has none yet, over the quieter part of the fibre."""
        usual = self.usual_db
        if not self.counts[live].all():
            usual = np.where(self.counts[:, None] > 0, usual, np.quantile(levels[live], 0.25, axis=0))
        rise = np.where(live[:, None], levels - usual, 0)[:, :-1]
        return np.hstack([rise[:, :2].mean(1, keepdims=True), rise[:, 2:]])

    def learn(self, levels: Levels, ordinary: np.ndarray) -> None:
        self.counts = self.counts + ordinary
        change, is_first = levels - self.usual_db, self.counts[:, None] == 1
        rate = 1 / np.clip(self.counts, 1, MEMORY_STEPS)[:, None]
        move = np.where(is_first, change, rate * np.clip(change, -6, 3) + np.minimum(change + 6, 0) / 2)
        self.usual_db = (self.usual_db + move * ordinary[:, None]).astype(np.float32)
