"""Missed threats against nuisance alarms, over the alarm threshold."""

import numpy as np
import pandas as pd

from sagnac.bench.detector.model import alarm_scores, alarm_threshold
from sagnac.bench.evaluation.run import RunRecord
from sagnac.bench.report.columns import percent, percent_series, seeds_note, text
from sagnac.bench.report.origin import origin
from sagnac.bench.report.page import Page
from sagnac.figures.panels import Panel, panel_figure

_FINE_STEPS = 100
_ZOOM = 0.2


def add_alarms(page: Page, record: RunRecord, results: pd.DataFrame, predictions: pd.DataFrame) -> None:
    page.section("Alarms")
    if results[["nar", "fnr"]].isna().any(axis=None):
        page.paragraph("NAR against FNR is not applicable: it needs both background and threats in the test data.")
        return
    page.paragraph(
        "Everywhere else a route names its likeliest class. Here it raises an alarm when its probability of any threat "
        "exceeds a threshold, which is swept over the test data to show the trade-off. In use, “sagnac predict --nar” "
        "fixes a threshold on validation data instead."
    )
    curves = alarm_curves(predictions, record.classes, str(record.background_class))
    page.save_csv("alarm_curves", curves)
    drawn = curves.assign(nar=100 * curves["nar"])
    panels = [
        Panel(percent_series(rows, "nar", "fnr"), title, "NAR allowed (%)", "FNR (%)", steps=True)
        for title, rows in (("Every threshold", drawn), ("Few nuisance alarms", drawn[curves["nar"] <= _ZOOM]))
        if rows["nar"].nunique() > 1
    ]
    folds = " The folds' models share each threshold." * (record.audit.folds > 1)
    caption = f"{origin(record)}: the lowest FNR within each NAR.{seeds_note(record)}{folds}"
    page.figure("alarms", panel_figure(panels, height_in=3.2), caption)
    _add_shares(page, record, results[["route", "nar", "false_alarm_share"]])


def _add_shares(page: Page, record: RunRecord, results: pd.DataFrame) -> None:
    columns = [text("route", "Route"), percent("nar"), percent("false_alarm_share", "False-alarm share (%)")]
    caption = (
        f"{origin(record)}: two measures of false alarms, with the likeliest class as the decision. NAR divides them "
        "by the background segments. The false-alarm share (false_alarm_share) divides them by all alarms, and is "
        "what Cao et al. call NAR."
    )
    page.table("false_alarms", results, columns, caption)


def alarm_curves(predictions: pd.DataFrame, classes: list[str], background: str) -> pd.DataFrame:
    """`route`, `nar` and `fnr`: the lowest FNR of any threshold whose NAR is at most `nar`, averaged over seeds."""
    score = alarm_scores(predictions[[f"p_{name}" for name in classes]].to_numpy(), classes.index(background))
    scored = predictions[["route", "seed"]].assign(score=score, quiet=predictions["label"] == background)
    curves = []
    for (route, _), rows in scored.groupby(["route", "seed"], sort=False):
        quiet, threats = (rows["score"][rows["quiet"] == side].to_numpy() for side in (True, False))
        nar = _rates(len(quiet))
        thresholds = [alarm_threshold(quiet, rate) for rate in nar]
        fnr = np.searchsorted(np.sort(threats), thresholds, side="right") / len(threats)
        curves.append(pd.DataFrame({"route": route, "nar": nar, "fnr": fnr}))
    return pd.concat(curves).groupby(["route", "nar"], sort=False, as_index=False).mean()


def _rates(n_quiet: int) -> np.ndarray:
    """Each possible NAR while alarms are few, then about every percent."""
    alarms = np.union1d(np.arange(min(n_quiet, _FINE_STEPS)), np.linspace(0, n_quiet, _FINE_STEPS + 1).round())
    return alarms / n_quiet
