"""How the numbers were made: the split's audit, which opens a report, and the method, which closes it."""

from collections.abc import Mapping
from typing import Any

from sagnac.bench.evaluation import statistics
from sagnac.bench.evaluation.audit import CLOSE_S, Audit
from sagnac.bench.evaluation.run import RunRecord
from sagnac.bench.report import paper
from sagnac.bench.report.columns import counted, listed
from sagnac.bench.report.page import Page
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.bench.signals.settings import PreprocessSettings

_PARTS = {"train": "training", "validation": "validation", "test": "test"}


def add_audit(page: Page, audit: Audit, heading: str = "Audit of the split", how: str = "") -> None:
    """`audit` is what `audit_split` gives, and `how` a sentence on how the data was split."""
    page.section(heading)
    for warning in audit.warnings:
        page.warning(warning)
    for note in audit.notes:
        page.paragraph(note, lead="Note.")
    if not audit.checked:
        page.warning(
            "The split could not be audited: only the test predictions are known. If a test recording was also "
            "trained on, or if test data chose anything, the scores are too high."
        )
        page.facts({"Test data": f"{tested(audit)}."})
        return
    page.facts(
        {
            "Split": f"{how} {_split(audit)}".lstrip(),
            "Shared recordings": _shared_recordings(audit),
            "Shared days": _shared(audit, "day", audit.days, audit.shared_days, audit.test_segments_in_shared_days),
            "Identical segments": _identical(audit),
            "Neighbouring segments": _neighbours(audit),
            "Classes missing": _missing(audit),
            "Class from day alone": _day_alone(audit),
        }
    )


def tested(audit: Audit) -> str:
    """`480 test segments from 20 recordings`."""
    unit = "guessed " * (audit.guessed_recordings and audit.unit == "recording") + audit.unit
    units = "" if audit.unit == "segment" else f" from {counted(audit.test_groups, unit)}"
    return counted(audit.segments["test"], "test segment") + units


def how_split(record: RunRecord) -> str:
    if record.kind == "score":
        return ""
    if elsewhere := [found.name for found in record.datasets if found.test_only]:
        return f"Tested on another dataset, {listed(elsewhere)}."
    return "As the data gives it." if record.split == "given" else f"By {record.audit.unit}."


def _split(audit: Audit) -> str:
    sizes = listed([f"{audit.segments[part]:,} {name}" for part, name in _PARTS.items()])
    folds = f", summed over {audit.folds} folds" if audit.folds > 1 else ""
    return f"{sizes} segments{folds}. The test data holds {counted(audit.test_groups, audit.unit)}."


def _shared(audit: Audit, noun: str, known: int, shared: int, segments: int) -> str:
    if not known:
        return f"Cannot be checked: the data names no {noun}s."
    if not shared:
        return f"None of {known:,} is on both sides."
    return (
        f"{shared:,} of {known:,} on both sides, holding {segments:,} of the "
        f"{audit.segments['test']:,} test segments. The scores do not tell how a route does on a new {noun}."
    )


def _shared_recordings(audit: Audit) -> str:
    shared = audit.shared_recordings
    found = _shared(audit, "recording", audit.recordings, shared, audit.test_segments_in_shared_recordings)
    if not audit.guessed_recordings or not audit.recordings:
        return found
    guessed = "Recordings were guessed, wholly or in part, since the data does not state them."
    return f"{found} {guessed}" if shared else f"Unknown. {guessed} One take may lie on both sides under two names."


def _neighbours(audit: Audit) -> str:
    return (
        f"Test segments found to copy, overlap or adjoin training data: {audit.touching_segments:,}. Found within "
        f"{CLOSE_S} s of a training segment of their class, where times are known: {audit.close_segments:,}."
    )


def _identical(audit: Audit) -> str:
    across, repeated = audit.identical_segments, audit.repeated_segments
    if not across and not repeated:
        return "None."
    return f"{across:,} on both sides; {repeated:,} repeated anywhere in the data."


def _missing(audit: Audit) -> str:
    found = [f"From {_PARTS[part]} data: {listed(names)}." for part, names in audit.classes_missing.items() if names]
    return " ".join(found) or "None, on any side."


def _day_alone(audit: Audit) -> str:
    majority = f"Always naming the commonest class is right for {audit.majority_accuracy:.1%}."
    if audit.day_accuracy is None:
        return f"Cannot be checked: the data names no days. {majority}"
    return f"Naming each day's commonest class is right for {audit.day_accuracy:.1%} of segments. {majority}"


