"""Reading windows of quiet recordings, and the settings that their dataset states."""

import logging
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from sagnac.data.schema import UNKNOWN, Header, describe, name_of, segment_table
from sagnac.errors import SagnacError
from sagnac.physics.fibre import top_pulse_rate_hz
from sagnac.scenarios.settings import Fibre, Instrument

MAX_WINDOWS = 256
WINDOW_CHANNELS = 12
MIN_SAMPLES = 256
MAX_SAMPLES = 20_000
MAX_COUNTS = 2**16 - 1
TYPICAL_NOISE_COUNTS = 16.0
PREFIXES = {"": 1.0, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "micro": 1e-6, "n": 1e-9, "nano": 1e-9, "p": 1e-12, "pico": 1e-12}
_STRAIN = rf"({'|'.join(PREFIXES)})(?:ϵ|ε|e|m/m|strain|1|)"
UNIT_PATTERNS = {"phase": r"()rad(?:ians?)?", "strain": _STRAIN, "strain_rate": rf"{_STRAIN}/s"}

logger = logging.getLogger("sagnac")


@dataclass(frozen=True)
class Quiet:
    values: np.ndarray
    """(window, channel, time), in SI units or converter counts."""
    days: np.ndarray
    settings: dict[str, Any]
    """What the dataset states or implies, as dotted keys."""


def read_quiet(dataset: xr.Dataset) -> Quiet:
    """Up to `MAX_WINDOWS` windows, spread evenly over the dataset's quiet segments."""
    header, name, table = describe(dataset), name_of(dataset), segment_table(dataset)
    if header.quantity not in ("intensity", *UNIT_PATTERNS):
        remedy = "import it with --quantity" if header.quantity == UNKNOWN else "convert it first"
        raise SagnacError(
            f"{name}: its quantity is {header.quantity}, not intensity, phase, strain or strain_rate; {remedy}"
        )
    if header.n_samples < MIN_SAMPLES:
        raise SagnacError(f"{name}: its segments have {header.n_samples} samples; calibration needs {MIN_SAMPLES}")
    samples = header.n_samples if header.n_samples <= MAX_SAMPLES else MAX_SAMPLES // 2
    channels, segments = min(header.n_channels, WINDOW_CHANNELS), _quiet_segments(header, table["label"].values, name)
    grid = (len(segments), header.n_samples // samples, header.n_channels // channels)
    chosen = np.sort(np.random.default_rng(0).choice(math.prod(grid), min(math.prod(grid), MAX_WINDOWS), replace=False))
    rows, times, places = np.unravel_index(chosen, grid)
    windows = [
        dataset["otdr"].variable[segment, channel : channel + channels, sample : sample + samples].values
        for segment, channel, sample in zip(segments[rows], places * channels, times * samples, strict=True)
    ]
    values = np.array(windows, dtype=np.float32)
    usable, live = _usable(values, name)
    values = values[usable][:, live]
    values = _as_counts(values) if header.quantity == "intensity" else values * _unit(header, name)
    return Quiet(values, table["day"].values[segments[rows]][usable], _stated(header, samples, float(values.max())))


def _quiet_segments(header: Header, labels: np.ndarray, name: str) -> np.ndarray:
    if header.background_class in header.classes:
        return np.flatnonzero(labels == header.background_class)
    if len(header.classes) > 1:
        raise SagnacError(
            f"{name}: none of its classes ({', '.join(header.classes)}) is marked as background; "
            "import it with --background, or give only quiet recordings"
        )
    logger.info("No class is marked as background, so every segment is taken to be quiet.")
    return np.arange(len(labels))


def _usable(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Which windows and which channels to keep, so that none that is kept has a NaN or stands still."""
    sound = np.isfinite(values).all(axis=-1) & (values != values[..., :1]).any(axis=-1)
    live = sound.mean(axis=0) > 0.5
    usable = sound[:, live].all(axis=1)
    if not (live.any() and usable.any()):
        raise SagnacError(f"{name}: it has too many NaNs or dead channels; select the live channels and repeat")
    if not sound.all():
        logger.warning(f"Left out {(~live).sum()} channels and {(~usable).sum()} windows with NaNs or dead channels.")
    return usable, live


def _unit(header: Header, name: str) -> float:
    if header.units == UNKNOWN:
        logger.info("The dataset states no units; taking them as SI (rad, m/m or 1/s).")
        return 1.0
    match = re.fullmatch(UNIT_PATTERNS[header.quantity], header.units.replace(" ", "").lower())
    if match is None:
        raise SagnacError(
            f"{name}: its {header.quantity} is in {header.units}, which calibration cannot convert; "
            "give phase in rad, strain in m/m or nanostrain, or strain rate in 1/s or nanostrain/s"
        )
    return PREFIXES[match[1]]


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
    known = {"sample_rate_hz": header.sample_rate_hz, "channel_spacing_m": header.channel_spacing_m}
    if header.quantity != "intensity":
        known["gauge_length_m"] = header.gauge_length_m
    for key in (key for key, value in known.items() if value is None):
        logger.info(f"The dataset states no {key}; it is {getattr(Instrument(), key):g} unless set by --set.")
    instrument = {key: value for key, value in known.items() if value is not None} | {
        "quantity": header.quantity,
        "samples": samples,
        "channels": header.n_channels if header.n_channels <= 64 else WINDOW_CHANNELS,
    }
    fibre, rate_hz = Fibre(), header.sample_rate_hz or Instrument().sample_rate_hz
    # The recorded levels already hold whatever loss there is. Assuming more would spread them further.
    direct = {"receiver.kind": "direct", "fibre.loss_db_km": 0.0, "receiver.bits": 14 if peak < 0.75 * 2**14 else 16}
    return (direct if header.quantity == "intensity" else {"receiver.bits": 16}) | {
        "instrument": instrument,
        "fibre.length_m": min(fibre.length_m, int(top_pulse_rate_hz(1.0, fibre.group_index) / rate_hz)),
        "fibre.polarization_wander_rad_s": min(fibre.polarization_wander_rad_s, 0.1 * rate_hz / samples),
        "loop.enabled": header.has_sagnac,
    }
