"""Features of one segment, a row for each channel. Nothing here is fitted."""

from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Field

from sagnac.bench.features import bands, cao, complexity, statistics
from sagnac.settings import Settings

FAMILIES = ("time", "stft", "mpe", "zcr")
"""The features of conditioned signals."""
MIN_SAMPLES = 4
"""A shorter signal is padded with zeros to this length."""


class FeatureSettings(Settings):
    stft_window: int = Field(
        64, ge=16, le=65536, multiple_of=2, description="conditioned samples in the shortest STFT window"
    )
    bands_per_octave: int = Field(2, ge=1, le=12, description="STFT bands in each octave")
    entropy_order: int = Field(4, ge=2, le=5, description="samples in each pattern of the permutation entropy")
    scales: tuple[Annotated[int, Field(ge=1)], ...] = Field(
        (1, 2, 4, 8, 16, 32),
        min_length=1,
        max_length=32,
        description="conditioned samples averaged into one, for permutation entropy and zero crossings",
    )


@partial(jax.jit, static_argnums=(1, 2))
def extract(signals: Float[Array, "channel time"], family: str, settings: FeatureSettings) -> Float[Array, "channel n"]:
    """One of the `FAMILIES`. Each is compiled alone, so its values never depend on which others are wanted."""
    signals = jnp.pad(signals, ((0, 0), (0, max(0, MIN_SAMPLES - signals.shape[-1]))))
    if family == "time":
        return statistics.time_statistics(signals)
    if family == "stft":
        return bands.band_energies(signals, settings.stft_window, settings.bands_per_octave)
    coarse = [complexity.coarse_grain(signals, scale) for scale in settings.scales]
    if family == "mpe":
        return jnp.stack([complexity.permutation_entropy(x, settings.entropy_order) for x in coarse], axis=-1)
    return jnp.stack([complexity.zero_crossing_rate(x) for x in coarse], axis=-1)


def feature_names(family: str, settings: FeatureSettings, n_samples: int, rate_hz: float | None) -> list[str]:
    """The columns of a family, or of "cao-statistics", for conditioned signals of this length and rate."""
    if family == "time":
        return list(statistics.NAMES)
    if family == "stft":
        return bands.band_names(max(n_samples, MIN_SAMPLES), settings.stft_window, settings.bands_per_octave, rate_hz)
    if family == "cao-statistics":
        return list(cao.NAMES)
    return [f"{family}_{scale}" for scale in settings.scales]
