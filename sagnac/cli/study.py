"""`sagnac study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from sagnac.cli.app import app
from sagnac.cli.options import Assignments, Config, Output, Overwrite, Routes, Scheduler, Workers


@app.command()
def study(
    kind: Annotated[str, Argument(metavar="fading|long-tail|transfer", help="The question to answer.")],
    output: Output,
    dataset: Annotated[
        Path | None, Argument(metavar="[D.zarr]", help="A dataset. Without one, the study simulates its own.")
    ] = None,
    scenario: Annotated[
        str | None, Option("--scenario", metavar="SCENARIO", help="The preset or TOML file to simulate.")
    ] = None,
    routes: Routes = None,
    quick: Annotated[bool, Option("--quick", help="A small form, to see that it works.")] = False,
    config: Config = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Study fading, long tails or transfer. Factors are settings, such as --set ratios=1,10,100."""
    import sagnac
    from sagnac.settings import parse_assignments

    with sagnac.cluster(workers, scheduler):
        run = sagnac.study(
            kind,
            dataset,
            output,
            scenario=scenario,
            routes=routes,
            quick=quick,
            config=config,
            settings=parse_assignments(assignments),
            overwrite=overwrite,
        )
    echo("\n".join([*run.record["headlines"], f"Report: {run.report}"]))
