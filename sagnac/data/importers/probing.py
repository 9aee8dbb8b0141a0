"""One pass over every file, before anything is written, that finds each bad one and what the rest have in common."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sagnac.data.importers import formats
from sagnac.data.importers.entries import Findings, Source, some
from sagnac.data.importers.formats.record import BadFile, Record
from sagnac.data.importers.options import ImportOptions
from sagnac.data.importers.parts import Part, with_loop
from sagnac.data.schema import quantity_named
from sagnac.errors import SagnacError
from sagnac.jobs import run_units

_FILES_A_UNIT = 64
_SAME_WITHIN = 1e-4
_STATED = {
    "sample_rate_hz": ("rate in Hz", "--sample-rate"),
    "quantity": ("quantity", "--quantity"),
    "units": ("unit", "--units"),
    "channel_spacing_m": ("channel spacing in metres", "--channel-spacing"),
    "gauge_length_m": ("gauge length in metres", ""),
}


def probe_all(
    sources: list[Source], options: ImportOptions, defaults: Mapping[str, Any], findings: Findings
) -> list[Part]:
    """The parts of every good file, with their metadata completed from `options`, then from `defaults`."""
    size = max(1, min(_FILES_A_UNIT, len(sources) // 16))
    units = [sources[start : start + size] for start in range(0, len(sources), size)]
    found = run_units(partial(_probe_some, options), units, "Checking files", threads=2)
    parts: list[Part] = []
    for source, result in zip(sources, (result for unit in found for result in unit), strict=True):
        if isinstance(result, str):
            findings.bad[source.name] = result
        else:
            parts += result
    for name in _STATED:
        parts = _settle(parts, name, options, defaults.get(name), findings)
    parts = keep_commonest(parts, lambda part: part.loop is not None, _has_or_lacks_loop, findings)
    if any(part.record.axis_is_assumed for part in parts):
        findings.assume("the longer axis of each array is time (--time-axis)")
    if any(part.loop_ratio != (1, 1) for part in parts):
        findings.note("The Sagnac signal is resampled to the rate of the φ-OTDR.")
    if any(part.loop and part.loop.n_samples != part.record.n_samples for part in parts):
        findings.assume("each Sagnac signal starts with its φ-OTDR record")
    if short := [part.source.name for part in parts if part.record.ends_early]:
        findings.note(f"These files end before their header says, and what they hold is imported: {some(short)}.")
    return parts


def _probe_some(options: ImportOptions, sources: list[Source]) -> list[list[Part] | str]:
    results: list[list[Part] | str] = []
    for source in sources:
        try:
            results.append(_probe(source, options))
        except BadFile as cause:
            results.append(str(cause))
    return results


def _probe(source: Source, options: ImportOptions) -> list[Part]:
    records, loop = formats.probe(source.path, options)
    if source.sample_rate_hz is not None:
        if not _same(records[0].sample_rate_hz or source.sample_rate_hz, source.sample_rate_hz):
            raise BadFile(f"it states {records[0].sample_rate_hz:g} Hz, and its row {source.sample_rate_hz:g} Hz")
        records = [record._replace(sample_rate_hz=source.sample_rate_hz) for record in records]
    channel = options.sagnac_channel if source.sagnac_channel is None else source.sagnac_channel
    if source.sagnac_path is not None:
        loop = _probe_loop(source.sagnac_path, options)
    if loop is None and channel is None:
        return [Part(source, record) for record in records]
    if loop is not None and len(records) > 1:
        raise BadFile("its clock has gaps, so a Sagnac file cannot be matched to it; save each stretch apart")
    rates_hz = (options.sample_rate_hz, options.sagnac_rate_hz)
    return [with_loop(Part(source, record), loop or record, channel, rates_hz) for record in records]


def _probe_loop(path: str, options: ImportOptions) -> Record:
    try:
        records, loop = formats.probe(path, options.model_copy(update={"variable": None, "time_axis": None}))
    except BadFile as cause:
        raise BadFile(f"its Sagnac file {path} is bad: {cause}") from None
    return loop or records[0]


def _has_or_lacks_loop(has_loop: bool, _: bool) -> str:
    return "it has a Sagnac signal, and most files have none" if has_loop else "it has no Sagnac signal, and most have"


def _settle(parts: list[Part], name: str, options: ImportOptions, default: Any, findings: Findings) -> list[Part]:
    """Give every part one value of the metadata `name`. Files that state another are bad, whatever the options."""
    meaning, option = _STATED[name]
    given = quantity_named(options.quantity) if name == "quantity" else getattr(options, name, None)
    counts = Counter(getattr(part.record, name) for part in parts)
    stated = next((value for value, _ in counts.most_common() if value is not None), None)
    if None not in (given, stated) and not _same(given, stated):
        if name == "sample_rate_hz" and any(part.record.start_ns is not None for part in parts):
            raise SagnacError(f"{option} is {given:g}, and the files' clocks run at {stated:g} Hz; leave it out")
        if None not in counts:
            findings.note(f"The files state a {meaning} of {_shown(stated)}, and {option} makes it {_shown(given)}.")
    if given is None and default is not None and None in counts:
        findings.assume(f"the {meaning} is {_shown(default)}, which the files do not state ({option})")
    unstated = default if given is None else given

    def value_of(part: Part) -> Any:
        value = getattr(part.record, name)
        value = unstated if value is None else value
        return stated if _same(value, stated) else value

    def cause(value: Any, usual: Any) -> str:
        remedy = f"state it with {option}" if None in (value, usual) and option else "import it into another dataset"
        return f"its {meaning} is {_shown(value)}, and that of most files is {_shown(usual)}; {remedy}"

    parts = keep_commonest(parts, value_of, cause, findings)
    if not parts:
        return parts
    value: Any = value_of(parts[0])
    value = given if given is not None and not _same(given, value) and None not in counts else value
    return parts if set(counts) == {value} else [part.stating(**{name: value}) for part in parts]


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_SAME_WITHIN)
    return bool(one == other)


def _shown(value: Any) -> str:
    return "unknown" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def keep_commonest(
    parts: list[Part], key: Callable[[Part], Any], cause: Callable[[Any, Any], str], findings: Findings
) -> list[Part]:
    """The parts whose `key` is the commonest. The others' files are bad, for `cause(theirs, commonest)`."""
    values = [key(part) for part in parts]
    for usual, _ in Counter(values).most_common(1):
        odd = {
            part.source.name: cause(value, usual) for part, value in zip(parts, values, strict=True) if value != usual
        }
        findings.bad.update(odd)
        return [part for part in parts if part.source.name not in odd]
    return []
