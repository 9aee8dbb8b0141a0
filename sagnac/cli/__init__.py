"""The command line. Each command parses, calls one library function and prints."""

import io
import logging
import pkgutil
import sys
from importlib import import_module

from sagnac.cli.app import app
from sagnac.errors import SagnacError

for _command in pkgutil.iter_modules(__path__):
    import_module(f"sagnac.cli.{_command.name}")


@app.callback()
def _log_to_stderr() -> None:
    logger = logging.getLogger("sagnac")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def main(arguments: list[str] | None = None) -> None:
    """Without `arguments`, the process is the command, and its settings are ours to make."""
    if arguments is None:
        from sagnac.jobs.process import become_command

        become_command()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows gives a pipe or a file a code page, which lacks φ
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        app(arguments, prog_name="sagnac")
    except SagnacError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"error: {place}{error.strerror or error}; put that right and repeat the command")
