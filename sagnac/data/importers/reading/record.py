"""What a file holds: evenly spaced records, and how its axes of time and distance divide and place them."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sagnac.data.importers.inputs import BadFile

MAX_CHANNELS = 200_000
MAX_LOADED_BYTES = 4 << 30
"""The most that is unpacked from a file whose format can only be read whole."""
SLAB_BYTES = 32 << 20
ENDS_EARLY = "These files end before their header says, and what they hold is imported"

_SAME_WITHIN = 1e-4
_MOST_DRIFT = 0.005
"""The share by which a computer's time stamps may stray from the rate of the digitiser."""


class DamagedFile(BadFile):
    """Its bytes are wrong, so reading it again cannot help."""


class Record(NamedTuple):
    """Evenly spaced samples of some channels, in one array of one file. None means that the file does not say."""

    path: str
    format: str
    variable: str = ""
    time_axis: int = 0
    n_channels: int = 0
    n_samples: int = 0
    dtype: str = ""
    first_sample: int = 0
    """Where it starts in its array, which holds several records if its clock has gaps."""
    block_rows: tuple[int, int] | None = None
    """In a stack of blocks laid end to end, the first sample and the number of samples that each gives."""
    headerless: tuple[str, tuple[int, int]] | None = None
    """The type and shape of an array that its file does not describe."""
    scale: float = 1.0
    offset: float = 0.0
    fill_values: tuple[float, ...] = ()
    """A sample is the stored value times `scale` plus `offset`, or NaN if the stored value is one of these."""
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Each is a sentence that the names of files complete."""
    sample_rate_hz: float | None = None
    quantity: str | None = None
    units: str | None = None
    channel_spacing_m: float | None = None
    gauge_length_m: float | None = None
    start_m: float | None = None
    start_ns: int | None = None
    period_ns: float | None = None
    """The step of its own time stamps, which may stray a little from its rate."""
    tick_ns: int = 0
    """By how much its start may be rounded."""

    @property
    def step_ns(self) -> float:
        """From one sample to the next: by its time stamps, or else by its rate."""
        assert self.sample_rate_hz is not None
        return self.period_ns or 1e9 / self.sample_rate_hz

    def assuming(self, text: str) -> "Record":
        return self._replace(assumptions=(*self.assumptions, text))

    def noting(self, text: str) -> "Record":
        return self._replace(notes=(*self.notes, text))

    def scaled(self, scale: float, offset: float = 0.0) -> "Record":
        """With every sample multiplied by `scale` and then raised by `offset`."""
        dtype = np.result_type(self.dtype, np.float64 if offset else np.float32).name
        return self._replace(scale=self.scale * scale, offset=self.offset * scale + offset, dtype=dtype)

    def samples_of(self, stored: np.ndarray) -> np.ndarray:
        if (self.scale, self.offset, self.fill_values) == (1, 0, ()):
            return stored
        samples = stored.astype(self.dtype) * self.scale + self.offset
        samples[np.isin(stored, self.fill_values)] = np.nan
        return samples


def on_clock(record: Record, times_s: np.ndarray, origin_ns: int | None, given_hz: float | None) -> list[Record]:
    """`record` cut at each gap in its time stamps, which count from `origin_ns`, and with the rate that they show."""
    steps = np.diff(times_s)
    sampled = steps[:: max(1, len(steps) // 100_000) | 1]
    tick = float(np.median(sampled[sampled > 0] if (sampled > 0).any() else steps[steps > 0]))
    is_even = (steps >= 0.5 * tick) & (steps <= 1.5 * tick)
    if is_coarse := 8 * int((~is_even).sum()) > len(steps) > 8:  # rounded to about a sample, or to many
        is_even = (steps >= -tick) & (steps <= 2.5 * tick)
    step = float(np.mean(steps, where=is_even)) if is_even.any() else tick
    odd = np.flatnonzero(~is_even) + 1
    breaks = odd[np.abs(_lasting_shifts(times_s, odd, step)) > (tick if is_coarse else tick / 2)]
    runs = list(pairwise([0, *breaks.tolist(), len(times_s)]))
    start, stop = max(runs, key=lambda run: run[1] - run[0])
    span_s = float(times_s[stop - 1] - times_s[start])
    if not span_s > 0 or 8 * len(runs) > len(steps) > 16:
        raise BadFile("its times are not evenly spaced; resample it, or remove them and give --sample-rate")
    measured_hz = (stop - start - 1) / span_s
    strays_s = [_stray_s(times_s[first:last], measured_hz) for first, last in runs]
    if max(strays_s) > max(3 * tick, _MOST_DRIFT * span_s):
        raise BadFile("its times are not evenly spaced, so it has no one rate; resample it")
    doubt = 1.5 * strays_s[runs.index((start, stop))] / span_s
    stated = (hz for hz in (given_hz, record.sample_rate_hz) if hz)
    if (rate_hz := next((hz for hz in stated if abs(hz / measured_hz - 1) <= max(doubt, _MOST_DRIFT)), None)) is None:
        if doubt > 4 * _MOST_DRIFT:
            raise BadFile(f"its times are too coarse to give its rate, about {measured_hz:.3g} Hz; give --sample-rate")
        if record.sample_rate_hz:
            record = record.noting("The time stamps give the rate of these files, as their headers disagree with them")
        rounded = (float(f"{measured_hz:.{digits}g}") for digits in range(1, 18))
        rate_hz = next(hz for hz in rounded if abs(hz / measured_hz - 1) <= doubt + 1e-12)
    return [
        record._replace(
            first_sample=first,
            n_samples=last - first,
            sample_rate_hz=rate_hz,
            start_ns=None if origin_ns is None else origin_ns + round(times_s[first] * 1e9),
            period_ns=None if is_coarse or last - first < 2 else _period_ns(times_s[first:last], rate_hz),
            tick_ns=round(tick * 1e9) * is_coarse,
        )
        for first, last in runs
    ]


def _lasting_shifts(times_s: np.ndarray, places: np.ndarray, step_s: float) -> np.ndarray:
    """By how much the stamps from each place on are later than those before it. Jitter passes, and a gap stays."""
    sides = (np.clip(places[:, None] + side, 0, len(times_s) - 1) for side in (np.arange(-7, 0), np.arange(7)))
    before, after = (np.median(times_s[near] - near * step_s, axis=1) for near in sides)
    return after - before


def _stray_s(times_s: np.ndarray, rate_hz: float) -> float:
    """How far stamps lie from an even series, but for the odd one."""
    every = max(1, len(times_s) // 100_000) | 1
    strays_s = times_s[::every] - np.arange(0, len(times_s), every) / rate_hz
    return float(np.ptp(np.percentile(strays_s, [0.5, 99.5])))


def _period_ns(times_s: np.ndarray, rate_hz: float) -> float | None:
    """None if the rate alone places the last sample, to a tenth of a sample."""
    span_s, steps = float(times_s[-1] - times_s[0]), len(times_s) - 1
    return None if abs(span_s * rate_hz - steps) < 0.1 else 1e9 * span_s / steps


def along_fibre(record: Record, distances_m: np.ndarray) -> Record:
    """`record` with the start and the spacing of its channels. Uneven or falling distances have no spacing."""
    record = record._replace(start_m=float(distances_m[0]) if np.isfinite(distances_m[0]) else None)
    if len(distances_m) < 2:
        return record
    even, spacing_m = np.linspace(distances_m[0], distances_m[-1], len(distances_m), retstep=True)
    if spacing_m > 0 and np.abs(distances_m - even).max() <= spacing_m / 4:
        return record._replace(channel_spacing_m=float(spacing_m))
    note = "The channel spacing is unknown, as the distances in these files are uneven or fall"
    return record._replace(channel_spacing_m=None).noting(note)


def stored_dtype(dtype: np.dtype) -> str:
    """The type in which a dataset keeps samples of `dtype` exactly."""
    if dtype.kind == "c" or dtype.names == ("real", "imag"):
        raise BadFile("its samples are complex; save their phase or their intensity")
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise BadFile(f"its values are {dtype}, not integers or floats of up to 64 bits")
    return "float32" if dtype.name == "float16" else dtype.name


def check_loadable(n_bytes: int) -> None:
    if n_bytes > MAX_LOADED_BYTES:
        raise BadFile(
            f"it unpacks to {n_bytes / 2**30:,.1f} GiB, and its format is read whole, up to "
            f"{MAX_LOADED_BYTES >> 30} GiB; save it as HDF5, NPY or MAT v7.3"
        )


def is_same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_SAME_WITHIN)
    return bool(one == other)
