"""How the numbers were made, in a few lines."""

from collections.abc import Mapping
from typing import Any

from sagnac.bench import statistics
from sagnac.bench.preprocess import PreprocessSettings
from sagnac.bench.report import paper
from sagnac.bench.report.page import Page
from sagnac.bench.report.routes import cao_routes
from sagnac.bench.report.words import Record, counted, listed


def add_method(page: Page, record: Record, further: Mapping[str, str] | None = None) -> None:
    """The closing section, with `further` facts that belong to one kind of run."""
    page.section("Method")
    fingerprints = (f"{found['name']} {found['fingerprint']}" for found in record["datasets"])
    page.facts(
        {
            "Scores": (
                "Accuracy is the share of test segments given their own class. Macro-F1 is the mean F1 of the classes "
                "that occur or are predicted. The nuisance alarm rate (NAR) is the share of background segments called "
                "a threat, and the false negative rate (FNR) the share of threats called background."
            ),
            "Intervals": _intervals(record),
            **(further or {}),
            "The paper": f"{paper.TITLE}.",
            "Data fingerprints": "; ".join(fingerprints) + ".",
            "Versions": ", ".join(f"{name} {version}" for name, version in record["versions"].items()) + ".",
        }
    )


def _intervals(record: Record) -> str:
    audit = record["audit"]
    seeds = " and between the training seeds" if len(record["seeds"]) > 1 else ""
    drawn = how_intervals(f"the {counted(audit['test_groups'], audit['unit'])} tested{seeds}", audit["unit"])
    return f"{drawn} Intervals do not cover the choice of training data."


def how_intervals(resampled: str, unit: str) -> str:
    return (
        f"Square brackets, bars and bands are {statistics.LEVEL:.0%} intervals from the spread between {resampled} "
        "(the jackknife, with Student's t). A score's interval is never narrower than Wilson's for independent "
        f"segments, is wider where few units show its errors, and spans the whole range if it rests on a single {unit}."
    )


def benchmark_facts(record: Record) -> dict[str, str]:
    """What `add_method` says of a benchmark."""
    settings = record["recipe"]["settings"]
    facts = {
        "Seeds": _seeds(record),
        "Preprocessing": _preprocessing(record, settings),
        "Choices": (
            "Scales are fitted on training data. The built-in routes choose their parameters, the epoch to keep and "
            "their calibration on validation data. Test data chooses nothing."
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


def _seeds(record: Record) -> str:
    split, count = f"Split seed {record['split_seed']}.", len(record["seeds"])
    if count == 1:
        return f"{split} One training seed, so intervals leave out the luck of training; --seeds adds more."
    fixed = [name for name, route in record["routes"].items() if not route["seeded"]]
    same = f" Every seed gives the same model for {listed(fixed)}." if fixed else ""
    return f"{split} Scores are the mean of {count} training seeds on that one split.{same}"


def _preprocessing(record: Record, settings: Mapping[str, Any]) -> str:
    chosen = PreprocessSettings(**settings["preprocess"])
    rate_hz = min(found["sample_rate_hz"] or 0 for found in record["datasets"] if not found["test_only"]) or None
    steps = [f"{chosen.detrend.capitalize()} detrending"]
    if chosen.denoise != "lowpass":
        steps.append(f"{chosen.denoise} denoising")
    if chosen.cutoff(rate_hz) is not None:
        steps.append(f"a low-pass filter that keeps {chosen.band_hz:,g} Hz")
    if (factor := chosen.factor(rate_hz)) > 1:
        steps.append(f"downsampling by {factor}")
    text = f"{listed(steps)}, the same for every route"
    text += " but the cao- routes." if cao_routes(record) else "."
    if record["inputs"] == "hybrid":
        aligned = "aligned to the φ-OTDR by cross-correlation" if settings["alignment"]["enabled"] else "left unaligned"
        text += f" The Sagnac channel is {aligned}."
    return text
