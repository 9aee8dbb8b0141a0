"""Scan a simulated record, and score the events found against its own list.

python -m experiments.scan_events RUN/models/ROUTE RECORD.zarr [EVENTS.csv]
"""

import sys
import time

import pandas as pd

import sagnac

NEAR_M, NEAR_S = 30.0, 1.5


def main(model, record, output=None):
    dataset = sagnac.open_dataset(record)
    start = time.perf_counter()
    found = sagnac.scan(model, dataset, output, overwrite=True)
    speed = dataset.sizes["time"] / dataset.attrs["sample_rate_hz"] / (time.perf_counter() - start)
    truth = pd.DataFrame(dataset.attrs["events"])
    pairs = truth.reset_index().merge(found.reset_index(), how="cross", suffixes=("", "_found"))
    pairs["off_m"] = (pairs["position_m"] - pairs["position_m_found"]).abs()
    pairs = pairs.query("off_m <= @NEAR_M and start_s < end_s_found and start_s_found < end_s")
    late = (pairs["start_s"] - pairs["start_s_found"]).abs().combine((pairs["end_s"] - pairs["end_s_found"]).abs(), max)
    outcome = pairs.assign(found=True, on_time=late <= NEAR_S, named=pairs["label"] == pairs["class"])
    threats = truth.join(outcome.groupby("index")[["found", "on_time", "named"]].any().astype(int)).query(
        "label != 'background'"
    )
    by_snr = threats.groupby(pd.cut(threats["snr_db"], [-40, -10, 0, 40]), observed=False)
    print(by_snr[["found", "on_time", "named"]].sum().assign(threats=by_snr.size()))
    matched = pairs.query("label != 'background'")
    print(f"median error of position: {matched['off_m'].median():.1f} m")
    print(f"{len(found)} events found, {len(found) - matched['index_found'].nunique()} of them false")
    print(f"{dataset.sizes['channel']} channels at {speed:.1f} times real time, imports and compilation included")


if __name__ == "__main__":
    main(*sys.argv[1:])
