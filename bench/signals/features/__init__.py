"""Features of conditioned segments, a row for each channel. Nothing here is fitted."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from sagnac.bench.signals.features import bands, cao, complexity, statistics
from sagnac.bench.signals.settings import FeatureSettings

MIN_SAMPLES = 4
"""A shorter signal is padded with zeros to this length."""
GROUP_SAMPLES = 1 << 18
MAX_GROUP = 32


def extract(
    signals: Float[np.ndarray, "segment channel time"], families: Sequence[str], settings: FeatureSettings
) -> dict[str, Float[np.ndarray, "segment channel n"]]:
    """Any of the families. Each is compiled alone, so its values do not depend on which others are wanted."""
    size = min(max(GROUP_SAMPLES // signals[0].size, 1), MAX_GROUP)
    found: dict[str, list[Array]] = {family: [] for family in families}
    for start in range(0, len(signals) if families else 0, size):
        group, count = signals[start : start + size], min(size, len(signals) - start)
        padded = jax.device_put(np.pad(group, ((0, size - count), (0, 0), (0, 0)), "empty") if count < size else group)
        for family, parts in found.items():
            parts.append(_extract_group(padded, count, family, settings))
    return {family: np.concatenate(parts)[: len(signals)] for family, parts in found.items()}


@partial(jax.jit, static_argnums=(2, 3))
def _extract_group(
    group: Float[Array, "segment channel time"], count: int, family: str, settings: FeatureSettings
) -> Float[Array, "segment channel n"]:
    """The first `count` segments, one at a time: a single compiled loop then serves every size of batch."""
    one = jax.jit(partial(_extract_segment, family=family, settings=settings), inline=True)
    found = jnp.zeros((len(group), *jax.eval_shape(one, group[0]).shape), jnp.float32)
    return lax.fori_loop(0, count, lambda i, found: found.at[i].set(one(group[i])), found)


def _extract_segment(
    x: Float[Array, "channel time"], family: str, settings: FeatureSettings
) -> Float[Array, "channel n"]:
    x = jnp.pad(x, ((0, 0), (0, max(0, MIN_SAMPLES - x.shape[-1]))))
    if family == "time":
        return statistics.time_statistics(x)
    if family == "stft":
        return bands.band_energies(x, settings.stft_window, settings.bands_per_octave)
    if family == "mpe":
        return complexity.permutation_entropies(x, settings.scales, settings.entropy_order)
    return complexity.zero_crossing_rates(x, settings.scales)


def feature_names(family: str, settings: FeatureSettings, n_samples: int, rate_hz: float | None) -> list[str]:
    """The columns of a family, or of "cao-statistics", for conditioned signals of this length and rate."""
    if family == "time":
        return list(statistics.NAMES)
    if family == "stft":
        return bands.band_names(max(n_samples, MIN_SAMPLES), settings.stft_window, settings.bands_per_octave, rate_hz)
    if family == "cao-statistics":
        return list(cao.NAMES)
    return [f"{family}_{scale}" for scale in settings.scales]
