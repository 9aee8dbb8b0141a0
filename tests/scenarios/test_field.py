"""An event's strain field against the float64 calculation in `reference`, and the laws that follow from it."""

from types import SimpleNamespace

import numpy as np
import pytest

from sagnac.scenarios import field
from sagnac.scenarios.days import draw_day
from sagnac.scenarios.events import draw_event
from sagnac.scenarios.field import Field
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.paths import SourcePath
from sagnac.scenarios.plan import make_plan
from tests.scenarios.reference import RAD_M, Ground, metre_means

GROUND = Ground()
FORCE_N = 100.0
TAKE_SAMPLES = 11 * 512
PLACES_M = np.array([-30, -12, -4, -1, 0, 2, 7, 20])


def burst(time_s, frequency_hz=25.0):
    return np.cos(2 * np.pi * frequency_hz * time_s) * np.exp(-((time_s / 0.15) ** 2))


def feel(force=burst, *, speed_m_s=0.0, heading_deg=0.0, offset_m=4.0, position_m=2000.5, settings=None):
    """Two windows, which meet at time 0 as the source passes `position_m`, a cell's middle."""
    soil = {"speed_m_s": GROUND.speed_m_s, "quality": GROUND.quality, "depth_m": GROUND.depth_m}
    source = {"function": lambda take: force(take.time_s - middle_s), "force_n": FORCE_N, "speed_m_s": speed_m_s}
    usual = {"instrument": {"sample_rate_hz": 2000, "samples": 1000}, "site": {"soil": soil, "coupling_db": 0}}
    usual |= {"days.spread": 0, "classes.tones.sources": ["test"], "sources.test": source}
    plan = make_plan(load_scenario("probe", usual | (settings or {})), 0, 16)
    samples = plan.scenario.instrument.samples
    middle_s, first_cell = 2 * samples / plan.rate_hz, int(position_m) - 85
    path = SourcePath(float(offset_m), speed_m_s, np.radians(heading_deg), middle_s, None)
    event = draw_event(plan, draw_day(plan, "day"), "event", "test", position_m, path, range(TAKE_SAMPLES))
    windows = [Field(plan, event, first_cell, 0.0).window(number) for number in (1, 2)]
    cells_rad = [np.asarray(window.cells_rad, float) for window in windows]
    phase_rad = np.hstack([cells[:, 1:] for cells in cells_rad])
    return SimpleNamespace(
        time_s=np.arange(-samples, samples) / plan.rate_hz,
        strain=lambda starts_m, length_m=1: (
            (phase_rad[85 + starts_m + length_m] - phase_rad[85 + starts_m]) / (length_m * RAD_M)
        ),
        summed_rad=phase_rad[-1],
        loop_rad=np.concatenate([np.asarray(window.loop_rad)[1:] for window in windows]),
        seam=np.abs(cells_rad[0][:, -1] - cells_rad[1][:, 0]).max() / np.abs(phase_rad).max(),
    )


def error(found, expected):
    return np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


def amplitude(felt, rows, frequency_hz=25.0):
    """At one frequency of a burst."""
    return np.abs(rows @ np.exp(-2j * np.pi * frequency_hz * felt.time_s))


@pytest.mark.parametrize(
    ("speed_m_s", "heading_deg", "offset_m", "rate_hz", "samples", "tolerance"),
    [
        pytest.param(0, 0, 4, 2000, 1000, 0.002, id="at rest"),
        pytest.param(15, 0, 4, 2000, 1000, 0.02, id="along"),
        pytest.param(15, 90, 0, 2000, 1000, 0.02, id="across"),
        pytest.param(15, 45, 4, 2000, 1000, 0.02, id="slanting"),
        pytest.param(50, 0, 4, 2000, 1000, 0.06, id="at top speed"),
        pytest.param(15, 0, 4, 125, 320, 0.02, id="in long segments at a low rate"),
    ],
)
def test_a_vibration_matches_the_reference(speed_m_s, heading_deg, offset_m, rate_hz, samples, tolerance):
    settings = {"instrument.sample_rate_hz": rate_hz, "instrument.samples": samples}
    felt = feel(speed_m_s=speed_m_s, heading_deg=heading_deg, offset_m=offset_m, settings=settings)
    during, heading = np.abs(felt.time_s) < 0.6, np.radians(heading_deg)

    def path(time_s):
        return speed_m_s * time_s * np.cos(heading), offset_m + speed_m_s * time_s * np.sin(heading)

    expected = metre_means(
        lambda x: FORCE_N * GROUND.vibration(x, felt.time_s[during], burst, path, (10, 50)), PLACES_M
    )
    assert error(felt.strain(PLACES_M)[:, during], expected).max() < tolerance
    assert felt.seam < 0.005


