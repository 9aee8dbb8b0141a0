"""Gradients of `sense` against central differences of the unquantised chain, for every receiver and quantity."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import sagnac

SAMPLES = 200
SETTINGS = {
    "instrument": {"channels": 4, "channel_spacing_m": 2},
    "events.position_m": 2000,
    "fibre.polarization_wander_rad_s": 0.5,
    "loop": {"coupling_db": -3, "delay_coil_m": 2000},
}
"""No parameter is 0, so that each can take a step in proportion to itself."""
COHERENT = {"laser.peak_power_w": 0.2, "receiver.bandwidth_hz": 1e7, "fading": {"depth_db": 3, "length_m": 8}}
DIRECT = {"receiver.crosstalk": 0.1}
STEPS = {"fibre.polarization_wander_rad_s": 0.5, "laser.wavelength_m": 0.005}
"""As shares of the value, where 2% would move the samples too little for float32, or too far."""


def gradient_errors(kind: str, quantity: str, frequencies: int) -> dict[str, float]:
    """The relative error of the gradient in the strain and in each parameter, for each sensor that it moves."""
    given = {"receiver.kind": kind, "receiver.frequencies": frequencies, "instrument.quantity": quantity}
    settings = SETTINGS | (DIRECT if kind == "direct" else COHERENT) | given
    instrument = sagnac.instrument(settings=settings).unquantised()
    along = (instrument.cells_m - instrument.cells_m.mean())[:, None] / 10
    strain = np.float32(1e-8) * (np.exp(-(along**2)) * np.sin(np.arange(SAMPLES) / 5 - along)).astype(np.float32)
    turn = np.float32(1e-8) * np.random.default_rng(0).standard_normal(strain.shape, np.float32)

    def sense(values: dict[str, jax.Array]) -> jax.Array:
        parameters = {key: value for key, value in values.items() if key != "strain"}
        return jnp.vstack(instrument.replace(parameters).sense(strain + (values["strain"] - 1) * turn))

    @jax.jit
    def samples_and_gradient(values: dict[str, jax.Array], weights: np.ndarray) -> tuple[jax.Array, dict]:
        samples, pull_back = jax.vjp(sense, values)
        return samples, pull_back(weights)[0]

    values = {key: np.float32(value) for key, value in (instrument.parameters | {"strain": 1}).items()}
    is_loop = np.arange(len(instrument.channels_m) + 1)[:, None] == len(instrument.channels_m)
    nothing, errors = np.zeros((len(is_loop), SAMPLES), np.float32), {}
    for key, value in values.items():
        step = value * STEPS.get(key, 0.02)
        ahead, behind = (samples_and_gradient(values | {key: value + sign * step}, nothing)[0] for sign in (1, -1))
        for sensor, rows in {"otdr": ~is_loop, "loop": is_loop}.items():
            change = rows * np.subtract(ahead, behind) / 2
            if size := np.linalg.norm(change):
                errors[f"{sensor}, {key}"] = abs(samples_and_gradient(values, change / size)[1][key] * step / size - 1)
    return errors


if __name__ == "__main__":
    quantities = ["intensity", "phase", "strain", "strain_rate"]
    receivers = [("direct", "intensity"), *itertools.product(["coherent", "diversity"], quantities)]
    print("| receiver | quantity | frequencies | largest error | in |\n|---|---|---|---|---|")
    for (kind, quantity), frequencies in itertools.product(receivers, [1, 4]):
        errors = gradient_errors(kind, quantity, frequencies)
        worst = max(errors, key=errors.__getitem__)
        print(f"| {kind} | {quantity} | {frequencies} | {errors[worst]:.2%} | {worst} |", flush=True)
