"""A linear classifier on a sensor's spectrograms, pooled over time and channels.

From a few dozen segments a deep network learns the segments and not their classes, and this does far better. It is
fitted to its optimum on segments as they were recorded, so no augmentation that is untrue of the data can harm it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from sklearn.linear_model import LogisticRegression

from sagnac.bench.routes.networks import spectra
from sagnac.bench.routes.networks.cnn import Logits, Signals
from sagnac.bench.routes.networks.layers import add_bias

INVERSE_PENALTY = 30.0
CLIP = 6.0

Summaries = Float[Array | np.ndarray, "segment feature"]
"""NaN where every channel of the sensor is dead."""


def summary_size(views: int) -> int:
    return 2 * (views * 2 * spectra.BANDS + 4)


def summarise(x: Signals, views: list[spectra.View], noise_floor: bool) -> Summaries:
    """The mean and the maximum, over the live channels, of each band's usual and highest level and of the shape."""
    features = [_shape(x, signed=not noise_floor), _shape(jnp.diff(x, prepend=x[..., :1]), signed=not noise_floor)]
    for energies, noise in views:
        levels = jnp.log(energies / noise + 0.5 if noise_floor else energies + 1e-3)
        features += [levels.mean(axis=2), levels.max(axis=2)]
    joined, live = jnp.concatenate(features, axis=-1), (x != 0).any(axis=2, keepdims=True)
    pooled = jnp.concatenate(
        [joined.mean(axis=1, where=live), joined.max(axis=1, where=live, initial=-jnp.inf)], axis=1
    )
    return jnp.where(live.any(axis=1), pooled, jnp.nan)


def _shape(x: Signals, signed: bool) -> Float[Array, "segment channel 2"]:
    """Skewness and kurtosis, which no spectrum shows."""
    x = x * jax.lax.rsqrt((x**2).mean(axis=2, keepdims=True) + spectra.TINY)
    skewness = jnp.arcsinh((x**3).mean(axis=2))
    return 2 * jnp.stack([skewness if signed else jnp.abs(skewness), jnp.log1p((x**4).mean(axis=2))], axis=-1)


class Probe(nnx.Module):
    """Its arrays are set from `fit_probe`, and no gradient moves them. A dead sensor has no opinion."""

    def __init__(self, features: int, n_classes: int) -> None:
        self.centre, self.gain, self.kernel, self.bias = (
            nnx.Variable(jax.device_put(np.zeros(shape, np.float32)))
            for shape in ((1, features), (1, features), (features, n_classes), n_classes)
        )

    def __call__(self, summaries: Summaries) -> Logits:
        scores = jnp.clip((summaries - self.centre[...]) * self.gain[...], -CLIP, CLIP)
        return jnp.nan_to_num(add_bias(scores @ self.kernel[...], self.bias[...]))


def fit_probe(summaries: np.ndarray, labels: np.ndarray, n_classes: int, balanced: bool) -> dict[str, np.ndarray]:
    """A `Probe`'s arrays, by logistic regression. A dead sensor's segments count as typical ones."""
    live = np.isfinite(summaries).all(axis=1, keepdims=True)
    known = summaries[live[:, 0]] if live.any() else np.zeros_like(summaries)
    centre, variances = known.mean(axis=0, keepdims=True), known.var(axis=0, keepdims=True)
    # A few segments may agree on a feature by chance, so its variance is drawn towards that of the others.
    gain = (variances + np.median(variances) + spectra.TINY) ** -0.5
    scores = np.where(live, np.clip((summaries - centre) * gain, -CLIP, CLIP), 0).astype(np.float64)
    weight = "balanced" if balanced else None
    model = LogisticRegression(C=INVERSE_PENALTY / scores.shape[1], class_weight=weight, solver="newton-cg")
    model.fit(scores, labels)
    # Between two classes, scikit-learn gives one row.
    spread = np.array([[-0.5, 0.5]]) if n_classes == 2 else np.eye(n_classes)
    arrays = {"centre": centre, "gain": gain, "kernel": model.coef_.T @ spread, "bias": model.intercept_ @ spread}
    return {name: array.astype(np.float32) for name, array in arrays.items()}
