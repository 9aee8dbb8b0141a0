"""The instrument as a library: any strain field in, both sensors' samples out, under `jit`, `vmap` and `grad`."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from sagnac.errors import SagnacError, suggest
from sagnac.physics import loop
from sagnac.physics.interrogator import Disturbance
from sagnac.scenarios.days import draw_day
from sagnac.scenarios.geometry import draw_place, fft_length
from sagnac.scenarios.loading import MAX_WANDER_RAD, load_scenario
from sagnac.scenarios.parameters import (
    CONTINUOUS,
    Parameters,
    effective_parameters,
    parameters_of,
    phase_noise_rad_rthz,
    phase_per_elongation,
)
from sagnac.scenarios.plan import make_plan
from sagnac.scenarios.seeds import digest, whole_number
from sagnac.scenarios.sensors import Setup
from sagnac.scenarios.timing import LONG_TAPS, loop_taps

REFLECTED_SAMPLES = 256


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Instrument:
    """A JAX pytree whose leaves are the continuous `parameters`, named by their keys in the scenario."""

    parameters: dict[str, Any]
    setup: Setup = field(metadata={"static": True})

    @property
    def cells_m(self) -> np.ndarray:
        """Where along the fibre it wants the strain: the middle of each cell."""
        return self.setup.plan.geometry.cells_m(self.setup.first_cell)

    @property
    def channels_m(self) -> np.ndarray:
        return self.setup.plan.geometry.channels_m(self.setup.first_cell)

    @property
    def sample_rate_hz(self) -> float:
        return self.setup.plan.rate_hz

    @property
    def phase_noise_rad_rthz(self) -> Any:
        """Of an unfaded gauge at mid-fibre, for a coherent receiver."""
        return phase_noise_rad_rthz(self.setup.plan.scenario, self.parameters, self.setup.day.light)

    def replace(self, parameters: Parameters) -> Self:
        """The same instrument with other values of some of its parameters, which may be traced."""
        for key in parameters.keys() - self.parameters.keys():
            raise SagnacError(f"{key} is not a parameter of this instrument; {suggest(key, self.parameters)}")
        return dataclasses.replace(self, parameters=self.parameters | dict(parameters))

    def unquantised(self) -> Self:
        """The same instrument without its converters' rounding and clipping."""
        layout = dataclasses.replace(self.setup.layout, bits=None)
        return dataclasses.replace(self, setup=dataclasses.replace(self.setup, layout=layout))

    def sense(self, strain: ArrayLike, key: Array | None = None) -> tuple[Array, Array | None]:
        """The φ-OTDR's (channel, time) and the loop's (time,) phase, or None, from the fibre's (cell, time) strain.

        Both are on one clock. Without a JAX random `key`, the noise is that of the instrument's seed.
        """
        plan, strain = self.setup.plan, self._checked(strain)
        per_strain_rad = plan.geometry.cell_m * phase_per_elongation(
            plan.scenario, self.parameters["laser.wavelength_m"]
        )
        added_rad = per_strain_rad * strain
        phase_rad = jnp.pad(jax.lax.associative_scan(jnp.add, added_rad) - added_rad / 2, ((0, 0), (1, 0)), "edge")
        loop_rad = None
        if plan.scenario.loop.enabled:
            taps = loop_taps(plan.scenario, self.cells_m, LONG_TAPS, coil_m=self.parameters["loop.delay_coil_m"])
            length = fft_length(strain.shape[1] + 2 * REFLECTED_SAMPLES)
            loop_rad = loop.hear_window(added_rad, taps, plan.rate_hz, length)
        keys = None if key is None else jax.random.bits(key, (3, 2), jnp.uint32)
        return self.setup.sensors(parameters_of(plan.scenario) | self.parameters, keys).detect(
            Disturbance(phase_rad), loop_rad, 0
        )[:2]

    def _checked(self, strain: ArrayLike) -> Array:
        plan, shape = self.setup.plan, np.shape(strain)
        if len(shape) != 2 or shape[0] != len(self.cells_m) or shape[1] < 2:
            raise SagnacError(
                f"the strain has shape {shape}; give (cell, time), with a row for each of the {len(self.cells_m)} "
                "places in the instrument's cells_m"
            )
        if plan.scenario.fibre.polarization_wander_rad_s * shape[1] / plan.rate_hz > MAX_WANDER_RAD:
            raise SagnacError(
                f"the strain lasts {shape[1] / plan.rate_hz:g} s, in which the polarization turns by more than the "
                f"{MAX_WANDER_RAD} rad that the model can follow; shorten it or lower fibre.polarization_wander_rad_s"
            )
        return jnp.asarray(strain, jnp.float32)


def instrument(
    scenario: str | Path = "paper", *, seed: int = 0, settings: Mapping[str, Any] | None = None
) -> Instrument:
    """The instrument of a preset or a TOML file, on a stretch of fibre around `events.position_m`.

    The seed fixes the stretch, its scatterers and the noise. It adds no ambient strain and no events.
    """
    loaded = load_scenario(scenario, settings)
    plan = make_plan(loaded, whole_number("seed", seed), loaded.instrument.channels)
    day = draw_day(plan, plan.day_name(0))
    recording = f"rec-{digest(day.name, 'instrument')}"
    position_m, first_cell = draw_place(loaded, plan.geometry, recording)
    parameters = {key: jnp.float32(value) for key, value in effective_parameters(loaded).items()}
    fixed = digest(loaded.model_dump(exclude={table: set(keys) for table, keys in CONTINUOUS.items()}))
    return Instrument(parameters, Setup(plan, day, recording, first_cell, (position_m,), plan.geometry.layout, fixed))
