"""The transfer study: how much labelling a simulation saves, and what an unseen day costs."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field

from sagnac.bench.evaluation import statistics
from sagnac.bench.evaluation.corpus import open_corpus
from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.evaluation.run import Run
from sagnac.bench.evaluation.scores import Scores, select
from sagnac.bench.evaluation.splits import check_days
from sagnac.bench.report.names import BOTH, TARGET
from sagnac.bench.routes.registry import RouteChoice
from sagnac.bench.signals.sensors import Inputs
from sagnac.bench.studies.simulation import Simulation, class_counts, resized, vary, with_counts
from sagnac.bench.studies.study import MAX_SEGMENTS, BuiltInStudySettings, Rising, Study
from sagnac.bench.studies.transfer_trials import add_background, add_curve, add_days, has_days
from sagnac.data.schema import Header, describe, is_simulated, name_of, segment_table
from sagnac.errors import SagnacError
from sagnac.physics.fibre import top_pulse_rate_hz
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.settings import Fibre, Scenario
from sagnac.settings import merge

Steps = Rising[Annotated[int, Field(ge=2, le=MAX_SEGMENTS)]]

OTHER_SITE = {
    "site.coupling_db": 4.0,
    "site.soil": {"distance_m": [4.0, 15.0], "speed_m_s": [150.0, 400.0], "quality": [5.0, 15.0]},
    "site.fence": {
        "speed_m_s": [800.0, 2000.0],
        "quality": [10.0, 30.0],
        "decay_m": [8.0, 20.0],
        "mode_hz": [10.0, 25.0],
    },
    "ambient.tones_hz": [17.0, 30.0, 60.0, 180.0, 420.0],
    "ambient.tones_nanostrain": [0.2, 0.15, 0.2, 0.1, 0.1],
    "ambient.day_spread_db": 6.0,
}
"""A cable further from the source in faster, lossier ground; a slacker fence with stiffer panels; other machinery."""


class TransferSettings(BuiltInStudySettings):
    defaults: ClassVar = {"segments": 900, "folds": 3, "other_site": OTHER_SITE}
    quick: ClassVar = {
        "segments": 150,
        "site_segments": 240,
        "steps": (2, 8),
        "folds": 2,
        "seeds": 1,
        "draws": 1,
        "training.epochs": 2,
        "training.min_epoch_segments": 200,
    }

    steps: Steps = Field(default=(2, 4, 8, 16, 32), min_length=1, description="labelled recordings of each class")
    test_share: float = Field(default=0.4, ge=0.05, le=0.9, description="of the target's recordings, kept for testing")
    site_segments: int = Field(default=1200, ge=20, le=MAX_SEGMENTS, description="at the other simulated site")
    site_recording_segments: int = Field(default=2, ge=1, le=1000, description="segments in each of its recordings")
    other_site: dict[str, Any] = Field(default={}, description="the scenario keys in which that site differs")


_QUANTITIES = ("intensity", "phase", "strain", "strain_rate")


class UnmatchedError(Exception):
    """No simulation can stand in for the dataset. The message says why, and what to do."""


def source_scenario(settings: TransferSettings, target: Header | None) -> Scenario:
    """The scenario with the target's rate and segment shape and, if it has events, only the classes it shares."""
    if target is None:
        return load_scenario(settings.scenario or "paper", settings.simulation)
    if target.quantity not in _QUANTITIES or target.sample_rate_hz is None:
        raise UnmatchedError(
            f"a simulation needs its sample rate and its quantity (one of {', '.join(_QUANTITIES)}); "
            "import it again with --sample-rate and --quantity"
        )
    name = settings.scenario or ("bjtu" if target.quantity == "intensity" else "paper")
    scenario = load_scenario(name, merge(_instrument(load_scenario(name).fibre, target), settings.simulation))
    if target.classes == (scenario.background_class,):
        return scenario
    shared = {name: count for name, count in class_counts(scenario).items() if name in target.classes}
    if len(shared) < 2:
        raise UnmatchedError(
            f"it shares fewer than two of the scenario's classes ({', '.join(class_counts(scenario))}); "
            "rename its classes on import, or give a --scenario that has them"
        )
    return with_counts(scenario, shared, settings.recording_segments)


def _instrument(fibre: Fibre, target: Header) -> dict[str, Any]:
    assert target.sample_rate_hz is not None
    stated = {
        "sample_rate_hz": target.sample_rate_hz,
        "samples": target.n_samples,
        "channels": target.n_channels,
        "quantity": target.quantity,
        "channel_spacing_m": target.channel_spacing_m,
        "gauge_length_m": target.gauge_length_m,
    }
    # A faster pulse rate than the scenario's fibre allows must have come from a shorter one.
    room = top_pulse_rate_hz(fibre.length_m, fibre.group_index) / target.sample_rate_hz
    return {
        "instrument": {key: value for key, value in stated.items() if value is not None},
        "fibre": {"length_m": fibre.length_m if room >= 1 else int(fibre.length_m * room)},
        "loop": {"enabled": target.has_sagnac},
    }


