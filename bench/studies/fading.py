"""The fading study: a sweep over fades and ways of sensing. All levels have the same events, scatterers and noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, get_args

import pandas as pd
import xarray as xr
from pydantic import Field

from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.evaluation.run import Run
from sagnac.bench.evaluation.scores import score_predictions, select
from sagnac.bench.report.names import FADING_REMEDIES
from sagnac.bench.routes.registry import RouteChoice, RouteSpec
from sagnac.bench.signals.sensors import Inputs
from sagnac.bench.studies.bridge import NO_BRIDGE, can_bridge
from sagnac.bench.studies.levels import Level, add_levels
from sagnac.bench.studies.probe import FLOOR_DB, probe_scenario, snr_table
from sagnac.bench.studies.rarity import fade_rarity
from sagnac.bench.studies.simulation import Simulation, resized, scenario_of, vary
from sagnac.bench.studies.study import MAX_SEGMENTS, BuiltInStudySettings, Distinct, Rising, Study
from sagnac.data.schema import name_of
from sagnac.errors import SagnacError
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.settings import Scenario

Arm = Literal[
    "otdr", "sagnac", "hybrid", "hybrid-unaligned",
    "bridged", "bridged-hybrid", "diversity", "diversity-hybrid", "frequencies", "frequencies-hybrid",
]  # fmt: skip
"""A remedy for fading, alone or with the loop."""
ARMS: tuple[Arm, ...] = tuple(arm for arm in get_args(Arm) if arm != "hybrid-unaligned")

NO_HARD_CASE: dict[str, Any] = dict.fromkeys(
    ("loop_noises_rad_rthz", "loop_couplings_db", "unevenness_db", "midpoint_distances_m", "interferences_db"), ()
)
"""Settings that leave out the loop's hard cases."""

_LOOP_CASE_ARMS = ("otdr", "sagnac", "hybrid")

Severities = Rising[Annotated[float, Field(ge=0, le=1)]]
Depths = Rising[Annotated[float, Field(ge=0, le=80)]]
Noises = Rising[Annotated[float, Field(ge=0, le=1e-2)]]
Couplings = Rising[Annotated[float, Field(ge=-100, le=20)]]
Unevenness = Rising[Annotated[float, Field(ge=0, le=20)]]
Shares = Rising[Annotated[float, Field(ge=-200, le=0)]]
Distances = Rising[Annotated[float, Field(ge=0, le=1e5)]]
Strengths = Rising[Annotated[float, Field(ge=-100, le=80)]]


class FadingSettings(BuiltInStudySettings):
    defaults: ClassVar = {"segments": 1200, "folds": 2, "nar": 0.05}
    quick: ClassVar = {
        "segments": 72,
        "probe_segments": 8,
        "seeds": 1,
        "draws": 1,
        "depths_db": (20,),
        "loop_noises_rad_rthz": (3e-5,),
        "loop_couplings_db": (),
        "midpoint_distances_m": (100,),
    }
    unused = ("test_on", "inputs", "branch_a", "branch_b")

    arms: Distinct[Arm] = Field(default=ARMS, min_length=1, description="the ways of sensing that are compared")
    frequencies: int = Field(default=4, ge=2, le=16, description="in each pulse, for the arms of that name")
    severities: Severities = Field(default=(0.0, 1.0), description="of fading along the whole fibre, 0 to 1")
    depths_db: Depths = Field(default=(10.0, 20.0), description="of a fade held at the event, dB")
    fade_length_m: float = Field(default=30.0, gt=0, description="of that fade, m")
    loop_noises_rad_rthz: Noises = Field(default=(3e-5, 3e-4), description="hard cases: the loop's noise, rad/sqrt(Hz)")
    loop_couplings_db: Couplings = Field(default=(-10.0, -30.0), description="hard cases: the loop's coupling, dB")
    unevenness_db: Unevenness = Field(default=(0.0,), description="hard cases: the cable's site.coupling_db, dB")
    midpoint_distances_m: Distances = Field(
        default=(100.0, 1000.0), description="hard cases: events this near the midpoint, m"
    )
    interferences_db: Strengths = Field(
        default=(30.0,), description="hard cases: far wind, rain and traffic in every recording, dB over a 0 dB event"
    )
    ambients_db: Shares = Field(default=(), description="hard cases: interference.ambient_db, dB")
    deepest_routes: Distinct[str] | None = Field(default=None, description="further routes for the deepest held fade")
    bridge_noise_rad: float = Field(
        default=0.2, gt=0, le=0.6, description="a point of the fibre with more phase noise is bridged, rad rms"
    )
    probe_segments: int = Field(default=42, ge=0, le=MAX_SEGMENTS, description="recordings behind each SNR")


