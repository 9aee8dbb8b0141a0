"""A site's recordings: which of them are background, the instrument that they state, and windows of them."""

import logging
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.data import units
from sagnac.data.schema import MISSING_ABOVE, UNKNOWN, Header, find_background
from sagnac.data.store import chunk_shape
from sagnac.errors import SagnacError
from sagnac.scenarios.settings import SI_UNITS, InstrumentSettings

MOST_MISSING = 0.01
"""A channel that lacks more of a window is dead in it, as it is to every route."""
CORNER = ["segment", "channel", "sample"]

logger = logging.getLogger("sagnac")


def quiet_segments(header: Header, labels: np.ndarray, name: str, threats: Collection[str] = ()) -> np.ndarray:
    """Those of the background class, or else the unlabelled ones, or else the only class unless it is a threat."""
    background = header.background_class or find_background(header.classes, None)
    if background in header.classes:
        return np.flatnonzero(labels == background)
    if (labels == "").any():
        logger.info(f"Every unlabelled segment of {name} is taken to be background.")
        return np.flatnonzero(labels == "")
    if len(header.classes) > 1 or header.classes[0].casefold() in threats:
        raise SagnacError(
            f"{name}: none of its classes ({', '.join(header.classes)}) is marked as background; "
            "import it with --background, or give only quiet recordings"
        )
    logger.info(f"No class of {name} is marked as background, so {header.classes[0]} is taken to be.")
    return np.arange(len(labels))


def check_quantity(header: Header, name: str, known: Collection[str]) -> None:
    if header.quantity not in known:
        remedy = "import it with --quantity" if header.quantity == UNKNOWN else "convert it first"
        raise SagnacError(f"{name}: its quantity is {header.quantity}, and must be one of {', '.join(known)}; {remedy}")


def stated_instrument(header: Header, otherwise: InstrumentSettings) -> tuple[dict[str, Any], list[str]]:
    """The keys of `instrument` that the dataset states, and in words what is assumed for the rest."""
    keys = ["sample_rate_hz", "channel_spacing_m", *["gauge_length_m"] * (header.quantity in SI_UNITS)]
    stated = {key: value for key in keys if (value := getattr(header, key)) is not None}
    return stated, [
        f"instrument.{key} is {getattr(otherwise, key):g}, which the dataset does not state (--set)"
        for key in keys
        if key not in stated
    ]


def si_factor(header: Header, name: str) -> float:
    """What turns the dataset's phase, strain or strain rate into SI units."""
    if header.units == UNKNOWN and header.quantity in SI_UNITS:
        logger.info("The dataset states no units; taking them as SI (rad, m/m or 1/s).")
        return 1.0
    if header.quantity not in SI_UNITS or (factor := units.conversion(header.units, SI_UNITS[header.quantity])) is None:
        raise SagnacError(
            f"{name}: its {header.quantity} is in {header.units}, which the simulator cannot convert; "
            "give phase in rad, strain in m/m or nanostrain, or strain rate in 1/s or nanostrain/s"
        )
    return factor


def read_windows(
    dataset: xr.Dataset, header: Header, corners: np.ndarray, channels: int, samples: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Each row's number in `corners` (segment, channel, sample) and its window. Those of a chunk are read at once."""
    tiles = pd.DataFrame(corners // chunk_shape(header), columns=CORNER)
    for rows in tiles.groupby(CORNER).indices.values():
        first, last = corners[rows].min(axis=0), corners[rows].max(axis=0)
        box = dataset["otdr"].variable[tuple(map(slice, first, last + np.array([1, channels, samples])))].values
        for row, (segment, channel, sample) in zip(rows, corners[rows] - first, strict=True):
            yield int(row), box[segment, channel : channel + channels, sample : sample + samples]


def mended(window: np.ndarray) -> np.ndarray:
    """A copy whose short gaps are bridged by a line, and whose channels with longer ones are 0."""
    window = np.array(window)
    if window.dtype.kind == "f":
        present = np.abs(window) < np.float32(MISSING_ABOVE)
        for channel in np.flatnonzero(~present.all(axis=1)):
            row, known = window[channel], np.flatnonzero(present[channel])
            is_dead = len(known) < (1 - MOST_MISSING) * len(row)
            row[:] = 0 if is_dead else np.interp(np.arange(len(row)), known, row[known])
    return window


def live_channels(window: np.ndarray) -> np.ndarray:
    """A mask of those that are finite and do not stand still."""
    return np.isfinite(window).all(axis=-1) & (window != window[..., :1]).any(axis=-1)
