"""Missed threats at a matched NAR, and against nuisance alarms over every threshold."""

import math

import numpy as np
import pandas as pd

from sagnac.bench.evaluation.run import Run
from sagnac.bench.report.columns import (
    factor_columns,
    level_names,
    percent,
    percent_series,
    seeds_note,
    varied,
)
from sagnac.bench.report.page import Page
from sagnac.figures.content import Drawing, Panel

_CURVES_A_PANEL = 10
_PANELS_A_FIGURE = 12
_MOST_FIGURES = 4
_OPEN_ROWS = 12


def add_alarms(page: Page, run: Run, rows: pd.DataFrame | None = None) -> None:
    """Of all results, or of these `rows`. Their columns `panel` and `curve`, if any, arrange and name the curves."""
    record, rows = run.metadata, run.results.copy() if rows is None else rows
    page.section("Alarms")
    if rows[["nar", "fnr"]].isna().any(axis=1).all():
        page.paragraph("NAR against FNR is not applicable: it needs both background and threats in the test data.")
        return
    rows = _arranged(rows, record.factors)
    if rows["fnr_matched"].isna().all():
        page.paragraph("Misses cannot be compared at one NAR: the predictions give no probabilities of the classes.")
    else:
        _add_matched(page, run, rows, record.recipe["settings"]["nar"])
    if record.factors == ["route"]:
        columns = [*factor_columns(["route"]), percent("nar"), percent("false_alarm_share", "False-alarm share (%)")]
        caption = (
            "Two measures of false alarms, with the likeliest class as the decision. The false-alarm share divides "
            "them by all alarms, and is what Cao et al. call NAR."
        )
        page.table("false_alarms", rows, columns, caption, folded=True)


def _arranged(rows: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    """A curve for each level of the last factor that varies, and a panel for each combination of the others."""
    if "curve" in rows:
        return rows
    *others, last = varied(rows, factors)
    if rows[last].nunique(dropna=False) == 1 and others:
        *others, last = last, *others
    return rows.assign(panel=level_names(rows, others), curve=level_names(rows, [last]))


def _add_matched(page: Page, run: Run, rows: pd.DataFrame, nar: float) -> None:
    record, target = run.metadata, f"{100 * nar:g}%"
    curves = rows[[*record.factors, "panel", "curve"]].merge(run.table("alarm_curves"), on=record.factors)
    coarse = (finest := float(curves["nar"][curves["nar"] > 0].min())) > nar
    page.paragraph(
        "A route can buy fewer misses with more false alarms, so misses compare fairly only at one NAR. Here an alarm "
        "is raised when the probability of any threat exceeds a threshold."
        + f" The test has too few background segments for a NAR of {target} to allow any false alarm."
        * coarse
    )
    matched, fixed = "Threshold set on the test background", "Threshold fixed on validation data"
    columns = factor_columns(varied(rows, record.factors))
    columns += [percent("fnr_matched", "FNR (%)", matched), percent("matched_nar", "NAR (%)", matched, spec=".2f")]
    caption = (
        f"Missed threats at a NAR of at most {target}. A threshold set on the test background compares the rows at "
        "one NAR, but could not be known in use. Its FNR's interval reaches 100% if the background is too small "
        "to show that NAR."
    )
    if rows["fnr_at_nar"].notna().any():
        columns += [percent("fnr_at_nar", "FNR (%)", fixed), percent("realised_nar", "NAR (%)", fixed, spec=".2f")]
        caption += " One fixed on validation data is what a user would get, with the NAR that it gave in the test."
    page.table("matched_nar", rows, columns, caption + seeds_note(record), folded=len(rows) > _OPEN_ROWS)
    _add_curves(page, run, curves, nar, min(finest, nar) / 2)


def _add_curves(page: Page, run: Run, curves: pd.DataFrame, nar: float, least: float) -> None:
    """The NAR is on a log axis from `least`, where the point without false alarms stands."""
    drawn, panels = curves.assign(nar=100 * curves["nar"].clip(lower=least)), []
    for title, own in drawn.groupby("panel", sort=False):
        series = percent_series(own, "nar", "fnr", by="curve")
        for part in np.array_split(np.arange(len(series)), math.ceil(len(series) / _CURVES_A_PANEL)):
            panels.append((title, [series[place] for place in part]))
    shown, order = panels[: _PANELS_A_FIGURE * _MOST_FIGURES], list(curves["curve"].unique())
    n_figures = math.ceil(len(shown) / _PANELS_A_FIGURE)
    folds = " The folds' models share each threshold." * (run.metadata.audit.folds > 1)
    rest = f" Of {len(panels)} panels, only the first {len(shown)} are drawn; alarm_curves.csv has all." * (
        len(shown) < len(panels)
    )
    caption = (
        f"The lowest FNR of any threshold within each NAR, on the test data. The grey line is at {100 * nar:g}%."
        f"{seeds_note(run.metadata)}{folds}{rest}"
    )
    for number, part in enumerate(np.array_split(np.arange(len(shown)), n_figures)):
        across = {1: 1, 2: 2, 4: 2}.get(len(part), 3)
        own = [
            Panel(
                series,
                title,
                "NAR allowed (%)" * (place >= len(part) - across),
                "FNR (%)" * (place % across == 0),
                (100 * least, 100),
                log_x=True,
                level=0,
                steps=True,
                mark=100 * nar,
            )
            for place, (title, series) in enumerate(shown[part[0] : part[-1] + 1])
        ]
        height_in = 3.4 if len(own) <= 2 else 2.2
        figure = Drawing("panels:panel_figure", own, columns=across, share_y=True, height_in=height_in, order=order)
        page.figure(f"alarms_{number + 1}" if number else "alarms", figure, caption)
