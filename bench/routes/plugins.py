"""Users' own routes, and the revision that tells one from an earlier version of it."""

import copy
import inspect
import io
import pickle
import sys
import uuid
from functools import partial
from numbers import Number
from pathlib import Path
from types import MappingProxyType
from typing import Any

import xxhash

from sagnac.bench.routes.interface import Route, Task, UnsuitableError
from sagnac.errors import SagnacError
from sagnac.settings import Settings
from sagnac.user_code import Reference


def build(given: Any, task: Task) -> Route:
    """A route from a model, or from a class or function that makes one, from the task if it has a parameter."""
    given = _loaded(given)
    model = _make(given, task)
    is_network = _comes_from(model, "flax", "torch")
    kinds = ("signals", "raw") if is_network else ("features", "signals", "raw")
    takes: Any = getattr(model, "takes", getattr(given, "takes", getattr(_maker(given), "takes", kinds[0])))
    if is_network and takes in [(kind,) for kind in kinds]:
        (takes,) = takes
    if takes not in kinds and (is_network or not isinstance(takes, tuple)):
        raise SagnacError(f"{type(model).__name__}.takes is {takes!r}; it must be {' or '.join(map(repr, kinds))}")
    if is_network:
        from sagnac.bench.routes.networks import adapters

        adapt = adapters.flax_route if _comes_from(model, "flax") else adapters.torch_route
        return adapt(partial(_make, given), task, takes)
    if not hasattr(model, "fit") or not (hasattr(model, "predict_proba") or hasattr(model, "predict")):
        raise SagnacError(
            f"{given!r} is not a route; give an object with fit and predict_proba, a Flax or PyTorch module, "
            "or a function that makes one"
        )
    if isinstance(takes, tuple):
        if task.imbalance not in ("plain", *getattr(model, "remedies", ())):
            raise UnsuitableError(
                f"it runs its own training, and its attribute `remedies` does not list imbalance={task.imbalance}"
            )
        return model
    from sagnac.bench.routes.estimator import EstimatorRoute  # scikit-learn is slow to load

    return EstimatorRoute(model, takes, task)


def _loaded(given: Any) -> Any:
    return given.load() if isinstance(given, Reference) else given


def _maker(given: Any) -> Any:
    """The function or class behind `given`."""
    given = given.func if isinstance(given, partial) else given
    return given if inspect.isclass(given) or inspect.isroutine(given) else type(given)


def _make(given: Any, task: Task) -> Any:
    if not (inspect.isclass(given) or inspect.isroutine(given) or isinstance(given, partial)):
        return copy.deepcopy(given)
    # A class's own signature may be that of its metaclass, as in Flax.
    maker = partial(given.__init__, None) if inspect.isclass(given) else given
    parameters = inspect.signature(maker).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if len(needed) > 1:
        raise SagnacError(f"{given!r} needs {', '.join(needed)}; wrap it in a function that takes only the task")
    return given(*[task] * len(needed))


def _comes_from(model: Any, *packages: str) -> bool:
    return any(kind.__module__.partition(".")[0] in packages for kind in type(model).__mro__)


class BuilderCard(Settings):
    """What a saved model says of the user's builder. It is shown and compared, never loaded."""

    name: str
    """As `--route` would give it."""
    revision: str
    """Of the function or class itself, however it was named."""
    file_revision: str | None
    """Of its file, if it can be imported from one."""

    @classmethod
    def of(cls, given: Any) -> "BuilderCard":
        maker = _maker(loaded := _loaded(given))
        module = sys.modules.get(maker.__module__)
        importable = maker.__module__ != "__main__" and getattr(module, maker.__name__, None) is loaded
        home, file = maker.__module__ if importable else "FILE.py", Path(getattr(module, "__file__", None) or "")
        return cls(
            name=given.text if isinstance(given, Reference) else f"{home}:{maker.__name__}",
            revision=revision(loaded),
            file_revision=revision(file.read_bytes()) if importable and file.is_file() else None,
        )

    def differs_from(self, other: "BuilderCard") -> bool:
        return self.revision != other.revision or len({self.file_revision, other.file_revision} - {None}) > 1


def revision(build: Any) -> str:
    """Changes with a route's parameters and its own functions or, for `module:name`, with the module's file.

    Code that these call is not seen. What cannot be read gets a new revision each time.
    """
    content = io.BytesIO()
    reader = _Reader(content)
    reader.fast = True  # or the bytes would depend on which equal objects happen to be one
    try:
        reader.dump(build)
    except Exception:  # the user's objects decide what pickling them raises
        return uuid.uuid4().hex[:16]
    return xxhash.xxh3_64_hexdigest(content.getvalue())


class _Reader(pickle.Pickler):
    """Writes out the code that a pickle would only name. The result is never loaded."""

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, Reference):
            return obj.text, Path(str(obj.module().__file__)).read_bytes()
        if inspect.isclass(obj):
            members = (getattr(member, "__func__", member) for member in vars(obj).values())
            return obj.__qualname__, [member for member in members if inspect.isfunction(member)]
        if inspect.isfunction(obj):
            wrapped = getattr(obj, "__wrapped__", None)  # Linen wraps every method
            return obj.__code__, obj.__defaults__, obj.__kwdefaults__, wrapped, _captured(obj)
        if inspect.iscode(obj):
            return obj.co_code, obj.co_consts, obj.co_names
        if isinstance(obj, MappingProxyType):
            return dict(obj)
        return sorted(map(repr, obj)) if isinstance(obj, set | frozenset) else None


def _captured(function: Any) -> dict[str, Any]:
    """The parameters that a closure holds. Its other objects may change as it runs, or lead back to it."""
    values = inspect.getclosurevars(function).nonlocals
    return {name: value for name, value in values.items() if isinstance(value, Number | str | tuple)}
