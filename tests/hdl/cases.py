"""cocotb tests, which `test_rtl.py` runs inside Icarus Verilog. Each holds for any parameters."""

import itertools
import random

import cocotb

from sagnac.hdl.core import ONE, Thresholds
from sagnac.hdl.driver import Driver
from sagnac.hdl.model import correlate
from tests.hdl import windows
from tests.hdl.windows import THRESHOLDS


def window_cycles(core):
    """More than it takes to fill and sweep one window."""
    return core.window * (2 * core.max_lag // core.multipliers + 1) + 64 * (2 * core.max_lag + 6)


async def started(dut):
    driver = Driver(dut)
    await driver.reset(THRESHOLDS)
    return driver


async def check(driver, samples, thresholds=THRESHOLDS):
    driver.send(*samples)
    results = await driver.receive(samples.shape[1], patience_cycles=8 * window_cycles(driver.core))
    assert results == correlate(*samples, driver.core, thresholds)


def pauses(kind, seed, length):
    draw = random.Random(seed)
    if kind == "never":
        return iter([False])
    if kind == "often":
        return (draw.random() < 0.6 for _ in itertools.count())
    return itertools.cycle([True] * draw.randint(length, length + 9) + [False] * (length // 8))


@cocotb.test
async def lags_up_to_and_past_the_limits(dut):
    driver = await started(dut)
    limit = driver.core.max_lag
    await check(driver, windows.delayed(driver.core, [-limit - 1, -limit, 1 - limit, 0, limit - 1, limit, limit + 1]))


@cocotb.test
async def silence_and_constants(dut):
    driver = await started(dut)
    await check(driver, windows.constant(driver.core))


@cocotb.test
async def full_scale_inputs(dut):
    driver = await started(dut)
    await check(driver, windows.full_scale(driver.core))


@cocotb.test
async def ties(dut):
    driver = await started(dut)
    await check(driver, windows.tied(driver.core))


@cocotb.test
async def thresholds_switch_at_the_last_bit(dut):
    driver = await started(dut)
    samples = windows.noise(driver.core, 1, seed=3)
    (result,) = correlate(*samples, driver.core, THRESHOLDS)
    least_ratio = -(-result.rival * ONE // max(abs(result.peak), 1))
    for thresholds in (
        Thresholds(abs(result.peak), least_ratio),
        Thresholds(abs(result.peak) + 1, max(least_ratio - 1, 0)),
    ):
        dut.min_peak.value, dut.max_rival.value = thresholds
        await check(driver, samples, thresholds)


@cocotb.test
async def reset_leaves_nothing_behind(dut):
    """It falls in mid-window, in a sweep, and with both banks full behind a result that nobody takes."""
    driver = await started(dut)
    core = driver.core
    for seed, cycles in enumerate([core.window, window_cycles(core) // 2, 2 * window_cycles(core)]):
        driver.sink.pause = True
        driver.send(*windows.noise(core, 5, seed))
        await driver.wait(cycles)
        await driver.reset(THRESHOLDS)
        driver.sink.pause = False
        await check(driver, windows.noise(core, 2, seed + 10))


@cocotb.test
async def an_unfinished_window_gives_no_result(dut):
    driver = await started(dut)
    samples = windows.noise(driver.core, 1)
    driver.send(*samples[..., :-1])
    await driver.wait(window_cycles(driver.core))
    assert driver.sink.empty()
    driver.send(*samples[..., -1:])
    assert await driver.receive(1, window_cycles(driver.core)) == correlate(*samples, driver.core, THRESHOLDS)


@cocotb.test
@cocotb.parametrize(sources=["never", "often", "long"], sink=["never", "often", "long"])
async def pauses_change_nothing(dut, sources, sink):
    driver = await started(dut)
    core = driver.core
    driver.pause(
        pauses(sources, 1, core.window + 8),
        pauses(sources, 2, 2 * core.window + 8),
        pauses(sink, 3, 2 * window_cycles(core)),
    )
    await check(driver, windows.noise(core, 4))
