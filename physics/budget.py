"""The light budget: from the pulse that is launched to the noise of a gauge."""

from sagnac.physics.fibre import SPEED_OF_LIGHT_M_S, Value, echo_amplitude

PLANCK_J_S = 6.62607015e-34
ECHO_SHARE_S = 10**-8.2 / 1e-9
"""The share of a pulse's power that G.652 fibre returns, for each second of the pulse's width."""


def echo_power_w(peak_power_w: Value, pulse_width_s: float, distance_m: float, loss_db_km: Value) -> Value:
    """The mean power that comes back from `distance_m`."""
    return peak_power_w * (ECHO_SHARE_S * pulse_width_s) * echo_amplitude(distance_m, loss_db_km) ** 2


def phase_noise_rad_rthz(detected_w: Value, wavelength_m: Value, bandwidth_hz: Value, rate_hz: float) -> Value:
    """The one-sided noise of an unfaded gauge, limited by the shot noise of the local oscillator.

    The SNR is then the count of photoelectrons in a sample, and each end has a phase variance of 1 / (2 SNR).
    """
    photoelectrons = detected_w / (PLANCK_J_S * SPEED_OF_LIGHT_M_S) * wavelength_m / bandwidth_hz
    return (2 / (photoelectrons * rate_hz)) ** 0.5
