import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from sagnac import SagnacError
from sagnac.scenarios.seeds import Habit
from sagnac.scenarios.sources import BUILT_IN
from sagnac.scenarios.takes import Take

RATE_HZ = 4000
BANDS_HZ = {
    "knock": (100, 1000),
    "cut": (500, 1500),
    "shake": (1, 8),
    "climb": (1, 8),
    "dig": (10, 150),
    "excavator": (11, 70),
    "walk": (20, 90),
    "water": (20, 500),
    "wind": (0.5, 8),
    "rain": (10, 125),
    "vehicle": (0, 20),
}
DRILL = """import numpy as np
def drill(take, rotation_hz):
    return np.sin(2 * np.pi * rotation_hz * take.time_s)
def short(take):
    return np.ones(3)
def broken(take):
    return np.full(take.samples, np.nan)
"""


def take_of(seed, samples, rate_hz, pause_s):
    own, habit, day = np.random.default_rng(seed).spawn(3)
    return Take(own, samples, rate_hz, pause_s, Habit(habit, day, 0.5))


def play(name, seed, samples=20 * RATE_HZ, rate_hz=RATE_HZ, pause_s=1.0):
    return BUILT_IN[name](take_of(seed, samples, rate_hz, pause_s))


@pytest.mark.parametrize("name", BANDS_HZ)
def test_most_of_a_sources_power_lies_in_its_band(name):
    low_hz, high_hz = BANDS_HZ[name]
    for seed in range(3):
        frequency_hz, power = signal.periodogram(play(name, seed), RATE_HZ)
        assert power[(frequency_hz > 0.85 * low_hz) & (frequency_hz < 1.15 * high_hz)].sum() > 0.7 * power.sum()


@pytest.mark.parametrize("name", BANDS_HZ)
@pytest.mark.parametrize("segment_s", [1.0, 0.2])
def test_every_segment_holds_some_of_the_event(name, segment_s):
    power = (play(name, 1, pause_s=segment_s).reshape(round(20 / segment_s), -1) ** 2).mean(axis=1)
    assert power[1:].min() > 0.002 * power.mean()


@settings(max_examples=60)
@given(st.sampled_from(list(BANDS_HZ)), st.integers(0, 99), st.integers(16, 3000), st.sampled_from([10, 333, 50_000]))
def test_a_source_fills_any_take(name, seed, samples, rate_hz):
    waveform = play(name, seed, samples, rate_hz, samples / rate_hz / 2)
    assert waveform.shape == (samples,)
    assert 0 < np.abs(waveform).max() < np.inf


def test_beats_keep_their_pace_and_noise_has_rms_1():
    take = take_of(0, 100 * RATE_HZ, RATE_HZ, 1.0)
    pauses_s = np.diff(np.flatnonzero(take.beats((0.5, 0.7), lambda: np.ones(1)))) / RATE_HZ
    assert 0.499 < pauses_s.min() < pauses_s.max() < 0.701
    assert take.noise(20, 500).std() == pytest.approx(1, abs=0.01)


@pytest.fixture
def drill_scenario(tmp_path):
    (tmp_path / "mine.py").write_text(DRILL)
    (tmp_path / "site.toml").write_text(
        '[classes."v1.0 钻"]\ncount = 2\nsources = ["drill"]\n'
        '[sources.drill]\nfunction = "mine.py:drill"\npath = "fence"\nparameters = { rotation_hz = 135 }\n'
    )
    return tmp_path / "site.toml"


def test_a_new_source_is_one_function_and_editing_it_renames_its_recordings(drill_scenario, small):
    data = small({"events.strength_db": 20}, drill_scenario, segments=None)
    assert (list(data["label"].values), list(data["event"].values)) == (["v1.0 钻"] * 2, ["drill"] * 2)
    frequency_hz, power = signal.periodogram(data["sagnac"].values, 10_000)
    assert list(frequency_hz[power.argmax(axis=1)]) == [135, 135]
    drill_scenario.with_name("mine.py").write_text(DRILL.replace("np.sin", "np.cos"))
    assert set(small({}, drill_scenario, segments=None)["recording"].values).isdisjoint(data["recording"].values)


def test_a_source_file_may_have_any_encoding_that_python_reads(drill_scenario, small):
    drill_scenario.with_name("mine.py").write_bytes(f"# coding: latin-1\n# in µm\n{DRILL}".encode("latin-1"))
    assert list(small({}, drill_scenario, segments=None)["event"].values) == ["drill"] * 2


def test_a_function_passed_from_python_is_run_afresh_by_each_call(small):
    motor = {}

    def hum(take, frequencies_hz):
        return np.sin(2 * np.pi * motor["hz"] * take.time_s)

    for motor["hz"] in (300, 700):
        data = small({"sources.tones.function": hum, "events.position_m": 500}, "probe", segments=1)
        frequency_hz, power = signal.periodogram(data["sagnac"].values[0], 10_000)
        assert frequency_hz[power.argmax()] == motor["hz"]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("{}:short", "return take.samples real numbers"),
        ("{}:broken", "NaN"),
        ("{}:drill", "missing a required argument: 'rotation_hz'"),
        ("{}:absent", "no such function"),
        ("nowhere.py:drill", "cannot be loaded"),
        ("knok", "did you mean knock"),
    ],
)
def test_a_faulty_source_is_refused_before_anything_is_written(drill_scenario, small, function, reason):
    with pytest.raises(SagnacError, match=f"sources.dig.*{reason}"):
        output = drill_scenario.with_name("out.zarr")
        small({"sources.dig.function": function.format(drill_scenario.with_name("mine.py"))}, output=output)
    assert not list(drill_scenario.parent.glob("out.*"))


def test_a_source_above_all_that_soil_carries_is_refused(small):
    tone = {"path": "soil", "parameters.frequencies_hz": [2000.0]}
    with pytest.raises(SagnacError, match=r"sources\.tones: none of it reaches the fibre"):
        small({"sources.tones": tone, "site.soil.distance_m": 8}, "probe", segments=1)
