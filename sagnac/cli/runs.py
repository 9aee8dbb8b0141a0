"""The commands that train or score routes."""

from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from sagnac.cli.app import app
from sagnac.cli.options import (
    Assignments,
    Config,
    DatasetPath,
    Datasets,
    Folds,
    Output,
    Overwrite,
    Report,
    Routes,
    Scheduler,
    Seeds,
    Sensors,
    Split,
    SplitSeed,
    StartFrom,
    Workers,
)

if TYPE_CHECKING:
    from sagnac.bench.evaluation.run import Run

_HEADINGS = {"accuracy": "accuracy", "macro_f1": "macro-F1", "nar": "NAR", "fnr": "FNR"}
_GROUPINGS_SHOWN = 5


@app.command()
def demo(
    output: Output = Path("sagnac-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Simulate scenarios A-C, benchmark four routes, study a fade and write a report."""
    import sagnac

    _print_scores(sagnac.run_demo(output, overwrite=overwrite))


@app.command()
def bench(
    datasets: Datasets,
    output: Output,
    routes: Routes = None,
    split: Split = None,
    split_seed: SplitSeed = None,
    folds: Folds = None,
    inputs: Sensors = None,
    test_on: Annotated[Path | None, Option(metavar="OTHER.zarr", help="Test on another dataset.")] = None,
    seeds: Seeds = None,
    grouping: Annotated[
        str | None, Option(metavar="CHANNELS", help='Branch A\'s channels, such as "1 7 8 9 10 11"; B has the rest.')
    ] = None,
    start_from: StartFrom = None,
    config: Config = None,
    assignments: Assignments = None,
    report: Report = True,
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
            start_from=start_from,
            config=config,
            settings=parse_assignments(assignments),
            report=report,
            overwrite=overwrite,
        )
    _print_scores(run)


@app.command()
def grouping(
    dataset: DatasetPath,
    output: Output,
    method: Annotated[
        str | None, Option(metavar="all|paper", help="Rank all groupings (the default), or only the 24 screened.")
    ] = None,
    split: Split = None,
    split_seed: SplitSeed = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Train each finalist N times. Default: 3.")] = None,
    config: Config = None,
    assignments: Assignments = None,
    report: Report = True,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the best way to divide the channels between the fusion network's branches."""
    import sagnac
    from sagnac.settings import parse_assignments

    with sagnac.cluster(workers, scheduler):
        run = sagnac.search_groupings(
            dataset,
            output,
            method=method,
            split=split,
            split_seed=split_seed,
            seeds=seeds,
            config=config,
            settings=parse_assignments(assignments),
            report=report,
            overwrite=overwrite,
        )
    ranked = run.groupings
    echo(f"The best of {len(ranked):,} ranked on validation data:")
    echo(
        ranked[["branch_a", "branch_b", "score"]]
        .head(_GROUPINGS_SHOWN)
        .to_string(index=False, float_format="{:.4f}".format)
    )
    echo(run.metadata.search["verdict"])
    echo(f'Chosen after retraining, and tested once: --grouping "{ranked["branch_a"][ranked["chosen"]].item()}"')
    _print_scores(run)


@app.command()
def sweep(
    source: Annotated[str, Argument(metavar="SCENARIO|D.zarr", help="A preset, a TOML file or a dataset.")],
    output: Output,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=V1,V2", help="A scenario's or benchmark's key, inputs, bridging, ratio or shots; repeatable."
        ),
    ] = None,
    routes: Routes = None,
    segments: Annotated[int | None, Option(metavar="N", help="In each simulation. Default: at most 1,500.")] = None,
    seeds: Seeds = None,
    split: Split = None,
    folds: Folds = None,
    start_from: StartFrom = None,
    config: Config = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Score routes at each level of some settings, alone or in a grid."""
    import sagnac
    from sagnac.settings import parse_assignments

    with sagnac.cluster(workers, scheduler):
        run = sagnac.sweep(
            source,
            output,
            vary=vary,
            routes=routes,
            segments=segments,
            seeds=seeds,
            split=split,
            folds=folds,
            start_from=start_from,
            config=config,
            settings=parse_assignments(assignments),
            overwrite=overwrite,
        )
    echo("\n".join(run.metadata.headlines))
    _print_scores(run)


@app.command()
def score(
    sources: Annotated[list[Path], Argument(metavar="RUN|PREDICTIONS.csv...", help="Finished runs, or tables.")],
    output: Output,
    data: Annotated[
        list[Path] | None, Option(metavar="D.zarr", help="The dataset that gives labels and recordings; repeatable.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="recording|day", help="The unit of the intervals, with --data.")
    ] = None,
    background: Annotated[str | None, Option(metavar="CLASS", help="The class that raises no alarm.")] = None,
    nar: Annotated[float | None, Option(metavar="RATE", help="Compare misses at this NAR. Default: 0.01.")] = None,
    report: Report = True,
    overwrite: Overwrite = False,
) -> None:
    """Score predictions made anywhere, or compare finished runs."""
    import sagnac

    _print_scores(
        sagnac.score(
            sources,
            output,
            data=data or None,
            split=split,
            background_class=background,
            nar=nar,
            report=report,
            overwrite=overwrite,
        )
    )


@app.command()
def train(
    datasets: Datasets,
    output: Output,
    route: Annotated[
        str | None,
        Option(metavar="NAME", help="A built-in route, or your network as module:name. Default: auto."),
    ] = None,
    split: Annotated[str | None, Option(metavar="recording|day", help="What the threshold's folds keep whole.")] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Folds that set the threshold. Default: 5.")] = None,
    inputs: Sensors = None,
    start_from: StartFrom = None,
    config: Config = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train the model to keep, on all the data."""
    import sagnac
    from sagnac.settings import parse_assignments

    with sagnac.cluster(workers, scheduler):
        sagnac.train(
            datasets,
            output,
            route=route,
            split=split,
            folds=folds,
            inputs=inputs,
            start_from=start_from,
            config=config,
            settings=parse_assignments(assignments),
            overwrite=overwrite,
        )
    echo(f"Model: {output}")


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
    echo("\n".join([*run.metadata.headlines, f"Report: {run.report}"]))


def _print_scores(run: "Run") -> None:
    results = run.results
    shown = results[run.metadata.factors].copy()
    for name, heading in _HEADINGS.items():
        shown[heading] = ["not applicable" if isnan(value) else f"{value:.1%}" for value in results[name]]
    if results["latency_ms"].notna().all():
        shown["latency"] = results["latency_ms"].map("{:.2f} ms".format)
    if any(dataset.simulated for dataset in run.metadata.datasets):
        real = not all(dataset.simulated for dataset in run.metadata.datasets)
        echo("Scores with simulated and real data:" if real else "Scores on simulated data:")
    echo(shown.to_string(index=False, na_rep="none"))
    echo(f"Report: {run.report}" if run.report.exists() else f"Results: {run.path / 'results.csv'}")
