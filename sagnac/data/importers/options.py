"""What a user can tell `import` about their files."""

import re
from collections.abc import Mapping
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from sagnac.errors import SagnacError
from sagnac.settings import Settings, resolve

LEVELS = ("label", "recording", "day", "split", "*")


class ImportOptions(Settings):
    """Every option is unset by default, and then comes from the files or from the stated defaults."""

    sample_rate_hz: float | None = Field(None, gt=0, description="Samples a second on each channel.")
    quantity: str | None = Field(None, description="What the samples measure: intensity, phase, strain_rate...")
    units: str | None = Field(None, description="Units of the samples.")
    channel_spacing_m: float | None = Field(None, gt=0, description="Distance between channels.")
    variable: str | None = Field(None, description="The array to read, in files that hold several.")
    time_axis: int | None = Field(None, ge=-2, le=1, description="The axis of an array along which time runs.")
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
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone; name one such as Asia/Shanghai") from None
        return name


def read_options(given: Mapping[str, Any]) -> ImportOptions:
    """Validate keyword arguments. A message gives a bad value under its command-line option."""
    try:
        return resolve(ImportOptions, {key: value for key, value in given.items() if value is not None}, None, "import")
    except SagnacError as error:
        keys = "|".join(ImportOptions.model_fields)
        raise SagnacError(re.sub(rf"(?<=[:;] )({keys})(?= is |:)", lambda key: option_of(key[0]), str(error))) from None


def option_of(key: str) -> str:
    return "--" + re.sub(r"_(hz|m|s|class)$", "", key).replace("_", "-")
