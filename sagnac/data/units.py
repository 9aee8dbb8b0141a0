"""Units, numbers and clock times as people and instruments write them. Text that is unclear raises `BadCell`."""

import math
import re
import threading
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import pandas as pd

UNIT = r"[kmg]?hz|[mµμun]?s|m?sec|(?:milli|micro|nano)?seconds?|min|minutes?|[kcm]?m|(?:kilo)?met(?:er|re)s?|ft|feet"
"""The units of rate, time and length that may end the name of a variable or a column, in any case."""
ZONE = r"(?:UTC|GMT)(?: ?(?P<sign>[-+−]) ?(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?"
FIRST_CLOCK_NS = 315_532_800 * 10**9
"""The start of 1980. An earlier time counts from the start of a take, or from an unknown midnight."""

_HERTZ = {"hz": "Hz", "khz": "kHz", "mhz": "MHz", "ghz": "GHz"}
_SPELLINGS: tuple[tuple[str, Any], ...] = (
    (r"^\[(.*)\]$", r"\1"),
    (r"(?i)(milli|micro|nano|pico)[ _-]?(?=strain|rad)", lambda found: found[1].lower()),
    (r"(?i)strain|rad(ian)?|second|degree|count", lambda found: found[0].lower()),
    (r"(?<=[a-z]{3})S\b|(?<=/)S(EC)?\b|(?<=/ )S(EC)?\b", "s"),
    (r"ɛ|(?<=\b[nuµμ])e\b", "ϵ"),
    (r"^(/|per )", "1/"),
    (r"(?<=\b[ms])-(\d)\b", r"^-\1"),
)
"""Ways of writing a unit that pint does not read, such as `Nano-strain/S`, `ue`, `/s` and `nm m-1 s-1`."""
_POWER = r"(?:\*\*|\^) ?-?\d(?![\d.]| ?(?:\*\*|\^))"
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_MONTH_BY_NAME = re.compile(
    r"([A-Za-z]+,? )?(\d{1,2}\.?[ -][A-Za-z]{3,9}\.?[ -]|[A-Za-z]{3,9}\.? \d{1,2},? )\d{4},? +\d{1,2}:\d\d.*"
)
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}[T _]+\d{1,2}:\d\d.*|\d{8}[T _]\d{6}.*")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}),?[T ]+(\d{1,2}:\d\d.*)")
_ISO_FORM = "write it as 2024-02-01 14:23:40"
_ONE_THREAD_IN_PINT = threading.Lock()


class BadCell(Exception):
    """What is wrong with a piece of text, and the remedy."""


@lru_cache(maxsize=256)
def conversion(unit: str, to: str) -> float | None:
    """The factor that turns values in `unit` into values in `to`; None if they are not units of one quantity.

    Strain is a pure number, so `nm/m/s` converts to `microstrain/s`. Radians and counts convert to neither.
    """
    if unit == to:
        return 1.0
    one, other = _root(unit), _root(to)
    return float(f"{one[0] / other[0]:.15g}") if one and other and one[1] == other[1] else None


def in_symbols(unit: str) -> str:
    """`unit` in one spelling, such as `nϵ / s`, or as it is if it is unknown."""
    found = _root(unit)
    return found[2] if found else unit


@lru_cache(maxsize=256)
def _root(unit: str) -> tuple[float, Any, str] | None:
    """A unit's size in base units, those units, and its symbols."""
    for typed, standard in _SPELLINGS:
        unit = re.sub(typed, standard, unit[:65].strip())
    plain, powers = re.subn(_POWER, "", unit)
    if not 0 < len(unit) <= 64 or powers > 3 or re.search(r"\*\*|\^", plain):  # pint would work out 9**9**9
        return None
    with _ONE_THREAD_IN_PINT, suppress(Exception):  # on unknown text, pint's parser raises errors of any kind
        quantity = _registry().Quantity(unit)
        root = quantity.to_root_units()
        if _registry().Quantity(0, quantity.units).to_root_units().magnitude == 0:  # not decibels or degrees Celsius
            return float(root.magnitude), root.units, re.sub(r"^1(\.0)? (?=[^/])|(?<=^1)\.0(?= /)", "", f"{quantity:~}")
    return None


@cache
def _registry() -> Any:
    import pint  # slow to import, and most files need no conversion

    registry: Any = pint.UnitRegistry()
    registry.define("strain = meter / meter = ϵ = ε = Strain")
    return registry


def quantity_named(name: str | None, units: str | None = None) -> str | None:
    """One spelling for each quantity. Some interrogators state it only through their units."""
    if name and name.strip():
        spelling = "_".join(name.casefold().replace("-", " ").split())
        return {"strainrate": "strain_rate", "unknown": None}.get(spelling, spelling)
    if units and "ϵ" in units:
        return "strain_rate" if units.endswith("/ s") else "strain" if units.endswith("ϵ") else None
    return None


