"""Fit docs/street.md's example to real tracks, and draw the simulated street, alone and beside the real one.

SAGNAC_TEST_DATA=FOLDER python -m experiments.street [SIDE_BY_SIDE.png]

The real record states no terms, so its picture is drawn only on request and does not belong in the docs.
"""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

import sagnac
from sagnac.figures.style import new_figure, save_figure

DOCS = Path(__file__).parents[1] / "docs"
RATE_HZ, SPACING_M = 625, 5.1065
WELL_COUPLED = slice(12, 26)
TRACKS = 30
START_M_S = -10.0
SHOWN_S = 90


def read_street(folder: Path) -> np.ndarray:
    return np.concatenate([np.load(file) for file in sorted(folder.glob("*.npy"))]).T


def slow_part(strain_rate: np.ndarray) -> np.ndarray:
    return signal.sosfiltfilt(signal.butter(4, 1.5, fs=RATE_HZ, output="sos"), strain_rate)


def vibration(strain_rate: np.ndarray) -> np.ndarray:
    """The rms at 5-100 Hz in each 0.2 s."""
    fast = signal.sosfiltfilt(signal.butter(4, (5, 100), "band", fs=RATE_HZ, output="sos"), strain_rate)
    return np.sqrt(np.square(fast).reshape(len(fast), -1, RATE_HZ // 5).mean(axis=2))


def strongest_tracks(slow: np.ndarray) -> np.ndarray:
    """The samples at which the strongest vehicles pass the middle of the channels, at least 6 s apart."""
    half, middle = 3 * RATE_HZ, len(slow) // 2
    power = np.square(np.abs(signal.hilbert(slow[middle - 1 : middle + 1]))).sum(axis=0)[half:-half]
    peaks = signal.find_peaks(power, distance=2 * half)[0]
    return half + np.sort(peaks[np.argsort(power[peaks])[-TRACKS:]])


def slant_stack_m_s(slow: np.ndarray) -> float:
    """The speed, in either direction, at which the channels add up to the most within 1 s of the window's middle."""
    time_s = (np.arange(slow.shape[1]) - slow.shape[1] / 2) / RATE_HZ
    places_m, near_s = SPACING_M * (np.arange(len(slow)) - (len(slow) - 1) / 2), np.linspace(-1, 1, 51)

    def power(speed_m_s: float) -> float:
        rows = (np.interp(near_s + x / speed_m_s, time_s, row, 0, 0) for x, row in zip(places_m, slow, strict=True))
        return float(np.square(sum(rows)).sum())

    return float(max(np.outer([-1, 1], np.geomspace(4, 40, 461)).ravel(), key=power))


def documented_fit() -> Callable[[np.ndarray, float], tuple[float, float, float]]:
    """`fit`, from the first example of docs/street.md."""
    names: dict[str, Any] = {}
    exec(re.findall(r"^```python\n(.*?)^```", (DOCS / "street.md").read_text("utf-8"), re.S | re.M)[0], names)
    return names["fit"]


def fit_tracks(real: np.ndarray) -> pd.DataFrame:
    fit, slow, rows = documented_fit(), slow_part(real[WELL_COUPLED]), []
    for sample in strongest_tracks(slow):
        window = slice(sample - 3 * RATE_HZ, sample + 3 * RATE_HZ)
        rows.append((sample / RATE_HZ, slant_stack_m_s(slow[:, window]), *fit(real[WELL_COUPLED, window], START_M_S)))
    table = pd.DataFrame(rows, columns=["time_s", "slope_m_s", "speed_m_s", "offset_m", "unexplained"])
    return table.assign(error_percent=100 * (table["speed_m_s"] / table["slope_m_s"] - 1))


def draw(streets: dict[str, np.ndarray], path: Path) -> None:
    figure, axes = new_figure(2, len(streets), size_in=(8 * len(streets), 5.5))
    shared = {"aspect": "auto", "origin": "lower", "extent": (0, SHOWN_S, 0, 52 * SPACING_M)}
    for (name, street), (upper, lower) in zip(streets.items(), np.reshape(axes, (2, -1)).T, strict=True):
        slow = upper.imshow(1e6 * slow_part(street)[:, ::25], cmap="RdBu_r", vmin=-0.5, vmax=0.5, **shared)
        fast = lower.imshow(1e6 * vibration(street), norm="log", vmin=0.01, vmax=3, **shared)
        upper.set(title=f"{name}, under 1.5 Hz", ylabel="position, m")
        lower.set(title=f"{name}, rms at 5-100 Hz", ylabel="position, m", xlabel="time, s")
        for image in (slow, fast):
            figure.colorbar(image, label="microstrain/s", format="%g")
    save_figure(figure, path, dpi=100)


if __name__ == "__main__":
    real = read_street(Path(os.environ["SAGNAC_TEST_DATA"]) / "street")
    print(fit_tracks(real).round(2).to_string(index=False))
    simulated = {"Simulated": sagnac.simulate("street", record_s=SHOWN_S)["otdr"].values[0]}
    draw(simulated, DOCS / "figures" / "street.png")
    for path in sys.argv[1:]:
        draw({"Real": real[:, 20 * RATE_HZ :][:, : SHOWN_S * RATE_HZ]} | simulated, Path(path))
