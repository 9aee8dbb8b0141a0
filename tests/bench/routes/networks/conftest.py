import numpy as np
import pytest

from sagnac.bench.routes.interface import Examples, Task, TrainingSettings
from sagnac.bench.signals.rows import Rows


@pytest.fixture(scope="session")
def make_task():
    """A task of three classes on 4 x 256, with a budget of a second or so."""

    def make(training=None, **changes):
        fields = {
            "classes": ("background", "low", "high"),
            "n_channels": 4,
            "n_samples": 256,
            "n_raw_samples": 256,
            "branch_a": (0, 1),
            "branch_b": (2, 3),
            "training": TrainingSettings(**{"epochs": 4, **(training or {})}),
        }
        return Task(**{**fields, **changes})

    return make


@pytest.fixture(scope="session")
def tones():
    """Noise, a low tone or a high tone, on the given channels or else on a random one."""

    def make(count, seed, channels=None, n_channels=4, n_samples=256):
        rng = np.random.default_rng(seed)
        y = np.arange(count) % 3
        x = rng.standard_normal((count, n_channels, n_samples))
        for segment, label in zip(x, y, strict=True):
            tone = np.sin(2 * np.pi * (0.03, 0.03, 0.3)[label] * np.arange(n_samples) + rng.uniform(0, 7))
            segment[channels or rng.integers(n_channels)] += 4 * (label > 0) * tone
        return Examples(Rows.of(x.astype(np.float32)), y)

    return make


@pytest.fixture(scope="session")
def accuracy():
    return lambda route, examples: (route.predict_proba(examples.x[:]).argmax(axis=1) == examples.y).mean()
