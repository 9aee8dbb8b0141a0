"""`sagnac plot`."""

from typing import Annotated

from typer import Option, echo

from sagnac.cli.app import app
from sagnac.cli.options import DatasetPath, Output, Overwrite


@app.command()
def plot(
    dataset: DatasetPath,
    output: Output,
    segments: Annotated[
        list[int] | None, Option("--segment", metavar="N", help="Draw this segment, not one a class; repeatable.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a waterfall, a trace and a spectrogram of each class, as PNG, SVG or PDF."""
    import sagnac

    sagnac.plot(dataset, output, segments=segments, overwrite=overwrite)
    echo(output)
