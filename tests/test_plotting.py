import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.signal
import xarray as xr

from sagnac import from_arrays, plot, plotting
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


def test_an_event_shows_at_its_time_and_channel_beside_a_noisier_channel():
    samples = np.random.default_rng(0).standard_normal((1, 6, 4000)) + 1e6
    samples[0, 1] = (samples[0, 1] - 1e6) * 100
    samples[0, 4, 3000:3400] += 10 * np.sin(np.arange(400) / 3)
    waterfall, trace = plot(from_arrays(samples, sample_rate_hz=1000)).axes[:2]
    levels_db = waterfall.images[0].get_array()
    assert {(row, column // 100) for row, column in np.argwhere(levels_db > 10)} == {(4, 3)}
    assert trace.get_title("left").startswith("channel 4")


def test_a_spectrogram_read_in_blocks_equals_scipys(monkeypatch):
    monkeypatch.setattr(plotting, "_BLOCK_VALUES", 777)
    signal = np.random.default_rng(0).standard_normal(10_000)
    trace = plotting._trace("", xr.Variable("time", signal))
    power = scipy.signal.spectrogram(signal, window=np.hanning(258)[1:-1], noverlap=128, scaling="spectrum")[2]
    np.testing.assert_allclose(10 ** (trace.power_db[1:-1] / 10), power[1:-1] / 2)
    assert np.array_equal(trace.high, signal.reshape(1000, 10).max(axis=1))


def test_a_long_record_is_drawn_in_less_memory_than_it_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(plotting, "_BLOCK_VALUES", 1 << 18)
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
    [(["taken.png"], "--overwrite"), (["figure.doc"], ".png"), (["figure.png", "--segment", "12"], "between 0 and 11")],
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
