"""A sweep: every route at each level of some settings, alone or in a grid."""

import math
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tomlkit
import xarray as xr
from pydantic import Field

from sagnac.bench.evaluation import groups
from sagnac.bench.evaluation.corpus import Corpus
from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.evaluation.run import Run
from sagnac.bench.evaluation.settings import starting_from
from sagnac.bench.evaluation.splits import Draw, Fold, Split
from sagnac.bench.routes.registry import RouteChoice
from sagnac.bench.studies.bridge import NO_BRIDGE, can_bridge, is_bridgeable
from sagnac.bench.studies.draws import Tail, few_shot, fewest_recordings, thin
from sagnac.bench.studies.levels import Level, add_levels, every_row
from sagnac.bench.studies.simulation import Simulation, class_counts
from sagnac.bench.studies.study import MAX_LEVELS, MAX_SEGMENTS, Study, StudySettings, study
from sagnac.data.schema import DatasetLike, describe, name_of
from sagnac.errors import SagnacError
from sagnac.scenarios.loading import load_scenario, preset_names
from sagnac.scenarios.schedule import scale_counts
from sagnac.scenarios.settings import Scenario
from sagnac.settings import merge, parse_value, resolve

MAX_GRID = 512
DEFAULT_SEGMENTS = 1500
MIN_CLASS_SEGMENTS = 2
_NOT_VARIED = {
    "routes": "give several with --routes",
    "nar": "alarm_curves.csv has every NAR",
    "background_class": "it defines the scores",
    "vary": "repeat --vary instead",
}


class SweepSettings(StudySettings):
    unused: ClassVar = ()

    vary: tuple[str, ...] = Field(default=(), description="each as KEY=V1,V2; several make a grid")
    segments: int | None = Field(  # type: ignore[assignment]
        default=None, ge=2, le=MAX_SEGMENTS, description=f"in a simulated dataset; unset: at most {DEFAULT_SEGMENTS}"
    )
    draws: int | None = Field(  # type: ignore[assignment]
        default=None, ge=1, le=1000, description="as seeds, for the SVMs; unset: seeds, or 3 with shots or ratio"
    )
    bridging: bool = Field(default=False, description="sum adjoining gauges across faded points")
    bridge_noise_rad: float = Field(default=0.2, gt=0, le=0.6, description="a noisier point is bridged, rad rms")
    ratio: float | None = Field(default=None, gt=0, le=1e6, description="background to threats in training")
    shots: int | None = Field(default=None, ge=1, le=MAX_SEGMENTS, description="labelled recordings of each class")

    def repeats(self, seeded: bool) -> int:
        is_drawn = self.shots is not None or self.ratio is not None
        return self.seeds if seeded else self.draws or (3 if is_drawn and self.seeds == 1 else self.seeds)


