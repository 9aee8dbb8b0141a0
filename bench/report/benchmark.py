"""The benchmark's report, which `score` shares, and its scores beside the paper's Tables 2 to 4."""

from collections.abc import Callable, Mapping

import pandas as pd
import xarray as xr

from sagnac.bench.evaluation.metrics import METRICS
from sagnac.bench.evaluation.run import Run, RunRecord
from sagnac.bench.evaluation.statistics import LEVEL
from sagnac.bench.report import paper
from sagnac.bench.report.alarms import add_alarms
from sagnac.bench.report.classes import add_calibration, add_classes
from sagnac.bench.report.columns import (
    METRIC_NAMES,
    NEED_BACKGROUND,
    counted,
    duration,
    listed,
    metric_columns,
    number,
    percent,
    seeds_note,
    text,
)
from sagnac.bench.report.conditions import add_conditions, add_days_and_recordings
from sagnac.bench.report.data import add_data, add_mistakes
from sagnac.bench.report.gaps import add_gaps, fusion_sentences, route_gaps, verdict
from sagnac.bench.report.method import add_audit, add_method, benchmark_facts, cao_routes, how_split, tested
from sagnac.bench.report.origin import origin
from sagnac.bench.report.page import Page
from sagnac.bench.report.training import add_training
from sagnac.figures.content import Drawing, Estimates

OURS = "This run"
FEW_UNITS = 5


def write_report(run: Run, datasets: Mapping[str, xr.Dataset], foreword: Callable[[Page], None] | None = None) -> None:
    """Write `report.html`, `tables/` and `figures/` from the run's tables and record."""
    record, differences = run.metadata, run.differences
    results, predictions = run.results.copy(), run.predictions.copy()  # or pandas warns of their many columns
    sizes = f"{counted(len(results), 'route')}, {counted(len(record.classes), 'class')}"
    trained = record.kind != "score"
    title = ("Benchmark" if trained else "Scores of predictions") + f" on {listed(datasets)}" * bool(datasets)
    page = Page(run.path, title, f"{origin(record)}. {sizes}.")
    if foreword is not None:
        foreword(page)
    add_audit(page, record.audit, how=how_split(record))
    add_data(page, run, datasets)
    add_results(page, record, results, predictions)
    add_gaps(page, record, results, differences)
    add_alarms(page, run)
    if paper.applies(record.classes) and trained:
        add_families(page, record, results, differences)
    add_classes(page, record, predictions)
    add_days_and_recordings(page, run, predictions, datasets)
    add_conditions(page, record, predictions, datasets)
    add_mistakes(page, run, predictions, datasets)
    add_calibration(page, record, results, predictions)
    if trained:
        add_training(page, record, results, run.table("curves"), run.table("cells"))
    add_method(page, record, benchmark_facts(record))
    page.write()


def add_results(page: Page, record: RunRecord, results: pd.DataFrame, predictions: pd.DataFrame) -> None:
    page.section("Results")
    if record.background_class is not None:
        page.paragraph("NAR is the share of background that raises an alarm, and FNR the share of threats that do not.")
    # Predictions made elsewhere may bear the name of one of the paper's routes without being it.
    published = paper.table_2() if paper.applies(record.classes) and record.kind != "score" else paper.table_2()[:0]
    table = results.merge(published, on="route", how="left")
    ours = OURS * bool(beside := table["paper_name"].notna().any())
    latencies = {"latency_ms": "Total latency (ms)", "model_latency_ms": "Model latency (ms)"}
    columns = [text("route", "Route"), *metric_columns(ours)]
    columns += [
        duration(key, name, ours) for key, name in latencies.items() if key in table and table[key].notna().any()
    ]
    seeds = table["route"].map(predictions.groupby("route")["seed"].nunique())
    columns += [number("seeds", "Seeds", group=ours)] * (seeds.nunique() > 1)
    caption = f"Each route's scores {_basis(record)}"
    if beside:
        columns += [*paper.paper_columns(), number("paper_latency_ms", "Latency (ms)", ".4f", paper.MARK)]
        caption += f" Beside them is Table 2 of {paper.CITED}. {paper.CAUTION}"
    page.table("results", table.assign(seeds=seeds), columns, caption)
    if remarks := [*_remarks(record, results), *_thin_alarms(record, predictions)]:
        page.bullets(remarks)
    panels = [_estimates(table, metric) for metric in METRICS if table[metric].notna().any()]
    page.figure(
        "trade_offs",
        Drawing("panels:forest_figure", table["route"].tolist(), panels, OURS, paper.MARK),
        f"Each route's scores, with {LEVEL:.0%} intervals, {_basis(record)}",
    )


