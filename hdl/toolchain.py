"""Where the Verilog is, and running the programs that read it."""

import shutil
import subprocess
from pathlib import Path

from sagnac.errors import SagnacError

TOP = "sagnac_correlator"
RTL_FOLDER = Path(__file__).resolve().parent / "rtl"
INSTALL_COMMAND = "sudo apt-get install iverilog verilator g++ make"


def rtl_sources(folder: Path = RTL_FOLDER) -> list[Path]:
    """The synthesisable Verilog files, all of which a design needs."""
    return sorted(folder.glob("*.v"))


def copy_sources(sources: list[Path], folder: Path) -> list[str]:
    """Copy files into a build folder, and give their names. Neither make nor YoWASP copes with every path."""
    return [Path(shutil.copy(source, folder)).name for source in sources]


def require(*programs: str) -> None:
    """Stop, with the remedy, unless these programs are installed."""
    if missing := [program for program in programs if shutil.which(program) is None]:
        raise SagnacError(
            f"simulating the Verilog needs {' and '.join(missing)}, not found on PATH; "
            f"on Debian or Ubuntu run: {INSTALL_COMMAND}"
        )


def run_tool(command: list[str], folder: Path) -> str:
    """Run a program in `folder` and give what it printed."""
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        ending = "\n".join(done.stdout.splitlines()[-20:])
        raise SagnacError(f"{Path(command[0]).name} failed with status {done.returncode}:\n{ending}")
    return done.stdout
