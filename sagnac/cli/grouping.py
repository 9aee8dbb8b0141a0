"""`sagnac grouping`."""

from typing import Annotated

from typer import Option

from sagnac.cli.app import app
from sagnac.cli.options import Assignments, Config, DatasetPath, Output, Overwrite, Scheduler, Split, SplitSeed, Workers
from sagnac.cli.printing import print_scores

SHOWN = 5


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
    report: Annotated[bool, Option(help="Write report.html and its figures.")] = True,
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
    print(f"The best of {len(ranked):,} ranked on validation data:")
    print(ranked[["branch_a", "branch_b", "score"]].head(SHOWN).to_string(index=False, float_format="{:.4f}".format))
    print(run.record["search"]["verdict"])
    print(f'Chosen after retraining, and tested once: --grouping "{ranked["branch_a"][ranked["chosen"]].item()}"')
    print_scores(run)
