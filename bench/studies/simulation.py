"""The scenarios that studies simulate, as variations on one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import xarray as xr

from sagnac.bench.evaluation.experiment import Experiment
from sagnac.data.schema import is_simulated, name_of
from sagnac.errors import SagnacError
from sagnac.scenarios.plan import make_plan
from sagnac.scenarios.schedule import scale_counts
from sagnac.scenarios.settings import Scenario
from sagnac.scenarios.simulate import simulate
from sagnac.scenarios.sources import BUILT_IN
from sagnac.settings import resolve, to_toml


@dataclass(frozen=True)
class Simulation:
    """A dataset that a run makes when it needs it."""

    name: str
    scenario: Scenario
    seed: int
    segments: int | None = None
    background: xr.Dataset | None = field(default=None, compare=False)
    """A site's, to lay the threats over."""

    @cached_property
    def identity(self) -> str:
        """Equal for simulations that give the same samples."""
        return f"{make_plan(self.scenario, self.seed, 1).identity} {self.segments}"

    def dataset(self, run: Experiment) -> xr.Dataset:
        """The scenario stays in the run folder, so that the dataset can be made again."""
        file = run.folder / "scenarios" / f"{self.name}.toml"
        file.parent.mkdir(exist_ok=True)
        size = "" if self.segments is None else f" --segments {self.segments}"
        site = "" if self.background is None else " and the site as --background"
        file.write_text(f"# Simulate with --seed {self.seed}{size}{site}.\n{to_toml(self.scenario)}", encoding="utf-8")
        options: dict[str, Any] = {"seed": self.seed, "segments": self.segments, "background": self.background}
        return run.dataset(self.name, partial(simulate, file, **options))


def vary(scenario: Scenario, changes: Mapping[str, Any], source: str = "settings") -> Scenario:
    """`scenario` with these dotted keys changed."""
    return resolve(Scenario, scenario.model_dump(mode="json"), changes, source)


def class_counts(scenario: Scenario) -> dict[str, int]:
    return {name: members.count for name, members in scenario.classes.items() if members.count}


def with_counts(scenario: Scenario, counts: Mapping[str, int], recording_segments: int) -> Scenario:
    """Only these classes, with so many segments each, in recordings of `recording_segments`."""
    classes = {name: scenario.classes[name].model_copy(update={"count": count}) for name, count in counts.items()}
    return vary(scenario.model_copy(update={"classes": classes}), {"recordings.max_segments": recording_segments})


def resized(scenario: Scenario, segments: int, recording_segments: int) -> Scenario:
    return with_counts(scenario, scale_counts(class_counts(scenario), segments), recording_segments)


def scenario_of(dataset: xr.Dataset) -> Scenario | None:
    """The scenario that made a dataset; None if it is real, has real background or does not say."""
    stored = None if "background" in dataset.attrs else dataset.attrs.get("settings")
    if not is_simulated(dataset) or not isinstance(stored, Mapping) or "classes" not in stored:
        return None
    scenario = resolve(Scenario, stored, None, name_of(dataset))
    # A dataset may come from anyone, so it must not choose code to run.
    if own := sorted({source.function for source in scenario.sources.values()} - BUILT_IN.keys()):
        raise SagnacError(
            f"{name_of(dataset)}: its scenario runs code of its own ({own[0]}); "
            "leave the dataset out and give the scenario's file with --scenario"
        )
    return scenario
