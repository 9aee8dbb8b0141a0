"""The report of a grouping search."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.bench.evaluation.run import Run, RunRecord
from sagnac.bench.evaluation.scores import best_first
from sagnac.bench.report import paper
from sagnac.bench.report.alarms import add_alarms
from sagnac.bench.report.columns import (
    BRANCH_COLUMNS,
    counted,
    metric_columns,
    number,
    percent,
    percent_text,
    seeds_note,
    text,
)
from sagnac.bench.report.conditions import add_days_and_recordings
from sagnac.bench.report.data import add_data, add_mistakes
from sagnac.bench.report.method import add_audit, add_method, how_split, tested
from sagnac.bench.report.names import BRANCHES
from sagnac.bench.report.origin import origin
from sagnac.bench.report.page import Page
from sagnac.figures.content import Drawing

BEST = 20
_RANKER = "the ranking network, which stands in for fusion-cnn"
_SEED_SPREAD = percent("seed_sd", "SD over seeds (points)")


def write_report(run: Run, datasets: Mapping[str, xr.Dataset]) -> None:
    record, ranked = run.metadata, run.groupings
    ranked["rank"] = ranked.index + 1
    page = Page(run.path, "Grouping search", origin(record))
    add_audit(page, record.audit, how=how_split(record))
    _add_choice(page, run, ranked)
    _add_noise(page, run)
    if record.search["method"] == "all":
        _add_ranking(page, record.search, ranked)
    _add_screening(page, run, ranked)
    add_alarms(page, run)
    add_days_and_recordings(page, run, predictions := run.predictions, datasets)
    add_mistakes(page, run, predictions, datasets)
    add_data(page, run, datasets)
    add_method(page, record, _facts(record))
    page.write()


def _over_seeds(trials: pd.DataFrame, ranked: pd.DataFrame) -> pd.DataFrame:
    """Each grouping's mean scores, best first, with its name and its place in the ranking."""
    spread = trials.groupby(BRANCHES, sort=False)["accuracy"].std().reset_index(drop=True)
    means = best_first(trials, BRANCHES).assign(seed_sd=spread)
    return means.merge(ranked[[*BRANCHES, "name", "rank", "score", "chosen"]])


def _add_choice(page: Page, run: Run, ranked: pd.DataFrame) -> None:
    chosen, result = ranked[ranked["chosen"]].iloc[0], run.results
    page.section("The chosen grouping")
    page.paragraph(
        f"It was chosen on validation data, and no other grouping was tested. With it, fusion-cnn has a test accuracy "
        f"of {percent_text(result.iloc[0], 'accuracy')}.",
        lead=f"Channels {chosen['branch_a']} in branch A and {chosen['branch_b']} in branch B.",
    )
    shown = result.assign(**chosen[BRANCHES])
    caption = f"The chosen grouping of channels into two branches, on {tested(run.metadata.audit)}."
    page.table("test", shown, [*BRANCH_COLUMNS, *metric_columns()], caption + seeds_note(run.metadata))
    if result["accuracy_low"][0] <= run.metadata.audit.majority_accuracy:
        page.warning("This is not clearly better than always naming the commonest class, so the choice means little.")
    if result["still_improving"].any():
        page.warning("The network was still improving when it was stopped; raise training.epochs.")
    columns = [number("rank", "Rank"), *BRANCH_COLUMNS, *metric_columns(), _SEED_SPREAD, text("chosen", "Chosen")]
    caption = (
        "The best groupings of channels into two branches, retrained in full, on validation data."
        f"{seeds_note(run.metadata)} These scores made the choice, so they flatter it."
    )
    page.table("finalists", _over_seeds(run.table("finalists"), ranked), columns, caption)


def _add_noise(page: Page, run: Run) -> None:
    search = run.metadata.search
    page.section("Does the grouping matter?")
    page.paragraph(search["verdict"])
    stages = pd.DataFrame([search[stage] | {"stage": stage.capitalize()} for stage in ("screening", "finalists")])
    group = "SD of validation accuracy (points)"
    columns = [
        text("stage", "Stage"),
        number("groupings", "Groupings"),
        number("seeds", "Seeds"),
        percent("between_groupings", "Between groupings", group),
        percent("between_seeds", "Between seeds", group),
        number("p_value", "p", ".2g"),
    ]
    caption = (
        "How much accuracy varies with the grouping of channels into branches, and with the seed. "
        "If the grouping made no difference, the two spreads would be about equal. p is the chance of means this far "
        "apart when each seed's scores are dealt to the groupings at random. A few groupings or seeds can hide a real "
        f"effect, and all rest on the same {counted(run.metadata.audit.segments['validation'], 'validation segment')}."
    )
    page.table("spread", stages, columns, caption)


