"""A record together with its Sagnac signal."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sagnac.data.importers import formats
from sagnac.data.importers.entries import Source
from sagnac.data.importers.formats.record import BadFile, Record

_MOST_SURPLUS = 0.01
_MOST_LAG_S = 0.01
_FILTER_REACH = 10
"""Samples of the slower rate on each side of `resample_poly`'s filter."""


class Part(NamedTuple):
    """A record, with the Sagnac signal that goes with it: a channel of `loop`, which may be the record itself."""

    source: Source
    record: Record
    loop: Record | None = None
    loop_channel: int = 0
    loop_ratio: tuple[int, int] = (1, 1)
    """So many samples of the record last as long as so many of `loop`."""

    @property
    def holds_loop(self) -> bool:
        return self.loop is not None and (self.loop.path, self.loop.variable) == (
            self.record.path,
            self.record.variable,
        )

    @property
    def n_channels(self) -> int:
        """φ-OTDR channels."""
        return self.record.n_channels - self.holds_loop

    def file_channels(self, first: int, count: int) -> slice | np.ndarray:
        """Where some φ-OTDR channels are in the record."""
        if not self.holds_loop:
            return slice(first, first + count)
        channels = np.arange(first, first + count)
        return channels + (channels >= self.loop_channel)

    @property
    def loop_dtype(self) -> str | None:
        return np.result_type(self.loop.dtype, np.float32).name if self.loop else None

    def stating(self, **metadata: Any) -> "Part":
        record = self.record._replace(**metadata)
        return self._replace(record=record, loop=record if self.holds_loop else self.loop)

    def read_loop(self, start: int, stop: int) -> np.ndarray:
        """The Sagnac signal (1, time) at samples `start` to `stop` of the record."""
        assert self.loop is not None
        channel, (up, down) = slice(self.loop_channel, self.loop_channel + 1), self.loop_ratio
        if up == down:
            return formats.read(self.loop, channel, start, stop)
        from scipy.signal import resample_poly  # slow to import, and seldom needed

        # Whole periods of the two rates, beyond the filter's reach, give the samples of resampling it all at once.
        margin = -(-_FILTER_REACH // min(up, down))
        first, last = max(0, start // up - margin), -(-stop // up) + margin
        samples = formats.read(self.loop, channel, first * down, min(last * down, self.loop.n_samples))
        resampled = resample_poly(samples.astype(float), up, down, axis=1, padtype="edge")
        return resampled[:, start - first * up : stop - first * up].astype(self.loop_dtype)


def with_loop(part: Part, loop: Record, channel: int | None, rates_hz: tuple[float | None, float | None]) -> Part:
    """`part` with a `channel` of `loop`. `rates_hz` are those to assume for the two, where their files state none."""
    part, record = part._replace(loop=loop, loop_channel=channel or 0), part.record
    if channel is None and loop.n_channels > 1:
        raise BadFile(f"its Sagnac signal has {loop.n_channels} channels; choose one with --sagnac-channel")
    if part.loop_channel >= loop.n_channels or part.n_channels == 0:
        raise BadFile(f"it has {loop.n_channels} channels, too few for Sagnac channel {channel} (they count from 0)")
    if part.holds_loop:
        return part
    if record.start_ns and loop.start_ns and (lag_s := abs(record.start_ns - loop.start_ns) / 1e9) > _MOST_LAG_S:
        raise BadFile(f"it and its Sagnac signal start {lag_s:g} s apart; check that they belong together")
    rate_hz, loop_rate_hz = record.sample_rate_hz or rates_hz[0], rates_hz[1] or loop.sample_rate_hz
    exact = rate_hz / loop_rate_hz if rate_hz and loop_rate_hz else 1
    ratio = Fraction(exact).limit_denominator(10_000)
    surplus = math.ceil(loop.n_samples * ratio) - record.n_samples
    if not 0 <= surplus <= _MOST_SURPLUS * record.n_samples or abs(ratio / exact - 1) * record.n_samples > 0.5:
        raise BadFile(
            f"it has {record.n_samples:,} samples and its Sagnac signal {loop.n_samples:,}, which is not the same "
            "time; if their rates differ, give --sample-rate and --sagnac-rate"
        )
    return part._replace(loop_ratio=ratio.as_integer_ratio())
