"""The SVM routes: an RBF machine on features, kept as plain arrays."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sagnac.bench.routes.blend import Blend, log_scores
from sagnac.bench.routes.classes import REMEDIES, sampled, say, thinned
from sagnac.bench.routes.interface import CrossValidated, Examples, Fit, Folds, Task, UnsuitableError, nested, part
from sagnac.bench.routes.kernel import (
    Machine,
    class_probabilities,
    fit_machine,
    fit_machines,
    fit_sharpness,
    squared_distances,
)
from sagnac.bench.signals.sensors import Inputs

SEARCH_SEGMENTS = 2500
"""Layout and width are searched on at most this many training segments; the penalty then on all of them."""
CLIP = 8.0


class Choice(NamedTuple):
    sorted_channels: int
    gamma: float
    c: float


Decisions = dict[Choice, np.ndarray]
"""On the segments that a fold holds out."""


class Verdict(NamedTuple):
    """How a machine does on held-out data."""

    error: float
    loss: float
    sharpness: float


@dataclass(frozen=True)
class Scaling:
    """From (segment, channel, feature) to scaled vectors."""

    sorted_channels: int
    """Each feature is sorted over this many leading channels, so that it no longer matters which one saw the event."""
    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, sorted_channels: int = 0, min_max: bool = False) -> "Scaling":
        flat = _flatten(x, sorted_channels)
        offset, scale = (flat.min(0), np.ptp(flat, axis=0)) if min_max else (flat.mean(0), flat.std(0))
        return cls(sorted_channels, offset, np.where(np.ptp(flat, axis=0) > 0, scale, np.inf))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.clip((_flatten(x, self.sorted_channels) - self.offset) / self.scale, -CLIP, CLIP)


def _flatten(x: np.ndarray, sorted_channels: int) -> np.ndarray:
    x = x.astype(np.float64)
    x[:, :sorted_channels].sort(axis=1)
    return x.reshape(len(x), -1)


class SvmRoute(CrossValidated):
    """`coupled` makes it the probabilistic SVM, which decides by posteriors instead of votes.

    `as_published` keeps Cao's min-max scaling, C = 1 and gamma = 1 / features instead of searching.
    """

    remedies = REMEDIES
    scaling: Scaling
    machine: Machine
    sharpness: float
    prior: np.ndarray
    """What posteriors are divided by: other than 1 only in models saved up to 0.2.0."""

    def __init__(self, task: Task, takes: tuple[str, ...], coupled: bool = False, as_published: bool = False) -> None:
        if task.imbalance == "focal-loss":
            raise UnsuitableError("an SVM minimises the hinge loss, so focal loss does not apply")
        self.task, self.takes, self.coupled, self.as_published = task, takes, coupled, as_published

    def cross_fit(self, examples: Examples, folds: Folds) -> tuple[Fit, np.ndarray]:
        x, y, everything = examples.x[:], examples.y, np.arange(len(examples))
        self.prior = np.ones(self.task.n_classes)
        self._shift = _margin_shifts(np.bincount(y)) * (self.task.imbalance == "logit-adjustment")
        tried = [(sampled(self.task, y, train), held) for train, held in folds or [(everything, everything)]]
        held = np.concatenate([rows for _, rows in tried])
        choice, penalties = Choice(0, 1.0, 1.0), [1.0]
        if not self.as_published:
            few = [(train[thinned(y[train], SEARCH_SEGMENTS / len(train))], rows) for train, rows in tried]
            choice, verdict, decisions = self._best([self._search(x, y, *fold) for fold in few], y[held])
            penalties = list(self.task.svm.c)
        if self.as_published or max(len(train) for train, _ in tried) > SEARCH_SEGMENTS:
            found = [self._try_penalties(x, y, *fold, choice, penalties) for fold in tried]
            choice, verdict, decisions = self._best(found, y[held])
        kept = sampled(self.task, y, everything)
        self.scaling, (self.machine,) = self._learn(x[kept], y[kept], choice, [choice.c])
        self.sharpness, held_out = verdict.sharpness, np.full((len(y), self.task.n_classes), np.nan)
        if folds:
            held_out[held] = self._posterior(decisions, self.sharpness)
        chosen = choice._asdict() | {"sorted_channels": choice.sorted_channels > 0}
        return Fit(size=self.machine.vectors.size + self.machine.weights.size, chosen=chosen), held_out

    def _learn(
        self, x: np.ndarray, y: np.ndarray, choice: Choice, penalties: Sequence[float]
    ) -> tuple[Scaling, list[Machine]]:
        scaling = Scaling.fit(x, choice.sorted_channels, min_max=self.as_published)
        limit = self.task.svm.max_exact_segments
        machines = fit_machines(scaling(x), y, choice.gamma, penalties, self._weighted, limit)
        return scaling, [replace(machine, bias=machine.bias - self._shift) for machine in machines]

    @property
    def _weighted(self) -> bool:
        return self.task.imbalance == "class-weights"

    def _search(self, x: np.ndarray, y: np.ndarray, train: np.ndarray, held: np.ndarray) -> Decisions:
        otdr_channels = self.task.n_channels - self.task.inputs.has_both
        found = {}
        for sorted_channels in (0, otdr_channels) if otdr_channels > 1 else (0,):
            scaling = Scaling.fit(x[train], sorted_channels)
            vectors = scaling(x[train])
            within, across = squared_distances(vectors, vectors), squared_distances(scaling(x[held]), vectors)
            for gamma in self.task.svm.gamma:
                kernel, held_kernel = (np.exp(-gamma / vectors.shape[1] * distances) for distances in (within, across))
                for c in self.task.svm.c:
                    weights, bias = fit_machine(kernel, y[train], c, self._weighted)
                    found[Choice(sorted_channels, gamma, c)] = held_kernel @ weights + bias - self._shift
        return found

    def _try_penalties(
        self, x: np.ndarray, y: np.ndarray, train: np.ndarray, held: np.ndarray, choice: Choice, cs: Sequence[float]
    ) -> Decisions:
        scaling, machines = self._learn(x[train], y[train], choice, cs)
        scaled = scaling(x[held])
        return {choice._replace(c=c): machine.decisions(scaled) for c, machine in zip(cs, machines, strict=True)}

    def _best(self, folds: Sequence[Decisions], y: np.ndarray) -> tuple[Choice, Verdict, np.ndarray]:
        """The choice with the fewest errors over all folds. Log loss breaks ties."""
        pooled = {choice: np.concatenate([fold[choice] for fold in folds]) for choice in folds[0]}
        verdicts = {choice: self._judge(decisions, y) for choice, decisions in pooled.items()}
        best = min(verdicts, key=verdicts.__getitem__)
        return best, verdicts[best], pooled[best]

    def _judge(self, decisions: np.ndarray, y: np.ndarray) -> Verdict:
        sharpness, loss = fit_sharpness(decisions, y, self.task.n_classes)
        wrong = self._posterior(decisions, sharpness).argmax(1) != y
        return Verdict(round(float(np.average(wrong, weights=say(self.task, y))), 9), loss, sharpness)

    def _posterior(self, decisions: np.ndarray, sharpness: float) -> np.ndarray:
        return class_probabilities(decisions, self.task.n_classes, sharpness, by_votes=not self.coupled)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        odds = self._posterior(self.machine.decisions(self.scaling(x)), self.sharpness) / self.prior
        return (odds / odds.sum(1, keepdims=True)).astype(np.float32)  # float64's last bits depend on the batch

    def state(self) -> dict[str, np.ndarray]:
        machine = {name: getattr(self.machine, name) for name in ("vectors", "weights", "bias", "gamma")}
        parts = vars(self.scaling) | machine | {"sharpness": self.sharpness, "prior": self.prior}
        return {name: np.asarray(value) for name, value in parts.items()}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.scaling = Scaling(int(state["sorted_channels"]), state["offset"], state["scale"])
        self.machine = Machine(state["vectors"], state["weights"], state["bias"], float(state["gamma"]))
        self.sharpness, self.prior = float(state["sharpness"]), state["prior"]


class FusionSvm(CrossValidated):
    """The probabilistic SVM with hybrid inputs: one for each sensor, and the weighted product of their posteriors."""

    remedies = REMEDIES
    blend: Blend

    def __init__(self, task: Task, takes: tuple[str, ...]) -> None:
        self.task, self.takes, self._channels = task, takes, task.sensors
        alone = {"inputs": Inputs.OTDR}
        self.machines = {
            sensor: SvmRoute(task.model_copy(update=alone | {"n_channels": len(channels)}), takes, coupled=True)
            for sensor, channels in self._channels.items()
        }
        self._joint: SvmRoute | None = None
        """The one machine on both sensors, of a model saved before they had one each."""

    def cross_fit(self, examples: Examples, folds: Folds) -> tuple[Fit, np.ndarray]:
        scores, chosen, size = {}, dict[str, object](), 0
        for sensor, machine in self.machines.items():
            fit, held_out = machine.cross_fit(replace(examples, x=examples.x.channels(self._channels[sensor])), folds)
            scores[sensor], size = log_scores(held_out), size + (fit.size or 0)
            chosen |= {f"{sensor} {name}": value for name, value in fit.chosen.items()}
        self.blend = Blend.fit(scores, examples, self.task)
        return Fit(size=size, chosen=chosen | self.blend.shares(scores)), self.blend(scores)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        if self._joint is not None:
            return self._joint.predict_proba(x)
        found = {name: self.machines[name].predict_proba(x[:, self._channels[name]]) for name in self.blend.weights}
        return self.blend({name: log_scores(p) for name, p in found.items()}).astype(np.float32)

    def state(self) -> dict[str, np.ndarray]:
        if self._joint is not None:
            return self._joint.state()
        parts = [nested(sensor, self.machines[sensor].state()) for sensor in self.blend.weights]
        return dict(ChainMap(self.blend.state(), *parts))

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        if "vectors" in state:
            self._joint = SvmRoute(self.task, self.takes, coupled=True)
            self._joint.load_state(state)
            return
        self.blend = Blend.of(state)
        for sensor in self.blend.weights:
            self.machines[sensor].load_state(part(sensor, state))


def probabilistic_svm(task: Task, takes: tuple[str, ...]) -> SvmRoute | FusionSvm:
    return FusionSvm(task, takes) if task.inputs.has_both else SvmRoute(task, takes, coupled=True)


def _margin_shifts(counts: np.ndarray) -> np.ndarray:
    """Logit adjustment for a hinge loss: how far each pair's boundary moves towards its commoner class.

    The two margins then go as count ** -1/4, which minimises the bound on the balanced error. A hinge loss does not
    learn the log prior, so subtracting that would carry the boundary right through the commoner class.
    """
    first, second = (counts[side] ** 0.25 for side in np.triu_indices(len(counts), 1))
    return (first - second) / (first + second)
