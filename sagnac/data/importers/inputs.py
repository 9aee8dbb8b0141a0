"""What the user asks for, what folders and lists say about files, and what an import finds on its way."""

import logging
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date as Date
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from sagnac.data import units as notation
from sagnac.errors import SagnacError
from sagnac.settings import Settings, resolve

TIME_CODES = {
    **dict.fromkeys("ymdHMS", r"\d\d"), "Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "b": "[A-Za-z]{3}",
    "z": r"(?:Z|[-+]\d\d:?\d\d)",
}  # fmt: skip
"""What each of `strptime`'s codes matches in a file's name."""
LEVELS = ("label", "recording", "day", "split", "*")
logger = logging.getLogger("sagnac")

EXTENSIONS = (
    ".mat", ".npy", ".npz", ".h5", ".hdf5", ".hdf", ".he5", ".nc", ".jld2", ".tdms", ".sgy", ".segy", ".das", ".raw",
    ".wav",
)  # fmt: skip
TEXT_EXTENSIONS = (".csv", ".tsv", ".txt", ".dat")
BINARY_EXTENSIONS = (".bin", ".dat", ".pcm", ".raw")
ALL_EXTENSIONS = (*EXTENSIONS, *TEXT_EXTENSIONS, *BINARY_EXTENSIONS)
_SPLITS = {
    **dict.fromkeys(("train", "training", "val", "valid", "validation", "dev"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class ImportOptions(Settings):
    """Every option is unset by default, and then comes from the files or from the stated defaults."""

    sample_rate_hz: float | None = Field(None, gt=0, description="Samples a second on each channel.")
    quantity: str | None = Field(None, description="What the samples measure: intensity, phase, strain_rate...")
    units: str | None = Field(None, description="Units of the samples.")
    channel_spacing_m: float | None = Field(None, gt=0, description="Distance between channels.")
    gauge_length_m: float | None = Field(None, gt=0, description="The length over which a channel measures.")
    variable: str | None = Field(None, description="The array to read, in files that hold several.")
    time_axis: int | None = Field(None, ge=-2, le=1, description="The axis of an array along which time runs.")
    dtype: str | None = Field(None, description="The type of the samples in headerless files, such as int16 or >f4.")
    channel_count: int | None = Field(None, ge=1, description="Channels in a headerless file.")
    name_time: str | None = Field(None, description="How a file's name gives its start, such as %H%M%S.")
    date: Date | None = Field(None, description="The date of names and logs that give only a time of day.")
    channels: str | None = Field(None, description="The channels to keep, such as 10:22 or middle:12.")
    sagnac_channel: int | None = Field(None, ge=0, description="The channel that holds the Sagnac signal.")
    sagnac_rate_hz: float | None = Field(None, gt=0, description="Its rate, if that differs and is not stated.")
    segment_length: int | None = Field(None, ge=2, description="Samples in a segment.")
    segment_channels: int | None = Field(None, ge=1, description="Channels in a segment.")
    whole: bool = Field(False, description="Keep each unbroken record as one segment.")
    layout: str | None = Field(None, description="What each level of folders names, such as day/label.")
    label: str | None = Field(None, description="One class for every file.")
    rename: dict[str, str] = Field({}, description="New names for classes.")
    background_class: str | None = Field(None, description="The class that raises no alarm.")
    unlogged: Literal["background", "skip"] | None = Field(None, description="What time outside events becomes.")
    margin_s: float | None = Field(None, ge=0, description="Time around an event that is not background.")
    timezone: str = Field("UTC", description="The zone of clock times that state none, and of days.")
    skip_bad: bool = Field(False, description="Import the good files and record the bad ones.")

    @property
    def names_give_dates(self) -> bool:
        return "%y" in (self.name_time or "").casefold()

    @field_validator("layout")
    @classmethod
    def _names_known_levels(cls, layout: str | None) -> str | None:
        if layout is not None and not set(layout.split("/")).issubset(LEVELS):
            raise ValueError(f"{layout!r} must join some of {', '.join(LEVELS)} with slashes, such as day/label")
        return layout

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            return notation.zone_named(name)
        except notation.BadCell:
            raise ValueError(f"{name!r} is not a time zone; name one such as Asia/Shanghai or UTC+8") from None

    @field_validator("dtype", mode="before")
    @classmethod
    def _is_a_type_of_number(cls, name: Any) -> str:
        with suppress(TypeError, ValueError, SyntaxError):
            # NumPy reads `float` and `int` as 64 bits, where an acquisition program means 32.
            if np.dtype(name).kind in "iuf" and name not in ("float", "int", "uint", "long"):
                return np.dtype(name).str
        raise ValueError(
            f"{name!r} is not a type of a stated size; name one such as int16, float32 or >i2 (big-endian)"
        )

    @field_validator("name_time")
    @classmethod
    def _gives_a_time(cls, pattern: str) -> str:
        codes = re.findall(r"%(.?)", pattern)
        is_whole_date = set(codes).isdisjoint("Yymbdj") or not set(codes).isdisjoint("Yy")
        if not (set(codes) <= TIME_CODES.keys() and len(set(codes)) == len(codes) and "H" in codes and is_whole_date):
            known = " ".join(f"%{code}" for code in TIME_CODES)
            raise ValueError(
                f"{pattern!r} must give a time, and a whole date or none, such as %Y%m%d_%H%M%S; use {known}"
            )
        return pattern

    @field_validator("channels")
    @classmethod
    def _is_a_range(cls, text: str) -> str:
        try:
            channel_span(text)
        except notation.BadCell as fault:
            raise ValueError(f"{text!r}: {fault}, or middle:12") from None
        return text


def read_options(given: Mapping[str, Any]) -> ImportOptions:
    """Validate keyword arguments. A message gives a bad value under its command-line option."""
    try:
        return resolve(ImportOptions, {key: value for key, value in given.items() if value is not None}, None, "import")
    except SagnacError as error:
        keys = "|".join(ImportOptions.model_fields)
        raise SagnacError(re.sub(rf"(?<=[:;] )({keys})(?= is |:)", lambda key: option_of(key[0]), str(error))) from None


def option_of(key: str) -> str:
    return "--" + re.sub(r"_(hz|m|s|class)$", "", key).replace("_", "-")


class BadFile(Exception):
    """Why a file cannot be imported, without its name."""


class Span(NamedTuple):
    """A range in time or along the fibre. `clock` is in nanoseconds since 1970, UTC."""

    unit: Literal["sample", "s", "clock", "channel", "middle", "m"]
    start: float
    end: float
    doubt_s: float = 0.0
    """How far the event may reach beyond times that are written to the minute."""


def channel_span(text: str) -> Span:
    """The value of `--channels`."""
    if found := re.fullmatch(r"middle[: ]?([1-9]\d*)", text):
        return Span("middle", 0, int(found[1]))
    return Span("channel", *notation.channel_range(text))


class Source(NamedTuple):
    """A file, with what is needed to open it."""

    path: str
    name: str
    """What messages and the `source` column call it: its path within the imported folder."""
    sagnac_path: str | None = None
    sagnac_channel: int | None = None
    sample_rate_hz: float | None = None
    start_ns: int | None = None
    """The start that its name gives."""


class Entry(NamedTuple):
    """A file in a folder, or a row of a manifest or of an event log. A logged event may name no file."""

    source: Source | None
    label: str = ""
    recording: str = ""
    day: str = ""
    split: str = ""
    time: Span | None = None
    place: Span | None = None
    row: str = ""
    """Where a list states it, for messages."""
    is_guessed: bool = False
    """Nothing states its recording, and its file stands in."""
    runs_on: bool = False
    """Its span may go on into the files that follow its own by name."""


@dataclass(frozen=True)
class Listing:
    """Everything that the user pointed at."""

    sources: list[Source]
    entries: list[Entry]
    file_is_segment: bool = False
    is_event_log: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """What a published dataset's files leave unstated, under the names of `ImportOptions`."""


@dataclass
class Findings:
    """What an import assumed, left out and found wrong. Each is printed, and stored in the dataset."""

    assumptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    bad: dict[str, str] = field(default_factory=dict)
    """The cause for each file or row that cannot be imported."""

    def assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def refusal(self, *, can_skip: bool) -> SagnacError:
        """One message that names every bad file."""
        name, cause = next(iter(self.bad.items()))
        if not can_skip and len(set(self.bad.values())) == 1 and not 1 < len(self.bad) <= 10:
            others = f" (and {len(self.bad) - 1:,} other files)" if len(self.bad) > 1 else ""
            return SagnacError(f"{name}{others}: {cause}")
        remedy = "Put that right, or add --skip-bad to import the rest." if can_skip else "Nothing is left to import."
        return SagnacError(f"{len(self.bad):,} of the inputs cannot be imported:\n{self.bad_lines()}\n{remedy}")

    def tell(self) -> None:
        for text in self.assumptions:
            logger.info("Assumed: %s", text)
        for text in self.notes:
            logger.warning("%s", text)
        if self.bad:
            logger.warning("Skipped %d of the inputs:\n%s", len(self.bad), self.bad_lines())

    def bad_lines(self) -> str:
        return "\n".join(f"  {name}: {cause}" for name, cause in sorted(self.bad.items()))


def absolute_path(path: str | Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (a link keeps its own name)


def split_named(name: str) -> str | None:
    """The side that a folder or a cell names. Validation data joins training, from which `bench` draws its own."""
    return _SPLITS.get(name.strip().casefold())


def key_of(name: str) -> str:
    """The name of a column or a variable, without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def some(names: list[str], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
