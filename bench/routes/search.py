"""The ranges over which the SVM routes search."""

from typing import Annotated

from pydantic import Field

from sagnac.settings import Settings

Grid = Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1, max_length=64)]


class SvmSettings(Settings):
    c: Grid = Field(default=(1.0, 10.0, 100.0), description="penalties tried on validation data")
    gamma: Grid = Field(
        default=(0.1, 0.3, 1.0, 3.0), description="RBF widths tried, in units of 1 / number of features"
    )
    max_exact_segments: int = Field(
        default=12_500,
        ge=10,
        le=100_000,
        description="above this many training segments, machines on shards are averaged",
    )
