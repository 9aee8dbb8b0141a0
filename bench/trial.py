"""One route, trained once on one fold."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench import groups, metrics
from sagnac.bench.corpus import Corpus
from sagnac.bench.model import BATCH, Model, ModelCard
from sagnac.bench.routes.interface import Builder, Examples, Fit, Route, Task
from sagnac.bench.rows import Rows
from sagnac.bench.splits import Fold
from sagnac.data.batches import read_batch
from sagnac.errors import SagnacError

OFTEN_DEAD = 0.05
LATENCY_REPEATS = 25
LATENCY_BUDGET_S = 0.25


@dataclass(frozen=True)
class Trial:
    corpus: Corpus
    model: Model
    fit: Fit
    train_s: float

    @property
    def training(self) -> dict[str, Any]:
        """How it trained, as a run's tables take it."""
        return asdict(self.fit) | {"train_s": self.train_s}

    def probabilities(self, rows: np.ndarray, corpus: Corpus | None = None) -> np.ndarray:
        """(row, class of the corpus) for rows of the training corpus, or of another with the same front end."""
        corpus = corpus or self.corpus
        learnt = _predict(self.model.route, corpus.rows(self.model.route.takes).take(rows), self.model.card)
        probabilities = np.zeros((len(rows), len(corpus.classes)))
        probabilities[:, [corpus.classes.index(name) for name in self.model.classes]] = learnt
        return probabilities

    def latencies_ms(self) -> dict[str, float]:
        """Median times after warm-up for one segment: from its raw samples, and from the route's own input."""
        rate = self.corpus.acquisition.sample_rate_hz
        datasets = self.corpus.datasets.values()
        dataset = next((found for found in datasets if found.attrs.get("sample_rate_hz") == rate), next(iter(datasets)))
        raw = read_batch(dataset, slice(0, 1))
        return {
            "latency_ms": _median_ms(partial(self.model.probabilities, *raw)),
            "model_latency_ms": _median_ms(partial(self.model.route.predict_proba, self.model.inputs(*raw))),
        }


def examples(corpus: Corpus, views: tuple[str, ...], task: Task, rows: np.ndarray) -> Examples:
    """The rows whose class the task has."""
    y = metrics.positions(corpus.table["label"].iloc[rows], task.classes)
    kept = rows[y >= 0]
    return Examples(corpus.rows(views).take(kept), y[y >= 0], groups.recordings(corpus.table.iloc[kept]))


def run_trial(corpus: Corpus, name: str, build: Builder, task: Task, fold: Fold) -> Trial:
    """Train on `fold.train` and `fold.validation`. Nothing here reads `fold.test`."""
    route = build(task)
    train, validation = (examples(corpus, route.takes, task, rows) for rows in (fold.train, fold.validation))
    start = time.perf_counter()
    fit = route.fit(train, validation)
    train_s = time.perf_counter() - start
    dead = tuple(np.flatnonzero(corpus.dead[fold.train].mean(0) >= OFTEN_DEAD).tolist())
    card = ModelCard(
        route=name, acquisition=corpus.acquisition, front_end=corpus.front_end, task=task, dead_channels=dead
    )
    model = Model(card, route, np.empty(0))
    if model.background is not None:
        quiet = validation.x.take(np.flatnonzero(validation.y == model.background))
        model.background_scores = metrics.alarm_scores(_predict(route, quiet, card), model.background)
    return Trial(corpus, model, fit if isinstance(fit, Fit) else Fit(), train_s)


def _predict(route: Route, x: Rows, card: ModelCard) -> np.ndarray:
    n_classes = card.task.n_classes
    batches = [np.asarray(route.predict_proba(batch), np.float64) for batch in x.batches(BATCH)]
    probabilities = np.concatenate(batches) if batches else np.empty((0, n_classes))
    if probabilities.shape != (len(x), n_classes) or not np.allclose(probabilities.sum(1), 1, atol=1e-3):
        raise SagnacError(
            f"{card.route}: predict_proba must give {n_classes} finite probabilities that sum to 1 for each segment; "
            "check the route, or lower its learning rate if training diverged"
        )
    return probabilities


def _median_ms(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < 3 or (len(times) < LATENCY_REPEATS and sum(times) < LATENCY_BUDGET_S):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times))


def prediction_table(corpus: Corpus, rows: np.ndarray, group: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """A row for each of `rows`, as `predictions.csv` and the statistics have it. `group` covers the whole table."""
    table = corpus.table.iloc[rows][["dataset", "segment", "recording", "label"]].reset_index(drop=True)
    decided = {
        "predicted": np.array(corpus.classes, object)[probabilities.argmax(1)],
        "confidence": probabilities.max(1),
    }
    columns = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in corpus.classes])
    return pd.concat([table.assign(**decided), columns], axis=1).assign(group=group[rows])
