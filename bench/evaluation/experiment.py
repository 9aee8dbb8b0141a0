"""A run's life cycle: plan trials, run those that are not done, score them, write the folder."""

import json
import logging
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import xarray as xr

from sagnac.bench.detector.model import Network, folder_name
from sagnac.bench.evaluation.audit import audit_split
from sagnac.bench.evaluation.corpus import Corpus, open_corpus
from sagnac.bench.evaluation.fine_tuning import build_route
from sagnac.bench.evaluation.run import DatasetRecord, RouteRecord, Run, RunRecord, open_run, written_files
from sagnac.bench.evaluation.scores import Scores, score_predictions
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.evaluation.splits import Draw, Split
from sagnac.bench.evaluation.tabulation import tabulate
from sagnac.bench.evaluation.trials import Outcome, TestSet, Trial, model_folder, run_trials
from sagnac.bench.routes.interface import UnsuitableError
from sagnac.bench.routes.registry import RouteSpec
from sagnac.data.schema import DatasetLike, open_dataset
from sagnac.errors import SagnacError
from sagnac.figures.pool import start_pool
from sagnac.jobs import Abandoned, Draft, building_folder, output_path
from sagnac.settings import to_toml
from sagnac.tables import write_csv

log = logging.getLogger("sagnac")

_FROM_TRIALS = {
    "latency_ms": "first", "model_latency_ms": "first", "family": "first", "size": "first", "train_s": "mean",
    "train_segments": "max", "still_improving": "any",
}  # fmt: skip


