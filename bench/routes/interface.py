"""The one interface that every route meets, and the settings that a task carries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Protocol, runtime_checkable

import numpy as np
from pydantic import Field

from sagnac.bench.routes.networks.settings import TrainingSettings
from sagnac.bench.signals.rows import Rows
from sagnac.bench.signals.sensors import Inputs
from sagnac.errors import SagnacError
from sagnac.settings import Settings

Grid = Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1, max_length=64)]


class SvmSettings(Settings):
    c: Grid = Field(default=(1.0, 10.0, 100.0), description="penalties tried on validation data")
    gamma: Grid = Field(
        default=(0.1, 0.3, 1.0, 3.0), description="RBF widths tried, in units of 1 / number of features"
    )
    max_exact_segments: int = Field(
        default=12_500,
        ge=10,
        le=100_000,
        description="above this many training segments, machines on shards are averaged",
    )


class AutoSettings(Settings):
    network_segments: int = Field(
        default=10_000, ge=2, description="auto also trains a network if it has this many labelled segments"
    )


Imbalance = Literal["plain", "class-weights", "balanced-sampling", "focal-loss", "logit-adjustment"]


class UnsuitableError(SagnacError):
    """Raised while building a route that cannot take the task. The message says why."""


class MisfitError(ValueError):
    """Raised while loading arrays that are not those of the route. The message names one."""


class Task(Settings):
    """All that a route may know before it sees training data. It is saved with the model and rebuilds it."""

    classes: tuple[str, ...]
    background_class: str | None = None
    inputs: Inputs = Inputs.OTDR
    n_channels: int
    """Channels in every view. With hybrid inputs the last one is the Sagnac channel."""
    n_samples: int
    """Length of a conditioned segment."""
    n_raw_samples: int
    """Length of a raw one."""
    sample_rate_hz: float | None = None
    """Rate of the conditioned signals."""
    raw_sample_rate_hz: float | None = None
    quantity: str = "unknown"
    branch_a: tuple[int, ...]
    branch_b: tuple[int, ...]
    """Empty when there is one channel."""
    seed: int = 0
    imbalance: Imbalance = "plain"
    training: TrainingSettings = TrainingSettings()
    svm: SvmSettings = SvmSettings()
    auto: AutoSettings = AutoSettings()

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def sensors(self) -> dict[str, range]:
        """The channels of each sensor in use."""
        fibre = self.n_channels - self.inputs.has_loop
        found = {"otdr": range(fibre), "sagnac": range(fibre, self.n_channels)}
        return {name: channels for name, channels in found.items() if channels}


@dataclass(frozen=True)
class Examples:
    """Labelled segments. Every class of the task is in the training examples; validation may lack some."""

    x: Rows
    y: np.ndarray
    """Positions in `Task.classes`."""
    recordings: np.ndarray | None = None
    """A number for each segment, which those of one recording share."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.x.take(rows), self.y[rows], None if self.recordings is None else self.recordings[rows])


@dataclass(frozen=True)
class Fit:
    """What a route reports about its training."""

    size: int | None = None
    """How many numbers it learnt."""
    history: list[dict[str, float]] = field(default_factory=list)
    """A row per check: epoch, train_loss, validation_loss, validation_accuracy."""
    still_improving: bool = False
    chosen: dict[str, Any] = field(default_factory=dict)
    """What it chose on validation data, as JSON."""


class Route(Protocol):
    """A route that acts on `Task.imbalance` lists the values that it meets in an attribute `remedies`."""

    @property
    def takes(self) -> tuple[str, ...]:
        """The views it takes, joined on the last axis: ("signals",), ("raw",), or families of features."""

    def fit(self, train: Examples, validation: Examples) -> Fit | None: ...

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """(segment, channel, N) to (segment, class). A segment's result must not depend on the others."""


Folds = Sequence[tuple[np.ndarray, np.ndarray]]
"""Positions to train on, which have every class, and positions to hold out. None is held out twice."""


class CrossValidated(ABC):
    """A route so cheap that it makes its choices by cross-validation, and then learns from all the examples."""

    @abstractmethod
    def cross_fit(self, examples: Examples, folds: Folds) -> tuple[Fit, np.ndarray]:
        """Also gives each example's probabilities from the fold that held it out, or NaN. There may be no folds."""

    def fit(self, train: Examples, validation: Examples) -> Fit:
        """With the validation examples as the only fold."""
        both = Examples(Rows.stack([train.x, validation.x]), np.concatenate([train.y, validation.y]))
        return self.cross_fit(both, [(np.arange(len(train)), np.arange(len(train), len(both)))])[0]


@runtime_checkable
class Refittable(Protocol):
    """A route that, after `fit`, can learn again from all the examples with the choices of that fit held.

    `train` always asks for that. A benchmark does if the route's attribute `refits` is true after `fit`.
    """

    def refit(self, examples: Examples) -> None: ...


@runtime_checkable
class Storable(Protocol):
    """A route that is saved as plain arrays. Building it again from its task and loading them restores it."""

    def state(self) -> dict[str, np.ndarray]: ...

    def load_state(self, state: Mapping[str, np.ndarray]) -> None: ...


def nested(prefix: str, state: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The arrays of a part of a route, named so that `part` finds them among the others."""
    return {f"{prefix}.{name}": np.asarray(value) for name, value in state.items()}


def part(prefix: str, state: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name.removeprefix(f"{prefix}."): array for name, array in state.items() if name.startswith(f"{prefix}.")}


Builder = Callable[[Task], Route]
