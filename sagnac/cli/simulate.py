"""`sagnac simulate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sagnac.cli.app import app
from sagnac.cli.options import Assignments, Overwrite, Scheduler, Workers
from sagnac.errors import SagnacError


@app.command()
def simulate(
    scenario: Annotated[
        str, Argument(metavar="SCENARIO", help="A TOML file, or a preset: paper, A, B, C, long-tail, bjtu or probe.")
    ],
    output: Annotated[Path | None, Option("--output", "-o", metavar="D.zarr", help="Where to write it.")] = None,
    segments: Annotated[int | None, Option(metavar="N", help="Scale the class counts to this total.")] = None,
    seed: Annotated[int, Option(metavar="S", help="Another seed gives other fibres and events.")] = 0,
    assignments: Assignments = None,
    record: Annotated[float | None, Option(metavar="SECONDS", help="Write one continuous record instead.")] = None,
    show: Annotated[bool, Option("--show", help="Print the scenario as editable TOML, and simulate nothing.")] = False,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate a labelled dataset, from the events to the detectors."""
    from sagnac.settings import parse_assignments

    settings = parse_assignments(assignments)
    if show:
        from sagnac.scenarios.loading import show_scenario

        typer.echo(show_scenario(scenario, settings), nl=False)
        return
    if output is None:
        raise SagnacError("no output is named; add -o D.zarr, or --show to print the scenario")

    from sagnac.jobs import cluster
    from sagnac.scenarios.simulate import simulate

    with cluster(workers, scheduler):
        dataset = simulate(
            scenario, output, segments=segments, seed=seed, settings=settings, record_s=record, overwrite=overwrite
        )
    count, channels, samples = dataset["otdr"].shape
    content = f"{count:,} segments" if record is None else f"a record with {len(dataset.attrs['events'])} events"
    typer.echo(f"Wrote {output}: {content}, {channels} channels x {samples:,} samples")
