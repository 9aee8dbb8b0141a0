import pytest

from sagnac.physics import fibre


def test_a_100_ns_pulse_resolves_10_2_m():
    assert fibre.position_m(100e-9, 1.4682) == pytest.approx(10.21, abs=0.005)


def test_10_km_of_fibre_allows_10_2_khz():
    assert fibre.top_pulse_rate_hz(10_000, 1.4682) == pytest.approx(10_210, abs=1)


def test_the_echo_from_10_km_has_lost_4_db():
    assert fibre.echo_amplitude(10_000.0, 0.2) ** 2 == pytest.approx(10**-0.4)


def test_a_microstrain_metre_is_9_28_rad():
    assert 1e-6 * fibre.phase_per_elongation_rad_m(1550e-9, 1.4682) == pytest.approx(9.28, abs=0.005)
