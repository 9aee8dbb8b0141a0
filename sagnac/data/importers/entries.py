"""What folders and lists say about files before any is opened, and what an import finds on its way."""

import logging
import unicodedata
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sagnac.errors import SagnacError

logger = logging.getLogger("sagnac")

_SPLITS = {
    **dict.fromkeys(("train", "training", "val", "valid", "validation", "dev"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Span(NamedTuple):
    """A range in time or along the fibre. `clock` is in nanoseconds since 1970, UTC."""

    unit: Literal["sample", "s", "clock", "channel", "m"]
    start: float
    end: float


class Source(NamedTuple):
    """A file, with what is needed to open it."""

    path: str
    name: str
    """What messages and the `source` column call it: its path within the imported folder."""
    sagnac_path: str | None = None
    sagnac_channel: int | None = None
    sample_rate_hz: float | None = None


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


@dataclass(frozen=True)
class Listing:
    """Everything that the user pointed at."""

    sources: list[Source]
    entries: list[Entry]
    file_is_segment: bool = False
    is_event_log: bool = False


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
        return SagnacError(f"{len(self.bad):,} of the inputs cannot be imported:\n{self._bad_lines()}\n{remedy}")

    def tell(self) -> None:
        for text in self.assumptions:
            logger.info("Assumed: %s", text)
        for text in self.notes:
            logger.warning("%s", text)
        if self.bad:
            logger.warning("Skipped %d of the inputs:\n%s", len(self.bad), self._bad_lines())

    def _bad_lines(self) -> str:
        return "\n".join(f"  {name}: {cause}" for name, cause in sorted(self.bad.items()))


def split_named(name: str) -> str | None:
    """The side that a folder or a cell names. Validation data joins training, from which `bench` draws its own."""
    return _SPLITS.get(name.strip().casefold())


def clean_name(text: str) -> str:
    """`text` as it looks: macOS stores accents apart from their letters, and other bytes may not be UTF-8."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode()).strip()


def some(names: list[str], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
