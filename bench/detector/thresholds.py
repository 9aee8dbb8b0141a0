"""Alarm thresholds: from a model's validation data, and from the events of a quiet record."""

import logging
import math

import numpy as np

from sagnac.bench.detector.model import Model, alarm_threshold
from sagnac.errors import SagnacError

log = logging.getLogger("sagnac")

DEFAULT_NAR = 1e-5
"""Of a scan. With windows of a second on a kilometre of fibre, it is about one false window in two hours."""
LEAST_DEFAULT_LOG_ODDS = 1.0
"""An event that is only just likelier than not is no alarm, however well the model validated."""
HIT_NAR = 0.02
FURTHEST_LOG_ODDS = 2.0
"""Beyond the highest score. A few scores say little of the tail, and a model's certainty is bounded."""
MOST_LOG_ODDS = 30.0
_SHOWN_BY = -math.log(0.05)
"""With no alarm, a record bounds the rate at 95% once this many were allowed in it."""


def log_odds(scores: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        scores = np.clip(scores, 0, 1, dtype=np.float64)
        return np.clip(np.log(scores) - np.log1p(-scores), -MOST_LOG_ODDS, MOST_LOG_ODDS)


def nar_threshold(model: Model, nar: float) -> float:
    """The alarm score that a share `nar` of the model's validation background exceeds."""
    scores = model.background_scores
    if not 0 < nar < 1:
        raise SagnacError(f"--nar is {nar:g}; it must be a fraction between 0 and 1, such as 0.01")
    if not len(scores):
        raise SagnacError("--nar: this model had no background in its validation data; leave the option out")
    # A short site's windows repeat, and the repeats show nothing more.
    is_shown = nar * len(np.unique(log_odds(scores).round(4))) >= _SHOWN_BY
    least = 0.0 if is_shown else 1 / (1 + math.exp(-LEAST_DEFAULT_LOG_ODDS))
    if nar * len(scores) >= 1 - 1e-9:
        return max(alarm_threshold(scores, nar), least * model.card.floors_nar)
    log.warning(
        "The validation data had %d background segments, too few to show --nar %g. The threshold is extrapolated "
        "from their highest score, and the true rate may be higher than asked.",
        len(scores),
        nar,
    )
    return max(1 / (1 + math.exp(-_extrapolated(scores, nar))), float(scores.max()), least)


def _extrapolated(scores: np.ndarray, nar: float) -> float:
    """In log odds: beyond the highest score, as if a tenth of the rate took three times the odds. Never under 0."""
    if not len(scores):
        return 0.0
    return max(0.0, float(log_odds(scores).max()) + min(-math.log(nar * len(scores)) / 2, FURTHEST_LOG_ODDS))


def hit_threshold(model: Model) -> float:
    """The log odds above which a window is part of an event even if no channel rises in it.

    A weak model takes much noise for threats, and those hits would join everything up. No option moves this level, so
    none can split an event in two.
    """
    return max(0.0, float(log_odds(np.array(alarm_threshold(model.background_scores, HIT_NAR)))))


def event_threshold(model: Model, nar: float | None) -> float:
    """The score above which an event is an alarm."""
    scores = model.background_scores
    if nar is None and DEFAULT_NAR * len(scores) < 1:
        return max(LEAST_DEFAULT_LOG_ODDS, _extrapolated(scores, DEFAULT_NAR))
    nar = DEFAULT_NAR if nar is None else nar
    level = float(log_odds(np.array(nar_threshold(model, nar))))
    return max(level, LEAST_DEFAULT_LOG_ODDS if nar <= DEFAULT_NAR else 0.0)


def quiet_threshold(scores: np.ndarray, hours: float, per_hour: float, default: float, lowest: float) -> float:
    """The lowest threshold that leaves at most `per_hour` of the events with these `scores` in `hours` of quiet.

    Nothing is known of scores under `lowest`.
    """
    allowed, ranked = math.floor(per_hour * hours + 1e-9), np.sort(scores)[::-1]
    threshold = max(float(ranked[allowed]), lowest) if allowed < len(ranked) else lowest
    if allowed == 0:
        threshold = max(threshold, default)
    if per_hour * hours < _SHOWN_BY:
        log.warning(
            "The quiet record stands for %s of this fibre, too short to show %g alarms an hour; that takes %s. "
            "The threshold leaves %d alarms in it, and the true rate may be higher than asked.",
            _duration(hours),
            per_hour,
            _duration(_SHOWN_BY / per_hour),
            (ranked > threshold).sum(),
        )
    else:
        log.info("The threshold leaves %d alarms in %s of quiet.", (ranked > threshold).sum(), _duration(hours))
    return threshold


def _duration(hours: float) -> str:
    if hours < 1 / 30:
        return f"{hours * 3600:.3g} seconds"
    return f"{hours * 60:.3g} minutes" if hours < 2 else f"{hours:,.1f} hours"
