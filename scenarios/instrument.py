"""The φ-OTDR and the Sagnac loop on one stretch of fibre: strain in, stored samples out.

Nothing here knows of classes or sources.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from sagnac.errors import SagnacError, suggest
from sagnac.physics import budget, laser, loop
from sagnac.physics.fibre import echo_amplitude, phase_per_elongation_rad_m
from sagnac.physics.interrogator import Detector, Disturbance, Laser, Layout, Moment, Stretch, interrogate
from sagnac.physics.receivers import quadrature_noise
from sagnac.physics.trigonometry import TURN_RAD
from sagnac.scenarios.days import Day, draw_day
from sagnac.scenarios.geometry import draw_place, fft_length
from sagnac.scenarios.loading import MAX_WANDER_RAD, load_scenario
from sagnac.scenarios.plan import Plan, make_plan
from sagnac.scenarios.seeds import complex_normal, digest, draw_drift, from_db, generator, noise_key, whole_number
from sagnac.scenarios.settings import Scenario

DEFAULT_FADE_M = 30.0
HEADROOM = 6.0
"""The coherent converters' full scale, over the rms field from the nearest fibre."""
LONG_TAPS = 8
"""Enough to follow the loop's response over a whole fibre."""
REFLECTED_SAMPLES = 256
_CONTINUOUS = {
    "laser": ("wavelength_m", "peak_power_w", "linewidth_hz", "drift_hz_s"),
    "fibre": ("loss_db_km", "polarization_wander_rad_s"),
    "fading": ("severity", "depth_db"),
    "receiver": (
        *("efficiency", "bandwidth_hz", "phase_noise_rad_rthz"),
        *("gain_counts_nw", "level_counts", "offset_counts", "noise_counts", "shot_counts", "crosstalk"),
    ),
    "loop": ("noise_rad_rthz", "coupling_db", "delay_coil_m", "gain_error", "angle_error_rad"),
}

Parameters = Mapping[str, Any]
"""Continuous settings by their dotted keys. The code below does only arithmetic on them, so they may be traced."""

to_device = jax.jit(lambda arrays: arrays)  # several times quicker than jax.device_put on many small arrays


class Parts(NamedTuple):
    stretch: Stretch
    laser: Laser
    detector: Detector
    ports: loop.Ports
    loop_key: Any
    loop_gain: Any


@dataclass(frozen=True)
class Sensors:
    """An instrument with its parameters worked into the arrays that the physics takes."""

    layout: Layout
    parts: Parts
    drift_cycles: np.ndarray
    wander_rad: Any
    """In one sample."""

    def detect(
        self, disturbance: Disturbance, loop_rad: ArrayLike | None, window: int
    ) -> tuple[Array, Array | None, Array]:
        """Both sensors' samples in the recording's `window`-th segment, and each cell's polarization efficiency."""
        parts, samples = self.parts, disturbance.phase_rad.shape[1] - 1
        first = window * samples - 1
        wander_rad = np.array([first, first + samples], float) * self.wander_rad % (2 * TURN_RAD)
        moment = Moment(first, TURN_RAD * (self.drift_cycles * first % 1), wander_rad)
        with jax.default_matmul_precision("highest"):
            otdr, efficiency = interrogate(disturbance, parts.stretch, parts.laser, parts.detector, moment, self.layout)
            if loop_rad is None:
                return otdr, None, efficiency
            return otdr, loop.listen(loop_rad, parts.loop_gain, parts.ports, parts.loop_key, first + 1), efficiency


