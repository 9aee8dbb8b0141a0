"""What only the simulator knows. Routes never see it."""

import pandas as pd
import xarray as xr

from sagnac.data.schema import TRUTH_COLUMNS, is_simulated


def truth_table(dataset: xr.Dataset) -> pd.DataFrame:
    """A row per segment with the truth columns that the dataset has: none, for real data."""
    columns = {
        name: dataset[name].values.tolist() for name in TRUTH_COLUMNS if name in dataset and is_simulated(dataset)
    }
    return pd.DataFrame(columns, index=range(dataset.sizes["segment"]))
