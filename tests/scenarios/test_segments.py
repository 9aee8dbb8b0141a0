"""What a segment's truth says of its samples."""

import numpy as np
import pytest
import xarray as xr

from sagnac.scenarios.days import draw_day
from sagnac.scenarios.events import draw_event, margins, snr_db
from sagnac.scenarios.field import Field
from sagnac.scenarios.loading import load_scenario, preset_names
from sagnac.scenarios.plan import make_plan
from sagnac.scenarios.segments import Place
from tests.scenarios.reference import RAD_M, Ground, metre_means


def threats_snr_db(preset, events):
    """Of one segment of each event, which takes the threats' sources in turn. No instrument has to run."""
    scenario = load_scenario(preset)
    plan, samples = make_plan(scenario, 0, scenario.instrument.channels), scenario.instrument.samples
    threats = [members.sources for label, members in scenario.classes.items() if label != scenario.background_class]
    for number, source in enumerate(np.resize(np.concatenate(threats), events).tolist()):
        name, day = f"{preset}-{number}", plan.day_name(number // 8)
        place, (before, after) = Place.draw(plan, name, day, source), margins(scenario, scenario.sources[source])
        take = range(-before, 4 * samples + 2 * after)
        event = draw_event(plan, draw_day(plan, day), name, source, place.position_m, place.path, take)
        yield snr_db(scenario, float(np.max(Field(plan, event, place.first_cell, 0.0).window(2).variances_rad2)))


def test_hardly_any_threat_of_the_presets_lies_under_minus_10_db():
    found_db = np.concatenate([list(threats_snr_db(preset, 24)) for preset in preset_names()])
    assert np.mean(found_db < -10) < 0.01


@pytest.mark.parametrize(
    ("change", "shift_db"),
    [({"events.gain": 0.1}, -20), ({"laser.peak_power_w": 0.001}, -10), ({"fading.depth_db": 30}, 0)],
    ids=str,
)
def test_gain_noise_and_fading_leave_the_events_and_their_labels_as_they_were(small, change, shift_db):
    usual, changed = small(), small(change)
    xr.testing.assert_equal(*(data.drop_vars(["otdr", "sagnac", "snr_db", "fade_db"]) for data in (usual, changed)))
    np.testing.assert_allclose(changed["snr_db"], usual["snr_db"] + shift_db, atol=0.01)


def test_another_pulse_meets_the_same_events_and_the_loop_hears_the_same(small):
    usual, changed = (small({"instrument.pulse_width_s": width_s}, still=True) for width_s in (100e-9, 200e-9))
    kept = ["label", "event", "recording", "position_m", "sagnac"]
    xr.testing.assert_equal(usual[kept], changed[kept])


def test_a_stated_force_fades_with_distance_as_the_reference_does(small):
    ground, found_db, expected_db = Ground(), [], []
    settings = {"sources.tones": {"path": "soil", "force_n": 1000, "parameters": {"frequencies_hz": [10.0]}}}
    settings |= {"site": {"coupling_db": 0, "soil": vars(ground)}, "receiver.phase_noise_rad_rthz": 1e-3}
    for distance_m in (2, 8, 20):
        data = small(settings | {"site.soil.distance_m": distance_m}, "probe", segments=1, still=True)
        first_m = data["start_m"].item() - data["position_m"].item() - 10
        strain = metre_means(lambda x, y=distance_m: 1000 * ground.wave_strain(10, x, y), first_m + np.arange(130))
        phase_rad = RAD_M * np.cumsum(strain)
        ends_rad = (phase_rad - RAD_M * strain / 2).reshape(13, 10)
        power = np.abs(np.diff(ends_rad.mean(axis=1))) ** 2 + (ends_rad.var(axis=1)[1:] + ends_rad.var(axis=1)[:-1]) / 2
        found_db.append(data["snr_db"].item())
        expected_db.append(10 * np.log10(power.max() / 2 / (1e-6 * 5000)))
    np.testing.assert_allclose(found_db, expected_db, atol=0.5)
    assert found_db[0] > found_db[1] > found_db[2]


def test_position_m_follows_a_walker(small):
    settings = {"sources.walk-b": {"speed_m_s": 12, "route_m": 60, "load_n": 0}, "site.coupling_db": 0}
    settings |= {"site.soil": {"distance_m": 1, "quality": 3}, "recordings": {"days": 1, "max_segments": 30}}
    settings |= {"classes.tones": {"count": 30, "sources": ["walk-b"]}, "events.strength_db": 0}
    data = small(settings | {"receiver.phase_noise_rad_rthz": 1e-5}, "probe", segments=None, still=True)
    power = data["otdr"].values.var(axis=2)
    seen_m = data["start_m"].values + power @ (10 * np.arange(12)) / power.sum(axis=1)
    assert np.ptp(data["position_m"].values) > 40
    assert np.abs(seen_m - data["position_m"].values).max() < 6
