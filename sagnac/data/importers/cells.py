"""Numbers and clock times as people type them. A cell that could mean two things raises `BadCell`."""

import math
import re
from contextlib import suppress

import pandas as pd

_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?P<mark>[.,'\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_MONTH_BY_NAME = re.compile(r"(\d{1,2}[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d{1,2},? )\d{4},? +\d{1,2}:\d\d.*")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}[T _]+\d{1,2}:\d\d.*|\d{8}T\d{6}.*")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}),?[T ]+(\d{1,2}:\d\d.*)")
_ISO_FORM = "write it as 2024-02-01 14:23:40"


class BadCell(Exception):
    """What is wrong with a cell, and the remedy."""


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


def point_may_group(numbers: list[str]) -> str | None:
    """A number such as 1.500 beside whole numbers such as 500, when nothing shows that the point is a decimal one."""
    pointed = [text for text in numbers if "." in text and "," not in text]
    return pointed[0] if 0 < len(pointed) < len(numbers) and all(map(_GROUPED.fullmatch, pointed)) else None


def count(text: str) -> int:
    """A sample or channel number."""
    if _GROUPED.fullmatch(text):
        raise BadCell("it must be a whole number, written without a thousands separator")
    if (value := number(text)) < 0 or not value.is_integer():
        raise BadCell("it must be a whole number from 0; for seconds or metres, end the column's name in _s or _m")
    return int(value)


def channel_range(text: str) -> tuple[int, int]:
    """`10:22` as in Python, or `10-21` as in prose: both are twelve channels."""
    if (found := re.fullmatch(r"(\d+) *([:–-]) *(\d+)", text)) is None:
        raise BadCell("it must be a range, such as 10-21 or 10:22 for the same twelve channels")
    return int(found[1]), int(found[3]) + (found[2] != ":")


def is_clock(text: str) -> bool:
    return ":" in text or _YEAR_FIRST.fullmatch(text) is not None


def clock_ns(text: str, day: str, timezone: str) -> int:
    """Nanoseconds since 1970, UTC. A time of day takes its date from `day`, and one without a zone is in `timezone`."""
    text = re.sub(r"(:\d\d),(\d)", r"\1.\2", text)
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
    if re.search(r"(UTC|GMT) ?[+-]", text):  # date parsers read UTC+8 as eight hours behind
        text = re.sub(r" ?(UTC|GMT) ?([+-])(\d\d?):?(\d\d)?$", lambda m: f"{m[2]}{m[3]:0>2}:{m[4] or '00'}", text)
    try:
        stamp = pd.Timestamp(text.replace("_", " "))
        return int((stamp if stamp.tzinfo else stamp.tz_localize(timezone)).as_unit("ns").value)
    except ValueError:
        raise BadCell(f"it is not one moment in {timezone}; {_ISO_FORM}, with its offset if clocks changed") from None