METRIC = "macro_f1"
COLUMNS = ["route", "recordings", "saved", "saved_low", "saved_high", "most"]


def recordings_to_reach(score: float, steps: Sequence[float], curve: Sequence[float]) -> float:
    """Where the curve first reaches `score`, between its points; its last step if it never does."""
    reached = np.flatnonzero(np.asarray(curve) >= score)
    if not len(reached) or reached[0] == 0:
        return steps[0] if len(reached) else steps[-1]
    between = slice(reached[0] - 1, reached[0] + 1)
    return float(np.interp(score, curve[between], steps[between]))


def savings(scores: Scores, n_classes: int) -> pd.DataFrame:
    """For each route and step: how many more recordings of each class the target alone needs to score as well.

    With none it scores by chance. The curve ends at the last step, so it cannot show a saving above `most`.
    The interval runs between the points where the two ends of the paired gap to the curve reach zero.
    """
    rows = []
    for route, own in scores.results.query("experiment == 'curve'").groupby("route", sort=False):
        alone = own[own["training"] == TARGET]
        steps = [0.0, *alone["recordings"]]
        curve = [scores.estimates[row] for row in alone.index]
        for row, step in own[(own["training"] == BOTH) & (own["recordings"] < steps[-1])]["recordings"].items():
            both = scores.estimates[row]
            over_chance = np.array([both.value(METRIC), *both.interval(METRIC)]) - 1 / n_classes
            leads = np.array([over_chance, *(statistics.gap(both, point, METRIC)[:3] for point in curve)])
            saved = (recordings_to_reach(0, steps, (-lead).tolist()) - step for lead in leads.T)
            rows.append((route, step, *saved, steps[-1] - step))
    return pd.DataFrame(rows, columns=COLUMNS)


class TransferStudy(Study):
    kind = "study transfer"
    settings_model = TransferSettings
    default_routes = ("fusion-psvm", "auto")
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
            if not (self.has_events and has_days(segment_table(dataset))):
                raise SagnacError(f"{name_of(dataset)}: it has no days of events to leave out, and {reason}") from None
            self.unmatched = f"{name_of(dataset)} has no labelling curve: {reason}."
        if self.scenario is not None and not self.has_events:
            other = vary(self.scenario, settings.other_site, "other_site")
            self.other_site = resized(other, settings.site_segments, settings.site_recording_segments)
        # The seed that made a simulated target would give the routes its very events to train on.
        taken = dataset.attrs.get("seed") if dataset is not None and is_simulated(dataset) else None
        self.seeds = [seed for seed in range(settings.simulation_seed, settings.simulation_seed + 3) if seed != taken]

    def plan(self, run: Experiment) -> None:
        run.stage("days, the labelling curve and background", self._add_trials)
        scores = run.score()
        run.tables["savings"] = savings(
            scores, select(run.tables["predictions"], experiment="curve")["label"].nunique()
        )

    def report(self, run: Run) -> list[str]:
        from sagnac.bench.report.transfer import write_report  # Matplotlib is slow to load

        return write_report(run, self.datasets)

    def _add_trials(self, run: Experiment) -> None:
        settings, routes, target = self.settings, self.routes, self.dataset
        if target is None or not self.has_events:
            target = Simulation(self._own_name("other-site"), self.other_site, self.seeds[1]).dataset(run)
        if self.scenario is None:
            run.note(self.unmatched)
        else:
            source = Simulation(self._own_name("simulation"), self.scenario, self.seeds[0]).dataset(run)
            if missing := [name for name in describe(target).classes if name not in self.scenario.classes]:
                run.note(f"The simulation lacks {', '.join(missing)}, which only the target's recordings can teach.")
            add_curve(run, routes, open_corpus([source, target], settings), settings.steps, settings.test_share)
            if self.dataset is not None and not self.has_events:
                name = self._own_name("threats-over-target")
                overlaid = Simulation(name, self.scenario, self.seeds[0], settings.segments, self.dataset).dataset(run)
                alone = settings.model_copy(update={"inputs": Inputs.OTDR})  # no threat can be laid over a loop
                add_background(run, routes, open_corpus([source, self.dataset, overlaid], alone))
        if has_days(segment_table(target)):
            add_days(run, routes, open_corpus(target, settings))
        else:
            run.note(
                f"No days are left out: {name_of(target)} needs one for every segment, and two that no recording joins."
            )

    def _own_name(self, name: str) -> str:
        """Tables tell datasets apart by name, so a simulation must not take that of the given one."""
        return f"{name}-2" if self.dataset is not None and name_of(self.dataset) == f"{name}.zarr" else name
