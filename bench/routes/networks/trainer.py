"""The one training loop. It knows no framework: a `Learner` holds the network and takes the steps."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol, SupportsFloat

import numpy as np
from scipy.special import log_softmax

from sagnac.bench.routes.interface import Examples, Fit, Task
from sagnac.bench.routes.networks.imbalance import Objective, epoch_order, objective, validation_weights
from sagnac.bench.routes.networks.scales import Scales
from sagnac.bench.routes.networks.settings import TrainingSettings
from sagnac.bench.routes.networks.validation import (
    Opinions,
    PerOpinion,
    PerSegment,
    StoppingRule,
    as_opinions,
    brier_scores,
    fit_temperature,
    fit_trust,
)
from sagnac.bench.signals.rows import Rows
from sagnac.errors import SagnacError

WARM_UP_SHARE = 0.05
DEAD_SHARE = 0.01
"""A network is dead once no segment moves its logits by this share of what a typical one did untrained."""
WATCHED_SEGMENTS = 32
"""Of each class, to see whether a network lives when there is no validation data."""
MAX_RESTARTS = 6
EXTENSION = 0.25
"""The share of its epochs for which a trained network goes on with more examples."""

Arguments = tuple[np.ndarray, ...]
"""What a network is called with: a batch of segments, then any other arrays with a row for each segment."""

Hook = Callable[[np.random.Generator, np.ndarray], Arguments]
"""Turns a batch of unscaled segments into a network's arguments, with any randomness from the generator."""


class Learner(Protocol):
    scales: Scales | None
    """Applied to the first argument."""

    @property
    def size(self) -> int: ...

    def start(self, aim: Objective, settings: TrainingSettings) -> None: ...

    def step(self, arguments: Arguments, labels: np.ndarray, learning_rate: float) -> SupportsFloat:
        """Update the weights and give the loss, which may still be on its way."""

    def logits(self, arguments: Arguments) -> np.ndarray: ...

    def state(self) -> dict[str, np.ndarray]: ...

    def load_state(self, state: Mapping[str, np.ndarray]) -> None: ...


def unchanged(rng: np.random.Generator, x: np.ndarray) -> Arguments:
    return (x,)


def learning_rates(settings: TrainingSettings, epoch: int, steps: int) -> np.ndarray:
    """The step sizes of an epoch, counted from 1."""
    if settings.schedule == "constant":
        return np.full(steps, settings.learning_rate)
    progress = (epoch - 1 + (np.arange(steps) + 0.5) / steps) / settings.epochs
    return settings.learning_rate * np.minimum(progress / WARM_UP_SHARE, 1) * np.cos(np.pi * progress / 2) ** 2


def train_epoch(learner: Learner, batches: Iterable[tuple[Arguments, np.ndarray]], rates: Iterable[float]) -> float:
    """Take a step on each batch and give the mean loss."""
    losses: list[SupportsFloat] = []
    for (arguments, labels), rate in zip(batches, rates, strict=True):
        losses.append(learner.step(arguments, labels, rate))
        # Reading overlaps the step before it. Waiting for an older one keeps batches from piling up in memory.
        if len(losses) > 2:
            losses[-3] = float(losses[-3])
    return float(np.mean([float(loss) for loss in losses]))


def training_batches(
    train: Examples, order: np.ndarray, hook: Hook, rng: np.random.Generator
) -> Iterator[tuple[Arguments, np.ndarray]]:
    """A batch for each row of `order`."""
    return ((hook(rng, train.x[segments]), train.y[segments].astype(np.int32)) for segments in order)


class Epoch(NamedTuple):
    number: int
    loss: float
    opinions: Opinions
    """Of the segments that are watched."""
    pace: float
    """The share of the scheduled step size that it took."""
    dead: bool


