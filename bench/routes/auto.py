"""`auto`: several kinds of classifier for each sensor, weighted by what they make of held-out recordings."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from sagnac.bench.routes.blend import DECISIVE_NATS, Blend, HeldOut, log_scores
from sagnac.bench.routes.classes import REMEDIES, sampled
from sagnac.bench.routes.interface import CrossValidated, Examples, Fit, Folds, Task, UnsuitableError, nested, part
from sagnac.bench.routes.members import Forest, Ridge
from sagnac.bench.signals.features.kernels import PER_SCALE
from sagnac.bench.signals.features.octaves import OUTLINE, count_octaves, outlined_octaves
from sagnac.bench.signals.rows import Rows

KINDS = ("physical", "kernels", "trees")
NETWORK = "network"
GAMMAS = {"physical": 0.5, "kernels": 0.25}
PENALTIES = (0.1, 0.01, 1.0)
"""The first stands unless another is decisively better."""
NETWORK_GAIN = 0.1
"""The share of the held-out log loss that the network must save, since it is by far the slowest member."""
NETWORK_ERROR = 0.02
"""If the other members err less often than this, no network is trained."""
LAGS = (1, 3)
"""Each channel is compared with those this many places on."""
NETWORK_BATCH = 64
BATCH_VALUES = 1 << 22

Member = Ridge | Forest
Channels = Float[np.ndarray, "segment channel n"]


class AutoRoute(CrossValidated):
    """A member is named by its sensor and its kind, such as `otdr trees`. The network hears both sensors."""

    remedies = REMEDIES
    members: dict[str, Member]
    blend: Blend

    def __init__(self, task: Task) -> None:
        if task.imbalance == "focal-loss":
            raise UnsuitableError("most of its members minimise their own loss, so focal loss does not apply")
        self._adjusts = task.imbalance == "logit-adjustment"
        self.task = task.model_copy(update={"imbalance": "plain"}) if self._adjusts else task
        self.network: Any = None
        self.takes: tuple[str, ...] = ("physical", "outlines", "kernels", "signals")
        """Once it is fitted, only what the members with a weight need."""
        octaves = count_octaves(task.n_samples)
        outlines = 2 * OUTLINE * len(outlined_octaves(octaves))
        self._widths = {"outlines": outlines, "kernels": PER_SCALE * octaves, "signals": task.n_samples}

    def cross_fit(self, examples: Examples, folds: Folds) -> tuple[Fit, np.ndarray]:
        names = [f"{sensor} {kind}" for sensor in self.task.sensors for kind in KINDS]
        vectors, scores, penalties = self._all_vectors(examples.x, names), {}, {}
        for name in names:
            penalties[name], scores[name] = self._cross_validate(name, vectors[name], examples, folds)
        self.blend, fit = Blend.fit(scores, examples, self.task), Fit()
        if self._wants_network(examples, scores):
            fit, scores[NETWORK] = self._train_network(examples, *folds[0])
            self._weigh_network(examples, folds[0][1], scores)
        everything = np.arange(len(examples))
        self.members = {
            name: self._learn(name, vectors[name], examples.y, everything, penalties[name])[0]
            for name in self.blend.weights
            if name != NETWORK
        }
        if self._adjusts:
            self.blend = replace(self.blend, bias=self.blend.bias - np.log(np.bincount(examples.y)))
        self._drop_unweighted()
        size = sum(member.size for member in self.members.values()) + (self.network is not None) * (fit.size or 0)
        chosen = self.blend.shares(scores) | {
            f"{name} penalty": penalties[name][0] for name, member in self.members.items() if isinstance(member, Ridge)
        }
        return replace(fit, size=size, chosen=chosen), self.blend(scores)

    def refit(self, examples: Examples) -> None:
        """Only the network has examples left to learn from."""
        if self.network is not None:
            self.network.refit(self._signals(examples))

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        views = self._split(x)
        scores = {name: self.members[name].scores(found) for name, found in self._vectors(views, self.members).items()}
        if self.network is not None:
            scores[NETWORK] = log_scores(self.network.predict_proba(views["signals"]))
        return self.blend(scores).astype(np.float32)  # float64's last bits depend on the batch

    def state(self) -> dict[str, np.ndarray]:
        network = nested(NETWORK, self.network.state()) if self.network is not None else {}
        members = (nested(name, vars(member)) for name, member in self.members.items())
        return dict(ChainMap(*members, network, self.blend.state()))

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.blend = Blend.of(state)
        self.members = {name: _load_member(name, state) for name in self.blend.weights if name != NETWORK}
        if NETWORK in self.blend.weights:
            self.network = self._new_network()
            self.network.load_state(part(NETWORK, state))
        self._drop_unweighted()

    def _drop_unweighted(self) -> None:
        """Let go of a network without a weight, and of the views that no member takes."""
        self.network = self.network if NETWORK in self.blend.weights else None
        needed = {
            "physical": bool(self.members),
            "outlines": bool(self.members),
            "kernels": any(name.endswith("kernels") for name in self.members),
            "signals": self.network is not None,
        }
        self.takes = tuple(view for view, is_needed in needed.items() if is_needed)

    def _split(self, x: Channels) -> dict[str, Channels]:
        """The width of `physical` depends on the settings of the features, so it gets what the others leave."""
        edges = x.shape[2] - np.cumsum([self._widths[view] for view in self.takes[:0:-1]], dtype=int)[::-1]
        return dict(zip(self.takes, np.split(x, edges, axis=2), strict=True))

    def _all_vectors(self, x: Rows, names: Sequence[str]) -> dict[str, np.ndarray]:
        size = max(BATCH_VALUES // (x.shape[1] * x.shape[2]), 1)
        batches = [self._vectors(self._split(batch), names) for batch in x.batches(size)]
        return {name: np.concatenate([batch.pop(name) for batch in batches]) for name in names}

    def _vectors(self, views: Mapping[str, Channels], names: Iterable[str]) -> dict[str, np.ndarray]:
        """What each of these members takes: its sensor's features, pooled over the channels."""
        found = {}
        for sensor, trained_on in self.task.sensors.items():
            if not (wanted := [name for name in names if name.startswith(sensor)]):
                continue
            channels = slice(-1, None) if sensor == "sagnac" else slice(-1 if self.task.inputs.has_both else None)
            outlines, several = views["outlines"][:, channels], len(trained_on) > 1
            live: Any = outlines.any(axis=2)
            physical = pool(views["physical"][:, channels], live, several)
            if several:
                physical = np.hstack([physical, *(coherence(outlines, live, lag) for lag in LAGS)])
            for name in wanted:
                more = [pool(views["kernels"][:, channels], live, several)] if name.endswith("kernels") else []
                found[name] = np.hstack([physical, *more]) if more else physical
        return found

    def _learn(
        self, name: str, x: np.ndarray, y: np.ndarray, rows: np.ndarray, penalties: Sequence[float]
    ) -> Sequence[Member]:
        """A member for each penalty. Trees have none, and so give one."""
        rows, kind = sampled(self.task, y, rows), name.split()[1]
        counts = np.ones(len(rows))
        if self.task.imbalance == "class-weights":
            counts = len(rows) / self.task.n_classes / np.bincount(y[rows])[y[rows]]
        if kind == "trees":
            return [Forest.fit(x[rows], y[rows], counts, self.task.seed)]
        return Ridge.fit(x[rows], y[rows], counts, GAMMAS[kind], penalties)

    def _cross_validate(
        self, name: str, x: np.ndarray, examples: Examples, folds: Folds
    ) -> tuple[Sequence[float], np.ndarray]:
        """A member's penalty, and its scores for the held-out examples."""
        scores = np.full((len(PENALTIES), len(examples), self.task.n_classes), np.nan)
        for train, held in folds:
            scores[:, held] = [member.scores(x[held]) for member in self._learn(name, x, examples.y, train, PENALTIES)]
        best = 0
        if judge := HeldOut.of(scores, examples, self.task):
            losses = [judge.calibrate(found).loss for found in scores]
            best = int(np.argmin([losses[0] - DECISIVE_NATS, *losses[1:]]))
        return [PENALTIES[best]], scores[best]

    def _wants_network(self, examples: Examples, scores: Mapping[str, np.ndarray]) -> bool:
        held = HeldOut.of(scores.values(), examples, self.task)
        if held is None or len(examples) < self.task.auto.network_segments:
            return False
        return np.mean(self.blend.logits(scores)[held.rows].argmax(axis=1) != examples.y[held.rows]) >= NETWORK_ERROR

    def _new_network(self) -> Any:
        from sagnac.bench.routes.networks.builtin import robust_net  # Flax takes a second to load

        return robust_net(self.task)

    def _signals(self, examples: Examples) -> Examples:
        x, length = examples.x, self.task.n_samples
        return replace(examples, x=Rows((*x.shape[:2], length), x.dtype, lambda rows: x[rows][..., -length:]))

    def _train_network(self, examples: Examples, train: np.ndarray, held: np.ndarray) -> tuple[Fit, np.ndarray]:
        """It is too slow to cross-validate, so it has scores for one fold only."""
        self.network, signals = self._new_network(), self._signals(examples)
        fit = self.network.fit(signals.take(train), signals.take(held))
        scores = np.full((len(examples), self.task.n_classes), np.nan)
        batches = signals.x.take(held).batches(NETWORK_BATCH)
        scores[held] = log_scores(np.concatenate([self.network.predict_proba(batch) for batch in batches]))
        return fit, scores

    def _weigh_network(self, examples: Examples, held: np.ndarray, scores: Mapping[str, np.ndarray]) -> None:
        """Take it in if it is worth its time. Both blends are fitted to its fold, so that neither has a head start."""
        others = {name: np.where(np.isnan(scores[NETWORK]), np.nan, scores[name]) for name in scores if name != NETWORK}
        without, together = (Blend.fit(members, examples, self.task) for members in (others, scores))
        judge = HeldOut(examples, held, self.task)
        before, after = (judge.loss(blend.logits(scores)[held])[0] for blend in (without, together))
        if before - after > max(NETWORK_GAIN * before, DECISIVE_NATS):
            self.blend = together


