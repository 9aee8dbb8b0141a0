"""A trained route with all that it needs to label raw segments, saved as JSON and plain arrays."""

import json
import logging
import re
import shlex
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import xxhash
from pydantic import ValidationError

from sagnac.bench.detector.compatibility import Acquisition
from sagnac.bench.routes.interface import Builder, MisfitError, Route, Storable, Task
from sagnac.bench.routes.plugins import BuilderCard
from sagnac.bench.routes.registry import BUILT_IN, choose_routes
from sagnac.bench.signals.frontend import FrontEnd
from sagnac.errors import SagnacError
from sagnac.settings import Settings

log = logging.getLogger("sagnac")

FORMAT_VERSION = 4
BATCH = 256
_SCORES = "validation_background_scores"
MARKS = "training_marks"


def alarm_scores(probabilities: np.ndarray, background: int) -> np.ndarray:
    """The probability of any threat. Summed rather than taken from 1, which would round small values away."""
    return np.delete(probabilities, background, axis=-1).sum(-1, dtype=np.float64)


def alarm_threshold(background_scores: np.ndarray, nar: float) -> float:
    """The lowest threshold that at most a share `nar` of these background segments' alarm scores exceed."""
    allowed = int(np.floor(nar * len(background_scores) + 1e-9))
    return float(np.sort(background_scores)[::-1][allowed]) if allowed < len(background_scores) else -np.inf


def decide(probabilities: np.ndarray, background: int | None = None, threshold: float | None = None) -> np.ndarray:
    """The likeliest class; with a threshold, the likeliest threat above it and background otherwise."""
    if threshold is None or background is None:
        return probabilities.argmax(-1)
    threats = np.where(np.arange(probabilities.shape[-1]) == background, -1.0, probabilities)
    return np.where(alarm_scores(probabilities, background) > threshold, threats.argmax(-1), background)


class ModelCard(Settings):
    """The content of `model.json`."""

    format_version: int = FORMAT_VERSION
    route: str
    built_in: str | None = None
    """The built-in route that it is, where `route` is another name."""
    builder: BuilderCard | None = None
    """Of a user's own route, whose code the model does not hold."""
    takes: tuple[str, ...] = ()
    """Not stated before version 3."""
    acquisition: Acquisition
    front_end: FrontEnd
    task: Task
    dead_channels: tuple[int, ...] = ()
    """Channels that were often dead in training, so that the route has learnt to do without them."""
    floors_nar: bool = True
    """Whether `--nar` distrusts few validation scores. Models before version 4 keep their thresholds."""

    @property
    def any_channels(self) -> bool:
        return self.builder is None and BUILT_IN[self.built_in or self.route].any_channels


@runtime_checkable
class Network(Storable, Protocol):
    """A route that can be fine-tuned. Asking for this, and not for its class, spares other routes Flax's import."""

    def weights(self) -> dict[str, np.ndarray]: ...

    def start_from(self, weights: Mapping[str, np.ndarray]) -> None: ...


class Stored(NamedTuple):
    """What a model's folder holds."""

    card: ModelCard
    arrays: dict[str, np.ndarray]
    version: int = FORMAT_VERSION


@dataclass
class Model:
    card: ModelCard
    route: Route
    background_scores: np.ndarray
    """Alarm scores of the background segments in the validation data."""
    build: Builder | None = None
    """The user's builder, if it was opened with one."""
    marks: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    """Hashes of the segments and recordings that a network has learnt from. None were kept before version 4."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker builds a user's network again, since only the builder knows where its classes are found."""
        if self.build is None or not isinstance(self.route, Storable):
            return Model, (self.card, self.route, self.background_scores, None, self.marks)
        return _restore, (Stored(self.card, self._arrays()), self.build)

    def _arrays(self) -> dict[str, np.ndarray]:
        assert isinstance(self.route, Storable)
        return self.route.state() | {_SCORES: self.background_scores, MARKS: self.marks}

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.task.classes

    @property
    def background(self) -> int | None:
        name = self.card.task.background_class
        return None if name is None else self.classes.index(name)

    def at_own_rate(
        self, otdr: np.ndarray, sagnac: np.ndarray | None, rate_hz: float | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Raw segments at `rate_hz`, resampled to the model's rate and length."""

        def fitted(x: np.ndarray) -> np.ndarray:
            return self.card.front_end.at_own_rate(x, rate_hz)[..., : self.card.acquisition.n_samples]

        return fitted(otdr), None if sagnac is None else fitted(sagnac)

    def can_judge(self, dead: np.ndarray) -> np.ndarray:
        """Which segments to trust, given their dead channels: a route that never met one may say anything."""
        if self.card.any_channels:
            return dead.mean(1) <= 0.5
        return (np.delete(dead, list(self.card.dead_channels), axis=1).sum(1) == 0) & (dead.mean(1) < 1)

    def inputs(self, otdr: np.ndarray, sagnac: np.ndarray | None = None) -> np.ndarray:
        """What the route takes, from raw segments at the model's rate."""
        views = self.card.front_end.compute(otdr, sagnac, self.route.takes)
        parts = [views[view] for view in self.route.takes]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def probabilities(self, otdr: np.ndarray, sagnac: np.ndarray | None = None) -> np.ndarray:
        """(segment, class), from raw segments at the model's rate."""
        return np.asarray(self.route.predict_proba(self.inputs(otdr, sagnac)))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "arrays.npz", allow_pickle=False, **self._arrays())
        card = self.card.model_copy(update={"takes": self.route.takes})
        (folder / "model.json").write_text(card.model_dump_json(indent=1), encoding="utf-8")


