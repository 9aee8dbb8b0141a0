"""The split's audit, which opens every report."""

from collections.abc import Mapping
from typing import Any

from sagnac.bench.report.page import Page
from sagnac.bench.report.words import Record, counted, listed

_PARTS = {"train": "training", "validation": "validation", "test": "test"}


def add_audit(page: Page, audit: Mapping[str, Any], heading: str = "Audit of the split", how: str = "") -> None:
    """`audit` is what `audit_split` gives, and `how` a sentence on how the data was split."""
    page.section(heading)
    for warning in audit["warnings"]:
        page.warning(warning)
    for note in audit["notes"]:
        page.paragraph(note, lead="Note.")
    page.facts(
        {
            "Split": f"{how} {_split(audit)}".lstrip(),
            "Shared recordings": _shared(audit, "recording"),
            "Shared days": _shared(audit, "day"),
            "Identical segments": _identical(audit),
            "Classes missing": _missing(audit),
            "Class from day alone": _day_alone(audit),
        }
    )


def how_split(record: Record) -> str:
    if elsewhere := [found["name"] for found in record["datasets"] if found["test_only"]]:
        return f"Tested on another dataset, {listed(elsewhere)}."
    return "As the data gives it." if record["split"] == "given" else f"By {record['audit']['unit']}."


def _split(audit: Mapping[str, Any]) -> str:
    sizes = listed([f"{audit['segments'][part]:,} {name}" for part, name in _PARTS.items()])
    folds = f", summed over {audit['folds']} folds" if audit["folds"] > 1 else ""
    return f"{sizes} segments{folds}. The test data holds {counted(audit['test_groups'], audit['unit'])}."


def _shared(audit: Mapping[str, Any], noun: str) -> str:
    known, shared = audit[f"{noun}s"], audit[f"shared_{noun}s"]
    if not known:
        return f"Cannot be checked: the data names no {noun}s."
    if not shared:
        return f"None of {known:,} is on both sides."
    return (
        f"{shared:,} of {known:,} on both sides, holding {audit[f'test_segments_in_shared_{noun}s']:,} of the "
        f"{audit['segments']['test']:,} test segments. The scores do not tell how a route does on a new {noun}."
    )


def _identical(audit: Mapping[str, Any]) -> str:
    across, repeated = audit["identical_segments"], audit["repeated_segments"]
    if not across and not repeated:
        return "None."
    return f"{across:,} on both sides; {repeated:,} repeated anywhere in the data."


def _missing(audit: Mapping[str, Any]) -> str:
    found = [f"From {_PARTS[part]} data: {listed(names)}." for part, names in audit["classes_missing"].items() if names]
    return " ".join(found) or "None, on any side."


def _day_alone(audit: Mapping[str, Any]) -> str:
    majority = f"Always naming the commonest class is right for {audit['majority_accuracy']:.1%}."
    if audit["day_accuracy"] is None:
        return f"Cannot be checked: the data names no days. {majority}"
    return f"Naming each day's commonest class is right for {audit['day_accuracy']:.1%} of segments. {majority}"
