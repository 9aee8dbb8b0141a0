"""The fading study's findings, figures and report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from sagnac.bench.evaluation.run import Run
from sagnac.bench.evaluation.scores import select
from sagnac.bench.report.columns import counted, listed, metric_columns, number, percent_series, percent_text, text
from sagnac.bench.report.data import Datasets
from sagnac.bench.report.names import FADING_REMEDIES
from sagnac.bench.report.page import Page
from sagnac.bench.report.study import by_route, close_page, gap_text, open_page, side_by_side, with_gap
from sagnac.figures.panels import Panel, Series, panel_figure

LABELS = {
    "otdr": "φ-OTDR",
    "sagnac": "Sagnac",
    "hybrid": "hybrid",
    "hybrid-unaligned": "hybrid, unaligned",
    "bridged": "bridged",
    "bridged-hybrid": "bridged + loop",
    "diversity": "diversity",
    "diversity-hybrid": "diversity + loop",
    "frequencies": "frequencies",
    "frequencies-hybrid": "frequencies + loop",
}
WITH_LOOP = {"otdr": "hybrid"} | {remedy: f"{remedy}-hybrid" for remedy in FADING_REMEDIES}
_ORDER = list(LABELS.values())
_ASSUMED_LOOP = "as assumed"
_GAPS = ["gap", "gap_low", "gap_high"]


def headlines(run: Run) -> list[str]:
    """What each arm adds to the φ-OTDR: in the strongest natural fading, in each held fade and in each hard case."""
    rows, sentences = _matched(run), []
    milder = (rows["sweep"] == "severity") & (rows["severity"] < select(rows, sweep="severity")["severity"].max())
    for (condition, route), arms in rows[~milder].groupby(["condition", "route"], sort=False):
        scores = [
            f"{row['label']} {percent_text(row, 'accuracy') if pd.isna(row['gap']) else gap_text(row)}"
            for row in arms.to_dict("records")
        ]
        rarity = _rarity(run, arms["depth_db"].iloc[0])
        sentences.append(f"Simulated, {condition}, accuracy of {route}: {'; '.join(scores)}.{rarity}")
    return sentences


def _rarity(run: Run, depth_db: float) -> str:
    if pd.isna(depth_db):
        return ""
    found = select(run.table("rarity"), depth_db=depth_db).iloc[0]
    return f" Natural fading is that deep on {found['as_deep']:,.0f} of {found['stretches']:,.0f} stretches."


def loop_gains(run: Run) -> pd.DataFrame:
    """The rows that have the loop, with `gap` to the same φ-OTDR without it, and that one's name as `label`."""
    rows = _matched(run).drop(columns=_GAPS)
    gains = [
        with_gap(run, select(rows, arm=both), alone, "accuracy").assign(label=LABELS[alone])
        for alone, both in WITH_LOOP.items()
    ]
    return pd.concat(gains).dropna(subset="gap")


def add_summary(run: Run, page: Page) -> None:
    """A fading study's headlines and figure, on the page of another run."""
    rows = _matched(run)
    page.section("Fading")
    page.paragraph(
        "A coherent φ-OTDR goes deaf where its echo's polarization fades, and a Sagnac loop does not. Here the same "
        "events are heard without the loop and with it (hybrid), on a fibre that fades by itself (severity 1) and in "
        f"a fade held at the event. The folder {run.path.name} has this study's own report."
    )
    page.bullets(run.metadata.headlines)
    routes = list(run.metadata.routes)
    page.figure("fading", _accuracy_figure(rows), f"Accuracy of {listed(routes)}, with 95% intervals.", routes=routes)


def write_report(run: Run, floor_db: float, datasets: Datasets | None = None) -> list[str]:
    settings, findings = run.metadata.recipe["settings"], headlines(run)
    page, rows = open_page(run, "Fading study", "Simulated data", findings), _matched(run)
    page.section("Classification")
    for position, (route, own) in enumerate(rows.groupby("route", sort=False)):
        if position == 0 or len(own[["sweep", "condition"]].drop_duplicates()) > 1:
            name = "fading" if position == 0 else f"fading_{position + 1}"
            page.figure(
                name,
                _accuracy_figure(own),
                f"Accuracy of {route}, with 95% intervals, trained and tested in each condition.",
                routes=[route],
            )
    _add_comparison(page, "accuracy", rows, "accuracy", "Accuracy (%)", ".1f")
    at_nar = f"FNR (%) at a NAR of {100 * settings['nar']:g}%"
    comparisons = {
        "gaps_otdr": (rows.dropna(subset="gap"), "gap", "Accuracy minus φ-OTDR (points)", "+.1f"),
        "loop_gains": (loop_gains(run), "gap", "Accuracy that the loop adds (points)", "+.1f"),
        "misses": (rows.dropna(subset="fnr_matched"), "fnr_matched", at_nar, ".1f"),
    }
    for name, (compared, *shown) in comparisons.items():
        if len(compared):
            _add_comparison(page, name, compared, *shown)
    names = [text("condition", "Condition"), text("route", "Route"), text("label", "Sensing")]
    page.table(
        "scores",
        rows,
        [*names, *metric_columns()],
        "Scores of each way of sensing, trained and tested in each condition of fading.",
        folded=True,
    )
    if len(settings["severities"]) > 1:
        _add_mismatch(page, select(run.results, sweep="severity"))
    if (run.path / "snr.csv").exists():
        _add_snr(page, run.table("snr"), settings["probe_segments"], floor_db)
    panels = rows["route"] + ", " + rows["condition"]
    close_page(page, run, _facts(settings), datasets, by_route(rows.assign(panel=panels, curve=rows["label"])))
    return findings


