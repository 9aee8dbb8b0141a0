import tomllib
from pathlib import Path

import numpy as np
import pytest

from sagnac import SagnacError
from sagnac.scenarios.loading import load_scenario, preset_names, show_scenario


@pytest.mark.parametrize("preset", preset_names())
def test_what_show_prints_loads_as_the_same_scenario(preset, tmp_path):
    (tmp_path / "mine.toml").write_text(show_scenario(preset))
    assert load_scenario(tmp_path / "mine.toml") == load_scenario(preset)


def test_show_explains_every_key_and_takes_assignments(cli):
    shown = cli("simulate", "paper", "--show", "--set", "fading.severity=0.8").out
    assert tomllib.loads(shown)["fading"] == {"severity": 0.8}
    assert all("#" in line for line in shown.splitlines() if "=" in line)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"fading.severity": 1.5}, "fading.severity is 1.5; it must be between 0 and 1"),
        ({"fading.severty": 1}, "did you mean severity"),
        ({"instrument.sample_rate_hz": 20_000}, "above 10209 Hz the echoes of two pulses overlap"),
        ({"receiver.kind": "direct", "fading.severity": 0.5}, "no local oscillator"),
        ({"receiver.kind": "direct", "fading.depth_db": 20}, "no local oscillator"),
        ({"receiver.kind": "direct", "instrument.quantity": "phase"}, "sees only intensity"),
        ({"instrument.channels": 1001}, "more than the 10000 m of fibre"),
        ({"events.position_m": 12_000}, "within the 10000 m"),
        ({"events.strength_db": [10, 0]}, r"events.strength_db.*\[low, high\]"),
        ({"fading.length_m": 20}, "set fading.depth_db too"),
        ({"classes.dig.sources": ["digg"]}, "did you mean dig"),
        ({"classes.knok.count": 5}, "classes.knok.*did you mean knock"),
        ({"ambient.tones_hz": [50]}, "one level a frequency"),
        ({"fading": 1}, "fading is 1"),
    ],
)
def test_an_impossible_set_up_is_refused_with_its_reason(settings, reason):
    with pytest.raises(SagnacError, match=f"^paper: .*{reason}"):
        load_scenario("paper", settings)


def test_a_preset_switched_to_direct_detection_drops_what_it_cannot_do():
    scenario = load_scenario("paper", {"receiver.kind": "direct"})
    assert (scenario.instrument.quantity, scenario.fading.severity) == ("intensity", None)


def test_a_file_needs_only_what_it_changes_and_may_come_from_windows(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b"\xef\xbb\xbf[fading]\r\nseverity = 1\r\n[sources.dig]\r\nextent_m = 2\r\n")
    assert load_scenario(tmp_path / "mine.toml") == load_scenario(
        "paper", {"fading.severity": 1, "sources.dig.extent_m": 2}
    )


def test_an_unknown_scenario_is_refused_with_the_presets():
    with pytest.raises(SagnacError, match="did you mean paper"):
        load_scenario("papr")


def test_an_empty_file_is_not_taken_for_the_defaults(tmp_path):
    (tmp_path / "mine.toml").touch()
    with pytest.raises(SagnacError, match="it has no settings"):
        load_scenario(tmp_path / "mine.toml")


def test_a_file_of_release_0_2_0_runs_and_its_old_defaults_leave_the_loop_as_derived(small):
    file = Path(__file__).with_name("shown_by_0.2.0.toml")
    old, new = load_scenario(file), load_scenario("paper")
    assert (old.loop, old.interference) == (new.loop, new.interference)
    data = small({"classes.background.sources": ["vehicle"]}, file)
    assert np.isfinite(data["snr_db"]).all() and np.isfinite(data["otdr"]).all()
