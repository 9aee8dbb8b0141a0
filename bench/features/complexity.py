"""Permutation entropy and zero crossings, of a signal averaged over several scales."""

import math
from itertools import combinations, pairwise, permutations

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float, UInt32

_BITS = 32


def coarse_grain(x: Float[Array, "channel time"], scale: int) -> Float[Array, "channel coarse"]:
    """Sums of `scale` consecutive samples. They sort as the means do, and ties in whole numbers stay ties."""
    blocks = x.shape[-1] // scale
    return x[:, : blocks * scale].reshape(len(x), blocks, scale).sum(axis=-1)


def zero_crossing_rate(x: Float[Array, "channel time"]) -> Float[Array, " channel"]:
    """Changes of sign per sample. Zero counts as positive."""
    negative = x < 0
    return (negative[:, 1:] != negative[:, :-1]).sum(axis=-1, dtype=x.dtype) / max(x.shape[-1], 1)


def permutation_entropy(x: Float[Array, "channel time"], order: int) -> Float[Array, " channel"]:
    """Entropy of the orders in which `order` consecutive samples sort, from 0 to 1. Of equals, the earlier is lower.

    Nothing is sorted: each comparison is packed 32 windows to a word, a permutation is the AND of the comparisons
    along it, and counting its windows is counting bits.
    """
    n_windows = x.shape[-1] - order + 1
    if n_windows < 1:
        return jnp.zeros(len(x), x.dtype)
    padded = jnp.pad(x, ((0, 0), (0, -n_windows % _BITS)))
    length = padded.shape[-1] - order + 1
    pairs = list(combinations(range(order), 2))
    rising = jnp.stack([_pack(padded[:, i : i + length] <= padded[:, j : j + length]) for i, j in pairs])
    below = jnp.concatenate([rising, ~rising]) & _pack(jnp.arange(length)[None] < n_windows)[None]
    pairs += [(j, i) for i, j in pairs]
    chains = np.array([[pairs.index(link) for link in pairwise(ranked)] for ranked in permutations(range(order))])
    matches = jnp.bitwise_and.reduce(below[chains], axis=1)
    shares = lax.population_count(matches).sum(axis=-1).astype(x.dtype) / n_windows
    return entr(shares).sum(axis=0) / math.log(math.factorial(order))


def _pack(flags: Bool[Array, "channel window"]) -> UInt32[Array, "channel word"]:
    bits = (np.uint32(1) << np.arange(_BITS, dtype=np.uint32))[None, :, None]
    return jnp.where(flags.reshape(len(flags), _BITS, -1), bits, np.uint32(0)).sum(axis=1, dtype=jnp.uint32)
