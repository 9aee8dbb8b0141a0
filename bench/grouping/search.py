"""The search: screen a few groupings, rank all, retrain the best, choose one and score it on test data."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from sagnac.bench.evaluation import metrics
from sagnac.bench.evaluation.corpus import Corpus, open_corpus
from sagnac.bench.evaluation.experiment import Experiment, run_experiment
from sagnac.bench.evaluation.run import Run, RunRecord
from sagnac.bench.evaluation.scores import best_first
from sagnac.bench.evaluation.settings import BenchSettings, load_settings
from sagnac.bench.evaluation.splits import Split, SplitKind
from sagnac.bench.evaluation.trials import Outcome, TestSet, Trial, run_trials
from sagnac.bench.grouping.halvings import Grouping, count_groupings, draw_groupings, named_groupings
from sagnac.bench.grouping.spread import by_seed, rank_agreement, spread, verdict
from sagnac.bench.report.names import BRANCHES
from sagnac.bench.routes.registry import BUILT_IN, RouteSpec
from sagnac.bench.signals.sensors import Inputs
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import output_path, refuse_existing
from sagnac.settings import Settings, merge

log = logging.getLogger("sagnac")

ROUTE = BUILT_IN["fusion-cnn"]
Method = Literal["all", "paper"]
_DECIDED = {"routes": (ROUTE.name,), "inputs": Inputs.OTDR, "branch_a": None, "branch_b": None}


class SearchSettings(Settings):
    method: Method = Field(
        default="all", description="all (rank every grouping with one network) or paper (rank only those screened)"
    )
    max_groupings: int = Field(
        default=462, ge=1, le=100_000, description="where there are more groupings, a sample of this size is ranked"
    )
    candidates: int = Field(default=24, ge=1, le=1000, description="groupings screened one by one")
    screening_share: float = Field(default=0.125, gt=0, le=1, description="share of training.epochs in screening")
    screening_seeds: int = Field(
        default=2, ge=1, le=100, description="times each candidate is screened; noise shows from 2"
    )
    finalists: int = Field(default=3, ge=1, le=100, description="best groupings that are retrained in full")
    sample_seed: int = Field(default=0, ge=0, le=2**31 - 2, description="fixes the groupings that are drawn")


class GroupingSettings(BenchSettings):
    seeds: int = Field(default=3, ge=1, le=1000, description="how many times each finalist is trained")
    grouping: SearchSettings = SearchSettings()

    @property
    def screening_epochs(self) -> int:
        return math.ceil(self.grouping.screening_share * self.training.epochs)

    def for_search(self) -> "GroupingSettings":
        """With what the search itself decides put right, so that a benchmark's settings.toml serves too."""
        if self.folds is not None:
            raise SagnacError(
                f"folds is {self.folds}, but one fold would choose the grouping on another's test data; leave it out"
            )
        ignored = [key for key, value in _DECIDED.items() if getattr(self, key) not in (None, value)]
        # A saved network has learnt one grouping, and perhaps from the test data.
        if self.training.start_from is not None:
            ignored.append("training.start_from")
        if ignored:
            log.warning("Not used: %s. The search divides the φ-OTDR channels for %s.", ", ".join(ignored), ROUTE.name)
        return self.model_copy(update=_DECIDED | {"training": self.training.model_copy(update={"start_from": None})})


def search_groupings(
    data: DatasetLike,
    output: str | Path | None = None,
    *,
    method: Method | None = None,
    split: SplitKind | None = None,
    split_seed: int | None = None,
    seeds: int | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    report: bool = True,
    overwrite: bool = False,
) -> Run:
    """Choose on validation data how `fusion-cnn` should divide the φ-OTDR channels, and test that one grouping.

    The run's `groupings` are sorted best first, and its `results` are the chosen grouping's on test data. Keywords
    override `settings` (dotted keys), which override the TOML file `config`.
    """
    if method is not None:
        settings = merge(merge({}, settings), {"grouping.method": method})
    chosen = load_settings(GroupingSettings, config, settings, split=split, split_seed=split_seed, seeds=seeds)
    chosen, path = chosen.for_search(), output_path(output, "run")
    refuse_existing(path, overwrite)
    corpus = open_corpus(data, chosen, chosen.test_on)
    if (n_channels := corpus.acquisition.n_channels) < 2:
        raise SagnacError(
            f"{next(iter(corpus.datasets))}: it has one φ-OTDR channel, and two branches need two; use `sagnac bench`"
        )
    groupings = draw_groupings(n_channels, _how_many(chosen.grouping, n_channels), chosen.grouping.sample_seed)
    search = Search(corpus, corpus.split(chosen), chosen, groupings)
    record = RunRecord.begin("grouping", chosen, corpus.recipe(chosen), text_columns=["name"])
    from sagnac.bench.report.grouping import write_report  # Matplotlib is slow to load

    reporter = partial(write_report, datasets=corpus.datasets) if report else None
    return run_experiment(search.plan, record, chosen, path, reporter, overwrite)


def _how_many(stage: SearchSettings, n_channels: int) -> int:
    if stage.method == "paper":
        return stage.candidates
    size = max(stage.max_groupings, stage.candidates)
    if size < count_groupings(n_channels):
        log.info(
            "%d channels can be halved in too many ways, so a sample of %d is ranked; grouping.max_groupings sets it.",
            n_channels,
            size,
        )
    return size