@dataclass(frozen=True)
class Setup:
    """All of an instrument but its continuous parameters: the layout, the stretch and the random draws."""

    plan: Plan = field(compare=False)
    day: Day = field(compare=False)
    recording: str
    first_cell: int
    fades_m: tuple[float, ...]
    """Where held fades lie, if the scenario has them."""
    layout: Layout
    identity: str = ""
    """Of the other settings. Instruments with equal setups share compiled code, and can be stacked for `vmap`."""

    def sensors(self, parameters: Parameters, keys: Any = None) -> Sensors:
        """`keys` are those of the laser's, the detectors' and the loop's noise, in place of the recording's own."""
        plan, day, scenario = self.plan, self.day, self.plan.scenario
        if keys is None:
            keys = [noise_key(self.recording, part) for part in ("laser", "detector", "ports")]
        cell_m, index = plan.geometry.cell_m, scenario.fibre.group_index
        drift_hz, drifts = draw_drift(generator(self.recording, "laser drift"), 1)
        drift_rad = drifts * day.drift * laser.detuning_phase_rad(1.0, cell_m, index) * parameters["laser.drift_hz_s"]
        step_rad2 = laser.phase_noise_variance_rad2(parameters["laser.linewidth_hz"], cell_m, index)
        parts = Parts(
            self._stretch(parameters),
            Laser(keys[0], (step_rad2 + 1e-20) ** 0.5, drift_hz / plan.rate_hz, drift_rad),  # of finite slope at 0
            self._detector(parameters, keys[1]),
            loop.Ports(
                gain=1 + parameters["loop.gain_error"] * day.port_errors[0],
                angle_error_rad=parameters["loop.angle_error_rad"] * day.port_errors[1],
                noise_rad=parameters["loop.noise_rad_rthz"] * math.sqrt(plan.rate_hz / 2),
            ),
            keys[2],
            from_db(parameters["loop.coupling_db"]),
        )
        wander_rad = parameters["fibre.polarization_wander_rad_s"] / plan.rate_hz
        return Sensors(self.layout, to_device(parts), drift_hz / plan.rate_hz, wander_rad)

    def _stretch(self, parameters: Parameters) -> Stretch:
        scenario, geometry, rng = self.plan.scenario, self.plan.geometry, generator(self.recording, "polarization")
        cells_m = geometry.cells_m(self.first_cell)
        lead_in, oscillator, axis = complex_normal(rng, 2), complex_normal(rng, 2), rng.normal(size=3)
        half_m = max(scenario.fading.length_m or DEFAULT_FADE_M, geometry.cell_m) / 2
        near = np.abs(np.subtract.outer(cells_m, self.fades_m)) <= half_m
        echo = relative_echo(scenario, parameters["fibre.loss_db_km"], cells_m)
        return Stretch(
            first_cell=self.first_cell,
            reflectivity=geometry.on_stretch(self.day.reflectivity.T, self.first_cell).T * echo[None, :],
            forward=geometry.on_stretch(self.day.forward, self.first_cell),
            lead_in=lead_in / np.linalg.norm(lead_in),
            wander_axis=axis / np.linalg.norm(axis),
            oscillator=oscillator / np.linalg.norm(oscillator),
            severity=parameters.get("fading.severity", 1.0),
            held=near.any(axis=1) & ("fading.depth_db" in parameters),
            depth_db=parameters.get("fading.depth_db", 0.0),
        )

    def _detector(self, parameters: Parameters, key: Any) -> Detector:
        scenario = self.plan.scenario
        noise_rad_rthz = phase_noise_rad_rthz(scenario, parameters, self.day.light)
        return Detector(
            key=key,
            quadrature_noise=quadrature_noise(noise_rad_rthz, self.plan.rate_hz),
            full_scale=HEADROOM * relative_echo(scenario, parameters["fibre.loss_db_km"], 0.0),
            output_scale=output_per_rad(self.plan, parameters["laser.wavelength_m"]),
            level_counts=level_counts(scenario, parameters) * self.day.light,
            **{name: parameters[f"receiver.{name}"] for name in Detector._fields[-4:]},
        )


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
        return self.setup.sensors(self.parameters, keys).detect(Disturbance(phase_rad), loop_rad, 0)[:2]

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
    parameters = {key: jnp.float32(value) for key, value in parameters_of(loaded).items()}
    fixed = digest(loaded.model_dump(exclude={table: set(keys) for table, keys in _CONTINUOUS.items()}))
    return Instrument(parameters, Setup(plan, day, recording, first_cell, (position_m,), plan.geometry.layout, fixed))


def parameters_of(scenario: Scenario) -> dict[str, float]:
    """Those that are set."""
    values = {
        f"{table}.{key}": getattr(getattr(scenario, table), key) for table, keys in _CONTINUOUS.items() for key in keys
    }
    return {key: value for key, value in values.items() if value is not None}


