"""What could make a split's scores too good, or incomplete."""

from typing import Any

import numpy as np
import pandas as pd

from sagnac.bench import groups
from sagnac.bench.splits import PARTS, Fold, Split

CLOSE_S = 60


def audit_split(table: pd.DataFrame, split: Split) -> dict[str, Any]:
    """Counts, summed over the folds, and `warnings` that put them in words. Validation counts as training."""
    table = table.assign(**{column: groups.one_spelling(table[column]) for column in ("recording", "day")})
    used = table.iloc[np.unique(np.concatenate([getattr(fold, part) for fold in split.folds for part in PARTS]))]
    audit: dict[str, Any] = {
        "unit": split.unit,
        "folds": len(split.folds),
        "segments": {part: sum(len(getattr(fold, part)) for fold in split.folds) for part in PARTS},
        "test_groups": len({group for fold in split.folds for group in split.group[fold.test]}),
        "recordings": len(set(used["recording"]) - {""}),
        "days": len(set(used["day"]) - {""}),
    }
    for column, noun in (("recording", "recordings"), ("day", "days")):
        shared = pd.concat([_shared(table[column], fold) for fold in split.folds])
        audit[f"shared_{noun}"], audit[f"test_segments_in_shared_{noun}"] = shared.nunique(), len(shared)
    audit["identical_segments"] = sum(len(_shared(table["digest"], fold)) for fold in split.folds)
    seen = [(np.concatenate([fold.train, fold.validation]), fold.test) for fold in split.folds]
    audit["touching_segments"] = sum(int(groups.touching(table, rows)[test].sum()) for rows, test in seen)
    audit["close_segments"] = sum(int(groups.within(table, rows, CLOSE_S)[test].sum()) for rows, test in seen)
    audit["guessed_recordings"] = bool(used["recording_guessed"].any())
    audit["repeated_segments"] = int(used["digest"][used["digest"] != ""].duplicated().sum())
    audit["classes_missing"] = {
        part: sorted(
            {
                name
                for fold in split.folds
                for name in set(used["label"]) - set(table["label"].iloc[getattr(fold, part)])
            }
        )
        for part in PARTS
    }
    audit["day_accuracy"] = _day_accuracy(used)
    audit["majority_accuracy"] = float(used["label"].value_counts(normalize=True).max())
    return audit | {"notes": split.notes, "warnings": _warnings(audit)}


def _shared(values: pd.Series, fold: Fold) -> pd.Series:
    """The test rows' values that training or validation rows have too."""
    seen = set(values.iloc[np.concatenate([fold.train, fold.validation])]) - {""}
    tested = values.iloc[fold.test]
    return tested[tested.isin(seen)]


def _day_accuracy(table: pd.DataFrame) -> float | None:
    """The accuracy of giving every segment the commonest class of its day."""
    dated = table[table["day"] != ""]
    return float(pd.crosstab(dated["day"], dated["label"]).max(axis=1).sum() / len(dated)) if len(dated) else None


def _warnings(audit: dict[str, Any]) -> list[str]:
    tested, found = audit["segments"]["test"], []
    if audit["shared_recordings"]:
        found.append(
            f"{audit['test_segments_in_shared_recordings']:,} of {tested:,} test segments share a recording with the "
            "training data. A route can recognise the recording instead of the event, so scores are too high for new "
            "recordings."
        )
    if audit["identical_segments"]:
        found.append(f"{audit['identical_segments']:,} test segments are identical to a training segment.")
    if audit["touching_segments"] > audit["identical_segments"]:
        found.append(f"{audit['touching_segments']:,} test segments copy, overlap or adjoin a training segment.")
    elif audit["close_segments"] and not audit["shared_recordings"]:
        found.append(
            f"{audit['close_segments']:,} of {tested:,} test segments lie within {CLOSE_S} s of a training segment of "
            "their class. If they are parts of one take, scores are too high; give them one recording on import."
        )
    if audit["shared_days"] and audit["day_accuracy"] > audit["majority_accuracy"] + 0.2:
        found.append(
            f"The day alone gives {audit['day_accuracy']:.0%} of the labels (always naming the commonest class gives "
            f"{audit['majority_accuracy']:.0%}), and {audit['shared_days']} days are on both sides. Try --split day."
        )
    where = " of some fold" if audit["folds"] > 1 else ""
    found += [
        f"Missing from the {part} data{where}: {', '.join(names)}."
        for part, names in audit["classes_missing"].items()
        if names
    ]
    if audit["test_groups"] < 10:
        found.append(
            f"Intervals rest on only {audit['test_groups']} test units ({audit['unit']}); `bench --folds` tests all."
        )
    return found
