"""The axial strain in a half-space under a vertical force, in float64 and without any of the simulator's code.

The simulator takes differences of displacements, and moves a source as a row of points at rest. This differentiates
by hand, and integrates along the path.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import hankel2

POISSON = 0.25
DENSITY_KG_M3 = 1800.0
RAD_M = 4 * np.pi * 1.4682 * 0.78 / 1550e-9


def decays(wavenumber):
    """Of the compression and the shear wave with depth. The shear wave's own wavenumber is 1."""
    return np.sqrt(wavenumber**2 - (1 - 2 * POISSON) / (2 - 2 * POISSON)), np.sqrt(wavenumber**2 - 1)


def rayleigh_function(wavenumber):
    return (2 * wavenumber**2 - 1) ** 2 - 4 * wavenumber**2 * np.prod(decays(wavenumber))


POLE = brentq(rayleigh_function, 1.01, 1.5, xtol=1e-14)
ALPHA, BETA = decays(POLE)
SLOPE = (rayleigh_function(POLE + 1e-6) - rayleigh_function(POLE - 1e-6)) / 2e-6
LAMB_H = -POLE * (2 * POLE**2 - 1 - 2 * ALPHA * BETA) / SLOPE
"""The residue at the Rayleigh pole, which sets the horizontal motion (Lamb, 1904)."""


@dataclass(frozen=True)
class Ground:
    speed_m_s: float = 150.0
    quality: float = 20.0
    depth_m: float = 0.5

    @property
    def shear_pa(self):
        return DENSITY_KG_M3 * (self.speed_m_s * POLE) ** 2

    def wave_strain(self, frequency_hz, x, y):
        """For a newton that goes as exp(+iwt), at slant range: U' cos^2 + (U / r) sin^2."""
        k, r = 2 * np.pi * frequency_hz / self.speed_m_s, np.sqrt(x**2 + y**2 + self.depth_m**2)
        loss = np.pi * frequency_hz / (self.quality * self.speed_m_s)
        size = 1j * k * LAMB_H / (2 * self.shear_pa) * self._motion(k * self.depth_m) / self._motion(0)
        size = size * np.exp(-loss * r)
        u = size * hankel2(1, k * r)
        slope = size * k * hankel2(0, k * r) - u / r - loss * u
        return slope * (x / r) ** 2 + u / r * (1 - (x / r) ** 2)

    def vibration(self, places_m, time_s, force_n, path, band_hz):
        """(place, time) under `force_n(t)` at `path(t)`, which is over within 1.2 s and lies within `band_hz`."""
        frequency_hz, emitted_s = np.arange(*band_hz, 0.5), np.arange(-0.6, 0.6, 0.01)
        along_m, across_m = path(emitted_s)
        x = np.subtract.outer(places_m, along_m)[..., None]
        emitted = force_n(emitted_s)[:, None] * np.exp(-2j * np.pi * np.outer(emitted_s, frequency_hz))
        spectra = 0.01 * (self.wave_strain(frequency_hz, x, across_m[:, None]) * emitted).sum(axis=-2)
        return 2 * 0.5 * (spectra @ np.exp(2j * np.pi * np.outer(frequency_hz, time_s))).real

    def load_strain(self, x, y):
        """For a newton: Boussinesq's displacement, differentiated by a complex step."""
        x, z = x + 1e-20j, self.depth_m
        r = np.sqrt(x**2 + y**2 + z**2)
        return (x / r**2 * (z / r + (2 * POISSON - 1) / (1 + z / r))).imag / 1e-20 / (4 * np.pi * self.shear_pa)

    @staticmethod
    def _motion(depth_rad):
        z = depth_rad / POLE
        return (2 * POLE**2 - 1) * np.exp(-ALPHA * z) - 2 * ALPHA * BETA * np.exp(-BETA * z)


def metre_means(strain_at, starts_m, order=3):
    """The mean of `strain_at(places)` over the metre after each of `starts_m`, by Gauss's rule."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return sum(weight / 2 * strain_at(starts_m + (1 + node) / 2) for node, weight in zip(nodes, weights, strict=True))
