"""The benchmark: every route on one split."""

import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sagnac.bench.evaluation.corpus import Corpus, open_corpus
from sagnac.bench.evaluation.experiment import Experiment, run_experiment
from sagnac.bench.evaluation.run import FORMAT_VERSION, Run, RunRecord, open_run, written_files
from sagnac.bench.evaluation.settings import BenchSettings, load_settings, starting_from
from sagnac.bench.evaluation.splits import Split, SplitKind, fixed
from sagnac.bench.evaluation.trials import TestSet
from sagnac.bench.routes.registry import RouteChoice, RouteSpec, choose_routes
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import output_path

if TYPE_CHECKING:
    from sagnac.bench.report.page import Page

log = logging.getLogger("sagnac")


def benchmark(
    data: DatasetLike | Sequence[DatasetLike],
    output: str | Path | None = None,
    *,
    routes: RouteChoice | None = None,
    split: SplitKind | None = None,
    split_seed: int | None = None,
    folds: int | None = None,
    inputs: str | None = None,
    test_on: DatasetLike | None = None,
    seeds: int | None = None,
    branch_a: Sequence[int] | None = None,
    start_from: str | Path | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    report: "bool | Callable[[Page], None]" = True,
    overwrite: bool = False,
) -> Run:
    """Train and score `routes` on one dataset, or on several pooled.

    Keywords override `settings` (dotted keys), which override the TOML file `config`. If `output` is a finished run
    of the same data and settings, routes that it lacks join it, and its report is renewed. `start_from` is a saved
    network to fine-tune. `report` may be a function that adds a first section to the page.
    """
    test_path = str(Path(test_on).expanduser().resolve()) if isinstance(test_on, str | Path) else None
    options = {"split": split, "split_seed": split_seed, "folds": folds, "inputs": inputs, "seeds": seeds}
    settings = starting_from(start_from, settings)
    chosen = load_settings(BenchSettings, config, settings, **options, branch_a=branch_a, test_on=test_path)
    routes = chosen.routes_or(routes)
    asked, path = choose_routes(routes), output_path(output, "run")
    earlier = None if overwrite or written_files(path) is None else open_run(path)
    corpus = open_corpus(data, chosen, chosen.test_on if test_on is None else test_on)
    chosen, parts = chosen.model_copy(update={"inputs": corpus.front_end.inputs}), corpus.split(chosen)
    record = RunRecord.begin("bench", chosen, corpus.recipe(chosen))
    if earlier is not None:
        asked, record.skipped = _joined(earlier, record, asked), earlier.metadata.skipped
        report = report or earlier.report.exists()
    plan = partial(_plan, corpus, parts, asked, routes is not None, earlier)
    write_report = partial(_report, corpus, report if callable(report) else None) if report else None
    return run_experiment(plan, record, chosen, path, write_report, overwrite or earlier is not None)


def _plan(
    corpus: Corpus, split: Split, routes: Sequence[RouteSpec], strict: bool, earlier: Run | None, run: Experiment
) -> None:
    for route in routes:
        run.record.skipped.pop(route.name, None)
        for number, fold in enumerate(split.folds):
            run.add([route], corpus, fixed(fold), [TestSet(corpus, fold.test, split.group)], save=number == 0)
        if (reason := run.record.skipped.get(route.name)) is not None:
            if strict:
                raise SagnacError(f"{route.name} cannot take this data: {reason}; leave it out of --routes")
            log.info("%s is left out: %s.", route.name, reason)
    run.audit(corpus, split)
    if earlier is not None:
        places = {"trials": run.trials_folder.parent, "models": run.folder}
        for name in earlier.metadata.files:
            if place := places.get(name.partition("/")[0]):
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(earlier.path / name, place / name)
    run.score()
    run.settings = run.settings.with_routes(run.record.routes)
    (run.folder / "trials").mkdir(exist_ok=True)  # so that more routes can join
    for trial in run.finished:
        shutil.copy(run.trials_folder / f"{trial.key}.json", run.folder / "trials")


def _report(corpus: Corpus, foreword: "Callable[[Page], None] | None", run: Run) -> None:
    from sagnac.bench.report.benchmark import write_report  # a mistake is refused sooner without it

    write_report(run, corpus.datasets, foreword)


def _joined(earlier: Run, wanted: RunRecord, routes: Sequence[RouteSpec]) -> list[RouteSpec]:
    """The routes of a finished run, as it ran them, and then those of `routes` that it lacks."""
    record, remedy = earlier.metadata, "choose another output or add --overwrite"
    if record.format_version != FORMAT_VERSION:
        raise SagnacError(f"{earlier.path}: it already exists, from a version that may split data otherwise; {remedy}")
    if record.kind != "bench" or record.recipe["data"] != wanted.recipe["data"]:
        raise SagnacError(f"{earlier.path}: it already exists, from other data; {remedy}")
    before, now = record.recipe["settings"], wanted.recipe["settings"]
    if changed := [key for key, value in now.items() if before.get(key) != value]:
        raise SagnacError(
            f"{earlier.path}: it already exists, with other settings ({', '.join(changed)}); {remedy}. "
            f"To add a route to it, add --config {earlier.path / 'settings.toml'}"
        )
    if not (new := [route for route in routes if route.name not in record.routes]):
        raise SagnacError(f"{earlier.path}: it already exists and holds these routes; {remedy}")
    for route in routes:
        if route.name in record.routes and route.revision != record.routes[route.name].revision:
            log.warning(
                "%s may have changed, but its earlier scores are kept; name it anew to score it again.", route.name
            )
    return [replace(RouteSpec.finished(name), **dict(route)) for name, route in record.routes.items()] + new
