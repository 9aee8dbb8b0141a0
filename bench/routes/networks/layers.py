"""Layers whose convolutions are plain matrix products, which XLA runs much faster on a CPU than its own.

Weights are drawn with NumPy, because JAX compiles a kernel for every shape that it draws.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float


def by_frames(kernel: Float[np.ndarray, "tap feature filter"], stride: int) -> Float[np.ndarray, "span part filter"]:
    """A kernel, a whole number of strides long, in the order that `convolve` multiplies by."""
    taps, features, filters = kernel.shape
    return kernel.reshape(taps // stride, stride * features, filters).transpose(1, 0, 2)


def convolve(
    x: Float[Array, "row time feature"], kernel: Float[Array | np.ndarray, "span part filter"]
) -> Float[Array, "row step filter"]:
    """Strided cross-correlation without padding, with a kernel from `by_frames`.

    Frames of one stride are a view of `x`, so overlapping windows are never copied. One product applies every
    part of the kernel to every frame, and the parts that belong to one window are then added up.
    """
    rows, length, features = x.shape
    span, parts, filters = kernel.shape
    stride = span // features
    frames = length // stride
    products = (x[:, : frames * stride].reshape(-1, span) @ kernel.reshape(span, -1)).reshape(rows, frames, -1)
    steps = frames - parts + 1
    shifted = [products[:, part : part + steps, part * filters : (part + 1) * filters] for part in range(parts)]
    return sum(shifted[1:], shifted[0])


def average_pairs(x: Float[Array, "row time feature"]) -> Float[Array, "row half feature"]:
    pairs = x[:, : x.shape[1] // 2 * 2].reshape(x.shape[0], -1, 2, x.shape[2])
    return (pairs[:, :, 0] + pairs[:, :, 1]) / 2


def pool_over_time(x: Float[Array, "row time feature"]) -> Float[Array, "row pooled"]:
    """Each feature's mean, for what lasts, beside its maximum, for what happens once."""
    return jnp.concatenate([x.mean(axis=1), x.max(axis=1)], axis=-1)


def parameter(values: np.ndarray) -> nnx.Param:
    return nnx.Param(jax.device_put(np.ascontiguousarray(values, np.float32)))


def add_bias(x: Float[Array, "*leading feature"], bias: Float[Array, " feature"]) -> Float[Array, "*leading feature"]:
    return x + jnp.broadcast_to(bias, x.shape)


class Dense(nnx.Module):
    """`gain` is the variance of an output over the mean square of the inputs, at the start."""

    def __init__(self, features: int, outputs: int, rng: np.random.Generator, gain: float = 2.0) -> None:
        self.kernel = parameter(rng.normal(0, np.sqrt(gain / features), (features, outputs)))
        self.bias = parameter(np.zeros(outputs))

    def __call__(self, x: Float[Array, "*leading feature"]) -> Float[Array, "*leading output"]:
        product = x.reshape(-1, x.shape[-1]) @ self.kernel[...]
        return add_bias(product, self.bias[...]).reshape(*x.shape[:-1], -1)


class Conv(nnx.Module):
    """A convolution over time with half a kernel of zeros at each end, so that no input is too short."""

    def __init__(self, features: int, filters: int, taps: int, stride: int, rng: np.random.Generator) -> None:
        kernel = rng.normal(0, np.sqrt(2 / (taps * features)), (taps, features, filters))
        self.kernel = parameter(by_frames(kernel, stride))
        self.bias = parameter(np.zeros(filters))
        self.margin = taps // 2

    def __call__(self, x: Float[Array, "row time feature"]) -> Float[Array, "row step filter"]:
        padded = jnp.pad(x, ((0, 0), (self.margin, self.margin), (0, 0)))
        return add_bias(convolve(padded, self.kernel[...]), self.bias[...])


def band_filters(taps: int, bands: int, rng: np.random.Generator) -> Float[np.ndarray, "tap 1 band"]:
    """Band-pass filters of unit energy that tile the spectrum, narrowest at low frequencies.

    Random phases spread each over its whole length, so that a long stride steps over no sample.
    """
    bins = taps // 2 + 1
    edges = np.arange(bands + 1) + np.round((bins - bands) * np.linspace(0, 1, bands + 1) ** 3).astype(int)
    band = np.repeat(np.arange(bands), np.diff(edges))
    spectra = np.zeros((bins, bands), complex)
    spectra[np.arange(bins), band] = np.exp(2j * np.pi * rng.random(bins))
    filters = np.fft.irfft(spectra, taps, axis=0) * np.hanning(taps + 2)[1:-1, None]
    return (filters / np.linalg.norm(filters, axis=0))[:, None]


def band_mixtures(
    taps: int, stride: int, bands: int, weights: Float[np.ndarray, "channel mixture"], rng: np.random.Generator
) -> Float[np.ndarray, "channel span part mixture"]:
    """Filters that each add up one band of all channels, where relations show sooner than through random taps."""
    filters = by_frames(band_filters(taps, bands, rng), stride)[..., np.arange(weights.shape[1]) % bands]
    return filters * weights[:, None, None]
