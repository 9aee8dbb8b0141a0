"""A cocotb test on the samples that `test_simulated_streams.py` leaves in the simulator's folder."""

import cocotb
import numpy as np

from tests.hdl import cases


@cocotb.test
async def recorded_streams(dut):
    await cases.check(await cases.started(dut), np.load("samples.npy"))
