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
from jax.core import Tracer
from jax.typing import ArrayLike

from sagnac.errors import SagnacError, suggest
from sagnac.physics import loop
from sagnac.physics.interrogator import Disturbance
from sagnac.physics.trigonometry import wrap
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
from sagnac.settings import merge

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
        return phase_noise_rad_rthz(self.setup.plan.scenario, self._values())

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

        Both are on one clock. The noise is that of the instrument's seed, and each JAX random `key` gives another.
        """
        self.check_shape(np.shape(strain))
        if np.iscomplexobj(strain):
            raise SagnacError("the strain is complex; give real values against time")
        plan, values = self.setup.plan, self._values()
        with jax.enable_x64(False):
            strain = jnp.asarray(strain, jnp.float32)
            sensors = self.setup.sensors(values, 0 if key is None else _key_words(key))
            cell_rad = plan.geometry.cell_m * phase_per_elongation(plan.scenario, values["laser.wavelength_m"])
            loop_rad = (
                self._loop_rad(strain, cell_rad, values["loop.delay_coil_m"]) if plan.scenario.loop.enabled else None
            )
            return sensors.detect(Disturbance(_phase_to_each_cell(strain, cell_rad)), loop_rad, 0)[:2]

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Refuse a strain of this shape if `sense` cannot take it."""
        if len(shape) != 2 or shape[0] != len(self.cells_m) or shape[1] < 2:
            raise SagnacError(
                f"the strain has shape {shape}; give (cell, time), with a row for each of the {len(self.cells_m)} "
                "places in the instrument's cells_m and at least 2 samples"
            )
        wander_rad_s, duration_s = self._values()["fibre.polarization_wander_rad_s"], shape[1] / self.sample_rate_hz
        if isinstance(wander_rad_s, Tracer):
            wander_rad_s = self.setup.plan.scenario.fibre.polarization_wander_rad_s
        if wander_rad_s * duration_s > MAX_WANDER_RAD:
            raise SagnacError(
                f"the strain lasts {duration_s:g} s, in which the polarization turns by more than the "
                f"{MAX_WANDER_RAD} rad that the model can follow; shorten it or lower fibre.polarization_wander_rad_s"
            )

    def _loop_rad(self, strain: Array, cell_rad: Any, coil_m: Any) -> Array:
        taps = loop_taps(self.setup.plan.scenario, self.cells_m, LONG_TAPS, coil_m=coil_m)
        length = fft_length(strain.shape[1] + 2 * REFLECTED_SAMPLES)
        change = strain - strain[:, :1]  # the loop is deaf to a static strain, but would hear its rounding
        return loop.hear_window(change, taps._replace(weights=cell_rad * taps.weights), self.sample_rate_hz, length)

    def _values(self) -> Parameters:
        """Plain numbers where they are not traced, so that their arithmetic compiles nothing."""
        values: dict[str, Any] = parameters_of(self.setup.plan.scenario)
        for key, value in self.parameters.items():
            if np.ndim(value):
                raise SagnacError(f"{key} has shape {np.shape(value)}; give one number, or map over it with jax.vmap")
            values[key] = jnp.asarray(value, jnp.float32) if isinstance(value, Tracer) else float(value)
        return values


@jax.jit
def _phase_to_each_cell(strain: Array, cell_rad: ArrayLike) -> Array:
    """Up to the cell's middle, from a sample before the first. It is wrapped, so that a long fibre loses no digits."""

    def pass_cell(entering_rad: Array, cell_strain: Array) -> tuple[Array, Array]:
        added_rad = cell_rad * jnp.concatenate([cell_strain[:1], cell_strain])
        return wrap(entering_rad + added_rad), entering_rad + added_rad / 2

    return jax.lax.scan(pass_cell, jnp.zeros(strain.shape[1] + 1), strain)[1]


def _key_words(key: Array) -> Array:
    try:
        return jax.random.bits(key, (2,), jnp.uint32)
    except (TypeError, ValueError):
        raise SagnacError("key is not one JAX random key; give one such as jax.random.key(1)") from None


def instrument(
    scenario: str | Path = "paper", *, seed: int = 0, settings: Mapping[str, Any] | None = None
) -> Instrument:
    """The instrument of a preset or a TOML file, on a stretch of fibre around `events.position_m`.

    The seed fixes the stretch, its scatterers and the noise. The day is an average one, with no ambient strain and
    no events.
    """
    loaded = load_scenario(scenario, merge({"instrument": {"samples": 16}}, settings))  # the strain sets the length
    plan = make_plan(loaded, whole_number("seed", seed), loaded.instrument.channels)
    day = dataclasses.replace(draw_day(plan, plan.day_name(0)), light=1.0, drift=1.0)
    recording = f"rec-{digest(day.name, 'instrument')}"
    position_m, first_cell = draw_place(loaded, plan.geometry, recording)
    parameters = {key: jnp.float32(value) for key, value in effective_parameters(loaded).items()}
    fixed = digest(loaded.model_dump(exclude={table: set(keys) for table, keys in CONTINUOUS.items()}))
    return Instrument(parameters, Setup(plan, day, recording, first_cell, (position_m,), plan.geometry.layout, fixed))
