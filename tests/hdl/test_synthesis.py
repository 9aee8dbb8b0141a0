"""The report's arithmetic and its refusals. Place and route takes minutes, so only `make synth` runs it."""

import json

import pytest

from sagnac.hdl.core import Core
from sagnac.hdl.replay import Timing
from sagnac.hdl.synthesis import RESOURCES, RoutedDesign, describe, main, read_report


def test_report_gives_the_clock_reached_and_not_the_one_asked_for(tmp_path):
    cells = {cell: {"used": 7, "available": 28} for cell in RESOURCES}
    path = tmp_path / "report.json"
    path.write_text(json.dumps({"fmax": {"clk": {"achieved": 80.0, "constraint": 100}}, "utilization": cells}))
    report = describe(Core(), read_report(path), Timing(16, 800), clock_mhz=100)
    assert "7 of 28 (25%)" in report
    assert "100 MHz is NOT met" in report
    assert "5.00 million pairs/s at 80 MHz, or 500 channels" in report
    assert "(10 µs)" in report


def test_timing_margin_is_not_counted_as_throughput():
    report = describe(Core(), RoutedDesign(125.0, {}), Timing(16, 800), clock_mhz=100)
    assert "100 MHz is met" in report
    assert "6.25 million pairs/s at 100 MHz" in report


def test_logs_are_never_written_into_a_folder_that_exists(tmp_path):
    with pytest.raises(SystemExit, match="exists"):
        main(keep=tmp_path)
