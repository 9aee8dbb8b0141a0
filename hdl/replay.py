"""Runs the Verilog itself on recorded windows, compiled by Verilator."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple

import numpy as np

from sagnac.errors import SagnacError
from sagnac.hdl.core import Core, Result, Thresholds
from sagnac.hdl.model import Windows, check_windows
from sagnac.hdl.toolchain import RTL_FOLDER, copy_sources, require, rtl_sources, run_tool

BENCH_SOURCE = RTL_FOLDER.parent / "sim" / "sagnac_replay.v"

_building = Lock()  # two threads would each build, and one's folder would be deleted under it


class Replay(NamedTuple):
    """For each window: its result, the clock cycle that took its last pair, and the one that gave the result."""

    results: list[Result]
    closed_at: list[int]
    answered_at: list[int]


class Timing(NamedTuple):
    cycles_per_pair: float
    latency_cycles: int


def replay(sagnac: Windows, otdr: Windows, core: Core, thresholds: Thresholds) -> Replay:
    """Send the windows back to back, as fast as the core takes them, to a sink that is always ready."""
    check_windows(sagnac, otdr, core)
    with _building:
        program = Path(_build(core).name, "build", "replay")
    command = [str(program), *(f"+{port}={value}" for port, value in thresholds._asdict().items())]
    with TemporaryDirectory() as name:
        folder = Path(name)
        np.stack([sagnac, otdr], axis=-1).astype(">i4").tofile(folder / "samples.bin")
        run_tool(command, folder)
        rows = [line.split() for line in (folder / "results.txt").read_text().splitlines()]
    if len(rows) != len(sagnac):
        raise SagnacError(f"the Verilog in {RTL_FOLDER} gave {len(rows)} results for {len(sagnac)} windows")
    return Replay(
        [Result.from_word(int(word, 16)) for _, _, word in rows],
        [int(closed) for closed, _, _ in rows],
        [int(answered) for _, answered, _ in rows],
    )


def measure_timing(core: Core) -> Timing:
    """Simulate a run of windows. The rate is that of the last few, once both banks have had time to fill."""
    windows, settled = 8, 4
    sagnac, otdr = np.random.default_rng(0).integers(-core.full_scale, core.full_scale, (2, windows, core.window))
    _, closed_at, answered_at = replay(sagnac, otdr, core, Thresholds(0, 0))
    cycles = answered_at[-1] - answered_at[-1 - settled]
    return Timing(cycles / (settled * core.window), answered_at[0] - closed_at[0])


@cache
def _build(core: Core) -> TemporaryDirectory[str]:
    """A folder that holds the compiled bench, and lasts as long as this process."""
    require("verilator", "g++", "make")
    build = TemporaryDirectory(prefix="sagnac-rtl-")
    sources = copy_sources([*rtl_sources(), BENCH_SOURCE], Path(build.name))
    options = ["--binary", "-j", "2", "-O3", "-Wno-fatal", "--Mdir", "build", "-o", "replay"]
    parameters = [f"-G{name}={value}" for name, value in core.parameters.items()]
    run_tool(["verilator", *options, "--top-module", BENCH_SOURCE.stem, *parameters, *sources], Path(build.name))
    return build
