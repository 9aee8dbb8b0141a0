"""The built-in routes by name, and the way from whatever a user calls a route to its builder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sagnac.bench.features import FAMILIES
from sagnac.bench.routes import plugins
from sagnac.bench.routes.interface import Builder, Route, Task
from sagnac.bench.routes.svm import SvmRoute
from sagnac.errors import SagnacError, suggest

SHALLOW, PROBABILISTIC, SINGLE, FUSION = ROUTE_FAMILIES = (
    "shallow single-route",
    "probabilistic shallow fusion",
    "deep single-branch",
    "deep fusion",
)
"""The four families of the paper's Table 3."""

RouteChoice = str | Iterable[Any] | Mapping[str, Any]
"""Names, `module:name` references or users' objects: a list of them, or a mapping that names them."""


@dataclass(frozen=True)
class Entry:
    build: Builder
    family: str = "user's"
    seeded: bool = True
    """False if every seed gives the same model, so that one fit serves them all."""
    any_channels: bool = False


def _svm(family: str, *takes: str, **options: Any) -> Entry:
    return Entry(partial(SvmRoute, takes=takes, **options), family, seeded=False)


def _network(name: str, task: Task) -> Route:
    from sagnac.bench.routes.networks import NETWORK_ROUTES  # Flax takes a second to load, and SVMs need none of it

    return NETWORK_ROUTES[name](task)


BUILT_IN = {
    "stft-svm": _svm(SHALLOW, "stft"),
    "mpe-zcr-svm": _svm(SHALLOW, "mpe", "zcr"),
    "fusion-psvm": _svm(PROBABILISTIC, *FAMILIES, coupled=True),
    "cnn": Entry(partial(_network, "cnn"), SINGLE),
    "cnn-a": Entry(partial(_network, "cnn-a"), SINGLE),
    "cnn-b": Entry(partial(_network, "cnn-b"), SINGLE),
    "fusion-cnn": Entry(partial(_network, "fusion-cnn"), FUSION),
    "cao-svm": _svm(SHALLOW, "cao-statistics", as_published=True),
    "cao-cnn": Entry(partial(_network, "cao-cnn"), SINGLE),
    "robust-net": Entry(partial(_network, "robust-net"), FUSION, any_channels=True),
}
PAPER_ROUTES = tuple(BUILT_IN)[:7]


def choose_routes(choice: RouteChoice | None) -> dict[str, Entry]:
    """Entries by name. None chooses every built-in route."""
    if choice is None:
        return dict(BUILT_IN)
    if isinstance(choice, str):
        choice = [name.strip() for name in choice.split(",") if name.strip()]
    chosen: dict[str, Entry] = {}
    for name, route in choice.items() if isinstance(choice, Mapping) else ((_name(route), route) for route in choice):
        if name in BUILT_IN and route != name:
            raise SagnacError(f"{name} is a built-in route; give yours another name")
        if name in chosen:
            raise SagnacError(f"two routes are called {name}; leave one out, or name them in a mapping")
        chosen[name] = _entry(route)
    if not chosen:
        raise SagnacError(f"--routes is empty; {suggest('', BUILT_IN)}")
    return chosen


def _name(route: Any) -> str:
    return route if isinstance(route, str) else getattr(route, "__name__", type(route).__name__)


def _entry(route: Any) -> Entry:
    if not isinstance(route, str):
        return Entry(partial(plugins.build, route))
    if route in BUILT_IN:
        return BUILT_IN[route]
    if ":" not in route:
        raise SagnacError(f"{route} is not a route; {suggest(route, BUILT_IN)}, or give your own as module:name")
    return Entry(plugins.Reference.to(route).build)
