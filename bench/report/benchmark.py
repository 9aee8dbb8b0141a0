"""The benchmark's report, and its scores beside the paper's Tables 2 to 4 and Fig. 7."""

from collections.abc import Mapping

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
from sagnac.bench.report.conditions import add_conditions
from sagnac.bench.report.gaps import add_gaps, fusion_sentences, route_gaps, verdict
from sagnac.bench.report.method import add_audit, add_method, benchmark_facts, cao_routes, how_split
from sagnac.bench.report.origin import add_data, origin
from sagnac.bench.report.page import Page
from sagnac.bench.report.training import add_training
from sagnac.figures.panels import Estimates, forest_figure


def write_report(run: Run, datasets: Mapping[str, xr.Dataset]) -> None:
    """Write `report.html`, `tables/` and `figures/` from the run's tables and record."""
    record, results, predictions, differences = run.metadata, run.results, run.predictions, run.differences
    sizes = f"{counted(len(results), 'route')}, {counted(len(record.classes), 'class')}"
    page = Page(run.path, f"Benchmark on {listed(datasets)}", f"{origin(record)}. {sizes}.")
    add_audit(page, record.audit, how=how_split(record))
    add_data(page, record, datasets)
    add_results(page, record, results, predictions)
    add_gaps(page, record, results, differences)
    add_families(page, record, results, differences)
    add_classes(page, record, predictions)
    add_conditions(page, record, predictions, datasets)
    add_alarms(page, record, results, predictions)
    add_calibration(page, record, results, predictions)
    add_training(page, record, results, run.table("curves"))
    add_method(page, record, benchmark_facts(record))
    page.write()


OURS = "This run"
FEW_UNITS = 5


def add_results(page: Page, record: RunRecord, results: pd.DataFrame, predictions: pd.DataFrame) -> None:
    page.section("Results")
    page.paragraph(f"This benchmark follows the paper “{paper.TITLE}”. {paper.CAUTION}")
    if record.background_class is not None:
        page.paragraph("NAR is the share of background that raises an alarm, and FNR the share of threats that do not.")
    table = results.merge(paper.table_2(), on="route", how="left")
    columns = [
        text("route", "Route"),
        *metric_columns(OURS),
        duration("latency_ms", "Total latency (ms)", OURS),
        duration("model_latency_ms", "Model latency (ms)", OURS),
    ]
    if table["paper_name"].notna().any():
        columns += [*paper.paper_columns(), number("paper_latency_ms", "Latency (ms)", ".4f", paper.MARK)]
    page.table("results", table, columns, f"{origin(record)}: scores as in the paper's Table 2. {_basis(record)}")
    if remarks := [*_remarks(record, results), *_thin_alarms(record, predictions)]:
        page.bullets(remarks)
    panels = [_estimates(table, metric) for metric in METRICS if table[metric].notna().any()]
    page.figure(
        "trade_offs",
        forest_figure(table["route"].tolist(), panels, OURS, paper.MARK),
        f"{origin(record)}: the trade-off between the scores, as in the paper's Fig. 7.",
    )


def _basis(record: RunRecord) -> str:
    """What a table must still say once it is copied out of the report."""
    audit = record.audit
    tested = counted(audit.segments["test"], "test segment")
    units = "" if audit.unit == "segment" else f" from {counted(audit.test_groups, audit.unit)}"
    leaked = audit.test_segments_in_shared_recordings
    leak = f" {leaked:,} of them share a recording with the training data." if leaked else ""
    return f"{LEVEL:.0%} intervals, on {tested}{units}.{leak}{seeds_note(record)}"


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
    caption = f"{origin(record)}: one route from each family, as in the paper's Table 3. {_basis(record)}"
    page.table("families", table, [*columns, *paper.paper_columns()], caption)
