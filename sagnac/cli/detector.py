"""The commands that use a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from sagnac.cli.app import app
from sagnac.cli.options import (
    ChannelCount,
    Channels,
    ChannelSpacing,
    DatasetPath,
    Date,
    Dtype,
    GaugeLength,
    ModelPath,
    NameTime,
    Nar,
    Output,
    Overwrite,
    Quantity,
    SagnacChannel,
    SagnacRate,
    SampleRate,
    Scheduler,
    TimeAxis,
    Timezone,
    Units,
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
    echo(f"Wrote {output}: {', '.join(f'{count} {name}' for name, count in counts.items())}")


@app.command()
def scan(
    model: ModelPath,
    record: Annotated[Path, Argument(metavar="RECORD", help="A dataset, or a file or folder that `import` reads.")],
    output: Output,
    route: Builder = None,
    nar: Nar = None,
    quiet: Annotated[Path | None, Option(metavar="RECORD", help="Ordinary recordings, to set the threshold.")] = None,
    alarms_per_hour: Annotated[float | None, Option(metavar="N", help="The most that --quiet may raise.")] = None,
    truth: Annotated[Path | None, Option(metavar="LOG.csv", help="Score against a log or a simulated record.")] = None,
    append: Annotated[bool, Option("--append", help="Go on over what the record has gained.")] = False,
    min_excess_db: Annotated[
        float | None, Option(metavar="DB", help="Alarm only this far over the usual level; 0 judges every window.")
    ] = None,
    sample_rate: SampleRate = None,
    quantity: Quantity = None,
    units: Units = None,
    spacing: ChannelSpacing = None,
    gauge_length: GaugeLength = None,
    difference: Annotated[float | None, Option(metavar="M", help="Make velocity strain rate, over this gauge.")] = None,
    variable: Variable = None,
    time_axis: TimeAxis = None,
    dtype: Dtype = None,
    channel_count: ChannelCount = None,
    name_time: NameTime = None,
    date: Date = None,
    timezone: Timezone = None,
    channels: Channels = None,
    sagnac_channel: SagnacChannel = None,
    sagnac_rate: SagnacRate = None,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Scan the good files, and name the bad.")] = False,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find events in a long record with a saved model, draw them on a waterfall, and score them against a log."""
    import sagnac
    from sagnac.bench.detector.scan import output_paths
    from sagnac.bench.detector.truth import summary

    with sagnac.cluster(workers, scheduler):
        events = sagnac.scan(
            model,
            record,
            output,
            route=route,
            nar=nar,
            quiet=quiet,
            alarms_per_hour=alarms_per_hour,
            truth=truth,
            append=append,
            min_excess_db=min_excess_db,
            difference_m=difference,
            overwrite=overwrite,
            sample_rate_hz=sample_rate,
            quantity=quantity,
            units=units,
            channel_spacing_m=spacing,
            gauge_length_m=gauge_length,
            variable=variable,
            time_axis=time_axis,
            dtype=dtype,
            channel_count=channel_count,
            name_time=name_time,
            date=date,
            timezone=timezone,
            channels=channels,
            sagnac_channel=sagnac_channel,
            sagnac_rate_hz=sagnac_rate,
            skip_bad=skip_bad,
        )
    echo(f"Wrote {len(events)} events to {', '.join(map(str, output_paths(output, truth is not None).values()))}")
    if truth is not None:
        echo(summary(events.attrs["score"]))