def add_method(page: Page, record: RunRecord, further: Mapping[str, str] | None = None) -> None:
    """The closing section, with `further` facts that belong to one kind of run."""
    page.section("Method")
    fingerprints = (f"{found.name} {found.fingerprint}" for found in record.datasets)
    page.facts(
        {
            "Scores": (
                "Accuracy is the share of test segments given their own class. Macro-F1 is the mean F1 of the classes "
                "that occur or are predicted. The nuisance alarm rate (NAR) is the share of background segments called "
                "a threat, and the false negative rate (FNR) the share of threats called background."
            ),
            "Intervals": _intervals(record),
            **(further or {}),
            "The paper": f"The scores are defined as in “{paper.TITLE}”.",
            **({"Data fingerprints": "; ".join(fingerprints) + "."} if record.datasets else {}),
            "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()) + ".",
        }
    )


def _intervals(record: RunRecord) -> str:
    audit = record.audit
    seeds = " and between the training seeds" if len(record.seeds) > 1 else ""
    drawn = how_intervals(f"the {counted(audit.test_groups, audit.unit)} tested{seeds}", audit.unit)
    return f"{drawn} Intervals do not cover the choice of training data."


def how_intervals(resampled: str, unit: str) -> str:
    return (
        f"Square brackets, bars and bands are {statistics.LEVEL:.0%} intervals from the spread between {resampled} "
        "(the jackknife, with Student's t). A score's interval is never narrower than Wilson's for independent "
        f"segments, is wider where few units show its errors, and spans the whole range if it rests on a single {unit}."
    )


def cao_routes(record: RunRecord) -> list[str]:
    """The run's routes that skip the shared preprocessing."""
    return [name for name in record.routes if name in BUILT_IN and BUILT_IN[name].origin == "cao"]


def benchmark_facts(record: RunRecord) -> dict[str, str]:
    """What `add_method` says of a benchmark."""
    if record.kind == "score":
        return {"Predictions": "They were made before this run, which trained nothing and only scored them."}
    settings = record.recipe["settings"]
    facts = {
        "Seeds": _seeds(record),
        "Preprocessing": _preprocessing(record, settings),
        "Choices": (
            "Networks choose the epoch to keep and their calibration on validation data. The SVMs and auto choose by "
            "cross-validation within the training and validation data, and then learn from both. Test data fits no "
            "scale, and chooses only the threshold of the matched NAR."
        ),
        "Latency": (
            "The median time for one segment after warm-up, on the machine that trained the route. Total runs from raw "
            "samples to the decision. Model leaves out conditioning and features."
        ),
        "To repeat it": "Run “sagnac bench” on the same data with “--config settings.toml” from this folder.",
    }
    if settings["imbalance"] != "plain":
        facts["Choices"] += f" Class imbalance is met by {settings['imbalance']}."
    return facts


def _seeds(record: RunRecord) -> str:
    split, count = f"Split seed {record.split_seed}.", len(record.seeds)
    if count == 1:
        return f"{split} One training seed, so intervals leave out the luck of training; --seeds adds more."
    fixed = [name for name, route in record.routes.items() if not route.seeded]
    same = f" Every seed gives the same model for {listed(fixed)}." if fixed else ""
    return f"{split} Scores are the mean of {count} training seeds on that one split.{same}"


def _preprocessing(record: RunRecord, settings: Mapping[str, Any]) -> str:
    chosen = PreprocessSettings(**settings["preprocess"])
    rate_hz = min(found.sample_rate_hz or 0 for found in record.datasets if not found.test_only) or None
    steps = [f"{chosen.detrend.capitalize()} detrending"]
    if chosen.denoise != "lowpass":
        steps.append(f"{chosen.denoise} denoising")
    if chosen.cutoff(rate_hz) is not None:
        steps.append(f"a low-pass filter that keeps {chosen.band_hz:,g} Hz")
    if (factor := chosen.factor(rate_hz)) > 1:
        steps.append(f"downsampling by {factor}")
    text = f"{listed(steps)}, the same for every route"
    text += " but the cao- routes." if cao_routes(record) else "."
    if record.inputs.has_both:
        aligned = "aligned to the φ-OTDR by cross-correlation" if settings["alignment"]["enabled"] else "left unaligned"
        text += f" The Sagnac channel is {aligned}."
    return text
