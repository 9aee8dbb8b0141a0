"""Use an installed sagnac from an empty folder. With `lowest`, each dependency must be at its lower bound."""

import platform
import subprocess
import sys
from importlib.metadata import requires, version
from pathlib import Path

import numpy as np
from packaging.requirements import Requirement
from packaging.version import Version

import sagnac


def command(line):
    done = subprocess.run([Path(sys.executable).with_name("sagnac"), *line.split()], capture_output=True, text=True)
    assert done.returncode == 0 and "Warning:" not in done.stderr, f"sagnac {line}\n{done.stderr}"


def check_bounds():
    for needed in map(Requirement, requires("sagnac")):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            (bound,) = (Version(part.version).release for part in needed.specifier if part.operator == ">=")
            found = version(needed.name)
            assert Version(found).release[: len(bound)] == bound, f"{needed} cannot be met below {found}; raise it"


def write_recordings():
    """Three classes of 20, 5 and 5 files, each with its own tone."""
    rng = np.random.default_rng(0)
    for label, count, frequency in (("background", 20, 0), ("dig", 5, 0.05), ("walk", 5, 0.2)):
        Path("site", label).mkdir(parents=True)
        for take in range(count):
            samples = rng.normal(size=(4, 1000)) + 3 * np.sin(2 * np.pi * frequency * np.arange(1000))
            np.save(f"site/{label}/{label}{chr(97 + take)}.npy", samples)


def check_folds():
    """With 5 recordings of each rare class and 5 folds, stratified folds test one each."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(["background"] * 20 + ["dig", "walk", "knock"] * 5)
    data = sagnac.from_arrays(rng.normal(size=(35, 4, 1000)), labels, recording=range(35), sample_rate_hz=1000)
    splits = sagnac.benchmark(data, routes=["stft-svm"], folds=5, report=False).splits
    folds = [labels[fold["segment"]] for _, fold in splits[splits["part"] == "test"].groupby("fold")]
    counts = [np.unique(fold, return_counts=True)[1].tolist() for fold in folds]
    assert counts == [[4, 1, 1, 1]] * 5, f"the folds are not stratified: {counts}"


if __name__ == "__main__":
    if sys.argv[1] == "lowest":
        check_bounds()
    check_folds()
    write_recordings()
    command("import site -o site.zarr --sample-rate 1000")
    command("bench site.zarr -o run --routes stft-svm,cnn")
    accuracies = sagnac.open_run("run").results.set_index("route")["accuracy"]
    assert len(accuracies) == 2 and accuracies.min() > 0.8, accuracies
    command("predict run/models/cnn site.zarr -o predictions.csv")
    command("simulate paper --segments 12 -o paper.zarr --workers 2")
    command("plot paper.zarr -o classes.png")
    packages = ", ".join(f"{name} {version(name)}" for name in ("jax", "flax", "scikit-learn", "zarr"))
    print(f"Passed: Python {platform.python_version()}, {sys.argv[1]} packages ({packages})")
