"""The built-in routes by name, and the way from whatever a user calls a route to its entry."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from sagnac.bench.routes import plugins
from sagnac.bench.routes.interface import Builder, Route, Task
from sagnac.bench.routes.svm import SvmRoute, probabilistic_svm
from sagnac.bench.signals.settings import FAMILIES
from sagnac.errors import SagnacError, suggest
from sagnac.user_code import Reference

SHALLOW, PROBABILISTIC, SINGLE, FUSION = (
    "shallow single-route",
    "probabilistic shallow fusion",
    "deep single-branch",
    "deep fusion",
)
"""The four families of the paper's Table 3."""

RouteChoice = str | Iterable[Any] | Mapping[str, Any]
"""Names, `module:name` references or users' objects: a list of them, or a mapping that names them."""


@dataclass(frozen=True, eq=False)
class RouteSpec:
    """All that there is to say of a route."""

    name: str
    build: Builder
    description: str = "The user's own"
    family: str = "user's"
    origin: str = "user"
    """`paper`, `cao` (the dataset authors' baselines, which have their own preprocessing), `sagnac` or `user`."""
    seeded: bool = True
    """False if every seed gives the same model, so that one fit serves them all."""
    any_channels: bool = False
    revision: str | None = None
    built_in: str | None = None
    """The built-in route that it is, where it has another name."""
    builder: plugins.BuilderCard | None = None
    """Of a user's own."""
    _views: dict[str, tuple[str, ...]] = field(default_factory=dict, init=False)

    @classmethod
    def finished(cls, name: str) -> "RouteSpec":
        """A route whose trials are all done, so that its code need not be at hand."""
        return BUILT_IN.get(name) or cls(name, _Absent)

    def views(self, task: Task) -> tuple[str, ...]:
        """What it takes. Raises `UnsuitableError` if it cannot take the task."""
        kind = task.model_dump_json(exclude={"seed"})
        if kind not in self._views:
            self._views[kind] = self.build(task).takes
        return self._views[kind]


class _Absent:
    takes = ()

    def __init__(self, task: Task) -> None: ...

    def fit(self, *examples: Any) -> None:
        raise SagnacError("its trials are missing from the run; repeat the whole run with --overwrite")

    predict_proba: Any = fit


def _svm(name: str, description: str, family: str, origin: str, *takes: str, **options: Any) -> RouteSpec:
    return RouteSpec(name, partial(SvmRoute, takes=takes, **options), description, family, origin, seeded=False)


def _network(name: str, description: str, family: str, origin: str, **options: Any) -> RouteSpec:
    return RouteSpec(name, partial(_build_network, name.replace("-", "_")), description, family, origin, **options)


def _build_network(function: str, task: Task) -> Route:
    """Flax takes a second to load, and SVMs need none of it."""
    return getattr(import_module("sagnac.bench.routes.networks.builtin"), function)(task)


def _build_auto(task: Task) -> Route:
    from sagnac.bench.routes.auto import AutoRoute  # it loads JAX

    return AutoRoute(task)


_ENTRIES = (
    _svm("stft-svm", "SVM on STFT band energies", SHALLOW, "paper", "stft"),
    _svm("mpe-zcr-svm", "SVM on permutation entropy and zero-crossing rate", SHALLOW, "paper", "mpe", "zcr"),
    RouteSpec(
        "fusion-psvm",
        partial(probabilistic_svm, takes=FAMILIES),
        "Probabilistic SVM on all four feature families",
        PROBABILISTIC,
        "paper",
        seeded=False,
    ),
    _network("cnn", "One CNN on all channels", SINGLE, "paper"),
    _network("cnn-a", "CNN on branch A alone", SINGLE, "paper"),
    _network("cnn-b", "CNN on branch B alone", SINGLE, "paper"),
    _network("fusion-cnn", "A CNN encoder for each branch, then their interaction", FUSION, "paper"),
    _svm(
        "cao-svm", "SVM of Cao et al., on 32 statistics a channel", SHALLOW, "cao", "cao-statistics", as_published=True
    ),
    _network("cao-cnn", "CNN of Cao et al., on the segment as an image", SINGLE, "cao"),
    _network(
        "robust-net",
        "One small network shared by all channels, pooled by attention",
        FUSION,
        "sagnac",
        any_channels=True,
    ),
    RouteSpec(
        "auto",
        _build_auto,
        "Physical features, random kernels and a network, weighted on held-out recordings",
        "ensemble",
        "sagnac",
        any_channels=True,
    ),
)
BUILT_IN = {route.name: route for route in _ENTRIES}
PAPER_ROUTES = tuple(route.name for route in _ENTRIES if route.origin == "paper")


def choose_routes(choice: RouteChoice | None) -> list[RouteSpec]:
    """None chooses every built-in route."""
    if choice is None:
        return list(_ENTRIES)
    if isinstance(choice, str):
        choice = [name.strip() for name in choice.split(",") if name.strip()]
    chosen: dict[str, RouteSpec] = {}
    for name, route in choice.items() if isinstance(choice, Mapping) else ((_name(route), route) for route in choice):
        if name in BUILT_IN and route != name:
            raise SagnacError(f"{name} is a built-in route; give yours another name")
        if name in chosen:
            raise SagnacError(f"two routes are called {name}; leave one out, or name them in a mapping")
        chosen[name] = _spec(name, route)
    if not chosen:
        raise SagnacError(f"--routes is empty; {suggest('', BUILT_IN)}")
    return list(chosen.values())


def _name(route: Any) -> str:
    return route if isinstance(route, str) else getattr(route, "__name__", type(route).__name__)


def _spec(name: str, route: Any) -> RouteSpec:
    if isinstance(route, str) and route in BUILT_IN:
        spec = BUILT_IN[route]
        if name == route:
            return spec
        return replace(spec, name=name, origin="user", revision=plugins.revision(spec.build), built_in=route)
    if isinstance(route, str) and ":" not in route:
        raise SagnacError(f"{route} is not a route; {suggest(route, BUILT_IN)}, or give your own as module:name")
    given = Reference(route, Path.cwd()) if isinstance(route, str) else route
    build, builder = partial(plugins.build, given), plugins.BuilderCard.of(given)
    return RouteSpec(name, build, revision=plugins.revision(build), builder=builder)
