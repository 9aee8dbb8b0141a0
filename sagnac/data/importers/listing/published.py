"""Public datasets whose layouts are known."""

import re
from dataclasses import replace
from pathlib import PurePath

from sagnac.data.importers.inputs import Entry, Findings, Listing

CLASSES = ("background", "dig", "knock", "water", "shake", "walk")
"""In the order in which its lists number them."""
SAMPLE_RATE_HZ = 10_000.0

# The name never gives the class: 192 background files have "walk" or "steps" in theirs.
_FILE_NAME = re.compile(r"(?P<recording>(?P<day>\d{6})_.*?)_data_\d+\b.*\.(mat|npy|npz|h5|hdf5)$", re.IGNORECASE)


def is_layout(names: list[str]) -> bool:
    return 2 * sum(_parse(name) is not None for name in names) > len(names)


def _parse(name: str) -> re.Match[str] | None:
    return _FILE_NAME.match(PurePath(name).name)


def apply(listing: Listing, findings: Findings) -> tuple[Listing, dict[str, object]]:
    """If `listing` is of this dataset: with its recordings and days, and what its files leave unstated."""
    if not is_layout([source.name for source in listing.sources]):
        return listing, {}
    findings.assume("names such as 220112_..._data_7 are the BJTU dataset's, and give the day and the recording")
    entries = [_with_recording(entry) for entry in listing.entries]
    return replace(listing, entries=entries), {"sample_rate_hz": SAMPLE_RATE_HZ, "quantity": "intensity"}


def _with_recording(entry: Entry) -> Entry:
    if entry.source is None:
        return entry
    if (parsed := _parse(entry.source.name)) is None:
        return entry._replace(recording=entry.recording or entry.source.name)
    return entry._replace(recording=entry.recording or parsed["recording"], day=entry.day or parsed["day"])
