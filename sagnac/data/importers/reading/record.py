"""What a file holds, as far as its header tells."""

import math
from typing import Any, NamedTuple

import numpy as np

MAX_CHANNELS = 200_000
MAX_LOADED_BYTES = 4 << 30
"""The most that is unpacked from a file whose format can only be read whole."""
SLAB_BYTES = 32 << 20
_SAME_WITHIN = 1e-4


class BadFile(Exception):
    """Why a file cannot be imported, without its name."""


class DamagedFile(BadFile):
    """Its bytes are wrong, so reading it again cannot help."""


class Record(NamedTuple):
    """Evenly spaced samples of some channels, in one array of one file. None means that the file does not say."""

    path: str
    format: str
    variable: str
    time_axis: int
    n_channels: int
    n_samples: int
    dtype: str
    is_read_whole: bool = False
    is_deferred: bool = False
    """Probing did not unpack it, so damage within it shows only when it is read."""
    first_sample: int = 0
    """Where it starts in its array, which holds several records if its clock has gaps."""
    axis_is_assumed: bool = False
    ends_early: bool = False
    sample_rate_hz: float | None = None
    quantity: str | None = None
    units: str | None = None
    channel_spacing_m: float | None = None
    gauge_length_m: float | None = None
    start_m: float | None = None
    start_ns: int | None = None

    @property
    def slab_samples(self) -> int:
        """How many samples of every channel are read at once."""
        if self.is_read_whole:
            return self.n_samples
        return max(1, SLAB_BYTES // (self.n_channels * np.dtype(self.dtype).itemsize))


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


def positive(value: object) -> float | None:
    """`value` as a float, if it is a finite number above zero."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) and number > 0 else None


def is_same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_SAME_WITHIN)
    return bool(one == other)
