"""Drives the correlator from cocotb, and starts cocotb tests of it on Icarus Verilog."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, with_timeout
from cocotb_tools.runner import get_runner
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

from sagnac.hdl.core import Core, Result, Thresholds
from sagnac.hdl.model import Windows
from sagnac.hdl.toolchain import RTL_FOLDER, TOP, require, rtl_sources

CLOCK_PERIOD_NS = 10


class Driver:
    """A clock, two AXI4-Stream sources and a sink on one `sagnac_correlator`. Call `reset` first."""

    def __init__(self, dut: Any) -> None:
        self.dut = dut
        self.core = Core(**{field.name: int(getattr(dut, field.name.upper()).value) for field in fields(Core)})
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)  # they would log every sample
        dut.rst.value = 1
        Clock(dut.clk, CLOCK_PERIOD_NS, "ns", impl="gpi").start(start_high=False)
        self.sagnac = self._attach(AxiStreamSource, "s_axis_sagnac")
        self.otdr = self._attach(AxiStreamSource, "s_axis_otdr")
        self.sink = self._attach(AxiStreamSink, "m_axis_result")
        cocotb.start_soon(self._check_results_are_held())

    async def reset(self, thresholds: Thresholds) -> None:
        """Reset for one cycle, the least allowed, and drop whatever was queued."""
        self.dut.min_peak.value, self.dut.max_rival.value = thresholds
        self.dut.rst.value = 1
        for port in (self.sagnac, self.otdr, self.sink):
            port.assert_reset(True)
            port.clear()
        await RisingEdge(self.dut.clk)
        self.dut.rst.value = 0
        await FallingEdge(self.dut.clk)
        for port in (self.sagnac, self.otdr, self.sink):
            port.assert_reset(False)

    def pause(self, sagnac: Iterator[bool], otdr: Iterator[bool], sink: Iterator[bool]) -> None:
        """Idle each source, and stall the sink, in the cycles for which its iterator gives True."""
        for port, pauses in ((self.sagnac, sagnac), (self.otdr, otdr), (self.sink, sink)):
            port.set_pause_generator(pauses)

    def send(self, sagnac: Windows, otdr: Windows) -> None:
        """Queue samples. They need not be whole windows."""
        mask = (1 << self.core.sample_width) - 1
        self.sagnac.send_nowait((sagnac.ravel() & mask).tolist())
        self.otdr.send_nowait((otdr.ravel() & mask).tolist())

    async def receive(self, windows: int, patience_cycles: int) -> list[Result]:
        """The next results. Fails if one takes longer than `patience_cycles` to come."""
        wait_ns = patience_cycles * CLOCK_PERIOD_NS
        frames = [await with_timeout(self.sink.recv(), wait_ns, "ns") for _ in range(windows)]
        return [Result.from_word(frame.tdata[0]) for frame in frames]

    async def wait(self, cycles: int) -> None:
        await ClockCycles(self.dut.clk, cycles)

    def _attach(self, kind: Any, prefix: str) -> Any:
        return kind(AxiStreamBus.from_prefix(self.dut, prefix), self.dut.clk, byte_lanes=1)

    async def _check_results_are_held(self) -> None:
        """AXI4-Stream forbids withdrawing or changing a result that the sink has not taken."""
        dut = self.dut
        while True:
            await RisingEdge(dut.m_axis_result_tvalid)
            await RisingEdge(dut.clk)
            offered = dut.m_axis_result_tdata.value
            while not dut.m_axis_result_tready.value and not dut.rst.value:
                await RisingEdge(dut.clk)
                if not dut.rst.value and not (
                    dut.m_axis_result_tvalid.value and dut.m_axis_result_tdata.value == offered
                ):
                    raise AssertionError("a result changed before it was taken")


def run_cocotb(
    module: str, core: Core, folder: Path, *, cases: Sequence[str] | None = None, rtl_folder: Path = RTL_FOLDER
) -> dict[str, bool]:
    """Run the cocotb tests of an importable module, or only `cases`, in `folder`. Says whether each passed."""
    require("iverilog", "vvp")
    runner = get_runner("icarus")
    runner.build(
        sources=rtl_sources(rtl_folder), hdl_toplevel=TOP, parameters=core.parameters, build_dir=folder, always=True
    )
    report = folder.resolve() / "results.xml"
    report.unlink(missing_ok=True)
    try:
        runner.test(module, TOP, testcase=cases, results_xml=str(report))
    except SystemExit:  # under pytest, the runner's way of saying that a test failed
        if not report.exists():
            raise
    return {
        case.attrib["name"]: not any(outcome.tag in ("failure", "error", "skipped") for outcome in case)
        for case in ElementTree.parse(report).iter("testcase")
    }
