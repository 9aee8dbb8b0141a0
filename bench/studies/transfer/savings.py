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
    The interval runs between the points where the two ends of the paired gap to the curve reach zero.
    """
    rows = []
    for route, own in scores.results.query("experiment == 'curve'").groupby("route", sort=False):
        alone = own[own["training"] == TARGET]
        steps = [0.0, *alone["recordings"]]
        curve = [scores.estimates[row] for row in alone.index]
        for row, step in own[(own["training"] == BOTH) & (own["recordings"] < steps[-1])]["recordings"].items():
            both = scores.estimates[row]
            over_chance = np.array([both.value(METRIC), *both.interval(METRIC)]) - 1 / n_classes
            leads = np.array([over_chance, *(statistics.gap(both, point, METRIC)[:3] for point in curve)])
            saved = (recordings_to_reach(0, steps, (-lead).tolist()) - step for lead in leads.T)
            rows.append((route, step, *saved, steps[-1] - step))
    return pd.DataFrame(rows, columns=COLUMNS)
