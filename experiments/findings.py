"""Every run behind docs/findings.md: `python -m experiments.findings FOLDER [--real REAL_DATA] [--only RUN ...]`.

Each is a study with a report of its own, in FOLDER/RUN. Repeating the command resumes it, and prints the main
results of those that are finished. The transfer run needs REAL_DATA, which holds BJTU background in `bjtu`.
"""

import argparse
from pathlib import Path

import sagnac
from sagnac.bench.studies.fading import NO_HARD_CASE

NATURAL = NO_HARD_CASE | {"severities": 1, "depths_db": (), "probe_segments": 0}
HIGHEST = {"ratios": 100, "control": False}

RUNS = {
    "fading": ("fading", None, {}),
    "fading-doubled": ("fading", None, NATURAL | {"segments": 2400}),
    "long-tail": ("long-tail", None, {}),
    "long-tail-doubled": ("long-tail", "auto,fusion-cnn", HIGHEST | {"segments": 11_200, "remedies": "plain"}),
    "transfer": ("transfer", None, {}),
}
"""Each one's study, routes and settings."""


def background(real, folder):
    path = folder / "bjtu.zarr"
    return path if path.exists() else sagnac.import_data(real / "bjtu", path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    options = parser.parse_args()
    if options.real is None and any(RUNS[name][0] == "transfer" for name in options.only):
        parser.error("the transfer run needs --real; give it, or choose others with --only")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        kind, routes, settings = RUNS[name]
        if not (output := options.folder / name).exists():
            data = background(options.real, options.folder) if kind == "transfer" else None
            sagnac.study(kind, data, output, routes=routes, settings=settings)
        print(name, *sagnac.open_run(output).record["headlines"], sep="\n  ")
