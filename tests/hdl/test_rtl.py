import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

from sagnac.errors import SagnacError
from sagnac.hdl.core import Core
from sagnac.hdl.driver import run_cocotb
from sagnac.hdl.toolchain import RTL_FOLDER, TOP, require, rtl_sources, run_tool

TIGHT = Core(sample_width=16, window=32, max_lag=4, multipliers=4)  # a power of two leaves no spare bit in any sum
CORES = [
    Core(sample_width=2, window=3, max_lag=1, multipliers=2),  # the least of everything
    TIGHT,
    Core(sample_width=24, window=15, max_lag=7, multipliers=14),  # widest samples, most lanes, fullest memories
    Core(sample_width=11, window=90, max_lag=3, multipliers=2),  # the multipliers set the pace, not the sweep
]

# Each fault: the file, the right text, the wrong text, and the cocotb test that must notice.
FAULTS = {
    "flipped lag sign": ("verdict", "lag, 11'b0", "-lag, 11'b0", "lags_up_to_and_past_the_limits"),
    "off-by-one window": (
        "framer",
        "LAST_INDEX = WINDOW - 1",
        "LAST_INDEX = WINDOW - 2",
        "lags_up_to_and_past_the_limits",
    ),
    "narrow accumulator": (
        "lane",
        "reg [DOT_BITS-1:0] partial",
        "reg signed [DOT_BITS-3:0] partial",
        "full_scale_inputs",
    ),
    "ignored back-pressure": (
        "verdict",
        "if (tready) tvalid <= 0",
        "tvalid <= 0",
        "pauses_change_nothing/sources=never/sink=long",
    ),
    # The sums start from zero at power-up, so that only the carry-over between windows can give this one away.
    "missing clear": (
        "lane",
        "clearing[1] ? 0 : sums[fetching_pass]",
        "^sums[fetching_pass] === 1'bx ? 0 : sums[fetching_pass]",
        "ties",
    ),
}


def named(core):
    return "-".join(map(str, core.parameters.values()))


def elaborate(tool, parameters):
    require(tool)
    flag, options = {
        "verilator": ("-G", ["--lint-only", "-Wall", "--default-language", "1364-2005", "--top-module", TOP]),
        "iverilog": (f"-P{TOP}.", ["-g2005", "-Wall", "-t", "null", "-s", TOP]),
    }[tool]
    overrides = [f"{flag}{name.upper()}={value}" for name, value in parameters.items()]
    done = subprocess.run([tool, *options, *overrides, *rtl_sources()], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("core", CORES, ids=named)
def test_verilog_equals_the_model(core, tmp_path):
    passed = run_cocotb("tests.hdl.cases", core, tmp_path)
    assert len(passed) == 16
    assert [case for case in passed if not passed[case]] == []


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught(fault, tmp_path):
    module, right, wrong, case = FAULTS[fault]
    rtl = shutil.copytree(RTL_FOLDER, tmp_path / "rtl")
    source = rtl / f"sagnac_{module}.v"
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))
    assert run_cocotb("tests.hdl.cases", TIGHT, tmp_path, cases=[case], rtl_folder=rtl) == {case: False}


@pytest.mark.parametrize("tool", ["verilator", "iverilog"])
@pytest.mark.parametrize("core", [Core(), *CORES, Core(24, 1 << 20, 16_384, 6)], ids=named)
def test_lint_is_clean(tool, core):
    assert elaborate(tool, core.parameters) == (0, "")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sample_width", 1),
        ("sample_width", 25),
        ("max_lag", 0),
        ("max_lag", 16_385),
        ("window", 256),
        ("window", (1 << 20) + 1),
        ("multipliers", 0),
        ("multipliers", 19),
        ("multipliers", 258),
    ],
)
def test_bad_parameter_is_refused_by_name_everywhere(name, value):
    for tool in "verilator", "iverilog":
        status, messages = elaborate(tool, {name: value})
        assert status != 0
        assert f"{name.upper()}_must_" in messages
    with pytest.raises(SagnacError, match=f"{name} is {value}"):
        Core(**{name: value})


def test_python_and_verilog_have_the_same_defaults():
    header = " ".join((RTL_FOLDER / f"{TOP}.v").read_text().replace(",", " ").split())
    for name, value in asdict(Core()).items():
        assert f"parameter integer {name.upper()} = {value} " in header


def test_missing_simulator_stops_with_the_command_that_installs_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SagnacError, match="apt-get install iverilog"):
        run_cocotb("tests.hdl.cases", TIGHT, tmp_path)


def test_instantiation_in_the_docs_elaborates_without_warnings(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "fpga.md").read_text()
    (tmp_path / "example.v").write_text(page.split("```verilog")[1].split("```")[0])
    require("iverilog")
    command = ["iverilog", "-g2005", "-Wall", "-Wno-timescale", "-t", "null", "-s", "lag_monitor", "example.v"]
    assert run_tool([*command, *rtl_sources()], tmp_path) == ""
