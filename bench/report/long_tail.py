"""The long-tail study's findings, figures and report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from sagnac.bench.evaluation.run import Run
from sagnac.bench.evaluation.scores import select
from sagnac.bench.report.columns import number, percent, percent_series, percent_text, text
from sagnac.bench.report.data import Datasets
from sagnac.bench.report.names import CONTROL
from sagnac.bench.report.origin import inputs, origin
from sagnac.bench.report.page import Page
from sagnac.bench.report.study import by_route, close_page, open_page, with_gap
from sagnac.figures.panels import Panel, panel_figure

_NAMES = (text("route", "Route"), text("remedy", "Training"))


def headlines(run: Run, settings: Mapping[str, Any]) -> list[str]:
    """Each route at the highest ratio, trained in the first way and as the control."""
    ratio = run.results["ratio"].max()
    rows = by_route(select(run.results, ratio=ratio))
    return [
        f"{origin(run.metadata)}, {ratio:g}:1, {row['route']}, {row['remedy']}: "
        f"macro-F1 {percent_text(row, 'macro_f1')}, NAR {percent_text(row, 'nar')}, FNR {percent_text(row, 'fnr')}, "
        f"FNR at a NAR of {100 * settings['nar']:g}% {percent_text(row, 'fnr_matched')}."
        for row in rows[rows["remedy"].isin([settings["remedies"][0], CONTROL])].to_dict("records")
    ]


def write_report(run: Run, datasets: Datasets | None = None) -> list[str]:
    findings = headlines(run, settings := run.metadata.recipe["settings"])
    page, results = open_page(run, "Long-tail study", origin(run.metadata), findings), run.results
    at_nar = f"At a NAR of {100 * settings['nar']:g}% on validation data"
    page.section("Against the ratio")
    labels = {"macro_f1": "Macro-F1 (%)", "nar": "NAR (%)", "fnr": "FNR (%)"}
    labels["fnr_matched"] = f"FNR at {100 * settings['nar']:g}% NAR (%)"
    caption = "Scores and 95% intervals against the share of background. The control trains on balanced classes."
    page.figure("long_tail", _figure(results, labels), caption)
    for ratio, rows in results.groupby("ratio"):
        page.section(f"{ratio:g}:1")
        _add_ratio(page, run, with_gap(run, by_route(rows), settings["remedies"][0], "macro_f1"), at_nar)
    panels = results["route"] + results["ratio"].map(", {:g}:1".format)
    close_page(
        page, run, _facts(run, settings), datasets, by_route(results.assign(panel=panels, curve=results["remedy"]))
    )
    return findings


def _figure(results: pd.DataFrame, labels: dict[str, str]) -> Figure:
    named = results.sort_values("ratio", kind="stable").assign(level=results["ratio"].map("{:g}:1".format))
    routes = list(results["route"].unique())
    panels = [
        Panel(
            percent_series(select(named, route=route), "level", metric, by="remedy"),
            title=route * (metric == "macro_f1"),
            x_label="Background to threats" * (metric == "fnr_matched"),
            y_label=label * (route == routes[0]),
            y_limits=(-2, min(102, 4 + 100 * results[[metric, f"{metric}_high"]].fillna(0).max(axis=None))),
        )
        for metric, label in labels.items()
        for route in routes
    ]
    return panel_figure(panels, lines=False, columns=len(routes), height_in=1.9, order=list(results["remedy"].unique()))


def _add_ratio(page: Page, run: Run, rows: pd.DataFrame, at_nar: str) -> None:
    ratio = rows["ratio"].iloc[0]
    counts = select(run.table("tails"), ratio=ratio)
    listed = ", ".join(
        f"{name} {count:,}" for name, count in zip(counts["class"], counts["train_segments"], strict=True)
    )
    page.paragraph(f"{listed}.", lead="Training segments:")
    likeliest = "Deciding for the likeliest class"
    columns = [
        *_NAMES,
        percent("macro_f1", group=likeliest),
        percent("gap", f"Macro-F1 minus {rows['remedy'].iloc[0]}", likeliest, spec="+.1f"),
        percent("precision", "Precision of alarms (%)", likeliest),
        percent("nar", group=likeliest, spec=".2f"),
        percent("fnr", group=likeliest),
        number("false_alarms_h_km", "False alarms /h/km", group=likeliest),
        percent("fnr_at_nar", "FNR (%)", at_nar),
        percent("realised_nar", "NAR (%)", at_nar, spec=".2f"),
        percent("fnr_matched", "FNR (%) at that NAR on the test data"),
    ]
    page.table(
        f"ratio_{ratio:g}", rows, columns, f"Scores of each way to train, at {ratio:g} background segments to a threat."
    )
    recalls = [percent(f"recall_{name}", name, "Recall (%)") for name in counts["class"]]
    page.table(
        f"recall_{ratio:g}",
        rows,
        [*_NAMES, *recalls],
        f"Recall of each class, at {ratio:g} background segments to a threat.",
        folded=True,
    )


def _facts(run: Run, settings: Mapping[str, Any]) -> dict[str, str]:
    tested = run.splits.query("part == 'test'").drop_duplicates("segment")
    quiet = int((tested["label"] == run.metadata.background_class).sum())
    return {
        "Inputs": f"The routes see {inputs(run.metadata)}",
        "Ratio": (
            "Background to all threats, in the training and validation data, which are thinned at random. The "
            f"commonest threat is {settings['threat_spread']:g} times the rarest."
        ),
        "Reweighting": (
            f"Every test segment is scored once in a row, with the weight that gives its class its share at that "
            f"ratio. The NAR rests on {quiet:,} background segments, so the lower ends of precision and macro-F1 also "
            "cover the upper end of the NAR. Gaps in macro-F1 do not."
        ),
        "False alarms": (
            "The NAR times the segments that tile a kilometre for an hour, each judged alone. Asking several in a row "
            "to agree would lower it."
        ),
    }