@dataclass(frozen=True)
class Condition:
    name: str
    """Of its dataset."""
    sweep: str
    severity: float
    depth_db: float | None = None
    loop_case: str = ""
    changes: dict[str, Any] = field(default_factory=dict)

    @property
    def factors(self) -> dict[str, Any]:
        depth_db = float("nan") if self.depth_db is None else float(self.depth_db)
        return {
            "sweep": self.sweep,
            "severity": float(self.severity),
            "depth_db": depth_db,
            "loop_case": self.loop_case,
        }

    def applied_to(self, scenario: Scenario, fade_length_m: float) -> Scenario:
        length_m = None if self.depth_db is None else fade_length_m
        fading = {"severity": self.severity, "depth_db": self.depth_db, "length_m": length_m}
        return vary(scenario, {"fading": fading, **self.changes})


def severity_sweep(settings: FadingSettings) -> list[Condition]:
    return [Condition(f"severity-{severity!r}", "severity", severity) for severity in settings.severities]


def at_depth(scenario: Scenario, depth_db: float) -> Condition:
    return Condition(f"depth-{depth_db!r}", "depth", scenario.fading.severity or 0, depth_db)


def loop_cases(scenario: Scenario, settings: FadingSettings) -> list[Condition]:
    """What is hard for the loop, in the strongest natural fading."""
    cases: dict[str, tuple[str, dict[str, Any]]] = {}
    for noise in settings.loop_noises_rad_rthz:
        cases[f"noise-{noise!r}"] = f"noise {1e6 * noise:g} µrad/√Hz", {"loop.noise_rad_rthz": noise}
    for coupling_db in settings.loop_couplings_db:
        cases[f"coupling{coupling_db:+}"] = f"coupling {coupling_db:g} dB", {"loop.coupling_db": coupling_db}
    for spread_db in settings.unevenness_db:
        cases[f"unevenness-{spread_db!r}"] = f"unevenness {spread_db:g} dB", {"site.coupling_db": spread_db}
    for distance_m in settings.midpoint_distances_m:
        changes = {"events.position_m": _around_midpoint(scenario, distance_m)}
        cases[f"midpoint-{distance_m!r}"] = f"midpoint ±{distance_m:g} m", changes
    for level_db in settings.interferences_db:
        interference = {"probability": 1, "strength_db": level_db}
        cases[f"interference{level_db:+}"] = f"far sources {level_db:+g} dB", {"interference": interference}
    for level_db in settings.ambients_db:
        cases[f"ambient{level_db:+}"] = f"ambient {level_db:g} dB", {"interference.ambient_db": level_db}
    severity = max(settings.severities, default=1.0)
    return [Condition(name, "loop", severity, None, *case) for name, case in cases.items()]


def _around_midpoint(scenario: Scenario, distance_m: float) -> list[float]:
    """A delay coil moves the midpoint, perhaps off the fibre; the fibre's end is then nearest to it."""
    length_m = scenario.fibre.length_m
    middle_m = min((length_m + scenario.loop.delay_coil_m) / 2, length_m)
    return [max(middle_m - distance_m, 0), min(middle_m + distance_m, length_m)]


