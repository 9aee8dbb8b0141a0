"""The plan of the fading study."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd
import xarray as xr

from sagnac.bench.corpus import Corpus, open_corpus
from sagnac.bench.routes.registry import Entry, RouteChoice, choose_routes
from sagnac.bench.run import Run
from sagnac.bench.splits import make_split
from sagnac.bench.studies.cells import Exam, revalidating
from sagnac.bench.studies.fading import report
from sagnac.bench.studies.fading.bridge import can_bridge, write_bridged
from sagnac.bench.studies.fading.conditions import Condition, at_depth, loop_cases, severity_sweep
from sagnac.bench.studies.fading.probe import probe_scenario, snr_table
from sagnac.bench.studies.fading.settings import Arm, FadingSettings
from sagnac.bench.studies.interface import Study
from sagnac.bench.studies.page import select
from sagnac.bench.studies.scores import score
from sagnac.bench.studies.simulation import resized, scenario_of, vary
from sagnac.bench.studies.stages import Findings, Plan, Stage
from sagnac.data.schema import name_of
from sagnac.errors import SagnacError
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.settings import Scenario

DEEPEST_ROUTES = ("robust-net",)
"""It gives the loop a branch of its own and joins the two sensors in time, so alignment can matter to it."""

_INPUTS = {"sagnac": "sagnac", "hybrid": "hybrid", "hybrid-unaligned": "hybrid"}
_NO_BRIDGE = "it needs stored phase, and gauges as long as their spacing"
_LOOP_CASE_ARMS = ("otdr", "sagnac", "hybrid", "bridged")


class Fading(Study):
    settings_model = FadingSettings
    default_routes = ("fusion-psvm",)
    factors = ("sweep", "severity", "depth_db", "loop_case", "train_severity", "route", "arm")

    settings: FadingSettings
    scenario: Scenario

    def __init__(self, settings: FadingSettings, dataset: xr.Dataset | None, routes: RouteChoice | None) -> None:
        self.scenario = _scenario(settings, dataset)
        if dataset is not None and "simulation_seed" not in settings.model_fields_set:
            settings = settings.model_copy(update={"simulation_seed": dataset.attrs.get("seed", 0)})
        super().__init__(settings, None, routes)
        self.arms = [arm for arm in settings.arms if arm != "bridged" or can_bridge(self.scenario)]
        if not self.arms:
            raise SagnacError(f"arms holds only bridged, and {_NO_BRIDGE}; add another arm")
        further = settings.deepest_routes
        further = DEEPEST_ROUTES if further is None and routes is None else further
        self.deepest_routes = choose_routes(further) if further else {}
        self.depths = [at_depth(self.scenario, depth_db) for depth_db in settings.depths_db]
        self.loop_cases = loop_cases(self.scenario, settings)

    @property
    def every_route(self) -> dict[str, Entry]:
        return self.routes | {name: entry for name, entry in self.deepest_routes.items() if name not in self.routes}

    def stages(self) -> dict[str, Plan]:
        plans: dict[str, Plan] = {"SNR of each sensor": self._probe}
        if self.settings.severities:
            plans["severities"] = partial(self._classify, severity_sweep(self.settings), self.routes)
        for depth in self.depths:
            routes = self.every_route if depth is self.depths[-1] else self.routes
            plans[f"a fade of {depth.depth_db:g} dB"] = partial(self._classify, [depth], routes)
        return plans | {case.loop_case: partial(self._classify, [case], self.routes) for case in self.loop_cases}

    def _probe(self, stage: Stage) -> None:
        if "bridged" in set(self.settings.arms) - set(self.arms):
            stage.note(f"The bridged arm is left out: {_NO_BRIDGE}.")
        scenario, tones_hz = probe_scenario(self.scenario, self.settings.probe_segments)
        if not tones_hz:
            stage.note("No SNR is measured: the segments are too short to resolve a probe tone.")
            return
        depths = [at_depth(self.scenario, depth_db) for depth_db in sorted({0.0, *self.settings.depths_db})]
        tables = []
        for condition in (*depths, *self.loop_cases):
            sensors: list[Arm] = ["sagnac"]
            if condition.sweep == "depth":
                sensors = ["otdr", "sagnac", *(arm for arm in self.arms if arm in ("bridged", "diversity"))]
            datasets = self._datasets(stage, f"probe-{condition.name}", scenario, condition, sensors)
            for sensor, dataset in datasets.items():
                table = snr_table(dataset, datasets["sagnac"], sensor == "sagnac", tones_hz)
                tables.append(pd.DataFrame({**condition.factors, "arm": sensor}, table.index).join(table))
        stage.tables["snr"] = pd.concat(tables)

    def _classify(self, conditions: Sequence[Condition], routes: Mapping[str, Entry], stage: Stage) -> None:
        """Train in each condition and test in all, on the recordings that the fold holds out of every one."""
        arms = [arm for arm in self.arms if conditions[0].sweep != "loop" or arm in _LOOP_CASE_ARMS]
        if not arms:
            return
        corpora = [self._corpora(stage, condition, arms) for condition in conditions]
        first, settings = corpora[0][arms[0]], self.settings
        split = make_split(first.table, settings.split, settings.split_seed, settings.folds, first.background_class)
        if conditions[0] is self.depths[0]:
            stage.describe("the split of every condition", first, split)
        draws = [revalidating(first.table["label"], split.group, fold) for fold in split.folds]
        for trained, own in zip(conditions, corpora, strict=True):
            for arm in arms:
                named = {"train_severity": float(trained.severity), "arm": arm}
                for fold, draw in zip(split.folds, draws, strict=True):
                    exams = [
                        Exam(tested.factors | named, other[arm], fold.test, split.group)
                        for tested, other in zip(conditions, corpora, strict=True)
                    ]
                    stage.add(routes, own[arm], draw, exams)

    def _corpora(self, stage: Stage, condition: Condition, arms: Sequence[Arm]) -> dict[Arm, Corpus]:
        corpora = {}
        for arm, dataset in self._datasets(stage, condition.name, self.scenario, condition, arms).items():
            alignment = self.settings.alignment.model_copy(update={"enabled": arm == "hybrid"})
            changes = {"inputs": _INPUTS.get(arm, "otdr"), "alignment": alignment}
            corpora[arm] = open_corpus(dataset, self.settings.model_copy(update=changes))
        return corpora

    def _datasets(
        self, stage: Stage, name: str, scenario: Scenario, condition: Condition, arms: Sequence[Arm]
    ) -> dict[Arm, xr.Dataset]:
        faded = condition.applied_to(scenario, self.settings.fade_length_m)
        datasets: dict[Arm, xr.Dataset] = {}
        for arm in arms:
            if arm == "diversity":
                bought = vary(faded, {"receiver.kind": "diversity", "loop.enabled": False})
                datasets[arm] = stage.simulate(f"{name}-diversity", bought, self.settings.simulation_seed)
                continue
            datasets[arm] = stage.simulate(name, faded, self.settings.simulation_seed)
            if arm == "bridged":
                write = partial(write_bridged, datasets[arm], self.settings.bridge_noise_rad)
                datasets[arm] = stage.dataset(f"{name}-bridged", write)
        return datasets

    def tables(self, findings: Findings, classes: Sequence[str], background: str | None) -> dict[str, pd.DataFrame]:
        tables = super().tables(findings, classes, background)
        if len(self.settings.severities) > 1:
            predictions, cells = (select(findings.tables[name], sweep="severity") for name in ("predictions", "cells"))
            factors = ("severity", "route", "arm", "train_severity")
            tables["severity_differences"] = score(predictions, cells, factors, classes, background).differences
        return tables

    def headlines(self, run: Run) -> list[str]:
        return report.headlines(run)

    def write_report(self, run: Run) -> None:
        report.write_report(run, self.settings)


def _scenario(settings: FadingSettings, dataset: xr.Dataset | None) -> Scenario:
    """A dataset lends only its scenario: each condition has to be simulated again, on the same events."""
    if dataset is None:
        source, segments = settings.scenario or "paper", settings.segments
        scenario = load_scenario(source, settings.simulation)
    else:
        source, segments = name_of(dataset), min(settings.segments, dataset.sizes["segment"])
        if settings.scenario is not None:
            raise SagnacError(f"{source} and --scenario each give the fading study a scenario; leave one out")
        if (stored := scenario_of(dataset)) is None:
            raise SagnacError(
                f"{source}: only a simulation can repeat the same events in another fade; leave the dataset out, "
                "or compare its sensors with `sagnac bench --inputs`"
            )
        scenario = vary(stored, settings.simulation)
    if scenario.receiver.kind != "coherent" or not scenario.loop.enabled:
        raise SagnacError(
            f"{source}: the fading study needs the receiver that fades and a Sagnac loop; "
            "use a scenario with receiver.kind=coherent and loop.enabled=true, such as paper"
        )
    if not settings.alignment.enabled:
        raise SagnacError("alignment.enabled is false, but this study runs both ways; choose with arms instead")
    return resized(scenario, segments, settings.recording_segments)
