"""Loading what a user names as `module:name` or `file.py:name`."""

import runpy
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from sagnac.errors import SagnacError

has_run = False
"""Whether this process has loaded any of a user's code."""


@dataclass(frozen=True)
class Reference:
    """Without a `folder`, a file is run afresh by each load, and a module must be installed.

    With one, both are imported, once in a process, and looked for there too. So they can import their neighbours,
    their classes stay the same from load to load, and a worker finds them wherever it was started.
    """

    text: str
    folder: Path | None = None

    def load(self, subject: str | None = None) -> Any:
        """`subject` starts the message if it fails."""
        (home, _, name), subject = self.text.rpartition(":"), subject or self.text
        try:
            module = self.module()
        except Exception as error:  # the user's code decides what running it raises
            raise SagnacError(
                f"{subject}: it cannot be loaded ({type(error).__name__}: {error}); correct the name or the code"
            ) from error
        if not hasattr(module, name):
            raise SagnacError(
                f"{subject}: {home} has no attribute {name!r} (no such function or object); define it at its top level"
            )
        return getattr(module, name)

    def module(self) -> ModuleType | SimpleNamespace:
        global has_run
        has_run, home = True, self.text.rpartition(":")[0]
        is_file = home.endswith(".py")
        if self.folder is None:
            return SimpleNamespace(**runpy.run_path(home)) if is_file else import_module(home)
        file = self.folder / Path(home).expanduser()
        folder, name = (file.parent, file.stem) if is_file else (self.folder, home)
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        module = import_module(name)
        if is_file and not file.samefile(getattr(module, "__file__", None) or folder):
            raise ImportError(f"another module is called {name} too, so the file needs another name")
        return module
