"""The correlator's parameters and number formats, as `rtl/sagnac_correlator.v` defines them."""

from dataclasses import asdict, dataclass
from enum import IntFlag
from typing import NamedTuple

from sagnac.errors import SagnacError

FRACTION_BITS = 22
ONE = 1 << FRACTION_BITS
"""A correlation coefficient of 1 in the core's fixed point."""


@dataclass(frozen=True)
class Core:
    """One build of the correlator. The defaults and the limits are those of the Verilog."""

    sample_width: int = 16
    window: int = 10_000
    max_lag: int = 128
    multipliers: int = 20

    def __post_init__(self) -> None:
        for name, low, high in (
            ("sample_width", 2, 24),
            ("max_lag", 1, 16_384),
            ("window", 2 * self.max_lag + 1, 1 << 20),
            ("multipliers", 2, 2 * self.max_lag),
        ):
            if not low <= getattr(self, name) <= high:
                raise SagnacError(f"the correlator's {name} is {getattr(self, name)}; it must be from {low} to {high}")
        if self.multipliers % 2:
            raise SagnacError(f"the correlator's multipliers is {self.multipliers}; it must be even")

    @property
    def parameters(self) -> dict[str, int]:
        """The Verilog parameters that build this core."""
        return {name.upper(): value for name, value in asdict(self).items()}

    @property
    def full_scale(self) -> int:
        """The largest sample. The smallest is `-full_scale - 1`."""
        return (1 << (self.sample_width - 1)) - 1


class Thresholds(NamedTuple):
    """The values on the `min_peak` and `max_rival` ports."""

    min_peak: int
    max_rival: int

    @classmethod
    def from_fractions(cls, min_peak: float, max_rival: float) -> "Thresholds":
        for name, value in (("min_peak", min_peak), ("max_rival", max_rival)):
            if not 0 <= value <= 1:
                raise SagnacError(f"the correlator's {name} is {value}; it must be between 0 and 1")
        return cls(round(min_peak * ONE), round(max_rival * ONE))


class Flag(IntFlag):
    """Either `VALID`, or every reason why not."""

    VALID = 1
    SILENT = 2
    TOO_LOW = 4
    RIVALLED = 8
    AT_LIMIT = 16


class Result(NamedTuple):
    """What the core says of one window. Coefficients are in units of `1 / ONE`."""

    flags: Flag
    lag: int
    peak: int
    before: int
    after: int
    rival: int

    @classmethod
    def from_word(cls, word: int) -> "Result":
        """Split one transfer of `m_axis_result_tdata` into its fields."""
        data = word.to_bytes(16, "little")
        spans = ((0, 2), (2, 4), (4, 7), (7, 10), (10, 13), (13, 16))
        flags, *numbers = (int.from_bytes(data[start:stop], "little", signed=True) for start, stop in spans)
        return cls(Flag(flags), *numbers)
