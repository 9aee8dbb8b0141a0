"""The conditions of the sweeps. All have the same events, scatterers and noise draws."""

from dataclasses import dataclass, field
from typing import Any

from sagnac.bench.studies.fading.settings import FadingSettings
from sagnac.bench.studies.simulation import vary
from sagnac.scenarios.settings import Scenario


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
    """What is hard for the loop, in the deepest fade, where it has the most to offer."""
    cases: dict[str, tuple[str, dict[str, Any]]] = {}
    for noise in settings.loop_noises_rad_rthz:
        cases[f"noise-{noise!r}"] = f"noise {1e6 * noise:g} µrad/√Hz", {"loop.noise_rad_rthz": noise}
    for coupling_db in settings.loop_couplings_db:
        cases[f"coupling{coupling_db:+}"] = f"coupling {coupling_db:g} dB", {"loop.coupling_db": coupling_db}
    for distance_m in settings.midpoint_distances_m:
        changes = {"events.position_m": _around_midpoint(scenario, distance_m)}
        cases[f"midpoint-{distance_m!r}"] = f"midpoint ±{distance_m:g} m", changes
    for level_db in settings.interferences_db:
        interference = {"probability": 1, "strength_db": level_db}
        cases[f"interference{level_db:+}"] = f"far sources {level_db:+g} dB", {"interference": interference}
    for level_db in settings.ambients_db:
        cases[f"ambient{level_db:+}"] = f"ambient {level_db:g} dB", {"interference.ambient_db": level_db}
    deepest = at_depth(scenario, max(settings.depths_db))
    return [Condition(name, "loop", deepest.severity, deepest.depth_db, *case) for name, case in cases.items()]


def _around_midpoint(scenario: Scenario, distance_m: float) -> list[float]:
    """A delay coil moves the midpoint, perhaps off the fibre; the fibre's end is then nearest to it."""
    length_m = scenario.fibre.length_m
    middle_m = min((length_m + scenario.loop.delay_coil_m) / 2, length_m)
    return [max(middle_m - distance_m, 0), min(middle_m + distance_m, length_m)]