def _matched(run: Run) -> pd.DataFrame:
    """The rows trained and tested in one condition, with their names and their gap to the φ-OTDR alone."""
    rows = run.results.query("severity == train_severity")
    conditions = [_condition(row) for row in rows.itertuples()]
    return with_gap(run, rows.assign(condition=conditions, label=rows["arm"].map(LABELS)), "otdr", "accuracy")


def _condition(row: pd.Series) -> str:
    if row.sweep == "depth":
        return f"{row.depth_db:g} dB fade"
    return f"severity {row.severity:g}" + (f", loop {row.loop_case}" if row.loop_case else "")


def _accuracy_figure(rows: pd.DataFrame) -> Figure:
    fading, hard = rows[rows["sweep"] != "loop"], select(rows, sweep="loop")
    kinds = {"Natural fading, and fades held at the event": (fading, "condition")}
    kinds[f"Hard cases for the loop, at severity {hard['severity'].max():g}"] = hard, "loop_case"
    panels = [
        Panel(percent_series(own, along, "accuracy", by="label"), title, y_label="Accuracy (%)")
        for title, (own, along) in kinds.items()
        if len(own)
    ]
    return panel_figure(panels, lines=False, columns=1, height_in=2.8, order=_ORDER)


def _add_comparison(page: Page, name: str, rows: pd.DataFrame, metric: str, heading: str, spec: str) -> None:
    table, columns = side_by_side(rows, ["condition", "route"], "label", metric, heading, spec)
    caption = f"{heading} for each way of sensing, trained and tested in each condition of fading."
    page.table(name, table, [text("condition", "Condition"), text("route", "Route"), *columns], caption)


def _add_snr(page: Page, snr: pd.DataFrame, recordings: int, floor_db: float) -> None:
    def panel(rows: pd.DataFrame, title: str, first: bool) -> Panel:
        series = [
            Series(label, own["frequency_hz"], own["snr_db"], own["snr_db_low"], own["snr_db_high"])
            for label, own in rows.groupby("label", sort=False)
        ]
        band_hz = 0.8 * snr["frequency_hz"].min(), 1.25 * snr["frequency_hz"].max()
        return Panel(series, title, "Frequency (Hz)", "SNR in 1 Hz (dB)" * first, band_hz, log_x=True)

    page.section("SNR, with no classifier")
    depths = select(snr, sweep="depth").assign(label=lambda rows: rows["arm"].map(LABELS))
    panels = [
        panel(own, f"{depth_db:g} dB fade", place % 4 == 0)
        for place, (depth_db, own) in enumerate(depths.groupby("depth_db"))
    ]
    caption = (
        f"Equal tones on one metre of fibre: the median of {counted(recordings, 'recording')}, on the "
        f"loop and on the nearest channel. A tone that is lost in the noise reads {floor_db:g} dB."
    )
    page.figure("snr", panel_figure(panels, columns=4, share_y=True, order=_ORDER), caption, routes=())
    if len(hard := select(snr, sweep="loop")):
        assumed = select(depths, arm="sagnac", depth_db=0).assign(label=_ASSUMED_LOOP)
        loop = panel(pd.concat([assumed, hard.assign(label=hard["loop_case"])]), "The loop in its hard cases", True)
        page.figure("loop_snr", panel_figure([loop]), "The same tones, on the loop alone.", routes=())


def _add_mismatch(page: Page, rows: pd.DataFrame) -> None:
    page.section("Trained at one severity, tested at another")
    named = rows.assign(label=rows["arm"].map(LABELS), severity=rows["severity"].map("{:g}".format))
    named = named.sort_values(["route", "arm"], key=lambda names: pd.Series(pd.factorize(names)[0]), kind="stable")
    index = ["route", "label", "train_severity"]
    table, columns = side_by_side(named, index, "severity", "accuracy", "Accuracy (%) when tested at severity")
    names = [text("route", "Route"), text("label", "Sensing"), number("train_severity", "Trained at", "g")]
    page.paragraph("severity_differences.csv has the paired gaps.")
    caption = "Accuracy when trained at one severity of fading and tested at another, on other recordings."
    page.table("mismatch", table, [*names, *columns], caption)


def _facts(settings: Mapping[str, Any]) -> dict[str, str]:
    return {
        "Pairing": "Every condition has the same recordings: the same events, scatterers, noise draws and split.",
        "Held fade": (
            f"{settings['fade_length_m']:g} m of fibre around the event lose the stated depth to polarization "
            "mismatch. Background recordings get such a fade too."
        ),
        "Bridged": (
            f"Points whose phase noise exceeds {settings['bridge_noise_rad']:g} rad are found from the stored phases. "
            "The gauges across them are summed modulo 2π and unwrapped again. Its latency leaves this step out."
        ),
        "Diversity": "Two polarizations, each with the coherent receiver's noise, joined by maximal-ratio combining.",
        "Frequencies": (
            f"{settings['frequencies']} in each pulse, sharing its power and polarization, joined likewise."
        ),
        "Rarity": "Stretches as long as the held fade whose mean loss at severity 1 is at least its depth.",
    }
