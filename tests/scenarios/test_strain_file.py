import pickle

import jax
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import sagnac
from sagnac import SagnacError
from sagnac.scenarios import strain_file, strain_job

TIME_S = np.arange(2000) / 10_000


def plan_strain(instrument, strain):
    return strain_job.plan_strain(instrument, strain_file.read_strain(strain))


def wave(position_m, time_s):
    return 1e-8 * np.sin(2 * np.pi * (50 * time_s[None, :] - position_m[:, None] / 100))


@pytest.fixture(scope="module")
def paper():
    return sagnac.instrument("paper", seed=3)


@pytest.fixture(scope="module")
def field(paper):
    return wave(paper.cells_m, TIME_S)


def test_the_command_stores_what_the_instrument_senses(paper, field, cli, tmp_path):
    np.save(tmp_path / "field.npy", field)
    assert (
        cli("simulate", "paper", "--seed", 3, "--strain", tmp_path / "field.npy", "-o", tmp_path / "d.zarr").code == 0
    )
    data, (otdr, loop) = sagnac.open_dataset(tmp_path / "d.zarr"), paper.sense(field)
    np.testing.assert_array_equal(data["otdr"], [otdr])
    np.testing.assert_array_equal(data["sagnac"], [loop])
    assert (data["label"].item(), data.attrs["classes"], data["start_m"].item()) == ("", [], paper.channels_m[0])
    assert data["true_lag"].item() == pytest.approx(-1e4 * 1.4682 * (paper.channels_m.mean() + 5000) / 299_792_458)
    assert cli("info", tmp_path / "d.zarr").code == 0


def test_segments_have_their_own_noise_and_equal_fields_are_one_recording(paper, field):
    data = sagnac.simulate("paper", seed=3, strain=np.stack([field, field, -field]))
    np.testing.assert_array_equal(data["otdr"][1], paper.sense(field, jax.random.key(1))[0])
    assert abs(np.corrcoef(np.diff(data["otdr"][:2], 2).reshape(2, -1))[0, 1]) < 0.1
    first, second, third = data["recording"].values
    assert first == second != third


def test_a_direct_detector_stores_counts():
    direct = sagnac.instrument("bjtu")
    strain = wave(direct.cells_m, TIME_S)
    data = sagnac.simulate("bjtu", strain=strain)
    assert data["otdr"].dtype == np.uint16 and "sagnac" not in data
    np.testing.assert_array_equal(data["otdr"][0], direct.sense(strain)[0])


@pytest.mark.parametrize("form", ["npz", "transposed npz", "zarr", "units", "clock"])
def test_a_mesh_with_its_own_places_and_times_is_interpolated(paper, field, tmp_path, form):
    rng = np.random.default_rng(0)
    mesh_m = rng.permutation(paper.cells_m[0] - 5 + np.cumsum(rng.uniform(0.5, 1.5, 160)))
    time_s = np.append(np.arange(0, 0.1995, 0.001), TIME_S[-1])
    values, source = wave(mesh_m, time_s), tmp_path / "field.npz"
    if form.endswith("npz"):
        np.savez(source, strain=values if form == "npz" else values.T, position_m=mesh_m, time_s=time_s + 7)
    elif form == "zarr":
        source = tmp_path / "field.zarr"
        xr.DataArray(values.T, {"time": time_s, "x": mesh_m}, name="exx").to_zarr(source, consolidated=False)
    elif form == "units":
        axes = {"distance": ("node", mesh_m / 1e3, {"units": "km"}), "t": ("t", time_s * 1e3, {"units": "ms"})}
        source = xr.DataArray(values * 1e6, axes, ("node", "t"), attrs={"units": "microstrain"})
    else:
        clock = np.datetime64("2024-01-01", "ns") + (time_s * 1e9).round().astype("timedelta64[ns]")
        source = xr.DataArray(values, {"position_m": mesh_m, "time": clock})
    maker = pickle.loads(pickle.dumps(plan_strain(paper, source)))
    np.testing.assert_allclose(maker.on_cells(0), field, atol=2e-11)


def test_coordinates_that_are_the_instruments_own_change_nothing(paper, field):
    source = xr.DataArray(field, {"cell": paper.cells_m.astype(np.float32), "time": TIME_S.astype(np.float32)})
    np.testing.assert_array_equal(plan_strain(paper, source).on_cells(0), field)


