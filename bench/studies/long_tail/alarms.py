"""What a long tail does to alarms: their precision, and how many are false."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sagnac.bench import metrics
from sagnac.bench.statistics import ENDS
from sagnac.bench.studies.scores import Scores, summary
from sagnac.data.schema import Header


def decisions_h_km(header: Header, channel_spacing_m: float | None) -> float:
    """How many segments tile a kilometre of fibre for an hour; NaN if their length or duration is unknown."""
    if not channel_spacing_m or not header.sample_rate_hz:
        return np.nan
    return 3600 * header.sample_rate_hz / header.n_samples * 1000 / (header.n_channels * channel_spacing_m)


def with_false_alarms(results: pd.DataFrame, decisions: float) -> pd.DataFrame:
    """False alarms an hour on a kilometre, if every decision on background errs at the NAR."""
    names = {"nar": "false_alarms_h_km", "realised_nar": "false_alarms_at_nar_h_km"}
    return results.assign(**{new + end: decisions * results[old + end] for old, new in names.items() for end in ENDS})


def with_precision(
    scores: Scores, predictions: pd.DataFrame, rows: pd.Series, classes: Sequence[str], background: str
) -> pd.DataFrame:
    """The results with `precision` (the share of alarms that are threats) and `precision_CLASS`.

    A test set with no false alarm shows no spread in them, though at 100:1 a NAR too low for it to show
    would halve the precision. So the lower ends of precision and macro-F1 also cover the upper end of the NAR.
    """
    false = summary(scores.estimates, {"false_alarm_share": "share"})
    results = scores.results.assign(
        precision=1 - false["share"], precision_low=1 - false["share_high"], precision_high=1 - false["share_low"]
    ).join(summary(scores.estimates, {f"precision_{name}": f"precision_{name}" for name in classes}))
    for row, own in predictions.groupby(rows):
        counts = metrics.tally_table(own, classes)
        nar_rise = np.nan_to_num(results.at[row, "nar_high"] - results.at[row, "nar"])
        for name, fall in _falls(counts, classes, classes.index(background), nar_rise).items():
            low = np.clip(results.at[row, name] - fall, 0, None)
            results.at[row, f"{name}_low"] = np.minimum(results.at[row, f"{name}_low"], low)
    return results


def _falls(counts: metrics.Tally, classes: Sequence[str], background: int, nar_rise: float) -> dict[str, np.ndarray]:
    """What each score loses to more false alarms: spread evenly over the threats or, for one class, all its own."""
    right, true, given = counts
    quiet, moved = np.arange(len(true)) == background, nar_rise * true[background]
    spread = np.stack([right - moved * quiet, true, given + moved * np.where(quiet, -1, 1 / (len(true) - 1))])
    now, worse = metrics.scores(counts, background), metrics.scores(spread, background)
    own = np.stack([right, true, given + moved * ~quiet])
    by_class = metrics.class_scores(counts)["precision"] - metrics.class_scores(own)["precision"]
    return {f"precision_{name}": fall for name, fall in zip(classes, by_class, strict=True)} | {
        "macro_f1": now["macro_f1"] - worse["macro_f1"],
        "precision": worse["false_alarm_share"] - now["false_alarm_share"],
    }
