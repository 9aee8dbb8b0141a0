"""`sagnac calibrate`."""

import typer

from sagnac.cli.app import app
from sagnac.cli.options import Assignments, DatasetPath, Output, Overwrite


@app.command()
def calibrate(
    dataset: DatasetPath, output: Output, assignments: Assignments = None, overwrite: Overwrite = False
) -> None:
    """Fit a scenario's instrument and ambient settings to quiet recordings. Events are not calibrated.

    The output is a TOML file for `sagnac simulate`. Keys given with --set are held and not fitted.
    """
    from sagnac.scenarios.calibration import calibrate
    from sagnac.settings import parse_assignments

    path = calibrate(dataset, output, settings=parse_assignments(assignments), overwrite=overwrite)
    typer.echo(f"Wrote {path}, and real beside simulated in {path.with_suffix('.png')}")
