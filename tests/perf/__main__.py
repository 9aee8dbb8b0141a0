"""Run the speed comparisons and print them as a Markdown table."""

import sys
from importlib import import_module
from pathlib import Path


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def main(names):
    print("| work | input | beside | sagnac | baseline | ratio | target | first call |")
    print("|---|---|---|---|---|---|---|---|")
    for name in names or sorted(path.stem for path in Path(__file__).parent.glob("speed_*.py")):
        for row in import_module(f"tests.perf.{name}").comparisons():
            short = row.target is not None and row.ratio < row.target
            target = "" if row.target is None else f"{row.target:g}x{' MISSED' * short}"
            times = f"{duration(row.ours_s)} | {duration(row.baseline_s)} | {row.ratio:.1f}x"
            print(
                f"| {row.work} | {row.size} | {row.baseline} | {times} | {target} | {duration(row.first_s)} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
