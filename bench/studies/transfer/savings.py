"""How much labelling the simulation saves, read off the curve of training on the target alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sagnac.bench import statistics
from sagnac.bench.studies.scores import Scores
from sagnac.bench.studies.transfer.experiments import BOTH, TARGET

METRIC = "macro_f1"
COLUMNS = ["route", "recordings", "saved", "saved_low", "saved_high", "most"]


def recordings_to_reach(score: float, steps: Sequence[float], curve: Sequence[float]) -> float:
    """Where the curve first reaches `score`, between its points; its last step if it never does."""
    reached = np.flatnonzero(np.asarray(curve) >= score)
    if not len(reached) or reached[0] == 0:
        return steps[0] if len(reached) else steps[-1]
    between = slice(reached[0] - 1, reached[0] + 1)
    return float(np.interp(score, curve[between], steps[between]))


def savings(scores: Scores, n_classes: int) -> pd.DataFrame:
    """For each route and step: how many more recordings of each class the target alone needs to score as well.

    With none it scores by chance. The curve ends at the last step, so it cannot show a saving above `most`.
    """
    rows = []
    for route, own in scores.results.query("experiment == 'curve'").groupby("route", sort=False):
        alone = own[own["training"] == TARGET]
        steps = [0.0, *alone["recordings"]]
        curves = np.column_stack(
            [np.full(statistics.DRAWS + 1, 1 / n_classes), *(_values(scores, row) for row in alone.index)]
        )
        for row, step in own[(own["training"] == BOTH) & (own["recordings"] < steps[-1])]["recordings"].items():
            pairs = zip(_values(scores, row), curves.tolist(), strict=True)
            saved = np.array([recordings_to_reach(score, steps, curve) for score, curve in pairs]) - step
            interval = statistics.percentiles(saved[1:], scores.estimates[row].groups)
            rows.append((route, step, saved[0], *interval, steps[-1] - step))
    return pd.DataFrame(rows, columns=COLUMNS)


def _values(scores: Scores, row: int) -> np.ndarray:
    """The score, and then its bootstrap draws."""
    estimate = scores.estimates[row]
    return np.array([estimate.value(METRIC), *estimate.draws[METRIC]])
