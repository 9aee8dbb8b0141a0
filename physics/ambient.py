"""Ambient ground motion: a few waveforms, each with its pattern of strain along the whole fibre."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from sagnac.physics import multirate
from sagnac.physics.kernels import kernel
from sagnac.physics.loop import Taps, tap_responses
from sagnac.physics.noise import Index, white_noise
from sagnac.physics.polarization import Scalar
from sagnac.physics.trigonometry import TURN_RAD, phasor, rfft_frequencies_hz, sum_lines


class Ambient(NamedTuple):
    """Frequencies are those of a real FFT at the lower rate, which is longer than a window."""

    noise_gain: Any
    """(frequency,), on white noise of variance 1, for each waveform."""
    far_gain: Any
    """The same for the loop's phase from sources far from the channels."""
    key: Any
    line_hz: Any
    """(line,), of tones and slow drifts."""
    line_amplitudes: Any
    """(waveform, line), complex."""
    loop: Taps
    """With weights on each waveform."""


@kernel("rate_hz", "factor", "samples")
def ambient_motion(
    ambient: Ambient,
    first_sample: Index,
    advance_s: Scalar,
    line_phases_rad: Float[Array, " line"],
    events_rad: Float[Array, " time"],
    rate_hz: float,
    factor: int,
    samples: int,
) -> tuple[Float[Array, "waveform time"], Float[Array, " time-1"]]:
    """The waveforms but the last, which only the loop hears; and from the second sample on, all that the loop hears.

    Both are `factor` times as fast as `rate_hz`. They start `advance_s` after the low-rate sample `first_sample`, where
    the lines have `line_phases_rad`. Windows join as well as the noise's filter dies out within the FFT's margin.
    """
    length, (before, needed) = 2 * (len(ambient.noise_gain) - 1), multirate.span(samples, factor)
    margin, frequency_hz = (length - needed) // 2, rfft_frequencies_hz(length, rate_hz)
    rows = len(ambient.line_amplitudes) + 1
    white = white_noise(ambient.key, 0, first_sample - before - margin, (-(-rows // 2), length))
    spectra = jnp.fft.rfft(jnp.concatenate([white.real, white.imag])[:rows])
    spectra = spectra * phasor(TURN_RAD * frequency_hz * advance_s)[None, :]
    noise = _with_loop(spectra[:-1] * ambient.noise_gain[None, :], frequency_hz, ambient.loop)
    noise = jnp.fft.irfft(noise.at[-1].add(spectra[-1] * ambient.far_gain))[:, margin : margin + needed]
    amplitudes = _with_loop(ambient.line_amplitudes, ambient.line_hz, ambient.loop)
    lines = sum_lines(amplitudes, ambient.line_hz, line_phases_rad, (jnp.arange(needed) - before) / rate_hz)
    motion = multirate.upsample(jnp.delete(noise + lines, -2, axis=0), factor, samples)
    return motion[:-1], (motion[-1] + events_rad)[1:]


def _with_loop(spectra: Array, frequency_hz: Array, taps: Taps) -> Array:
    """The waveforms' spectra, and after them the loop's."""
    responses = taps.weights.T.astype(spectra.dtype) @ tap_responses(frequency_hz, taps)
    return jnp.concatenate([spectra, (spectra * responses).sum(axis=0, keepdims=True)])
