"""A segment reduced to what a picture can show. It imports no JAX, and reads a block at a time.

Noise is never white: it rises with frequency in strain rate, and towards zero in a record that drifts. So each
octave of each channel is set against its own noise, and an event shows in whichever octaves it stands out.
"""

import math
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy.fft import irfft, next_fast_len, rfft

from sagnac.data import schema
from sagnac.errors import SagnacError
from sagnac.figures.content import Portrait, Trace

Range = tuple[float | None, float | None]
"""None leaves that end open."""
OctavePower = Float[np.ndarray, "channel column octave"]

_CANDIDATES = 9
_WATERFALL_SHAPE = (400, 400)
_TRACE_COLUMNS = 1000
_SPECTROGRAM_ROWS = 128
_BLOCK_VALUES = 4 << 20
_CACHED_VALUES = 1 << 16
_SEARCH_VALUES = 16 << 20
_LONGEST_FRAME = 1 << 16
_LONGEST_EVENT_S = 10
"""An event may fill a segment up to this long. In a longer one, what never stops is taken for noise."""
_RAISED = 30
_SLIP_RAD = 2


class Viewer:
    """Portraits of one dataset's segments, in a `band` of Hz and a `span` of seconds from a segment's start.

    Without a sample rate, these are in cycles a sample and in samples.
    """

    def __init__(self, dataset: xr.Dataset, band: Range | None = None, span: Range | None = None) -> None:
        self.dataset, self.header, self.table = dataset, schema.describe(dataset), schema.segment_table(dataset)
        known, self.rate = self.header.sample_rate_hz, self.header.sample_rate_hz or 1
        start, end = _within("--span", span, self.header.n_samples / self.rate, "s" if known else "samples")
        self.samples = slice(round(start * self.rate), round(end * self.rate))
        if self.samples.stop == self.samples.start:
            raise SagnacError(f"--span is {start:g} to {end:g}, which holds no sample; widen it")
        self.unit = "Hz" if known else "cycles a sample"
        low, high = _within("--band", band, self.rate / 2, self.unit)
        self.band = None if band is None else (low / self.rate, high / self.rate)
        self.frames = _Frames(self.samples.stop - self.samples.start, self.band)
        self.short = self.header.n_samples <= _LONGEST_EVENT_S * (known or 2000)
        self.slow = self.short and low == 0 and len(self.frames.columns) > 16

    def example(self, label: str, quantile: float = 0.75, among: int = _CANDIDATES) -> int:
        """Of evenly spaced segments with this label, the one at this `quantile` of activity; 1 is the loudest.

        Weak events show nothing, hence the default. Background gets it too, or any class would seem to differ from it.
        """
        members = np.flatnonzero(self.table["label"] == label)
        count = min(among, len(members), _SEARCH_VALUES // (self.header.n_channels * self.header.n_samples))
        if count < 2:
            return int(members[len(members) // 2])
        few = members[((np.arange(count) + 0.5) * len(members) / count).astype(int)]
        otdr = self.dataset["otdr"].variable[few][..., self.samples].values
        rows = otdr.reshape(-1, otdr.shape[-1])
        power = self._octave_power(xr.Variable(("channel", "time"), rows, fastpath=True))  # or xarray loads Dask
        peaks = np.fmax.reduce(power, axis=1).reshape(count, self.header.n_channels, -1)
        with np.errstate(divide="ignore", invalid="ignore"):
            if quantile == 1:
                activity = _mean(peaks / _quantile(peaks, 0.5, 0))
            else:  # over each channel's own highest octave, since fading changes its noise from day to day
                activity = _mean(peaks / _quantile(power[..., -1], 0.5, 1).reshape(count, -1, 1))
        order = np.argsort(np.nan_to_num(activity).max(axis=1), kind="stable")
        return int(few[order[min(int(quantile * count), count - 1)]])

    def portrait(self, segment: int, title: str, channel: int | None = None, *, traces: bool = True) -> Portrait:
        """Its trace is of `channel`, or else of the most active one."""
        header, otdr = self.header, self.dataset["otdr"].variable[segment, :, self.samples]
        otdr = otdr.compute() if otdr.size <= _BLOCK_VALUES else otdr
        excess = self._over_noise(self._octave_power(otdr))
        levels, name = _mean(excess), f"channel {channel}"
        if channel is None:
            channel = int(np.argmax((np.nan_to_num(levels).astype(float) ** 2).sum(axis=1)))
            name = f"channel {channel}, the most active"
        lines = [self._trace(name, otdr[channel], excess[channel])] if traces else []
        if traces and header.has_sagnac:
            lines.append(self._trace("Sagnac", self.dataset["sagnac"].variable[segment, self.samples]))
        fibre_m = None
        if (spacing_m := header.channel_spacing_m) and pd.notna(start_m := self.table.iloc[segment].get("start_m")):
            fibre_m = (start_m - spacing_m / 2, start_m + (header.n_channels - 0.5) * spacing_m)
        # The highest channel of each row stands for it, so that an event on a few channels of a long fibre still shows.
        rows = np.fmax.reduceat(levels, _edges(header.n_channels, _WATERFALL_SHAPE[0])[:-1], axis=0)
        span = self.samples.start / self.rate, self.samples.stop / self.rate
        first, last = ((self.samples.start + sample) / self.rate for sample in self.frames.extent)
        return Portrait(title, 10 * np.log10(rows.clip(1e-6)), header.n_channels, span, (first, last), lines, fibre_m)

    def _octave_power(self, otdr: xr.Variable) -> OctavePower:
        step = max(128, otdr.encoding.get("chunks", (1, 1))[-2])
        groups = (otdr[first : first + step] for first in range(0, len(otdr), step))
        slips = self.header.quantity == "phase"
        return np.concatenate([self.frames.power(group, self.frames.octaves, slips, self.slow) for group in groups])

    @cached_property
    def _quiet_spectrum(self) -> Float[np.ndarray, " octave"] | None:
        """The shape of the noise, from a segment of background or else an unlabelled one."""
        for label in (self.header.background_class, ""):
            if (self.table["label"] == label).any():
                otdr = self.dataset["otdr"].variable[self.example(label or "", 0.5, among=3), :, self.samples]
                shape = _shape(_quantile(self._octave_power(otdr), 0.5, 1)[:, 0])
                return shape if np.isfinite(shape).any() else None
        return None

    def _over_noise(self, power: OctavePower) -> OctavePower:
        """Unscaled, a faded channel's noise would outshine any event. A dead channel gives NaN, and is blank."""
        noise = _quantile(power, 0.5, 1)[:, 0]
        if self.short:
            shape = _shape(noise) if self._quiet_spectrum is None else self._quiet_spectrum
            noise = np.fmin(noise, 2 * shape * _quantile(noise / shape, 0.25, 1))
        return power / noise[:, None]

    def _trace(self, name: str, signal: xr.Variable, excess: np.ndarray | None = None) -> Trace:
        """Unfiltered, unless a band was asked for or noise and drift would hide an event."""
        signal, frames = signal.compute() if signal.size <= _SEARCH_VALUES else signal, self.frames
        if excess is None:
            power = frames.power(signal, frames.octaves, slow=self.slow)
            excess = power / _quantile(power, 0.5, 0)
        band, envelope = self.band, _envelope(signal, self.band)
        peaks = np.nan_to_num(excess).max(axis=0)
        if band is None and peaks.max() > _RAISED:
            raised = np.flatnonzero(peaks > max(_RAISED / 3, peaks.max() / 10))
            edges = np.array([*[6 / signal.size] * self.slow, *frames.octaves / frames.length])
            found = (edges[raised[0]] / 2, min(edges[raised[-1] + 1], 0.5))
            if _height(filtered := _envelope(signal, found)) < 0.6 * _height(envelope):
                band, envelope = found, filtered
        if band is not None:
            low, high = (f"{float(f'{edge * self.rate:.{3 if self.band else 2}g}'):g}" for edge in band)
            name = f"{name}; {low} to {high} {self.unit}"
        with np.errstate(divide="ignore"):
            power_db = 10 * np.log10(frames.power(signal, frames.rows).T)
        return Trace(name, *envelope, power_db, ((frames.rows - 0.5) / frames.length).clip(max=0.5) * self.rate)


def _within(option: str, given: Range | None, most: float, unit: str) -> tuple[float, float]:
    try:
        first, last = (None, None) if given is None else given
        low, high = float(0 if first is None else first), float(math.inf if last is None else last)
    except (TypeError, ValueError):
        raise SagnacError(f"{option} is {given}; give two numbers in {unit}, the lower first") from None
    if not 0 <= low < min(high, most):
        raise SagnacError(
            f"{option} is {low:g} to {high:g} {unit}; it must rise, and start between 0 and {most:g} {unit}"
        )
    return low, min(high, most)


def _quantile(values: np.ndarray, share: float, axis: int) -> np.ndarray:
    """Of the positive values, keeping the axis; NaN if there are none. Several times as fast as `nanquantile`."""
    ordered = np.sort(np.where(values > 0, values, np.nan), axis=axis)
    counts = np.isfinite(ordered).sum(axis=axis, keepdims=True)
    return np.take_along_axis(ordered, (share * counts).astype(int), axis=axis)


def _mean(excess: OctavePower) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(excess, axis=-1)


def _shape(noise: Float[np.ndarray, "channel octave"]) -> Float[np.ndarray, " octave"]:
    """The spectrum of the quieter channels, relative to their highest octave."""
    return _quantile(noise / noise[:, -1:], 0.25, 0)[0]


def _edges(size: int, parts: int) -> np.ndarray:
    return np.linspace(0, size, min(size, parts) + 1).astype(int)


def _read(signal: xr.Variable, start: int, stop: int) -> np.ndarray:
    values = signal[..., start:stop].values
    values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    whole = values.min() > -schema.MISSING_ABOVE and values.max() < schema.MISSING_ABOVE
    return values if whole else np.where(np.abs(values) < schema.MISSING_ABOVE, values, np.nan)


def _parts(edges: np.ndarray, step: int) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """Each block's start and stop, the columns between `edges` that it touches, and where they start in it."""
    for start in range(0, edges[-1], step):
        stop = min(start + step, edges[-1])
        columns = np.arange(edges.searchsorted(start, "right") - 1, edges.searchsorted(stop))
        yield start, stop, columns, (edges[columns] - start).clip(0)


class _Frames:
    """Overlapping Hann frames, each less its straight line, and the edges of groups of their frequency bins."""

    def __init__(self, n_samples: int, band: tuple[float, float] | None) -> None:
        length = np.clip(2 ** round(math.log2(2 * math.sqrt(n_samples))), 16, 4096)
        low, high = band or (0, 0.5)
        resolving = 2 ** math.ceil(math.log2(max(4 / (high - low), 1 / low if low else 0)))
        self.length = int(min(n_samples, max(length, min(resolving, n_samples // 4, _LONGEST_FRAME))))
        self.hop = int(max(1, np.clip(n_samples // 150, self.length // 8, self.length // 2)))
        count = (n_samples - self.length) // self.hop + 1
        self.columns = _edges(count, _WATERFALL_SHAPE[1])
        self.extent = (self.length - self.hop) / 2, (self.length - self.hop) / 2 + count * self.hop
        window, ramp = np.hanning(self.length + 2)[1:-1], np.arange(self.length) - (self.length - 1) / 2
        self.window = (window / window.sum()).astype(np.float32)
        self.line = np.array([np.full(self.length, self.length**-0.5), ramp / (np.linalg.norm(ramp) or 1)], np.float32)
        first = max(1, round(low * self.length))
        last = max(first, min(round(high * self.length), self.length // 2))
        if band and high * self.length < 0.5:
            raise SagnacError("--band is too low for so short a stretch of time; raise it, or draw a longer span")
        self.octaves, self.rows = (
            np.unique(np.geomspace(first, last + 1, parts + 1).round().astype(int))
            for parts in (max(1, round(math.log2((last + 1) / first))), _SPECTROGRAM_ROWS)
        )

    def power(self, signal: xr.Variable, bins: np.ndarray, slips: bool = False, slow: bool = False) -> np.ndarray:
        """(..., column, group): the mean power of the bins between `bins`, in each column's strongest frame.

        `slow` puts first the power of changes from frame to frame, which lie below every bin.
        """
        hop, leading = self.hop, signal.shape[:-1]
        found = np.full((math.prod(leading), len(self.columns) - 1, len(bins) - 1), np.nan)
        means = np.zeros(found.shape[:2])
        for start, stop, columns, starts in _parts(self.columns, max(1, _BLOCK_VALUES // (len(found) * hop))):
            values = _read(signal, start * hop, (stop - 1) * hop + self.length).reshape(len(found), -1)
            step = max(1, _CACHED_VALUES // values.shape[1])
            for rows in (slice(first, first + step) for first in range(0, len(values), step)):
                power, mean = self._spectra(values[rows], bins, slips)
                found[rows, columns] = np.fmax(found[rows, columns], np.fmax.reduceat(power, starts, axis=1))
                means[rows, columns] = mean[:, starts]
        if slow:
            found = np.concatenate([_slow_power(means)[..., None], found], axis=2)
        return found.reshape(*leading, *found.shape[1:])

    def _spectra(self, values: np.ndarray, bins: np.ndarray, slips: bool) -> tuple[np.ndarray, np.ndarray]:
        """(row, frame, group) and each frame's mean, which is NaN where its phase was mended."""
        raw = np.lib.stride_tricks.sliding_window_view(values, self.length, axis=1)[:, :: self.hop]
        frames: np.ndarray = np.empty(raw.shape, np.float32)
        np.subtract(raw, raw[..., :1], out=frames)  # so that an offset costs no digits, and a constant leaves nothing
        frames, means = frames.reshape(-1, self.length), raw[..., 0].astype(float).ravel()
        if slips and np.fmax.reduce(np.abs(np.diff(values)), axis=None, initial=0) > _SLIP_RAD:
            means[_mend_slips(frames)] = np.nan
        means += np.einsum("ft,t", frames, self.window)
        frames -= np.einsum("ft,kt->fk", frames, self.line) @ self.line
        frames *= self.window
        spectra = np.abs(rfft(frames, max(self.length, 2))[:, : bins[-1]])
        power = np.add.reduceat(np.square(spectra, out=spectra), bins[:-1], axis=1) / np.diff(bins)
        return power.reshape(*raw.shape[:2], -1), means.reshape(raw.shape[:2])


def _slow_power(means: Float[np.ndarray, "row column"]) -> Float[np.ndarray, "row column"]:
    """The power of what is left of the frames' means without their drift."""

    def smooth(values: np.ndarray, half: int, ends: Any) -> np.ndarray:
        padded = np.pad(values, ((0, 0), (half, half)), "reflect", reflect_type=ends)
        return np.lib.stride_tricks.sliding_window_view(padded, 2 * half + 1, axis=1).mean(axis=2)

    means, half = means - means[:, :1], means.shape[1] // 8
    power = smooth((means - smooth(means, half, "odd")) ** 2, half // 2, "even")
    # Only what lasts: an impulse shows in the bins, and here it would be smeared over a quarter of the time.
    return np.minimum(power, 3 * _quantile(power, 0.25, 1))


def _mend_slips(frames: Float[np.ndarray, "frame time"]) -> np.ndarray:
    """In a fade, phase slips by whole turns, which would outshine any event. Take such frames modulo 2π; name them."""
    steps = np.abs(np.diff(frames)).max(axis=1)
    rows = np.flatnonzero(steps > _SLIP_RAD)
    mean = np.cos(frames[rows]).mean(axis=1) + 1j * np.sin(frames[rows]).mean(axis=1)
    # Steps of over π that keep to no angle come from no unwrapping, and are the signal's own.
    slipping = (np.abs(mean) > 0.35) | (steps[rows] < 1.001 * np.pi)
    rows, centres = rows[slipping], np.angle(mean[slipping])[:, None]
    frames[rows] -= 2 * np.pi * np.round((frames[rows] - centres) / (2 * np.pi))
    return rows


def _envelope(signal: xr.Variable, band: tuple[float, float] | None) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value in each column of time, within a `band` of cycles a sample."""
    edges = _edges(signal.size, _TRACE_COLUMNS)
    low, high = np.full((2, len(edges) - 1), np.nan)
    margin = 0 if band is None else min(round(4 / (band[0] or band[1])), signal.size, _BLOCK_VALUES)
    for start, stop, columns, starts in _parts(edges, _BLOCK_VALUES):
        values = _read(signal, first := max(0, start - margin), stop + margin)
        values = (values if band is None else _band_pass(values, band, margin))[start - first : stop - first]
        low[columns] = np.fmin(low[columns], np.fmin.reduceat(values, starts))
        high[columns] = np.fmax(high[columns], np.fmax.reduceat(values, starts))
    return low, high


def _height(envelope: tuple[np.ndarray, np.ndarray]) -> float:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmax(envelope[1]) - np.nanmin(envelope[0])


def _band_pass(values: np.ndarray, band: tuple[float, float], margin: int) -> np.ndarray:
    """Without delay, and with the gain of Butterworth filters of order 4 at each edge. Gaps stay gaps."""
    known, times = np.isfinite(values), np.arange(len(values))
    if known.sum() < 2:
        return values
    filled = np.interp(times, times[known], values[known])
    ramp = times - times.mean()
    line = filled.mean() + ramp * (ramp * filled).sum() / (ramp * ramp).sum()
    padded = np.pad(filled - line, margin, "reflect")
    size = next_fast_len(len(padded), real=True)
    frequency, (low, high) = np.fft.rfftfreq(size).clip(1e-12), band
    gain = ((1 + (low / frequency) ** 8) * (1 + (high < 0.5) * (frequency / high) ** 8)) ** -0.5
    passed = irfft(rfft(padded, size) * gain, size)[margin : margin + len(values)]
    return np.where(known, passed + line * (low == 0), np.nan)
