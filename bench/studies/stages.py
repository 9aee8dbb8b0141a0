"""A stage: some datasets and the cells that need them. Once its cells are done, its datasets are deleted."""

import json
import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from sagnac.bench.corpus import Corpus
from sagnac.bench.record import describe_run
from sagnac.bench.routes.interface import Imbalance, Task, UnsuitableError
from sagnac.bench.routes.registry import Entry
from sagnac.bench.splits import Split
from sagnac.bench.studies.cells import Cell, Draw, Exam, run_cell, tabulate
from sagnac.bench.studies.settings import StudySettings
from sagnac.data.schema import open_dataset
from sagnac.errors import SagnacError
from sagnac.jobs import Draft, building_file, run_units
from sagnac.scenarios.settings import Scenario
from sagnac.scenarios.simulate import simulate
from sagnac.settings import to_toml

log = logging.getLogger("sagnac")


class Stage:
    """What a study's plan fills in: datasets, cells, tables made without a classifier, and notes for the reader."""

    def __init__(self, folder: Path, settings: StudySettings) -> None:
        self.folder, self.settings = folder, settings
        self.cells: list[Cell] = []
        self.tables: dict[str, pd.DataFrame] = {}
        self.notes: list[str] = []
        self.descriptions: dict[str, dict[str, Any]] = {}
        self._views: dict[tuple[Any, ...], tuple[str, ...] | None] = {}
        self._timed: set[str] = set()

    def dataset(self, name: str, write: Callable[[Path], xr.Dataset]) -> xr.Dataset:
        """The stage's dataset `name`, written unless an interrupted command left it whole."""
        path = self.folder / f"{name}.zarr"
        return open_dataset(path) if path.exists() else write(path)

    def simulate(self, name: str, scenario: Scenario, seed: int) -> xr.Dataset:
        """The scenario stays in the run folder, so that the dataset can be made again."""
        file = self.folder / "scenarios" / f"{name}.toml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"# Simulate with --seed {seed}.\n{to_toml(scenario)}", encoding="utf-8")
        return self.dataset(name, partial(simulate, file, seed=seed))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            log.warning("%s", text)

    def describe(self, name: str, corpus: Corpus, split: Split) -> None:
        """Audit a split, and keep the audit and the datasets' description for `run.json`."""
        self.descriptions[name] = describe_run(corpus, split, self.settings)

    def add(
        self,
        routes: Mapping[str, Entry],
        corpus: Corpus,
        draw: Draw,
        exams: Sequence[Exam],
        imbalance: Imbalance | None = None,
    ) -> None:
        """A cell for each seed of each route that can take the task."""
        settings = self.settings.model_copy(update={"imbalance": imbalance or self.settings.imbalance})
        for name, entry in routes.items():
            for seed in range(settings.seeds if entry.seeded else settings.draws):
                drawn = draw(seed)
                task = corpus.task(settings, drawn.train, seed)
                if self._suits(name, entry, task):
                    row = repr((name, exams[0].factors))
                    self.cells.append(Cell(name, entry.build, task, corpus, drawn, exams, row not in self._timed))
                    self._timed.add(row)

    def _suits(self, name: str, entry: Entry, task: Task) -> bool:
        if (key := _kind_of_task(name, task)) not in self._views:
            try:
                self._views[key] = entry.build(task).takes
            except UnsuitableError as reason:
                self._views[key] = None
                self.note(f"{name} is left out of some cells: {reason}.")
        return self._views[key] is not None

    def prepare(self) -> None:
        """Compute all the views of each corpus in one pass, and here, so that workers find them ready."""
        corpora, views = {}, defaultdict[int, list[str]](list)
        for cell in self.cells:
            for corpus in (cell.corpus, *(exam.corpus for exam in cell.exams)):
                corpora[id(corpus)] = corpus
                views[id(corpus)] += self._views[_kind_of_task(cell.route, cell.task)] or ()
        for key, corpus in corpora.items():
            corpus.prepare(views[key])


def _kind_of_task(route: str, task: Task) -> tuple[Any, ...]:
    return route, task.inputs, task.imbalance, task.n_channels, task.n_raw_samples


Plan = Callable[[Stage], None]


@dataclass(frozen=True)
class Findings:
    """What the stages leave behind."""

    tables: dict[str, pd.DataFrame]
    notes: list[str]
    descriptions: dict[str, dict[str, Any]]
    fingerprints: dict[str, str]


def run_stages(plans: Mapping[str, Plan], draft: Draft, settings: StudySettings) -> Findings:
    kept = []
    for number, (name, plan) in enumerate(plans.items()):
        file = draft.done / f"stage-{number}.json"
        if not file.exists():
            log.info("Stage %d of %d: %s.", number + 1, len(plans), name)
            text = json.dumps(_run_stage(plan, Stage(draft.path, settings), file.with_suffix("")))
            with building_file(file, overwrite=False) as unfinished:
                unfinished.write_text(text)
        # Only the first unfinished stage can have datasets here, and a resumed command needs them.
        if not (draft.done / f"stage-{number}.cleared").exists():
            for dataset in draft.path.glob("*.zarr"):
                shutil.rmtree(dataset)
            file.with_suffix(".cleared").touch()
        kept.append(json.loads(file.read_text()))
    return _gather(kept)


def _run_stage(plan: Plan, stage: Stage, done: Path) -> dict[str, Any]:
    plan(stage)
    if stage.descriptions and not stage.cells:
        raise SagnacError(f"the study has no cell to run; change its routes, factors or data. {' '.join(stage.notes)}")
    if stage.cells:
        stage.prepare()
        work = partial(run_cell, stage.cells, stage.settings.nar)
        stage.tables |= tabulate(stage.cells, run_units(work, range(len(stage.cells)), "Training", done))
    return {
        "tables": {name: table.to_dict("list") for name, table in stage.tables.items()},
        "notes": stage.notes,
        "descriptions": stage.descriptions,
        "fingerprints": {name: key for cell in stage.cells for name, key in cell.corpus.fingerprints.items()},
    }


def _gather(stages: Sequence[Mapping[str, Any]]) -> Findings:
    """Join the stages' tables, and number their folds in one series."""
    parts, folds = defaultdict(list), 0
    for stage in stages:
        tables = {name: pd.DataFrame(columns) for name, columns in stage["tables"].items()}
        for name, table in tables.items():
            parts[name].append(table.assign(fold=table["fold"] + folds) if "fold" in table else table)
        folds += tables["splits"]["fold"].nunique() if "splits" in tables else 0
    return Findings(
        {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()},
        list(dict.fromkeys(note for stage in stages for note in stage["notes"])),
        {name: found for stage in stages for name, found in stage["descriptions"].items()},
        {name: key for stage in stages for name, key in stage["fingerprints"].items()},
    )
