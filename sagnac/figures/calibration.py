"""Real background beside simulated."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sagnac.figures.style import colour, new_figure

SIDES = ("real", "simulated")
COLUMNS = 4
TRACE_POINTS = 500


def draw_calibration(
    distributions: Mapping[str, tuple[np.ndarray, np.ndarray]],
    spectra: Sequence[np.ndarray],
    rate_hz: float,
    unit: str,
    windows: Sequence[np.ndarray] | None = None,
) -> Figure:
    """Each pair is real, then simulated: named values, (..., bin) spectra, and one (channel, time) window."""
    names = [*distributions, *["."] * (-len(distributions) % COLUMNS)]
    rows = [names[start : start + COLUMNS] for start in range(0, len(names), COLUMNS)]
    rows.append(["spectrum"] * COLUMNS if windows is None else ["spectrum", "spectrum", *SIDES])
    figure, placeholder = new_figure(size_in=(12, 2.6 * len(rows)))
    placeholder.remove()
    axes = figure.subplot_mosaic(rows)  # type: ignore[arg-type]
    for name, pair in distributions.items():
        _draw_histograms(axes[name], name, pair)
    _draw_spectra(axes["spectrum"], spectra, rate_hz, unit)
    if windows is not None:
        axes[SIDES[1]].sharey(axes[SIDES[0]])
        for side, window in zip(SIDES, windows, strict=True):
            _draw_window(axes[side], window, rate_hz)
            axes[side].set(title=f"one {side} window", xlabel="time (s)", ylabel=f"{unit} from the mean")
    figure.suptitle("Real and simulated background. Figures are distances, in standard deviations of the real.")
    return figure


def _draw_histograms(axes: Axes, name: str, pair: tuple[np.ndarray, np.ndarray]) -> None:
    low, high = np.quantile(np.concatenate(pair), [0.002, 0.998])
    for index, values in enumerate(pair):
        axes.hist(values, 40, range=(low, high), density=True, histtype="step", color=colour(index))
    axes.set(xlabel=name, yticks=[])


def _draw_spectra(axes: Axes, spectra: Sequence[np.ndarray], rate_hz: float, unit: str) -> None:
    for index, spectrum in enumerate(spectra):
        frequency_hz = np.linspace(0, rate_hz / 2, spectrum.shape[-1])[1:-1]
        # The median of noise power is log(2) of its mean.
        median = np.median(spectrum.reshape(-1, spectrum.shape[-1]), axis=0)[1:-1] / np.log(2)
        axes.loglog(frequency_hz, np.sqrt(2 * median / rate_hz), color=colour(index), lw=0.7, label=SIDES[index])
    axes.set(xlabel="frequency (Hz)", ylabel=f"{unit}/√Hz", title="median spectrum")
    axes.legend()


def _draw_window(axes: Axes, window: np.ndarray, rate_hz: float) -> None:
    step = max(1, window.shape[1] // TRACE_POINTS)
    smooth = window[:, : window.shape[1] // step * step].reshape(len(window), -1, step).mean(axis=-1)
    axes.plot(np.arange(smooth.shape[1]) * step / rate_hz, (smooth - smooth.mean(axis=1, keepdims=True)).T, lw=0.5)
