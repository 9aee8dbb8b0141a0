import numpy as np
import pytest
import xarray as xr

from sagnac import SagnacError, calibrate, import_data, simulate
from sagnac.scenarios.calibration import fitting
from sagnac.scenarios.calibration.quiet import read_quiet
from sagnac.scenarios.calibration.statistics import descriptors, distances, summarise
from sagnac.scenarios.loading import load_scenario
from tests.scenarios import realism


def dataset(values, quantity="phase", units="rad", **columns):
    otdr = (("segment", "channel", "time"), values, {"quantity": quantity, "units": units})
    return xr.Dataset({"otdr": otdr} | {name: ("segment", column) for name, column in columns.items()})


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.fixture(scope="module")
def bjtu(real_data):
    return import_data(real_data / "bjtu")["otdr"].values


def test_calibration_recovers_the_settings_of_a_simulated_strain_rate(small, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "ROUNDS", (60, 60, 120, 240))
    monkeypatch.setattr(fitting, "CHECK_WINDOWS", 12)
    ambient = {"tones_hz": [310], "tones_nanostrain": [0.5], "tone_spread": 0, "drift_nanostrain_s": 3}
    ambient |= {"noise_hz": [100, 1000], "noise_nanostrain_rthz": [0.02, 0.002]}
    truth = {"ambient": ambient, "receiver.phase_noise_rad_rthz": 2e-4, "laser.drift_hz_s": 1e6, "events.gain": 0}
    truth |= {"instrument.quantity": "strain_rate", "recordings": {"days": 20, "max_segments": 1}}
    small(truth, "C", segments=240, output=tmp_path / "d.zarr")
    result = cli("calibrate", tmp_path / "d.zarr", "-o", tmp_path / "fit.toml", "--set", "ambient.tone_spread=0")
    found = load_scenario(tmp_path / "fit.toml")
    assert (found.instrument.quantity, found.instrument.samples, found.ambient.tone_spread) == ("strain_rate", 2000, 0)
    assert found.receiver.phase_noise_rad_rthz == pytest.approx(2e-4, rel=0.15)
    assert found.ambient.tones_hz == pytest.approx([310], abs=1)
    assert found.ambient.tones_nanostrain == pytest.approx([0.5], rel=0.35)
    assert (found.laser.drift_hz_s, found.ambient.drift_nanostrain_s) == pytest.approx((1e6, 3), rel=0.4)
    corners_hz = np.array(found.ambient.noise_hz[:4])
    assert found.ambient.noise_nanostrain_rthz[:4] == pytest.approx(np.minimum(0.02, 2 / corners_hz), rel=0.4)
    assert "events are not calibrated" in result.err
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in cli("calibrate", tmp_path / "d.zarr", "-o", tmp_path / "fit.toml").err


def test_calibration_recovers_a_direct_detector(small, monkeypatch):
    monkeypatch.setattr(fitting, "ROUNDS", (60, 120))
    monkeypatch.setattr(fitting, "CHECK_WINDOWS", 12)
    receiver = {"level_counts": 900, "offset_counts": 2000, "noise_counts": 8, "shot_counts": 0.1}
    truth = {"receiver": receiver | {"kind": "direct"}, "events.gain": 0, "recordings.days": 60}
    data = small(truth | {"laser.linewidth_hz": 0}, "C", segments=200)  # the fit would count a linewidth as shot noise
    found = load_scenario(calibrate(data))
    assert found.instrument.pulse_width_s == 100e-9
    assert found.receiver.model_dump(include=set(receiver)) == pytest.approx(receiver, rel=0.2)


def test_the_bjtu_preset_is_within_0_2_of_the_real_background(bjtu):
    counts = {f"classes.{label}.count": 0 for label in ("dig", "knock", "water", "shake", "walk")}
    simulated = simulate("bjtu", segments=168, settings=counts | {"recordings.max_segments": 1})
    assert (simulated["otdr"].dtype, "sagnac" in simulated) == (np.uint16, False)
    assert realism.distance(bjtu, simulated["otdr"].values) <= 0.20


def test_the_reported_distance_equals_one_made_with_scipy(bjtu):
    first, second = bjtu[:20], bjtu[-20:]
    ours = distances(*(descriptors(summarise(values), True) for values in (first, second)))
    assert np.mean(list(ours.values())) == pytest.approx(realism.distance(first, second), abs=0.002)


def test_only_the_background_is_read_and_windows_with_nans_or_dead_channels_are_left_out():
    values = noise(7, 3, 300)
    values[0, 1, 7], values[1, 0], values[:, 2] = np.nan, 4.0, 0.0
    data = dataset(values, label=["calm"] * 6 + ["dig"]).assign_attrs(background_class="calm")
    np.testing.assert_array_equal(read_quiet(data).values, values[2:6, :2])


def test_a_long_record_is_cut_into_windows():
    assert read_quiet(dataset(noise(1, 30, 35_000))).values.shape == (6, 12, 10_000)


@pytest.mark.parametrize(("units", "factor"), [("1/s", 1), ("nϵ / s", 1e-9), ("µm/m/s", 1e-6), ("Nanostrain/s", 1e-9)])
def test_strain_rate_is_converted_from_its_units(units, factor):
    values = noise(1, 2, 300)
    np.testing.assert_allclose(read_quiet(dataset(values, "strain_rate", units)).values, factor * values, rtol=1e-6)


def test_intensity_in_volts_is_mapped_onto_counts():
    counts = read_quiet(dataset(1e-3 * noise(2, 2, 3000) - 0.2, "intensity")).values
    assert counts.min() > 0
    assert counts.std() == pytest.approx(16, rel=0.05)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (dataset(noise(1, 2, 300), "unknown"), "--quantity"),
        (dataset(noise(1, 2, 100)), "needs 256"),
        (dataset(noise(2, 2, 300), label=["a", "b"]), "marked as background"),
        (dataset(noise(1, 2, 300), "strain_rate", "m/s"), "cannot convert"),
        (dataset(noise(1, 2, 300), "strain_rate", "1/s"), "check its units"),
        (dataset(0 * noise(1, 2, 300)), "dead channel"),
    ],
)
def test_data_that_cannot_be_fitted_is_refused_and_nothing_is_written(data, reason, tmp_path):
    with pytest.raises(SagnacError, match=reason):
        calibrate(data, tmp_path / "fit.toml")
    assert not list(tmp_path.iterdir())