def _load_member(name: str, state: Mapping[str, Any]) -> Member:
    kind = Forest if name.endswith("trees") else Ridge
    return kind(*(state[f"{name}.{field.name}"] for field in fields(kind)))


def pool(x: Channels, live: np.ndarray, several: bool = True) -> Float[np.ndarray, "segment feature"]:
    """Each feature's mean, highest and lowest over the live channels, so that it matters not which saw the event."""
    if not x.shape[1]:
        return np.zeros((len(x), x.shape[2] * (3 if several else 1)), np.float32)
    used = (live | ~live.any(axis=1, keepdims=True))[..., None]
    where: Any = True if used.all() else used  # a mask is several times slower
    mean = x.sum(axis=1, where=where) / used.sum(axis=1, dtype=np.float32)
    if not several:
        return mean
    return np.hstack([mean, x.max(axis=1, where=where, initial=-np.inf), x.min(axis=1, where=where, initial=np.inf)])


def coherence(outlines: Channels, live: np.ndarray, lag: int) -> Float[np.ndarray, "segment feature"]:
    """How alike channels `lag` apart are in each outlined octave. A waveform's sign is arbitrary in speckle."""
    shaped = outlines.reshape(*outlines.shape[:2], -1, OUTLINE)
    correlations = np.einsum("scot,scot->sco", shaped[:, lag:], shaped[:, :-lag])
    correlations[..., ::2] = np.abs(correlations[..., ::2])
    return pool(correlations, live[:, lag:] & live[:, :-lag])
