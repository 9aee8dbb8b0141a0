"""The long-tail study: a sweep over ratios and remedies, scored as if the test data had each ratio too."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar, get_args

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field

from sagnac.bench.evaluation import metrics
from sagnac.bench.evaluation.corpus import Corpus
from sagnac.bench.evaluation.experiment import Experiment
from sagnac.bench.evaluation.run import DatasetRecord, Run
from sagnac.bench.evaluation.scores import Scores, row_numbers, summary
from sagnac.bench.evaluation.splits import Draw, Split
from sagnac.bench.evaluation.statistics import ENDS
from sagnac.bench.report.names import CONTROL
from sagnac.bench.routes.interface import Imbalance
from sagnac.bench.routes.registry import RouteChoice
from sagnac.bench.studies.draws import Tail, thin
from sagnac.bench.studies.levels import Level, add_levels
from sagnac.bench.studies.simulation import Simulation, class_counts, with_counts
from sagnac.bench.studies.study import MAX_SEGMENTS, BuiltInStudySettings, Distinct, Rising, Study
from sagnac.data.schema import describe, name_of, segment_table
from sagnac.errors import SagnacError
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.schedule import scale_counts

HIGHEST_ROUTES = ("fusion-cnn",)
_SPARE = 1.03
"""Simulated threats beyond what is needed, since a split is not exact."""

Ratios = Rising[Annotated[float, Field(ge=1, le=1e6)]]


class LongTailSettings(BuiltInStudySettings):
    defaults: ClassVar = {"segments": 5600}
    quick: ClassVar = {
        "segments": 700,
        "ratios": (1, 10),
        "seeds": 1,
        "draws": 1,
        "max_train_segments": 400,
        "training.epochs": 3,
        "training.min_epoch_segments": 400,
    }
    unused = ("test_on", "imbalance")

    ratios: Ratios = Field(
        default=(1.0, 10.0, 100.0),
        min_length=1,
        description="background segments to each threat",
    )
    remedies: Distinct[Imbalance] = Field(default=get_args(Imbalance), min_length=1, description="the ways to train")
    control: bool = Field(default=True, description="also train on balanced classes, with as many segments")
    highest_routes: Distinct[str] | None = Field(
        default=None, description="further routes for the highest ratio; unset: fusion-cnn, unless routes are chosen"
    )
    threat_spread: float = Field(default=4.0, ge=1, le=1e4, description="the commonest threat class over the rarest")
    min_class_segments: int = Field(
        default=2, ge=1, le=MAX_SEGMENTS, description="a ratio that leaves a class fewer to train on is left out"
    )
    max_train_segments: int | None = Field(
        default=None, ge=10, description="most segments to train on; unset: as many as there is background"
    )
    channel_spacing_m: float | None = Field(
        default=None, gt=0, description="for false alarms a kilometre, m; unset: what the dataset states"
    )


class LongTailStudy(Study):
    kind = "study long-tail"
    settings_model = LongTailSettings
    default_routes = ("fusion-psvm", "auto")
    factors = ("ratio", "route", "remedy")

    settings: LongTailSettings

    def __init__(self, settings: LongTailSettings, dataset: xr.Dataset | None, routes: RouteChoice | None) -> None:
        super().__init__(settings, dataset, routes)
        further = HIGHEST_ROUTES if settings.highest_routes is None and routes is None else settings.highest_routes
        self.choose_further_routes(further)
        background: str | None
        if dataset is None:
            source = settings.scenario or "long-tail"
            self.scenario = load_scenario(source, settings.simulation)
            counts, background = class_counts(self.scenario), self.scenario.background_class
        elif settings.scenario is not None or settings.simulation:
            raise SagnacError(f"{name_of(dataset)}: with a dataset nothing is simulated; leave out it or the scenario")
        else:
            source, header, labels = name_of(dataset), describe(dataset), segment_table(dataset)["label"]
            self.scenario, background = None, header.background_class
            counts = {name: int((labels == name).sum()) for name in header.classes}
        if background is None or background not in counts or len(counts) < 2:
            raise SagnacError(
                f"{source}: the long-tail study needs a background class and a threat class, and its classes "
                f"are {', '.join(counts) or 'none'}; name the background when you import it, or use other data"
            )
        threats = sorted((name for name in counts if name != background), key=lambda name: -counts[name])
        falling = dict(zip(threats, np.geomspace(settings.threat_spread, 1, len(threats)), strict=True))
        self.tails = {ratio: Tail(background, falling, ratio, settings.max_train_segments) for ratio in settings.ratios}

    def plan(self, run: Experiment) -> None:
        settings, data = self.settings, self._simulation() if self.dataset is None else self.dataset
        levels = [
            Level(
                {"ratio": float(ratio), "remedy": remedy},
                data,
                settings.model_copy(update={"imbalance": "plain" if remedy == CONTROL else remedy}),
                draws=partial(self._draws, tail, remedy),
                further_routes=self.further_routes * (ratio == max(self.tails)),
            )
            for ratio, tail in self.tails.items()
            for remedy in (*settings.remedies, *[CONTROL] * settings.control)
        ]
        run.stage("every ratio and remedy", partial(add_levels, levels, self.routes, "the split, before thinning"))
        if (predictions := run.tables.get("predictions")) is not None:
            rows = predictions.groupby([*self.factors, "seed"])["label"]
            predictions["weight"] = pd.concat(self.tails[ratio].weights(labels) for (ratio, *_), labels in rows)
        scores, record = run.score(), run.record
        predictions, background = run.tables["predictions"], str(record.background_class)
        results = with_precision(
            scores, predictions, row_numbers(predictions, self.factors), record.classes, background
        )
        if np.isnan(decisions := decisions_h_km(record.datasets[0], settings.channel_spacing_m)):
            run.note(
                "False alarms an hour on a kilometre are left out: they need the sample rate and the channel spacing. "
                "Give the spacing with --set channel_spacing_m=METRES."
            )
        run.tables["results"] = with_false_alarms(results, decisions)

    def report(self, run: Run) -> list[str]:
        from sagnac.bench.report.long_tail import write_report  # Matplotlib is slow to load

        return write_report(run, self.datasets)

    def _simulation(self) -> Simulation:
        """Mostly background, with just enough of each threat for the mildest ratio and for the balanced control."""
        assert self.scenario is not None
        mildest = self.tails[min(self.tails)]
        even = 1 / len(mildest.shares)
        needed = {
            name: 10_000 if name == mildest.background else round(10_000 * _SPARE * max(mildest.shares[name], even))
            for name in class_counts(self.scenario)
        }
        scenario = with_counts(
            self.scenario, scale_counts(needed, self.settings.segments), self.settings.recording_segments
        )
        return Simulation("long-tail", scenario, self.settings.simulation_seed)

    def _draws(self, tail: Tail, remedy: str, run: Experiment, corpus: Corpus, split: Split) -> list[Draw] | None:
        """Each fold thinned to the tail or, for the control, to balanced classes of the same size."""
        labels = corpus.table["label"]
        if shortfall := tail.shortfall(labels, split.folds, self.settings.min_class_segments):
            run.note(shortfall)
            return None
        draws: list[Draw] = []
        for fold in split.folds:
            counts = tail.counts(labels.iloc[fold.train])
            if remedy == self.settings.remedies[0] and not draws:
                kept = {"share": tail.shares.values(), "train_segments": counts.values()}
                run.append({"tails": pd.DataFrame({"ratio": float(tail.ratio), "class": list(counts), **kept})})
            if remedy == CONTROL:
                size, rarest = sum(counts.values()), labels.iloc[fold.train].value_counts().reindex(list(counts)).min()
                if size > (largest := len(counts) * int(rarest)):
                    run.note(
                        f"The data is too small for a balanced control of the size of {tail.ratio:g}:1: "
                        f"it has {largest:,} training segments against {size:,}."
                    )
                counts = scale_counts(dict.fromkeys(counts, 1), min(size, largest))
            draws.append(partial(thin, labels, fold, counts))
        return draws


def decisions_h_km(dataset: DatasetRecord, channel_spacing_m: float | None) -> float:
    """How many segments tile a kilometre of fibre for an hour; NaN if their length or duration is unknown."""
    spacing_m = channel_spacing_m or dataset.channel_spacing_m
    if not spacing_m or not dataset.sample_rate_hz:
        return np.nan
    return 3600 * dataset.sample_rate_hz / dataset.n_samples * 1000 / (dataset.n_channels * spacing_m)


def with_false_alarms(results: pd.DataFrame, decisions: float) -> pd.DataFrame:
    """False alarms an hour on a kilometre, if every decision on background errs at the NAR."""
    names = {"nar": "false_alarms_h_km", "realised_nar": "false_alarms_at_nar_h_km"}
    return results.assign(**{new + end: decisions * results[old + end] for old, new in names.items() for end in ENDS})


def with_precision(
    scores: Scores, predictions: pd.DataFrame, rows: pd.Series, classes: Sequence[str], background: str
) -> pd.DataFrame:
    """The results with `precision` (the share of alarms that are threats) and `precision_CLASS`.

    A test set with no false alarm shows no spread in them, though at 100:1 a NAR too low for it to show
    would halve the precision. So the lower ends of precision and macro-F1 also cover the upper end of the NAR.
    """
    false = summary(scores.estimates, {"false_alarm_share": "share"})
    results = scores.results.assign(
        precision=1 - false["share"], precision_low=1 - false["share_high"], precision_high=1 - false["share_low"]
    ).join(summary(scores.estimates, {f"precision_{name}": f"precision_{name}" for name in classes}))
    for row, own in predictions.groupby(rows):
        counts = metrics.tally_table(own, classes)
        nar_rise = np.nan_to_num(results.at[row, "nar_high"] - results.at[row, "nar"])
        for name, fall in _falls(counts, classes, classes.index(background), nar_rise).items():
            low = np.clip(results.at[row, name] - fall, 0, None)
            results.at[row, f"{name}_low"] = np.minimum(results.at[row, f"{name}_low"], low)
    return results


def _falls(counts: metrics.Tally, classes: Sequence[str], background: int, nar_rise: float) -> dict[str, np.ndarray]:
    """What each score loses to more false alarms: spread evenly over the threats or, for one class, all its own."""
    right, true, given = counts
    quiet, moved = np.arange(len(true)) == background, nar_rise * true[background]
    spread = np.stack([right - moved * quiet, true, given + moved * np.where(quiet, -1, 1 / (len(true) - 1))])
    now, worse = metrics.scores(counts, background), metrics.scores(spread, background)
    own = np.stack([right, true, given + moved * ~quiet])
    by_class = metrics.class_scores(counts)["precision"] - metrics.class_scores(own)["precision"]
    return {f"precision_{name}": fall for name, fall in zip(classes, by_class, strict=True)} | {
        "macro_f1": now["macro_f1"] - worse["macro_f1"],
        "precision": worse["false_alarm_share"] - now["false_alarm_share"],
    }
