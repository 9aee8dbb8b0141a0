"""The settings that all studies share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from sagnac.bench.settings import BenchSettings
from sagnac.scenarios.settings import Scenario
from sagnac.settings import merge

MAX_SEGMENTS = 1_000_000
MAX_LEVELS = 64


def distinct(levels: tuple[Any, ...]) -> tuple[Any, ...]:
    """A factor's levels, each once."""
    return tuple(dict.fromkeys(levels))


def rising(levels: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sorted(set(levels)))


def as_list(levels: Any) -> Any:
    """So that `--set ratios=100` and `--set ratios=1,10` mean what they seem to."""
    if isinstance(levels, str):
        return [level.strip() for level in levels.split(",") if level.strip()]
    return [levels] if isinstance(levels, int | float) else levels


class StudySettings(BenchSettings):
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Where a study's defaults differ from the benchmark's, as dotted keys."""
    quick: ClassVar[Mapping[str, Any]] = {}
    """What `--quick` changes."""
    unused: ClassVar[tuple[str, ...]] = ("test_on",)
    """The benchmark's settings that the study decides for itself."""

    routes: tuple[str, ...] | None = Field(default=None, min_length=1, description="unset: the study's own choice")
    split: Literal["recording", "day"] = Field(default="recording", description="recording or day")
    scenario: str | None = Field(default=None, description="a preset or a TOML file; unset: the study's own choice")
    simulation_seed: int = Field(default=0, ge=0, le=2**31 - 2, description="another gives other fibres and events")
    segments: int = Field(default=600, ge=20, le=MAX_SEGMENTS, description="in a simulated dataset")
    recording_segments: int = Field(default=1, ge=1, le=1000, description="segments in a simulated recording")
    draws: int = Field(
        default=3, ge=1, le=1000, description="of the training rows, for routes without a seed; the others use seeds"
    )
    nar: float = Field(default=0.01, gt=0, lt=1, description="the NAR that sets a threshold on validation data")
    simulation: dict[str, Any] = Field(default={}, description="scenario keys, laid over the scenario")

    @model_validator(mode="before")
    @classmethod
    def _over_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A scenario's key, such as `loop.noise_rad_rthz`, needs no `simulation.` before it."""
        keys = {(f"simulation.{key}" if key in Scenario.model_fields else key): value for key, value in given.items()}
        return merge(merge({}, cls.defaults), keys)

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        for key in self.unused:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} is set, but this study decides that for itself; leave it out")
        return self
