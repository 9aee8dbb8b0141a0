"""The engines that align as the FPGA does: `fixed` runs its bit-true model and `rtl` its Verilog."""

import numpy as np
from jaxtyping import Float

from sagnac.hdl.core import Core, Thresholds
from sagnac.hdl.model import Peaks, Windows, correlate, quantise
from sagnac.hdl.replay import replay

Streams = Float[np.ndarray, "window time"]


def fixed_engine(sagnac: Streams, otdr: Streams, *, max_lag: int, min_peak: float, max_rival: float) -> Peaks:
    """Each window's correlation peak, in the core's integer arithmetic."""
    return Peaks.from_results(correlate(*_core_inputs(sagnac, otdr, max_lag, min_peak, max_rival)))


def rtl_engine(sagnac: Streams, otdr: Streams, *, max_lag: int, min_peak: float, max_rival: float) -> Peaks:
    """Each window's correlation peak, from a simulation of the Verilog."""
    return Peaks.from_results(replay(*_core_inputs(sagnac, otdr, max_lag, min_peak, max_rival)).results)


def _core_inputs(
    sagnac: Streams, otdr: Streams, max_lag: int, min_peak: float, max_rival: float
) -> tuple[Windows, Windows, Core, Thresholds]:
    core = Core(window=sagnac.shape[1], max_lag=max_lag, multipliers=min(Core.multipliers, 2 * max_lag))
    return quantise(sagnac, core), quantise(otdr, core), core, Thresholds.from_fractions(min_peak, max_rival)
