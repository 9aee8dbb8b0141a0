"""Long records for a model of `tones`, in steps of its window."""

from functools import cache

import h5py
import numpy as np
import xarray as xr

import sagnac
from tests.synthetic import QUICK, tones

STEP, STEP_S = 256, 0.256
START = np.datetime64("2026-01-01T08:00:00", "ns")


def train(data, **options):
    return sagnac.open_model(
        sagnac.benchmark(data, routes="stft-svm", settings=QUICK, report=False, **options).models["stft-svm"]
    )


@cache
def model(inputs="otdr"):
    return train(tones(loop=True).assign_attrs(channel_spacing_m=2.0), inputs=inputs)


def tone(kind, steps, strength=2.0):
    return strength * np.sin(2 * np.pi * 0.07 * kind * np.arange(STEP * steps))


def record(*events, steps=30, channels=60, segments=1, seed=1):
    """Channels 2 m apart from 100 m. An event is its class's number, first and last step, and first channel of six."""
    rng = np.random.default_rng(seed)
    otdr, loop = (
        rng.standard_normal((channels, steps * STEP), np.float32),
        rng.standard_normal(steps * STEP, np.float32),
    )
    for kind, start, stop, channel in events:
        otdr[channel : channel + 6, STEP * start : STEP * stop] += tone(kind, stop - start)
        loop[STEP * start : STEP * stop] += tone(kind, stop - start)
    variables = {
        "otdr": (("segment", "channel", "time"), np.stack(np.split(otdr, segments, -1)), tones()["otdr"].attrs),
        "sagnac": (("segment", "time"), loop.reshape(segments, -1)),
        "start_m": ("segment", [100.0] * segments),
        "start_time": ("segment", START + np.arange(segments) * np.timedelta64(steps * STEP // segments, "ms")),
    }
    return xr.Dataset(variables, attrs={"sample_rate_hz": 1000.0, "channel_spacing_m": 2.0})


def save_part(path, data, start, stop, late_ms=0, **attributes):
    """Samples `start` to `stop` of a record, as a file that knows its time."""
    path.parent.mkdir(exist_ok=True, parents=True)
    with h5py.File(path, "w") as file:
        file["otdr"] = data["otdr"].values[0, :, start:stop]
        stated = {"fs": 1000, "dx": 2.0, "time_axis": 1, "quantity": "phase", "units": "rad"}
        file.attrs.update(stated | {"start_time": str(START + np.timedelta64(start + late_ms, "ms"))} | attributes)


def spans(events):
    """The class and the first and last step of each event."""
    steps = (events[["start_s", "end_s"]] / STEP_S).round().astype(int).to_numpy().tolist()
    return [(name, *ends) for name, ends in zip(events["class"], steps, strict=True)]
