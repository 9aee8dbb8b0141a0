"""Where a source is, from moment to moment."""

import math
from dataclasses import dataclass

import numpy as np

from sagnac.scenarios.plan import Plan
from sagnac.scenarios.seeds import generator

TURN_SHARPNESS = 0.97
"""At 1 a source would turn round at full speed, and at 0 swing like a pendulum."""


@dataclass(frozen=True)
class SourcePath:
    """A straight line whose middle lies `distance_m` from the fibre. Times count from the recording's start."""

    distance_m: float
    speed_m_s: float
    """Negative towards the fibre's start."""
    heading_rad: float
    middle_s: float
    """When the source passes the middle."""
    route_m: float | None
    """It goes to and fro over this length, slowing to turn. With None it goes straight on."""

    def at(self, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far along the fibre the source is from the middle, and how far from the fibre."""
        gone_m = self.speed_m_s * (time_s - self.middle_s)
        if self.route_m is not None:
            scale_m = self.route_m / 2 / math.asin(TURN_SHARPNESS)
            gone_m = scale_m * np.arcsin(TURN_SHARPNESS * np.sin(gone_m / (scale_m * TURN_SHARPNESS)))
        return gone_m * math.cos(self.heading_rad), self.distance_m + gone_m * math.sin(self.heading_rad)


def draw_path(plan: Plan, day: str, name: str, source: str, middle_s: float | None = None) -> SourcePath:
    """The path of the event called `name`: through its middle at `middle_s`, or else to and fro from anywhere."""
    spec, habit, rng = plan.scenario.sources[source], plan.habit(day, name, "path", source), generator(name, "route")
    distance_m, speed_m_s = habit.uniform(*plan.scenario.site.soil.distance_m), habit.uniform(*spec.speed_m_s)
    heading_rad = math.radians(habit.uniform(*spec.heading_deg)) if spec.path == "soil" and speed_m_s else 0.0
    # The more it heads across the fibre, the nearer it passes, until it crosses at its middle.
    line = distance_m * math.cos(heading_rad), speed_m_s * rng.choice([-1, 1]), heading_rad
    if middle_s is not None:
        return SourcePath(*line, middle_s, None)
    lap_s = TURN_SHARPNESS * math.pi * spec.route_m / math.asin(TURN_SHARPNESS) / speed_m_s if speed_m_s else 0.0
    return SourcePath(*line, rng.uniform(0, lap_s), spec.route_m)
