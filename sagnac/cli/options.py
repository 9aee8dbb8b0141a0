"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DatasetPath = Annotated[Path, Argument(metavar="D.zarr", help="A dataset.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write the result.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that sagnac wrote earlier.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting; repeatable.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings, such as a run's settings.toml.")]
Workers = Annotated[int | None, Option(metavar="N", help="Run on N local processes.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster with shared storage.")]
Routes = Annotated[str | None, Option(metavar="A,B", help="Built-in routes, or your own as module:name.")]
Split = Annotated[
    str | None, Option(metavar="recording|day|given|segment", help="What stays on one side. Default: recording.")
]
Folds = Annotated[int | None, Option(metavar="K", help="Test every group once, in K folds.")]
Sensors = Annotated[
    str | None,
    Option("--inputs", metavar="otdr|sagnac|hybrid", help="Default: hybrid where there is a Sagnac channel."),
]
Report = Annotated[bool, Option(help="Write report.html and its figures.")]
Datasets = Annotated[list[Path], Argument(metavar="D.zarr...", help="One dataset, or several to pool.")]
SplitSeed = Annotated[int | None, Option(metavar="S", help="Fixes the split. Default: 0.")]
Seeds = Annotated[int | None, Option(metavar="N", help="Train each route N times.")]
ModelPath = Annotated[Path, Argument(metavar="RUN/models/ROUTE", help="A model that `bench` or `train` saved.")]
Nar = Annotated[
    float | None, Option(metavar="RATE", help="Alarm at the threshold that gave this NAR on validation data.")
]
SampleRate = Annotated[float | None, Option("--sample-rate", metavar="HZ", help="Where the files state none.")]
Quantity = Annotated[str | None, Option("--quantity", metavar="Q", help="intensity, phase, strain_rate...")]
ChannelSpacing = Annotated[float | None, Option("--channel-spacing", metavar="M", help="Metres between channels.")]
Variable = Annotated[str | None, Option("--variable", metavar="NAME", help="The array to read, of several.")]
TimeAxis = Annotated[int | None, Option("--time-axis", metavar="N", help="0 if each row is a moment, else 1.")]
SagnacChannel = Annotated[int | None, Option("--sagnac-channel", metavar="N", help="The Sagnac channel, from 0.")]
Units = Annotated[str | None, Option("--units", metavar="U", help="Units of the samples, such as rad.")]
Dtype = Annotated[str | None, Option("--dtype", metavar="TYPE", help="Of a headerless file, such as int16 or >f4.")]
ChannelCount = Annotated[int | None, Option("--channel-count", metavar="N", help="Channels in a headerless file.")]
NameTime = Annotated[str | None, Option("--name-time", metavar="FORMAT", help="The start in a name, such as %H%M%S.")]
Date = Annotated[str | None, Option("--date", metavar="YYYY-MM-DD", help="Where names or logs give only a time.")]
Channels = Annotated[str | None, Option("--channels", metavar="RANGE", help="Keep only these: 10:22, or middle:12.")]
SagnacRate = Annotated[float | None, Option("--sagnac-rate", metavar="HZ", help="Its rate, if another.")]
Timezone = Annotated[str | None, Option("--timezone", metavar="ZONE", help="Of logs, names and days; default UTC.")]
GaugeLength = Annotated[
    float | None, Option("--gauge-length", metavar="M", help="Metres over which a channel measures.")
]
StartFrom = Annotated[
    str | None, Option(metavar="MODEL", help="Fine-tune this saved network. Its route is then the default.")
]