class FadingStudy(Study):
    kind = "study fading"
    settings_model = FadingSettings
    default_routes = ("auto",)
    factors = ("sweep", "severity", "depth_db", "loop_case", "train_severity", "route", "arm")

    settings: FadingSettings
    scenario: Scenario

    def __init__(self, settings: FadingSettings, dataset: xr.Dataset | None, routes: RouteChoice | None) -> None:
        self.scenario = _scenario(settings, dataset)
        if dataset is not None and "simulation_seed" not in settings.model_fields_set:
            settings = settings.model_copy(update={"simulation_seed": dataset.attrs.get("seed", 0)})
        super().__init__(settings, None, routes)
        self.arms = [arm for arm in settings.arms if not arm.startswith("bridged") or can_bridge(self.scenario)]
        if not self.arms:
            raise SagnacError(f"arms holds only bridged ones, and {NO_BRIDGE}; add another arm")
        self.choose_further_routes(settings.deepest_routes)
        self.depths = [at_depth(self.scenario, depth_db) for depth_db in settings.depths_db]
        self.loop_cases = loop_cases(self.scenario, settings)

    def plan(self, run: Experiment) -> None:
        if len(self.arms) < len(self.settings.arms):
            run.note(f"Bridging is left out: {NO_BRIDGE}.")
        if self.settings.probe_segments:
            run.stage("SNR of each sensor", self._probe)
        self._stage(run, "natural fading", severity_sweep(self.settings), self.routes)
        for depth in self.depths:
            routes = self.routes + self.further_routes * (depth is self.depths[-1])
            self._stage(run, f"a fade of {depth.depth_db:g} dB", [depth], routes)
        for case in self.loop_cases:
            self._stage(run, case.loop_case, [case], self.routes)
        run.score()
        if self.depths:
            lengths_m = self.scenario.fibre.polarization_length_m, self.settings.fade_length_m
            run.tables["rarity"] = fade_rarity(*lengths_m, self.settings.depths_db)
        if len(self.settings.severities) > 1:
            crossed, record = select(run.tables["predictions"], sweep="severity"), run.record
            factors = ("severity", "route", "arm", "train_severity")
            scores = score_predictions(crossed, record.classes, record.background_class, factors)
            run.tables["severity_differences"] = scores.differences

    def report(self, run: Run) -> list[str]:
        from sagnac.bench.report.fading import write_report  # Matplotlib is slow to load

        return write_report(run, FLOOR_DB)

    def _stage(self, run: Experiment, name: str, conditions: Sequence[Condition], routes: Sequence[RouteSpec]) -> None:
        """Train in each condition and test in all, on the recordings that the fold holds out of every one."""
        levels = [
            replace(
                self._level(trained, arm, self.scenario),
                names=tested.factors | {"train_severity": float(trained.severity), "arm": arm},
                tested_on=self._level(tested, arm, self.scenario),
            )
            for trained in conditions
            for arm in self.arms
            if trained.sweep != "loop" or arm in _LOOP_CASE_ARMS
            for tested in conditions
        ]
        if levels:
            audit = None if run.record.audits else "the split of every condition"
            run.stage(name, partial(add_levels, levels, routes, audit))

    def _level(self, condition: Condition, arm: Arm, scenario: Scenario, prefix: str = "") -> Level:
        settings, name = self.settings, prefix + condition.name
        faded = condition.applied_to(scenario, settings.fade_length_m)
        remedy, has_both = arm.partition("-")[0], "hybrid" in arm
        receivers = {"diversity": {"kind": "diversity"}, "frequencies": {"frequencies": settings.frequencies}}
        if remedy in receivers:
            name, faded = f"{name}-{remedy}", vary(faded, {"receiver": receivers[remedy]})
        inputs = Inputs.HYBRID if has_both else Inputs.SAGNAC if arm == "sagnac" else Inputs.OTDR
        alignment = settings.alignment.model_copy(update={"enabled": has_both and arm != "hybrid-unaligned"})
        return Level(
            condition.factors | {"arm": arm},
            Simulation(name, faded, settings.simulation_seed),
            settings.model_copy(update={"inputs": inputs, "alignment": alignment}),
            settings.bridge_noise_rad if remedy == "bridged" else None,
        )

    def _probe(self, run: Experiment) -> None:
        scenario, tones_hz = probe_scenario(self.scenario, self.settings.probe_segments)
        if not tones_hz:
            run.note("No SNR is measured: the segments are too short to resolve a probe tone.")
            return
        depths = [at_depth(self.scenario, depth_db) for depth_db in sorted({0.0, *self.settings.depths_db})]
        for condition in (*depths, *self.loop_cases):
            sensors: list[Arm] = ["sagnac"]
            if condition.sweep == "depth":
                sensors = ["otdr", "sagnac", *(arm for arm in self.arms if arm in FADING_REMEDIES)]
            located = self._level(condition, "sagnac", scenario, "probe-").dataset(run)
            for level in (self._level(condition, sensor, scenario, "probe-") for sensor in sensors):
                table = snr_table(level.dataset(run), located, level.names["arm"] == "sagnac", tones_hz)
                run.append({"snr": pd.DataFrame(level.names, table.index).join(table)})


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
        raise SagnacError("alignment.enabled is false, but this study decides that; use the arm hybrid-unaligned")
    return resized(scenario, segments, settings.recording_segments)