@dataclass(frozen=True)
class Search:
    """Groupings go by their position in `groupings`. Every choice is made on validation data."""

    corpus: Corpus
    split: Split
    settings: GroupingSettings
    groupings: list[Grouping]

    def plan(self, run: Experiment) -> None:
        stage, n_channels = self.settings.grouping, self.corpus.acquisition.n_channels
        run.audit(self.corpus, self.split)
        screening = self._screen(run)
        ranked, ranking_s = self._rank(run, screening)
        finalists, chosen = self._retrain(run, [self.groupings[number] for number in ranked.index[: stage.finalists]])
        named, order = named_groupings(n_channels), [self.groupings[number] for number in ranked.index]
        ranked = ranked.assign(name=[named.get(one, "") for one in order], chosen=[one == chosen for one in order])
        groupings = ranked[[*BRANCHES, "score", *metrics.METRICS, "name", "chosen"]]
        run.append({"groupings": groupings, "screening": screening, "finalists": finalists})
        accuracy = by_seed(screening)
        scores, noise = ranked["score"].sort_index().to_numpy()[: len(accuracy)], spread(accuracy)
        run.record.branch_a, run.record.branch_b = chosen
        run.record.search = {
            "method": stage.method,
            "possible": count_groupings(n_channels),
            "ranked": len(ranked),
            "screening_epochs": self.settings.screening_epochs,
            "screening_s": float(screening["seconds"].sum()) / stage.screening_seeds,
            "ranking_s": ranking_s,
            "screening": noise,
            "finalists": spread(by_seed(finalists)),
            "verdict": verdict(noise),
            "rank_agreement": rank_agreement(scores, accuracy.mean(axis=1)) if stage.method == "all" else None,
            "seed_agreement": rank_agreement(accuracy[:, 0], accuracy[:, 1]) if noise["seeds"] > 1 else None,
        }

    def _screen(self, run: Experiment) -> pd.DataFrame:
        """A row of validation scores for each candidate and seed, under the light budget."""
        from sagnac.bench.grouping.routes import ScreeningRoute  # Flax is slow to load

        stage, training = self.settings.grouping, self.settings.training
        light = training.model_copy(update={"epochs": self.settings.screening_epochs})
        trials = [
            self._trial(RouteSpec("screening", ScreeningRoute), seed, training=light, **grouping._asdict())
            for seed in range(stage.screening_seeds)
            for grouping in self.groupings[: stage.candidates]
        ]
        outcomes = run_trials(trials, run.trials_folder, "Screening")
        return self._scores(trials, outcomes).assign(seconds=[outcome.times["train_s"] for outcome in outcomes])

    def _rank(self, run: Experiment, screening: pd.DataFrame) -> tuple[pd.DataFrame, float | None]:
        """The groupings with their `score`, best first, and the seconds that the ranking network took."""
        from sagnac.bench.grouping.routes import RankingRoute

        if self.settings.grouping.method == "paper":
            return best_first(screening, BRANCHES).assign(score=lambda table: table["accuracy"]), None
        trial = self._trial(RouteSpec("ranking", partial(RankingRoute, self.groupings)), 0)
        (outcome,) = run_trials([trial], run.trials_folder, "Ranking")
        rows = [one.columns | row for one, row in zip(self.groupings, outcome.fit.chosen["scores"], strict=True)]
        ranked = best_first(pd.DataFrame(rows), BRANCHES, ["likelihood"])
        return ranked.assign(score=ranked["likelihood"]), outcome.times["train_s"]

    def _retrain(self, run: Experiment, finalists: Sequence[Grouping]) -> tuple[pd.DataFrame, Grouping]:
        """The finalists' validation scores under the full budget, and the best. Only its trials join the results."""
        tests = (TestSet(self.corpus, self.split.folds[0].test, self.split.group),)
        trials = [
            replace(self._trial(ROUTE, seed, **grouping._asdict()), tests=tests, timed=seed == 0, saved=seed == 0)
            for seed in range(self.settings.seeds)
            for grouping in finalists
        ]
        outcomes = run_trials(trials, run.trials_folder, "Retraining the best")
        scores = self._scores(trials, outcomes)
        best = best_first(scores, BRANCHES).index[0]
        run.keep(trials[best :: len(finalists)], outcomes[best :: len(finalists)])
        return scores, finalists[best]

    def _trial(self, route: RouteSpec, seed: int, **changes: Any) -> Trial:
        fold = self.split.folds[0]
        task = self.corpus.task(self.settings, fold.train, seed).model_copy(update=changes)
        return Trial(route, task, self.corpus, fold.train, fold.validation, seed=seed)

    def _scores(self, trials: Sequence[Trial], outcomes: Sequence[Outcome]) -> pd.DataFrame:
        from sagnac.bench.grouping.routes import validation_scores

        rows = []
        for trial, outcome in zip(trials, outcomes, strict=True):
            task = trial.task
            y = metrics.positions(self.corpus.table["label"].iloc[trial.validation], task.classes)
            p, y = outcome.held_out[y >= 0][:, metrics.positions(task.classes, self.corpus.classes)], y[y >= 0]
            scores = validation_scores(p.argmax(axis=1), p[np.arange(len(p)), y], y, task)
            rows.append(Grouping(task.branch_a, task.branch_b).columns | {"seed": trial.seed} | scores)
        return pd.DataFrame(rows)
