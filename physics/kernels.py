"""Compiling the steps that the simulator's time goes to."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import get_opaque_trace_state

R = TypeVar("R")

WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
"""XLA stops at 256 bits by default. Where a processor has more, these loops run nearly twice as fast with them."""

with jax.ensure_compile_time_eval():
    _UNTRACED = get_opaque_trace_state()


def kernel(*static: str) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """`jax.jit` with these static arguments, whose products keep full float32 precision on a GPU too."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        @wraps(function)
        def precise(*args: Any, **kwargs: Any) -> Any:
            with jax.default_matmul_precision("highest"):
                return function(*args, **kwargs)

        # Only the outermost jit may have options.
        inner, outer = (jax.jit(precise, static_argnames=static, compiler_options=one) for one in (None, WIDE_VECTORS))

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return (outer if get_opaque_trace_state() == _UNTRACED else inner)(*args, **kwargs)

        return call

    return decorate


def unfused(step: Callable[..., R], *args: Any) -> R:
    """`step(*args)`, computed once and stored. XLA would repeat its polynomials for each use of the result.

    It fuses nothing across a conditional, and behind the barrier it cannot see that this one always holds.
    """
    traced = jax.jit(lambda: step(*args))
    unused = jax.eval_shape(traced)
    return lax.cond(lax.optimization_barrier(jnp.bool_(True)), traced, lambda: jax.tree.map(jnp.zeros_like, unused))
