"""What the commands print of a run."""

from math import isnan
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sagnac.bench.run import Run

_HEADINGS = {"accuracy": "accuracy", "macro_f1": "macro-F1", "nar": "NAR", "fnr": "FNR"}


def print_scores(run: "Run") -> None:
    results = run.results
    shown = results[["route"]].copy()
    for name, heading in _HEADINGS.items():
        shown[heading] = ["not applicable" if isnan(value) else f"{value:.1%}" for value in results[name]]
    shown["latency"] = results["latency_ms"].map("{:.2f} ms".format)
    if any(dataset["simulated"] for dataset in run.record["datasets"]):
        real = not all(dataset["simulated"] for dataset in run.record["datasets"])
        print("Scores with simulated and real data:" if real else "Scores on simulated data:")
    print(shown.to_string(index=False))
    print(f"Report: {run.report}" if run.report.exists() else f"Results: {run.path / 'results.csv'}")
