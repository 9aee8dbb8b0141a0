"""The datasets of one benchmark, checked against each other and listed in one table."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
import xxhash

from sagnac.bench.detector.compatibility import Acquisition, check_shape, conform
from sagnac.bench.evaluation.groups import LANDMARKS, sample_marks
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.evaluation.splits import Split, make_split
from sagnac.bench.routes.interface import Task
from sagnac.bench.signals import cache
from sagnac.bench.signals.frontend import FrontEnd, Steps
from sagnac.bench.signals.rows import Rows
from sagnac.bench.signals.sensors import Inputs, find_faults
from sagnac.data.batches import batch_digests, fingerprint, map_batches
from sagnac.data.schema import DatasetLike, Header, describe, is_simulated, name_of, open_dataset, segment_table
from sagnac.errors import SagnacError

MAX_CLASSES = 200


class Survey(NamedTuple):
    digests: list[str]
    dead: np.ndarray
    gaps: np.ndarray
    marks: np.ndarray
    """(segment, 1 + LANDMARKS): see `sample_marks`."""


def survey(dataset: xr.Dataset, inputs: Inputs) -> Survey:
    digests, *arrays = zip(*map_batches(dataset, partial(_survey, inputs)), strict=True)
    return Survey([digest for batch in digests for digest in batch], *map(np.concatenate, arrays))


def _survey(inputs: Inputs, otdr: np.ndarray, sagnac: np.ndarray | None) -> Survey:
    dead, gaps = find_faults(otdr, sagnac, inputs)
    x = otdr if inputs.has_otdr or sagnac is None else sagnac[:, None]
    marks = [sample_marks(segment, ~faulty[: len(segment)]) for segment, faulty in zip(x, dead, strict=True)]
    return Survey(batch_digests(otdr, sagnac), dead, gaps, np.array(marks, object))


@dataclass(eq=False)
class Corpus:
    datasets: dict[str, xr.Dataset]
    fingerprints: dict[str, str]
    table: pd.DataFrame
    """A row per segment of each dataset in turn: its own columns and extent, `dataset`, `segment`, `digest` and
    `landmark_N` (shared by copies and overlaps), `simulated`, `test_only`, and `usable` (labelled and not dead)."""
    dead: np.ndarray
    """(row, channel): the channels, numbered as in the views, that carry no signal."""
    classes: tuple[str, ...]
    background_class: str | None
    acquisition: Acquisition
    front_end: FrontEnd
    notes: list[str]
    _views: dict[str, Rows] = field(default_factory=dict)

    def prepare(self, views: Iterable[str]) -> None:
        """Compute these views in one pass over the data, or find them in the cache."""
        if missing := [view for view in dict.fromkeys(views) if view not in self._views]:
            found = [
                cache.prepare(
                    dataset, self.fingerprints[name], self.front_end, missing, samples=self.acquisition.n_samples
                )
                for name, dataset in self.datasets.items()
            ]
            self._views |= {view: Rows.stack([views[view] for views in found]) for view in missing}

    def rows(self, views: Sequence[str]) -> Rows:
        self.prepare(views)
        return Rows.join([self._views[view] for view in views])

    def task(self, settings: BenchSettings, train: np.ndarray, seed: int = 0) -> Task:
        """The task of learning from the rows `train`. It owes nothing to the other rows' labels."""
        present = set(self.table["label"].iloc[train])
        classes = tuple(name for name in self.classes if name in present)
        branch_a, branch_b = _branches(settings, self.front_end.inputs, self.acquisition.n_channels)
        return Task(
            classes=classes,
            background_class=self.background_class if self.background_class in classes else None,
            inputs=self.front_end.inputs,
            n_channels=self.dead.shape[1],
            n_samples=self.front_end.conditioned_samples(self.acquisition.n_samples),
            n_raw_samples=self.acquisition.n_samples,
            sample_rate_hz=self.front_end.conditioned_rate_hz,
            raw_sample_rate_hz=self.acquisition.sample_rate_hz,
            quantity=self.acquisition.quantity,
            branch_a=branch_a,
            branch_b=branch_b,
            seed=seed,
            imbalance=settings.imbalance,
            training=settings.training,
            svm=settings.svm,
            auto=settings.auto,
        )

    def split(self, settings: BenchSettings) -> Split:
        return make_split(self.table, settings.split, settings.split_seed, settings.folds, self.background_class)

    @cached_property
    def identity(self) -> str:
        """Changes with any sample, label or other column."""
        signals = self.acquisition.model_dump(exclude={"channel_spacing_m", "gauge_length_m", "band_hz", "datasets"})
        text = json.dumps([self.fingerprints, self.classes, self.background_class, signals])
        return xxhash.xxh3_128_hexdigest(text.encode() + pd.util.hash_pandas_object(self.table).to_numpy().tobytes())

    def recipe(self, settings: BenchSettings) -> dict[str, Any]:
        """What must stay the same for a run on this corpus to resume, or to take more routes."""
        stated = settings.model_dump(mode="json", exclude={"routes", "test_on"})
        return {"data": self.identity, "settings": stated | {"start_from": settings.parent and settings.parent.digest}}


