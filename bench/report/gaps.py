"""Which differences between routes the test data supports."""

import pandas as pd

from sagnac.bench.evaluation import statistics
from sagnac.bench.evaluation.run import RunRecord
from sagnac.bench.report.columns import (
    METRIC_NAMES,
    NEED_BACKGROUND,
    Cell,
    Column,
    Row,
    counted,
    listed,
    percent,
    percent_text,
    text,
)
from sagnac.bench.report.page import Page

_TIE = 1e-12
_OPPOSITE = {"nar": "fnr", "fnr": "nar"}  # a route that never raises an alarm has a perfect NAR
_GAP = percent("difference", "Route minus versus (points)", spec="+.1f")
_REAL = "A gap is real if its interval excludes zero and p < 0.05 after Holm's correction."
_BOUNDS = {"low": "difference_low", "high": "difference_high"}


def add_gaps(page: Page, record: RunRecord, results: pd.DataFrame, differences: pd.DataFrame) -> None:
    if len(results) < 2:
        return
    page.section("Which gaps are real")
    audit = record.audit
    if audit.test_groups < 2:
        page.paragraph(f"None can be judged: the test data is a single {audit.unit}.")
        return
    page.facts(
        {
            name: leader_sentence(results, differences, metric)
            for metric, name in METRIC_NAMES.items()
            if results[metric].notna().all()
        }
    )
    columns = [
        text("route", "Route"),
        percent("accuracy"),
        percent("gap", "From the first (points)", spec="+.1f"),
        text("verdict", "That gap is"),
        text("beats", "Has a real lead over"),
    ]
    page.table("ranking", ranking(results, differences), columns, "Routes in order of test accuracy. " + _REAL)
    by_luck = len(record.seeds) == 1 and any(route.seeded for route in record.routes.values())
    luck = " With one seed, even a real gap may be the luck of training." * by_luck
    page.paragraph(
        f"Each pair is compared on the same {counted(audit.test_groups, audit.unit)} tested. Holm's correction is for "
        f"{counted(len(results) * (len(results) - 1) // 2, 'pair')}; the intervals themselves are not corrected. "
        f"An unproven gap may exist, but this test data does not show it.{luck}"
    )
    _add_pairs(page, record, differences)


def route_gaps(differences: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One metric's differences, indexed by (route, versus) in either order."""
    return statistics.both_ways(differences[differences["metric"] == metric]).set_index(["route", "versus"])


def verdict(gap: Row) -> str:
    if gap["real"]:
        return "a real gain" if gap["difference"] > 0 else "a real loss"
    return "unproven after correction" if gap["low"] * gap["high"] > 0 else "unproven"


def leader_sentence(results: pd.DataFrame, differences: pd.DataFrame, metric: str) -> str:
    """Which route scores best, and over which others its lead is real."""
    ordered = results.sort_values(metric, ascending=metric in NEED_BACKGROUND, kind="stable")
    best, gaps = ordered.iloc[0], route_gaps(differences, metric)
    leaders = ordered["route"][(ordered[metric] - best[metric]).abs() < _TIE].tolist()
    others = ordered["route"].tolist()[len(leaders) :]
    if not others:
        return f"Every route scores {best[metric]:.1%}."
    real = [name for name in others if all(gaps.loc[(leader, name), "real"] for leader in leaders)]
    unproven = [name for name in others if name not in real]
    if len(leaders) > 1:
        opening, lead = f"{listed(leaders)} tie for best, at {best[metric]:.1%}.", "Their lead"
    else:
        opening, lead = f"{leaders[0]} scores best, at {percent_text(best, metric)}.", "Its lead"
    if metric in _OPPOSITE and pd.notna(best[other := _OPPOSITE[metric]]):
        costs = dict.fromkeys(f"{cost:.1%}" for cost in ordered[other][: len(leaders)].agg(["min", "max"]))
        opening = f"{opening[:-1]}, with {' to '.join(costs)} {METRIC_NAMES[other]}."
    if not real or not unproven:
        return f"{opening} {lead} is {'real' if real else 'unproven'} over {_all_of(others)}."
    if len(real) < len(unproven):
        return f"{opening} {lead} is real over {listed(real)}, and unproven over {_all_of(unproven)}."
    return f"{opening} {lead} is unproven over {listed(unproven)}, and real over {_all_of(real)}."


def _all_of(names: list[str]) -> str:
    return listed(names) if len(names) < 3 else f"the other {len(names)} routes"


def ranking(results: pd.DataFrame, differences: pd.DataFrame) -> pd.DataFrame:
    """Routes by accuracy, each with its gap to the first and the routes that it really beats."""
    ordered = results.sort_values("accuracy", ascending=False, kind="stable", ignore_index=True)
    names, gaps = ordered["route"].tolist(), route_gaps(differences, "accuracy")
    behind = gaps.reindex([(name, names[0]) for name in names]).reset_index(drop=True)
    beats = [
        _beaten(names[place + 1 :], [gaps.loc[(name, other), "real"] for other in names[place + 1 :]])
        for place, name in enumerate(names)
    ]
    gap = {"gap": behind["difference"], "gap_low": behind["low"], "gap_high": behind["high"]}
    return ordered.assign(**gap, verdict=behind[1:].apply(verdict, axis=1), beats=beats)


def _beaten(below: list[str], real: list[bool]) -> str:
    tail = max((place + 1 for place, beaten in enumerate(real) if not beaten), default=0)
    if len(below) - tail < 3:
        return listed(name for name, beaten in zip(below, real, strict=True) if beaten) or "none"
    if tail == 0:
        return "every route below"
    return listed([*(below[i] for i in range(tail) if real[i]), f"every route from {below[tail]} down"])


def fusion_sentences(record: RunRecord, differences: pd.DataFrame) -> list[str]:
    """The fusion network's accuracy against each network that has one branch."""
    hybrid, gaps = record.inputs.has_both, route_gaps(differences, "accuracy")
    rivals = {
        "cnn-a": "the φ-OTDR alone" if hybrid else "branch A alone",
        "cnn-b": "the Sagnac channel alone" if hybrid else "branch B alone",
        "cnn": "the same channels in one branch",
    }
    sentences = []
    for rival, sees in rivals.items():
        if ("fusion-cnn", rival) in gaps.index:
            gap = gaps.loc["fusion-cnn", rival]
            points = _GAP.cell(gap.rename(_BOUNDS))
            sentences.append(f"fusion-cnn minus {rival} ({sees}) is {points} points of accuracy: {verdict(gap)}.")
    return sentences


def _p_value(row: Row) -> Cell:
    return Cell("<0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}")


def _add_pairs(page: Page, record: RunRecord, differences: pd.DataFrame) -> None:
    table = differences.rename(columns=_BOUNDS)
    columns = [
        text("metric", "Score"),
        text("route", "Route"),
        text("versus", "Versus"),
        _GAP,
        Column("p_value", "Corrected p", _p_value),
        text("real", "Real"),
    ]
    table = table.assign(metric=table["metric"].map(METRIC_NAMES))
    page.table("pairs", table, columns, "Every paired difference between routes. " + _REAL, folded=True)
