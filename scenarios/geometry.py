"""An instrument's lengths as whole cells of fibre, and where on the fibre its channels lie."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy  # loads its parts on first use

from sagnac.physics.fibre import position_m
from sagnac.scenarios.seeds import generator
from sagnac.scenarios.settings import Scenario

if TYPE_CHECKING:
    from sagnac.physics.interrogator import Layout

MAX_CELL_M = 1.0
CELLS_IN_PULSE = 10
CELLS_IN_GAUGE = 4
END_MARGIN_M = 100.0


@dataclass(frozen=True)
class Geometry:
    cell_m: float
    pulse_m: float
    gauge_m: float
    """The nearest whole number of cells to the setting. Intensity has no gauge, and uses this one for `snr_db`."""
    layout: "Layout"
    fibre_cells: int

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

    def on_stretch(self, values: np.ndarray, first_cell: int) -> np.ndarray:
        """The rows of `values` for the stretch. A pulse that overhangs the fibre's end takes cells from the other."""
        return values.take(first_cell + np.arange(self.layout.cells), axis=0, mode="wrap")


def geometry_of(scenario: Scenario, channels: int) -> Geometry:
    from sagnac.physics.interrogator import Layout  # refusing a scenario should not wait for JAX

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
        frequencies=scenario.receiver.frequencies,
        spare_channels=int(scenario.receiver.kind == "direct" and scenario.receiver.crosstalk > 0),
    )
    fibre_cells = math.ceil(scenario.fibre.length_m / cell_m)
    return Geometry(cell_m, pulse_cells * cell_m, gauge_cells * cell_m, layout, fibre_cells)


def draw_place(scenario: Scenario, geometry: Geometry, recording: str) -> tuple[float, int]:
    """Where the event is, or would be, and the first cell of the channels around it. Every class draws them alike."""
    rng, length_m, spacing_m = generator(recording, "place"), scenario.fibre.length_m, geometry.spacing_m
    margin_m = min(END_MARGIN_M, length_m / 4)
    position_m = rng.uniform(*scenario.events.position_m or (margin_m, length_m - margin_m))
    span_m = geometry.layout.channels * spacing_m
    edge_m = position_m - span_m * (0.5 + scenario.events.channel_share * rng.uniform(-0.5, 0.5))
    return position_m, geometry.first_cell(min(max(edge_m, 0), length_m - span_m) + spacing_m / 2)


def fft_length(samples: float) -> int:
    """An even length, at least `samples`, whose real FFT is quick."""
    return 2 * int(scipy.fft.next_fast_len(int(samples) // 2 + 1, real=True))
