"""Which channels are disturbed, whatever the class."""

import numpy as np
from jaxtyping import Float, Shaped
from scipy import fft

from sagnac.bench.preprocess import fill_gaps, single_precision

NARROWEST_BINS, WIDEST_BINS = 16, 256
MIN_MOMENTS = 4
LASTING_DB = 20.0
_CHANNELS_AT_ONCE = 16

Spectra = Float[np.ndarray, "*moment channel band"]


def band_power(otdr: Shaped[np.ndarray, "channel time"], quantity: str) -> Spectra:
    blocks = np.array_split(otdr, -(-len(otdr) // _CHANNELS_AT_ONCE))
    return np.concatenate([_band_power(block, quantity) for block in blocks]) + np.finfo(np.float64).tiny ** 0.5


def excess_db(power: Spectra, moments: Spectra) -> Float[np.ndarray, " channel"]:
    """How far each channel's most raised band lies over what is usual for it at other `moments` of the record.

    What lasts all through the record still shows if it lies far over the rest of the fibre, which is also the only
    measure when there are few moments.
    """
    expected = _expected(power, power, 0.25)
    if len(moments) >= MIN_MOMENTS:
        expected = np.minimum(_expected(power, moments, 0.2), expected * 10 ** (LASTING_DB / 10))
    return np.maximum(10 * np.log10(power / expected).max(1), 0)


def _expected(power: Spectra, others: Spectra, quantile: float) -> Spectra:
    """A quiet one of `others`, moved to the present noise floor: a fade adds white noise, a gain scales all bands."""
    floor, other_floors = (np.quantile(x, 0.5, axis=-1, keepdims=True, method="lower") for x in (power, others))
    added, scaled = (np.quantile(x, quantile, axis=0) for x in (others - other_floors, others / other_floors))
    return np.maximum(floor + added, floor * scaled)


def _band_power(otdr: np.ndarray, quantity: str) -> np.ndarray:
    x = single_precision(fill_gaps(otdr))
    if quantity == "phase":  # the sine about the mean direction, which slips of whole turns leave alone
        sine, cosine = np.sin(x), np.cos(x)
        mean = np.arctan2(sine.mean(1, keepdims=True), cosine.mean(1, keepdims=True))
        x = sine * np.cos(mean) - cosine * np.sin(mean)
    ramp = np.linspace(-1, 1, x.shape[1], dtype=np.float32)
    x = x - x.mean(1, keepdims=True)
    x -= (x @ ramp / (ramp @ ramp))[:, None] * ramp
    power = np.square(np.abs(fft.rfft(x)[:, 1:]), dtype=np.float64)
    bins = power.shape[1]
    octaves = NARROWEST_BINS * 2 ** np.arange(np.log2(WIDEST_BINS // NARROWEST_BINS), dtype=int)
    starts = np.array(
        [0, *(start for start in (*octaves, *range(WIDEST_BINS, bins, WIDEST_BINS)) if start + NARROWEST_BINS <= bins)]
    )
    return np.add.reduceat(power, starts, axis=1) / np.diff(starts, append=bins)
