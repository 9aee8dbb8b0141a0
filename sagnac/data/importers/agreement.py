"""What the files have in common. One that differs from most is bad."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from sagnac.data.importers.entries import Findings, some
from sagnac.data.importers.options import ImportOptions
from sagnac.data.importers.parts import Part
from sagnac.data.schema import quantity_named
from sagnac.errors import SagnacError

_SAME_WITHIN = 1e-4
STATED = {
    "sample_rate_hz": ("rate in Hz", "--sample-rate"),
    "quantity": ("quantity", "--quantity"),
    "units": ("unit", "--units"),
    "channel_spacing_m": ("channel spacing in metres", "--channel-spacing"),
    "gauge_length_m": ("gauge length in metres", ""),
}
"""The meaning and the option of each value that files may state."""


def agree(parts: list[Part], options: ImportOptions, defaults: Mapping[str, Any], findings: Findings) -> list[Part]:
    """The parts that agree with most, with their metadata completed from `options`, then from `defaults`."""
    for name in STATED:
        parts = _settle(parts, name, options, defaults.get(name), findings)
    parts = _keep_commonest(parts, lambda part: part.loop is not None, _has_or_lacks_loop, findings)
    if any(part.record.axis_is_assumed for part in parts):
        findings.assume("the longer axis of each array is time (--time-axis)")
    if any(part.loop_ratio != (1, 1) for part in parts):
        findings.note("The Sagnac signal is resampled to the rate of the φ-OTDR.")
    if any(part.loop and part.loop.n_samples != part.record.n_samples for part in parts):
        findings.assume("each Sagnac signal starts with its φ-OTDR record")
    if short := [part.source.name for part in parts if part.record.ends_early]:
        findings.note(f"These files end before their header says, and what they hold is imported: {some(short)}.")
    return parts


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
        remedy = f"state it with {option}" if None in (value, usual) and option else "import it into another dataset"
        return f"its {meaning} is {shown(value)}, and that of most files is {shown(usual)}; {remedy}"

    parts = _keep_commonest(parts, value_of, cause, findings)
    if not parts:
        return parts
    value: Any = value_of(parts[0])
    value = given if given is not None and not is_same(given, value) and None not in counts else value
    return parts if set(counts) == {value} else [part.stating(**{name: value}) for part in parts]


def is_same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_SAME_WITHIN)
    return bool(one == other)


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