class Trainer:
    """Trains a learner. Every attempt starts from `initial`, which is at first the state that it has now."""

    def __init__(self, learner: Learner, task: Task, hook: Hook, validation_hook: Hook) -> None:
        self._learner, self._task, self._hook, self._validation_hook = learner, task, hook, validation_hook
        self.initial = learner.state()

    def fit(self, train: Examples, validation: Examples, prior: PerOpinion, pace: float = 1.0) -> Fit:
        """Train within the task's budget, and leave the learner with the weights that the stopping rule kept."""
        weights = validation_weights(self._task.imbalance, validation.y, self._task.n_classes)
        rule, history = StoppingRule(self._task.training.patience, validation.recordings), []
        for epoch in self._epochs(train, validation.x, pace, self._task.training):
            trust = fit_trust(epoch.opinions, validation, weights, prior)
            logits = trust @ epoch.opinions
            history.append(
                {"epoch": epoch.number, "train_loss": epoch.loss, **_validation_scores(logits, validation.y)}
            )
            temperature = fit_temperature(logits, validation.y, weights)
            if rule.keeps(weights * brier_scores(logits / temperature, validation.y)):
                self._kept, kept_state, self.trust = epoch, self._learner.state(), trust
                chosen = {"epoch": epoch.number, "temperature": temperature}
            if rule.exhausted:
                break
        self._learner.load_state(kept_state)
        return Fit(self._learner.size, history, rule.still_improving, chosen)

    def refit(self, examples: Examples) -> None:
        """Follow the schedule again up to the epoch that `fit` kept, at its pace."""
        self._follow(examples, self._task.training, self._kept.number, self._kept.pace)

    def extend(self, examples: Examples) -> None:
        """Follow a short schedule of its own, at half the pace that `fit` kept."""
        epochs = math.ceil(EXTENSION * self._kept.number)
        self._follow(examples, self._task.training.model_copy(update={"epochs": epochs}), epochs, self._kept.pace / 2)

    def _follow(self, examples: Examples, settings: TrainingSettings, last_epoch: int, pace: float) -> None:
        """Train without validation data, and at half the pace after each death."""
        members = [np.flatnonzero(examples.y == label) for label in np.unique(examples.y)]
        watched = examples.x.take(np.concatenate([rows[:: -(-len(rows) // WATCHED_SEGMENTS)] for rows in members]))
        for restart in range(MAX_RESTARTS + 1):
            for epoch in self._epochs(examples, watched, pace / 2**restart, settings):
                if epoch.dead:
                    break
                if epoch.number == last_epoch:
                    return
        raise SagnacError(
            "the network keeps ending up with one answer for every segment; lower training.learning_rate, "
            "or choose another route"
        )

    def _epochs(self, train: Examples, watched: Rows, pace: float, settings: TrainingSettings) -> Iterator[Epoch]:
        """The schedule's epochs. After one that leaves it dead, the network is untrained again and at half the pace."""
        learner, task = self._learner, self._task
        rng = np.random.default_rng([task.seed, 1])
        steps = math.ceil(max(len(train), settings.min_epoch_segments) / settings.batch_size)
        aim = objective(task.imbalance, train.y, task.n_classes, settings.focal_gamma)
        learner.load_state(self.initial)
        dead_spread = DEAD_SHARE * np.median(_deviations(self._opinions(watched)))
        learner.start(aim, settings)
        for number in range(1, settings.epochs + 1):
            order = epoch_order(task.imbalance, train.y, steps * settings.batch_size, rng).reshape(steps, -1)
            rates = pace * learning_rates(settings, number, steps)
            loss = train_epoch(learner, training_batches(train, order, self._hook, rng), rates)
            opinions = self._opinions(watched)
            if not (math.isfinite(loss) and np.isfinite(opinions).all()):
                raise SagnacError(f"the loss is not finite in epoch {number}; lower training.learning_rate")
            dead = bool(_deviations(opinions).max() < dead_spread)
            yield Epoch(number, loss, opinions, pace, dead)
            if dead:
                # No gradient reaches a dead unit, so more epochs would only report chance as this network's score.
                learner.load_state(self.initial)
                learner.start(aim, settings)
                pace /= 2

    def _opinions(self, watched: Rows) -> Opinions:
        # The same draws in every epoch, so that epochs can be compared segment by segment.
        rng = np.random.default_rng([self._task.seed, 2])
        parts = [self._learner.logits(self._validation_hook(rng, x)) for x in watched.batches(16)]
        return as_opinions(np.concatenate(parts))


def _deviations(opinions: Opinions) -> PerSegment:
    """How far each segment's logits lie from the usual ones, in the network's main opinion."""
    logits = opinions[:, 0]
    return np.abs(logits - np.median(logits, axis=0)).max(axis=1)


def _validation_scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {
        "validation_loss": -float(log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean()),
        "validation_accuracy": float((logits.argmax(axis=1) == labels).mean()),
    }
