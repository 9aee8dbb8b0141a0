"""What a study is: settings, a plan of trials and a report."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import xarray as xr
import xxhash
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sagnac.bench.evaluation.experiment import Experiment, run_experiment
from sagnac.bench.evaluation.run import Run, RunRecord
from sagnac.bench.evaluation.settings import BenchSettings, load_settings
from sagnac.bench.routes.registry import RouteChoice, RouteSpec, choose_routes
from sagnac.data.batches import fingerprint
from sagnac.data.schema import DatasetLike, describe, name_of, open_dataset, segment_table
from sagnac.errors import SagnacError, suggest
from sagnac.jobs import output_path, refuse_existing
from sagnac.scenarios.loading import preset_names
from sagnac.scenarios.plan import make_plan
from sagnac.scenarios.settings import Scenario
from sagnac.settings import merge

STUDIES = {"fading": "fading.FadingStudy", "long-tail": "long_tail.LongTailStudy", "transfer": "transfer.TransferStudy"}
MAX_SEGMENTS = 1_000_000
MAX_LEVELS = 64


def _as_list(levels: Any) -> Any:
    """So that `--set ratios=100` and `--set ratios=1,10` mean what they seem to."""
    if isinstance(levels, str):
        return [level.strip() for level in levels.split(",") if level.strip()]
    return [levels] if isinstance(levels, int | float) else levels


L = TypeVar("L")
_LEVELS = BeforeValidator(_as_list), Field(max_length=MAX_LEVELS)
Distinct = Annotated[tuple[L, ...], *_LEVELS, AfterValidator(lambda levels: tuple(dict.fromkeys(levels)))]
"""A factor's levels, each once."""
Rising = Annotated[tuple[L, ...], *_LEVELS, AfterValidator(lambda levels: tuple(sorted(set(levels))))]


class StudySettings(BenchSettings):
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Where a study's defaults differ from the benchmark's, as dotted keys."""
    quick: ClassVar[Mapping[str, Any]] = {}
    """What `--quick` changes."""
    unused: ClassVar[tuple[str, ...]] = ("test_on",)
    """The benchmark's settings that the study decides for itself."""

    routes: tuple[str, ...] | None = Field(default=None, min_length=1, description="unset: the study's own choice")
    scenario: str | None = Field(default=None, description="a preset or a TOML file; unset: the study's own choice")
    simulation_seed: int = Field(default=0, ge=0, le=2**31 - 2, description="another gives other fibres and events")
    segments: int = Field(default=600, ge=20, le=MAX_SEGMENTS, description="in a simulated dataset")
    draws: int = Field(
        default=3, ge=1, le=1000, description="of the training rows, for routes without a seed; the others use seeds"
    )
    simulation: dict[str, Any] = Field(default={}, description="scenario keys, laid over the scenario")

    def repeats(self, seeded: bool) -> int:
        return self.seeds if seeded else self.draws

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


class BuiltInStudySettings(StudySettings):
    seeds: int = Field(default=3, ge=1, le=1000, description="trainings of each route that has a seed")
    split: Literal["recording", "day"] = Field(default="recording", description="recording or day")
    recording_segments: int = Field(default=1, ge=1, le=1000, description="segments in a simulated recording")


class Study(ABC):
    """Building one refuses what it cannot do, before anything is written."""

    kind: ClassVar[str] = "study"
    settings_model: ClassVar[type[StudySettings]] = StudySettings
    default_routes: ClassVar[tuple[str, ...]] = ("stft-svm", "fusion-psvm")
    factors: tuple[str, ...]
    """The columns that name a row of `results.csv`. They include `route`."""
    compared: tuple[str, ...] = ()
    """The factors whose levels are compared; the last if empty."""
    scenario: Scenario | None = None
    """What its simulations vary; None if it has none."""

    def __init__(self, settings: Any, dataset: xr.Dataset | None, routes: RouteChoice | None) -> None:
        self.settings, self.dataset = settings, dataset
        self.datasets = {} if dataset is None else {name_of(dataset): dataset}
        """What the report can draw, beside the last stage's simulations."""
        self.routes: list[RouteSpec] = choose_routes(self.default_routes if routes is None else routes)
        self.further_routes: list[RouteSpec] = []
        """Slow ones beside those, kept for its hardest level."""

    def choose_further_routes(self, names: Sequence[str] | None) -> None:
        own = [route.name for route in self.routes]
        self.further_routes = [route for route in choose_routes(names) if route.name not in own] if names else []

    @abstractmethod
    def plan(self, run: Experiment) -> None:
        """Add the trials. What is not scored here is scored afterwards."""

    def report(self, run: Run) -> list[str]:
        """Write the report, and give the main results in a few sentences."""
        from sagnac.bench.report.sweep import write_report  # Matplotlib is slow to load

        return write_report(run, self.datasets)

    def recipe(self) -> dict[str, Any]:
        """What must stay the same for finished stages to be kept."""
        scenario, dataset, data = self.scenario, self.dataset, None
        if dataset is not None:
            header = describe(dataset)
            text = f"{fingerprint(dataset)}{header.background_class}{header.classes}{segment_table(dataset).to_csv()}"
            data = xxhash.xxh3_128_hexdigest(text.encode())
        return {
            "study": self.kind,
            "routes": {route.name: route.revision for route in self.routes},
            "further_routes": {route.name: route.revision for route in self.further_routes},
            "settings": self.settings.model_dump(mode="json"),
            "start_from": self.settings.parent and self.settings.parent.digest,
            "data": data,
            "scenario": None if scenario is None else scenario.model_dump(mode="json"),
            "sources": None if scenario is None else make_plan(scenario, 0, 1).source_identities,
        }


def study(
    kind: str | type[Study],
    data: DatasetLike | None = None,
    output: str | Path | None = None,
    *,
    scenario: str | Path | None = None,
    routes: RouteChoice | None = None,
    quick: bool = False,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Run:
    """Run the study `fading`, `long-tail` or `transfer`, or a `Study` of your own, on `data` or on a simulation.

    Its factors and sizes are `settings` (dotted keys), as are the keys of the scenario. They override what `quick`
    sets, which overrides the TOML file `config`. Repeating an interrupted call resumes it.
    """
    design = _built_in(kind) if isinstance(kind, str) else kind
    overrides = merge(merge({}, design.settings_model.quick if quick else {}), settings)
    chosen = load_settings(design.settings_model, config, overrides, scenario=_anchored(scenario))
    routes = chosen.routes_or(routes)
    planned, path = design(chosen, None if data is None else open_dataset(data), routes), output_path(output, "run")
    refuse_existing(path, overwrite)
    chosen = planned.settings.with_routes(() if routes is None else (route.name for route in planned.routes))
    record = RunRecord.begin(design.kind, chosen, planned.recipe(), factors=planned.factors, compared=planned.compared)
    return run_experiment(planned.plan, record, chosen, path, planned.report, overwrite)


def _built_in(kind: str) -> type[Study]:
    if kind not in STUDIES:
        raise SagnacError(f"{kind} is not a study; {suggest(kind, STUDIES)}")
    module, name = STUDIES[kind].split(".")
    return getattr(import_module(f"sagnac.bench.studies.{module}"), name)


def _anchored(scenario: str | Path | None) -> str | None:
    """A file's full path, so that `settings.toml` finds it from any folder."""
    if scenario is None or (isinstance(scenario, str) and scenario in preset_names()):
        return scenario
    file = Path(scenario).expanduser()
    return str(file.resolve() if file.is_file() else scenario)
