"""The plan of the long-tail study."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.bench.corpus import Corpus, open_corpus
from sagnac.bench.routes.interface import Imbalance
from sagnac.bench.routes.registry import RouteChoice
from sagnac.bench.run import Run
from sagnac.bench.splits import Fold, Split, make_split
from sagnac.bench.studies.cells import Exam
from sagnac.bench.studies.interface import Study
from sagnac.bench.studies.long_tail import alarms, report, thinning
from sagnac.bench.studies.long_tail.settings import LongTailSettings
from sagnac.bench.studies.scores import row_numbers, score
from sagnac.bench.studies.simulation import class_counts, with_counts
from sagnac.bench.studies.stages import Findings, Plan, Stage
from sagnac.data.schema import Header, describe, name_of, segment_table
from sagnac.errors import SagnacError
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.schedule import scale_counts

_SPARE = 1.03
"""Simulated threats beyond what is needed, since a split is not exact."""


class LongTail(Study):
    settings_model = LongTailSettings
    default_routes = ("stft-svm", "fusion-psvm", "cnn", "fusion-cnn")
    factors = ("ratio", "route", "remedy")

    settings: LongTailSettings

    def __init__(self, settings: LongTailSettings, dataset: xr.Dataset | None, routes: RouteChoice | None) -> None:
        super().__init__(settings, dataset, routes)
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
        self.background = background
        self.threats = sorted((name for name in counts if name != background), key=lambda name: -counts[name])

    def shares(self, ratio: float) -> dict[str, float]:
        return thinning.tail_shares(self.background, self.threats, ratio, self.settings.threat_spread)

    def stages(self) -> dict[str, Plan]:
        return {"every ratio and remedy": self._plan}

    def _plan(self, stage: Stage) -> None:
        settings = self.settings
        corpus = open_corpus(self._simulate(stage) if self.dataset is None else self.dataset, settings)
        split = make_split(corpus.table, settings.split, settings.split_seed, settings.folds, self.background)
        stage.describe("the split, before thinning", corpus, split)
        ratios = [ratio for ratio in settings.ratios if self._allows(stage, corpus, split, ratio)]
        for fold in split.folds:
            self._add_fold(stage, corpus, fold, split.group, ratios)
        if stage.cells:
            stage.tables["tails"] = pd.DataFrame(
                {"ratio": float(ratio), "class": name, "share": self.shares(ratio)[name], "train_segments": count}
                for ratio in ratios
                for name, count in self._counts(corpus, split.folds[0], ratio).items()
            )
        if math.isnan(self._decisions_h_km(describe(next(iter(corpus.datasets.values()))))):
            stage.note(
                "False alarms an hour on a kilometre are left out: they need the sample rate and the channel spacing. "
                "Give the spacing with --set channel_spacing_m=METRES."
            )

    def _simulate(self, stage: Stage) -> xr.Dataset:
        """Mostly background, with just enough of each threat for the mildest ratio and for the balanced control."""
        assert self.scenario is not None
        mildest, even = self.shares(min(self.settings.ratios)), 1 / (len(self.threats) + 1)
        needed = {
            name: 10_000 if name == self.background else round(10_000 * _SPARE * max(mildest[name], even))
            for name in class_counts(self.scenario)
        }
        counts = scale_counts(needed, self.settings.segments)
        scenario = with_counts(self.scenario, counts, self.settings.recording_segments)
        return stage.simulate("long-tail", scenario, self.settings.simulation_seed)

    def _counts(self, corpus: Corpus, fold: Fold, ratio: float) -> dict[str, int]:
        """No larger than the background, which a high ratio can hardly exceed, so that the ratios share a size."""
        available, shares = _available(corpus, fold), self.shares(ratio)
        most = min(available.get(self.background, 0), self.settings.max_train_segments or len(fold.train))
        counts = thinning.tail_counts(shares, self.background, min(most, thinning.largest_size(shares, available)))
        return {name: min(count, available.get(name, 0)) for name, count in counts.items()}

    def _allows(self, stage: Stage, corpus: Corpus, split: Split, ratio: float) -> bool:
        fewest, name = min(
            (count, name) for fold in split.folds for name, count in self._counts(corpus, fold, ratio).items()
        )
        least = self.settings.min_class_segments
        if fewest < least:
            needed = math.ceil(least / min(self.shares(ratio).values()))
            stage.note(
                f"The data is too small for {ratio:g}:1, which is left out: {name} would have fewer than {least} "
                f"training segments. It needs about {needed:,} of background to train on, and enough of each threat."
            )
        return fewest >= least

    def _add_fold(self, stage: Stage, corpus: Corpus, fold: Fold, group: np.ndarray, ratios: Sequence[float]) -> None:
        def add(counts: Mapping[str, int], remedy: str, scored_at: Sequence[float], imbalance: Imbalance) -> None:
            exams = [Exam({"ratio": float(at), "remedy": remedy}, corpus, fold.test, group) for at in scored_at]
            draw = partial(thinning.thin, corpus.table["label"], fold, counts)
            stage.add(self.routes, corpus, draw, exams, imbalance)

        classes, controls = [self.background, *self.threats], defaultdict(list)
        largest = len(classes) * min(_available(corpus, fold).get(name, 0) for name in classes)
        for ratio in ratios:
            counts = self._counts(corpus, fold, ratio)
            for remedy in self.settings.remedies:
                add(counts, remedy, [ratio], remedy)
            controls[min(size := sum(counts.values()), largest)].append(ratio)
            if size > largest:
                stage.note(
                    f"The data is too small for a balanced control of the size of {ratio:g}:1: "
                    f"it has {largest:,} training segments against {size:,}."
                )
        for size, served in controls.items():
            add(thinning.balanced_counts(classes, size), report.CONTROL, served, "plain")

    def _decisions_h_km(self, header: Header) -> float:
        return alarms.decisions_h_km(header, self.settings.channel_spacing_m or header.channel_spacing_m)

    def tables(self, findings: Findings, classes: Sequence[str], background: str | None) -> dict[str, pd.DataFrame]:
        predictions = findings.tables["predictions"]
        weights = [
            thinning.weights(labels, self.shares(ratio))
            for (ratio, *_), labels in predictions.groupby([*self.factors, "seed"])["label"]
        ]
        predictions = predictions.assign(weight=pd.concat(weights))
        scores = score(predictions, findings.tables["cells"], self.factors, classes, self.background)
        rows = row_numbers(predictions, self.factors)
        results = alarms.with_precision(scores, predictions, rows, classes, self.background)
        described = next(iter(findings.descriptions.values()))["datasets"][0]
        header = Header(**{key: value for key, value in described.items() if key in Header.__dataclass_fields__})
        results = alarms.with_false_alarms(results, self._decisions_h_km(header))
        results["family"] = [self.routes[name].family for name in results["route"]]
        return {"results": results, "differences": scores.differences, "predictions": predictions}

    def headlines(self, run: Run) -> list[str]:
        return report.headlines(run, self.settings)

    def write_report(self, run: Run) -> None:
        report.write_report(run, self.settings)


def _available(corpus: Corpus, fold: Fold) -> dict[str, int]:
    return corpus.table["label"].iloc[fold.train].value_counts().to_dict()
