"""The report of a sweep, or of any run that has factors: one figure, one table, and the gaps."""

import numpy as np
import pandas as pd

from sagnac.bench.evaluation.run import Run, RunRecord
from sagnac.bench.report.alarms import add_alarms
from sagnac.bench.report.columns import (
    METRIC_NAMES,
    listed,
    metric_columns,
    percent,
    percent_series,
    percent_text,
    text,
)
from sagnac.bench.report.data import Datasets
from sagnac.bench.report.gaps import verdict
from sagnac.bench.report.method import add_method
from sagnac.bench.report.origin import origin
from sagnac.bench.report.page import Page
from sagnac.bench.report.study import close_page, gap_text, open_page
from sagnac.figures.content import Drawing, Panel

MOST_HEADLINES = 12
_GAP = {"difference": "gap", "low": "gap_low", "high": "gap_high"}


def write_report(run: Run, datasets: Datasets) -> list[str]:
    record = run.metadata
    varied = [factor for factor in record.factors if factor != "route"]
    results, gaps = _named(run.results, record), _named(run.differences, record)
    findings = _headlines(record, varied, results, gaps)
    title, has_trials = f"Scores against {listed(varied) or 'route'}", record.kind != "score"
    page = (
        open_page(run, title, origin(record), findings) if has_trials else Page(run.path, title, origin(record), record)
    )
    page.section("Scores")
    scores = {name: f"{METRIC_NAMES[name]} (%)" for name in ("accuracy", "macro_f1") if results[name].notna().any()}
    names = [text(factor, factor) for factor in record.factors]
    columns = [*names, *metric_columns()]
    if results["fnr_matched"].notna().any():
        scores["fnr_matched"] = f"FNR at {100 * record.recipe['settings']['nar']:g}% NAR (%)"
        columns.append(percent("fnr_matched", scores["fnr_matched"]))
    caption = f"Scores of {listed(results['route'].unique())} at each level."
    page.figure("sweep", _figure(results, varied or ["route"], scores), caption)
    page.table("results", results, columns, caption)
    if len(gaps):
        page.section("Gaps")
        if not gaps["paired"].all():
            page.warning(
                "Some levels could not be tested on the same events. Their gaps are marked unpaired: they include the "
                "luck of two test sets, and their intervals are wider."
            )
        table = gaps.assign(verdict=gaps.apply(verdict, axis=1), metric=gaps["metric"].map(METRIC_NAMES))
        gap = percent("gap", "This row minus that (points)", spec="+.1f")
        columns = [*names, text("against", "Against"), gap, text("verdict", "That gap is"), text("paired", "Paired")]
        caption = "Gaps in accuracy between rows that differ in one factor."
        page.table("gaps", table[gaps["metric"] == "accuracy"].rename(columns=_GAP), columns, caption)
    if has_trials:
        close_page(page, run, {}, datasets)
    else:
        add_alarms(page, run)
        add_method(page, record)
        page.write()
    return findings


def _named(table: pd.DataFrame, record: RunRecord) -> pd.DataFrame:
    """With each level as it would be typed, and for a gap `against`: the level that is subtracted."""
    table = table.assign(**{factor: table[factor].map(_as_typed) for factor in record.factors})
    if "versus" not in table:
        return table
    versus = [
        level if factor in record.text_columns or level in ("True", "False") else float(level or "nan")
        for factor, level in zip(table["factor"], table["versus"], strict=True)
    ]
    against = [f"{factor}={_as_typed(level)}" for factor, level in zip(table["factor"], versus, strict=True)]
    return table.assign(against=against)


def _as_typed(level: object) -> str:
    if pd.api.types.is_bool(level) or level in ("True", "False"):
        return str(level).lower()
    return ("none" if np.isnan(level) else f"{level:.10g}") if isinstance(level, float) else str(level)


def _headlines(record: RunRecord, varied: list[str], results: pd.DataFrame, gaps: pd.DataFrame) -> list[str]:
    """For each factor, its first level against its last, at each level of the others."""
    sentences, gaps = [], gaps[gaps["metric"] == "accuracy"]
    for factor in varied:
        first, last = results[factor].iloc[[0, -1]]
        for row in gaps[(gaps[factor] == first) & (gaps["against"] == f"{factor}={last}")].to_dict("records"):
            held = "".join(f", {other}={row[other]}" for other in varied if other != factor)
            turned = row | {"difference": -row["difference"], "low": -row["high"], "high": -row["low"]}
            change = gap_text({name: turned[key] for key, name in _GAP.items()})
            pairing = "" if row["paired"] else " (unpaired)"
            sentences.append(
                f"{origin(record)}, {row['route']}{held}: from {factor}={first} to {last}, accuracy changes by "
                f"{change}{pairing}, which is {verdict(turned)}."
            )
    if 0 < len(sentences) <= MOST_HEADLINES:
        return sentences
    ends = {"highest": results["accuracy"].idxmax(), "lowest": results["accuracy"].idxmin()}
    return [
        f"{origin(record)}: the {word} accuracy is {percent_text(results.loc[row], 'accuracy')}, with "
        f"{', '.join(f'{factor}={results.at[row, factor]}' for factor in record.factors)}."
        for word, row in ends.items()
    ]


def _figure(results: pd.DataFrame, varied: list[str], scores: dict[str, str]) -> Drawing:
    """The first factor runs along each panel, and the others tell its lines apart. Many lines get a row a route."""
    along, *others = varied
    lines = pd.Series([", ".join(f"{key}={row[key]}" for key in others) for row in results.to_dict("records")])
    if apart := bool(others) and results["route"].nunique() > 1:
        rows = list(results.assign(line=lines).groupby("route", sort=False))
    else:
        rows = [("", results.assign(line=(results["route"] + ", " + lines).str.removesuffix(", ")))]
    limits = {
        score: (100 * results[f"{score}_low"].min() - 2, 100 * results[f"{score}_high"].max() + 2) for score in scores
    }
    panels = [
        Panel(percent_series(own, along, score, by="line"), route * apart, along, label, y_limits=limits[score])
        for route, own in rows
        for score, label in scores.items()
    ]
    return Drawing("panels:panel_figure", panels, lines=False, columns=len(scores))