@given(st.floats(20, 100), st.floats(0.05, 0.3))
def test_a_feature_narrower_than_a_cell_keeps_its_elongation(paper, at_m, width_m):
    mesh_m = np.arange(10, 110, 0.02)
    strain = 1e-7 * np.outer(np.exp(-(((mesh_m - at_m) / width_m) ** 2)), [1, 1])
    on_cells = plan_strain(paper, {"strain": strain, "x": paper.cells_m[0] + mesh_m}).on_cells(0)
    assert on_cells[:, 0].sum() == pytest.approx(1e-7 * width_m * np.sqrt(np.pi), rel=0.01)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda field: field.T, "a row for each of the 130"),
        (lambda field: field[0], "its axes are"),
        (lambda field: field[None, None], "its axes are"),
        (lambda field: field[None][:0], "0 segments"),
        (lambda field: [[0, 0], [0]], "rows differ"),
        (lambda field: np.where(np.arange(2000) == 7, np.nan, field), "nan at row 0, step 7"),
        (lambda field: np.ma.masked_less(field, 0), "nan at row"),
        (lambda field: field * 1e7, "give it in m/m"),
        (lambda field: field + 0j, "complex128"),
        (lambda field: field.astype(np.float16), "float16"),
        (lambda field: np.broadcast_to(field[:, :1], (130, 10**6)), "110,000,000"),
        (lambda field: {"strain": field, "dt": 0.001}, "dt would be ignored"),
        (lambda field: {"exx": field, "eyy": field}, "it holds exx, eyy"),
        (lambda field: {"strain": field, "time_s": TIME_S[1:]}, "time_s has 1999 values"),
        (lambda field: {"strain": field, "time_s": TIME_S.round(3)}, "repeated"),
        (lambda field: {"strain": field, "time_s": TIME_S * 1000}, "the strain lasts 199.9 s"),
        (lambda field: {"strain": field, "x": np.arange(-200, -70)}, "covers -200 to -71 m"),
        (lambda field: xr.DataArray(field, attrs={"units": "1/s"}), "are 1/s"),
        (lambda field: xr.DataArray(field, {"seconds": ("t", TIME_S)}, ("x", "t")), "seconds would be ignored"),
        (lambda field: xr.DataArray(field[None], dims=("depth", "x", "t")), "its axes are"),
    ],
)
def test_a_faulty_field_is_refused_with_its_cause(paper, field, spoil, message):
    with pytest.raises(SagnacError, match=f"^strain: .*{message}"):
        plan_strain(paper, spoil(field))


def test_faulty_files_are_refused_by_name(paper, field, tmp_path, monkeypatch):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.savez(tmp_path / "objects.npz", strain=np.array([{}]))
    (tmp_path / "field.pkl").write_bytes(pickle.dumps(field))
    np.save(tmp_path / "short.npy", field)
    (tmp_path / "short.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:999])
    (tmp_path / "empty.npy").touch()
    (tmp_path / "folder").mkdir()
    xr.DataArray(field, name="strain").to_zarr(tmp_path / "cut.zarr", consolidated=False)
    (tmp_path / "cut.zarr/strain/c/0/0").write_bytes(b"cut")
    for path in tmp_path.iterdir():
        with pytest.raises(SagnacError, match=f"{path.name}: it is not a whole .* pickles are never read"):
            plan_strain(paper, path)
    np.savez_compressed(tmp_path / "large.npz", 0 * field)
    monkeypatch.setattr(strain_file, "MAX_NPZ_BYTES", 10**6)
    for name, message in {"large.npz": "it unpacks to more", "lost.npy": "no such file"}.items():
        with pytest.raises(SagnacError, match=f"{name}: {message}"):
            plan_strain(paper, tmp_path / name)


def test_a_field_excludes_a_segment_count_and_a_record(field):
    for option in ({"segments": 2}, {"record_s": 1}):
        with pytest.raises(SagnacError, match="--strain sets"):
            sagnac.simulate("paper", strain=field, **option)


def test_strain_beyond_the_model_is_told_of(paper, field, caplog):
    plan_strain(paper, field + 1e-4)
    assert "swings" not in caplog.text
    plan_strain(paper, field * 100)
    assert "swings by 1e-06. Beyond 3.2e-07" in caplog.text
