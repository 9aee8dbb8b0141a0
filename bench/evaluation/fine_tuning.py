"""`--start-from`: a saved network's weights in a new route, and the data that it can no longer be tested on."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash

from sagnac.bench.detector.model import MARKS, Network, Stored, find_model, read_model
from sagnac.bench.evaluation.groups import one_spelling
from sagnac.bench.routes.interface import Route, Task, UnsuitableError
from sagnac.bench.routes.registry import RouteSpec
from sagnac.errors import SagnacError

_SAME_NETWORK = {"cnn-a": "cnn", "cnn-b": "cnn"}
_NO_SAMPLES = xxhash.xxh3_64_intdigest(b"")
"""The mark of every segment whose φ-OTDR channels are all dead."""


@dataclass(frozen=True)
class Parent:
    """The saved network that training starts from."""

    name: str
    stored: Stored

    @property
    def route(self) -> str | None:
        """The built-in route that it is; None for a user's network."""
        card = self.stored.card
        return None if card.builder else card.built_in or card.route

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in self.stored.arrays.items() if name.startswith("network.")}

    @cached_property
    def digest(self) -> str:
        """Changes with its weights or classes, and not with where it lies."""
        parts = [repr(self.stored.card.task.classes).encode(), *(array.tobytes() for array in self.weights.values())]
        return xxhash.xxh3_128_hexdigest(b"".join(parts))

    def has_seen(self, table: pd.DataFrame) -> np.ndarray:
        """A mask of the rows whose samples or recording it has learnt from, in any generation."""
        marks = _marks(table)
        return np.asarray((np.isin(marks, self.stored.arrays[MARKS]) & (marks != _NO_SAMPLES)).any(axis=1))

    def refuse_seen(self, tested: pd.DataFrame) -> None:
        if (seen := self.has_seen(tested)).any():
            first = tested[seen].iloc[0]
            raise SagnacError(
                f"--start-from {self.name}: it has learnt from the recordings of {seen.sum():,} test segments, such as "
                f"segment {first['segment']} of {first['dataset']}, which would inflate the scores; test on other "
                "recordings, or start from a model that was trained without these"
            )

    def start(self, route: Network, spec: RouteSpec, task: Task) -> None:
        """Give `route` each array that still fits it, and the outputs of the classes that it has by the same name."""
        own = route.weights()
        self._check_kind(spec, own)
        axes = _class_axes(spec, task, own) if task.classes != self.stored.card.task.classes else {}
        taken = {}
        for name in own.keys() & self.weights.keys():
            saved, fresh = self.weights[name], own[name]
            found = _by_class(saved, self.stored.card.task, fresh, task, axes[name]) if name in axes else saved
            if found is not None and found.shape == fresh.shape:
                taken[name] = found.astype(fresh.dtype)
        if not any(array.ndim > 1 for array in taken.values()):
            raise UnsuitableError(f"no layer of {self.name} fits it on data of this shape")
        route.start_from(own | taken)

    def _check_kind(self, spec: RouteSpec, own: dict[str, np.ndarray]) -> None:
        card, kind = self.stored.card, None if spec.builder else spec.built_in or spec.name
        is_same = len({_SAME_NETWORK.get(name or "", name) for name in (kind, self.route)}) == 1
        if not is_same or (kind is None and own.keys() != self.weights.keys()):
            needed = card.builder.name if card.builder else self.route
            raise UnsuitableError(f"it has other layers than {self.name}, which only the route {needed} can start from")


def open_parent(source: str) -> Parent:
    if source == "pretrained" and not Path(source).exists():
        raise SagnacError(
            "--start-from pretrained: no weights are shipped, since pre-training on the simulator did not lower the "
            "errors on real recordings; leave the option out, or give a saved network's folder"
        )
    folder = find_model(source)
    return _read_parent(source, folder.resolve(), tuple(file.stat().st_mtime_ns for file in sorted(folder.iterdir())))


@lru_cache(maxsize=2)
def _read_parent(name: str, folder: Path, modified: tuple[int, ...]) -> Parent:
    parent = Parent(name, read_model(folder))
    if not parent.weights:
        raise SagnacError(
            f"--start-from {name}: {parent.stored.card.route} is not a network, and only a network can be fine-tuned; "
            "give the model of one, or train afresh on the old and the new data together"
        )
    return parent


def build_route(spec: RouteSpec, task: Task) -> Route:
    """A network starts from the task's `start_from`, or raises `UnsuitableError`. Other routes start afresh."""
    route = spec.build(task)
    if task.training.start_from is not None and isinstance(route, Network):
        open_parent(task.training.start_from).start(route, spec, task)
    return route


def training_marks(route: Route, task: Task, learnt: pd.DataFrame) -> np.ndarray:
    """`Model.marks` of a route that has learnt from these rows."""
    marks = _marks(learnt if isinstance(route, Network) else learnt[:0]).ravel()
    if task.training.start_from is not None and isinstance(route, Network):
        marks = np.append(marks, open_parent(task.training.start_from).stored.arrays[MARKS])
    return np.unique(marks)


def _marks(table: pd.DataFrame) -> np.ndarray:
    """(row, 2): hashes of its samples and, where that was stated, of its recording's name."""
    recordings = one_spelling(table["recording"]).where(~table["recording_guessed"].astype(bool), table["digest"])
    texts = np.stack([table["digest"], recordings], axis=1)
    return np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts.ravel()], np.uint64).reshape(-1, 2)


def _class_axes(spec: RouteSpec, task: Task, weights: dict[str, np.ndarray]) -> dict[str, int]:
    """The arrays that have an entry for each class, and its axis: they grow by one with another class."""
    with suppress(SagnacError):  # a user's network may have its number of classes written in
        wider = spec.build(task.model_copy(update={"classes": (*task.classes, "")}))
        assert isinstance(wider, Network)
        growth = {name: np.subtract(array.shape, weights[name].shape) for name, array in wider.weights().items()}
        return {name: int(grown.argmax()) for name, grown in growth.items() if grown.sum() == 1}
    return {}


def _by_class(saved: np.ndarray, old: Task, fresh: np.ndarray, new: Task, axis: int) -> np.ndarray | None:
    """`fresh`, with the entries of shared classes from `saved`, and any after the classes; None if none fit."""
    if saved.ndim != fresh.ndim:
        return None
    saved, merged = np.moveaxis(saved, axis, 0), np.moveaxis(fresh, axis, 0).copy()
    if saved[old.n_classes :].shape != merged[new.n_classes :].shape:
        return None
    merged[new.n_classes :] = saved[old.n_classes :]
    for name in set(old.classes) & set(new.classes):
        merged[new.classes.index(name)] = saved[old.classes.index(name)]
    return np.moveaxis(merged, 0, axis)
