"""Does ranking all 462 groupings find three related channels, how fast, and does it agree with screening 24?

    python -m experiments.grouping_search [signs | delays | product | bursts | D.zarr]...

Without arguments, all four relations. Each input runs in a new process, so both times include compilation. The
settings are the defaults, but for one finalist and one seed, which play no part in the ranking.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import sagnac
from tests.relations import CLASS_COUNTS, related

RELATIONS = {relation.__name__: relation for relation in CLASS_COUNTS}
TRIOS = dict(zip(RELATIONS, [(0, 5, 9), (2, 7, 11), (3, 4, 8), (1, 5, 10)], strict=True))


def measure(folder, name):
    """A row of the table, and whether it meets both targets."""
    data = related(RELATIONS[name], TRIOS[name], seed=11) if name in RELATIONS else name
    settings = {"seeds": 1, "grouping.finalists": 1}
    run = sagnac.search_groupings(data, f"{folder}/run", settings=settings, report=False, overwrite=True)
    search, leading = run.record["search"], None
    if name in RELATIONS:
        held = [len(set(TRIOS[name]) & set(map(int, branch.split()))) in (0, 3) for branch in run.groupings["branch_a"]]
        leading = held.index(False)
    noise = search["screening"]
    figures = [
        (leading, "d"),
        (search["ranking_s"], ".1f"),
        (search["screening_s"], ".1f"),
        (search["rank_agreement"], ".2f"),
        (search["seed_agreement"], ".2f"),
        (100 * noise["between_groupings"], ".1f"),
        (100 * noise["between_seeds"], ".1f"),
        (noise["p_value"], ".2g"),
        (run.results["accuracy"][0], ".1%"),
    ]
    row = " | ".join("–" if value is None else format(value, spec) for value, spec in figures)
    return f"| {name} | {row} |", search["ranking_s"] <= search["screening_s"] and (leading is None or leading >= 20)


def main(names):
    print(
        "| data | best ranks that hold the three | ranking (s) | screening (s) | agreement of the methods | agreement "
        "of two seeds | SD between groupings | SD between seeds | p | test accuracy |\n" + "|---" * 10 + "|"
    )
    missed = 0
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for row, met in pool.map(partial(measure, folder), names or RELATIONS):
            print(row + " MISSED" * (not met), flush=True)
            missed += not met
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) > 0)
