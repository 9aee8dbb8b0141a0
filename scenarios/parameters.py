"""An instrument's continuous parameters, and the figures that follow from them: its light, noise and scale."""

from collections.abc import Mapping
from typing import Any

from sagnac.physics import budget
from sagnac.physics.fibre import echo_amplitude, phase_per_elongation_rad_m
from sagnac.scenarios.plan import Plan
from sagnac.scenarios.settings import Scenario

_COHERENT = ("efficiency", "bandwidth_hz", "phase_noise_rad_rthz")
_DIRECT = ("gain_counts_nw", "level_counts", "offset_counts", "noise_counts", "shot_counts", "crosstalk")
CONTINUOUS = {
    "laser": ("wavelength_m", "peak_power_w", "linewidth_hz", "drift_hz_s"),
    "fibre": ("loss_db_km", "polarization_wander_rad_s"),
    "fading": ("severity", "depth_db"),
    "receiver": (*_COHERENT, *_DIRECT),
    "loop": ("noise_rad_rthz", "coupling_db", "delay_coil_m", "gain_error", "angle_error_rad"),
}

Parameters = Mapping[str, Any]
"""Continuous settings by their dotted keys. Only arithmetic is done on them, so they may be traced."""


def parameters_of(scenario: Scenario) -> dict[str, float]:
    """Those that are set."""
    values = {
        f"{table}.{key}": getattr(getattr(scenario, table), key) for table, keys in CONTINUOUS.items() for key in keys
    }
    return {key: value for key, value in values.items() if value is not None}


def effective_parameters(scenario: Scenario) -> dict[str, float]:
    """Those that are set and that this instrument's samples depend on."""
    receiver, is_direct = scenario.receiver, scenario.receiver.kind == "direct"
    is_stated = (receiver.level_counts if is_direct else receiver.phase_noise_rad_rthz) is not None
    idle = {f"receiver.{key}" for key in (_COHERENT if is_direct else _DIRECT)}
    if is_stated:
        idle |= {"laser.peak_power_w", "receiver.efficiency", "receiver.bandwidth_hz", "receiver.gain_counts_nw"}
    if not receiver.crosstalk:  # the channels beyond the ends, which it would mix in, are then not computed
        idle.add("receiver.crosstalk")
    if not scenario.loop.enabled:
        idle |= {f"loop.{key}" for key in CONTINUOUS["loop"]}
    return {key: value for key, value in parameters_of(scenario).items() if key not in idle}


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
