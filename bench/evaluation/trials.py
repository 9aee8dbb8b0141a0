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
from sagnac.bench.evaluation.fine_tuning import build_route, open_parent, training_marks
from sagnac.bench.evaluation.folds import inner_folds
from sagnac.bench.evaluation.splits import SplitKind
from sagnac.bench.routes.interface import CrossValidated, Examples, Fit, Refittable, Route, Storable, Task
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
    split: SplitKind = "recording"
    """What a route that cross-validates keeps whole."""
    folds: int | None = None
    """How many folds it gets; unset: enough for its choices."""
    final: bool = False
    """Whether any route then learns from every usable row."""
    background_scores: np.ndarray | None = None
    """Held-out alarm scores from other trials, to stand in for its own."""

    @property
    def seen(self) -> np.ndarray:
        """All the rows that it may learn from or choose on."""
        return np.flatnonzero(self.corpus.table["usable"]) if self.final else np.union1d(self.train, self.validation)

    @cached_property
    def training_key(self) -> str:
        """Equal for trials that give the same model."""
        route = self.route.name, self.route.revision, self.task.model_dump_json(), self.split, self.folds, self.final
        parent = (source := self.task.training.start_from) and open_parent(source).digest
        return _hash(*route, parent, *_identify(self.corpus, self.train), self.validation.tolist())

    @cached_property
    def key(self) -> str:
        """Equal for trials that give the same outcome. Whatever has been run is looked up by it."""
        tests = [_identify(test.corpus, test.rows) for test in self.tests]
        scores = self.background_scores is None or self.background_scores.tolist()
        return _hash(self.training_key, tests, self.timed, self.saved, scores)


@dataclass(frozen=True)
class Outcome:
    """What a trial leaves. Probabilities are (row, class of the corpus)."""

    tests: list[np.ndarray]
    held_rows: np.ndarray
    """The validation rows or, for a route that cross-validates, all that it held out."""
    held_out: np.ndarray
    """Their probabilities, from before it learnt from them."""
    background_scores: np.ndarray
    """The alarm scores of the background among them."""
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
    rows, held_out, quiet = (np.array(stored[name]) for name in ("held_rows", "held_out", "background_scores"))
    return Outcome([np.array(p) for p in stored["tests"]], rows, held_out, quiet, Fit(**stored["fit"]), stored["times"])


def _run(trials: Mapping[str, Trial], folder: Path, key: str) -> dict[str, Any]:
    trial = trials[key]
    try:
        return run_trial(trial, model_folder(trial, folder))
    except SagnacError as error:
        raise SagnacError(f"{trial.route.name} on {', '.join(trial.corpus.datasets)}: {error}") from error


def run_trial(trial: Trial, model_path: Path) -> dict[str, Any]:
    """Train, then predict. The route never sees a test set's labels."""
    corpus, task, route = trial.corpus, trial.task, build_route(trial.route, trial.task)
    start = time.perf_counter()
    fit, held_rows, held_out = _train(trial, route)
    times, quiet = {"train_s": time.perf_counter() - start}, np.empty(0)
    if trial.background_scores is not None:
        quiet = trial.background_scores
    elif task.background_class is not None:
        is_quiet = (corpus.table["label"].iloc[held_rows] == task.background_class).to_numpy()
        is_clean = ~np.isin(held_rows, np.intersect1d(trial.train, trial.validation))
        quiet = alarm_scores(held_out[is_quiet & is_clean], corpus.classes.index(task.background_class))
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
    marks = training_marks(route, task, corpus.table.iloc[trial.seen])
    model = Model(card, route, quiet, marks=marks)
    if trial.saved and isinstance(route, Storable):
        model.save(model_path)
    return {
        "tests": [_predict(route, task, test.corpus, test.rows) for test in trial.tests],
        "held_rows": held_rows,
        "held_out": held_out,
        "background_scores": quiet,
        "fit": vars(fit),
        "times": times | (_latencies_ms(model, corpus) if trial.timed else {}),
    }


def _train(trial: Trial, route: Route) -> tuple[Fit, np.ndarray, np.ndarray]:
    """What the route reports, the rows that it held out, and its probabilities for them."""
    corpus, task = trial.corpus, trial.task
    train, validation, seen = (_known(trial, rows) for rows in (trial.train, trial.validation, trial.seen))
    if isinstance(route, CrossValidated):
        folds = inner_folds(corpus.table, train, validation, trial.split, corpus.background_class, trial.folds)
        places = [(np.searchsorted(seen, rest), np.searchsorted(seen, held)) for rest, held in folds]
        fit, found = route.cross_fit(_examples(trial, route, seen), places)
        is_held = ~np.isnan(found[:, 0])
        rows, probabilities = seen[is_held], _by_corpus_class(found[is_held], task, corpus)
    else:
        reported = route.fit(_examples(trial, route, train), _examples(trial, route, validation))
        fit, rows = reported if isinstance(reported, Fit) else Fit(), trial.validation
        probabilities = _predict(route, task, corpus, rows)
    if isinstance(route, Refittable) and (trial.final or getattr(route, "refits", False)):
        route.refit(_examples(trial, route, seen))
    return fit, rows, probabilities


def _known(trial: Trial, rows: np.ndarray) -> np.ndarray:
    """The rows whose class the task has."""
    return rows[trial.corpus.table["label"].iloc[rows].isin(trial.task.classes).to_numpy()]


def _examples(trial: Trial, route: Route, rows: np.ndarray) -> Examples:
    table = trial.corpus.table.iloc[rows]
    y = metrics.positions(table["label"], trial.task.classes)
    return Examples(trial.corpus.rows(route.takes).take(rows), y, groups.recordings(table))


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
    return _by_corpus_class(learnt, task, corpus)


def _by_corpus_class(learnt: np.ndarray, task: Task, corpus: Corpus) -> np.ndarray:
    probabilities = np.zeros((len(learnt), len(corpus.classes)))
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
