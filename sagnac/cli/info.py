"""`sagnac info`."""

import json
from typing import Annotated

from typer import Option, echo

from sagnac.cli.app import app
from sagnac.cli.options import DatasetPath


@app.command()
def info(
    dataset: DatasetPath,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    check: Annotated[bool, Option("--check", help="Read every sample, however large the dataset.")] = False,
) -> None:
    """Summarise a dataset, with its NaNs and dead channels."""
    import sagnac

    summary = sagnac.info(dataset, check=check)
    echo(json.dumps(summary, indent=2, ensure_ascii=False) if as_json else summary)
