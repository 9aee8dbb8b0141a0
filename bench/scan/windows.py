"""The windows of a long record, and what a model says of each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt

from sagnac.bench.compatibility import samples_needed
from sagnac.bench.faults import channel_faults
from sagnac.bench.model import Model
from sagnac.bench.preprocess import fill_gaps
from sagnac.bench.scan.disturbance import band_power, excess_db
from sagnac.data.schema import Header, name_of, segment_table
from sagnac.errors import SagnacError

MOMENTS = 11
"""How many steps, spread over the record, show what is usual."""
WINDOWS_AT_ONCE = 64


class Step(NamedTuple):
    segment: int
    sample: int
    start_s: float
    """From the start of the record or, where segments have no time, of the segment. NaN if the rate is unknown."""


class Usual(NamedTuple):
    spectra: np.ndarray
    quiet_loop: np.ndarray | None


class Look(NamedTuple):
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
        return self.model.card.task.inputs == "hybrid"

    def usual(self) -> Usual:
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
        return Usual(np.stack(spectra), min(loops, key=np.std, default=None))

    def look(self, usual: Usual, min_excess_db: float, step: Step) -> Look:
        """Classify each window that is the most central one for a disturbed channel."""
        otdr, sagnac, dead = self._read(step)
        excess = np.where(dead, 0, excess_db(band_power(otdr, self.model.card.acquisition.quantity), usual.spectra))
        centres = self.windows.mean(1)
        central = np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(len(excess)))
        chosen = np.unique(central[excess >= min_excess_db])
        chosen = chosen[dead[self.windows[chosen]].mean(1) <= 0.5]
        probabilities = np.full((len(self.windows), len(self.model.classes)), np.nan, np.float32)
        for start in range(0, len(chosen), WINDOWS_AT_ONCE):
            batch = chosen[start : start + WINDOWS_AT_ONCE]
            loops = None
            if usual.quiet_loop is not None:
                # The loop hears the whole fibre, so it would bring one event's alarm to every window.
                near = np.abs(batch - central[excess.argmax()])[:, None] <= 1
                loops = np.where(near, usual.quiet_loop if sagnac is None else sagnac, usual.quiet_loop)
            probabilities[batch] = self.model.probabilities(otdr[self.windows[batch]], loops)
        return Look(probabilities, excess.astype(np.float32), dead, np.array(self._hybrid and sagnac is None))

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
