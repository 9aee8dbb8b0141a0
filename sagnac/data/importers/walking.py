"""Finding the files in a folder, without the litter that operating systems and downloads leave."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sagnac.data.importers.entries import Findings, Source, clean_name
from sagnac.data.importers.formats import EXTENSIONS
from sagnac.errors import SagnacError

MAX_FILES = 2_000_000
LABEL_LISTS = ("label.txt", "labels.txt")
TABLE_EXTENSIONS = (".csv", ".tsv")

_LITTER = re.compile(r"\..*|~\$.*|__macosx|__pycache__|\$recycle\.bin|thumbs\.db|desktop\.ini|.*\.zarr(\.partial)?")
_UNFINISHED = (".crdownload", ".part", ".download", ".downloading", ".partial", ".aria2")


@dataclass
class Contents:
    recordings: list[Source] = field(default_factory=list)
    label_lists: list[Source] = field(default_factory=list)
    tables: list[Source] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def walk(root: Path, findings: Findings) -> Contents:
    """The files at or below `root`, by kind, in the order that a person would number them."""
    if not root.is_dir():
        return Contents([Source(str(root), clean_name(root.name))])
    contents = Contents()
    for count, source in enumerate(_files(str(root), "", set(), findings)):
        if count == MAX_FILES:
            raise SagnacError(f"{root}: it holds over {MAX_FILES:,} files, which is the limit; name a folder within it")
        name = source.name.rpartition("/")[2].casefold()
        if name.endswith(EXTENSIONS):
            contents.recordings.append(source)
        elif name in LABEL_LISTS:
            contents.label_lists.append(source)
        elif name.endswith(TABLE_EXTENSIONS):
            contents.tables.append(source)
        elif name.endswith(_UNFINISHED) and any(f"{extension}." in name for extension in EXTENSIONS):
            findings.bad[source.name] = "it is an unfinished download"
        else:
            contents.others.append(source.name)
    return contents


def _files(folder: str, prefix: str, seen: set[str], findings: Findings) -> Iterator[Source]:
    seen.add(os.path.realpath(folder))
    try:
        found = sorted(os.scandir(folder), key=lambda entry: natural_order(entry.name))
    except OSError as error:
        findings.bad[prefix or folder] = f"it cannot be opened ({error.strerror})"
        return
    for entry in found:
        name = prefix + clean_name(entry.name)
        if _LITTER.fullmatch(entry.name.casefold()):
            continue
        if not entry.is_dir():
            if entry.is_file() or not Path(entry.path).exists():  # a broken link is a missing file; a pipe is no file
                yield Source(entry.path, name)
        elif os.path.realpath(entry.path) not in seen:
            yield from _files(entry.path, f"{name}/", seen, findings)


def natural_order(name: str) -> tuple[str, str]:
    """A sort key under which `take_2` comes before `take_10`."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name.casefold()), name


def read_text(path: Path, most_bytes: int = 256 << 20) -> str:
    """The text of a list or a manifest."""
    if path.stat().st_size > most_bytes:
        raise SagnacError(
            f"{path}: too large for a list of files (the limit is {most_bytes >> 20} MiB); check the path"
        )
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SagnacError(f"{path}: not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8)") from None
