"""The signs that a stretch of fibre has failed: it is dead, or steadily noisy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sagnac.bench.detector.tracks import runs

DEAD, NOISY = "dead-fibre", "noisy-fibre"
NOISY_DB, SILENT_DB = 10.0, 20.0
"""Three quarters of a channel's bands lie so far over its baseline, or under it."""
STEADY_DB = 1.5
"""Noise keeps the upper half of the bands within this of their mean so far."""
SUDDEN_DB = 8.0
"""A rise within two steps that no fade makes."""


@dataclass
class FaultSigns:
    """For each channel, the signs of a fault so far."""

    dead_steps: np.ndarray
    noisy_steps: np.ndarray
    sure_steps: np.ndarray
    """Those of its noisy steps in which the model was sure of a threat."""
    noise_db: np.ndarray
    is_sudden: np.ndarray
    last_db: np.ndarray
    second_last_db: np.ndarray

    def count(
        self, dead: np.ndarray, noisy: np.ndarray, level_db: np.ndarray, is_sure: np.ndarray, least_steps: int
    ) -> None:
        """Traffic swells and passes, and a fade comes on slowly. A broken fibre is noisy at once, and stays so."""
        is_steady = (self.noisy_steps > 0) & (np.abs(level_db - self.noise_db) < STEADY_DB)
        goes_on = noisy & (is_steady | (self.noisy_steps >= least_steps))
        jumps = level_db - np.minimum(self.last_db, self.second_last_db) > SUDDEN_DB
        self.is_sudden = noisy & (jumps | (self.is_sudden > 0))
        steps = self.noisy_steps * goes_on
        self.noise_db = (self.noise_db * steps + level_db) / (steps + 1)
        self.dead_steps, self.noisy_steps = (self.dead_steps + 1) * dead, steps + noisy
        self.sure_steps = self.sure_steps * goes_on + (noisy & is_sure)
        self.last_db, self.second_last_db = level_db, self.last_db

    def stretches(self, fewest: int, least_steps: int, window_channels: int) -> Iterator[tuple[str, int, int, int]]:
        """The class of each fault of at least `fewest` channels, its start and stop, and the steps it has lasted."""
        for start, stop in runs(self.dead_steps > 0):
            if stop - start >= fewest:
                yield DEAD, start, stop, int(np.median(self.dead_steps[start:stop]))
        for start, stop in runs(self.noisy_steps >= least_steps, bridged=2):
            steps, is_wide = self.noisy_steps[start:stop], stop - start > 2 * window_channels
            # Steady noise at one place, of which the model is sure, is a threat such as a leak.
            is_threat = 2 * self.sure_steps[start:stop].sum() > steps.sum()
            if is_wide or (self.is_sudden[start:stop].sum() >= fewest and not is_threat):
                yield NOISY, start, stop, int(np.median(steps))
