"""`robust-net` on real recordings: `python -m experiments.robust_real REAL_DATA FOLDER`. Repeating it resumes.

REAL_DATA holds `dvs` and `bjtu`. On the DVS events the network is trained and tested on the given split. For the BJTU
background it is trained on nothing but a simulation that was calibrated on one day, and tested on the other day.
"""

import argparse
from pathlib import Path

import numpy as np

import sagnac

KNOCK_COUNTS = (30, 80)


def once(path, make, *arguments, **options):
    if not path.exists():
        make(*arguments, path, **options)
    return path


def with_knocks(dataset, rng):
    """Two ringing blows in each segment, on four adjacent channels, each with its own peak and sign."""
    otdr = dataset["otdr"].values.astype(float)
    time_s = np.arange(otdr.shape[2]) / dataset.attrs["sample_rate_hz"]
    for segment in otdr:
        first, frequency_hz, ringing_s = rng.integers(len(segment) - 3), rng.uniform(100, 1000), rng.uniform(0.02, 0.2)
        peaks = rng.uniform(*KNOCK_COUNTS, (4, 1)) * rng.choice([-1, 1], (4, 1))
        for start_s in rng.uniform((0.05, 0.5), (0.4, 0.85)):
            since_s = np.maximum(time_s - start_s, 0)
            segment[first : first + 4] += (
                peaks * np.exp(-3 * since_s / ringing_s) * np.sin(2 * np.pi * frequency_hz * since_s)
            )
    return dataset.assign(otdr=dataset["otdr"].copy(data=otdr.round().astype(dataset["otdr"].dtype)))


def events(real, folder):
    data = once(folder / "dvs.zarr", sagnac.import_data, real / "dvs")
    run = once(folder / "dvs-run", sagnac.benchmark, data, routes="robust-net", split="given", seeds=3, report=False)
    for seed, rows in sagnac.open_run(run).predictions.groupby("seed"):
        print(f"DVS, training seed {seed}: {(rows['label'] == rows['predicted']).sum()} of {len(rows)} right")


def background(real, folder, day_number, segments):
    data = sagnac.open_dataset(once(folder / "bjtu.zarr", sagnac.import_data, real / "bjtu"))
    days = data["day"].values
    day = sorted(set(days))[day_number]
    scenario = once(folder / f"{day}.toml", sagnac.calibrate, data.isel(segment=days == day))
    simulated = once(folder / f"{day}-{segments}.zarr", sagnac.simulate, scenario, segments=segments)
    run = once(folder / f"{day}-{segments}-run", sagnac.benchmark, simulated, routes="robust-net", report=False)
    model, other = sagnac.open_run(run).models["robust-net"], data.isel(segment=days != day)
    quiet = sagnac.predict(model, other)["predicted"]
    knocked = sagnac.predict(model, with_knocks(other, np.random.default_rng(0)))["predicted"]
    print(
        f"Calibrated on {day}, of the other day's {len(quiet)} segments: {(quiet != 'background').sum()} false alarms; "
        f"with knocks, {(knocked == 'background').sum()} missed and {(knocked == 'knock').sum()} called knock"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--segments", type=int, default=4000, help="simulated for each day")
    parser.add_argument("--days", type=int, nargs="*", default=[0, 1], help="which days to calibrate on")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    events(options.real, options.folder)
    for number in options.days:
        background(options.real, options.folder, number, options.segments)
