"""`sagnac demo`."""

from pathlib import Path

from sagnac.cli.app import app
from sagnac.cli.options import Output, Overwrite
from sagnac.cli.printing import print_scores


@app.command()
def demo(
    output: Output = Path("sagnac-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Simulate scenarios A-C, run the paper's seven routes and write a report."""
    import sagnac

    print_scores(sagnac.run_demo(output, overwrite=overwrite))
