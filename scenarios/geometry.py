"""An instrument's lengths as whole cells of fibre."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len

from sagnac.physics.fibre import position_m
from sagnac.physics.interrogator import Layout
from sagnac.scenarios.settings import Scenario

MAX_CELL_M = 1.0
CELLS_IN_PULSE = 10
CELLS_IN_GAUGE = 4


@dataclass(frozen=True)
class Geometry:
    cell_m: float
    pulse_m: float
    gauge_m: float
    """The nearest whole number of cells to the setting. Intensity has no gauge, and uses this one for `snr_db`."""
    layout: Layout

    @property
    def spacing_m(self) -> float:
        return self.layout.channel_cells * self.cell_m

    @property
    def _lead_cells(self) -> float:
        layout = self.layout
        return (layout.pulse_cells + layout.gauge_cells) / 2 + layout.spare_channels * layout.channel_cells

    def first_cell(self, start_m: float) -> int:
        """Where a stretch begins whose first channel is centred nearest to `start_m`."""
        return round(start_m / self.cell_m - self._lead_cells)

    def channels_m(self, first_cell: int) -> np.ndarray:
        """The centre of each channel."""
        return (first_cell + self._lead_cells) * self.cell_m + self.spacing_m * np.arange(self.layout.channels)

    def cells_m(self, first_cell: int) -> np.ndarray:
        """The centre of each cell."""
        return (first_cell + 0.5 + np.arange(self.layout.cells)) * self.cell_m


def geometry_of(scenario: Scenario, channels: int) -> Geometry:
    instrument = scenario.instrument
    pulse_m = position_m(instrument.pulse_width_s, scenario.fibre.group_index)
    wanted_m = min(MAX_CELL_M, pulse_m / CELLS_IN_PULSE, instrument.gauge_length_m / CELLS_IN_GAUGE)
    channel_cells = max(1, round(instrument.channel_spacing_m / wanted_m))
    cell_m = instrument.channel_spacing_m / channel_cells
    pulse_cells, gauge_cells = round(pulse_m / cell_m), round(instrument.gauge_length_m / cell_m)
    layout = Layout(
        receiver=scenario.receiver.kind,
        quantity=instrument.quantity,
        channels=channels,
        samples=instrument.samples,
        channel_cells=channel_cells,
        pulse_cells=pulse_cells,
        gauge_cells=0 if instrument.quantity == "intensity" else gauge_cells,
        bits=scenario.receiver.bits,
        spare_channels=int(scenario.receiver.kind == "direct" and scenario.receiver.crosstalk > 0),
    )
    return Geometry(cell_m, pulse_cells * cell_m, gauge_cells * cell_m, layout)


def fft_length(samples: float) -> int:
    """An even length, at least `samples`, whose real FFT is quick."""
    return 2 * int(next_fast_len(int(samples) // 2 + 1, real=True))
