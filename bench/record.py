"""What a run writes about itself: enough to describe it, to repeat it, and to know whether it may resume."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sagnac.bench.audit import audit_split
from sagnac.bench.corpus import Corpus
from sagnac.bench.routes.registry import BUILT_IN, Entry
from sagnac.bench.routes.revision import revision
from sagnac.bench.settings import BenchSettings
from sagnac.bench.splits import Split
from sagnac.data.schema import describe, is_simulated
from sagnac.settings import to_toml

log = logging.getLogger("sagnac")


def recipe_of(corpus: Corpus, settings: BenchSettings) -> dict[str, Any]:
    """What must stay the same for finished trials to be kept."""
    unchanging = settings.model_dump(mode="json", exclude={"routes", "test_on"})
    return {
        "data": corpus.identity,
        "classes": corpus.classes,
        "settings": unchanging | {"inputs": corpus.front_end.inputs},
    }


def describe_run(corpus: Corpus, split: Split, settings: BenchSettings) -> dict[str, Any]:
    """The part of `run.json` that is known before training. The audit's findings are told at once."""
    audit = audit_split(corpus.table, split)
    audit["notes"] = [*corpus.notes, *audit["notes"]]
    for finding in (*audit["notes"], *audit["warnings"]):
        log.warning("%s", finding)
    task = corpus.task(settings, split.folds[0].train)
    datasets = [
        {"name": name, "fingerprint": corpus.fingerprints[name], "simulated": is_simulated(dataset)}
        | {"test_only": bool(corpus.table["test_only"][corpus.table["dataset"] == name].any())}
        | {key: value for key, value in asdict(describe(dataset)).items() if key != "attrs"}
        for name, dataset in corpus.datasets.items()
    ]
    return {
        "datasets": datasets,
        "classes": corpus.classes,
        "background_class": corpus.background_class,
        "inputs": task.inputs,
        "branch_a": task.branch_a,
        "branch_b": task.branch_b,
        "split": settings.split,
        "split_seed": settings.split_seed,
        "seeds": list(range(settings.seeds)),
        "audit": audit,
    }


def describe_entry(name: str, entry: Entry) -> dict[str, Any]:
    """A route's part of `run.json`. One of the user's has a `revision`, since its name does not say what it is."""
    facts = {"family": entry.family, "seeded": entry.seeded}
    return facts if name in BUILT_IN else facts | {"revision": revision(entry.build)}


def write_settings(folder: Path, settings: BenchSettings, routes: Iterable[str]) -> None:
    """`settings.toml`, with those of the `routes` that a name is enough to find again."""
    named = tuple(name for name in routes if name in BUILT_IN or ":" in name)
    text = to_toml(settings.model_copy(update={"routes": named or None}))
    (folder / "settings.toml").write_text(text, encoding="utf-8")
