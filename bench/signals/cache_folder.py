"""The cache's folder: which entries are in use, and making room under the size cap."""

import atexit
import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from filelock import BaseFileLock, FileLock, Timeout

from sagnac.errors import SagnacError
from sagnac.jobs.process import cache_root

DEFAULT_CAP_GB = 20.0

# Nothing else in the folder is ever removed. Version 0.2.0 left `.npy` and `.partial`.
_OURS = re.compile(r"([0-9a-f]{32})\.(batches|npy|partial|filling|[0-9a-f]{32}\.pin)")

_held: set["Pin"] = set()
_used: set["CacheFolder"] = set()


@dataclass(frozen=True)
class CacheFolder:
    path: Path
    cap_bytes: float

    @classmethod
    def of_user(cls) -> "CacheFolder":
        """`SAGNAC_CACHE_GB` sets the cap."""
        text = os.environ.get("SAGNAC_CACHE_GB") or str(DEFAULT_CAP_GB)
        with suppress(ValueError):
            if float(text) >= 0:
                return cls(cache_root() / "views", float(text) * 1e9)
        raise SagnacError(f"SAGNAC_CACHE_GB is {text!r}; it must be a number of gigabytes, such as 20")

    def entry(self, key: str) -> Path:
        return self.path / f"{key}.batches"

    def pin(self, key: str) -> "Pin":
        """Keep everything under `key` from eviction until the pin is released, or its process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._alone():
                lock = FileLock(self.path / f"{key}.{uuid.uuid4().hex}.pin", thread_local=False)
                lock.acquire()
                with suppress(FileNotFoundError):
                    os.utime(self.entry(key))  # the least recently used go first
        except OSError as error:
            raise SagnacError(f"{self.path}: {error.strerror}; set SAGNAC_CACHE to a folder you can write") from None
        _used.add(self)
        _held.add(pin := Pin(lock))
        return pin

    @contextmanager
    def filling(self, keys: Iterable[str]) -> Iterator[None]:
        """Wait until no other process is filling any of these pinned entries, and keep others out."""
        with ExitStack() as locks:
            for key in sorted(keys):  # in one order, so that no two processes wait for each other
                locks.enter_context(FileLock(self.path / f"{key}.filling"))
            yield

    def make_room(self, needed_bytes: int = 0) -> None:
        """Evict entries that no job uses, the oldest first, until `needed_bytes` fit under the cap and on the disk."""
        with self._alone():
            entries = defaultdict(list)
            for path in self.path.iterdir():
                if match := _OURS.fullmatch(path.name):
                    entries[match[1]].append(path)
            measured = sorted((*_last_use_and_size(paths), paths) for paths in entries.values())
            excess = max(
                needed_bytes + sum(size for _, size, _ in measured) - self.cap_bytes,
                needed_bytes - shutil.disk_usage(self.path).free,
            )
            for _, size, paths in measured:
                if (excess > 0 or size == 0) and not any(map(_is_held_pin, paths)):
                    for path in paths:
                        _remove(path)
                    excess -= size
        if needed_bytes > shutil.disk_usage(self.path).free:
            raise SagnacError(
                f"{self.path}: this job needs {needed_bytes / 1e9:.1f} GB more than is cached and the disk lacks it; "
                "free some space, or set SAGNAC_CACHE to a folder on another disk"
            )

    def _alone(self) -> BaseFileLock:
        return FileLock(self.path / "lock")


@dataclass(frozen=True, eq=False)
class Pin:
    lock: BaseFileLock

    def release(self) -> None:
        _held.discard(self)
        self.lock.release()
        _remove(Path(self.lock.lock_file))

    def __enter__(self) -> "Pin":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def _last_use_and_size(paths: list[Path]) -> tuple[float, int]:
    last_use, size = 0.0, 0
    for path in paths:
        for file in (path, *path.glob("*")):
            with suppress(FileNotFoundError):  # its owner may have renamed or released it just now
                status = file.stat()
                last_use, size = max(last_use, status.st_mtime), size + status.st_size * S_ISREG(status.st_mode)
    return last_use, size


def _is_held_pin(path: Path) -> bool:
    if path.suffix != ".pin":
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@atexit.register
def _shrink_to_cap() -> None:
    """A job may pass the cap while it runs, but not leave the folder over it."""
    for pin in list(_held):
        pin.release()
    for folder in _used:
        if folder.path.exists():
            folder.make_room()
