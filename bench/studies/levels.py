"""The levels of a sweep as trials. Levels with the same segments share one split, so that their gaps are paired."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from sagnac.bench.evaluation.corpus import Corpus, open_corpus
from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.evaluation.splits import Draw, Split, make_split
from sagnac.bench.evaluation.trials import TestSet
from sagnac.bench.routes.registry import RouteSpec
from sagnac.bench.studies.bridge import write_bridged
from sagnac.bench.studies.draws import revalidating
from sagnac.bench.studies.simulation import Simulation
from sagnac.data.schema import name_of

_OF_CORPUS = {"inputs", "branch_a", "branch_b", "test_on", "preprocess", "features", "alignment"}


def every_row(run: Experiment, corpus: Corpus, split: Split) -> list[Draw]:
    return [revalidating(corpus.table["label"], split.group, fold) for fold in split.folds]


@dataclass(frozen=True, eq=False)
class Level:
    """One way to train and test."""

    names: Mapping[str, Any]
    """The level of each factor, as the tables show it."""
    data: Simulation | xr.Dataset
    settings: BenchSettings
    bridge_noise_rad: float | None = None
    """If set, gauges are bridged across the points that have more phase noise."""
    draws: Callable[[Experiment, Corpus, Split], list[Draw] | None] = every_row
    """The training rows of each fold; None leaves the level out."""
    tested_on: "Level | None" = None
    """Another level with the same segments, whose data is tested instead."""
    further_routes: Sequence[RouteSpec] = ()
    """Those that run at this level alone."""

    def dataset(self, run: Experiment) -> xr.Dataset:
        dataset = self.data.dataset(run) if isinstance(self.data, Simulation) else self.data
        if self.bridge_noise_rad is None:
            return dataset
        name = f"{name_of(dataset).removesuffix('.zarr')}-bridged-{self.bridge_noise_rad:g}"
        return run.dataset(name, partial(write_bridged, dataset, self.bridge_noise_rad))


def add_levels(levels: Sequence[Level], routes: Sequence[RouteSpec], audit: str | None, run: Experiment) -> None:
    """Plan every route at every level. `audit` names the split in the report, if it is to be audited."""
    opened: dict[tuple[Any, ...], Corpus] = {}

    def corpus_of(level: Level) -> Corpus:
        data = level.data.name if isinstance(level.data, Simulation) else id(level.data)
        key = data, level.bridge_noise_rad, level.settings.model_dump_json(include=_OF_CORPUS)
        if key not in opened:
            opened[key] = open_corpus(level.dataset(run), level.settings, level.settings.test_on)
        return opened[key]

    corpora, splits = [corpus_of(level) for level in levels], dict[tuple[Any, ...], Split]()
    for level, corpus in zip(levels, corpora, strict=True):
        settings = level.settings
        key = _segments(corpus), settings.split, settings.split_seed, settings.folds
        if key not in splits:
            usable = pd.concat(
                [other.table["usable"] for other in opened.values() if _segments(other) == key[0]], axis=1
            )
            splits[key] = make_split(corpus.table.assign(usable=usable.all(axis=1)), *key[1:], corpus.background_class)
            if audit is not None:
                run.audit(corpus, splits[key], audit if len(splits) == 1 else f"{audit} ({len(splits)})")
        split, tested = splits[key], corpus_of(level.tested_on or level)
        for fold, draw in zip(split.folds, level.draws(run, corpus, split) or (), strict=False):
            test_set = TestSet(tested, fold.test, split.group, level.names)
            run.add([*routes, *level.further_routes], corpus, draw, [test_set], settings)


def _segments(corpus: Corpus) -> bytes:
    """Equal for corpora that hold the same events in the same order."""
    return pd.util.hash_pandas_object(corpus.table[["recording", "label", "test_only"]]).to_numpy().tobytes()
