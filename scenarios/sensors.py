"""The φ-OTDR and the Sagnac loop on one stretch of fibre: phases in, stored samples out.

Nothing here knows of classes or sources.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from sagnac.physics import laser, loop
from sagnac.physics.interrogator import Detector, Disturbance, Laser, Layout, Stretch, WindowTime, interrogate
from sagnac.physics.receivers import quadrature_noise
from sagnac.physics.trigonometry import TURN_RAD
from sagnac.scenarios.days import Day
from sagnac.scenarios.parameters import Parameters, level_counts, output_per_rad, phase_noise_rad_rthz, relative_echo
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import complex_normal, draw_drift, from_db, generator, noise_key

DEFAULT_FADE_M = 30.0
HEADROOM = 6.0
"""The coherent converters' full scale, over the rms field from the nearest fibre."""

to_device = jax.jit(lambda arrays: arrays)  # several times quicker than jax.device_put on many small arrays


class SensorArrays(NamedTuple):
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
    arrays: SensorArrays
    drift_cycles: np.ndarray
    wander_rad: Any
    """In one sample."""

    def detect(
        self, disturbance: Disturbance, loop_rad: ArrayLike | None, window: int
    ) -> tuple[Array, Array | None, Array]:
        """Both sensors' samples in the recording's `window`-th segment, and each cell's polarization efficiency."""
        arrays, samples = self.arrays, disturbance.phase_rad.shape[1] - 1
        first = window * samples - 1
        wander_rad = np.array([first, first + samples], float) * self.wander_rad % (2 * TURN_RAD)
        when = WindowTime(first, TURN_RAD * (self.drift_cycles * first % 1), wander_rad)
        otdr, efficiency = interrogate(disturbance, arrays.stretch, arrays.laser, arrays.detector, when, self.layout)
        if loop_rad is None:
            return otdr, None, efficiency
        return otdr, loop.listen(loop_rad, arrays.loop_gain, arrays.ports, arrays.loop_key, first + 1), efficiency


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

    def sensors(self, parameters: Parameters, other_noise: Any = 0) -> Sensors:
        """Two random words in `other_noise` give the laser, the detectors and the loop other noise than their own."""
        plan, day, scenario = self.plan, self.day, self.plan.scenario
        keys = [other_noise ^ noise_key(self.recording, part) for part in ("laser", "detector", "ports")]
        cell_m, index = plan.geometry.cell_m, scenario.fibre.group_index
        drift_hz, drifts = draw_drift(generator(self.recording, "laser drift"), 1)
        drift_rad = drifts * day.drift * laser.detuning_phase_rad(1.0, cell_m, index) * parameters["laser.drift_hz_s"]
        step_rad2 = laser.phase_noise_variance_rad2(parameters["laser.linewidth_hz"], cell_m, index)
        arrays = SensorArrays(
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
        return Sensors(self.layout, to_device(arrays), drift_hz / plan.rate_hz, wander_rad)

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
            offset_counts=parameters["receiver.offset_counts"],
            noise_counts=parameters["receiver.noise_counts"],
            shot_counts=parameters["receiver.shot_counts"],
            crosstalk=parameters["receiver.crosstalk"],
        )
