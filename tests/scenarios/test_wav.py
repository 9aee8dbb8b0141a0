import io
import wave

import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from sagnac import SagnacError
from sagnac.scenarios import wav
from tests.scenarios.test_sources import take_of

RATE_HZ = 10_000


def tone(frequency_hz=200, file_hz=44_100, seconds=0.5):
    return 0.8 * np.sin(2 * np.pi * frequency_hz * np.arange(round(seconds * file_hz)) / file_hz)


def floats(values, file_hz=44_100):
    wavfile.write(file := io.BytesIO(), file_hz, values)
    return file.getvalue()


def integers(values, bits=16, file_hz=44_100):
    """As Python's own writer saves them. Only 8-bit samples have no sign."""
    counts = np.rint(values * 2 ** (bits - 1) + 128 * (bits == 8)).astype("<i4")
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((values.shape[1] if values.ndim > 1 else 1, bits // 8, file_hz, 0, "NONE", ""))
        writer.writeframes(counts.reshape(-1, 1).view(np.uint8)[:, : bits // 8].tobytes())
    return file.getvalue()


def play(content, folder, seed=0):
    (folder / "x.wav").write_bytes(content)
    return wav.WavSource.open(folder / "x.wav", "it is x.wav")(take_of(seed, RATE_HZ // 2, RATE_HZ, 1.0))


FILES = {
    **{f"{bits} bits": integers(tone(), bits) for bits in (8, 16, 24, 32)},
    **{f"{hz} Hz": integers(tone(file_hz=hz), file_hz=hz) for hz in (1000, 8000, 10_000, 22_050, 192_000)},
    "float32": floats(tone().astype(np.float32)),
    "float64 in small units on an offset": floats(1 + 1e-9 * tone()),
    "stereo with one side dead": integers(np.column_stack([0 * tone(), tone()])),
    "one period": integers(tone(file_hz=48_000, seconds=0.005), file_hz=48_000),
    "with a whistle above half the rate": integers((tone() + tone(7000)) / 2),
    "with tags": integers(tone()) + b"id3 \x04\0\0\0tags",
    "streamed with no length": integers(tone())[:4] + b"\xff" * 4 + integers(tone())[8:],
}


@pytest.mark.parametrize("name", FILES)
def test_a_tone_plays_the_same_however_it_was_saved(name, tmp_path):
    power = np.abs(np.fft.rfft(play(FILES[name], tmp_path))) ** 2
    assert power[200 // 2] > 0.999 * power.sum()


def test_a_short_loop_keeps_its_pitch(tmp_path):
    frequency_hz, power = signal.periodogram(play(integers(tone(2100, seconds=1 / 2100)), tmp_path), RATE_HZ)
    assert frequency_hz[power.argmax()] == 2100


def test_every_take_holds_the_sound_of_a_file_that_is_mostly_silence(tmp_path):
    content = integers(np.pad(tone(file_hz=2000, seconds=0.1), 30_000), file_hz=2000)
    takes = np.array([play(content, tmp_path, seed) for seed in range(20)])
    np.testing.assert_allclose(np.square(takes).sum(axis=1), 0.1 * RATE_HZ / 2, rtol=0.15)
    assert len(set((np.abs(takes) > 0.5).argmax(axis=1))) > 15


FAULTS = {
    "no bytes": (b"", "cannot be read as a WAV file"),
    "MP3": (b"ID3\x03" + bytes(100), "cannot be read as a WAV file"),
    "half a header": (integers(tone())[:30], "cannot be read as a WAV file"),
    "mu-law": (integers(tone(), 8)[:20] + b"\x07" + integers(tone(), 8)[21:], "MULAW.*export it as uncompressed"),
    "no samples": (integers(np.zeros(0)), "has no samples"),
    "silence": (integers(np.zeros(100), 8), "is silent"),
    "opposite channels": (integers(np.column_stack([tone(), -tone()])), "channels that cancel"),
    "NaN": (floats(np.append(tone(), np.nan)), "NaN"),
    "a whistle": (integers(tone(8000)), "lies above 5000 Hz"),
    "hours": (integers(tone(0.1, 1, 20_000), file_hz=1), "lasts 20000 s, over the limit"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_file_that_cannot_be_played_is_refused_with_the_cause(name, tmp_path):
    content, reason = FAULTS[name]
    with pytest.raises(SagnacError, match=f"^it is x.wav, .*{reason}"):
        play(content, tmp_path)


def test_a_scenario_finds_the_file_beside_itself_and_a_new_sound_renames_the_recordings(small, tmp_path):
    (tmp_path / "site.toml").write_text(
        '[classes.pump]\ncount = 2\nsources = ["pump"]\n[sources.pump]\nfunction = "Pump 1.WAV"\npath = "fence"\n'
    )
    with pytest.raises(SagnacError, match=r"sources\.pump\.function is .*Pump 1\.WAV: No such file"):
        small({}, tmp_path / "site.toml")
    (tmp_path / "Pump 1.WAV").symlink_to("stored")
    names = set()
    for frequency_hz in (130, 140):
        (tmp_path / "stored").write_bytes(integers(tone(frequency_hz)))
        data = small({"events": {"strength_db": 20, "position_m": 500}}, tmp_path / "site.toml", segments=None)
        assert list(5 * np.abs(np.fft.rfft(data["sagnac"].values))[:, 1:].argmax(axis=1) + 5) == [frequency_hz] * 2
        names |= set(data["recording"].values)
    assert len(names) == 4
