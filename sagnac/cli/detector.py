"""The commands that use a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sagnac.cli.app import app
from sagnac.cli.options import (
    ChannelSpacing,
    DatasetPath,
    ModelPath,
    Nar,
    Output,
    Overwrite,
    Quantity,
    SagnacChannel,
    SampleRate,
    Scheduler,
    TimeAxis,
    Variable,
    Workers,
)

Builder = Annotated[str | None, Option("--route", metavar="MODULE:NAME", help="The builder of a network of your own.")]


@app.command()
def predict(
    model: ModelPath,
    dataset: DatasetPath,
    output: Output,
    route: Builder = None,
    nar: Nar = None,
    overwrite: Overwrite = False,
) -> None:
    """Label each segment of a dataset with a saved model."""
    import sagnac

    table = sagnac.predict(model, dataset, output, route=route, nar=nar, overwrite=overwrite)
    counts = table["predicted"].replace("", "no class").value_counts()
    print(f"Wrote {output}: {', '.join(f'{count} {name}' for name, count in counts.items())}")


@app.command()
def scan(
    model: ModelPath,
    record: Annotated[Path, Argument(metavar="RECORD", help="A dataset, or a file or folder that `import` reads.")],
    output: Output,
    route: Builder = None,
    nar: Nar = None,
    min_excess_db: Annotated[
        float, Option(metavar="DB", help="Judge the windows that are this far over their usual level; 0: all.")
    ] = 6.0,
    sample_rate: SampleRate = None,
    quantity: Quantity = None,
    spacing: ChannelSpacing = None,
    variable: Variable = None,
    time_axis: TimeAxis = None,
    sagnac_channel: SagnacChannel = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find events in a long record with a saved model, and draw them on a waterfall."""
    import sagnac
    from sagnac.bench.detector.scan import waterfall_path

    with sagnac.cluster(workers, scheduler):
        events = sagnac.scan(
            model,
            record,
            output,
            route=route,
            nar=nar,
            min_excess_db=min_excess_db,
            overwrite=overwrite,
            sample_rate_hz=sample_rate,
            quantity=quantity,
            channel_spacing_m=spacing,
            variable=variable,
            time_axis=time_axis,
            sagnac_channel=sagnac_channel,
        )
    print(f"Wrote {len(events)} events to {output} and {waterfall_path(output)}")
