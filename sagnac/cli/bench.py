"""`sagnac bench`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sagnac.cli.app import app
from sagnac.cli.options import (
    Assignments,
    Config,
    Output,
    Overwrite,
    Routes,
    Scheduler,
    Seeds,
    Split,
    SplitSeed,
    Workers,
)
from sagnac.cli.printing import print_scores


@app.command()
def bench(
    datasets: Annotated[list[Path], Argument(metavar="D.zarr...", help="One dataset, or several to pool.")],
    output: Output,
    routes: Routes = None,
    split: Split = None,
    split_seed: SplitSeed = None,
    folds: Annotated[int | None, Option(metavar="K", help="Test every group once, in K folds.")] = None,
    inputs: Annotated[
        str | None, Option(metavar="otdr|sagnac|hybrid", help="Default: hybrid where there is a Sagnac channel.")
    ] = None,
    test_on: Annotated[Path | None, Option(metavar="OTHER.zarr", help="Test on another dataset.")] = None,
    seeds: Seeds = None,
    grouping: Annotated[
        str | None, Option(metavar="CHANNELS", help='Branch A\'s channels, such as "1 7 8 9 10 11"; B has the rest.')
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
    report: Annotated[bool, Option(help="Write report.html and its figures.")] = True,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train and score routes on one split, and write a report."""
    import sagnac
    from sagnac.settings import parse_assignments

    with sagnac.cluster(workers, scheduler):
        run = sagnac.benchmark(
            datasets,
            output,
            routes=routes,
            split=split,
            split_seed=split_seed,
            folds=folds,
            inputs=inputs,
            test_on=test_on,
            seeds=seeds,
            branch_a=None if grouping is None else grouping.replace(",", " ").split(),
            config=config,
            settings=parse_assignments(assignments),
            report=report,
            overwrite=overwrite,
        )
    print_scores(run)