class Experiment:
    """A run under construction. A plan adds trials to it, and may add tables and notes of its own."""

    def __init__(self, draft: Draft, settings: BenchSettings, record: RunRecord) -> None:
        self.folder, self.settings, self.record = draft.path, settings, record
        self.trials_folder = draft.done / "trials"
        self.tables: dict[str, pd.DataFrame] = {}
        self.finished: list[Trial] = []
        self._done, self._stages = draft.done, 0
        self._planned: dict[tuple[str, int], Trial] = {}
        self._rows: dict[str, int] = {}
        """The place of each row of `results`, in the order of planning."""
        self._said: set[str] = set()
        self._fine_tunes: dict[str, bool] = {}
        """For each `start_from`, whether any route can start from it."""

    def note(self, text: str) -> None:
        """Tell the user now, and the reader of the report."""
        if text not in self.record.notes:
            self.record.notes.append(text)
        self._say(text)

    def audit(self, corpus: Corpus, split: Split, name: str = "the split") -> None:
        """Audit a split and describe its data. The first one stands for the run."""
        record, found = self.record, audit_split(corpus.table, split, corpus.notes)
        for finding in (*found.notes, *found.warnings):
            self._say(finding)
        if not record.audits:
            task = corpus.task(self.settings, split.folds[0].train)
            record.audit, record.background_class = found, corpus.background_class
            record.inputs, record.branch_a, record.branch_b = task.inputs, task.branch_a, task.branch_b
        if found not in record.audits.values():
            record.audits[name] = found
        record.classes = list(dict.fromkeys([*record.classes, *corpus.classes]))
        described = [*record.datasets, *(DatasetRecord.of(corpus, dataset) for dataset in corpus.datasets)]
        record.datasets = list({dataset.name: dataset for dataset in described}.values())

    def open(self, data: DatasetLike | Sequence[DatasetLike]) -> tuple[Corpus, Split]:
        """One dataset or several pooled, split by the run's settings and audited."""
        corpus = open_corpus(data, self.settings, self.settings.test_on)
        self.audit(corpus, split := corpus.split(self.settings), f"the split of {', '.join(corpus.datasets)}")
        return corpus, split

    def add(
        self,
        routes: Iterable[RouteSpec],
        corpus: Corpus,
        draw: Draw,
        tests: Sequence[TestSet],
        settings: BenchSettings | None = None,
        save: bool = False,
    ) -> None:
        """Plan a trial for each seed of each route that can take the task. `save` keeps the first seed's model."""
        settings = settings or self.settings
        if any({"route", *test.levels} != set(self.record.factors) for test in tests):
            raise SagnacError(
                f"each test set needs a level of every factor but route: {', '.join(self.record.factors)}"
            )
        if (parent := settings.parent) is not None:
            self._fine_tunes.setdefault(parent.name, False)
        for route in routes:
            for seed in range(settings.repeats(route.seeded)):
                fold = draw(seed)
                task = corpus.task(settings, fold.train, seed if route.seeded else 0)
                try:
                    route.views(task)
                    if parent is not None and seed == 0 and isinstance(build_route(route, task), Network):
                        self._fine_tunes[parent.name] = True
                        for test in tests:
                            parent.refuse_seen(test.corpus.table.iloc[test.rows])
                except UnsuitableError as reason:
                    self.record.skipped[route.name] = str(reason)
                    break
                timed = _row(route, tests[0]) not in self._rows  # the first trial of each row
                for test in tests:
                    self._rows.setdefault(_row(route, test), len(self._rows))
                trial = Trial(route, task, corpus, fold.train, fold.validation, tuple(tests), seed, timed)
                self._plan(replace(trial, saved=save and seed == 0, split=settings.split))

    def _plan(self, trial: Trial) -> None:
        """Levels that would train the same model share one trial."""
        if twin := self._planned.get((trial.training_key, trial.seed)):
            trial = replace(twin, tests=twin.tests + trial.tests, timed=twin.timed or trial.timed)
        self._planned[trial.training_key, trial.seed] = trial

    def train(self) -> None:
        """Run the trials planned so far, and add their predictions to the tables."""
        trials, self._planned = list(self._planned.values()), {}
        if unused := [name for name, is_used in self._fine_tunes.items() if not is_used]:
            raise Abandoned(f"--start-from {unused[0]}: none of the routes can start from it; leave out --routes")
        if trials:
            self.keep(trials, run_trials(trials, self.trials_folder))

    def keep(self, trials: Sequence[Trial], outcomes: Sequence[Outcome]) -> None:
        """Make finished trials part of the run's results."""
        first_fold = self.tables["splits"]["fold"].max() + 1 if "splits" in self.tables else 0
        tested = [
            (trial, outcome, test, probabilities)
            for trial, outcome in zip(trials, outcomes, strict=True)
            for test, probabilities in zip(trial.tests, outcome.tests, strict=True)
        ]
        tested.sort(key=lambda one: (self._rows.get(_row(one[0].route, one[2]), 0), one[0].seed))
        self.append(tabulate(tested, self.settings.nar, first_fold))
        self.finished += trials
        for trial in trials:
            self.record.routes[trial.route.name] = RouteRecord.of(trial.route)
            self.record.fingerprints |= trial.corpus.fingerprints
            if trial.seed == 0 and (model := model_folder(trial, self.trials_folder)).exists():
                shutil.copytree(model, self.folder / "models" / folder_name(trial.route.name), dirs_exist_ok=True)

    def append(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """Add rows to the tables of these names."""
        for name, rows in tables.items():
            self.tables[name] = pd.concat([self.tables.get(name), rows], ignore_index=True)

    def dataset(self, name: str, write: Callable[[Path], xr.Dataset]) -> xr.Dataset:
        """A dataset that lasts until the next stage, written unless an interrupted command left it whole."""
        path = self.folder / f"{name}.zarr"
        return open_dataset(path) if path.exists() else write(path)

    def stage(self, name: str, plan: Callable[["Experiment"], None]) -> None:
        """Plan and train a part of the run, in place of the last one's datasets. A resumed run skips it."""
        self.train()
        self._stages += 1
        file = self._done / f"stage-{self._stages}.json"
        if not file.exists():
            log.info("Stage %d: %s.", self._stages, name)
            if not (begun := file.with_suffix(".begun")).exists():
                self._delete_datasets()
                begun.touch()
            before = {table: len(rows) for table, rows in self.tables.items()}
            plan(self)
            self.train()
            added = {table: rows[before.get(table, 0) :].to_dict("list") for table, rows in self.tables.items()}
            file.with_suffix("").write_text(json.dumps({"tables": added, "record": self.record.model_dump_json()}))
            file.with_suffix("").replace(file)
            self.finished.clear()
        else:
            kept = json.loads(file.read_text())
            self.record = RunRecord.model_validate_json(kept["record"])
            self.append({table: pd.DataFrame(rows) for table, rows in kept["tables"].items() if any(rows.values())})

    def score(self, trainings: pd.DataFrame | None = None) -> Scores:
        """Train what is planned, and put the scores of all predictions in the tables.

        `trainings` has the sizes and times of trials that ran elsewhere.
        """
        self.train()
        record = self.record
        if "predictions" not in self.tables:
            reasons = [*record.notes, *(f"{name}: {reason}." for name, reason in record.skipped.items())]
            raise Abandoned(f"there is no trial to run; change the routes, levels or data. {' '.join(reasons)}")
        predictions, factors, nar = self.tables["predictions"], record.factors, self.settings.nar
        scores = score_predictions(predictions, record.classes, record.background_class, factors, record.compared, nar)
        cells = self.tables["cells"] if trainings is None else trainings
        facts = cells.reindex(columns=[*factors, *_FROM_TRIALS]).groupby(factors, dropna=False).agg(_FROM_TRIALS)
        if "seeds" not in factors:
            facts["seeds"] = predictions.groupby(factors, dropna=False)["seed"].nunique()
        scores = replace(scores, results=scores.results.merge(facts.reset_index(), "left", factors))
        self.tables |= {name: getattr(scores, name) for name in ("results", "differences", "alarm_curves")}
        return scores

    def finish(self, report: Callable[[Run], list[str] | None] | None) -> None:
        if "results" not in self.tables:
            self.score()
        levels = self.tables["results"][self.record.factors]
        self.record.text_columns += levels.select_dtypes(exclude=["number", "bool"]).columns.tolist()
        for name, table in self.tables.items():
            write_csv(table, self.folder / f"{name}.csv")
        if "cells" in self.tables:  # a run that trained nothing has nothing to repeat
            (self.folder / "settings.toml").write_text(to_toml(self.settings), encoding="utf-8")
        self.record.write(self.folder)
        if report is not None:
            self.record.headlines = report(Run(self.folder)) or []
        self._delete_datasets()  # only now, so that the report can draw the last stage's
        files = (file.relative_to(self.folder).as_posix() for file in self.folder.rglob("*") if file.is_file())
        self.record.files = sorted(files)
        self.record.write(self.folder)

    def _delete_datasets(self) -> None:
        for dataset in self.folder.glob("*.zarr"):
            shutil.rmtree(dataset)

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            log.warning("%s", text)


def run_experiment(
    plan: Callable[[Experiment], None],
    record: RunRecord,
    settings: BenchSettings,
    output: str | Path | None,
    report: Callable[[Run], list[str] | None] | None,
    overwrite: bool,
) -> Run:
    """Build the run folder `output`, resuming an interrupted one whose record had the same recipe.

    `report` gets the finished tables, and may give the run's headlines.
    """
    path = output_path(output, "run")
    with building_folder(path, {**record.recipe, "version": version("sagnac")}, overwrite, written_files) as draft:
        if report is not None:
            start_pool()
        experiment = Experiment(draft, settings, record)
        plan(experiment)
        experiment.finish(report)
    return open_run(path)


def _row(route: RouteSpec, test: TestSet) -> str:
    return repr((route.name, test.levels))
