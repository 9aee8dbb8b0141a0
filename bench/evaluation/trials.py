"""Trials, and the one function that runs them."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from sagnac.bench.detector.model import BATCH, Model, ModelCard, alarm_scores
from sagnac.bench.evaluation import groups, metrics
from sagnac.bench.evaluation.corpus import Corpus
from sagnac.bench.routes.interface import Examples, Fit, Refittable, Route, Storable, Task
from sagnac.bench.routes.registry import RouteSpec
from sagnac.data.batches import read_batch
from sagnac.errors import SagnacError
from sagnac.jobs import run_units

OFTEN_DEAD = 0.05
LATENCY_REPEATS = 25
LATENCY_BUDGET_S = 0.25


@dataclass(frozen=True, eq=False)
class TestSet:
    """Rows of a corpus that a trial is scored on."""

    corpus: Corpus
    rows: np.ndarray
    group: np.ndarray
    """For each row of the corpus, the unit that intervals take as independent."""
    levels: Mapping[str, Any] = field(default_factory=dict)
    """The level of each factor but the route. They name its row of `results.csv`."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One route, trained once, and tested on each of `tests`."""

    route: RouteSpec
    task: Task
    corpus: Corpus
    train: np.ndarray
    validation: np.ndarray
    tests: tuple[TestSet, ...] = ()
    seed: int = 0
    """Which repeat it is. The task has the seed that the route is given."""
    timed: bool = False
    saved: bool = False
    refit_with: np.ndarray | None = None
    """If set, the route then learns from its validation rows too, and these held-out alarm scores of background
    stand in for theirs."""

    @cached_property
    def training_key(self) -> str:
        """Equal for trials that give the same model."""
        route = self.route.name, self.route.revision, self.task.model_dump_json()
        return _hash(*route, *_identify(self.corpus, self.train), self.validation.tolist())

    @cached_property
    def key(self) -> str:
        """Equal for trials that give the same outcome. Whatever has been run is looked up by it."""
        tests = [_identify(test.corpus, test.rows) for test in self.tests]
        return _hash(
            self.training_key, tests, self.timed, self.saved, self.refit_with is None or self.refit_with.tolist()
        )


@dataclass(frozen=True)
class Outcome:
    """What a trial leaves. Probabilities are (row, class of the corpus)."""

    tests: list[np.ndarray]
    validation: np.ndarray
    background_scores: np.ndarray
    """The alarm scores of the background in the validation data."""
    fit: Fit
    times: dict[str, float]
    """`train_s` and, if the trial is timed, `latency_ms` and `model_latency_ms`."""


def _identify(corpus: Corpus, rows: np.ndarray) -> tuple[str, str, list[int]]:
    return corpus.identity, corpus.front_end.model_dump_json(), rows.tolist()


