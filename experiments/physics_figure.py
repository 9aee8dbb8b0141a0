"""Draw the simulator's parts (dots) over their closed forms (lines), for the docs.

python -m experiments.physics_figure
"""

import numpy as np
from scipy.special import expn, hankel2

from sagnac.figures.style import colour, new_figure, save_figure
from sagnac.physics import laser, loop, polarization, receivers
from sagnac.physics.ground import Soil, rayleigh_displacement_m_n
from tests.physics import ensembles
from tests.physics.ensembles import C_M_S, INDEX

COUNT = 20_000
RAD_A_STRAIN_METRE = 9.2845e6


def overlay(axes, x, found, expected, label=None, index=0):
    axes.plot(x, expected, color=colour(index), lw=1, label=label)
    axes.plot(x, found, "o", color=colour(index), ms=3)


def random_returns():
    return polarization.in_basis_of(ensembles.random_states(1, COUNT), ensembles.returned_states(0, COUNT))


def fades(axes):
    intensity = abs(ensembles.echoes(np.repeat(random_returns(), 10, axis=0), seed=5)[..., 0]) ** 2
    x = np.logspace(-2.5, 0.5, 13)
    overlay(axes, x, (intensity[0, :, None] < x).mean(axis=0), 1 - expn(2, x), "coherent")
    overlay(axes, x, (intensity.sum(axis=0)[:, None] < x).mean(axis=0), 1 - np.exp(-x), "diversity", 1)
    axes.set(title="Fades", xlabel="x, intensity over its mean", ylabel="P(I < x)", xscale="log", yscale="log")
    axes.legend()


def strain_response(axes):
    def elongation(along_m):
        return 5e-9 * along_m

    cells = ensembles.cell_fields(4000, 2, RAD_A_STRAIN_METRE * np.outer(elongation(np.arange(20)), [0, 1]))
    scatterers = ensembles.scatterer_fields(4000, 2, [np.zeros_like, elongation])
    shares = np.linspace(0.04, 0.96, 24)
    overlay(axes, shares, *(np.quantile(ensembles.gauge_change(one), shares) / 0.05 for one in (cells, scatterers)))
    axes.set(title="Strain (line: scatterers)", xlabel="quantile of gauges", ylabel="rad / µε·m")


def detuning(axes):
    shifts = np.linspace(0, 2, 21)
    phase = np.stack([laser.detuning_phase_rad(x * C_M_S / (20 * INDEX), np.arange(10.0), INDEX) for x in shifts], 1)
    intensity = abs(ensembles.cell_fields(COUNT, 1, phase)[:, 0]) ** 2
    overlay(axes, shifts, np.corrcoef(intensity.T)[0], np.sinc(shifts) ** 2)
    axes.set(title="Laser drift", xlabel="frequency shift × pulse width", ylabel="correlation of intensity")


def linewidth(axes):
    walk, gauges_m = np.asarray(laser.phase_walk(np.uint32([0, 1]), 0, 0, (51, COUNT), 1).at(0)), np.arange(5, 51, 5)
    found = laser.phase_noise_variance_rad2(1e3, 1.0, INDEX) * (walk[gauges_m] - walk[0]).var(axis=1)
    overlay(axes, gauges_m, 1e3 * found, 1e3 * 2 * np.pi * 1e3 * 2 * INDEX * gauges_m / C_M_S)
    axes.set(title="Laser of 1 kHz", xlabel="gauge (m)", ylabel="phase variance (0.001 rad²)")


def phase_noise(axes):
    depths_db, noise = np.arange(0, 41, 2.5), 0.05 * np.sqrt(2) * ensembles.gaussian(0, 3, COUNT)
    gauges = np.array([receivers.gauge_phase(noise + np.c_[[1, 10 ** (-db / 20), 1]], 1, 1) for db in depths_db])
    overlay(axes, depths_db, gauges[:, 0].std(axis=1), 0.05 * np.sqrt(1 + 10 ** (depths_db / 10)), "one gauge")
    bridged = np.angle(np.exp(1j * gauges.sum(axis=1))).std(axis=1)
    overlay(axes, depths_db, bridged, np.full(len(bridged), 0.0707), "two summed", 1)
    axes.set(title="Noise in a fade", xlabel="depth (dB)", ylabel="phase error (rad)", yscale="log")
    axes.legend()


def severity(axes):
    severities, states = np.linspace(0, 1, 11), random_returns()
    found = [np.mean(abs(polarization.fade(states, one, np.zeros(COUNT, bool), 0.0)[:, 0]) ** 2) for one in severities]
    mismatch = np.arccos(np.sqrt(np.linspace(0, 1, 1000)))
    overlay(axes, severities, found, np.mean(np.cos(np.outer(severities, mismatch)) ** 2, axis=1))
    axes.set(title="Polarization", xlabel="fading.severity", ylabel="mean efficiency")


def loop_gain(axes):
    positions_m = np.linspace(0, 10_000, 21)
    found = 2 * loop.loop_response(np.float32(50), loop.transit_difference_s(positions_m, 10_000, INDEX), 0.0).imag
    overlay(axes, positions_m / 1000, found, 2 * np.sin(np.pi * 50 * INDEX * (10_000 - 2 * positions_m) / C_M_S))
    axes.set(title="Loop at 50 Hz", xlabel="position (km)", ylabel="gain")


def soil(axes):
    along_m, ground = np.arange(0, 40, 0.25, dtype=np.float32), Soil(150.0, 20.0, 0.0)
    range_m, found = np.hypot(4, along_m), rayleigh_displacement_m_n(np.float32([10, 40]), along_m, 4.0, ground)
    for index, hz in enumerate((10, 40)):
        wavenumber = 2 * np.pi * hz / 150
        radial_m = 0.125 * wavenumber / (2 * ground.shear_modulus_pa) * abs(hankel2(1, wavenumber * range_m))
        expected = radial_m * along_m / range_m * np.exp(-wavenumber * range_m / 40)
        overlay(axes, along_m[::6], 1e9 * abs(found[::6, index]), 1e9 * expected[::6], f"{hz} Hz", index)
    axes.set(title="Soil, 4 m from a newton", xlabel="along the fibre (m)", ylabel="axial displacement (nm)")
    axes.legend()


if __name__ == "__main__":
    figure, grid = new_figure(2, 4, size_in=(13, 6))
    panels = (fades, strain_response, detuning, linewidth, severity, phase_noise, loop_gain, soil)
    for draw, axes in zip(panels, grid.flat, strict=True):
        draw(axes)
    save_figure(figure, "docs/figures/physics.png", dpi=80)
