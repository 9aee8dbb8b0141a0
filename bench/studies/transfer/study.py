"""The plan of the transfer study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.bench.corpus import open_corpus
from sagnac.bench.routes.registry import RouteChoice
from sagnac.bench.run import Run
from sagnac.bench.splits import check_days
from sagnac.bench.studies.interface import Study
from sagnac.bench.studies.scores import score
from sagnac.bench.studies.simulation import resized, vary
from sagnac.bench.studies.stages import Findings, Plan, Stage
from sagnac.bench.studies.transfer import experiments, report
from sagnac.bench.studies.transfer.savings import savings
from sagnac.bench.studies.transfer.settings import TransferSettings
from sagnac.bench.studies.transfer.source import UnmatchedError, source_scenario
from sagnac.data.schema import describe, is_simulated, name_of, segment_table
from sagnac.errors import SagnacError


class Transfer(Study):
    settings_model = TransferSettings
    default_routes = ("stft-svm", "fusion-psvm", "robust-net")
    factors = ("experiment", "tested_on", "recordings", "route", "training")

    settings: TransferSettings

    def __init__(self, settings: TransferSettings, dataset: xr.Dataset | None, routes: RouteChoice | None) -> None:
        super().__init__(settings, dataset, routes)
        header = None if dataset is None else describe(dataset)
        self.has_events = header is not None and len(header.classes) > 1
        if dataset is not None and self.has_events and settings.split == "day":
            check_days(segment_table(dataset).query("label != ''"))
        self.scenario, self.unmatched = None, ""
        try:
            self.scenario = resized(source_scenario(settings, header), settings.segments, settings.recording_segments)
        except UnmatchedError as reason:
            assert dataset is not None
            if not (self.has_events and experiments.has_days(segment_table(dataset))):
                raise SagnacError(f"{name_of(dataset)}: it has no days of events to leave out, and {reason}") from None
            self.unmatched = f"{name_of(dataset)} has no labelling curve: {reason}."
        if self.scenario is not None and not self.has_events:
            other = vary(self.scenario, settings.other_site, "other_site")
            self.other_site = resized(other, settings.site_segments, settings.site_recording_segments)
        # The seed that made a simulated target would give the routes its very events to train on.
        taken = dataset.attrs.get("seed") if dataset is not None and is_simulated(dataset) else None
        self.seeds = [seed for seed in range(settings.simulation_seed, settings.simulation_seed + 3) if seed != taken]

    def stages(self) -> dict[str, Plan]:
        return {"days, the labelling curve and background": self._plan}

    def _plan(self, stage: Stage) -> None:
        settings, routes, target = self.settings, self.routes, self.dataset
        if target is None or not self.has_events:
            target = stage.simulate(self._own_name("other-site"), self.other_site, self.seeds[1])
        if self.scenario is None:
            stage.note(self.unmatched)
        else:
            source = stage.simulate(self._own_name("simulation"), self.scenario, self.seeds[0])
            if missing := [name for name in describe(target).classes if name not in self.scenario.classes]:
                stage.note(f"The simulation lacks {', '.join(missing)}, which only the target's recordings can teach.")
            experiments.add_curve(stage, routes, open_corpus([source, target], settings), settings)
            if self.dataset is not None and not self.has_events:
                experiments.add_background(stage, routes, open_corpus([source, self.dataset], settings), settings)
        if experiments.has_days(segment_table(target)):
            experiments.add_days(stage, routes, open_corpus(target, settings), settings)
        else:
            stage.note(
                f"No days are left out: {name_of(target)} needs one for every segment, and two that no recording joins."
            )

    def _own_name(self, name: str) -> str:
        """Tables tell datasets apart by name, so a simulation must not take that of the given one."""
        return f"{name}-2" if self.dataset is not None and name_of(self.dataset) == f"{name}.zarr" else name

    def tables(self, findings: Findings, classes: Sequence[str], background: str | None) -> dict[str, pd.DataFrame]:
        predictions = findings.tables["predictions"]
        scores = score(predictions, findings.tables["cells"], self.factors, classes, background)
        results, differences = scores.results.copy(), scores.differences
        # Test data of one class has no macro-F1 worth the name.
        kinds = predictions.groupby("tested_on")["label"].nunique()
        results.loc[results["tested_on"].map(kinds) == 1, ["macro_f1", "macro_f1_low", "macro_f1_high"]] = np.nan
        differences = differences[(differences["tested_on"].map(kinds) > 1) | (differences["metric"] != "macro_f1")]
        tested_classes = predictions.query("experiment == 'curve'")["label"].nunique()
        return {"results": results, "differences": differences, "savings": savings(scores, tested_classes)}

    def headlines(self, run: Run) -> list[str]:
        return report.headlines(run)

    def write_report(self, run: Run) -> None:
        report.write_report(run, self.settings)
