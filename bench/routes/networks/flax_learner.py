"""Steps and predictions of a Flax NNX module, compiled once for all modules of the same structure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, PyTree

from sagnac.bench.routes.networks.imbalance import Objective, loss
from sagnac.bench.routes.networks.scales import Scales
from sagnac.bench.routes.networks.settings import TrainingSettings
from sagnac.bench.routes.networks.trainer import Arguments

PREDICTION_BATCH = 16
PIECE_SIZE = 20
ADAM = optax.scale_by_adam()


@dataclass(frozen=True)
class Structure:
    """A module without its numbers. Those travel as plain lists, which JAX dispatches far faster than NNX state."""

    graph: nnx.GraphDef
    weight_tree: Any
    buffer_tree: Any
    shapes: tuple[tuple[int, ...], ...]

    def call(
        self, weights: list[Array], buffers: list[Array], scales: Scales | None, arguments: Arguments
    ) -> tuple[Array, list[Array]]:
        """The logits, and the buffers (batch statistics, random streams) as the call leaves them."""
        states = self.weight_tree.unflatten(weights), self.buffer_tree.unflatten(buffers)
        module = nnx.merge(self.graph, *states, copy=True)
        x, others = arguments[0], arguments[1:]
        logits = module(x if scales is None else scales.apply(x), *others)
        return logits, jax.tree.leaves(nnx.state(module, nnx.Not(nnx.Param)))

    def unravel(self, vector: Any) -> list:
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes]).tolist()
        return [vector[a:b].reshape(shape) for a, b, shape in zip([0, *ends], ends, self.shapes, strict=False)]


def _take_apart(module: nnx.Module) -> tuple[Structure, list[Array], list[Array]]:
    graph, (weight_state, buffer_state) = nnx.graphdef(module), nnx.state(module, nnx.Param, ...)
    (weights, weight_tree), (buffers, buffer_tree) = jax.tree.flatten(weight_state), jax.tree.flatten(buffer_state)
    return Structure(graph, weight_tree, buffer_tree, tuple(weight.shape for weight in weights)), weights, buffers


def _step(
    structure: Structure,
    pieces: int,
    vector: Array,
    buffers: list[Array],
    moments: PyTree,
    fixed: PyTree,
    batch: PyTree,
    rate: Array,
) -> PyTree:
    """One step of AdamW. The weights are one vector here, so the update is a few operations, not a few per array."""
    scales, aim, weight_decay, max_norm = fixed

    def gradient_of(buffers: list[Array], piece: PyTree) -> PyTree:
        def piece_loss(weights: list[Array]) -> tuple[Array, list[Array]]:
            logits, updated = structure.call(weights, buffers, scales, piece[0])
            return loss(logits, piece[1], aim), updated

        (value, updated), parts = jax.value_and_grad(piece_loss, has_aux=True)(structure.unravel(vector))
        return updated, (value, jnp.concatenate([part.ravel() for part in parts]))

    if pieces == 1:
        buffers, (value, gradient) = gradient_of(buffers, batch)
    else:
        cut = jax.tree.map(lambda rows: rows.reshape(pieces, -1, *rows.shape[1:]), batch)
        buffers, (values, gradients) = jax.lax.scan(gradient_of, buffers, cut)
        value, gradient = values.mean(), gradients.mean(axis=0)
    gradient *= jnp.minimum(1, max_norm / jnp.linalg.norm(gradient))
    direction, moments = ADAM.update(gradient, moments)
    return (vector - rate * (direction + weight_decay * vector), buffers, moments), value


@lru_cache(maxsize=64)
def _compiled_step(structure: Structure, pieces: int) -> Callable:
    return jax.jit(partial(_step, structure, pieces), donate_argnums=(0, 2))


@lru_cache(maxsize=64)
def _compiled_logits(structure: Structure) -> Callable:
    return jax.jit(lambda *inputs: structure.call(*inputs)[0])


def _is_key(array: Array) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


class FlaxLearner:
    """Trains the numbers of `module`, which itself stays as it was.

    A batch is worked through in pieces of up to `piece_size` segments, which keeps its temporaries in the cache.
    That is only for modules that treat each segment alone.
    """

    def __init__(self, module: nnx.Module, piece_size: int | None = None) -> None:
        self.scales: Scales | None = None
        self._piece_size = piece_size
        module = nnx.clone(module)
        module.train()
        self._training = _take_apart(module)[0]
        module.eval()
        self._structure, self._weights, self._buffers = _take_apart(module)
        self._logits = _compiled_logits(self._structure)
        self._carried: PyTree = None
        self._stale = False

    @property
    def size(self) -> int:
        return sum(weight.size for weight in self._weights)

    @property
    def module(self) -> nnx.Module:
        """The module with its present weights, set to predict. It takes scaled signals."""
        self._catch_up()
        structure = self._structure
        states = structure.weight_tree.unflatten(self._weights), structure.buffer_tree.unflatten(self._buffers)
        return nnx.merge(structure.graph, *states)

    def start(self, aim: Objective, settings: TrainingSettings) -> None:
        size = settings.batch_size
        pieces = next(n for n in range(1, size + 1) if size % n == 0 and size // n <= (self._piece_size or size))
        self._step = _compiled_step(self._training, pieces)
        limits = np.float32(settings.weight_decay), np.float32(settings.max_gradient_norm or np.inf)
        self._fixed = jax.device_put((self.scales, aim, *limits))
        vector = jax.device_put(np.concatenate([np.ravel(np.asarray(weight, np.float32)) for weight in self._weights]))
        self._carried = vector, self._buffers, ADAM.init(vector)

    def step(self, arguments: Arguments, labels: np.ndarray, learning_rate: float) -> Array:
        self._carried, value = self._step(*self._carried, self._fixed, (arguments, labels), np.float32(learning_rate))
        self._stale = True
        return value

    def logits(self, arguments: Arguments) -> np.ndarray:
        self._catch_up()
        return in_batches(partial(self._logits, self._weights, self._buffers, self.scales), arguments)

    def state(self) -> dict[str, np.ndarray]:
        self._catch_up()
        return {name: np.asarray(array) for name, array in self._named().items() if not _is_key(array)}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        arrays = [array if _is_key(array) else jax.device_put(state[name]) for name, array in self._named().items()]
        self._weights, self._buffers = arrays[: len(self._weights)], arrays[len(self._weights) :]
        self._stale = False

    def _named(self) -> dict[str, Array]:
        states = (
            self._structure.weight_tree.unflatten(self._weights),
            self._structure.buffer_tree.unflatten(self._buffers),
        )
        return {
            jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): array
            for state in states
            for path, array in jax.tree.leaves_with_path(state)
        }

    def _catch_up(self) -> None:
        if self._stale:
            vector, self._buffers, _ = self._carried
            self._weights = jax.device_put(self._structure.unravel(np.array(vector)))
            self._stale = False


def in_batches(compiled: Callable[[Any], PyTree], arguments: Arguments) -> PyTree:
    """So that it compiles for two batch sizes only: one segment, and a full batch to which the last is padded."""
    count = len(arguments[0])
    size = 1 if count == 1 else PREDICTION_BATCH
    parts = [compiled(tuple(_pad(rows[at : at + size], size) for rows in arguments)) for at in range(0, count, size)]
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:count], *parts)


def _pad(rows: np.ndarray, size: int) -> np.ndarray:
    return rows if len(rows) == size else np.concatenate([rows, rows[:1].repeat(size - len(rows), axis=0)])
