"""The commands that make a dataset or look into one."""

import json
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from sagnac.cli.app import app
from sagnac.cli.options import Assignments, DatasetPath, Output, Overwrite, Scheduler, Workers
from sagnac.errors import SagnacError


@app.command()
def simulate(
    scenario: Annotated[
        str,
        Argument(
            metavar="SCENARIO", help="A TOML file, or a preset: paper, A, B, C, long-tail, bjtu, street or probe."
        ),
    ],
    output: Annotated[Path | None, Option("--output", "-o", metavar="D.zarr", help="Where to write it.")] = None,
    segments: Annotated[int | None, Option(metavar="N", help="Scale the class counts to this total.")] = None,
    seed: Annotated[int, Option(metavar="S", help="Another seed gives other fibres and events.")] = 0,
    assignments: Assignments = None,
    record: Annotated[float | None, Option(metavar="SECONDS", help="Write one continuous record instead.")] = None,
    background: Annotated[
        Path | None, Option(metavar="SITE.zarr", help="Lay the threats over this dataset's real background.")
    ] = None,
    strain: Annotated[
        Path | None,
        Option(metavar="FIELD", help="Sense this strain field (.npy, .npz or zarr) in place of the events."),
    ] = None,
    show: Annotated[bool, Option("--show", help="Print the scenario as editable TOML, and simulate nothing.")] = False,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate a labelled dataset, from the events to the detectors."""
    from sagnac.settings import parse_assignments

    settings = parse_assignments(assignments)
    if show:
        from sagnac.scenarios.loading import show_scenario

        echo(show_scenario(scenario, settings), nl=False)
        return
    if output is None:
        raise SagnacError("no output is named; add -o D.zarr, or --show to print the scenario")

    from sagnac.jobs import cluster
    from sagnac.scenarios.simulate import simulate

    with cluster(workers, scheduler):
        dataset = simulate(
            scenario,
            output,
            segments=segments,
            seed=seed,
            settings=settings,
            record_s=record,
            background=background,
            strain=strain,
            overwrite=overwrite,
        )
    count, channels, samples = dataset["otdr"].shape
    content = f"{count:,} segments" if record is None else f"a record with {len(dataset.attrs['events'])} events"
    echo(f"Wrote {output}: {content}, {channels} channels x {samples:,} samples")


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
    echo(f"Wrote {path}, and real beside simulated in {path.with_suffix('.png')}")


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


@app.command()
def plot(
    dataset: DatasetPath,
    output: Output,
    segments: Annotated[
        list[int] | None, Option("--segment", metavar="N", help="Draw this segment, not one a class; repeatable.")
    ] = None,
    band: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Only these frequencies, in Hz; either may be left out.")
    ] = None,
    channel: Annotated[
        int | None, Option(metavar="N", help="The channel of the trace and spectrogram, not the most active.")
    ] = None,
    span: Annotated[
        str | None, Option(metavar="START,END", help="Only these seconds of each segment; either may be left out.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a waterfall, a trace and a spectrogram of each class, as PNG, SVG or PDF."""
    import sagnac

    limits = {"band": _range("--band", band), "span": _range("--span", span)}
    sagnac.plot(dataset, output, segments=segments, channel=channel, overwrite=overwrite, **limits)
    echo(output)


def _range(option: str, text: str | None) -> tuple[float | None, float | None] | None:
    """`5,50`, `5:50` or `5-50`."""
    if text is None:
        return None
    try:
        low, high = (float(end) if end.strip() else None for end in re.split(r"[,:]|(?<=[\d ])-", text))
    except ValueError:
        raise SagnacError(f"{option} is {text}; give two numbers with a comma between them, such as 5,50") from None
    return low, high


@app.command()
def align(
    dataset: DatasetPath,
    output: Output,
    engine: Annotated[
        str, Option(help="float, fixed (the FPGA core's bit-true model) or rtl (its Verilog).")
    ] = "float",
    assignments: Assignments = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find each segment's lag between the Sagnac and φ-OTDR streams."""
    from sagnac.bench.signals.align.table import align
    from sagnac.jobs import cluster
    from sagnac.settings import parse_assignments

    with cluster(workers, scheduler):
        align(dataset, output, engine=engine, settings=parse_assignments(assignments), overwrite=overwrite)
    echo(f"Wrote {output}")
