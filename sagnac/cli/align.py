"""`sagnac align`."""

from typing import Annotated

from typer import Option

from sagnac.cli.app import app
from sagnac.cli.options import Assignments, DatasetPath, Output, Overwrite, Scheduler, Workers


@app.command()
def align(
    dataset: DatasetPath,
    output: Output,
    engine: Annotated[
        str, Option(help="float, fixed (the FPGA core's bit-true model) or rtl (its Verilog).")
    ] = "float",
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find each segment's lag between the Sagnac and φ-OTDR streams."""
    from sagnac.bench.align import align
    from sagnac.jobs import cluster
    from sagnac.settings import parse_assignments

    with cluster(workers, scheduler):
        align(dataset, output, engine=engine, settings=parse_assignments(assignments), overwrite=overwrite)
    print(f"Wrote {output}")
