"""Settling on one rate, quantity, unit and geometry for all the files. A file that disagrees with most is bad."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from sagnac.data.importers.inputs import Findings, ImportOptions, some
from sagnac.data.importers.reading import Part
from sagnac.data.importers.reading.record import is_same
from sagnac.data.schema import UNKNOWN, Header
from sagnac.data.units import conversion, quantity_named
from sagnac.errors import SagnacError

STATED = {
    "sample_rate_hz": ("rate in Hz", "--sample-rate"),
    "quantity": ("quantity", "--quantity"),
    "units": ("unit", "--units"),
    "channel_spacing_m": ("channel spacing in metres", "--channel-spacing"),
    "gauge_length_m": ("gauge length in metres", "--gauge-length"),
}
"""The meaning and the option of each value that files may state."""


def agree(
    parts: list[Part], options: ImportOptions, defaults: Mapping[str, Any], old: Header | None, findings: Findings
) -> list[Part]:
    """The parts that agree with most, with their metadata completed from `options`, then from `defaults`."""
    parts = _in_one_unit(parts, old.units if old and old.units != UNKNOWN else None)
    for name in STATED:
        parts = _settle(parts, name, options, defaults.get(name), findings)
    parts = _keep_commonest(parts, lambda part: part.loop is not None, _has_or_lacks_loop, findings)
    if all(part.record.format == "WAV" for part in parts):  # each type has its own full scale
        cause = "its samples are {}, and those of most files are {}; save all in one encoding".format
        parts = _keep_commonest(parts, lambda part: part.record.dtype, cause, findings)
    for text in dict.fromkeys(text for part in parts for text in part.record.assumptions):
        findings.assume(text)
    if options.timezone != "UTC" and not options.name_time and any(part.record.start_ns for part in parts):
        findings.assume("times within the files are UTC, unless they state an offset")
    if any(part.loop_ratio != (1, 1) for part in parts):
        findings.note("The Sagnac signal is resampled to the rate of the φ-OTDR.")
    if any(part.loop and part.loop.n_samples != part.record.n_samples for part in parts):
        findings.assume("each Sagnac signal starts with its φ-OTDR record")
    for text in dict.fromkeys(text for part in parts for text in part.record.notes):
        findings.note(f"{text}: {some([part.source.name for part in parts if text in part.record.notes])}.")
    return parts


def _in_one_unit(parts: list[Part], unit: str | None) -> list[Part]:
    """Samples in `unit`, or else in the commonest one, wherever their own converts to it."""
    stated = Counter(part.record.units for part in parts if part.record.units)
    unit = unit or max(stated, key=stated.__getitem__, default="")

    def converted(part: Part) -> Part:
        record = part.record
        if record.units in (None, unit) or (factor := conversion(record.units, unit)) is None:
            return part
        if factor != 1:
            record = record.scaled(factor).noting(f"These files are converted from {record.units} to {unit}")
        return part._replace(record=record._replace(units=unit))

    return [converted(part) for part in parts]


def _has_or_lacks_loop(has_loop: bool, _: bool) -> str:
    return "it has a Sagnac signal, and most files have none" if has_loop else "it has no Sagnac signal, and most have"


def _settle(parts: list[Part], name: str, options: ImportOptions, default: Any, findings: Findings) -> list[Part]:
    """Give every part one value of the metadata `name`. Files that state another are bad, whatever the options."""
    meaning, option = STATED[name]
    given = quantity_named(options.quantity) if name == "quantity" else getattr(options, name, None)
    counts = Counter(getattr(part.record, name) for part in parts)
    stated = next((value for value, _ in counts.most_common() if value is not None), None)
    if None not in (given, stated) and not is_same(given, stated):
        if name == "sample_rate_hz" and any(part.record.start_ns is not None for part in parts):
            raise SagnacError(f"{option} is {given:g}, and the files' clocks run at {stated:g} Hz; leave it out")
        if None not in counts:
            findings.note(f"The files state a {meaning} of {shown(stated)}, and {option} makes it {shown(given)}.")
    if given is None and default is not None and None in counts:
        findings.assume(f"the {meaning} is {shown(default)}, which the files do not state ({option})")
    unstated = default if given is None else given

    def value_of(part: Part) -> Any:
        value = getattr(part.record, name)
        value = unstated if value is None else value
        return stated if is_same(value, stated) else value

    def cause(value: Any, usual: Any) -> str:
        remedy = f"state it with {option}" if None in (value, usual) else "import it into another dataset"
        return f"its {meaning} is {shown(value)}, and that of most files is {shown(usual)}; {remedy}"

    parts = _keep_commonest(parts, value_of, cause, findings)
    if not parts:
        return parts
    value: Any = value_of(parts[0])
    value = given if given is not None and not is_same(given, value) and None not in counts else value
    return parts if set(counts) == {value} else [part.stating(**{name: value}) for part in parts]


def shown(value: Any) -> str:
    if isinstance(value, bool | None):
        return {None: "unknown", True: "present", False: "absent"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def _keep_commonest(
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
