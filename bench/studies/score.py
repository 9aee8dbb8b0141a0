"""Scoring predictions that were made anywhere, and comparing finished runs."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sagnac.bench.evaluation.corpus import Corpus, open_corpus
from sagnac.bench.evaluation.experiment import Experiment, run_experiment
from sagnac.bench.evaluation.run import Run, RunRecord
from sagnac.bench.evaluation.settings import BenchSettings, load_settings
from sagnac.bench.evaluation.submissions import Predictions, join_submissions, read_submission
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import output_path, refuse_existing, refuse_inputs

log = logging.getLogger("sagnac")


def score(
    sources: Predictions | Sequence[Predictions] | Mapping[str, Predictions],
    output: str | Path | None = None,
    *,
    data: DatasetLike | Sequence[DatasetLike] | None = None,
    split: str | None = None,
    background_class: str | None = None,
    nar: float | None = None,
    report: bool = True,
    overwrite: bool = False,
) -> Run:
    """The benchmark's scores, intervals, paired gaps and report, for finished runs and tables of predictions.

    A table needs `segment` and `predicted`, and `label` too unless `data` or another source gives it. All must have
    tested the same segments. `split` names the unit of the intervals in `data`: recording or day.
    """
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    named = dict(sources) if isinstance(sources, Mapping) else dict(zip(_names(listed), listed, strict=True))
    if not named:
        raise SagnacError("there is nothing to score; name a run or a table of predictions")
    path = output_path(output, "run")
    refuse_inputs(path, [source.path if isinstance(source, Run) else source for source in named.values()])
    refuse_existing(path, overwrite)
    submissions = [read_submission(name, source) for name, source in named.items()]
    records = [one.run.metadata for one in submissions if one.run is not None]
    if split is not None and (data is None or split not in ("recording", "day")):
        raise SagnacError(f"--split is {split}; it must be recording or day, and needs --data")
    nar = records[0].recipe["settings"].get("nar") if nar is None and records else nar
    settings = load_settings(BenchSettings, None, None, split=split, nar=nar)
    corpus = None if data is None else open_corpus(data, settings, trains=False)
    record = RunRecord.begin("score", settings, {"settings": settings.model_dump(mode="json")})
    predictions, facts = join_submissions(
        submissions, corpus, record, split, background_class, isinstance(sources, Mapping)
    )
    reporter = partial(_report, corpus) if report else None
    return run_experiment(partial(_plan, predictions, facts), record, settings, path, reporter, overwrite)


def _plan(predictions: pd.DataFrame, facts: pd.DataFrame, run: Experiment) -> None:
    for finding in (*run.record.audit.notes, *run.record.audit.warnings):
        log.warning("%s", finding)
    run.append({"predictions": predictions})
    run.score(facts)


def _report(corpus: Corpus | None, run: Run) -> list[str] | None:
    from sagnac.bench.report import benchmark, sweep  # Matplotlib is slow to load

    datasets = {} if corpus is None else corpus.datasets
    if len(run.metadata.factors) > 1:
        return sweep.write_report(run, datasets)
    benchmark.write_report(run, datasets)
    return None


def _names(sources: Sequence[Any]) -> list[str]:
    """A file's or a run's own name, with as much of its path as tells it from the others."""
    paths = [source.path if isinstance(source, Run) else source for source in sources]
    paths = [Path(path).expanduser().resolve() if isinstance(path, str | os.PathLike) else None for path in paths]
    places = [
        path and (path.parent if path.name == "predictions.csv" else path.with_name(path.name.removesuffix(".csv")))
        for path in paths
    ]
    names = [place.name if place else f"table {number + 1}" for number, place in enumerate(places)]
    names = [
        f"{place.parent.name}/{name}" if place and names.count(name) > 1 else name
        for place, name in zip(places, names, strict=True)
    ]
    return [f"{name} {number + 1}" if names.count(name) > 1 else name for number, name in enumerate(names)]
