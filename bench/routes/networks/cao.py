"""The CNN of Cao, Su, Jin and Yu (Results in Optics, 2023, 100372), on the segment as an image of 0 to 255."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Shaped

from sagnac.bench.routes.networks.layers import add_bias, convolve, parameter

MIN_SAMPLES = 2248
"""The shortest segment that leaves a step after the last pooling."""

OPTIMISER = {
    "batch_size": 100,
    "learning_rate": 1e-4,
    "schedule": "constant",
    "weight_decay": 0.0,
    "max_gradient_norm": 0.0,
}
"""Its authors' plain Adam, in place of the shared settings."""

Image = Float[Array, "segment channel time feature"]


def _uniform(shape: tuple[int, ...], fan_in: int, rng: np.random.Generator) -> nnx.Param:
    """PyTorch's default, which the original starts from."""
    return parameter(rng.uniform(-1, 1, shape) / np.sqrt(fan_in))


class ImageConv(nnx.Module):
    """A convolution over time and channels with a border of one zero, and a stride over time alone."""

    def __init__(self, shape: tuple[int, int, int, int], stride: int, rng: np.random.Generator) -> None:
        taps, features, width, filters = shape
        fan_in = taps * features * width
        self.kernel = _uniform((stride * features, taps // stride, width * filters), fan_in, rng)
        self.bias = _uniform((filters,), fan_in, rng)
        self.width = width

    def __call__(self, x: Image) -> Image:
        segments, channels, length, features = x.shape
        width, filters = self.width, len(self.bias)
        columns = convolve(jnp.pad(x.reshape(-1, length, features), ((0, 0), (1, 1), (0, 0))), self.kernel[...])
        columns = jnp.pad(columns.reshape(segments, channels, -1, width, filters), ((0, 0), (1, 1), *[(0, 0)] * 3))
        shifted = [columns[:, column : column + channels + 3 - width, :, column] for column in range(width)]
        return add_bias(sum(shifted[1:], shifted[0]), self.bias[...])


def _max_pool(x: Image, border: int) -> Image:
    """2 x 2 pooling of values that are never negative, so a border of zeros cannot win."""
    x = jnp.pad(x, ((0, 0), (border, border), (border, border), (0, 0)))
    segments, channels, length, features = x.shape
    blocks = x[:, : channels // 2 * 2, : length // 2 * 2].reshape(segments, channels // 2, 2, length // 2, 2, features)
    rows = jnp.maximum(blocks[:, :, 0], blocks[:, :, 1])
    return jnp.maximum(rows[:, :, :, 0], rows[:, :, :, 1])


class CaoCnn(nnx.Module):
    def __init__(self, n_channels: int, n_samples: int, n_classes: int, rng: np.random.Generator) -> None:
        self.first = ImageConv((200, 1, 3, 5), 50, rng)
        self.second = ImageConv((20, 5, 2, 10), 4, rng)
        features = jax.eval_shape(self._features, jax.ShapeDtypeStruct((1, n_channels, n_samples), np.uint8)).size
        self.kernel = _uniform((features, n_classes), features, rng)
        self.bias = _uniform((n_classes,), features, rng)

    def __call__(self, image: Shaped[Array, "segment channel time"]) -> Float[Array, "segment label"]:
        return add_bias(self._features(image) @ self.kernel[...], self.bias[...])

    def _features(self, image: Shaped[Array, "segment channel time"]) -> Float[Array, "segment feature"]:
        hidden = _max_pool(jax.nn.relu(self.first(image[..., None].astype(jnp.float32))), border=1)
        return _max_pool(jax.nn.relu(self.second(hidden)), border=0).reshape(len(image), -1)
