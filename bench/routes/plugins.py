"""Users' own routes, and the revision that tells one from an earlier version of it."""

import copy
import inspect
import io
import pickle
import sys
import uuid
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import xxhash
from scipy.special import softmax
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from sagnac.bench.routes.interface import Examples, Route, Task, UnsuitableError
from sagnac.bench.routes.svm import Scaling, balanced_sample
from sagnac.bench.signals.features import FAMILIES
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


class EstimatorRoute:
    """Anything with `fit(X, y)`. X is (segment, feature) or (segment, channel, time), and scaled unless raw."""

    def __init__(self, estimator: Any, takes: str, task: Task) -> None:
        self.takes = FAMILIES if takes == "features" else (takes,)
        self.estimator, self.n_classes, self.remedy = estimator, task.n_classes, task.imbalance
        _check_remedy(estimator, task)
        if isinstance(estimator, BaseEstimator):
            unseeded = [
                key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
            ]
            self.estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, task.seed))

    def fit(self, train: Examples, validation: Examples) -> None:
        x = train.x[:]
        if self.takes == FAMILIES:
            self._scale: Any = Scaling.fit(x)
        elif self.takes == ("raw",):
            self._scale = np.asarray
        else:
            level = np.median([segment.std(-1, dtype=np.float64) for segment in x], axis=0)
            self._scale = partial(
                np.multiply, (1 / np.where(level > 0, level, np.inf))[None, :, None].astype(np.float32)
            )
        x, y, counts, weights = self._scale(x), train.y, np.bincount(train.y), {}
        if self.remedy == "class-weights" and (keyword := _weight_keyword(self.estimator)):
            weights = {keyword: compute_sample_weight("balanced", y)}
        elif self.remedy in ("class-weights", "balanced-sampling"):
            rows = balanced_sample(y, counts.max() if self.remedy == "class-weights" else None)
            x, y = x[rows], y[rows]
        self.estimator.fit(x, y, **weights)
        self._counts = counts
        if self.remedy == "logit-adjustment" and np.isin(self._probabilities(validation.x[:]), (0, 1)).all():
            raise SagnacError(
                f"{type(self.estimator).__name__} gives only probabilities of 0 and 1, which "
                "imbalance=logit-adjustment cannot move; choose class-weights or balanced-sampling"
            )

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        probabilities = self._probabilities(x)
        if self.remedy != "logit-adjustment" or probabilities.shape[1:] != self._counts.shape:
            return probabilities
        odds = probabilities / self._counts
        return odds / odds.sum(1, keepdims=True)

    def _probabilities(self, x: np.ndarray) -> np.ndarray:
        x = self._scale(x)
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(x))
        if not hasattr(self.estimator, "decision_function"):
            return np.eye(self.n_classes)[self.estimator.predict(x)]
        margins = self.estimator.decision_function(x)
        return softmax(margins if margins.ndim == 2 else np.stack([np.zeros_like(margins), margins], axis=1), axis=1)


def _check_remedy(estimator: Any, task: Task) -> None:
    if task.imbalance == "focal-loss":
        raise UnsuitableError("it minimises its own loss, so imbalance=focal-loss does not apply")
    if task.imbalance == "logit-adjustment" and not hasattr(estimator, "predict_proba"):
        raise UnsuitableError("it has no predict_proba, so imbalance=logit-adjustment has no probabilities to adjust")
    parameters = estimator.get_params() if isinstance(estimator, BaseEstimator) else {}
    weighted = any(key.endswith("class_weight") and value is not None for key, value in parameters.items())
    if weighted and task.imbalance in ("class-weights", "logit-adjustment"):
        raise UnsuitableError(f"it has its own class_weight, so imbalance={task.imbalance} would correct it twice")


def _weight_keyword(estimator: Any) -> str | None:
    """The argument of `fit` that takes a weight for each segment to the classifier, if there is one."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = _weight_keyword(last)
        # Metadata routing forbids such keywords, and a step that resamples would leave the weights behind.
        plain = type(estimator) is Pipeline and not get_config()["enable_metadata_routing"]
        return f"{name}__{keyword}" if keyword and plain else None
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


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
            return obj.__code__, obj.__defaults__, obj.__kwdefaults__, wrapped
        if inspect.iscode(obj):
            return obj.co_code, obj.co_consts, obj.co_names
        if isinstance(obj, MappingProxyType):
            return dict(obj)
        return sorted(map(repr, obj)) if isinstance(obj, set | frozenset) else None
