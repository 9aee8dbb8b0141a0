"""Reading windows of quiet recordings, and the settings that their dataset states."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from sagnac.data.schema import Header, describe, name_of, segment_table
from sagnac.errors import SagnacError
from sagnac.physics.fibre import top_pulse_rate_hz
from sagnac.scenarios.background import site
from sagnac.scenarios.settings import SI_UNITS, Fibre, InstrumentSettings

MAX_WINDOWS = 256
WINDOW_CHANNELS = 12
MIN_SAMPLES = 256
MAX_SAMPLES = 20_000
MAX_COUNTS = 2**16 - 1
TYPICAL_NOISE_COUNTS = 16.0

logger = logging.getLogger("sagnac")


@dataclass(frozen=True)
class QuietWindows:
    values: np.ndarray
    """(window, channel, time), in SI units or converter counts."""
    days: np.ndarray
    settings: dict[str, Any]
    """What the dataset states or implies, as dotted keys."""


def read_quiet(dataset: xr.Dataset) -> QuietWindows:
    """Up to `MAX_WINDOWS` windows, spread evenly over the dataset's quiet segments."""
    header, name, table = describe(dataset), name_of(dataset), segment_table(dataset)
    site.check_quantity(header, name, ("intensity", *SI_UNITS))
    if header.n_samples < MIN_SAMPLES:
        raise SagnacError(f"{name}: its segments have {header.n_samples} samples; calibration needs {MIN_SAMPLES}")
    samples = header.n_samples if header.n_samples <= MAX_SAMPLES else MAX_SAMPLES // 2
    channels = min(header.n_channels, WINDOW_CHANNELS)
    segments = site.quiet_segments(header, table["label"].to_numpy(), name)
    grid = (len(segments), header.n_samples // samples, header.n_channels // channels)
    chosen = np.sort(np.random.default_rng(0).choice(math.prod(grid), min(math.prod(grid), MAX_WINDOWS), replace=False))
    rows, times, places = np.unravel_index(chosen, grid)
    values = np.empty((len(chosen), channels, samples), np.float32)
    corners = np.c_[segments[rows], places * channels, times * samples]
    for row, window in site.read_windows(dataset, header, corners, channels, samples):
        values[row] = window
    usable, live = _usable(values, name)
    values = values[usable][:, live]
    values = _as_counts(values) if header.quantity == "intensity" else values * site.si_factor(header, name)
    return QuietWindows(
        values, table["day"].values[segments[rows]][usable], _stated(header, samples, float(values.max()))
    )


def _usable(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Which windows and which channels to keep, so that none that is kept has a NaN or stands still."""
    sound = site.live_channels(values)
    live = sound.mean(axis=0) > 0.5
    usable = np.asarray(sound[:, live].all(axis=1))
    if not (live.any() and usable.any()):
        raise SagnacError(f"{name}: it has too many NaNs or dead channels; select the live channels and repeat")
    if not sound.all():
        logger.warning(f"Left out {(~live).sum()} channels and {(~usable).sum()} windows with NaNs or dead channels.")
    return usable, live


def _as_counts(values: np.ndarray) -> np.ndarray:
    """The direct detector stores unsigned 16-bit counts. Volts and signed counts are mapped onto those."""
    noise = float(np.median(np.diff(values).std(axis=-1))) / np.sqrt(2)
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high <= MAX_COUNTS and noise >= 1:
        return values
    scale = min(TYPICAL_NOISE_COUNTS / noise, MAX_COUNTS / 4 / (high - low))
    shift = MAX_COUNTS / 16 - scale * low
    logger.warning(f"The intensity is not in unsigned counts; simulated counts will be {scale:.6g} * it + {shift:.6g}.")
    return scale * values + shift


def _stated(header: Header, samples: int, peak: float) -> dict[str, Any]:
    known, assumptions = site.stated_instrument(header, InstrumentSettings())
    for assumption in assumptions:
        logger.info(f"Assumed: {assumption}")
    instrument = known | {
        "quantity": header.quantity,
        "samples": samples,
        "channels": header.n_channels if header.n_channels <= 64 else WINDOW_CHANNELS,
    }
    fibre, rate_hz = Fibre(), header.sample_rate_hz or InstrumentSettings().sample_rate_hz
    # The recorded levels already hold whatever loss there is. Assuming more would spread them further.
    direct = {"receiver.kind": "direct", "fibre.loss_db_km": 0.0, "receiver.bits": 14 if peak < 0.75 * 2**14 else 16}
    return (direct if header.quantity == "intensity" else {"receiver.bits": 16}) | {
        "instrument": instrument,
        "fibre.length_m": min(fibre.length_m, int(top_pulse_rate_hz(1.0, fibre.group_index) / rate_hz)),
        "fibre.polarization_wander_rad_s": min(fibre.polarization_wander_rad_s, 0.1 * rate_hz / samples),
        "loop.enabled": header.has_sagnac,
    }
