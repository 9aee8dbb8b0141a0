"""Fibre-optic acoustic sensing, from optical physics to event classifier.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "SagnacError": "sagnac.errors",
    "Study": "sagnac.bench.studies.study",
    "TestSet": "sagnac.bench.evaluation.trials",
    "align": "sagnac.bench.signals.align.table",
    "benchmark": "sagnac.bench.studies.benchmark",
    "calibrate": "sagnac.scenarios.calibration",
    "cluster": "sagnac.jobs",
    "features": "sagnac.bench.signals.export",
    "from_arrays": "sagnac.data.arrays",
    "import_data": "sagnac.data.importers",
    "info": "sagnac.data.summary",
    "instrument": "sagnac.scenarios.instrument",
    "open_dataset": "sagnac.data.schema",
    "open_model": "sagnac.bench.detector.model",
    "open_run": "sagnac.bench.evaluation.run",
    "plot": "sagnac.plotting",
    "predict": "sagnac.bench.detector.predict",
    "preprocess": "sagnac.bench.signals.export",
    "run_demo": "sagnac.demo",
    "scan": "sagnac.bench.detector.scan",
    "score": "sagnac.bench.studies.score",
    "search_groupings": "sagnac.bench.grouping.search",
    "simulate": "sagnac.scenarios.simulate",
    "study": "sagnac.bench.studies.study",
    "sweep": "sagnac.bench.studies.sweep",
    "train": "sagnac.bench.studies.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("sagnac")
    if name not in _HOMES:
        raise AttributeError(f"module 'sagnac' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
