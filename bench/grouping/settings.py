"""The settings of a grouping search: a benchmark's, and the size of each stage."""

import logging
import math
from typing import Literal

from pydantic import Field

from sagnac.bench.routes.budget import TrainingSettings
from sagnac.bench.settings import BenchSettings
from sagnac.errors import SagnacError
from sagnac.settings import Settings

log = logging.getLogger("sagnac")

ROUTE = "fusion-cnn"
Method = Literal["all", "paper"]

_DECIDED = {"routes": (ROUTE,), "inputs": "otdr", "branch_a": None, "branch_b": None}


class StageSettings(Settings):
    method: Method = Field(
        default="all", description="all (rank every grouping with one network) or paper (rank only those screened)"
    )
    max_groupings: int = Field(
        default=462, ge=1, le=100_000, description="where there are more groupings, a sample of this size is ranked"
    )
    candidates: int = Field(default=24, ge=1, le=1000, description="groupings screened one by one")
    screening_share: float = Field(default=0.125, gt=0, le=1, description="share of training.epochs in screening")
    screening_seeds: int = Field(
        default=2, ge=1, le=100, description="times each candidate is screened; noise shows from 2"
    )
    finalists: int = Field(default=3, ge=1, le=100, description="best groupings that are retrained in full")
    sample_seed: int = Field(default=0, ge=0, le=2**31 - 2, description="fixes the groupings that are drawn")


class GroupingSettings(BenchSettings):
    seeds: int = Field(default=3, ge=1, le=1000, description="how many times each finalist is trained")
    grouping: StageSettings = StageSettings()

    @property
    def light_training(self) -> TrainingSettings:
        epochs = math.ceil(self.grouping.screening_share * self.training.epochs)
        return self.training.model_copy(update={"epochs": epochs})

    def for_search(self) -> "GroupingSettings":
        """With what the search itself decides put right, so that a benchmark's settings.toml serves too."""
        if self.folds is not None:
            raise SagnacError(
                f"folds is {self.folds}, but one fold would choose the grouping on another's test data; leave it out"
            )
        if ignored := [key for key, value in _DECIDED.items() if getattr(self, key) not in (None, value)]:
            log.warning("Not used: %s. The search divides the φ-OTDR channels for %s.", ", ".join(ignored), ROUTE)
        return self.model_copy(update=_DECIDED)
