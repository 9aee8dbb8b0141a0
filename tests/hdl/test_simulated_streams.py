"""The Verilog on what the simulator gives: every scenario, at no, half and full polarization fading."""

import itertools
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sagnac
from sagnac.bench.signals.align.core_engines import fixed_engine
from sagnac.bench.signals.align.lags import AlignmentSettings, estimate_lag
from sagnac.hdl.core import Core
from sagnac.hdl.driver import run_cocotb
from sagnac.hdl.model import Peaks, correlate, quantise
from tests.hdl.windows import THRESHOLDS


@pytest.fixture(scope="module")
def dataset():
    """The strongest event of each scenario at each severity."""
    segments = []
    for seed, (scenario, severity) in enumerate(itertools.product("ABC", (0, 0.5, 1))):
        simulated = sagnac.simulate(scenario, segments=8, seed=seed, settings={"fading.severity": severity})
        segments.append(simulated.isel(segment=[np.nanargmax(simulated["snr_db"].values)]).load())
    return xr.concat(segments, "segment", data_vars="minimal")


def conditioned(otdr, loop):
    """The two streams that alignment hands to its engine."""
    engine = Mock(wraps=fixed_engine)
    estimate_lag(otdr, loop, "phase", AlignmentSettings(), engine)
    return np.stack(engine.call_args.args)[:, 0]


def loudest(pair, length):
    start = np.convolve(pair[1] ** 2, np.hanning(length), "valid").argmax()
    return pair[:, start : start + length]


def test_verilog_equals_the_model_under_cocotb(dataset, tmp_path):
    core = Core(window=640)  # Icarus would take a quarter of a minute over each whole segment
    pairs = [
        loudest(conditioned(otdr, loop), core.window)
        for otdr, loop in zip(dataset["otdr"].values, dataset["sagnac"].values, strict=True)
    ]
    samples = np.stack([quantise(stream, core) for stream in np.stack(pairs, axis=1)])
    peaks = Peaks.from_results(correlate(*samples, core, THRESHOLDS))
    assert {-1, 1} <= set(np.sign(peaks.lag[peaks.valid]))

    np.save(tmp_path / "samples.npy", samples)
    assert run_cocotb("tests.hdl.recorded_case", core, tmp_path) == {"recorded_streams": True}


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_rtl_engine_writes_the_file_that_fixed_does_and_finds_the_true_lags(dataset, cli, tmp_path):
    dataset.drop_encoding().to_zarr(tmp_path / "d.zarr")
    for engine in "fixed", "rtl":
        assert cli("align", tmp_path / "d.zarr", "-o", tmp_path / f"{engine}.csv", "--engine", engine).code == 0
    assert (tmp_path / "rtl.csv").read_bytes() == (tmp_path / "fixed.csv").read_bytes()

    table = pd.read_csv(tmp_path / "rtl.csv")
    found = table["lag"][table["valid"]]
    assert found.min() < 0 < found.max()
    np.testing.assert_allclose(found, dataset["true_lag"].values[table["valid"]], atol=1)


def test_fixed_engine_agrees_with_float(dataset):
    fixed, floating = (sagnac.align(dataset, engine=engine) for engine in ("fixed", "float"))
    assert fixed["valid"].any()
    pd.testing.assert_frame_equal(fixed, floating, atol=0.01)
