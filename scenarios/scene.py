"""One stretch of fibre during one recording: its instrument and its ambient motion, to which events are added."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array

from sagnac.physics.interrogator import Disturbance
from sagnac.physics.kernels import kernel
from sagnac.physics.waves import SensorPhases
from sagnac.scenarios.ambient import Surroundings, draw_surroundings
from sagnac.scenarios.days import Day
from sagnac.scenarios.parameters import parameters_of, stored_dtype
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.sensors import Sensors, Setup


@dataclass(frozen=True)
class Scene:
    plan: Plan
    sensors: Sensors
    surroundings: Surroundings

    def record(self, events: Sequence[SensorPhases], window: int) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """What the φ-OTDR and the loop store in the `window`-th segment, and each cell's polarization efficiency."""
        scenario, layout = self.plan.scenario, self.plan.geometry.layout
        parts = [phases[:2] for phases in events] or [_stillness(layout.cells, layout.samples + 1)]
        cells_rad, events_rad = (reduce(jnp.add, each) for each in zip(*parts, strict=True))
        waveforms, loop_rad = self.surroundings.motion(window, events_rad)
        disturbance = Disturbance(cells_rad, self.surroundings.patterns_rad, waveforms)
        otdr, sagnac, efficiency = self.sensors.detect(disturbance, loop_rad if scenario.loop.enabled else None, window)
        stored = np.asarray(otdr, dtype=stored_dtype(scenario))
        return stored, None if sagnac is None else np.asarray(sagnac), np.asarray(efficiency)


@kernel("cells", "samples")
def _stillness(cells: int, samples: int) -> tuple[Array, Array]:
    return jnp.zeros((cells, samples)), jnp.zeros(samples)


def set_scene(
    plan: Plan, day: Day, recording: str, first_cell: int, fades_m: tuple[float, ...], whole: range | None = None
) -> Scene:
    """The stretch from `first_cell`, which may be a tile of the cells `whole`. Held fades lie around `fades_m`."""
    layout = plan.geometry.layout
    sensors = Setup(plan, day, recording, first_cell, fades_m, layout).sensors(parameters_of(plan.scenario))
    near = whole or range(first_cell, first_cell + layout.cells)
    return Scene(plan, sensors, draw_surroundings(plan, day, recording, first_cell, near))
