"""Synthesises, places and routes the correlator for a Lattice ECP5-25k: `python -m sagnac.hdl.synthesis`."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer

from sagnac.errors import SagnacError
from sagnac.hdl.core import Core
from sagnac.hdl.replay import Timing, measure_timing
from sagnac.hdl.toolchain import RTL_FOLDER, copy_sources, rtl_sources, run_tool

PART = "Lattice ECP5 LFE5U-25F, speed grade 6"
CHIP_SOURCE = RTL_FOLDER.parent / "synth" / "sagnac_pins.v"
CHANNEL_RATE_HZ = 10_000
RESOURCES = {
    "TRELLIS_COMB": "LUT4s",
    "TRELLIS_FF": "flip-flops",
    "MULT18X18D": "18 x 18 multipliers",
    "DP16KD": "18 kbit block RAMs",
}


class RoutedDesign(NamedTuple):
    """A routed design: its highest clock, and the used and available count of each resource."""

    max_clock_mhz: float
    resources: dict[str, tuple[int, int]]


def place_and_route(core: Core, clock_mhz: float, seed: int, folder: Path) -> RoutedDesign:
    """Run Yosys and nextpnr in `folder`, where their logs stay. nextpnr chooses the pins."""
    sources = " ".join(copy_sources([*rtl_sources(), CHIP_SOURCE], folder))
    top = CHIP_SOURCE.stem
    parameters = " ".join(f"-set {name} {value}" for name, value in core.parameters.items())
    script = f"read_verilog {sources}; chparam {parameters} {top}; synth_ecp5 -top {top} -json netlist.json"
    _run_yowasp("yosys", ["-q", "-l", "yosys.log", "-p", script], folder)
    part = ["--25k", "--speed", "6", "--package", "CABGA381"]
    # The default placer leaves registers half a chip from their multiplier block, and misses 100 MHz.
    goal = ["--freq", str(clock_mhz), "--seed", str(seed), "--placer", "static", "--timing-allow-fail"]
    files = ["--json", "netlist.json", "--report", "report.json", "--log", "nextpnr.log"]
    _run_yowasp("nextpnr_ecp5", [*part, *goal, *files], folder)
    return read_report(folder / "report.json")


def read_report(path: Path) -> RoutedDesign:
    """Read the report that nextpnr wrote."""
    report = json.loads(path.read_text())
    cells = report["utilization"]
    return RoutedDesign(
        min(clock["achieved"] for clock in report["fmax"].values()),
        {name: (cells[cell]["used"], cells[cell]["available"]) for cell, name in RESOURCES.items()},
    )


def describe(core: Core, design: RoutedDesign, timing: Timing, clock_mhz: float) -> str:
    """The report. Throughput is for the clock asked for, or for the one reached if that is lower."""
    running_mhz = min(clock_mhz, design.max_clock_mhz)
    pairs_per_s = running_mhz * 1e6 / timing.cycles_per_pair
    verdict = "met" if design.max_clock_mhz >= clock_mhz else "NOT met"
    rows = {
        "part": PART,
        "parameters": " ".join(f"{name}={value}" for name, value in core.parameters.items()),
        **{name: f"{used:,} of {total:,} ({used / total:.0%})" for name, (used, total) in design.resources.items()},
        "highest clock": f"{design.max_clock_mhz:.1f} MHz after place and route; {clock_mhz:g} MHz is {verdict}",
        "cycles a pair": f"{timing.cycles_per_pair:.2f}, simulated",
        "throughput": f"{pairs_per_s / 1e6:.2f} million pairs/s at {running_mhz:.4g} MHz, "
        f"or {int(pairs_per_s / CHANNEL_RATE_HZ)} channels at {CHANNEL_RATE_HZ / 1e3:g} kHz",
        "latency": f"{timing.latency_cycles:,} cycles ({timing.latency_cycles / running_mhz:.0f} µs) "
        "from a window's last pair to its result, simulated",
    }
    return "\n".join(f"{name:<21}{value}" for name, value in rows.items())


def _run_yowasp(tool: str, arguments: list[str], folder: Path) -> None:
    package = f"yowasp_{tool}"
    if find_spec(package) is None:
        raise SagnacError(f"synthesis needs {package}; run `make synth`, or pip install {package}")
    launcher = f"import sys, {package}; sys.exit({package}.run_{tool}(sys.argv[1:]))"
    run_tool([sys.executable, "-c", launcher, *arguments], folder)


def main(
    sample_width: int = Core.sample_width,
    window: int = Core.window,
    max_lag: int = Core.max_lag,
    multipliers: int = Core.multipliers,
    clock_mhz: Annotated[float, typer.Option(min=1, help="Exit with an error unless the design runs this fast.")] = 100,
    seed: Annotated[int, typer.Option(help="Seed of the placer.")] = 1,
    keep: Annotated[Path | None, typer.Option(help="A new folder in which to leave the netlist and logs.")] = None,
) -> None:
    """Print the correlator's resources, clock and throughput on a Lattice ECP5-25k."""
    try:
        core = Core(sample_width, window, max_lag, multipliers)
        if keep is not None:
            if keep.exists():
                raise SagnacError(f"{keep} exists; give --keep a new folder")
            keep.mkdir(parents=True)
        timing = measure_timing(core)
        print("Running Yosys and nextpnr, which takes a few minutes", file=sys.stderr)
        with TemporaryDirectory() as scratch:
            design = place_and_route(core, clock_mhz, seed, keep or Path(scratch))
    except SagnacError as error:
        sys.exit(str(error))
    print(describe(core, design, timing, clock_mhz))
    sys.exit(design.max_clock_mhz < clock_mhz)


if __name__ == "__main__":
    typer.run(main)
