"""Settings of a whole process. A command makes them for itself; a user's script or notebook is left as it is."""

import atexit
import gc
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import platformdirs

from sagnac import user_code

COMPILED_CAP_BYTES = 256 << 20

is_command = False


def become_command() -> None:
    """Call this first, before NumPy and JAX load."""
    global is_command
    is_command = True
    exempt_modules_from_collection()
    keep_compiled_code(cache_root() / "compiled")
    share_gpu()
    # After each product, OpenBLAS's threads spin for 2 ** N cycles. By default N is 28, which keeps every core busy.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def cache_root() -> Path:
    """The platform's cache folder, unless `SAGNAC_CACHE` names another."""
    return Path(os.environ.get("SAGNAC_CACHE") or platformdirs.user_cache_dir("sagnac")).expanduser().resolve()


def keep_compiled_code(folder: Path) -> None:
    """Turn on JAX's persistent cache, for this process and its workers, unless the user has set it up.

    JAX must not be loaded yet. It runs what it finds there, so a folder that others can write to is not used.
    """
    if any(name.startswith("JAX_COMPILATION_CACHE_") for name in os.environ):
        return
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # JAX compiles whatever it cannot read, such as an entry that another process is writing.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    atexit.register(trim, folder, COMPILED_CAP_BYTES)


def trim(folder: Path, cap_bytes: int) -> None:
    """Remove the least recently used entries beyond the cap, and those that a full disk left empty.

    JAX's own limit reads every entry for each that it adds, and adds none again after a badly timed kill.
    """
    entries = []
    for path in folder.glob("*-cache"):
        with suppress(OSError):  # another command may be trimming too
            status = path.stat()
            entries.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        cap_bytes -= size
        if cap_bytes < 0 or size == 0:
            with suppress(OSError):
                path.unlink()


def share_gpu() -> None:
    """Have JAX take GPU memory as it needs it. By default the first process to start takes three quarters."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def exempt_modules_from_collection() -> None:
    """Modules last as long as the process, and searching them for garbage takes a third of a short command.

    Whatever survives a collection while modules are loading is frozen, as is everything at exit.
    """
    loaded = 0

    def freeze_if_loading(phase: str, _: object) -> None:
        nonlocal loaded
        if phase == "stop" and loaded != len(sys.modules):
            loaded = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(freeze_if_loading)
    # A file that a user's code left open is flushed only if it is collected.
    atexit.register(lambda: gc.unfreeze() if user_code.has_run else gc.freeze())
