"""The search: screen a few groupings, rank all, retrain the best, choose one and test it."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sagnac.bench.corpus import open_corpus
from sagnac.bench.grouping.halvings import count_groupings, draw_groupings, named_groupings
from sagnac.bench.grouping.report import write_report
from sagnac.bench.grouping.scores import BRANCHES, best_first
from sagnac.bench.grouping.settings import ROUTE, GroupingSettings, Method, StageSettings
from sagnac.bench.grouping.spread import by_seed, rank_agreement, spread, verdict
from sagnac.bench.grouping.stages import VIEWS, Stages
from sagnac.bench.metrics import METRICS
from sagnac.bench.record import describe_entry, describe_run, recipe_of, write_settings
from sagnac.bench.results import write_tables
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.bench.run import Run, building_run, open_run, write_record
from sagnac.bench.settings import load_settings
from sagnac.bench.splits import Split, SplitKind, make_split
from sagnac.data.schema import DatasetLike
from sagnac.errors import SagnacError
from sagnac.jobs import output_path, refuse_existing
from sagnac.settings import merge
from sagnac.tables import write_csv

log = logging.getLogger("sagnac")

_ROUTES = {ROUTE: describe_entry(ROUTE, BUILT_IN[ROUTE])}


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
    parts = make_split(corpus.table, chosen.split, chosen.split_seed, None, corpus.background_class)
    groupings = draw_groupings(n_channels, _how_many(chosen.grouping, n_channels), chosen.grouping.sample_seed)
    recipe = recipe_of(corpus, chosen)
    with building_run(path, recipe, overwrite) as draft:
        record = describe_run(corpus, parts, chosen) | {"kind": "grouping", "recipe": recipe, "routes": _ROUTES}
        corpus.prepare(VIEWS)
        found = _search(Stages(corpus, parts.folds[0], chosen, groupings, draft.done), parts, draft.path)
        write_settings(draft.path, chosen, _ROUTES)
        write_record(draft.path, record | found | {"text_columns": ["name"]})
        if report:
            write_report(Run(draft.path), corpus.datasets)
    return open_run(path)


def _how_many(stage: StageSettings, n_channels: int) -> int:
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


def _search(stages: Stages, split: Split, folder: Path) -> dict[str, Any]:
    """Run the stages and write their tables. The result belongs in `run.json`."""
    settings, n_channels = stages.settings, stages.corpus.acquisition.n_channels
    screening = stages.screen()
    ranked, ranking_s = _ranked(stages, screening)
    finalists, fits = stages.retrain(ranked.index[: settings.grouping.finalists].tolist())
    chosen = int(best_first(finalists).index[0])
    write_tables(folder, stages.corpus, split, settings.seeds, _ROUTES, stages.test(chosen, fits, folder / "models"))
    named = named_groupings(n_channels)
    names = [named.get(grouping, "") for grouping in stages.groupings]
    ranked = ranked.assign(name=[names[number] for number in ranked.index], chosen=ranked.index == chosen)
    write_csv(ranked[[*BRANCHES, "score", *METRICS, "name", "chosen"]], folder / "groupings.csv")
    for name, trials in (("screening", screening), ("finalists", finalists)):
        write_csv(trials.set_index([*BRANCHES, "seed"]).drop(columns="grouping").reset_index(), folder / f"{name}.csv")
    summary = {
        "method": settings.grouping.method,
        "possible": count_groupings(n_channels),
        "ranked": len(ranked),
        "screening_epochs": settings.light_training.epochs,
        "screening_s": screening["seconds"].sum() / settings.grouping.screening_seeds,
        "ranking_s": ranking_s,
    }
    return stages.groupings[chosen]._asdict() | {
        "search": summary | _comparisons(ranked, screening, finalists, settings)
    }


def _ranked(stages: Stages, screening: pd.DataFrame) -> tuple[pd.DataFrame, float | None]:
    """The groupings with their `score`, best first, and the seconds that the ranking network took."""
    if stages.settings.grouping.method == "paper":
        return best_first(screening).assign(score=lambda table: table["accuracy"]), None
    scores, seconds = stages.rank()
    return best_first(scores, ["likelihood"]).assign(score=lambda table: table["likelihood"]), seconds


def _comparisons(
    ranked: pd.DataFrame, screening: pd.DataFrame, finalists: pd.DataFrame, settings: GroupingSettings
) -> dict[str, Any]:
    accuracy = by_seed(screening)
    scores = ranked["score"].sort_index().to_numpy()[: len(accuracy)]
    noise = spread(accuracy)
    return {
        "screening": noise,
        "finalists": spread(by_seed(finalists)),
        "verdict": verdict(noise),
        "rank_agreement": rank_agreement(scores, accuracy.mean(axis=1)) if settings.grouping.method == "all" else None,
        "seed_agreement": rank_agreement(accuracy[:, 0], accuracy[:, 1]) if noise["seeds"] > 1 else None,
    }
