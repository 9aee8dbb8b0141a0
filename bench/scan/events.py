"""Merging the windows that raise an alarm into events."""

import numpy as np
import pandas as pd
from scipy import ndimage

from sagnac.bench import metrics
from sagnac.bench.scan.windows import Look, Scanner

STEP_COLUMNS = ["first_step", "last_step"]
COLUMNS = [
    "start_s", "end_s", "position_m", "class", "confidence", "excess_db", "channel", "first_channel", "last_channel",
    "segment", "sample", *STEP_COLUMNS,
]  # fmt: skip


def merge_hits(scanner: Scanner, looks: Look, threshold: float | None, positions_m: np.ndarray) -> pd.DataFrame:
    """Hits in neighbouring windows, with at most one step between them, are one event. `looks` stacks all steps."""
    background = scanner.model.background
    judged = np.isfinite(looks.probabilities).all(-1)
    hits = judged & (metrics.decide(looks.probabilities, background, threshold) != background)
    events = []
    for stretch in _unbroken(scanner):
        bridged = hits[stretch]
        bridged[1:] |= hits[stretch][:-1]
        numbered = ndimage.label(bridged, np.ones((3, 3)))[0] * hits[stretch]
        for number, (steps, windows) in enumerate(ndimage.find_objects(numbered), start=1):
            inside_steps, inside_windows = np.nonzero(numbered[steps, windows] == number)
            cells = stretch[steps][inside_steps], windows.start + inside_windows
            events.append(_describe(scanner, looks, *cells, positions_m))
    table = pd.DataFrame(events, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[6:], int))
    return table.sort_values(["first_step", "channel"], ignore_index=True)


def _unbroken(scanner: Scanner) -> list[np.ndarray]:
    """Runs of steps with no gap in time between them."""
    segment, _, start_s = np.array(scanner.steps).T
    follows = (np.diff(segment) == 0) | (np.abs(np.diff(start_s) / scanner.step_s - 1) < 0.01)
    return np.split(np.arange(len(segment)), np.flatnonzero(~follows) + 1)


def _describe(scanner: Scanner, looks: Look, steps: np.ndarray, windows: np.ndarray, positions_m: np.ndarray) -> tuple:
    """The place is the middle of the disturbance. The class is that of the windows centred on it."""
    channels = scanner.windows[windows]
    excess_db = looks.excess_db[steps[:, None], channels].astype(np.float64)
    # A centre of mass in decibels: the strongest channel alone may be the one with least noise.
    weight = np.maximum(excess_db - excess_db.max() / 2, 0) + 1e-9
    centre = np.average(channels, weights=weight)
    channel = round(centre)
    nearest = np.abs(channels.mean(1) - channel)
    central = nearest <= max(nearest.min(), channels.shape[1] / 4)
    probabilities = looks.probabilities[steps[central], windows[central]].mean(0)
    label = int(metrics.decide(probabilities, scanner.model.background, -np.inf))
    first, last = scanner.steps[steps.min()], scanner.steps[steps.max()]
    return (
        first.start_s,
        last.start_s + scanner.step_s,
        np.interp(centre, np.arange(len(positions_m)), positions_m),
        scanner.model.classes[label],
        float(probabilities[label]),
        float(excess_db.max()),
        channel,
        channels.min(),
        channels.max(),
        first.segment,
        first.sample,
        steps.min(),
        steps.max(),
    )
