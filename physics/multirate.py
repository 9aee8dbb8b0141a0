"""Ground motion fills a small part of the band, so it is computed at a lower rate and interpolated."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

TAPS = 12
KAISER_BETA = 5.8
USABLE_SHARE = 0.35
"""Of the lower rate. Up to this frequency, interpolation errs by 0.4% at most."""
FACTORS = (16, 8, 4)
LEAST_RATE_HZ = 250.0


def decimation(rate_hz: float, top_hz: float) -> int:
    """The largest factor by which the rate can be lowered for a signal that ends at `top_hz`."""
    return next((factor for factor in FACTORS if rate_hz / factor >= max(top_hz / USABLE_SHARE, LEAST_RATE_HZ)), 1)


def span(samples: int, factor: int) -> tuple[int, int]:
    """How many low-rate samples `upsample` needs before the first of `samples`, and how many in all."""
    if factor == 1:
        return 0, samples
    frame = _frame(factor)
    return TAPS // 2 - 1, frame * math.ceil(samples / factor / frame) + TAPS


def upsample(rows: Float[Array, "row low"], factor: int, samples: int) -> Float[Array, "row time"]:
    """Windowed-sinc interpolation of the samples that `span` names, as one product of matrices."""
    if factor == 1:
        return rows
    frame = _frame(factor)
    blocks = rows.reshape(len(rows), -1, frame)
    count = blocks.shape[1] - TAPS // frame
    frames = jnp.concatenate([blocks[:, shift : shift + count] for shift in range(TAPS // frame + 1)], axis=-1)
    return (frames.reshape(-1, frame + TAPS) @ _kernel(factor)).reshape(len(rows), -1)[:, :samples]


def _frame(factor: int) -> int:
    """Low-rate samples interpolated at a time: enough to make the product a wide one."""
    return 4 if factor >= 16 else TAPS


def _kernel(factor: int) -> np.ndarray:
    frame = _frame(factor)
    lags = np.arange(frame * factor) / factor - np.arange(1 - TAPS // 2, frame + 1 + TAPS // 2)[:, None]
    inside = 1 - (2 * lags / TAPS) ** 2
    kernel = np.sinc(lags) * np.i0(KAISER_BETA * np.sqrt(np.maximum(inside, 0))) * (inside > 0)
    return (kernel / kernel.sum(axis=0)).astype(np.float32)
