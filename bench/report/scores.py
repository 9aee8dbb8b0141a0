"""From a table of scores to the series of a figure."""

import pandas as pd

from sagnac.figures.panels import Series


def percent_series(frame: pd.DataFrame, x: str, y: str, by: str | None = "route") -> list[Series]:
    """A series for each value of `by`: the fractions `y` in percent, within `Y_low` and `Y_high` where given."""
    keys = [key for key in (y, f"{y}_low", f"{y}_high") if key in frame]
    groups = [("", frame)] if by is None else frame.groupby(by, sort=False)
    return [Series(str(label), rows[x].to_numpy(), *(100 * rows[key] for key in keys)) for label, rows in groups]
