"""What could make a split's scores too good, or incomplete."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sagnac.bench.evaluation import groups
from sagnac.bench.evaluation.splits import PARTS, Split

CLOSE_S = 60


class Audit(BaseModel):
    """Counts, summed over the folds, and `warnings` that put them in words. Validation counts as training."""

    checked: bool = True
    """False for predictions made elsewhere, of which only the test side is known."""
    unit: str = "segment"
    folds: int = 1
    segments: dict[str, int] = {}
    test_groups: int = 0
    recordings: int = 0
    guessed_recordings: bool = False
    shared_recordings: int = 0
    test_segments_in_shared_recordings: int = 0
    days: int = 0
    shared_days: int = 0
    test_segments_in_shared_days: int = 0
    identical_segments: int = 0
    touching_segments: int = 0
    close_segments: int = 0
    repeated_segments: int = 0
    classes_missing: dict[str, list[str]] = {}
    day_accuracy: float | None = None
    majority_accuracy: float = 0
    notes: list[str] = []
    warnings: list[str] = []


def audit_split(table: pd.DataFrame, split: Split, notes: Sequence[str] = ()) -> Audit:
    table = table.assign(**{column: groups.one_spelling(table[column]) for column in ("recording", "day")})
    sides = {part: [getattr(fold, part) for fold in split.folds] for part in PARTS}
    used = table.iloc[np.unique(np.concatenate([rows for side in sides.values() for rows in side]))]
    seen = [(np.concatenate([fold.train, fold.validation]), fold.test) for fold in split.folds]
    recordings, days, copies = (
        pd.concat([_shared(table[column], rows, test) for rows, test in seen])
        for column in ("recording", "day", "digest")
    )
    audit = Audit(
        unit=split.unit,
        folds=len(split.folds),
        segments={part: sum(map(len, side)) for part, side in sides.items()},
        test_groups=len(set(split.group[np.concatenate(sides["test"])])),
        recordings=len(set(used["recording"]) - {""}),
        guessed_recordings=bool(used["recording_guessed"].any()),
        shared_recordings=recordings.nunique(),
        test_segments_in_shared_recordings=len(recordings),
        days=len(set(used["day"]) - {""}),
        shared_days=days.nunique(),
        test_segments_in_shared_days=len(days),
        identical_segments=len(copies),
        touching_segments=sum(int(groups.touching(table, rows)[test].sum()) for rows, test in seen),
        close_segments=sum(int(groups.within(table, rows, CLOSE_S)[test].sum()) for rows, test in seen),
        repeated_segments=int(used["digest"][used["digest"] != ""].duplicated().sum()),
        classes_missing={
            part: sorted({name for rows in side for name in set(used["label"]) - set(table["label"].iloc[rows])})
            for part, side in sides.items()
        },
        day_accuracy=_day_accuracy(used),
        majority_accuracy=float(used["label"].value_counts(normalize=True).max()),
        notes=[*notes, *split.notes],
    )
    audit.warnings = _warnings(audit)
    return audit


def _shared(values: pd.Series, seen: np.ndarray, test: np.ndarray) -> pd.Series:
    """The test rows' values that training or validation rows have too."""
    tested = values.iloc[test]
    return tested[tested.isin(set(values.iloc[seen]) - {""})]


def _day_accuracy(table: pd.DataFrame) -> float | None:
    """The accuracy of giving every segment the commonest class of its day."""
    dated = table[table["day"] != ""]
    return float(pd.crosstab(dated["day"], dated["label"]).max(axis=1).sum() / len(dated)) if len(dated) else None


def _warnings(audit: Audit) -> list[str]:
    tested, found = audit.segments["test"], []
    if audit.shared_recordings:
        found.append(
            f"{audit.test_segments_in_shared_recordings:,} of {tested:,} test segments share a recording with the "
            "training data. A route can recognise the recording instead of the event, so scores are too high for new "
            "recordings."
        )
    if audit.identical_segments:
        found.append(f"{audit.identical_segments:,} test segments are identical to a training segment.")
    if audit.touching_segments > audit.identical_segments:
        found.append(f"{audit.touching_segments:,} test segments copy, overlap or adjoin a training segment.")
    elif audit.close_segments and not audit.shared_recordings:
        found.append(
            f"{audit.close_segments:,} of {tested:,} test segments lie within {CLOSE_S} s of a training segment of "
            "their class. If they are parts of one take, scores are too high; give them one recording on import."
        )
    if audit.shared_days and (audit.day_accuracy or 0) > audit.majority_accuracy + 0.2:
        found.append(
            f"The day alone gives {audit.day_accuracy:.0%} of the labels (always naming the commonest class gives "
            f"{audit.majority_accuracy:.0%}), and {audit.shared_days} days are on both sides. Try --split day."
        )
    where = " of some fold" if audit.folds > 1 else ""
    found += [
        f"Missing from the {part} data{where}: {', '.join(names)}."
        for part, names in audit.classes_missing.items()
        if names
    ]
    if audit.test_groups < 10:
        found.append(
            f"Intervals rest on only {audit.test_groups} test units ({audit.unit}); `bench --folds` tests all."
        )
    return found
