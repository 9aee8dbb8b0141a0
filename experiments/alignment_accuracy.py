"""How many lags are valid, and how many of those are right, on a simulated dataset.

python -m experiments.alignment_accuracy paper.zarr [FIGURE.png]
"""

import sys

import numpy as np
import pandas as pd

import sagnac
from sagnac.figures.style import new_figure, save_figure

STRONG_DB = 10
EDGES_DB = np.arange(-20, 21, 4)


def judged(path):
    dataset = sagnac.open_dataset(path)
    truth = {name: dataset[name].values for name in ("label", "scenario", "event", "snr_db", "true_lag")}
    table = sagnac.align(dataset).assign(**truth)
    threat = table["label"] != dataset.attrs["background_class"]
    return table.assign(right=(table["lag"] - table["true_lag"]).abs() <= 1, threat=threat)


def report(table):
    strong, quiet = table["snr_db"] >= STRONG_DB, table["snr_db"].isna()
    for name, flags in {
        "valid, of all segments": table["valid"],
        "within one sample, of valid lags": table["right"][table["valid"]],
        f"valid, of threats at {STRONG_DB} dB or more": table["valid"][strong & table["threat"]],
        "the same with wind, rain and vehicles": table["valid"][strong],
        "valid, of quiet background": table["valid"][quiet],
    }.items():
        print(f"{name}: {flags.sum()} of {len(flags)}, {flags.mean():.2%}")
    print(table[strong].groupby(["scenario", "event"])["valid"].agg(["sum", "size", "mean"]).round(3).to_string())


def draw(table, path):
    figure, axes = new_figure()
    table = table.assign(bin=pd.cut(table["snr_db"], EDGES_DB, labels=(EDGES_DB[1:] + EDGES_DB[:-1]) / 2))
    for label, rows in table.groupby("label"):
        name = label if rows["threat"].all() else "wind, rain, vehicles"
        axes.plot(100 * rows.groupby("bin", observed=True)["valid"].mean().rename(float), lw=1, label=name)
    threats = table[table["threat"]].groupby("bin", observed=True)["valid"].mean().rename(float)
    axes.plot(100 * threats, "ko-", lw=2.2, ms=4, label="all threats")
    axes.set(xlabel="snr_db", ylabel="valid lags (%)", title="Simulated: paper preset", ylim=(0, 102))
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    save_figure(figure, path, dpi=110)


if __name__ == "__main__":
    lags = judged(sys.argv[1])
    report(lags)
    if sys.argv[2:]:
        draw(lags, sys.argv[2])
