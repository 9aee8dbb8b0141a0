"""Datasets whose class lies only in how three channels relate. Each channel alone is alike in every class."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tests.synthetic import tones


def _smooth(rng, shape, width):
    noise = gaussian_filter1d(rng.standard_normal(shape), width, axis=-1, mode="wrap")
    return noise / noise.std()


def signs(rng, kind, samples):
    """One waveform in all three. The four classes are the signs of the second and the third."""
    sign = np.stack([np.ones_like(kind), 1 - 2 * (kind % 2), 1 - 2 * (kind // 2)], axis=1)
    return sign[..., None] * _smooth(rng, (len(kind), 1, samples), 2)


def product(rng, kind, samples):
    """The third is plus or minus the product of the others, so that no pair tells the class."""
    first, second = rng.standard_normal((2, len(kind), samples))
    return np.stack([first, second, (1 - 2 * kind)[:, None] * first * second], axis=1)


def delays(rng, kind, samples):
    """One waveform, which reaches the second and the third before or after the first."""
    waves = _smooth(rng, (len(kind), samples), 2)
    lags = [(0, 9 - 18 * (k % 2), 21 - 42 * (k // 2)) for k in kind]
    return np.array([[np.roll(wave, lag) for lag in late] for wave, late in zip(waves, lags, strict=True)])


def bursts(rng, kind, samples):
    """Unrelated noise that is switched on and off. The class is whether an odd or an even number are on."""
    on = rng.integers(2, size=(len(kind), 3, 17))
    on[:, 2] = (on[:, 0] + on[:, 1] + kind[:, None]) % 2
    return 2 * on[..., np.arange(samples) * 17 // samples] * _smooth(rng, (len(kind), 3, samples), 1)


CLASS_COUNTS = {signs: 4, product: 2, delays: 4, bursts: 2}


def related(relation, trio=(1, 6, 10), channels=12, segments=320, samples=1000, noise=0.5, seed=0):
    """White noise at 10 kHz in every channel, and `relation` in the channels `trio`."""
    classes = [f"class {number}" for number in range(CLASS_COUNTS[relation])]
    dataset = tones(classes, segments // len(classes) // 2, 2, channels, samples, strength=0, seed=seed)
    kind = np.array([classes.index(label) for label in dataset["label"].values])
    dataset["otdr"].values[:] *= noise
    dataset["otdr"].values[:, list(trio)] += relation(np.random.default_rng([seed, 1]), kind, samples)
    return dataset.assign_attrs(sample_rate_hz=10_000.0)
