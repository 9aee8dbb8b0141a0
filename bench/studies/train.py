"""The model to keep: trained on all the data, with a threshold from cross-validation."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sagnac.bench.detector.model import Model, Network, alarm_scores, open_model
from sagnac.bench.evaluation.corpus import Corpus, open_corpus
from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.evaluation.fine_tuning import build_route
from sagnac.bench.evaluation.folds import FOLDS
from sagnac.bench.evaluation.run import RunRecord
from sagnac.bench.evaluation.settings import BenchSettings, load_settings, starting_from
from sagnac.bench.evaluation.splits import fixed, split_units, training_fold
from sagnac.bench.evaluation.trials import Outcome, TestSet, Trial, model_folder, run_trials
from sagnac.bench.routes.interface import CrossValidated, Storable, UnsuitableError
from sagnac.bench.routes.registry import RouteSpec, choose_routes
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import building_folder, output_path, refuse_existing

log = logging.getLogger("sagnac")

DEFAULT_ROUTE = "auto"
_FILES = ("model.json", "arrays.npz")


def train(
    data: DatasetLike | Sequence[DatasetLike],
    output: str | Path | None = None,
    *,
    route: Any = None,
    split: str | None = None,
    folds: int | None = None,
    inputs: str | None = None,
    start_from: str | Path | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Model:
    """Train `route` on every labelled segment of `data`, and save it for `predict` and `scan`.

    The threshold for a NAR comes from cross-validation: each background segment is scored by a model that never saw
    its recording or, with `split="day"`, its day. `start_from` is a saved network to fine-tune. Repeating an
    interrupted call resumes it.
    """
    settings = starting_from(start_from, settings)
    chosen = load_settings(BenchSettings, config, settings, split=split, folds=folds, inputs=inputs)
    if split not in (None, "recording", "day"):
        raise SagnacError(f"--split is {split}, but a threshold needs unseen takes; use recording or day")
    # A benchmark's settings.toml serves too: what only chose its test data does not apply.
    chosen = chosen.model_copy(update={"split": "day" if chosen.split == "day" else "recording", "seeds": 1})
    if route is None:
        named = chosen.routes if chosen.routes and len(chosen.routes) == 1 else None
        route = next(iter(chosen.model_copy(update={"routes": named}).routes_or(None) or [DEFAULT_ROUTE]))
    spec, path = choose_routes([route])[0], output_path(output, "model")
    refuse_existing(path, overwrite)
    corpus = open_corpus(data, chosen)
    count = chosen.folds or FOLDS
    everything = training_fold(corpus.table, chosen.split, chosen.split_seed, corpus.background_class, 1 / count)
    task = corpus.task(chosen, everything.train)
    try:
        built = build_route(spec, task)
    except UnsuitableError as reason:
        raise SagnacError(f"{spec.name} cannot take this data: {reason}; choose another --route") from None
    if chosen.parent is not None and not isinstance(built, Network):
        raise SagnacError(f"{spec.name} is not a network, so it cannot use --start-from; leave out one of the two")
    if not isinstance(built, Storable):
        raise SagnacError(f"{spec.name} could be saved only as a pickle; train a built-in route or a network")
    recipe = corpus.recipe(chosen) | {"route": [spec.name, spec.revision], "version": version("sagnac")}
    with building_folder(path, recipe, overwrite, _written) as draft:
        run = Experiment(draft, chosen, RunRecord.begin("train", chosen, recipe))
        final = Trial(spec, task, corpus, everything.train, everything.validation, saved=True, split=chosen.split)
        final, has_own_folds = replace(final, folds=count, final=True), isinstance(built, CrossValidated)
        if not _has_threshold(corpus, chosen):
            final = replace(final, background_scores=np.empty(0))
        elif not has_own_folds:
            final = replace(final, background_scores=_held_out_scores(run, corpus, spec))
        (outcome,) = run_trials([final], run.trials_folder, "Training on all the data")
        if has_own_folds and len(outcome.held_rows):
            _report_own_folds(run, final, outcome)
        shutil.copytree(model_folder(final, run.trials_folder), draft.path, dirs_exist_ok=True)
    return open_model(path, None if spec.builder is None else route)


def _written(folder: Path) -> list[Path] | None:
    files = [folder / name for name in _FILES]
    return files if all(file.is_file() for file in files) else None


def _is_new(corpus: Corpus, settings: BenchSettings) -> np.ndarray:
    """A mask of the rows that can be held out: the network that training starts from has not learnt from them."""
    return np.ones(len(corpus.table), bool) if settings.parent is None else ~settings.parent.has_seen(corpus.table)


def _quiet_groups(corpus: Corpus, settings: BenchSettings) -> tuple[str, int]:
    """The unit of the split, and how many of them hold background that can be held out."""
    table, background = corpus.table, corpus.background_class
    unit, group = split_units(table, settings.split, background, [])
    return unit, len(set(group[(table["label"] == background) & table["usable"] & _is_new(corpus, settings)]))


def _has_threshold(corpus: Corpus, settings: BenchSettings) -> bool:
    unit, available = _quiet_groups(corpus, settings)
    if available < 2 and corpus.background_class is not None:
        what = f"a single {unit}" if settings.parent is None else f"at most one {unit} that --start-from has not seen"
        log.warning("The background is %s, so none is left to set a threshold and --nar will not work.", what)
    return available > 1


def _held_out_scores(run: Experiment, corpus: Corpus, route: RouteSpec) -> np.ndarray:
    """The alarm score of each background segment, from the fold in which it was tested."""
    background, settings = str(corpus.background_class), run.settings
    folds = settings.folds or min(FOLDS, _quiet_groups(corpus, settings)[1])
    split, is_quiet = corpus.split(settings.model_copy(update={"folds": folds})), corpus.table["label"] == background
    run.audit(corpus, split)
    is_new = _is_new(corpus, settings)
    for fold in filter(lambda fold: is_quiet.iloc[fold.train].any() and is_new[fold.test].any(), split.folds):
        run.add([route], corpus, fixed(fold), [TestSet(corpus, fold.test[is_new[fold.test]], split.group)])
    _report(run, corpus, split.unit)
    quiet = run.tables["predictions"].query("label == @background")
    return alarm_scores(quiet[[f"p_{name}" for name in corpus.classes]].to_numpy(), corpus.classes.index(background))


def _report_own_folds(run: Experiment, trial: Trial, outcome: Outcome) -> None:
    """Score the predictions that a route made while it cross-validated, and say what it chose by them."""
    corpus, notes = trial.corpus, list(trial.corpus.notes)
    unit, group = split_units(corpus.table, trial.split, corpus.background_class, notes)
    if np.isin(group[trial.validation], group[trial.train]).any():
        unit = f"less than a {unit}, as there are too few"
    for note in notes:
        run.note(note)
    run.record.classes, run.record.background_class = list(corpus.classes), corpus.background_class
    tested = replace(trial, tests=(TestSet(corpus, outcome.held_rows, group),))
    run.keep([tested], [replace(outcome, tests=[outcome.held_out])])
    _report(run, corpus, unit)
    chosen = run.tables["cells"]["chosen"].item()
    log.info("The same folds chose its settings, so new data may score lower: %s.", chosen)


def _report(run: Experiment, corpus: Corpus, unit: str) -> None:
    found = run.score().results.iloc[0]
    origin = "simulated" if corpus.table["simulated"].all() else "real"
    scores = [
        f"{name} {found[key]:.1%} [{found[f'{key}_low']:.1%}, {found[f'{key}_high']:.1%}]"
        for key, name in (("accuracy", "accuracy"), ("nar", "NAR"), ("fnr", "FNR"))
        if not np.isnan(found[key])
    ]
    log.info("Cross-validated by %s, on %s data: %s.", unit, origin, ", ".join(scores))
