"""Weighting each frequency by how well the sensors agree in it, and the errors that remain.

The weights are real and positive, so they sharpen the correlation's peak without moving it. A spectrum here starts
at the first bin above 0 and is folded into bands.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

from sagnac.bench.signals.conditioning import ratio

BAND_BINS = 8
SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9
"""Over neighbouring bands."""
CHANCE_COHERENCE = 0.08
"""Unrelated streams rarely show more, over that many bins."""
QUIET_LOOP_COHERENCE = 0.3
"""How much more is asked where the loop hears only its own noise: such bands are many, and some agree by chance."""
MOST_SNR = 100.0
"""No band counts for more, since the sensors never sense quite the same thing."""
LEAST_WEIGHT = 0.2
"""Wherever the loop hears something: a wide band can fix the lag while no part of it shows any coherence."""
TONE_POWER = 4.0
"""Over the median of five bands. Noise passes it in 2% of its bins."""
STEADY_SHARE = 0.05
"""Of a band's mean power. A burst, however narrow its band, leaves less in some quarter of the window."""

Spectrum = Complex[Array, "band bin"]


def to_bands(spectra: Complex[Array, "row frequency"]) -> Complex[Array, "row band bin"]:
    return jnp.pad(spectra, ((0, 0), (0, -spectra.shape[-1] % BAND_BINS))).reshape(len(spectra), -1, BAND_BINS)


def without_tones(spectra: Complex[Array, "2 band bin"], loop: Float[Array, " time"]) -> Complex[Array, "2 band bin"]:
    """Both spectra, turned down where either stands far above the bands around and the loop hears it throughout.

    The loop hears machinery all along the fibre, and the channels only that beside them. A tone is coherent between
    the two whatever its phase, so it would vote, with great weight, for a lag of its own.
    """
    power = _power(spectra)
    most = TONE_POWER * _median_of_five(power.mean(axis=-1))[..., None]
    is_tone = (power > most) & _is_steady(loop)[None, :, None]
    return spectra * jnp.where(is_tone, ratio(most, power), 1).prod(axis=0, keepdims=True)


def coherent_part(sagnac: Spectrum, otdr: Spectrum, n: int, max_lag: int) -> Complex[Array, "2 band bin"]:
    """Both spectra, whitened and weighted by coherence c as sqrt(c) / (1 - c): the maximum-likelihood weights."""
    loop_power, otdr_power = _smooth(_power(sagnac)), _smooth(_power(otdr))
    loop_noise, otdr_noise = _noise_share(loop_power), _noise_share(otdr_power)
    # Coherence is averaged over bins, across which a lag turns the phase. A rough lag is enough to hold it still.
    rough = jnp.maximum(1 - 1.5 * loop_noise, 0.03) * jnp.maximum(1 - otdr_noise, 0.2)
    lag = _rough_lag(sagnac.conj() * otdr * ratio(rough, jnp.sqrt(loop_power) * jnp.sqrt(otdr_power)), n, max_lag)

    sagnac = sagnac / np.arange(1, sagnac.size + 1).reshape(sagnac.shape)  # its slope is now the φ-OTDR's
    cross = _band_means_at(sagnac.conj() * otdr, lag, n)
    loop_power, otdr_power = _smooth(_power(sagnac)), _smooth(_power(otdr))
    coherence = jnp.minimum(ratio(_power(_smooth(cross)), loop_power * otdr_power), 1)
    chance = CHANCE_COHERENCE + QUIET_LOOP_COHERENCE * loop_noise
    weight = jnp.sqrt(jnp.maximum(coherence - chance, 0) / (1 - chance)) / (1 - coherence + 1 / MOST_SNR)
    weight = jnp.maximum(weight, LEAST_WEIGHT * (1 - 3 * loop_noise))
    return jnp.stack([sagnac * jnp.sqrt(ratio(weight, loop_power)), otdr * jnp.sqrt(ratio(weight, otdr_power))])


