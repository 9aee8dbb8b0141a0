"""Two sensors' views of one event, in closed form."""

import numpy as np

SAMPLES = 4000
SHARES = np.array([0, 0.05, 0.3, 0.4, 0.25, 0])


def bursts(time, cycles=0.01):
    """Two short bursts, and their rate of change. `cycles` is their frequency in cycles a sample."""

    def wave(t):
        return sum(
            np.exp(-(((t - at) * cycles / 0.8) ** 2)) * np.sin(2 * np.pi * cycles * (t - at)) for at in (1100, 2700)
        )

    return wave(time), wave(time + 1e-9j).imag / 1e-9


def sensors(lag, *, size_rad=1.0, cycles=0.01, samples=SAMPLES, seed=0):
    """Gauge phases that are `lag` late and the loop's phase. The wave reaches the outer gauges 12 samples later."""
    rng, time = np.random.default_rng(seed), np.arange(samples)
    delays = np.array([0, 12, 4, 0, 6, 0])
    otdr = SHARES[:, None] * np.array([bursts(time - lag - delay, cycles)[0] for delay in delays])
    sagnac = SHARES @ np.array([bursts(time - delay, cycles)[1] for delay in delays])
    otdr = size_rad * otdr + 0.01 * np.diff(rng.normal(size=(7, samples)), axis=0) + rng.uniform(-3, 3, (6, 1))
    return otdr, 0.3 - 0.05 * size_rad * sagnac + 2e-5 * rng.normal(size=samples)