@pytest.mark.parametrize("heading_deg", [0, 90])
def test_a_moving_load_matches_the_reference(heading_deg):
    weight = {"sources.test.load_n": 15e3, "sources.test.force_n": 1e-3}
    felt = feel(speed_m_s=15, heading_deg=heading_deg, offset_m=3, settings=weight)
    gone_m = 15 * felt.time_s * np.exp(1j * np.radians(heading_deg))
    expected = metre_means(lambda x: 15e3 * GROUND.load_strain(x[:, None] - gone_m.real, 3 + gone_m.imag), PLACES_M, 9)
    assert error(felt.strain(PLACES_M), expected).max() < 0.01
    assert felt.seam < 1e-4


def test_the_widest_source_at_top_speed_is_eleven_points_6_m_apart():
    def tone(time_s):
        """Each point starts an eleventh of the take later, which is a whole number of these periods."""
        return np.cos(2 * np.pi * 6 * 2000 / 512 * time_s)

    wide, one = (feel(tone, speed_m_s=50, settings={"sources.test.extent_m": extent_m}) for extent_m in (30, 0))
    expected = sum(one.strain(PLACES_M + shift_m) for shift_m in range(-30, 31, 6)) / np.sqrt(11)
    assert error(wide.strain(PLACES_M), expected).max() < 0.02


def test_far_away_strain_goes_as_the_squared_cosine_and_abeam_only_the_near_field_is_left():
    lossless = {"site.soil.quality": 1e5, "site.soil.depth_m": 0.05}

    def at(along_m, offset_m):
        felt = feel(lambda time_s: burst(time_s, 10), offset_m=offset_m, settings=lossless)
        return amplitude(felt, felt.strain(np.array(along_m)), 10)

    ahead = at(36, 0.1)
    for along_m in (30, 24):
        offset_m = np.sqrt(36.5**2 - (along_m + 0.5) ** 2)
        assert at(along_m, offset_m) / ahead == pytest.approx(((along_m + 0.5) / 36.5) ** 2, rel=0.02)
    assert at(0, 36.5) / ahead == pytest.approx(150 / (2 * np.pi * 10 * 36.5), rel=0.02)


def test_a_10_m_gauge_has_a_notch_every_15_hz_at_150_m_s():
    def click(time_s):
        return np.exp(-((time_s / 0.005) ** 2))

    felt = feel(click, offset_m=0.1, settings={"site.soil.quality": 1e5, "site.soil.depth_m": 0.05})
    frequency_hz = np.arange(8, 52, 0.5)
    gauge, metre = (
        np.array([amplitude(felt, felt.strain(np.array(start_m), length_m), hz) for hz in frequency_hz])
        for start_m, length_m in ((28, 10), (33, 1))
    )
    expected = np.abs(np.sinc(frequency_hz * 10 / 150) / np.sinc(frequency_hz / 150))
    np.testing.assert_allclose(gauge / metre, expected, atol=0.03)


def test_the_wave_reverses_a_fifth_of_a_wavelength_down():
    shallow, node, deep = (
        feel(settings={"site.soil.depth_m": depth_m}) for depth_m in (0.05, 0.1925 * 150 / 25, 0.4 * 150 / 25)
    )
    far = np.array(30)
    assert amplitude(node, node.strain(far)) < 0.002 * amplitude(shallow, shallow.strain(far))
    assert np.corrcoef(shallow.strain(far), deep.strain(far))[0, 1] < -0.95


def test_the_loop_hears_the_sum_of_the_strain_and_so_only_uneven_coupling():
    def against_best_gauge_db(felt):
        best_rad = 10 * RAD_M * felt.strain(np.arange(-40, 30), 10).std(axis=1).max()
        return 20 * np.log10(felt.summed_rad.std() / best_rad)

    even = feel()
    uneven = [feel(position_m=1000.5 + 100 * place, settings={"site.coupling_db": 2}) for place in range(20)]
    assert against_best_gauge_db(even) < -80
    assert -14 < np.median([against_best_gauge_db(felt) for felt in uneven]) < -2
    felt, light_s_m = uneven[10], 1.4682 / 299_792_458
    late_s = felt.time_s - (2000.5 + 10_000 / 2) * light_s_m
    slope = np.interp(late_s, felt.time_s, np.gradient(felt.summed_rad, felt.time_s))
    assert error(felt.loop_rad, slope * (10_000 - 2 * 2000.5) * light_s_m / 2) < 0.02
    assert even.loop_rad.std() < 1e-3 * felt.loop_rad.std()


def test_a_few_patterns_hold_the_field_of_a_fence_at_the_full_rate(monkeypatch):
    def rattle():
        return feel(
            lambda time_s: burst(time_s, 300), settings={"sources.test.path": "fence", "sources.test.force_n": None}
        ).strain(PLACES_M)

    few = rattle()
    monkeypatch.setattr(field, "NEGLIGIBLE_POWER", -1)
    assert 0 < np.linalg.norm(few - rattle()) < 0.01 * np.linalg.norm(few)
