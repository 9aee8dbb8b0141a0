"""The transfer study's findings, figures and report."""

import numpy as np
import pandas as pd

from sagnac.bench.evaluation.run import Run
from sagnac.bench.evaluation.scores import select
from sagnac.bench.report.columns import Row, metric_columns, number, percent, percent_series, percent_text, text
from sagnac.bench.report.data import Datasets
from sagnac.bench.report.names import BOTH, OTHER_DAYS, SAME_DAYS, TARGET
from sagnac.bench.report.origin import KINDS
from sagnac.bench.report.page import Page
from sagnac.bench.report.study import close_page, gap_text, open_page, with_gap
from sagnac.figures.panels import Panel, panel_figure

_ROUTE, _TRAINING = text("route", "Route"), text("training", "Trained on")
_SAVED = number("saved", "Recordings saved, of each class", ".1f")


def headlines(run: Run) -> list[str]:
    results, sentences = _named(run), []
    days = with_gap(run, select(results, experiment="days", training=OTHER_DAYS), SAME_DAYS, "macro_f1")
    for row in days.to_dict("records"):
        sentences.append(f"{_subject(row)}: leaving a day out changes macro-F1 by {gap_text(row)}.")
    unaided = select(results, experiment="curve", recordings=0).merge(
        select(run.table("savings"), recordings=0), "left", "route"
    )
    for row in unaided.to_dict("records"):
        worth = "" if pd.isna(row["saved"]) else f", which is worth {_worth(row)} labelled recordings of each class"
        sentences.append(
            f"{_subject(row)}: simulation alone gives a macro-F1 of {percent_text(row, 'macro_f1')}{worth}."
        )
    quiet = select(results, experiment="background")
    for row in quiet[quiet["fnr"].isna()].sort_values("route", kind="stable").to_dict("records"):
        sentences.append(f"{_subject(row)}: trained on {row['training']}, the NAR is {percent_text(row, 'nar')}.")
    return sentences


def _subject(row: Row) -> str:
    return f"{row['route']} on {row['data']}"


def _worth(row: Row) -> str:
    beyond = f" (or more: the curve ends at {row['most']:g})" * (row["saved_high"] >= row["most"])
    return f"{_SAVED.cell(row)}{beyond}"


def write_report(run: Run, datasets: Datasets | None = None) -> list[str]:
    results, findings, settings = _named(run), headlines(run), run.metadata.recipe["settings"]
    page = open_page(run, "Transfer study", f"Tested on {', '.join(results['data'].unique())}", findings)
    for experiment, add in (("days", _add_days), ("curve", _add_curve), ("background", _add_background)):
        if len(rows := select(results, experiment=experiment)):
            add(page, run, rows)
    facts = {
        "Labelling curve": (
            f"About {settings['test_share']:.0%} of the target is kept for testing, by {settings['split']}. The "
            "recordings that are added count as labelled whether they train or validate, and weigh as much as "
            "simulated ones."
        ),
        "Recordings saved": (
            "How many more recordings of each class the target alone needs for the same macro-F1, on straight lines "
            "between its steps, and from chance with none. It cannot show more than its last step."
        ),
    }
    steps = results["recordings"].map(", {:g} labelled".format).where(results["experiment"] == "curve", "")
    panels = (
        results["route"] + " on " + results["data"] + steps + np.where(results["experiment"] == "days", ", by day", "")
    )
    close_page(page, run, facts, datasets, results.assign(panel=panels, curve=results["training"]))
    return findings


def _named(run: Run) -> pd.DataFrame:
    """The results with `data`: the test data's name, marked as simulated or real."""
    kinds = {found.name: "simulated" if found.simulated else "real" for found in run.metadata.datasets}
    results = run.results
    return results.assign(data=[f"{name} ({kinds[name]})" for name in results["tested_on"]])


def _is_simulated(run: Run, rows: pd.DataFrame) -> bool:
    """Of the data that these rows were tested on."""
    return next(found.simulated for found in run.metadata.datasets if found.name == rows["tested_on"].iloc[0])


def _add_days(page: Page, run: Run, rows: pd.DataFrame) -> None:
    page.section("Days left out")
    rows = with_gap(run, rows.sort_values("route", kind="stable"), SAME_DAYS, "macro_f1")
    columns = [_ROUTE, _TRAINING, *metric_columns(), percent("gap", "Macro-F1 minus same days", spec="+.1f")]
    name = rows["tested_on"].iloc[0]
    caption = (
        f"Scores on {name}, trained on other recordings of the same days or of other days. Intervals rest on days."
    )
    page.table("days", rows, columns, caption, origin=KINDS[_is_simulated(run, rows)].capitalize())


def _add_curve(page: Page, run: Run, rows: pd.DataFrame) -> None:
    page.section("What the simulation saves")
    data, rows = rows["data"].iloc[0], rows.sort_values(["route", "recordings"], kind="stable")
    named = rows.assign(level=rows["recordings"].map("{:g}".format))
    panels = [
        Panel(
            percent_series(own, "level", "macro_f1", by="training"),
            f"{route} on {data}",
            "Labelled recordings of each class",
            "Macro-F1 (%)" * (place % 3 == 0),
        )
        for place, (route, own) in enumerate(named.groupby("route", sort=False))
    ]
    figure = panel_figure(panels, columns=3, share_y=True, order=[BOTH, TARGET])
    caption = f"Tested on {data}, with and without the simulation in training. Bands are 95% intervals."
    page.figure("transfer", figure, caption, origin=KINDS[True].capitalize() if _is_simulated(run, rows) else None)
    labelled = number("recordings", "Labelled recordings of each class")
    if len(saved := run.table("savings")):
        columns = [_ROUTE, labelled, _SAVED, number("most", "Most that the curve can show")]
        page.table(
            "savings",
            saved,
            columns,
            f"How many labelled recordings of {data} the simulation saves, at equal macro-F1.",
        )
    columns = [_ROUTE, labelled, _TRAINING, *metric_columns(), percent("gap", "Macro-F1 minus target", spec="+.1f")]
    page.table(
        "curve",
        with_gap(run, rows, TARGET, "macro_f1"),
        columns,
        f"Scores on {data} against its labelled recordings, with and without the simulation in training.",
        folded=True,
    )


def _add_background(page: Page, run: Run, rows: pd.DataFrame) -> None:
    page.section("False alarms on the given background")
    at_nar = f"At a NAR of {100 * run.metadata.recipe['settings']['nar']:g}% on validation data"
    rows = rows.sort_values(["route", "training"], kind="stable")
    columns = [_ROUTE, _TRAINING, text("data", "Tested on"), percent("nar"), percent("fnr")]
    columns += [percent("realised_nar", "NAR (%)", at_nar), percent("fnr_at_nar", "FNR (%)", at_nar)]
    columns += [percent("fnr_matched", "FNR (%) at that NAR on the test data")]
    caption = (
        "Alarms on a target that holds only background, and on simulated threats laid over it. Where it joins the "
        "training data, each half of it is tested after training on the other half."
    )
    page.table("background", rows, columns, caption)
    page.warning(
        "The given data holds no events, so nothing here shows that real ones would be found. A route that has it as "
        "background beside wholly simulated threats may learn that whatever looks real is harmless: see its FNR on "
        "the threats laid over it."
    )
    series = percent_series(rows.assign(line=rows["training"] + ", on " + rows["data"]), "route", "nar", by="line")
    figure = panel_figure([Panel(series, y_label="NAR (%)")], lines=False)
    page.figure(
        "background", figure, "Background segments called a threat, with 95% intervals, by training and test data."
    )
