"""The model to keep: trained on all the data, with a threshold from cross-validation."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sagnac.bench.detector.model import Model, alarm_scores, open_model
from sagnac.bench.evaluation.corpus import Corpus, open_corpus
from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.evaluation.run import RunRecord
from sagnac.bench.evaluation.settings import BenchSettings, load_settings
from sagnac.bench.evaluation.splits import fixed, split_units, training_fold
from sagnac.bench.evaluation.trials import TestSet, Trial, model_folder, run_trials
from sagnac.bench.routes.interface import UnsuitableError
from sagnac.bench.routes.registry import RouteSpec, choose_routes
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import building_folder, output_path, refuse_existing

log = logging.getLogger("sagnac")

DEFAULT_ROUTE = "fusion-psvm"
FOLDS = 5
_FILES = ("model.json", "arrays.npz")


def train(
    data: DatasetLike | Sequence[DatasetLike],
    output: str | Path | None = None,
    *,
    route: Any = None,
    split: str | None = None,
    folds: int | None = None,
    inputs: str | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Model:
    """Train `route` on every labelled segment of `data`, and save it for `predict` and `scan`.

    The threshold for a NAR comes from cross-validation: each background segment is scored by a model that never saw
    its recording or, with `split="day"`, its day. Repeating an interrupted call resumes it.
    """
    chosen = load_settings(BenchSettings, config, settings, split=split, folds=folds, inputs=inputs)
    if split not in (None, "recording", "day"):
        raise SagnacError(f"--split is {split}, but a threshold needs unseen takes; use recording or day")
    # A benchmark's settings.toml serves too: what only chose its test data does not apply.
    chosen = chosen.model_copy(update={"split": "day" if chosen.split == "day" else "recording", "seeds": 1})
    if route is None:
        route = chosen.routes[0] if chosen.routes and len(chosen.routes) == 1 else DEFAULT_ROUTE
    spec, path = choose_routes([route])[0], output_path(output, "model")
    refuse_existing(path, overwrite)
    corpus = open_corpus(data, chosen)
    everything = training_fold(corpus.table, chosen.split, chosen.split_seed, corpus.background_class)
    task = corpus.task(chosen, everything.train)
    try:
        spec.views(task)
    except UnsuitableError as reason:
        raise SagnacError(f"{spec.name} cannot take this data: {reason}; choose another --route") from None
    if not spec.storable(task):
        raise SagnacError(f"{spec.name} could be saved only as a pickle; train a built-in route or a network")
    recipe = corpus.recipe(chosen) | {"route": [spec.name, spec.revision], "version": version("sagnac")}
    with building_folder(path, recipe, overwrite, _written) as draft:
        run = Experiment(draft, chosen, RunRecord.begin("train", chosen, recipe))
        scores = _held_out_scores(run, corpus, spec)
        final = Trial(spec, task, corpus, everything.train, everything.validation, saved=True, refit_with=scores)
        run_trials([final], run.trials_folder, "Training on all the data")
        shutil.copytree(model_folder(final, run.trials_folder), draft.path, dirs_exist_ok=True)
    return open_model(path, None if spec.builder is None else route)


def _written(folder: Path) -> list[Path] | None:
    files = [folder / name for name in _FILES]
    return files if all(file.is_file() for file in files) else None


def _held_out_scores(run: Experiment, corpus: Corpus, route: RouteSpec) -> np.ndarray:
    """The alarm score of each background segment, from the fold in which it was tested."""
    table, background, settings = corpus.table, corpus.background_class, run.settings
    if background is None:
        return np.empty(0)
    unit, group = split_units(table, settings.split, background, [])
    is_quiet = (table["label"] == background).to_numpy()
    if (available := len(set(group[is_quiet & table["usable"]]))) < 2:
        log.warning("The background is a single %s, so none is left to set a threshold and --nar will not work.", unit)
        return np.empty(0)
    split = corpus.split(settings.model_copy(update={"folds": settings.folds or min(FOLDS, available)}))
    run.audit(corpus, split)
    for fold in filter(lambda fold: is_quiet[fold.train].any(), split.folds):
        run.add([route], corpus, fixed(fold), [TestSet(corpus, fold.test, split.group)])
    found = run.score().results.iloc[0]
    origin = "simulated" if table["simulated"].all() else "real"
    scores = [
        f"{name} {found[key]:.1%} [{found[f'{key}_low']:.1%}, {found[f'{key}_high']:.1%}]"
        for key, name in (("accuracy", "accuracy"), ("nar", "NAR"), ("fnr", "FNR"))
    ]
    log.info("Cross-validated by %s, on %s data: %s.", unit, origin, ", ".join(scores))
    quiet = run.tables["predictions"].query("label == @background")
    return alarm_scores(quiet[[f"p_{name}" for name in corpus.classes]].to_numpy(), corpus.classes.index(background))