def open_corpus(
    data: DatasetLike | Sequence[DatasetLike],
    settings: BenchSettings,
    test_on: DatasetLike | None = None,
    trains: bool = True,
) -> Corpus:
    """Unless it `trains`, the data need not have two classes."""
    sources = [data] if isinstance(data, DatasetLike) else list(data)
    if not sources:
        raise SagnacError("no dataset was given; name at least one")
    datasets = _named([open_dataset(source) for source in (*sources, *([] if test_on is None else [test_on]))])
    headers = {name: describe(dataset) for name, dataset in datasets.items()}
    training = dict(list(headers.items())[: len(sources)])
    classes = tuple(dict.fromkeys(name for header in headers.values() for name in header.classes))
    if trains:
        _check_classes(training, headers)
    inputs = _inputs(settings, headers.values())
    # The slowest sets the rate, so that no dataset can be told by the band that it lacks.
    reference = min(training, key=lambda name: training[name].sample_rate_hz or 0)
    acquisition, differences = Acquisition.of(datasets[reference], list(training)), []
    for name, header in headers.items():
        if name != reference or (inputs.has_loop and not header.has_sagnac):
            kept_hz = settings.preprocess.band_hz
            datasets[name], notes = conform(datasets[name], name, acquisition, inputs, kept_hz, reference)
            differences += notes
        check_shape(acquisition, header, name, reference, any_channels=not inputs.has_otdr)
    _branches(settings, inputs, acquisition.n_channels)
    background = _background(headers, classes)
    surveys = {name: survey(dataset, inputs) for name, dataset in datasets.items()}
    parts = [
        _rows(name, dataset, headers[name], surveys[name]).assign(test_only=name not in training)
        for name, dataset in datasets.items()
    ]
    table, dead = pd.concat(parts, ignore_index=True), np.concatenate([found.dead for found in surveys.values()])
    table["usable"] = (table["label"] != "") & ~dead.all(1)
    if empty := [name for name, rows in table.groupby("dataset") if not rows["usable"].any()]:
        raise SagnacError(
            f"{empty[0]}: every labelled segment is constant or missing with --inputs {inputs}; "
            "check it with `sagnac info`, or choose other inputs"
        )
    gaps = np.concatenate([found.gaps for found in surveys.values()])
    shared = {name: getattr(settings, name) for name in Steps.model_fields}
    return Corpus(
        datasets,
        {name: fingerprint(dataset, surveys[name].digests) for name, dataset in datasets.items()},
        table,
        dead,
        classes,
        background,
        acquisition,
        FrontEnd(sample_rate_hz=acquisition.sample_rate_hz, quantity=acquisition.quantity, inputs=inputs, **shared),
        _notes(table, dead, gaps, headers, acquisition) + differences,
    )


def _named(datasets: list[xr.Dataset]) -> dict[str, xr.Dataset]:
    named: dict[str, xr.Dataset] = {}
    for position, dataset in enumerate(datasets):
        name = name_of(dataset)
        named[f"{name} ({position + 1})" if name in named else name] = dataset
    return named


