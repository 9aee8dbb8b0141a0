"""The benchmark: split, audit, train every route, score, report."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from sagnac.bench.corpus import Corpus, open_corpus
from sagnac.bench.record import describe_entry, describe_run, recipe_of, write_settings
from sagnac.bench.results import write_tables
from sagnac.bench.routes.interface import Inputs, Task, UnsuitableError
from sagnac.bench.routes.registry import BUILT_IN, Entry, RouteChoice, choose_routes
from sagnac.bench.run import Run, building_run, open_run, write_record, written_files
from sagnac.bench.settings import BenchSettings, load_settings
from sagnac.bench.splits import Split, SplitKind, make_split
from sagnac.bench.trial import run_trial
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import Draft, output_path, run_units

log = logging.getLogger("sagnac")


class Unit(NamedTuple):
    route: str
    seed: int
    fold: int


def benchmark(
    data: DatasetLike | Sequence[DatasetLike],
    output: str | Path | None = None,
    *,
    routes: RouteChoice | None = None,
    split: SplitKind | None = None,
    split_seed: int | None = None,
    folds: int | None = None,
    inputs: Inputs | None = None,
    test_on: DatasetLike | None = None,
    seeds: int | None = None,
    branch_a: Sequence[int] | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    report: bool = True,
    overwrite: bool = False,
) -> Run:
    """Train and score `routes` on one dataset, or on several pooled.

    Keywords override `settings` (dotted keys), which override the TOML file `config`. If `output` is a finished run
    of the same data and settings, routes that it lacks join it, and its report is renewed.
    """
    test_path = str(Path(test_on).expanduser().resolve()) if isinstance(test_on, str | Path) else None
    options = {"split": split, "split_seed": split_seed, "folds": folds, "inputs": inputs, "seeds": seeds}
    chosen = load_settings(BenchSettings, config, settings, **options, branch_a=branch_a, test_on=test_path)
    routes = chosen.routes if routes is None else routes
    entries = choose_routes(routes)
    path = output_path(output, "run")
    earlier = None if overwrite or written_files(path) is None else open_run(path)
    corpus = open_corpus(data, chosen, chosen.test_on if test_on is None else test_on)
    parts = make_split(corpus.table, chosen.split, chosen.split_seed, chosen.folds, corpus.background_class)
    views, skipped = suitable_routes(entries, corpus.task(chosen, parts.folds[0].train), strict=routes is not None)
    recipe = recipe_of(corpus, chosen)
    asked = {name: describe_entry(name, entries[name]) for name in views}
    kept = {} if earlier is None else _joinable(earlier, recipe, asked)
    with building_run(path, recipe, overwrite or earlier is not None) as draft:
        record = describe_run(corpus, parts, chosen) | {"kind": "bench", "recipe": recipe, "skipped": skipped}
        if earlier is not None:
            record["skipped"] = earlier.record["skipped"] | skipped
            _carry_over(earlier, draft)
        corpus.prepare(view for name, taken in views.items() if name not in kept for view in taken)
        named = kept | {name: route for name, route in asked.items() if name not in kept}
        trials = train_routes(corpus, parts, chosen, entries, named, draft)
        write_tables(draft.path, corpus, parts, chosen.seeds, named, trials)
        write_settings(draft.path, chosen.model_copy(update={"inputs": corpus.front_end.inputs}), named)
        write_record(draft.path, record | {"routes": named})
        if report or (earlier is not None and earlier.report.exists()):
            from sagnac.bench.report import write_report  # Matplotlib is slow to load

            write_report(Run(draft.path), corpus.datasets)
    return open_run(path)


def suitable_routes(
    entries: Mapping[str, Entry], task: Task, strict: bool
) -> tuple[dict[str, tuple[str, ...]], dict[str, str]]:
    """The views of each route that can take the task, and why each other cannot. With `strict`, all must."""
    views, skipped = {}, {}
    for name, entry in entries.items():
        try:
            views[name] = entry.build(task).takes
        except UnsuitableError as reason:
            if strict:
                raise SagnacError(f"{name} cannot take this data: {reason}; leave it out of --routes") from None
            skipped[name] = str(reason)
            log.info("%s is left out: %s.", name, reason)
    return views, skipped


def train_routes(
    corpus: Corpus,
    split: Split,
    settings: BenchSettings,
    entries: Mapping[str, Entry],
    named: Mapping[str, Any],
    draft: Draft,
) -> dict[Any, dict[str, Any]]:
    """Every unfinished trial of the `named` routes. Their results stay in `trials/`, so that more routes can join."""
    units = [
        Unit(name, seed, fold)
        for name, route in named.items()
        for seed in range(settings.seeds if route["seeded"] else 1)
        for fold in range(len(split.folds))
    ]
    files = {_file_name(unit, named[unit.route]): unit for unit in units}
    work = partial(_trial, corpus, split, settings, entries, draft.path / "models")
    found = run_units(work, files, "Training", draft.done)
    shutil.rmtree(draft.path / "trials", ignore_errors=True)
    (draft.path / "trials").mkdir()
    for name in files:
        shutil.copy(draft.done / f"{name}.json", draft.path / "trials")
    for model in draft.path.glob("models/*"):
        if model.name not in named:  # from an interrupted command that had more routes
            shutil.rmtree(model)
    return dict(zip(units, found, strict=True))


def _file_name(unit: Unit, route: Mapping[str, Any]) -> str:
    revision = f"-{route['revision']}" if "revision" in route else ""
    return f"{quote(unit.route, safe='')}{revision}-{unit.seed}-{unit.fold}"


def _trial(
    corpus: Corpus, split: Split, settings: BenchSettings, entries: Mapping[str, Entry], models: Path, unit: Unit
) -> dict[str, Any]:
    fold = split.folds[unit.fold]
    trial = run_trial(corpus, unit.route, entries[unit.route].build, corpus.task(settings, fold.train, unit.seed), fold)
    result = trial.training | {"probabilities": trial.probabilities(fold.test)}
    if unit.seed == unit.fold == 0:
        result |= trial.latencies_ms()
        if unit.route in BUILT_IN:
            trial.model.save(models / unit.route)
    return result


def _joinable(earlier: Run, recipe: Mapping[str, Any], routes: Mapping[str, Any]) -> dict[str, Any]:
    """The routes of a finished run that `routes` may join."""
    record, remedy = earlier.record, "choose another output or add --overwrite"
    same_data = record["recipe"]["data"] == recipe["data"] and record["classes"] == list(recipe["classes"])
    if record["kind"] != "bench" or not same_data:
        raise SagnacError(f"{earlier.path}: it already exists, from other data; {remedy}")
    if changed := [key for key, value in recipe["settings"].items() if record["recipe"]["settings"].get(key) != value]:
        raise SagnacError(
            f"{earlier.path}: it already exists, with other settings ({', '.join(changed)}); {remedy}. "
            f"To add a route to it, add --config {earlier.path / 'settings.toml'}"
        )
    if all(name in record["routes"] for name in routes):
        raise SagnacError(f"{earlier.path}: it already exists and holds these routes; {remedy}")
    for name, route in record["routes"].items():
        if "revision" in route and routes.get(name, route).get("revision") != route["revision"]:
            log.warning("%s may have changed, but its earlier scores are kept; name it anew to score it again.", name)
    return record["routes"]


def _carry_over(earlier: Run, draft: Draft) -> None:
    for name in earlier.record["files"]:
        source, (folder, _, file) = earlier.path / name, name.partition("/")
        target = {"trials": draft.done / file, "models": draft.path / name}.get(folder)
        if target is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target)
