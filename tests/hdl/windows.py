"""Windows of samples, as arrays (stream, window, time), that the model and the Verilog are both given."""

import numpy as np

from sagnac.hdl.core import Thresholds

THRESHOLDS = Thresholds.from_fractions(min_peak=0.5, max_rival=0.9)


def stack(*pairs):
    return np.stack([np.stack(pair) for pair in pairs], axis=1).astype(np.int64)


def noise(core, count, seed=0):
    return np.random.default_rng(seed).integers(-core.full_scale - 1, core.full_scale + 1, (2, count, core.window))


def delayed(core, lags, seed=0):
    """Noise, and the same noise so many samples late."""
    margin = max(map(abs, lags))
    source = np.random.default_rng(seed).integers(-core.full_scale, core.full_scale + 1, core.window + 2 * margin)
    return stack(*((source[margin:][: core.window], source[margin - lag :][: core.window]) for lag in lags))


def constant(core):
    """Silence and constants, in one stream and in both."""
    level, live = np.ones(core.window), noise(core, 1)[0, 0]
    return stack((0 * level, 0 * level), (live, 0 * level), (level, -level), (core.full_scale * level, live))


def full_scale(core):
    """The largest sums, the largest products of either sign, and the largest variances."""
    low, high = -core.full_scale - 1, core.full_scale
    time = np.arange(core.window)
    middle = time == core.window // 2
    dip, bump = np.where(middle, high - 1, high), np.where(middle, low + 1, low)
    step, toggle = np.where(time < core.window // 2, low, high), np.where(time % 2, low, high)
    floor = np.full(core.window, low)
    return stack((floor, floor), (bump, bump), (dip, bump), (step, step), (step, -1 - step), (toggle, toggle))


def tied(core):
    """A ramp matches itself at every lag, and a wave of period 4 at every second one."""
    time = np.arange(core.window)
    ramp, wave = np.minimum(time, core.full_scale), np.array([1, 0, -1, 0])[time % 4]
    return stack((ramp, ramp), (wave, np.roll(wave, 1)), (wave, wave))
