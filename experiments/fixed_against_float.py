"""How much the core's fixed point costs on a simulated dataset, and whether the Verilog writes the same file.

python -m experiments.fixed_against_float paper.zarr
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import sagnac

RTL_SEGMENTS = 300


def main(path):
    dataset = sagnac.open_dataset(path)
    tables = {engine: sagnac.align(dataset, engine=engine) for engine in ("float", "fixed")}
    for engine, table in tables.items():
        error = (table["lag"] - dataset["true_lag"].values)[table["valid"]].abs()
        print(f"{engine}: {len(error)} of {len(table)} valid, {(error <= 1).mean():.2%} of them within one sample")

    floating, fixed = tables.values()
    both = floating["valid"] & fixed["valid"]
    print(f"fixed keeps {both.sum()} ({both.sum() / floating['valid'].sum():.2%}) of float's valid segments")
    print(
        f"where both are valid, their lags differ by at most {(floating['lag'] - fixed['lag'])[both].abs().max():.3f}"
    )

    sample = dataset.isel(segment=np.unique(np.linspace(0, len(fixed) - 1, RTL_SEGMENTS, dtype=int)))
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"{engine}.csv") for engine in ("fixed", "rtl")]
        for file in files:
            sagnac.align(sample, file, engine=file.stem)
        same = files[0].read_bytes() == files[1].read_bytes()
    print(
        f"on {sample.sizes['segment']} segments, rtl and fixed write {'the same file' if same else 'DIFFERENT files'}"
    )


if __name__ == "__main__":
    main(sys.argv[1])
