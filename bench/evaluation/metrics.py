"""Accuracy, macro-F1, NAR and FNR (Eqs. 5-11 of the paper), and calibration."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

METRICS = ("accuracy", "macro_f1", "nar", "fnr")
Tally = Float[np.ndarray, "*batch 3 classes"]
"""For each class, how many segments are rightly given it, truly belong to it, and are given it."""


def positions(names: Sequence[str] | pd.Series, classes: Sequence[str]) -> np.ndarray:
    return pd.Index(classes, dtype=object).get_indexer(np.asarray(names, dtype=object))


def tally(true: np.ndarray, predicted: np.ndarray, n_classes: int, weight: np.ndarray | None = None) -> Tally:
    weight = np.ones(len(true)) if weight is None else weight
    counted = ((true, weight * (true == predicted)), (true, weight), (predicted, weight))
    return np.stack([np.bincount(index, amount, n_classes) for index, amount in counted])


def tally_table(predictions: pd.DataFrame, classes: Sequence[str]) -> Tally:
    """The tally of the columns `label`, `predicted` and, if there is one, `weight`."""
    true, predicted = (positions(predictions[name], classes) for name in ("label", "predicted"))
    return tally(true, predicted, len(classes), predictions["weight"].to_numpy() if "weight" in predictions else None)


def class_scores(counts: Tally) -> dict[str, np.ndarray]:
    """Precision, recall and F1 of each class; NaN where the class gives no denominator."""
    right, true, given = np.moveaxis(counts, -2, 0)
    return {"precision": _ratio(right, given), "recall": _ratio(right, true), "f1": _ratio(2 * right, true + given)}


def scores(counts: Tally, background: int | None) -> dict[str, np.ndarray]:
    """The headline scores. Like scikit-learn's, macro-F1 is over the classes that occur or are predicted.
    It is NaN for segments of a single class, where one error would halve it.

    `false_alarm_share` is false alarms over all alarms, which the authors of the BJTU dataset call NAR.
    """
    right, true, given = np.moveaxis(counts, -2, 0)
    f1, total = class_scores(counts)["f1"], true.sum(-1)
    macro_f1 = np.where(np.count_nonzero(true, -1) > 1, _ratio(np.nansum(f1, -1), np.isfinite(f1).sum(-1)), np.nan)
    found = {"accuracy": _ratio(right.sum(-1), total), "macro_f1": macro_f1}
    if background is None:
        return found | {name: np.full_like(total, np.nan) for name in ("nar", "fnr", "false_alarm_share")}
    quiet, silent = true[..., background], given[..., background]
    false_alarms, misses = quiet - right[..., background], silent - right[..., background]
    return found | {
        "nar": _ratio(false_alarms, quiet),
        "fnr": _ratio(misses, np.delete(true, background, -1).sum(-1)),
        "false_alarm_share": _ratio(false_alarms, np.delete(given, background, -1).sum(-1)),
    }


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)


def reliability(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> pd.DataFrame:
    """Mean confidence, accuracy and number of segments in each occupied bin of confidence."""
    frame = pd.DataFrame({"confidence": confidence, "accuracy": np.asarray(correct, float)})
    binned = frame.groupby(np.minimum((np.asarray(confidence) * bins).astype(int), bins - 1))
    return binned.mean().assign(segments=binned.size()).reset_index(drop=True)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy."""
    table = reliability(confidence, correct)
    return float(np.average((table["confidence"] - table["accuracy"]).abs(), weights=table["segments"]))
