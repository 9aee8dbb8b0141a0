"""The stages of a search, each a list of units that resume and can run on a cluster."""

import shutil
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sagnac.bench.corpus import Corpus
from sagnac.bench.grouping.halvings import Grouping
from sagnac.bench.grouping.ranking import rank_groupings
from sagnac.bench.grouping.screening import score_route, screen_grouping
from sagnac.bench.grouping.settings import ROUTE, GroupingSettings
from sagnac.bench.model import open_model
from sagnac.bench.results import Trials
from sagnac.bench.routes.interface import Examples, Fit, Task
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.bench.splits import Fold
from sagnac.bench.trial import Trial, examples, run_trial
from sagnac.jobs import run_units

VIEWS = ("signals",)


class Unit(NamedTuple):
    grouping: int
    seed: int

    def __str__(self) -> str:
        return f"{self.grouping}-{self.seed}"


@dataclass(frozen=True)
class Stages:
    """Groupings go by their position in `groupings`. Only `test` reads test data."""

    corpus: Corpus
    fold: Fold
    settings: GroupingSettings
    groupings: list[Grouping]
    done: Path

    def screen(self) -> pd.DataFrame:
        """A row of validation scores for each candidate and seed, under the light budget."""
        stage = self.settings.grouping
        units = _units(list(range(min(stage.candidates, len(self.groupings)))), stage.screening_seeds)
        return self._table(units, run_units(self._screen, units, "Screening", self.done / "screening"))

    def rank(self) -> tuple[pd.DataFrame, float]:
        """A row of validation scores for every grouping, and the seconds that they took together."""
        (found,) = run_units(self._rank, [0], "Ranking", self.done / "ranking")
        return self._table(_units(list(range(len(self.groupings))), 1), found["scores"]), found["seconds"]

    def retrain(self, finalists: list[int]) -> tuple[pd.DataFrame, dict[Unit, dict[str, Any]]]:
        """A row of validation scores for each finalist and seed, under the full budget, and how each trained."""
        units = _units(finalists, self.settings.seeds)
        found = run_units(self._retrain, units, "Retraining the best", self.done / "finalists")
        fits = {unit: result["fit"] for unit, result in zip(units.values(), found, strict=True)}
        return self._table(units, [result["scores"] for result in found]), fits

    def test(self, chosen: int, fits: dict[Unit, dict[str, Any]], models: Path) -> Trials:
        """Test the chosen grouping's networks as they were retrained, and keep the first in `models`."""
        units = _units([chosen], self.settings.seeds)
        found = run_units(self._test, units, "Testing the chosen grouping", self.done / "test")
        shutil.copytree(self._model_folder(Unit(chosen, 0)), models / ROUTE, dirs_exist_ok=True)
        return {(ROUTE, unit.seed, 0): fits[unit] | result for unit, result in zip(units.values(), found, strict=True)}

    def _screen(self, unit: Unit) -> dict[str, float]:
        start = time.perf_counter()
        task = self._task(unit.seed, training=self.settings.light_training)
        scores = screen_grouping(self.groupings[unit.grouping], task, *self._examples(task))
        return scores | {"seconds": time.perf_counter() - start}

    def _rank(self, seed: int) -> dict[str, Any]:
        start, task = time.perf_counter(), self._task(seed)
        scores = rank_groupings(self.groupings, task, *self._examples(task))
        return {"scores": scores, "seconds": time.perf_counter() - start}

    def _retrain(self, unit: Unit) -> dict[str, Any]:
        task = self._task(unit.seed, **self.groupings[unit.grouping]._asdict())
        trial = run_trial(self.corpus, ROUTE, BUILT_IN[ROUTE].build, task, self.fold)
        trial.model.save(self._model_folder(unit))
        scores = score_route(trial.model.route, task, self._examples(task)[1])
        return {"scores": scores, "fit": trial.training}

    def _test(self, unit: Unit) -> dict[str, Any]:
        trial = Trial(self.corpus, open_model(self._model_folder(unit)), Fit(), train_s=0)
        return {"probabilities": trial.probabilities(self.fold.test)} | (trial.latencies_ms() if unit.seed == 0 else {})

    def _task(self, seed: int, **changes: Any) -> Task:
        return self.corpus.task(self.settings, self.fold.train, seed).model_copy(update=changes)

    def _examples(self, task: Task) -> tuple[Examples, Examples]:
        of_rows = partial(examples, self.corpus, VIEWS, task)
        return of_rows(self.fold.train), of_rows(self.fold.validation)

    def _model_folder(self, unit: Unit) -> Path:
        return self.done / "models" / str(unit)

    def _table(self, units: dict[str, Unit], scores: list[dict[str, float]]) -> pd.DataFrame:
        places = [unit._asdict() | self.groupings[unit.grouping].columns for unit in units.values()]
        return pd.DataFrame([place | found for place, found in zip(places, scores, strict=True)])


def _units(groupings: list[int], seeds: int) -> dict[str, Unit]:
    units = [Unit(grouping, seed) for seed in range(seeds) for grouping in groupings]
    return {str(unit): unit for unit in units}
