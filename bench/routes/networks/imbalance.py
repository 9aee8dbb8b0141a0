"""The training loss and the order of the segments, with the remedies for unequal classes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sagnac.bench.routes.interface import Imbalance

BALANCING: tuple[Imbalance, ...] = ("class-weights", "balanced-sampling", "logit-adjustment")
"""The remedies that aim at equally likely classes."""


class Objective(NamedTuple):
    """Every remedy as numbers, so that one compiled step serves them all."""

    class_weights: Float[np.ndarray, " label"]
    logit_offsets: Float[np.ndarray, " label"]
    focal_gamma: np.float32


def balancing_weights(labels: np.ndarray, n_classes: int) -> Float[np.ndarray, " label"]:
    """Weights under which the classes present count equally, with a mean of 1 over the segments."""
    counts = np.bincount(labels, minlength=n_classes)
    return len(labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))


def objective(remedy: Imbalance, labels: np.ndarray, n_classes: int, focal_gamma: float) -> Objective:
    weights = balancing_weights(labels, n_classes).astype(np.float32)
    return Objective(
        weights if remedy == "class-weights" else np.ones_like(weights),
        # The log prior is added in training alone, so the network's own logits come out free of it.
        -np.log(weights) if remedy == "logit-adjustment" else np.zeros_like(weights),
        np.float32(focal_gamma if remedy == "focal-loss" else 0),
    )


def loss(
    logits: Float[Array, "segment *output label"], labels: Int[Array, " segment"], aim: Objective
) -> Float[Array, ""]:
    """The mean over the segments, and over a network's outputs, so that each learns by itself."""
    logits = logits.reshape(-1, logits.shape[-1])
    labels = labels.repeat(len(logits) // len(labels))
    truth = jax.nn.one_hot(labels, logits.shape[1])
    log_p = (truth * jax.nn.log_softmax(logits + aim.logit_offsets[None])).sum(axis=1)
    # The floor keeps the power's gradient finite where the network is certain.
    focus = jnp.maximum(-jnp.expm1(log_p), 1e-7) ** aim.focal_gamma
    return -((truth * aim.class_weights[None]).sum(axis=1) * focus * log_p).mean()


def epoch_order(remedy: Imbalance, labels: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """The `length` training segments of one epoch."""
    if remedy == "balanced-sampling":
        chance = 1 / np.bincount(labels)[labels]
        return rng.choice(len(labels), length, p=chance / chance.sum())
    return np.concatenate([rng.permutation(len(labels)) for _ in range(-(-length // len(labels)))])[:length]


def validation_weights(remedy: Imbalance, labels: np.ndarray, n_classes: int) -> Float[np.ndarray, " segment"]:
    """A balancing remedy is judged on balanced classes, or stopping and calibration would undo it."""
    return balancing_weights(labels, n_classes)[labels] if remedy in BALANCING else np.ones(len(labels))