def _add_ranking(page: Page, search: Mapping[str, Any], ranked: pd.DataFrame) -> None:
    page.section("Ranking")
    possible = f"{search['possible']:,}" if search["possible"] < 1e15 else f"over 10^{len(str(search['possible'])) - 1}"
    scope = (
        f"Every way to halve the channels was ranked: {possible} in all."
        if search["ranked"] == search["possible"]
        else f"A sample of {search['ranked']:,} was ranked, of {possible} ways to halve the channels: the screened "
        "candidates, and others drawn at random. A better grouping may lie outside it."
    )
    page.paragraph(
        f"{scope} One small network was trained with a random grouping for each segment, and then scored under each "
        f"grouping on validation data. That took {search['ranking_s']:,.0f} s, and screening "
        f"{counted(search['screening']['groupings'], 'candidate')} once took {search['screening_s']:,.0f} s. The score "
        "is the geometric mean of a softened probability of the true class, which still rises where accuracy cannot. "
        "This network can find relations that fusion-cnn fails to learn, so a high rank is no promise."
    )
    best = ranked.head(BEST)
    channels = np.arange(len(f"{best['branch_a'][0]} {best['branch_b'][0]}".split()))
    in_a = np.array([np.isin(channels, np.array(branch.split(), int)) for branch in best["branch_a"]])
    caption = (
        "Left: every score, from one seed, so that small gaps may be luck. Right: the best groupings. Channels that "
        "belong together change colour together."
    )
    figure = Drawing("groupings:ranking_figure", ranked["score"].to_numpy(), in_a)
    page.figure("ranking", figure, caption, routes=[_RANKER])
    columns = [number("rank", "Rank"), *BRANCH_COLUMNS, number("score", "Score", ".4f"), *metric_columns()]
    caption = "The best groupings of channels into two branches, by their scores on validation data."
    page.table("ranking", best, columns, caption, folded=True, routes=[_RANKER])


def _add_screening(page: Page, run: Run, ranked: pd.DataFrame) -> None:
    search, trials = run.metadata.search, run.table("screening")
    means = _over_seeds(trials, ranked).assign(place=lambda table: table.index + 1)
    page.section("Screening")
    page.paragraph(
        f"fusion-cnn was trained for {counted(search['screening_epochs'], 'epoch')} on each of "
        f"{counted(len(means), 'candidate')}, with {counted(search['screening']['seeds'], 'seed')}. "
        f"{_agreement(search)}"
    )
    places = pd.MultiIndex.from_frame(means[BRANCHES])
    accuracy = trials.pivot(index=BRANCHES, columns="seed", values="accuracy").loc[places]
    both = search["method"] == "all"
    scores = means["score"].to_numpy() if both else None
    figure = Drawing("groupings:screening_figure", 100 * accuracy.to_numpy(), scores)
    caption = "A marker for each seed, and a line joining those of one candidate."
    page.figure("screening", figure, caption)
    columns = [number("place", "Place"), *BRANCH_COLUMNS, text("name", "Name"), *metric_columns(), _SEED_SPREAD]
    caption = "Groupings of channels into two branches, by mean validation accuracy after a short training."
    page.table("screening", means, [*columns, *[number("rank", "Rank among all")] * both], caption)
    if paper.applies(run.metadata.classes):
        _add_published(page, means)


def _agreement(search: Mapping[str, Any]) -> str:
    pairs = {"rank_agreement": "with the ranking network's", "seed_agreement": "between the first two seeds"}
    found = [f"{search[key]:.2f} {what}".replace("-", "−") for key, what in pairs.items() if search[key] is not None]
    return f"The rank agreement (Spearman's) of this order is {', and '.join(found)}." if found else ""


def _add_published(page: Page, means: pd.DataFrame) -> None:
    mirrored = means.rename(columns=dict(zip(BRANCHES, BRANCHES[::-1], strict=True)))
    beside = paper.table_4().merge(pd.concat([means, mirrored]))
    if len(beside):
        ours = "Screened here"
        columns = [*BRANCH_COLUMNS, number("place", "Place", group=ours), *metric_columns(ours)]
        columns += [number("paper_rank", "Rank", group=paper.MARK), *paper.paper_columns()]
        caption = f"The groupings of Table 4 of {paper.CITED}, here on validation data after a short training."
        page.table("paper_table_4", beside, columns, f"{caption} {paper.CAUTION}")


def _facts(record: RunRecord) -> dict[str, str]:
    stage = record.recipe["settings"]["grouping"]
    return {
        "Groupings": (
            "A halving and its mirror image count once: branch A has the odd channel, or else channel 0. Candidates "
            "are the contiguous and interleaved halvings, the paper's five if there are 12 channels, and others drawn "
            f"with seed {stage['sample_seed']}."
        ),
        "Choices": (
            f"Split seed {record.split_seed}. The finalist with the best mean validation accuracy is chosen, and "
            "the probability given to the true class breaks ties. Test data has no part in that."
        ),
        "To repeat it": "Run sagnac grouping on the same data with --config settings.toml, from this folder.",
    }
