"""What the runner needs of a study."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import pandas as pd
import xarray as xr

from sagnac.bench.routes.registry import Entry, RouteChoice, choose_routes
from sagnac.bench.run import Run
from sagnac.bench.studies.scores import score
from sagnac.bench.studies.settings import StudySettings
from sagnac.bench.studies.stages import Findings, Plan
from sagnac.scenarios.settings import Scenario


class Study(ABC):
    """Building one refuses what it cannot do, before anything is written."""

    settings_model: ClassVar[type[StudySettings]]
    default_routes: ClassVar[tuple[str, ...]]
    factors: ClassVar[tuple[str, ...]]
    """The columns that name a row of `results.csv`. Rows are compared across the last."""

    scenario: Scenario | None
    """What its simulations vary; None if it has none."""

    def __init__(self, settings: Any, dataset: xr.Dataset | None, routes: RouteChoice | None) -> None:
        self.settings, self.dataset = settings, dataset
        self.routes: dict[str, Entry] = choose_routes(self.default_routes if routes is None else routes)

    @property
    def every_route(self) -> dict[str, Entry]:
        """With any that run in only some stages."""
        return self.routes

    @abstractmethod
    def stages(self) -> dict[str, Plan]:
        """The plan of each stage, under a name for the user."""

    def tables(self, findings: Findings, classes: Sequence[str], background: str | None) -> dict[str, pd.DataFrame]:
        """The tables that join, or replace, those of the stages."""
        scores = score(findings.tables["predictions"], findings.tables["cells"], self.factors, classes, background)
        return {"results": scores.results, "differences": scores.differences}

    @abstractmethod
    def headlines(self, run: Run) -> list[str]:
        """The main results, in a few sentences."""

    @abstractmethod
    def write_report(self, run: Run) -> None: ...
