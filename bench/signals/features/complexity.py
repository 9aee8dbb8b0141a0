"""Permutation entropy and zero crossings, of a signal averaged over several scales.

The scales are laid end to end and measured in one pass, with a mask for each.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations, permutations

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float, UInt32

_BITS = 32
_MOST_SLICES = 8


def zero_crossing_rates(x: Float[Array, "channel time"], scales: Sequence[int]) -> Float[Array, "channel scale"]:
    """Changes of sign per sample. Zero counts as positive."""
    coarse, inside = _end_to_end(x, scales, 2)
    negative = coarse < 0
    crossings = _count(_pack(negative[:, 1:] != negative[:, :-1]), inside)
    return crossings / (inside.sum(axis=-1) + 1)[None]


def permutation_entropies(
    x: Float[Array, "channel time"], scales: Sequence[int], order: int
) -> Float[Array, "channel scale"]:
    """Entropy of the orders in which `order` consecutive samples sort, from 0 to 1. Of equals, the earlier is lower.

    Nothing is sorted. Each comparison is packed 32 windows to a word, a permutation's windows are those where
    every comparison comes out its way, and counting them is counting bits.
    """
    coarse, inside = _end_to_end(x, scales, order)
    samples = [coarse[:, i : i + inside.shape[-1]] for i in range(order)]
    ranks = np.array(list(permutations(range(order))))[:, :, None, None]
    agreements = (
        _pack(samples[i] <= samples[j])[None] ^ np.where(ranks[:, i] < ranks[:, j], np.uint32(0), ~np.uint32(0))
        for i, j in combinations(range(order), 2)
    )
    counts = _count(reduce(jnp.bitwise_and, agreements).reshape(len(ranks) * len(x), -1), inside)
    shares = counts.reshape(len(ranks), len(x), -1) / np.maximum(inside.sum(axis=-1), 1)[None, None]
    return entr(shares).sum(axis=0) / math.log(len(ranks))


def _end_to_end(
    x: Float[Array, "channel time"], scales: Sequence[int], span: int
) -> tuple[Float[Array, "channel coarse"], Bool[np.ndarray, "scale window"]]:
    """Every scale's signal in one row, and which windows of `span` samples lie within each."""
    parts = _coarse_grain(x, scales)
    ends = np.cumsum([0, *(part.shape[-1] for part in parts)])[:, None]
    starts = np.arange((ends.max() // _BITS + 1) * _BITS)[None]
    padding = jnp.zeros((len(x), starts.size + span - 1 - ends.max()), x.dtype)
    return jnp.hstack([*parts, padding]), (starts >= ends[:-1]) & (starts + span <= ends[1:])


def _coarse_grain(x: Float[Array, "channel time"], scales: Sequence[int]) -> list[Array]:
    """Sums of `scale` consecutive samples. They sort as the means do, and ties in whole numbers stay ties."""
    sums = {1: x}
    for scale in sorted(set(scales) - {1}):
        finer = max(known for known in sums if scale % known == 0)
        terms, length = scale // finer, x.shape[-1] // scale
        whole = sums[finer][:, : length * terms]
        if terms <= _MOST_SLICES:  # a reduction over so short an axis is ten times slower
            sums[scale] = reduce(jnp.add, (whole[:, i::terms] for i in range(terms)))
        else:
            sums[scale] = whole.reshape(len(x), length, terms).sum(axis=-1)
    return [sums[scale] for scale in scales]


def _pack(flags: Bool[Array | np.ndarray, "row window"]) -> UInt32[Array, "row word"]:
    bits = (np.uint32(1) << np.arange(_BITS, dtype=np.uint32))[None, :, None]
    return (flags.reshape(len(flags), _BITS, -1) * bits).sum(axis=1, dtype=np.uint32)


def _count(words: UInt32[Array, "row word"], inside: Bool[np.ndarray, "scale window"]) -> Float[Array, "row scale"]:
    return lax.population_count(words[:, None] & _pack(inside)[None]).astype(jnp.float32).sum(axis=-1)
