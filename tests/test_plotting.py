import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.signal
import xarray as xr

from sagnac import from_arrays, plot
from sagnac.bench.signals import portraits
from sagnac.data import store
from tests.data.files import snapshot
from tests.synthetic import save, tones


def test_every_class_is_drawn_under_its_own_name_without_jax(tmp_path):
    names = ("50%_$a$", "=1+1", "风炮")
    dataset = tones(classes=names, recordings=1, loop=True)
    dataset["otdr"][:, 0], dataset["otdr"][:, 1] = np.nan, 0
    script = "import sys, sagnac; sagnac.plot(*sys.argv[1:]); sys.exit('jax' in sys.modules)"
    arguments = [save(dataset, tmp_path / "d.zarr"), tmp_path / "figure.svg"]
    subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", script, *arguments], check=True)
    drawn = (tmp_path / "figure.svg").read_text()
    assert all(f">{name}, segment" in drawn for name in names) and drawn.count(">Sagnac<") == 3


def brightest(figure):
    """The channel and the time of the waterfall's peak, and how far it lies over nearly all the rest, in dB."""
    image = figure.axes[0].images[0]
    levels_db, (start, end, *_) = image.get_array().filled(0), image.get_extent()
    channel, column = np.unravel_index(levels_db.argmax(), levels_db.shape)
    others = np.delete(levels_db, channel, axis=0)
    return channel, start + (column + 0.5) * (end - start) / levels_db.shape[1], levels_db.max() - others.max()


def record(seconds=60, hz=40, at_s=40, amplitude=0.5):
    """Six channels of noise at 1 kHz, with half a second of tone on channel 4."""
    samples = 0.02 * np.random.default_rng(0).standard_normal((1, 6, 1000 * seconds))
    burst = amplitude * np.hanning(500) * np.sin(2 * np.pi * hz * np.arange(500) / 1000)
    samples[0, 4, 1000 * at_s - 250 : 1000 * at_s + 250] += burst
    return samples


def drifting(samples):
    rng = np.random.default_rng(1)
    walk = np.cumsum(0.01 * rng.standard_normal(samples.shape), axis=-1)
    return samples + walk + 40 * rng.standard_normal((6, 1)) * np.sin(np.arange(samples.shape[-1]) / 20_000)


