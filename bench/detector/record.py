"""Opening a record for a model: what it must state, what is converted, and what its user must be told."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sagnac.bench.detector.compatibility import BASE_UNITS, Conversion, Unstated, cautions, check_signals
from sagnac.bench.detector.model import Model
from sagnac.bench.detector.windows import SHORTEST, Scanner
from sagnac.data.importers.inputs import Findings, ImportOptions, option_of, some
from sagnac.data.in_place import open_timeline
from sagnac.data.schema import DatasetLike
from sagnac.data.timeline import Timeline, can_be_differenced, differenced
from sagnac.errors import SagnacError

_SPECTRUM_SAMPLES, _SPECTRUM_CHANNELS = 4096, 16


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    model: Model
    options: ImportOptions
    difference_m: float | None
    min_excess_db: float | None
    may_wait: bool
    """Whether a file that cannot be read is left for a later scan."""
    outputs: tuple[Path, ...]
    command: Callable[[Mapping[str, Any]], str]
    """The same scan as a command, with some options changed."""


def open_record(
    record: DatasetLike, request: Request, settled: Mapping[str, int | None] | None = None
) -> tuple[Scanner, Findings]:
    findings = Findings()
    timeline = open_timeline(record, request.options, findings, settled=settled, outputs=request.outputs)
    if findings.bad and request.may_wait:
        findings.note(f"These files are not scanned yet. --append takes each once it can:\n{findings.bad_lines()}")
        findings.bad.clear()
    if findings.bad and not request.options.skip_bad:
        raise SagnacError(
            f"{len(findings.bad):,} of the files cannot be scanned:\n{findings.bad_lines()}\n"
            "Put that right, or add --skip-bad to scan the rest, or --append if they are still being written."
        )
    if request.difference_m is not None:
        timeline = differenced(timeline, request.difference_m)
    conversion = _conversion(timeline, request)
    scanner = Scanner(request.model, timeline, conversion, gated=request.min_excess_db != 0)
    _check_size(scanner, findings)
    card, stretch = request.model.card, max(timeline.stretches, key=lambda stretch: stretch.n_samples)
    rows = timeline.read(stretch, 0, min(stretch.n_samples, scanner.length, _SPECTRUM_SAMPLES))[0]
    rows = rows[:: max(1, len(rows) // _SPECTRUM_CHANNELS)]
    notes = cautions(card.acquisition, card.front_end.preprocess.band_hz, timeline.header, rows, timeline.name)
    for note in filter(None, (conversion.note, *notes)):
        findings.note(note)
    return scanner, findings


def _conversion(timeline: Timeline, request: Request) -> Conversion:
    """Or a refusal with one command that settles all that the record leaves open."""
    card, header, name = request.model.card, timeline.header, timeline.name
    expected, causes, changes = card.acquisition, [], dict[str, Any]()
    if can_be_differenced(header) and expected.quantity in BASE_UNITS and header.channel_spacing_m:
        causes.append(
            f"{name}: its quantity is {header.quantity}, which gives strain only as a difference over a gauge"
        )
        changes["difference_m"] = expected.gauge_length_m or 10.0
        header = differenced(timeline, changes["difference_m"]).header
    if lacks_loop := card.task.inputs.has_loop and not header.has_sagnac:
        causes.append(f"{name}: it has no Sagnac channel, which the model's hybrid inputs need")
        header = replace(header, has_sagnac=True)
    while True:
        try:
            conversion = check_signals(expected, card.task.inputs, header, name, "the model")
            break
        except Unstated as lack:
            causes.append(lack.cause)
            changes |= lack.options
            header = replace(header, **lack.options)
    if not causes:
        return conversion
    stated = [option_of(key) for key in changes if key != "difference_m"]
    remedy = f"With the true {' and '.join(stated)} in place of the example, run" if stated else "Run"
    if lacks_loop:
        route = card.builder.name if card.builder else card.built_in or card.route
        train = ["sagnac", "train", *(expected.datasets or ["D.zarr"]), "-o", "model-otdr", "--route", route]
        remedy += f" `{shlex.join([*train, '--inputs', 'otdr'])}` and then"
        changes["model"] = "model-otdr"
    raise SagnacError("".join(f"{cause}.\n" for cause in causes) + f"{remedy} `{request.command(changes)}`")


def _check_size(scanner: Scanner, findings: Findings) -> None:
    timeline, width, length = scanner.timeline, scanner.windows.shape[1], scanner.length
    count, longest = timeline.header.n_channels, max(stretch.n_samples for stretch in timeline.stretches)
    if 2 * count <= width or longest < SHORTEST * length:
        raise SagnacError(
            f"{timeline.name}: it has {count} channels of {longest} unbroken samples, and the model's window needs "
            f"{width} of {length}; give a larger record"
        )
    if count < width:
        findings.note(f"{timeline.name} has {count} channels, which are mirrored to fill the model's {width}.")
    short = [stretch for stretch in timeline.stretches if stretch.n_samples < length]
    for is_scanned, fate in (
        (True, "are mirrored to fill it, so rhythms may be misjudged"),
        (False, "are not scanned"),
    ):
        if names := [s.pieces[0].source for s in short if (s.n_samples >= SHORTEST * length) == is_scanned]:
            findings.note(
                f"These are shorter than the model's window of {length:,} samples, and {fate}: {some(names)}."
            )