def _rows(name: str, dataset: xr.Dataset, header: Header, found: Survey) -> pd.DataFrame:
    table = segment_table(dataset)
    # Where nothing is known of a file that was cut, its name stands for the recording.
    is_file = table["recording"].eq(table["source"]) & ("start_time" not in table) & ("start_sample" not in table)
    extent = {
        "n_samples": header.n_samples,
        "n_channels": header.n_channels,
        "duration_s": header.n_samples / (header.sample_rate_hz or np.nan),
        "width_m": header.n_channels * (header.channel_spacing_m or np.nan),
    }
    marks = dict(zip(["digest", *(f"landmark_{n}" for n in range(LANDMARKS))], found.marks.T, strict=True))
    guessed = table.get("recording_guessed", False) | is_file | table["recording"].eq("")
    named = table.assign(dataset=name, segment=table.index, simulated=is_simulated(dataset), recording_guessed=guessed)
    return named.assign(**extent, **marks)


def _check_classes(training: dict[str, Header], headers: dict[str, Header]) -> None:
    names, learnt = ", ".join(training), {name for header in training.values() for name in header.classes}
    if not learnt:
        raise SagnacError(f"{names}: no segment is labelled; import it from class folders or with a manifest")
    if len(learnt) == 1:
        raise SagnacError(
            f"{names}: one class is not enough for a benchmark, and it holds only {min(learnt)}; add another class"
        )
    if len(learnt) > MAX_CLASSES:
        raise SagnacError(f"{names}: it has {len(learnt)} classes and the limit is {MAX_CLASSES}; check its labels")
    for name, header in headers.items():
        if learnt.isdisjoint(header.classes):
            raise SagnacError(
                f"{name}: it has none of the classes {', '.join(sorted(learnt))}; label or rename them on import"
            )


def _background(headers: dict[str, Header], classes: tuple[str, ...]) -> str | None:
    stated = {name: header.background_class for name, header in headers.items() if header.background_class in classes}
    if len(set(stated.values())) > 1:
        listed = ", ".join(f"{background} in {name}" for name, background in stated.items())
        raise SagnacError(f"the datasets have different background classes ({listed}); rename them on import")
    return next(iter(stated.values()), None)


def _inputs(settings: BenchSettings, headers: Iterable[Header]) -> Inputs:
    if settings.branch_a is not None or settings.branch_b is not None:
        if settings.inputs is not None and settings.inputs.has_loop:
            raise SagnacError(f"a grouping divides φ-OTDR channels; leave out --inputs {settings.inputs}")
        return Inputs.OTDR
    return settings.inputs or (Inputs.HYBRID if all(header.has_sagnac for header in headers) else Inputs.OTDR)


def _branches(settings: BenchSettings, inputs: Inputs, n_otdr: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    channels = tuple(range(n_otdr))
    if inputs.has_loop:
        return (channels, (n_otdr,)) if inputs.has_both else ((0,), ())
    if settings.branch_a is None and settings.branch_b is None:
        return channels[: (n_otdr + 1) // 2], channels[(n_otdr + 1) // 2 :]
    a = settings.branch_a or tuple(channel for channel in channels if channel not in (settings.branch_b or ()))
    b = settings.branch_b or tuple(channel for channel in channels if channel not in a)
    if not a or not b or len({*a, *b}) < len(a) + len(b) or max(a + b) >= n_otdr:
        raise SagnacError(
            f"the grouping is {list(a)} and {list(b)}; each branch needs its own channels from 0 to {n_otdr - 1}"
        )
    return a, b


def _notes(
    table: pd.DataFrame, dead: np.ndarray, gaps: np.ndarray, headers: dict[str, Header], acquisition: Acquisition
) -> list[str]:
    counted = {
        "have no label and are left out": table["label"] == "",
        "have no live channel and are left out": dead.all(1),
        "have a dead channel (constant, or over 1% missing)": dead.any(1) & ~dead.all(1),
        "have missing samples, which are filled in": gaps.any(1) & ~dead.all(1),
    }
    notes = [f"{found.sum():,} segments {what}." for what, found in counted.items() if found.any()]
    return notes + [
        f"{name} is resampled from {header.sample_rate_hz:g} to {acquisition.sample_rate_hz:g} Hz."
        for name, header in headers.items()
        if header.sample_rate_hz != acquisition.sample_rate_hz
    ]