def slipping(samples):
    samples[0, 1] += 2 * np.pi * (np.arange(samples.shape[-1]) // 7777)
    return samples


@pytest.mark.parametrize(
    ("samples", "quantity", "at_s"),
    [
        (1e6 + record(4, at_s=3) * np.array([1, 100, 1, 1, 1, 1])[:, None], "intensity", 3),
        (np.diff(record(hz=8)), "strain_rate", 40),
        (np.diff(record(2, hz=8, at_s=1)), "strain_rate", 1),
        (drifting(record()), "phase", 40),
        (drifting(record()), "strain", 40),
        (slipping(record()), "phase", 40),
    ],
    ids=["a noisy channel", "strain rate", "short strain rate", "drifting phase", "drifting strain", "slips"],
)
def test_an_event_shows_at_its_time_and_channel_in_the_waterfall_and_the_trace(samples, quantity, at_s):
    figure = plot(from_arrays(samples, sample_rate_hz=1000, quantity=quantity))
    channel, time_s, lead_db = brightest(figure)
    assert channel == 4 and abs(time_s - at_s) < 0.3 and lead_db > 6
    assert figure.axes[1].get_title("left").startswith("channel 4")
    times, values = figure.axes[1].lines[0].get_data()
    near = np.abs(times - at_s) < 0.4
    assert np.ptp(values[near]) > 3 * np.ptp(values[~near])


def test_an_event_that_fills_a_segment_on_every_channel_shows_beside_the_background():
    background, dig = (
        axes.images[0].get_array() for axes in plot(tones(("background", "dig"), strength=10)).axes if axes.images
    )
    assert dig.mean() > background.mean() + 6


def test_a_slow_sway_shows_in_a_second_of_fast_samples_and_a_knock_keeps_to_its_time():
    samples = np.random.default_rng(0).standard_normal((1, 6, 10_000))
    samples[0, 1] += 3 * np.sin(2 * np.pi * 5 * np.arange(10_000) / 10_000)
    samples[0, 4, 5000:5100] += 100
    levels_db = plot(from_arrays(samples, sample_rate_hz=10_000)).axes[0].images[0].get_array()
    assert levels_db[1].min() > 10 > levels_db[[0, 2, 3, 5]].max()
    loud = np.flatnonzero(levels_db[4] > 10) / levels_db.shape[1]
    assert 0.47 < loud.min() < loud.max() < 0.53


def test_a_band_a_channel_and_a_span_choose_what_is_drawn(tmp_path, cli):
    samples = record() + record(hz=200, at_s=10, amplitude=5)
    dataset = from_arrays(samples, sample_rate_hz=1000, output=tmp_path / "d.zarr")
    assert brightest(plot(dataset))[1] == pytest.approx(10, abs=0.3)
    low = plot(dataset, band=(20, 80))
    assert brightest(low)[1] == pytest.approx(40, abs=0.3)
    assert np.abs(low.axes[1].lines[0].get_ydata()).max() == pytest.approx(1, abs=0.6)
    assert low.axes[2].get_ylim() == pytest.approx((20, 80), abs=2)
    late = plot(dataset, span=(39, None), channel=2)
    assert brightest(late)[1] == pytest.approx(40, abs=0.3) and late.axes[1].get_xlim() == (39, 60)
    assert late.axes[1].lines[0].get_ydata().max() == samples[0, 2, 39_000:].max()
    options = ["--band", "20,80", "--span", "30-50", "--channel", "2"]
    assert cli("plot", tmp_path / "d.zarr", "-o", tmp_path / "f.svg", *options).code == 0
    assert ">channel 2; 20 to 80 Hz<" in (tmp_path / "f.svg").read_text()


def test_the_loudest_of_many_unlabelled_segments_is_drawn():
    seconds = record()[0].reshape(6, 30, 2000).swapaxes(0, 1)
    titles = [axes.get_title(loc="left") for axes in plot(from_arrays(seconds, sample_rate_hz=1000)).axes]
    assert [title for title in titles if "segment" in title][-1] in ("unlabelled, segment 19", "unlabelled, segment 20")


def test_a_trace_read_in_blocks_equals_scipys(monkeypatch):
    monkeypatch.setattr(portraits, "_BLOCK_VALUES", 2000)
    monkeypatch.setattr(portraits, "_SPECTROGRAM_ROWS", 2000)
    signal = np.random.default_rng(0).standard_normal(10_000)
    dataset = from_arrays(signal[None, None])
    (trace,) = portraits.Viewer(dataset).portrait(0, "").traces
    frames = {"window": np.hanning(258)[1:-1], "noverlap": 256 - 10_000 // 150, "detrend": "linear"}
    power = scipy.signal.spectrogram(signal, scaling="spectrum", **frames)[2]
    np.testing.assert_allclose(10 ** (trace.power_db[:-1] / 10), power[1:-1] / 2, rtol=1e-3)
    assert np.array_equal(trace.high, signal.reshape(1000, 10).max(axis=1))
    (trace,) = portraits.Viewer(dataset, band=(0.02, None)).portrait(0, "").traces
    frequencies = np.fft.rfftfreq(10_000)
    gain = np.abs(scipy.signal.freqs_zpk(*scipy.signal.butter(4, 0.02, "high", True, "zpk"), frequencies)[1])
    passed = np.fft.irfft(np.fft.rfft(signal) * gain).reshape(1000, 10)
    np.testing.assert_allclose(trace.high[20:-20], passed.max(axis=1)[20:-20], atol=0.01)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 1, 2), (2, 300, 5), (2, 2, 40)])
@pytest.mark.parametrize("fill", [None, 0, np.nan])
def test_the_smallest_and_the_deadest_data_is_drawn(shape, fill):
    samples = np.random.default_rng(0).standard_normal(shape) if fill is None else np.full(shape, float(fill))
    dataset = xr.Dataset({"otdr": (("segment", "channel", "time"), samples, {"quantity": "phase"})})
    levels_db = plot(dataset).axes[0].images[0].get_array()
    assert levels_db.mask.all() == (fill is not None) or shape[-1] < 3


def test_a_long_record_is_drawn_in_less_memory_than_it_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(portraits, "_BLOCK_VALUES", 1 << 18)
    monkeypatch.setattr(store, "CHUNK_BYTES", 1 << 20)
    samples = np.random.default_rng(0).random((1, 64, 200_000), np.float32)
    dataset = from_arrays(samples, output=tmp_path / "d.zarr")
    tracemalloc.start()
    plot(dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["taken.png"], "--overwrite"),
        (["figure.doc"], ".png"),
        (["figure.png", "--segment", "12"], "between 0 and 11"),
        (["figure.png", "--channel", "4"], "between 0 and 3"),
        (["figure.png", "--band", "600,700"], "between 0 and 500 Hz"),
        (["figure.png", "--band", "50,5"], "must rise"),
        (["figure.png", "--band", "0.1,1"], "too low"),
        (["figure.png", "--band", "50"], "two numbers"),
        (["figure.png", "--span", "1,2"], "between 0 and 0.256 s"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(tmp_path, cli, arguments, words):
    path = save(tones(recordings=1), tmp_path / "d.zarr")
    (tmp_path / "taken.png").write_text("mine")
    before = snapshot(tmp_path)
    result = cli("plot", path, "-o", tmp_path / arguments[0], *arguments[1:])
    assert result.code == 1 and words in result.err and snapshot(tmp_path) == before


def test_segments_may_come_as_an_array():
    figure = plot(tones(recordings=1), segments=np.array([0, 5]))
    titles = [axes.get_title(loc="left") for axes in figure.axes]
    assert [title for title in titles if "segment" in title] == ["background, segment 0", "dig, segment 5"]
