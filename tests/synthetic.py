"""Small labelled datasets whose truth is known, made without the simulator."""

import numpy as np
import xarray as xr

CLASSES = ("background", "dig", "knock")
QUICK = {"svm.c": [10.0], "svm.gamma": [1.0]}


def tones(classes=CLASSES, recordings=10, length=4, channels=4, samples=256, strength=2.0, seed=0, loop=False):
    """Noise, plus a tone of its own for each class but the first. Every class has `recordings` over five days."""
    rng = np.random.default_rng(seed)
    kind, take, _ = np.indices((len(classes), recordings, length)).reshape(3, -1)
    angle = 2 * np.pi * (0.07 * kind[:, None] * np.arange(samples) + rng.random((len(kind), 1)))
    tone = strength * (kind > 0)[:, None] * np.sin(angle)
    otdr = (tone[:, None] + rng.standard_normal((len(kind), channels, samples))).astype(np.float32)
    columns = {
        "label": np.array(classes, object)[kind],
        "recording": [f"s{seed}-c{k}-r{r}" for k, r in zip(kind, take, strict=True)],
        "day": [f"s{seed}-day{r % 5}" for r in take],
        "split": np.where(take % 5 == 0, "test", "train"),
        "source": [f"file{i}" for i in range(len(kind))],
    }
    variables = {name: ("segment", np.array(values, object)) for name, values in columns.items()}
    variables["otdr"] = (("segment", "channel", "time"), otdr, {"quantity": "phase", "units": "rad"})
    if loop:
        variables["sagnac"] = (("segment", "time"), (tone + rng.standard_normal(tone.shape)).astype(np.float32))
    background = "background" if "background" in classes else None
    attrs = {"format_version": 1, "sample_rate_hz": 1000.0, "classes": list(classes), "background_class": background}
    return xr.Dataset(variables, attrs=attrs)


def save(dataset, path):
    dataset.to_zarr(path, consolidated=False)
    return path
