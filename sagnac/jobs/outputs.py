"""Outputs are built in `NAME.partial` under a lock, and take their name only when whole.

An output replaces only what the same command wrote earlier, and never an input.
"""

import atexit
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sagnac.errors import SagnacError
from sagnac.jobs.units import wait_for_units

Written = Callable[[Path], Collection[Path] | None]
"""Given an existing folder, the files and folders in it that this program wrote; None if it is not ours."""

_FIRST_LINES = {
    "align": rb"segment,lag,peak,valid,uncertainty,channels",
    "calibrate": rb"# Fitted by `sagnac calibrate` .*",
    "features": rb"segment(,(ch\d+|sagnac)_[^,]+)+",
    "predict": rb'segment,predicted,confidence,problem(,p_[^,]*|,"p_([^"]|"")*"?)+',
    "scan": rb"start_s,end_s,position_m,class,confidence,excess_db,channel,first_channel,last_channel,segment,sample"
    rb"(,start_time,end_time,timezone,source,source_start_s,start_sample,end_sample,speed_m_s,score,alarm_s)?"
    rb"|threshold,threats,detected(,(detection|false_alarms|position_error_m|delay_s|km_days|missed)\w*)+",
}
"""How each command's text file starts. One to which a user has added a column is theirs."""
_SIGNED = b"Written by `sagnac "
_MAX_LINE_BYTES = 16 << 20
_ENTRIES = {"lock", "recipe.json", "output", "done", "old", "discarded"}


class Abandoned(SagnacError):
    """A failure that repeating the command cannot get past, so the units that finished before it are not kept."""


@dataclass(frozen=True)
class Draft:
    """An output under construction."""

    path: Path
    """The folder that becomes the output."""
    done: Path
    """Where `run_units` records finished units. It lasts until the output is whole."""


