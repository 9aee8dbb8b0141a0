"""The core at its default size, which only Verilator simulates quickly."""

import numpy as np

from sagnac.hdl.core import Core
from sagnac.hdl.model import correlate
from sagnac.hdl.replay import measure_timing, replay
from tests.hdl import windows
from tests.hdl.windows import THRESHOLDS

CORE = Core()


def test_default_core_equals_the_model():
    samples = np.concatenate(
        [
            windows.delayed(CORE, [-129, -128, -127, -40, 0, 1, 127, 128]),
            windows.constant(CORE),
            windows.full_scale(CORE),
            windows.tied(CORE),
            windows.noise(CORE, 2),
        ],
        axis=1,
    )
    assert replay(*samples, CORE, THRESHOLDS).results == correlate(*samples, CORE, THRESHOLDS)


def test_no_windows_give_no_results():
    assert replay(*windows.noise(CORE, 0), CORE, THRESHOLDS).results == []


def test_a_pair_goes_in_every_13_cycles_with_no_gap_between_windows():
    assert measure_timing(CORE) == (13, 15_478)
