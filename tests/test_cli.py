import subprocess
import sys

import sagnac

COMMANDS = "demo simulate calibrate import info plot align bench grouping study sweep score train predict scan"
HELP = """
import sys
from sagnac.cli import main
try:
    main(["--help"])
except SystemExit:
    print("loaded:", *sorted({"jax", "numpy", "pandas", "pydantic", "xarray"} & set(sys.modules)))
"""


def test_help_lists_every_command_and_loads_nothing_heavy():
    shown = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True).stdout
    commands = {line.split()[0] for line in shown.partition("Commands:")[2].splitlines() if line.startswith("  ")}
    assert commands == set(COMMANDS.split())
    assert shown.splitlines()[-1] == "loaded:"


def test_every_public_name_is_callable_and_documented():
    assert [name for name in sagnac.__all__ if not (callable(item := getattr(sagnac, name)) and item.__doc__)] == []