def standard_errors(cross: Complex[np.ndarray, "band bin"], lag: float, n: int) -> tuple[float, float]:
    """Of the lag in samples, and of the correlation as a share of its peak.

    At the true lag the cross-spectrum is real, so its imaginary part is noise. That is summed bin by bin, and again
    by pairs of bands, which shows errors that neighbours share; the larger counts.
    """
    omega = np.arange(1, cross.size + 1, dtype=np.float32) * np.float32(2 * np.pi / n)
    angle = omega * np.float32(lag)
    turned = cross.ravel() * (np.cos(angle) + 1j * np.sin(angle))

    def error(noise: np.ndarray, signal: np.ndarray) -> float:
        by_band = noise.reshape(cross.shape) @ np.ones(BAND_BINS, np.float32)
        variance = max(noise @ noise, np.square(by_band[1:] + by_band[:-1]).sum() / 2)
        total = abs(float(signal.sum()))
        return math.sqrt(variance) / total if total else math.inf

    return error(omega * turned.imag, omega**2 * turned.real), error(turned.imag, turned.real)


def _rough_lag(cross: Spectrum, n: int, max_lag: int) -> Array:
    correlation = jnp.fft.irfft(jnp.pad(cross.ravel()[: n // 2], (1, 0)), n)
    return jnp.abs(jnp.concatenate([correlation[-max_lag:], correlation[: max_lag + 1]])).argmax() - max_lag


def _band_means_at(cross: Spectrum, lag: Array, n: int) -> Complex[Array, "band 1"]:
    """With `lag` taken out, within the bands and then between them: sines are too slow to take one for each bin."""
    turn = 2j * np.pi / n * lag
    within = jnp.exp(turn * np.arange(1, BAND_BINS + 1))[:, None] / BAND_BINS
    return (cross @ within) * jnp.exp(turn * BAND_BINS * np.arange(len(cross)))[:, None]


def _power(spectrum: Array) -> Array:
    return spectrum.real**2 + spectrum.imag**2


def _smooth(values: Array) -> Array:
    """The local mean of a (band, bin) array, as a (band, 1) one."""
    bands = jnp.pad(values.mean(axis=-1, keepdims=True), ((len(SMOOTHING) // 2,) * 2, (0, 0)))
    return jnp.stack([share * bands[i : i + len(values)] for i, share in enumerate(SMOOTHING)]).sum(axis=0)


def _is_steady(x: Float[Array, " time"]) -> Bool[Array, " band"]:
    quarters = _power(jnp.fft.rfft(x[: len(x) // 4 * 4].reshape(4, -1))[:, 1:])
    bands, bins = -(-(len(x) // 2) // BAND_BINS), BAND_BINS // 4
    power = jnp.pad(quarters, ((0, 0), (0, bands * bins - quarters.shape[1]))).reshape(4, bands, bins).sum(axis=-1)
    return power.min(axis=0) > STEADY_SHARE * power.mean(axis=0)


def _median_of_five(x: Float[Array, "row band"]) -> Float[Array, "row band"]:
    """A running median. Neither the least nor the greatest of four can be it, which leaves three."""
    padded = jnp.pad(x, ((0, 0), (2, 2)), mode="edge")
    a, b, _, c, d = (padded[:, i : i + x.shape[1]] for i in range(5))
    one, other = jnp.maximum(jnp.minimum(a, b), jnp.minimum(c, d)), jnp.minimum(jnp.maximum(a, b), jnp.maximum(c, d))
    return jnp.clip(x, jnp.minimum(one, other), jnp.maximum(one, other))


def _noise_share(power: Float[Array, "band 1"]) -> Float[Array, "band 1"]:
    """How much of each band is white noise, whose level is that of the quietest quarter of the spectrum."""
    floor = power[: len(power) // 4 * 4].reshape(4, -1).mean(axis=-1).min()
    return jnp.minimum(ratio(floor, power), 1)