def output_path(output: str | Path | None, name: str) -> Path:
    """`output` as a path; if None, `name` in a temporary folder that lasts as long as this process."""
    if output is not None:
        return Path(output).expanduser()
    folder = tempfile.mkdtemp(prefix="sagnac-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder) / name


def partial_path(path: Path) -> Path:
    """Where the output `path` is built."""
    return Path(f"{path.resolve()}.partial")


@contextmanager
def building_folder(path: Path, recipe: Mapping[str, Any], overwrite: bool, written: Written) -> Iterator[Draft]:
    """Build the folder `path`, resuming an interrupted build that had the same `recipe`.

    With `overwrite`, the old folder stays whole until the new one is, and files that a user put in it are kept.
    """

    def check() -> None:
        if _is_taken(path) and (not path.is_dir() or written(path) is None):
            raise _not_ours(path)
        refuse_existing(path, overwrite)

    with _locked_partial(path, check, written) as partial:
        target = path.resolve()
        draft = Draft(partial / "output", partial / "done")
        for done in (draft.done, *draft.path.glob("*.partial/done")):
            wait_for_units(done)
        _resume_or_restart(partial, draft, json.dumps(recipe, sort_keys=True, default=str), overwrite)
        yield draft
        check()
        if target.exists():
            target.rename(partial / "old")
        draft.path.rename(target)


@contextmanager
def building_file(
    path: Path, overwrite: bool, command: str | None = None, *, inputs: Iterable[Any] = (), beside: Path | None = None
) -> Iterator[Path]:
    """Yield a path to write, with the name of `path`, that replaces `path` once the block ends.

    `overwrite` replaces only a file of `command`, or without one a table of any command, and none of `inputs`.
    `beside` is the command's main output, if `path` is a picture that goes with it.
    """

    def check() -> None:
        if path.is_dir():
            raise SagnacError(f"{path}: it is a folder; name a file")
        if path.exists() and not _is_file_of(command, path, beside):
            raise _not_ours(path)
        refuse_existing(path, overwrite)

    refuse_inputs(path, inputs)
    with _locked_partial(path, check) as partial:
        (partial / "output").mkdir(exist_ok=True)
        draft = partial / "output" / path.name
        yield draft
        _sign_picture(command, draft)
        check()
        draft.replace(path.resolve())


def remove_output(path: Path, command: str) -> None:
    """Remove the file if `command` wrote it."""
    if _is_file_of(command, path):
        path.unlink()


def refuse_existing(path: Path, overwrite: bool) -> None:
    if _is_taken(path) and not overwrite:
        raise SagnacError(f"{path}: it already exists; choose another output or add --overwrite")


def refuse_inputs(path: Path, inputs: Iterable[Any]) -> None:
    """Refuse an output that is, or holds, one of `inputs`: paths, or datasets opened from one. Others pass."""
    replaced = [place for place in (path, partial_path(path)) if place.exists()]
    for given in inputs:
        name = given if isinstance(given, str | os.PathLike) else getattr(given, "encoding", {}).get("source")
        if name is not None and (source := Path(name).expanduser().resolve()).exists():
            for place in (source, *source.parents):
                if any(map(place.samefile, replaced)):
                    raise SagnacError(f"{path}: writing it would replace the input {name}; choose another output")


def _is_taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


def _not_ours(path: Path) -> SagnacError:
    return SagnacError(
        f"{path}: it already exists, and this command did not write it, so even --overwrite will not replace it; "
        "move it or choose another output"
    )


def _is_file_of(command: str | None, path: Path, beside: Path | None = None) -> bool:
    """Whether `command` wrote the file, by its content. An empty file holds nothing to lose."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        line, size = file.readline(_MAX_LINE_BYTES).rstrip(b"\r\n"), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 128))
        if _SIGNED in (end := file.read()) or size == 0:
            return _signature(command) in end or size == 0
        if beside is not None:
            # Version 0.2.0 signed no picture. Its own are Matplotlib's, at 130 dpi, beside its main output.
            file.seek(0)
            start, dots_per_m = file.read(256), round(130 / 0.0254).to_bytes(4)
            is_alike = b"Software\0Matplotlib" in start and b"pHYs" + 2 * dots_per_m in start
            return is_alike and _is_file_of(command, beside)
    return any(re.fullmatch(first, line) for name, first in _FIRST_LINES.items() if command in (name, None))


def _signature(command: str | None) -> bytes:
    return _SIGNED + f"{command}`".encode()


def _sign_picture(command: str | None, path: Path) -> None:
    """Name the command in a comment at the picture's end, where an editor that saves it again does not leave it."""
    text = _signature(command)
    chunk = b"tEXtComment\0" + text
    comments = {
        ".png": (b"\0\0\0\0IEND", (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)),
        ".svg": (b"</svg>", b"<!-- %b -->\n" % text),
        ".pdf": (b"startxref", b"%% %b\n" % text),
    }
    if found := comments.get(path.suffix.lower()):
        body, end, rest = path.read_bytes().rpartition(found[0])
        if end:
            path.write_bytes(body + found[1] + end + rest)


@contextmanager
def _locked_partial(path: Path, check: Callable[[], None], written: Written = lambda _: None) -> Iterator[Path]:
    """Hold `NAME.partial`. It outlives a failure only if it holds finished work that is of use."""
    target, partial = path.resolve(), partial_path(path)
    if not (partial / "old").exists():
        check()
    if Path.cwd().is_relative_to(target):
        raise SagnacError(f"{path}: the output cannot be the current folder, or hold it; name a folder inside it")
    if _is_taken(partial) and not _is_our_partial(partial):
        raise SagnacError(f"{partial}: it is in the way and sagnac did not write it; move it or choose another output")
    new_parents = [parent for parent in partial.parents if not parent.exists()]
    partial.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(partial / "lock").acquire(blocking=False)
    except Timeout:
        raise SagnacError(f"{path}: another command is writing it; wait for it or choose another output") from None
    with lock:
        try:
            _settle_old(partial, target, written)
            check()  # another writer may have finished before the lock was ours
            yield partial
            _settle_old(partial, target, written)
        except BaseException as failure:
            with suppress(OSError):
                _settle_old(partial, target, written)
            if (isinstance(failure, Abandoned) or not _has_work(partial)) and not (partial / "old").exists():
                shutil.rmtree(partial, ignore_errors=True)
                for parent in new_parents:
                    with suppress(OSError):
                        parent.rmdir()
            raise
        (partial / "recipe.json").unlink(missing_ok=True)
        shutil.rmtree(partial, ignore_errors=True)


def _is_our_partial(partial: Path) -> bool:
    names = {entry.name for entry in partial.iterdir()} if partial.is_dir() else set()
    return names <= _ENTRIES and not names.isdisjoint({"lock", "recipe.json", "discarded"})


def _settle_old(partial: Path, target: Path, written: Written) -> None:
    """Put back a folder that was set aside or, if the new one has its place, move the user's files across."""
    old = partial / "old"
    if old.exists() and not target.exists():
        old.rename(target)
    elif old.exists():
        ours = set(written(old) or ())
        _move_foreign_files(old, target, ours, {folder for path in ours for folder in path.parents})
        shutil.rmtree(partial / "discarded", ignore_errors=True)
        old.rename(partial / "discarded")


def _has_work(partial: Path) -> bool:
    """Whether a unit has finished, here or in an output that is being built inside this one."""
    finished = chain(
        partial.glob("done/**/*.json"), partial.glob("output/*.partial/done/*.json"), partial.glob("output/*.zarr")
    )
    return (partial / "recipe.json").exists() and (partial / "output").exists() and any(finished)


def _resume_or_restart(partial: Path, draft: Draft, recipe: str, overwrite: bool) -> None:
    if _has_work(partial):
        if (partial / "recipe.json").read_text() == recipe:
            return
        if not overwrite:
            raise SagnacError(
                f"{partial}: it holds unfinished work with other settings or data; "
                "repeat that command to finish it, or add --overwrite to discard it"
            )
    for folder in (draft.done, draft.path):
        shutil.rmtree(folder, ignore_errors=True)
    draft.path.mkdir()
    draft.done.mkdir()
    (partial / "recipe.json").write_text(recipe)


def _move_foreign_files(old: Path, new: Path, ours: set[Path], our_folders: set[Path]) -> None:
    for entry in sorted(old.iterdir()):
        kept = new / entry.name
        if entry in ours:
            continue
        is_folder = entry.is_dir() and not entry.is_symlink()
        if is_folder and (kept.is_dir() or (entry in our_folders and not kept.exists())):
            _move_foreign_files(entry, kept, ours, our_folders)
            continue
        while os.path.lexists(kept):
            kept = kept.with_name(f"{kept.name}.kept")
        new.mkdir(parents=True, exist_ok=True)
        entry.rename(kept)