def phase_noise_rad_rthz(scenario: Scenario, parameters: Parameters, light: float = 1.0) -> Any:
    """Of an unfaded gauge at mid-fibre: as stated, or else from the light budget."""
    if "receiver.phase_noise_rad_rthz" in parameters:
        return parameters["receiver.phase_noise_rad_rthz"]
    detected_w = light * parameters["receiver.efficiency"] * _echo_w(scenario, parameters)
    bandwidth_hz = parameters.get("receiver.bandwidth_hz", 1 / scenario.instrument.pulse_width_s)
    rate_hz = scenario.instrument.sample_rate_hz
    return budget.phase_noise_rad_rthz(detected_w, parameters["laser.wavelength_m"], bandwidth_hz, rate_hz)


def level_counts(scenario: Scenario, parameters: Parameters) -> Any:
    """A direct detector's mean echo at mid-fibre: as stated, or else from the light budget."""
    from_light = parameters["receiver.gain_counts_nw"] * 1e9 * _echo_w(scenario, parameters)
    return parameters.get("receiver.level_counts", from_light)


def noise_variance_rad2(scenario: Scenario) -> float:
    """The unfaded phase noise in the whole band. For a direct detector, its noise over its mean level, squared."""
    receiver, parameters = scenario.receiver, parameters_of(scenario)
    if receiver.kind == "direct":
        level = level_counts(scenario, parameters)
        return (receiver.noise_counts**2 + receiver.shot_counts * level) / level**2
    return phase_noise_rad_rthz(scenario, parameters) ** 2 * scenario.instrument.sample_rate_hz / 2


def _echo_w(scenario: Scenario, parameters: Parameters) -> Any:
    width_s, middle_m = scenario.instrument.pulse_width_s, scenario.fibre.length_m / 2
    return budget.echo_power_w(parameters["laser.peak_power_w"], width_s, middle_m, parameters["fibre.loss_db_km"])


def relative_echo(scenario: Scenario, loss_db_km: Any, position_m: Any) -> Any:
    """The echo's amplitude against that from the middle of the fibre, where the receiver's figures hold."""
    return echo_amplitude(position_m - scenario.fibre.length_m / 2, loss_db_km)


def phase_per_elongation(scenario: Scenario, wavelength_m: Any = None) -> Any:
    wavelength_m = scenario.laser.wavelength_m if wavelength_m is None else wavelength_m
    return phase_per_elongation_rad_m(wavelength_m, scenario.fibre.group_index)


def output_per_rad(plan: Plan, wavelength_m: Any = None) -> Any:
    """What one radian, or one radian a sample, is in the stored quantity."""
    strain = 1 / (phase_per_elongation(plan.scenario, wavelength_m) * plan.geometry.gauge_m)
    return {"strain": strain, "strain_rate": strain * plan.rate_hz}.get(plan.scenario.instrument.quantity, 1.0)


def stored_dtype(scenario: Scenario) -> str:
    return "uint16" if scenario.receiver.kind == "direct" else "float32"


def loop_taps(
    scenario: Scenario, positions_m: np.ndarray, count: int, offset_s: float = 0.0, coil_m: Any = None
) -> loop.Taps:
    """How the loop hears phase that is added at `positions_m`, if the φ-OTDR's digitiser is `offset_s` late."""
    taps_m, weights = loop.interpolating_taps(positions_m, count)
    index = scenario.fibre.group_index
    length_m = scenario.loop_length_m if coil_m is None else scenario.fibre.length_m + coil_m
    lag_s = offset_s + loop.optical_lag_s(taps_m, length_m, index)
    return loop.Taps(weights, loop.transit_difference_s(taps_m, length_m, index), lag_s)


def digitiser_offset_s(plan: Plan, recording: str) -> float:
    """By which the φ-OTDR's digitiser is later than the loop's."""
    return plan.scenario.loop.max_offset_samples * generator(recording, "offset").uniform(-1, 1) / plan.rate_hz


def true_lag(plan: Plan, offset_s: Any, position_m: Any) -> Any:
    """Samples by which the φ-OTDR stream is late: the digitisers' offset, less the light's head start."""
    scenario = plan.scenario
    return plan.rate_hz * (
        offset_s + loop.optical_lag_s(position_m, scenario.loop_length_m, scenario.fibre.group_index)
    )
