"""`sagnac predict`."""

from sagnac.cli.app import app
from sagnac.cli.options import DatasetPath, ModelPath, Nar, Output, Overwrite


@app.command()
def predict(
    model: ModelPath, dataset: DatasetPath, output: Output, nar: Nar = None, overwrite: Overwrite = False
) -> None:
    """Label each segment of a dataset with a saved model."""
    import sagnac

    table = sagnac.predict(model, dataset, output, nar=nar, overwrite=overwrite)
    counts = table["predicted"].replace("", "no class").value_counts()
    print(f"Wrote {output}: {', '.join(f'{count} {name}' for name, count in counts.items())}")
