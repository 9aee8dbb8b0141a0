"""Whether both sensors do as well as the better one: `python -m experiments.fusion FOLDER --routes A,B`.

Each condition is a sweep over `inputs` on the same simulated recordings of `paper`, tested in three folds. Repeating
the command resumes it, so give other routes another folder.
"""

import argparse
from pathlib import Path

import sagnac
from sagnac.scenarios.loading import load_scenario

MIDPOINT_M = load_scenario("paper").fibre.length_m / 2
CONDITIONS = {
    "no fade": {"fading.severity": 0},
    "20 dB fade": {"fading.depth_db": 20, "fading.length_m": 30},
    "near the midpoint": {"events.position_m": [MIDPOINT_M - 100, MIDPOINT_M + 100]},
}
INPUTS = ["otdr", "sagnac", "hybrid"]


def measure(folder, condition, options):
    if not (output := folder / condition.replace(" ", "-")).exists():
        settings = CONDITIONS[condition] | {"recordings.max_segments": 1, "simulation_seed": options.seed}
        settings |= {"training.epochs": options.epochs} if options.epochs else {}
        sizes = {"segments": options.segments, "folds": options.folds}
        sagnac.sweep("paper", output, vary={"inputs": INPUTS}, routes=options.routes, settings=settings, **sizes)
    return 100 * sagnac.open_run(output).results.pivot(index="route", columns="inputs", values="accuracy")[INPUTS]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--routes", default="fusion-psvm,auto")
    parser.add_argument("--segments", type=int, default=900, help="each a recording of its own")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--epochs", type=int, help="of the networks")
    parser.add_argument("--seed", type=int, default=0, help="of the simulation")
    options = parser.parse_args()
    print("| condition | route | φ-OTDR | Sagnac | hybrid | hybrid minus the better |\n|---|---|---|---|---|---|")
    for condition in CONDITIONS:
        for route, (otdr, loop, both) in measure(options.folder, condition, options).iterrows():
            print(f"| {condition} | `{route}` | {otdr:.1f} | {loop:.1f} | {both:.1f} | {both - max(otdr, loop):+.1f} |")
