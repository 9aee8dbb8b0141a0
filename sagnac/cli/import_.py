"""`sagnac import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from sagnac.cli.app import app
from sagnac.cli.options import (
    ChannelCount,
    Channels,
    ChannelSpacing,
    Date,
    Dtype,
    GaugeLength,
    NameTime,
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
from sagnac.errors import SagnacError


@app.command("import")
def import_(
    path: Annotated[Path, Argument(metavar="PATH", help="A file, a folder or a CSV manifest.")],
    output: Output,
    events: Annotated[Path | None, Option(metavar="LOG.csv", help="A log of the events in the files.")] = None,
    sample_rate: SampleRate = None,
    quantity: Quantity = None,
    units: Units = None,
    spacing: ChannelSpacing = None,
    gauge_length: GaugeLength = None,
    variable: Variable = None,
    time_axis: TimeAxis = None,
    dtype: Dtype = None,
    channel_count: ChannelCount = None,
    name_time: NameTime = None,
    date: Date = None,
    channels: Channels = None,
    sagnac_channel: SagnacChannel = None,
    sagnac_rate: SagnacRate = None,
    segment_length: Annotated[int | None, Option(metavar="N", help="Cut in time, every N samples.")] = None,
    segment_channels: Annotated[int | None, Option(metavar="N", help="Cut along the fibre too.")] = None,
    whole: Annotated[bool, Option("--whole", help="Keep each unbroken record as one segment.")] = False,
    layout: Annotated[str | None, Option(metavar="LEVELS", help="What folders name, such as day/label.")] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="One class for every file.")] = None,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Rename a class; repeatable.")] = None,
    background: Annotated[str | None, Option(metavar="NAME", help="The class that raises no alarm.")] = None,
    unlogged: Annotated[str | None, Option(metavar="background|skip", help="Time outside the events.")] = None,
    margin: Annotated[float | None, Option(metavar="SECONDS", help="Not background, around an event.")] = None,
    timezone: Timezone = None,
    append: Annotated[bool, Option("--append", help="Add to the dataset what it does not hold yet.")] = False,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Import the good files, and record the bad.")] = False,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Turn recordings into a dataset: MAT, NPY, NPZ, HDF5, CSV, WAV, binary or interrogator files."""
    import sagnac

    with sagnac.cluster(workers, scheduler):
        dataset = sagnac.import_data(
            path,
            output,
            events=events,
            append=append,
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
            channels=channels,
            sagnac_channel=sagnac_channel,
            sagnac_rate_hz=sagnac_rate,
            segment_length=segment_length,
            segment_channels=segment_channels,
            whole=whole,
            layout=layout,
            label=label,
            rename=dict(map(_old_and_new, rename or ())),
            background_class=background,
            unlogged=unlogged,
            margin_s=margin,
            timezone=timezone,
            skip_bad=skip_bad,
        )
    segments, width, samples = dataset["otdr"].shape
    echo(f"{output}: {segments:,} segments of {width:,} channels x {samples:,} samples")


def _old_and_new(renaming: str) -> tuple[str, str]:
    # A class may start with an equals sign, and its new name may too.
    at = renaming.find("=", 1)
    if at < 0:
        raise SagnacError(f"--rename {renaming}: write it as OLD=NEW, such as noise=background")
    return renaming[:at], renaming[at + 1 :]