def _basis(record: RunRecord) -> str:
    return f"on {tested(record.audit)}.{seeds_note(record)}"


def _thin_alarms(record: RunRecord, predictions: pd.DataFrame) -> list[str]:
    quiet = predictions["label"] == record.background_class
    units = {"NAR": predictions["group"][quiet].nunique(), "FNR": predictions["group"][~quiet].nunique()}
    return [
        f"{name} rests on only {counted(count, record.audit.unit)}, too few to tell how much it varies."
        for name, count in units.items()
        if record.background_class is not None and 0 < count < FEW_UNITS
    ]


def _remarks(record: RunRecord, results: pd.DataFrame) -> list[str]:
    remarks = [f"{name} did not run: {reason}." for name, reason in record.skipped.items()]
    if record.kind == "score":
        return [*remarks, *record.notes]
    if improving := results["route"][results["still_improving"]].tolist():
        remarks.append(
            f"Still improving when training stopped, so perhaps underrated: {listed(improving)}. "
            "The setting training.epochs allows longer."
        )
    if record.inputs.has_both and "cnn-b" in record.routes:
        remarks.append("Here cnn-b sees only the Sagnac channel. The paper's Branch B CNN sees six φ-OTDR channels.")
    if cao := cao_routes(record):
        remarks.append(
            f"The baselines of Cao, Su, Jin and Yu ({listed(cao)}) use their authors' own preprocessing and "
            "parameters, not those that the other routes share."
        )
    return remarks


def _estimates(table: pd.DataFrame, metric: str) -> Estimates:
    better = "lower" if metric in NEED_BACKGROUND else "higher"
    keys = (metric, f"{metric}_low", f"{metric}_high", f"paper_{metric}")
    return Estimates(f"{METRIC_NAMES[metric]} (%)\n{better} is better", *(100 * table[key].to_numpy() for key in keys))


def add_families(page: Page, record: RunRecord, results: pd.DataFrame, differences: pd.DataFrame) -> None:
    page.section("The paper's claims")
    page.paragraph(f"This data has the six classes of the paper “{paper.TITLE}”, whose protocol this run follows.")
    table = paper.table_2().merge(results, on="route")
    table = table[table["route"].isin(paper.REPRESENTATIVES)]
    if table.empty:
        page.paragraph(f"The paper's Table 3 needs {listed(paper.REPRESENTATIVES, 'or')}, and this run has none.")
    else:
        _add_table_3(page, record, table, differences)
    if sentences := fusion_sentences(record, differences):
        page.paragraph("The paper finds that two branches beat one. In this run:")
        page.bullets(sentences)
    page.paragraph(
        "The paper finds that the grouping of channels into branches matters. A benchmark does not test that: "
        "the command “sagnac grouping” does, and sets its scores beside these."
    )
    paper.add_table_4(page)


def _add_table_3(page: Page, record: RunRecord, table: pd.DataFrame, differences: pd.DataFrame) -> None:
    page.paragraph(
        "The paper finds that each family of routes beats the one before. A family is represented by the route that "
        "the paper names, whatever its score here."
    )
    columns = [text("family", "Family"), text("route", "Route"), *metric_columns(OURS)]
    if len(table) > 1:
        gaps = route_gaps(differences, "accuracy")
        steps = gaps.reindex(list(zip(table["route"][1:], table["route"], strict=False)))
        steps = steps.set_axis(table.index[1:])
        table = table.assign(
            step=steps["difference"],
            step_low=steps["low"],
            step_high=steps["high"],
            step_verdict=steps.apply(verdict, axis=1),
        )
        step = percent("step", "Accuracy over row above (points)", OURS, spec="+.1f")
        columns += [step, text("step_verdict", "That gap is", OURS)]
    caption = f"One route from each family, {_basis(record)} Beside them is Table 3 of {paper.CITED}. {paper.CAUTION}"
    page.table("families", table, [*columns, *paper.paper_columns()], caption)
