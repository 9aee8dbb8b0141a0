"""All of `sagnac simulate paper`, beside what NumPy needs for its backscatter kernel alone.

python -m tests.perf.simulate_paper OUTPUT.zarr [SEGMENTS]
"""

import resource
import statistics
import subprocess
import sys
from functools import partial

from tests.perf.harness import seconds
from tests.perf.speed_backscatter import inputs, on_every_core

if __name__ == "__main__":
    output, segments = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 15_419
    kernel = partial(on_every_core, *inputs(12, 10_000))
    command = [sys.executable, "-m", "sagnac", "simulate", "paper", "-o", output, "--segments", str(segments)]
    before = [seconds(kernel) for _ in range(50)]
    ours_s = seconds(partial(subprocess.run, command, check=True))
    baseline_s = segments * statistics.median(before + [seconds(kernel) for _ in range(50)])
    peak_gib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{ours_s:.0f} s and {peak_gib:.2f} GiB: {ours_s / baseline_s:.2f} of the baseline's {baseline_s:.0f} s")
