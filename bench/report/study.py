"""The parts that the reports of all studies share."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from sagnac.bench.evaluation import statistics
from sagnac.bench.evaluation.run import Run
from sagnac.bench.evaluation.scores import select
from sagnac.bench.report.alarms import add_alarms
from sagnac.bench.report.columns import Column, Row, counted, listed, percent
from sagnac.bench.report.conditions import add_days_and_recordings
from sagnac.bench.report.data import Datasets, add_mistakes, show_data
from sagnac.bench.report.method import add_audit, add_method, how_intervals
from sagnac.bench.report.origin import assumptions, contents
from sagnac.bench.report.page import Page
from sagnac.data.schema import open_dataset

_GAP = percent("gap", "Gap", spec="+.1f")
_GAP_COLUMNS = {"difference": "gap", "low": "gap_low", "high": "gap_high"}


def open_page(run: Run, title: str, subtitle: str, findings: list[str]) -> Page:
    """A page that starts with the findings, and with all that the study had to leave out."""
    page, cells = Page(run.path, title, subtitle), run.table("cells")
    page.section("Findings")
    page.bullets(findings)
    for note in run.metadata.notes:
        page.paragraph(note, lead="Note.")
    for name, reason in run.metadata.skipped.items():
        page.paragraph(f"{name} is left out of some cells: {reason}.", lead="Note.")
    if leaking := int((cells["shared_recordings"] > 0).sum()):
        page.warning(f"In {counted(leaking, 'cell')}, a test recording is in the training or validation data too.")
    if len(unfinished := cells[cells["still_improving"]]):
        page.warning(
            f"In {counted(len(unfinished), 'cell')}, {listed(unfinished['route'].unique())} still improved in the last "
            "epochs, and may score higher with more training.epochs."
        )
    return page


def close_page(
    page: Page, run: Run, further: Mapping[str, str], datasets: Datasets | None = None, rows: pd.DataFrame | None = None
) -> None:
    """Add the sections that end every study, with `further` facts of its method, and write the page.

    The given `datasets` and those still in the run's folder are drawn, with the mistakes on them. Given `rows` of the
    results, the alarms, the scores by day and the mistakes are of these alone; see `add_alarms` for their curves.
    """
    record, predictions = run.metadata, run.predictions
    kept = (run.path / name for name in predictions["dataset"].unique() if name.endswith(".zarr"))
    datasets = {path.name: open_dataset(path) for path in kept if path.is_dir()} | dict(datasets or {})
    if rows is not None:
        predictions = predictions.merge(rows[record.factors])
    add_alarms(page, run, rows)
    add_days_and_recordings(page, run, predictions, datasets)
    add_mistakes(page, run, predictions, datasets)
    page.section("Data")
    for found in record.datasets:
        page.paragraph(f"{contents(found)} It holds {listed(found.classes)}.", lead=f"{found.name}:")
    if (scenario := record.recipe["scenario"]) is not None:
        page.paragraph(
            f"{assumptions(scenario)} Scores on simulated data follow from such assumptions, and are no measurement "
            "of an instrument. The files in scenarios/ hold every setting, and make the datasets again.",
            lead="Simulation, at the first level." if record.kind == "sweep" else "Simulation.",
        )
    show_data(page, run, datasets)
    for name, audit in record.audits.items():
        add_audit(page, audit, f"Audit: {name}")
    add_method(page, record, {**further, **_shared_facts(run)})
    page.write()


def _shared_facts(run: Run) -> dict[str, str]:
    cells, once = run.table("cells"), run.results.query("seeds == 1")["route"].unique()
    luck = (
        f" Rows of {listed(once)} with one seed leave out the luck of that draw and of training." if len(once) else ""
    )
    clean = int((cells["shared_recordings"] == 0).sum())
    shared = f"In {clean:,} of {len(cells):,}, no test recording is in the training or validation data."
    if any(audit.guessed_recordings for audit in run.metadata.audits.values()):
        shared = "Recordings were guessed, so a take may be in both the test and the training data of a cell."
    return {
        "Intervals": how_intervals("the seeds and of the recordings or days tested", "recording or day"),
        "Seeds": f"Each seed draws its own training and validation rows, and a row's scores are their mean.{luck}",
        "Gaps": (
            "A gap is a paired difference on the same draws of the test data. differences.csv has every pair, and "
            "calls a gap real if p < 0.05 after Holm's correction within its comparison."
        ),
        "Cells": shared,
        "To repeat it": f"Run sagnac {run.metadata.kind} on the same data with --config settings.toml.",
    }


def with_gap(run: Run, rows: pd.DataFrame, versus: str, metric: str) -> pd.DataFrame:
    """Rows of the results with `gap`: how far `metric` is above that of the level `versus` of the last factor."""
    factors = run.metadata.factors
    pairs = statistics.both_ways(select(run.differences, metric=metric), factors[-1])
    gaps = select(pairs, versus=versus)[[*factors, *_GAP_COLUMNS]]
    gaps = gaps.astype(rows[factors].dtypes) if gaps.empty else gaps
    return rows.merge(gaps.rename(columns=_GAP_COLUMNS), "left", factors)


def by_route(rows: pd.DataFrame) -> pd.DataFrame:
    """Each route's rows together, and all in the order in which they came."""
    return pd.concat([own for _, own in rows.groupby("route", sort=False)])


def gap_text(row: Row) -> str:
    """For a sentence: `+3.2 [+0.9, +5.6] points`."""
    return f"{_GAP.cell(row)} points"


def side_by_side(
    rows: pd.DataFrame, index: Sequence[str], across: str, metric: str, group: str, spec: str = ".1f"
) -> tuple[pd.DataFrame, list[Column]]:
    """A line for each `index`, and the columns that show `metric` for each level of `across`."""
    lines: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows.to_dict("records"):
        line = lines.setdefault(tuple(row[name] for name in index), {name: row[name] for name in index})
        line |= {f"{metric}_{row[across]}{end}": row[f"{metric}{end}"] for end in statistics.ENDS}
    columns = [percent(f"{metric}_{level}", str(level), group, spec=spec) for level in rows[across].unique()]
    return pd.DataFrame(lines.values()), columns
