"""The built-in sources. docs/physics.md says which of their figures are published and which are assumed."""

from collections.abc import Sequence

import numpy as np

from sagnac.scenarios.takes import Take

WIND_HZ = (0.5, 8.0)
RAIN_HZ = (10.0, 125.0)
VEHICLE_HZ = (3.0, 20.0)
TYRE_HZ = (20.0, 60.0)


def quiet(take: Take) -> np.ndarray:
    return np.zeros(take.samples, np.float32)


def knock(take: Take) -> np.ndarray:
    """Strikes that ring three modes, in a mix that differs from strike to strike."""
    rng, duration_s = take.rng, take.habit.log_uniform(0.02, 0.2)
    modes = np.stack([take.ring(take.habit.log_uniform(100, 1000), duration_s) for _ in range(3)])
    return take.beats((1 / 3, 1), lambda: rng.normal(1, 0.4, 3) @ modes)


def cut(take: Take) -> np.ndarray:
    """The snap of one wire after another."""
    duration_s = take.habit.uniform(0.02, 0.08)
    return take.beats((0.5, 1), lambda: take.thud(500, 1500, duration_s))


def shake(take: Take) -> np.ndarray:
    """A steady pull to and fro, with the mesh rattling at each end of the swing."""
    habit = take.habit
    turns = take.rng.uniform() + np.cumsum(take.swell(1.0, 0.5), dtype=float) * (habit.uniform(1, 8) / take.rate_hz)
    sway = _sine(turns)
    rattle = habit.uniform(0.1, 0.5) * np.square(sway * sway) * take.noise(100, 800)
    return (sway + rattle) * take.swell(1.5, 2)


def climb(take: Take) -> np.ndarray:
    """An uneven load, and a rattle at each new hold."""
    rattle = take.beats((0.5, 1), lambda: take.thud(100, 800, take.rng.uniform(0.1, 0.3)))
    return take.noise(1, 8) + take.habit.uniform(0.5, 2) * rattle


def dig(take: Take) -> np.ndarray:
    """A spade that strikes or scrapes."""
    rng = take.rng
    scraping, top_hz = take.habit.uniform(0.2, 0.8), take.habit.uniform(80, 150)

    def stroke() -> np.ndarray:
        duration_s = rng.uniform(0.05, 0.3)
        if rng.uniform() > scraping:
            return take.thud(10, top_hz, duration_s)
        scrape = take.noise(10, top_hz, duration_s)
        return 0.5 * scrape * np.hanning(len(scrape))

    return take.beats((0.5, 1), stroke)


def excavator(take: Take) -> np.ndarray:
    """A hammer over the rumble of cutting and tamping, either of which may lead."""
    blow = take.ring(take.habit.uniform(25, 70), 0.05)
    hammering = take.beats((1 / 15, 1 / 11), lambda: blow)
    return (hammering + take.habit.log_uniform(0.05, 1) * take.noise(30, 40)) * take.swell(2.0, 2)


def walk(take: Take) -> np.ndarray:
    """Steps, each a heel and then a lighter toe."""
    duration_s, toe = take.habit.uniform(0.05, 0.12), round(take.habit.uniform(0.08, 0.15) * take.rate_hz)

    def step() -> np.ndarray:
        both = np.concatenate([take.thud(20, 90, duration_s), np.zeros(toe, np.float32)])
        both[toe:] += 0.4 * take.thud(20, 90, duration_s)
        return both

    return take.beats((0.5, 0.7), step)


def water(take: Take) -> np.ndarray:
    return take.noise(take.habit.uniform(20, 60), take.habit.uniform(250, 500)) * take.swell(0.5, 1)


def wind(take: Take) -> np.ndarray:
    return take.noise(*WIND_HZ) * take.swell(3.0, 3)


def rain(take: Take) -> np.ndarray:
    """A patter, whose level changes from drop to drop."""
    return take.noise(*RAIN_HZ) * take.swell(0.02, 3) * take.swell(5.0, 1)


def vehicle(take: Take) -> np.ndarray:
    """The bounce of a body on its springs and of its wheels, under the rumble of tyres."""
    tyres = take.habit.uniform(0.15, 0.45) * take.noise(*TYRE_HZ)
    return (take.noise(*VEHICLE_HZ) + tyres) * take.swell(3.0, 2)


def tones(take: Take, frequencies_hz: Sequence[float] = (50.0,)) -> np.ndarray:
    """Sine waves of equal amplitude, to probe an instrument."""
    turns = (hz * take.time_s + take.rng.uniform() for hz in np.atleast_1d(frequencies_hz))
    return np.sum([_sine(turn) for turn in turns], axis=0)


def _sine(turns: np.ndarray) -> np.ndarray:
    """Whole turns are taken off first, so that float32 is exact enough however long the take."""
    return np.sin((2 * np.pi * (turns - np.rint(turns))).astype(np.float32))


LOW_BAND = (dig, excavator, walk, wind, rain, vehicle)
LOW_BAND_TOP_HZ = 800.0
"""Those hold nothing above this, so they can be performed at a lower rate."""

BUILT_IN = {
    source.__name__: source
    for source in (quiet, knock, cut, shake, climb, dig, excavator, walk, water, wind, rain, vehicle, tones)
}
