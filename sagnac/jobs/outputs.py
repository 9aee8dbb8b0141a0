"""Outputs are built in `NAME.partial` under a lock, and take their name only when whole."""

import atexit
import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sagnac.errors import SagnacError

Written = Callable[[Path], Collection[Path] | None]
"""Given an existing folder, the files and folders in it that this program wrote; None if it is not ours."""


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
        refuse_existing(path, overwrite)
        if _is_taken(path) and (not path.is_dir() or written(path) is None):
            raise SagnacError(f"{path}: this command did not write it and will not replace it; choose another output")

    with _locked_partial(path, check) as partial:
        target, old = path.resolve(), partial / "old"
        draft = Draft(partial / "output", partial / "done")
        _resume_or_restart(partial, draft, json.dumps(recipe, sort_keys=True, default=str), overwrite)
        yield draft
        if target.exists():
            _keep_foreign_files(target, draft.path, set(written(target) or ()))
            target.rename(old)
        draft.path.rename(target)


@contextmanager
def building_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a path to write, with the name of `path`, that replaces `path` once the block ends."""

    def check() -> None:
        if path.is_dir():
            raise SagnacError(f"{path}: it is a folder; name a file")
        refuse_existing(path, overwrite)

    with _locked_partial(path, check) as partial:
        (partial / "output").mkdir(exist_ok=True)
        draft = partial / "output" / path.name
        yield draft
        draft.replace(path.resolve())


def _is_taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


def refuse_existing(path: Path, overwrite: bool) -> None:
    if _is_taken(path) and not overwrite:
        raise SagnacError(f"{path}: it already exists; choose another output or add --overwrite")


@contextmanager
def _locked_partial(path: Path, check: Callable[[], None]) -> Iterator[Path]:
    """Hold `NAME.partial`. It outlives a failure only if it holds finished work that is of use."""
    target, partial = path.resolve(), partial_path(path)
    check()
    if target == Path.cwd():
        raise SagnacError(f"{path}: the output cannot be the current folder; name a folder inside it")
    if _is_taken(partial) and not (partial.is_dir() and {entry.name for entry in partial.iterdir()} <= _ENTRIES):
        raise SagnacError(f"{partial}: it is in the way and sagnac did not write it; move it or choose another output")
    new_parents = [parent for parent in partial.parents if not parent.exists()]
    partial.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(partial / "lock").acquire(blocking=False)
    except Timeout:
        raise SagnacError(f"{path}: another command is writing it; wait for it or choose another output") from None
    with lock:
        try:
            if (partial / "old").exists() and not target.exists():  # killed between the two renames
                (partial / "old").rename(target)
            check()  # another writer may have finished before the lock was ours
            yield partial
        except BaseException as failure:
            if (isinstance(failure, Abandoned) or not _has_work(partial)) and not (partial / "old").exists():
                shutil.rmtree(partial, ignore_errors=True)
                for parent in new_parents:
                    with suppress(OSError):
                        parent.rmdir()
            raise
        (partial / "recipe.json").unlink(missing_ok=True)
        shutil.rmtree(partial, ignore_errors=True)


_ENTRIES = {"lock", "recipe.json", "output", "done", "old"}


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
    for folder in (draft.done, draft.path, partial / "old"):
        shutil.rmtree(folder, ignore_errors=True)
    draft.path.mkdir()
    draft.done.mkdir()
    (partial / "recipe.json").write_text(recipe)


def _keep_foreign_files(old: Path, new: Path, ours: set[Path]) -> None:
    for entry in old.iterdir():
        if entry in ours:
            continue
        kept = new / entry.name
        if entry.is_dir() and not entry.is_symlink():
            _keep_foreign_files(entry, kept, ours)
        else:
            if kept.is_symlink() or kept.exists():
                kept = kept.with_name(f"{kept.name}.kept")
            new.mkdir(parents=True, exist_ok=True)
            shutil.copy2(entry, kept, follow_symlinks=False)
