"""A detector from a site's own background: `python -m experiments.site_detector REAL_DATA FOLDER street|bjtu`.

It runs the real commands with their defaults, and plants events with generators that owe nothing to the simulator.
`--develop` keeps to the data that may be looked at often: the street's first six minutes, or one BJTU day by itself.
Repeating it resumes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import sagnac

STREET_HZ, STREET_M = 625, 5.1065
STREET = ["--sample-rate", STREET_HZ, "--quantity", "strain_rate", "--channel-spacing", STREET_M]
DIG_S, DIG_EVERY_S, FOUND_WITHIN_M = 6, 11, 30
KNOCK_COUNTS = (30, 80)


def command(*arguments, output):
    if not output.exists():
        subprocess.run([sys.executable, "-m", "sagnac", *map(str, arguments), "-o", output], check=True)
    return output


def damped_sine(rng, hz, lasts_s):
    return lambda t: np.exp(-3 * t.clip(0) / lasts_s) * np.sin(2 * np.pi * hz * t.clip(0))


def ricker(rng, hz, lasts_s):
    return lambda t: (1 - 2 * (np.pi * hz * (t - 1 / hz)) ** 2) * np.exp(-((np.pi * hz * (t - 1 / hz)) ** 2))


def noise_burst(rng, hz, lasts_s):
    time_s = np.arange(0, 3 * lasts_s, 1 / (16 * hz))
    noise = signal.sosfilt(signal.butter(2, [0.7, 1.3], "band", fs=16, output="sos"), rng.normal(size=len(time_s)))
    return lambda t: np.interp(t, time_s, noise * np.exp(-3 * time_s / lasts_s), left=0, right=0)


DIGS = {
    "damped sines, with moveout": (damped_sine, True, False),
    "damped sines, all at once": (damped_sine, False, False),
    "Ricker wavelets, with moveout and a change of sign": (ricker, True, True),
    "noise bursts, all at once with a change of sign": (noise_burst, False, True),
}
KNOCKS = {"damped sines": damped_sine, "noise bursts": noise_burst}


def dig(rng, channels_m, position_m, wavelet, has_moveout, changes_sign):
    """(channel, time): blows every 0.6-0.9 s at 30-80 Hz from 2-5 m, peaking at 2e-6 to 1e-5 a second."""
    distance_m, hz, lasts_s, speed_m_s, decay_m = rng.uniform([2, 30, 0.06, 150, 8], [5, 80, 0.25, 400, 30])
    range_m = np.hypot(channels_m - position_m, distance_m)[:, None]
    gains = np.exp(-range_m / decay_m) / np.sqrt(range_m)
    if changes_sign:
        gains *= (channels_m - position_m)[:, None] / range_m
    time_s = np.arange((DIG_S + 1) * STREET_HZ) / STREET_HZ - has_moveout * range_m / speed_m_s
    starts_s = np.cumsum([0, *rng.uniform(0.6, 0.9, 10)])
    blows = gains * sum(wavelet(rng, hz, lasts_s)(time_s - start_s) for start_s in starts_s[starts_s < DIG_S])
    return blows / np.abs(blows).max() * rng.uniform(2e-6, 1e-5)


def with_digs(record, style, rng):
    planted, channels_m, digs = record.copy(), STREET_M * np.arange(len(record)), []
    for slot_s in range(3, record.shape[1] // STREET_HZ - DIG_S - 3, DIG_EVERY_S):
        start_s, position_m = slot_s + rng.uniform(0, 2), rng.uniform(channels_m[0], channels_m[-1])
        blows, first = dig(rng, channels_m, position_m, *style), round(start_s * STREET_HZ)
        planted[:, first : first + blows.shape[1]] += blows
        digs.append((start_s, position_m))
    return planted, digs


def scanned(model, record, path):
    np.save(path.with_suffix(".npy"), record.T)
    events = pd.read_csv(command("scan", model, path.with_suffix(".npy"), *STREET, output=path.with_suffix(".csv")))
    path.with_suffix(".npy").unlink()
    return events


def street(real, folder, options):
    files = sorted((real / "street").glob("*.npy"))
    if options.develop is None:
        training, tested = files[:36], files[36:]
    else:
        tested = files[12 * options.develop :][:12]
        training = [file for file in files[:36] if file not in tested]
    (recordings := folder / "recordings").mkdir(exist_ok=True)
    for file in training:
        (recordings / file.name).write_bytes(file.read_bytes())
    site = command("import", recordings, *STREET, output=folder / "site.zarr")
    threats = command("simulate", "B", "--background", site, output=folder / "threats.zarr")
    model, record = command("train", threats, output=folder / "model"), np.concatenate([*map(np.load, tested)]).T
    print(f"As recorded: {len(scanned(model, record, folder / 'plain'))} alarms in {record.shape[1] // STREET_HZ} s")
    for number, (name, style) in enumerate(DIGS.items()):
        found, false = [], 0
        for copy in range(options.copies):
            planted, digs = with_digs(record, style, np.random.default_rng([options.seed, number, copy]))
            events = scanned(model, planted, folder / f"planted-{options.seed}-{number}-{copy}")
            meets = [
                (events["start_s"] < start_s + DIG_S + 1)
                & (events["end_s"] > start_s)
                & ((events["position_m"] - position_m).abs() < FOUND_WITHIN_M)
                for start_s, position_m in digs
            ]
            found += [any(events_of_dig) for events_of_dig in meets]
            false += int((~np.any(meets, axis=0)).sum())
        print(f"{name}: {sum(found)} of {len(found)} digs found, {false} false alarms")


def with_knocks(dataset, wavelet, rng):
    """Two blows at 100-1,000 Hz in each segment, on four adjacent channels, each with its own peak and sign."""
    otdr = dataset["otdr"].values.astype(float)
    time_s = np.arange(otdr.shape[2]) / dataset.attrs["sample_rate_hz"]
    for segment in otdr:
        first, hz, lasts_s = rng.integers(len(segment) - 3), rng.uniform(100, 1000), rng.uniform(0.02, 0.2)
        peaks = rng.uniform(*KNOCK_COUNTS, (4, 1)) * rng.choice([-1, 1], (4, 1))
        for start_s in rng.uniform((0.05, 0.5), (0.4, 0.85)):
            blow = wavelet(rng, hz, lasts_s)(time_s - start_s)
            segment[first : first + 4] += peaks * blow / np.abs(blow).max()
    return dataset.assign(otdr=dataset["otdr"].copy(data=otdr.round().astype(dataset["otdr"].dtype)))


def saved(dataset, path):
    if not path.exists():
        columns = {name: dataset[name].values for name in ("label", "recording", "day", "source")}
        stated = dataset["otdr"].attrs | {"sample_rate_hz": dataset.attrs["sample_rate_hz"]}
        sagnac.from_arrays(dataset["otdr"].values, output=path, **columns, **stated)
    return path


def alarms(model, dataset, path):
    data = saved(dataset, path.with_suffix(".zarr"))
    table = pd.read_csv(command("predict", model, data, "--nar", 0.01, output=path.with_suffix(".csv")))
    return f"{(table['predicted'] != 'background').sum()} of {len(table)}"


def bjtu(real, folder, options):
    data = sagnac.open_dataset(command("import", real / "bjtu", output=folder / "bjtu.zarr"))
    days, recordings = data["day"].values, data["recording"].values
    for day in sorted(set(days)) if options.develop is None else [sorted(set(days))[options.develop]]:
        trains, tests = days == day, days != day
        if options.develop is not None:
            tests = np.isin(recordings, sorted(set(recordings[trains]))[-3:])
            trains &= ~tests
        site, tested = saved(data.isel(segment=trains), folder / f"{day}.zarr"), data.isel(segment=tests)
        threats = command("simulate", options.scenario, "--background", site, output=folder / f"{day}-threats.zarr")
        model = command("train", threats, output=folder / f"{day}-model")
        print(f"From {day}, as recorded: {alarms(model, tested, folder / f'{day}-plain')} segments raise an alarm")
        copies = tested.isel(segment=np.tile(np.arange(tests.sum()), options.copies))
        for number, (name, wavelet) in enumerate(KNOCKS.items()):
            knocked = with_knocks(copies, wavelet, np.random.default_rng([options.seed, number]))
            print(f"  with {name}: {alarms(model, knocked, folder / f'{day}-planted-{options.seed}-{number}')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("site", choices=["street", "bjtu"])
    parser.add_argument("--develop", type=int, metavar="N", help="which two minutes to hold out (0-2), or which day")
    parser.add_argument("--scenario", default="A", help="for bjtu")
    parser.add_argument("--seed", type=int, default=0, help="of the planted events")
    parser.add_argument("--copies", type=int, default=2, help="of the tested data, for each style of event")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    {"street": street, "bjtu": bjtu}[options.site](options.real, options.folder, options)
