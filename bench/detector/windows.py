"""The windows of a long record, and what a model says of each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float, Shaped
from scipy import fft
from scipy.ndimage import distance_transform_edt

from sagnac.bench.detector.compatibility import samples_needed
from sagnac.bench.detector.model import Model
from sagnac.bench.signals.conditioning import fill_gaps, single_precision
from sagnac.bench.signals.sensors import channel_faults
from sagnac.data.schema import Header, name_of, segment_table
from sagnac.errors import SagnacError

NARROWEST_BINS, WIDEST_BINS = 16, 256
MIN_MOMENTS = 4
LASTING_DB = 20.0
_CHANNELS_AT_ONCE = 16

Spectra = Float[np.ndarray, "*moment channel band"]


def band_power(otdr: Shaped[np.ndarray, "channel time"], quantity: str) -> Spectra:
    blocks = np.array_split(otdr, -(-len(otdr) // _CHANNELS_AT_ONCE))
    return np.concatenate([_band_power(block, quantity) for block in blocks]) + np.finfo(np.float64).tiny ** 0.5


def excess_db(power: Spectra, moments: Spectra) -> Float[np.ndarray, " channel"]:
    """How far each channel's most raised band lies over what is usual for it at other `moments` of the record.

    What lasts all through the record still shows if it lies far over the rest of the fibre, which is also the only
    measure when there are few moments.
    """
    expected = _expected(power, power, 0.25)
    if len(moments) >= MIN_MOMENTS:
        expected = np.minimum(_expected(power, moments, 0.2), expected * 10 ** (LASTING_DB / 10))
    return np.maximum(10 * np.log10(power / expected).max(1), 0)


def _expected(power: Spectra, others: Spectra, quantile: float) -> Spectra:
    """A quiet one of `others`, moved to the present noise floor: a fade adds white noise, a gain scales all bands."""
    floor, other_floors = (np.quantile(x, 0.5, axis=-1, keepdims=True, method="lower") for x in (power, others))
    added, scaled = (np.quantile(x, quantile, axis=0) for x in (others - other_floors, others / other_floors))
    return np.maximum(floor + added, floor * scaled)


def _band_power(otdr: np.ndarray, quantity: str) -> np.ndarray:
    x = single_precision(fill_gaps(otdr))
    if quantity == "phase":  # the sine about the mean direction, which slips of whole turns leave alone
        sine, cosine = np.sin(x), np.cos(x)
        mean = np.arctan2(sine.mean(1, keepdims=True), cosine.mean(1, keepdims=True))
        x = sine * np.cos(mean) - cosine * np.sin(mean)
    ramp = np.linspace(-1, 1, x.shape[1], dtype=np.float32)
    x = x - x.mean(1, keepdims=True)
    x -= (x @ ramp / (ramp @ ramp))[:, None] * ramp
    power = np.square(np.abs(fft.rfft(x)[:, 1:]), dtype=np.float64)
    bins = power.shape[1]
    octaves = NARROWEST_BINS * 2 ** np.arange(np.log2(WIDEST_BINS // NARROWEST_BINS), dtype=int)
    starts = np.array(
        [0, *(start for start in (*octaves, *range(WIDEST_BINS, bins, WIDEST_BINS)) if start + NARROWEST_BINS <= bins)]
    )
    return np.add.reduceat(power, starts, axis=1) / np.diff(starts, append=bins)


MOMENTS = 11
"""How many steps, spread over the record, show what is baseline."""
WINDOWS_AT_ONCE = 64


class Step(NamedTuple):
    segment: int
    sample: int
    start_s: float
    """From the start of the record or, where segments have no time, of the segment. NaN if the rate is unknown."""


class Baseline(NamedTuple):
    spectra: np.ndarray
    quiet_loop: np.ndarray | None


class StepResult(NamedTuple):
    """One step in time, along the whole fibre."""

    probabilities: np.ndarray
    """(window, class); NaN where the window is undisturbed or mostly dead."""
    excess_db: np.ndarray
    dead: np.ndarray
    dead_loop: np.ndarray


@dataclass(frozen=True)
class Scanner:
    """Windows of the size of the model's segments, end to end in time and overlapping by half along the fibre."""

    model: Model
    dataset: xr.Dataset
    rate_hz: float | None
    length: int
    steps: list[Step]
    windows: np.ndarray
    """(window, channel of the window): the record's channels."""

    @classmethod
    def of(cls, model: Model, dataset: xr.Dataset, header: Header) -> "Scanner":
        length, width = samples_needed(model.card.acquisition, header), model.card.acquisition.n_channels
        if header.n_samples < length or header.n_channels < width:
            raise SagnacError(
                f"{name_of(dataset)}: it has {header.n_channels} channels of {header.n_samples} samples, and the "
                f"model's window needs {width} of {length}; give a larger record"
            )
        table = segment_table(dataset)
        if "start_m" in table and table["start_m"].nunique() > 1:
            raise SagnacError(f"{name_of(dataset)}: its segments lie at different places; use `sagnac predict`")
        offsets_s = np.zeros(len(table))
        if "start_time" in table and table["start_time"].notna().all():
            offsets_s = (table["start_time"] - table["start_time"].min()).dt.total_seconds().to_numpy()
        steps = [
            Step(segment, sample, offsets_s[segment] + sample / (header.sample_rate_hz or np.nan))
            for segment in np.argsort(offsets_s, kind="stable").tolist()
            for sample in _starts(header.n_samples, length, length).tolist()
        ]
        windows = _starts(header.n_channels, width, max(1, width // 2))[:, None] + np.arange(width)
        return cls(model, dataset, header.sample_rate_hz, length, steps, windows)

    @property
    def step_s(self) -> float:
        return self.length / (self.rate_hz or np.nan)

    @property
    def _hybrid(self) -> bool:
        return self.model.card.task.inputs.has_both

    def baseline(self) -> Baseline:
        spectra, loops = [], []
        for pick in np.unique(np.linspace(0, len(self.steps) - 1, MOMENTS).round().astype(int)):
            otdr, sagnac, _ = self._read(self.steps[pick])
            spectra.append(band_power(otdr, self.model.card.acquisition.quantity))
            if sagnac is not None:
                loops.append(sagnac)
        if self._hybrid and not loops:
            raise SagnacError(
                f"{name_of(self.dataset)}: its Sagnac channel is constant or missing, and the model needs it; "
                "scan with a model trained with --inputs otdr"
            )
        return Baseline(np.stack(spectra), min(loops, key=np.std, default=None))

    def classify(self, baseline: Baseline, min_excess_db: float, step: Step) -> StepResult:
        """Classify each window that is the most central one for a disturbed channel."""
        otdr, sagnac, dead = self._read(step)
        excess = np.where(dead, 0, excess_db(band_power(otdr, self.model.card.acquisition.quantity), baseline.spectra))
        centres = self.windows.mean(1)
        central = np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(len(excess)))
        chosen = np.unique(central[excess >= min_excess_db])
        chosen = chosen[dead[self.windows[chosen]].mean(1) <= 0.5]
        probabilities = np.full((len(self.windows), len(self.model.classes)), np.nan, np.float32)
        for start in range(0, len(chosen), WINDOWS_AT_ONCE):
            batch = chosen[start : start + WINDOWS_AT_ONCE]
            loops = None
            if baseline.quiet_loop is not None:
                # The loop hears the whole fibre, so it would bring one event's alarm to every window.
                near = np.abs(batch - central[excess.argmax()])[:, None] <= 1
                loops = np.where(near, baseline.quiet_loop if sagnac is None else sagnac, baseline.quiet_loop)
            probabilities[batch] = self.model.probabilities(otdr[self.windows[batch]], loops)
        return StepResult(probabilities, excess.astype(np.float32), dead, np.array(self._hybrid and sagnac is None))

    def _read(self, step: Step) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """One step at the model's rate, each dead channel replaced by the nearest live one, and which those are.

        The loop is None where it is dead or unused.
        """
        samples = slice(step.sample, step.sample + self.length)
        otdr = self.dataset["otdr"].variable[step.segment, :, samples].values
        sagnac = None
        if self._hybrid:
            loop = self.dataset["sagnac"].variable[step.segment, samples].values
            sagnac = None if channel_faults(loop[None, None])[0].all() else fill_gaps(loop)
        dead = channel_faults(otdr[None])[0][0]
        if dead.any() and not dead.all():
            otdr = otdr[distance_transform_edt(dead, return_distances=False, return_indices=True)[0]]
        return *self.model.at_own_rate(otdr, sagnac, self.rate_hz), dead


def _starts(size: int, length: int, hop: int) -> np.ndarray:
    """The last window ends where the record does, so that nothing is left unseen."""
    return np.unique([*range(0, size - length + 1, hop), size - length])