def sweep(
    source: DatasetLike,
    output: str | Path | None = None,
    *,
    vary: Mapping[str, Iterable[Any]] | Iterable[str] | None = None,
    routes: RouteChoice | None = None,
    segments: int | None = None,
    seeds: int | None = None,
    split: str | None = None,
    folds: int | None = None,
    start_from: str | Path | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Run:
    """Train and score `routes` at every combination of the levels in `vary`, on a scenario or a dataset.

    `vary` maps keys to levels: any key of a scenario or of the benchmark, `inputs`, `bridging`, `ratio` or `shots`.
    `settings` fixes any of the others. Repeating an interrupted call resumes it.
    """
    if isinstance(vary, Mapping):
        vary = [f"{key}={','.join(map(_written, _several(levels)))}" for key, levels in vary.items()]
    given = {
        "vary": _several(vary) if vary else None,
        "segments": segments,
        "seeds": seeds,
        "split": split,
        "folds": folds,
    }
    settings = starting_from(start_from, settings)
    settings = merge(merge({}, settings), {key: value for key, value in given.items() if value is not None})
    options: dict[str, Any] = {"routes": routes, "config": config, "settings": settings, "overwrite": overwrite}
    if isinstance(source, xr.Dataset) or (source not in preset_names() and _is_dataset(Path(source).expanduser())):
        return study(Sweep, source, output, **options)
    return study(Sweep, None, output, scenario=source, **options)


def _is_dataset(path: Path) -> bool:
    return path.is_dir() or path.suffix == ".zarr"


def _several(levels: Any) -> list[Any]:
    return list(levels) if isinstance(levels, Iterable) and not isinstance(levels, str) else [levels]


def _written(level: Any) -> str:
    """As TOML, which `settings.toml` can hold."""
    level = level.tolist() if isinstance(level, np.generic | np.ndarray) else level
    try:
        holder = tomlkit.array()
        holder.append(str(level) if isinstance(level, Path) else "none" if level is None else level)
    except ValueError:
        raise SagnacError(f"vary: {level!r} is not a number, a text or a list of them") from None
    return holder.as_string()[1:-1]


def parse_levels(assignment: str) -> tuple[str, list[Any]]:
    """`KEY=V1,V2` as the key and its distinct levels. `none` unsets the key."""
    key, _, text = (part.strip() for part in assignment.partition("="))
    try:
        given = tomllib.loads(f"levels = [{text}]")["levels"]
    except tomllib.TOMLDecodeError:  # bare words
        given = [parse_value(word.strip()) for word in re.findall(r"(?:\[[^\]]*\]|[^,])+", text) if word.strip()]
    levels: list[Any] = []
    for level in (None if str(level).casefold() == "none" else level for level in given):
        levels += [level] * (level not in levels)
    if not key or not 1 <= len(levels) <= MAX_LEVELS:
        raise SagnacError(f"--vary {assignment}: give a key and 1 to {MAX_LEVELS} levels, such as fading.severity=0,1")
    if key in _NOT_VARIED:
        raise SagnacError(f"--vary {assignment}: {key} cannot be varied; {_NOT_VARIED[key]}")
    return key, levels


class Sweep(Study):
    kind = "sweep"
    settings_model = SweepSettings

    settings: SweepSettings

    def __init__(self, settings: SweepSettings, dataset: xr.Dataset | None, routes: RouteChoice | None) -> None:
        super().__init__(settings, dataset, routes)
        varied = dict(map(parse_levels, settings.vary))
        if not varied or len(varied) < len(settings.vary):
            raise SagnacError("--vary must name each key once, and at least one, such as --vary fading.severity=0,1")
        if (size := math.prod(map(len, varied.values()))) > MAX_GRID:
            raise SagnacError(f"--vary makes a grid of {size:,} levels, and the limit is {MAX_GRID}; give fewer")
        self.factors = self.compared = (*varied, "route")
        self._simulations: dict[str, Simulation] = {}
        grid = [dict(zip(varied, levels, strict=True)) for levels in product(*varied.values())]
        resolved = [self._resolved(changes) for changes in grid]  # all are checked before the first loads JAX
        self.levels = [self._level(changes, *own, varied) for changes, own in zip(grid, resolved, strict=True)]
        if dataset is None:
            self.scenario = next(iter(self._simulations.values())).scenario

    def recipe(self) -> dict[str, Any]:
        return super().recipe() | {
            "simulations": [one.identity for one in self._simulations.values()],
            "start_from": [level.settings.parent and level.settings.parent.digest for level in self.levels],
        }

    def plan(self, run: Experiment) -> None:
        """A stage for each simulation, so that only one is on disk at a time."""
        stages = defaultdict(list)
        for level in self.levels:
            stages[level.data.name if isinstance(level.data, Simulation) else name_of(level.data)].append(level)
        for name, levels in stages.items():
            run.stage(name, partial(add_levels, levels, self.routes, f"the split of {name}"))

    def _resolved(self, changes: Mapping[str, Any]) -> tuple[SweepSettings, Scenario | xr.Dataset]:
        settings = resolve(SweepSettings, self.settings.model_dump(mode="json"), changes, "--vary")
        if self.dataset is not None:
            return settings, self.dataset
        return settings, load_scenario(str(settings.scenario), settings.simulation)

    def _level(
        self,
        changes: Mapping[str, Any],
        settings: SweepSettings,
        given: Scenario | xr.Dataset,
        varied: Mapping[str, list[Any]],
    ) -> Level:
        data: Simulation | xr.Dataset
        if isinstance(given, Scenario):
            data = self._simulation(settings, given)
            source, bridgeable = str(settings.scenario), can_bridge(given)
        else:
            data, source, bridgeable = given, name_of(given), is_bridgeable(describe(given))
            if keys := [key for key in ("scenario", "segments", "simulation_seed") if getattr(settings, key)] + list(
                settings.simulation
            ):
                raise SagnacError(
                    f"{source}: {keys[0]} belongs to a simulation, and a dataset is already made; "
                    "leave it out, or sweep a scenario such as paper"
                )
        if settings.bridging and not bridgeable:
            raise SagnacError(f"{source} cannot be bridged: {NO_BRIDGE}")
        names = {key: _shown(level, varied[key]) for key, level in changes.items()}
        names |= {"bridging": settings.bridging} if "bridging" in names else {}
        noise_rad = settings.bridge_noise_rad if settings.bridging else None
        return Level(names, data, settings, noise_rad, partial(_draws, settings))

    def _simulation(self, settings: SweepSettings, scenario: Scenario) -> Simulation:
        """Levels that differ only after the simulator share one."""
        counts = class_counts(scenario)
        segments = settings.segments or min(sum(counts.values()), DEFAULT_SEGMENTS)
        scale_counts(counts, segments)  # refuses too few
        made = Simulation(f"simulation-{len(self._simulations) + 1}", scenario, settings.simulation_seed, segments)
        return self._simulations.setdefault(made.identity, made)


def _shown(level: Any, levels: list[Any]) -> Any:
    """A column of the tables holds numbers, with NaN for an unset key, or truth values, or else text."""
    if all(isinstance(other, bool) for other in levels):
        return level
    if all(type(other) in (int, float) or other is None for other in levels):
        return np.nan if level is None else level
    return level if isinstance(level, str) else "none" if level is None else _written(level)


def _draws(settings: SweepSettings, run: Experiment, corpus: Corpus, split: Split) -> list[Draw] | None:
    """Each fold's few labelled recordings, and then its ratio."""
    labels, draws = corpus.table["label"], every_row(run, corpus, split)
    if (shots := settings.shots) is not None:
        takes = groups.recordings(corpus.table) if split.unit in ("day", "segment") else split.group
        pools = [fold.seen(len(labels)) for fold in split.folds]
        if shots > (fewest := min(fewest_recordings(labels, takes, pool) for pool in pools)):
            run.note(f"shots={shots} is left out: one class has only {fewest} recordings to train on.")
            return None
        if shots == 1:
            run.note("With one shot, routes make their choices on the recording that they train on.")
        draws = [
            partial(few_shot, labels, takes, pool, fold.test, shots)
            for pool, fold in zip(pools, split.folds, strict=True)
        ]
    if settings.ratio is None:
        return draws
    if corpus.background_class is None:
        raise SagnacError("ratio needs a background class, and the data has none; name it when you import the data")
    threats = labels.iloc[split.folds[0].train].value_counts().drop(corpus.background_class, errors="ignore")
    tail = Tail(corpus.background_class, threats.to_dict(), settings.ratio)
    if shortfall := tail.shortfall(labels, [draw(0) for draw in draws], MIN_CLASS_SEGMENTS):
        run.note(shortfall)
        return None

    def thinned(draw: Draw, seed: int) -> Fold:
        fold = draw(seed)
        return thin(labels, fold, tail.counts(labels.iloc[fold.train]), seed)

    return [partial(thinned, draw) for draw in draws]
