"""The benchmark's report, section by section."""

from collections.abc import Mapping

import xarray as xr

from sagnac.bench.report.alarms import add_alarms
from sagnac.bench.report.audit import add_audit, how_split
from sagnac.bench.report.calibration import add_calibration
from sagnac.bench.report.classes import add_classes
from sagnac.bench.report.conditions import add_conditions
from sagnac.bench.report.gaps import add_gaps
from sagnac.bench.report.headline import add_families, add_results
from sagnac.bench.report.method import add_method, benchmark_facts
from sagnac.bench.report.origin import add_data, origin
from sagnac.bench.report.page import Page
from sagnac.bench.report.training import add_training
from sagnac.bench.report.words import counted, listed
from sagnac.bench.run import Run


def write_report(run: Run, datasets: Mapping[str, xr.Dataset]) -> None:
    """Write `report.html`, `tables/` and `figures/` from the run's tables and record."""
    record, results, predictions, differences = run.record, run.results, run.predictions, run.differences
    sizes = f"{counted(len(results), 'route')}, {counted(len(record['classes']), 'class')}"
    page = Page(run.path, f"Benchmark on {listed(datasets)}", f"{origin(record)}. {sizes}.")
    add_audit(page, record["audit"], how=how_split(record))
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