def folder_name(route: str) -> str:
    """The route's name or, where some file system would refuse it or take it for another, one made from it."""
    if route in BUILT_IN or (re.fullmatch(r"\w[\w-]{0,59}", route) and route.lower() not in BUILT_IN):
        return route
    return "-".join([*re.findall(r"\w+", route[-50:]), xxhash.xxh32_hexdigest(route.encode())])


def saved_models(folder: Path) -> dict[str, Path]:
    """The models in a folder, by the names of their routes."""
    return {json.loads(card.read_bytes())["route"]: card.parent for card in sorted(folder.glob("*/model.json"))}


def open_model(source: Model | str | Path, route: Any = None) -> Model:
    """Open a folder `RUN/models/ROUTE`. Nothing that it holds or names is executed.

    A network of your own needs its builder as `route`: `module:name`, `file.py:name`, or the class or function.
    """
    if isinstance(source, Model):
        if route is not None:
            raise SagnacError("route= is for a model's folder, and this model is open already; leave it out")
        return source
    folder = find_model(source)
    stored = read_model(folder)
    if stored.card.builder is not None:
        return _with_builder(folder, stored, stored.card.builder, route)
    name = stored.card.built_in or stored.card.route
    if route not in (None, name):
        raise SagnacError(f"{folder}: it is the built-in route {name}, which needs no builder; leave out --route")
    with _reading(folder):
        return _restore(stored, BUILT_IN[name].build)


def read_model(folder: Path) -> Stored:
    with _reading(folder):
        fields = json.loads((folder / "model.json").read_bytes())
        if (version := fields["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise SagnacError(
                f"{folder}: its format version is {version}, and this sagnac reads up to {FORMAT_VERSION}; "
                "upgrade sagnac"
            )
        # A model keeps the aligner that it was trained behind, and the first one was not named.
        fields["front_end"]["alignment"] = {"revision": 1} | fields["front_end"]["alignment"]
        card = ModelCard.model_validate({"floors_nar": version >= 4} | fields | {"format_version": FORMAT_VERSION})
        with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
            return Stored(card, {MARKS: np.empty(0, np.uint64), **arrays}, version)


def find_model(source: str | Path) -> Path:
    """`RUN/models/ROUTE` also serves where the route's name could not be its folder's."""
    folder = Path(source).expanduser()
    runs_models = [parent for parent in folder.parents if parent.name == "models"]
    for found in (folder, *(models / folder_name(folder.relative_to(models).as_posix()) for models in runs_models)):
        if (found / "model.json").is_file():
            return found
    saved = sorted(str(card.parent) for pattern in ("*", "models/*") for card in folder.glob(f"{pattern}/model.json"))
    raise SagnacError(
        f"{folder}: not a saved model; give {' or '.join(saved) or 'RUN/models/ROUTE from `sagnac bench`'}"
    )


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, KeyError, ValueError, ValidationError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise SagnacError(f"{folder}: the model is damaged ({cause}); copy it again, or train it again") from None


def _with_builder(folder: Path, stored: Stored, trained: BuilderCard, route: Any) -> Model:
    if route is None:
        command = shlex.join(
            ["sagnac", "predict", str(folder), "D.zarr", "-o", "predictions.csv", "--route", trained.name]
        )
        raise SagnacError(
            f"{folder}: it holds a network's arrays but not its code, and was trained with {trained.name}; if you "
            f"trust that code, name it: `{command}`, the same --route for `scan`, or route= in Python"
        )
    (spec,) = choose_routes([route])
    built, remedy = spec.build(stored.card.task), f"give the builder as it was in training, {trained.name}"
    with _reading(folder):
        try:
            model = _restore(stored, lambda task: built)
        except MisfitError as error:
            raise SagnacError(f"{folder}: {spec.name} does not fit it ({error}); {remedy}") from None
    if spec.builder is None or spec.builder.differs_from(trained):
        log.warning(
            "%s or its file differs from the builder that this model was trained with, %s. The arrays fit, but if "
            "the network now computes anything else, its predictions are wrong.",
            spec.name,
            trained.name,
        )
    return replace(model, build=spec.build)


def _restore(stored: Stored, build: Builder) -> Model:
    card, arrays = stored.card, dict(stored.arrays)
    route, scores, marks = build(card.task), arrays.pop(_SCORES), arrays.pop(MARKS)
    if not isinstance(route, Storable):
        raise MisfitError("it makes no network")
    if card.builder is not None and card.takes and route.takes != card.takes:
        raise MisfitError(f"it takes {', '.join(route.takes)}, and the model {', '.join(card.takes)}")
    if isinstance(route, Network):
        arrays = _unstated(stored, route) | arrays
    route.load_state(arrays)
    return Model(card, route, scores, marks=marks)


def _unstated(stored: Stored, untrained: Network) -> dict[str, np.ndarray]:
    """The arrays that a network of an earlier version lacks."""
    arrays, task = {}, stored.card.task
    if stored.version < 4:
        # It had one opinion. The parts that give the others stay untrained, and an untrained route gives them no trust.
        arrays = {name: x for name, x in untrained.state().items() if re.search(r"^trust$|\.(alone|probes)\.", name)}
    if stored.version < 2:
        # Only `robust-net` was trained on mended phase.
        fibre_phase = task.quantity == "phase" and task.inputs.has_otdr
        arrays["mending"] = np.array(stored.card.route == "robust-net" and fibre_phase)
    return arrays
