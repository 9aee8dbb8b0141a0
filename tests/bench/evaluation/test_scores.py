import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from sagnac.bench.evaluation.scores import score_predictions

RUNS = 60


def detections(groups, length, seed):
    """Many test sets at once. Alarm scores are N(0, 1) for background and N(2, 1) for threats, half by recording."""
    rng, (run, threat, group, _) = np.random.default_rng(seed), np.indices((RUNS, 2, groups, length)).reshape(4, -1)
    noise = rng.standard_normal((RUNS, 2, groups))[run, threat, group] + rng.standard_normal(len(run))
    p = norm.cdf(2 * threat + noise / np.sqrt(2), scale=3)
    label = np.where(threat, "dig", "background")
    named = {"run": run, "route": "a", "seed": 0, "dataset": "d", "recording": "", "group": 2 * group + threat}
    decided = {"label": label, "predicted": label, "predicted_at_nar": "", "confidence": 1.0, "p_dig": p}
    return pd.DataFrame(named | decided | {"segment": np.arange(len(run)) % (len(run) // RUNS)})


@pytest.mark.parametrize(("groups", "length", "nar", "is_bounded"), [(20, 3, 0.01, False), (150, 4, 0.05, True)])
def test_the_matched_fnr_covers_the_true_one_with_the_luck_of_its_threshold(groups, length, nar, is_bounded):
    factors = ["run", "route"]
    found = score_predictions(
        detections(groups, length, 0), ["background", "dig"], "background", factors, nar=nar
    ).results
    true = norm.cdf(norm.isf(nar) - 2)
    assert ((found["fnr_matched_low"] <= true) & (true <= found["fnr_matched_high"])).mean() >= 0.9
    assert (found["fnr_matched_high"].median() < true + 0.2) == is_bounded
