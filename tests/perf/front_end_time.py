"""What the front end costs on a dataset: one segment to its signals, and every view of all of it into an empty cache.

python -m tests.perf.front_end_time paper.zarr
"""

import os
import resource
import statistics
import sys
import tempfile
from functools import partial

import sagnac
from sagnac.bench.signals.cache import prepare
from sagnac.bench.signals.frontend import VIEWS, FrontEnd
from sagnac.data.batches import read_batch
from sagnac.data.schema import describe
from tests.perf.harness import seconds

if __name__ == "__main__":
    dataset = sagnac.open_dataset(sys.argv[1])
    header = describe(dataset)
    segments = [read_batch(dataset, slice(i, i + 1)) for i in range(0, header.n_segments, header.n_segments // 100 + 1)]
    for inputs in ["otdr", "hybrid"][: 1 + header.has_sagnac]:
        front_end = FrontEnd(sample_rate_hz=header.sample_rate_hz, quantity=header.quantity, inputs=inputs)
        times = [seconds(partial(front_end.compute, *segment, ["signals"])) for segment in segments]
        print(f"{inputs}: one segment {statistics.median(times) * 1e3:.2f} ms, first call {times[0]:.1f} s")
    with tempfile.TemporaryDirectory() as os.environ["SAGNAC_CACHE"]:
        whole_s = seconds(partial(prepare, dataset, "unread", front_end, VIEWS))
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"every view of {header.n_segments} segments: {whole_s:.1f} s, peak {peak_gib:.2f} GiB")