def _hash(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def run_trials(trials: Sequence[Trial], folder: Path, description: str = "Training") -> list[Outcome]:
    """The outcome of each trial. Those that `folder` holds are not run again, and the others are added to it."""
    distinct = {trial.key: trial for trial in trials}
    _prepare([trial for key, trial in distinct.items() if not (folder / f"{key}.json").exists()])
    found = run_units(partial(_run, distinct, folder), {key: key for key in distinct}, description, folder)
    outcomes = dict(zip(distinct, map(_outcome, found), strict=True))
    return [outcomes[trial.key] for trial in trials]


def model_folder(trial: Trial, folder: Path) -> Path:
    """Where `run_trials` puts the model of a trial that is `saved`."""
    return folder / trial.key


def _prepare(trials: Sequence[Trial]) -> None:
    """Compute all the views of each corpus in one pass, and here, so that workers find them ready."""
    views = defaultdict[Corpus, list[str]](list)
    for trial in trials:
        for corpus in (trial.corpus, *(test.corpus for test in trial.tests)):
            views[corpus] += trial.route.views(trial.task)
    for corpus, needed in views.items():
        corpus.prepare(needed)


def _outcome(stored: Mapping[str, Any]) -> Outcome:
    validation, quiet = np.array(stored["validation"]), np.array(stored["background_scores"])
    return Outcome([np.array(p) for p in stored["tests"]], validation, quiet, Fit(**stored["fit"]), stored["times"])


def _run(trials: Mapping[str, Trial], folder: Path, key: str) -> dict[str, Any]:
    trial = trials[key]
    try:
        return run_trial(trial, model_folder(trial, folder))
    except SagnacError as error:
        raise SagnacError(f"{trial.route.name} on {', '.join(trial.corpus.datasets)}: {error}") from error


def run_trial(trial: Trial, model_path: Path) -> dict[str, Any]:
    """Train, then predict. The route never sees a test set's labels."""
    corpus, task, route = trial.corpus, trial.task, trial.route.build(trial.task)
    examples = [_examples(trial, route, rows) for rows in (trial.train, trial.validation)]
    start = time.perf_counter()
    fit = route.fit(*examples)
    times = {"train_s": time.perf_counter() - start}
    validation, quiet = _predict(route, task, corpus, trial.validation), np.empty(0)
    if task.background_class is not None:
        is_quiet = (corpus.table["label"].iloc[trial.validation] == task.background_class).to_numpy()
        is_held = ~np.isin(trial.validation, trial.train)
        quiet = alarm_scores(validation[is_quiet & is_held], corpus.classes.index(task.background_class))
    if trial.refit_with is not None:
        assert isinstance(route, Refittable)
        route.refit(_examples(trial, route, np.union1d(trial.train, trial.validation)))
        quiet = trial.refit_with
    dead = tuple(np.flatnonzero(corpus.dead[trial.train].mean(0) >= OFTEN_DEAD).tolist())
    card = ModelCard(
        route=trial.route.name,
        built_in=trial.route.built_in,
        builder=trial.route.builder,
        acquisition=corpus.acquisition,
        front_end=corpus.front_end,
        task=task,
        dead_channels=dead,
    )
    model = Model(card, route, quiet)
    if trial.saved and isinstance(route, Storable):
        model.save(model_path)
    return {
        "tests": [_predict(route, task, test.corpus, test.rows) for test in trial.tests],
        "validation": validation,
        "background_scores": quiet,
        "fit": vars(fit if isinstance(fit, Fit) else Fit()),
        "times": times | (_latencies_ms(model, corpus) if trial.timed else {}),
    }


def _examples(trial: Trial, route: Route, rows: np.ndarray) -> Examples:
    """The rows whose class the task has."""
    table = trial.corpus.table
    y = metrics.positions(table["label"].iloc[rows], trial.task.classes)
    kept = rows[y >= 0]
    return Examples(trial.corpus.rows(route.takes).take(kept), y[y >= 0], groups.recordings(table.iloc[kept]))


def _predict(route: Route, task: Task, corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    batches = [
        np.asarray(route.predict_proba(x), np.float64) for x in corpus.rows(route.takes).take(rows).batches(BATCH)
    ]
    learnt = np.concatenate(batches) if batches else np.empty((0, task.n_classes))
    if learnt.shape != (len(rows), task.n_classes) or not np.allclose(learnt.sum(1), 1, atol=1e-3):
        raise SagnacError(
            f"predict_proba must give {task.n_classes} finite probabilities that sum to 1 for each segment; "
            "check the route, or lower its learning rate if training diverged"
        )
    probabilities = np.zeros((len(rows), len(corpus.classes)))
    probabilities[:, [corpus.classes.index(name) for name in task.classes]] = learnt
    return probabilities


def _latencies_ms(model: Model, corpus: Corpus) -> dict[str, float]:
    """Median times after warm-up for one segment: from its raw samples, and from the route's own input."""
    rate, datasets = corpus.acquisition.sample_rate_hz, corpus.datasets.values()
    dataset = next((found for found in datasets if found.attrs.get("sample_rate_hz") == rate), next(iter(datasets)))
    raw = read_batch(dataset, slice(0, 1))
    return {
        "latency_ms": _median_ms(partial(model.probabilities, *raw)),
        "model_latency_ms": _median_ms(partial(model.route.predict_proba, model.inputs(*raw))),
    }


def _median_ms(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < 3 or (len(times) < LATENCY_REPEATS and sum(times) < LATENCY_BUDGET_S):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times))