def unit_named(ending: str) -> str:
    """An ending that matches `UNIT`, in the case that pint needs."""
    return _HERTZ.get(ending.casefold(), ending.casefold())


def measure(text: str, unit: str) -> float:
    """A number in `unit`, or in the unit that follows it, such as `2.5 km`."""
    if (found := re.fullmatch(rf"(.*?[\d.]) ?({UNIT})", text, re.IGNORECASE)) is None:
        return number(text)
    if (factor := conversion(unit_named(found[2]), unit)) is None:
        raise BadCell(f"{found[2]} cannot be converted to {unit}")
    return number(found[1]) * factor


def number(text: str) -> float:
    """A finite number, with a decimal point or a decimal comma."""
    text = text.replace("−", "-")
    if "," in text and _GROUPED.fullmatch(text):
        raise BadCell("its comma could mark thousands or decimals; write it with a decimal point or without the comma")
    if (found := _WITH_THOUSANDS.fullmatch(text)) and not _GROUPED.fullmatch(text):
        text = text.replace(found["mark"], "")
    with suppress(ValueError):
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    raise BadCell("it must be a plain number")


def mark_may_group(numbers: list[str], mark: str = ".") -> str | None:
    """A number such as 1.500 beside whole numbers such as 500, when nothing shows that the mark is a decimal one."""
    marked = [text for text in numbers if mark in text and not ("." in text and "," in text)]
    return marked[0] if 0 < len(marked) < len(numbers) and all(map(_GROUPED.fullmatch, marked)) else None


def count(text: str) -> int:
    """A sample or channel number."""
    if _GROUPED.fullmatch(text):
        raise BadCell("it must be a whole number, written without a thousands separator")
    if (value := number(text)) < 0 or not value.is_integer():
        raise BadCell("it must be a whole number from 0; for seconds or metres, end the column's name in _s or _m")
    return int(value)


def channel_range(text: str) -> tuple[int, int]:
    """`10:22` as in Python, or `10-21` as in prose: both are twelve channels."""
    if (found := re.fullmatch(r"(\d+) *([:–-]) *(\d+)", text)) is None or int(found[3]) < int(found[1]):
        raise BadCell("it must be a range, such as 10-21 or 10:22 for the same twelve channels")
    return int(found[1]), int(found[3]) + (found[2] != ":")


def zone_named(text: str) -> str:
    """A name such as Asia/Shanghai, or an offset such as UTC+8, as pandas takes it."""
    if found := re.fullmatch(ZONE, re.sub(r"^(?=[-+−]\d)", "UTC", text), re.IGNORECASE):
        text = f"UTC{_offset(found)}" if found["sign"] else "UTC"
    try:
        pd.Timestamp(0, tz=text or "?")
    except (KeyError, ValueError, OSError):
        raise BadCell("it is not a time zone; name one such as Asia/Shanghai or UTC+8") from None
    return text


def _offset(zone: re.Match[str]) -> str:
    return f"{'-' if zone['sign'] in ('-', '−') else '+'}{zone['hours'] or '':0>2}:{zone['minutes'] or '00'}"


def is_clock(text: str) -> bool:
    return ":" in text or _YEAR_FIRST.fullmatch(text) is not None


def clock_ns(text: str, day: str = "", timezone: str = "UTC") -> int:
    """Nanoseconds since 1970, UTC. A time of day takes its date from `day`, and one without a zone is in `timezone`."""
    text = re.sub(r"(:\d\d),(\d)", r"\1.\2", " ".join(text.split()))
    if re.match(r"\d{1,2}:\d\d", text):
        text = f"{day} {text}"
    if found := _YEAR_LAST.fullmatch(text):
        first, separator, second, year, time = found.groups()
        is_day_first = separator == "." or int(first) > 12
        if not is_day_first and int(second) <= 12 and int(first) != int(second):
            raise BadCell(f"either number could be the month; {_ISO_FORM}")
        text = f"{year}-{second}-{first} {time}" if is_day_first else f"{year}-{first}-{second} {time}"
    if not (_YEAR_FIRST.fullmatch(text) or _MONTH_BY_NAME.fullmatch(text)):
        raise BadCell(f"a clock time needs a date and a time; {_ISO_FORM}, or use start_s or start_sample")
    # Date parsers read UTC+8 as eight hours behind.
    text = re.sub(rf" ?[(\[]?{ZONE}[)\]]?", _offset, text, flags=re.IGNORECASE)
    if re.search(r":\d\d[^:]*[A-Za-z]", re.sub(r"(?i)[AP]\.?M\.?|Z$", "", text)):
        raise BadCell(f"a zone's letters can stand for several offsets; {_ISO_FORM}+01:00, or give --timezone")
    try:
        stamp = pd.Timestamp(text.replace("_", " "))
        return int((stamp if stamp.tzinfo else stamp.tz_localize(timezone)).as_unit("ns").value)
    except ValueError:
        raise BadCell(f"it is not one moment in {timezone}; {_ISO_FORM}, with its offset if clocks changed") from None
