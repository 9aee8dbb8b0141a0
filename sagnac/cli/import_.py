"""`sagnac import`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from sagnac.cli.app import app
from sagnac.cli.options import (
    ChannelSpacing,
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
from sagnac.errors import SagnacError


def _option(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Units = Annotated[str | None, _option("--units", "U", "Units of the samples, such as rad.")]
Dtype = Annotated[str | None, _option("--dtype", "TYPE", "Of a headerless file, such as int16 or >f4.")]
ChannelCount = Annotated[int | None, _option("--channel-count", "N", "Channels in a headerless file.")]
NameTime = Annotated[str | None, _option("--name-time", "FORMAT", "The start in a name, such as %H%M%S.")]
Date = Annotated[str | None, _option("--date", "YYYY-MM-DD", "Where names or logs give only a time.")]
Channels = Annotated[str | None, _option("--channels", "RANGE", "Keep only these: 10:22, or middle:12.")]
SagnacRate = Annotated[float | None, _option("--sagnac-rate", "HZ", "Its rate, if another.")]
Timezone = Annotated[str | None, _option("--timezone", "ZONE", "Of logs, names and days; default UTC.")]
GaugeLength = Annotated[float | None, _option("--gauge-length", "M", "Metres over which a channel measures.")]


@app.command("import")
def import_(
    path: Annotated[Path, Argument(metavar="PATH", help="A file, a folder or a CSV manifest.")],
    output: Output,
    events: Annotated[Path | None, _option("--events", "LOG.csv", "A log of the events in the files.")] = None,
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
    segment_length: Annotated[int | None, _option("--segment-length", "N", "Cut in time, every N samples.")] = None,
    segment_channels: Annotated[int | None, _option("--segment-channels", "N", "Cut along the fibre too.")] = None,
    whole: Annotated[bool, Option("--whole", help="Keep each unbroken record as one segment.")] = False,
    layout: Annotated[str | None, _option("--layout", "LEVELS", "What folders name, such as day/label.")] = None,
    label: Annotated[str | None, _option("--label", "NAME", "One class for every file.")] = None,
    rename: Annotated[list[str] | None, _option("--rename", "OLD=NEW", "Rename a class; repeatable.")] = None,
    background: Annotated[str | None, _option("--background", "NAME", "The class that raises no alarm.")] = None,
    unlogged: Annotated[str | None, _option("--unlogged", "background|skip", "Time outside the events.")] = None,
    margin: Annotated[float | None, _option("--margin", "SECONDS", "Not background, around an event.")] = None,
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
