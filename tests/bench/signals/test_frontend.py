import numpy as np
import pytest
import xarray as xr

import sagnac
from sagnac.bench.signals.align.lags import AlignmentSettings
from sagnac.bench.signals.frontend import VIEWS, FrontEnd
from sagnac.tables import read_csv
from tests.bench.signals.align.signals import sensors

HYBRID = FrontEnd(sample_rate_hz=10_000, quantity="phase", inputs="hybrid")
OTDR, LOOP = (np.stack(x).astype(np.float32) for x in zip(*(sensors(30 * i, seed=i) for i in range(5)), strict=True))


@pytest.fixture(scope="module")
def views():
    return HYBRID.compute(OTDR, LOOP, VIEWS)


@pytest.fixture
def dataset():
    variables = {"otdr": (("segment", "channel", "time"), OTDR, {"quantity": "phase"})}
    variables |= {"sagnac": (("segment", "time"), LOOP), "label": ("segment", list("aabbb"))}
    return xr.Dataset(variables, attrs={"sample_rate_hz": 10_000})


@pytest.mark.parametrize("segments", [[3], [4, 0], [2, 1, 0] * 18])
def test_a_segments_values_depend_on_neither_its_batch_nor_the_other_views(views, segments):
    for view in VIEWS:
        found = HYBRID.compute(OTDR[segments], LOOP[segments], [view])
        np.testing.assert_array_equal(found[view], views[view][segments])


def test_the_last_channel_is_the_sagnac_stream_on_the_otdrs_clock(views):
    unaligned = HYBRID.model_copy(update={"alignment": AlignmentSettings(enabled=False)})
    for signals, expected in [(views, [0] * 5), (unaligned.compute(OTDR, LOOP, ["signals"]), [0, 10, 20, 30, 40])]:
        rates, loops = np.gradient(signals["signals"][:, :-1].sum(axis=1), axis=-1), -signals["signals"][:, -1]
        lags = [np.correlate(*pair, "full").argmax() - len(pair[0]) + 1 for pair in zip(rates, loops, strict=True)]
        assert lags == expected


def test_sagnac_inputs_are_one_channel_and_need_a_loop():
    front_end = FrontEnd(inputs="sagnac")
    assert front_end.compute(OTDR, LOOP, ["signals"])["signals"].shape == (5, 1, 4000)
    with pytest.raises(sagnac.SagnacError, match="use --inputs otdr"):
        front_end.compute(OTDR, None, ["signals"])


def test_bad_samples_and_dead_channels_stay_where_they_are(views):
    otdr, loop = OTDR.copy(), LOOP.copy()
    otdr[0, 0], otdr[1, 5, 2000], otdr[2], loop[2] = np.nan, np.inf, 7, np.nan
    found = HYBRID.compute(otdr, loop, VIEWS)
    for view in VIEWS:
        assert np.isfinite(found[view]).all()
        np.testing.assert_array_equal(found[view][3:], views[view][3:])
        if view != "cao-image":  # whose channels share one scale
            np.testing.assert_array_equal(found[view][:2, 1:5], views[view][:2, 1:5])
    assert not found["signals"][2].any()
    np.testing.assert_allclose(found["signals"][1], views["signals"][1], atol=0.02)


@pytest.mark.parametrize("samples", [1, 7])
def test_the_shortest_segments_give_finite_views(samples):
    found = HYBRID.compute(OTDR[:1, :1, :samples], LOOP[:1, :samples], VIEWS)
    assert all(np.isfinite(values).all() for values in found.values())
    assert found["signals"].shape == (1, 2, HYBRID.conditioned_samples(samples))


def test_preprocess_gives_a_dataset_of_what_the_routes_see(views, dataset):
    conditioned = sagnac.preprocess(dataset)
    np.testing.assert_array_equal(conditioned["otdr"], views["signals"][:, :-1])
    np.testing.assert_array_equal(conditioned["sagnac"], views["signals"][:, -1])
    assert conditioned.attrs["sample_rate_hz"] == pytest.approx(10_000 / 3)
    assert conditioned["label"].values.tolist() == list("aabbb")


def test_features_are_named_by_channel_and_written_as_csv(views, dataset, tmp_path):
    table = sagnac.features(dataset, tmp_path / "f.csv", families=["time", "stft", "mpe", "zcr", "cao-statistics"])
    np.testing.assert_allclose(table["sagnac_log_rms"], np.log10(views["signals"][:, -1].std(axis=-1)), atol=1e-3)
    np.testing.assert_array_equal(table["ch2_cao_maximum"], OTDR[:, 2].max(axis=-1))
    np.testing.assert_array_equal(read_csv(tmp_path / "f.csv").set_index("segment"), table)
    with pytest.raises(sagnac.SagnacError, match="did you mean stft"):
        sagnac.features(dataset, families=["stfft"])


@pytest.mark.parametrize("call", [sagnac.preprocess, sagnac.features])
@pytest.mark.parametrize("setting", [{"inputs": "otdr"}, {"sample_rate_hz": 500}])
def test_settings_cannot_contradict_the_dataset(dataset, call, setting):
    with pytest.raises(sagnac.SagnacError, match="is not a setting"):
        call(dataset, settings=setting)
