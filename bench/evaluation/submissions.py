"""Runs and tables of predictions as one table, with the labels, classes and units of one test set."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from sagnac.bench.evaluation import groups
from sagnac.bench.evaluation.audit import Audit
from sagnac.bench.evaluation.corpus import MAX_CLASSES, Corpus
from sagnac.bench.evaluation.predictions import (
    check_classes,
    clean_table,
    read_table,
    respelt,
    spelling,
    typed_levels,
    with_confidence,
)
from sagnac.bench.evaluation.run import DatasetRecord, RouteRecord, Run, RunRecord, open_run, written_files
from sagnac.bench.evaluation.scores import row_numbers
from sagnac.bench.evaluation.splits import split_units
from sagnac.data.schema import find_background
from sagnac.errors import SagnacError

log = logging.getLogger("sagnac")

Predictions: TypeAlias = Run | pd.DataFrame | str | Path
_SEGMENT = ["dataset", "segment"]
_COLUMNS = ["route", "seed", *_SEGMENT, "recording", "label", "predicted", "confidence"]


@dataclass
class Submission:
    """One source of predictions."""

    name: str
    table: pd.DataFrame
    factors: list[str]
    run: Run | None


def join_submissions(
    submissions: Sequence[Submission],
    corpus: Corpus | None,
    record: RunRecord,
    split: str | None,
    background_class: str | None,
    are_named: bool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All predictions, and what the runs say of each route's training. `record` gets the data and its audit.

    If the sources `are_named` by the user, one with a single route gives it that name.
    """
    record.audit = Audit(unit="")
    _describe(record, [one.run.metadata for one in submissions if one.run is not None], corpus)
    _label(submissions, corpus, record, background_class)
    predictions, facts = _join(submissions, record, are_named)
    predictions["group"] = _groups(predictions, corpus, record, split)
    _audit(record, submissions, predictions, corpus)
    return predictions, facts


def read_submission(name: str, source: Predictions) -> Submission:
    if isinstance(source, pd.DataFrame):
        return Submission(name, *clean_table(source, name), None)
    path = source.path if isinstance(source, Run) else Path(source).expanduser()
    is_folder = path.is_dir() or Path(f"{path}.partial").exists()
    is_of_run = path.name == "predictions.csv" and written_files(path.parent) is not None
    run = open_run(path) if is_folder else open_run(path.parent) if is_of_run else None
    file = path / "predictions.csv" if is_folder else path
    return Submission(name, *clean_table(read_table(file), str(file)), run)


def _describe(record: RunRecord, records: Sequence[RunRecord], corpus: Corpus | None) -> None:
    """The data, as far as the runs and the dataset know it."""
    for known in reversed(records):
        for key in ("inputs", "branch_a", "branch_b", "split", "split_seed", "background_class"):
            setattr(record, key, getattr(known, key))
    datasets = [dataset for known in records for dataset in known.datasets]
    record.classes = [name for known in records for name in known.classes]
    if corpus is not None:
        datasets += [DatasetRecord.of(corpus, name) for name in corpus.datasets]
        record.classes += corpus.classes
        record.background_class = record.background_class or corpus.background_class
    record.classes = list(dict.fromkeys(record.classes))
    record.datasets = list({dataset.fingerprint: dataset for dataset in datasets}.values())


def _label(submissions: Sequence[Submission], corpus: Corpus | None, record: RunRecord, background: str | None) -> None:
    """Give every table the dataset, recording and label of its segments, and the record its classes."""
    if corpus is not None:
        truth, owner, prints = corpus.table, ", ".join(corpus.datasets), corpus.fingerprints
    elif labelled := sorted((one for one in submissions if "label" in one.table), key=_knows, reverse=True):
        truth, owner, prints = labelled[0].table, labelled[0].name, _fingerprints(labelled[0])
    else:
        raise SagnacError(f"{submissions[0].name}: it has no column label; add it, or give the dataset with --data")
    truth = truth.reindex(columns=[*_SEGMENT, "recording", "label"], fill_value="").drop_duplicates(_SEGMENT)
    are_all = bool(record.classes)
    for one in submissions:
        one.table = _with_truth(one, truth, owner, prints, corpus is not None)
    labels = sorted({label for one in submissions for label in one.table["label"].unique()})
    columns = [f"p_{name}" for name in dict.fromkeys([*record.classes, *labels])]
    for one in submissions:
        one.table.columns = respelt(one.table.columns.to_series(), columns)
    stated = [column[2:] for one in submissions for column in one.table if column.startswith("p_")]
    classes = list(dict.fromkeys([*record.classes, *stated, *labels]))
    if len(classes) > MAX_CLASSES:
        raise SagnacError(f"{owner}: it has {len(classes)} classes and the limit is {MAX_CLASSES}; check its labels")
    if not are_all and (twins := spelling(pd.Series(classes)).duplicated(keep=False)).any():
        raise SagnacError(f"{owner}: {' and '.join(np.array(classes)[twins][:2])} may be one class; spell it one way")
    for one in submissions:
        one.table["predicted"] = respelt(one.table["predicted"], classes)
        check_classes(one.table, classes, are_all, one.name)
        one.table = with_confidence(one.table, one.name)
    record.classes = list(
        dict.fromkeys([*classes, *sorted({*pd.concat(one.table["predicted"] for one in submissions)})])
    )
    if background is not None or not (are_all or record.background_class):
        record.background_class = find_background(record.classes, background)


def _knows(one: Submission) -> tuple[bool, bool]:
    return one.run is not None, "recording" in one.table


def _fingerprints(one: Submission) -> dict[str, str]:
    record = None if one.run is None else one.run.metadata
    return {} if record is None else record.fingerprints | {found.name: found.fingerprint for found in record.datasets}


def _with_truth(
    one: Submission, truth: pd.DataFrame, owner: str, prints: Mapping[str, str], is_data: bool
) -> pd.DataFrame:
    table, theirs, own_prints = one.table, truth["dataset"].unique().tolist(), _fingerprints(one)
    if one.factors and not is_data and owner == one.name:
        return table
    ours = table["dataset"].unique().tolist() if "dataset" in table else [""]
    by_print, names = {prints[name]: name for name in theirs if name in prints}, {}
    for name in ours:
        if name in own_prints and by_print:
            names[name] = by_print.get(own_prints[name])
        else:
            is_the_one = len(ours) == len(theirs) == 1 and (is_data or "" in (name, theirs[0]))
            names[name] = name if name in theirs else theirs[0] if is_the_one else None
        if names[name] is None:
            cause = (
                f"it was tested on {name}, which is other data than that of" if name else "it has no column dataset for"
            )
            raise SagnacError(f"{one.name}: {cause} {owner}; only predictions for one test set can be paired")
    table = table.assign(dataset=table["dataset"].map(names) if "dataset" in table else names[""])
    found = table[_SEGMENT].merge(truth, "left", _SEGMENT)
    if (stray := found["label"].isna()).any():
        remedy = "segments count from 0" if is_data else "only predictions for one test set can be paired"
        raise SagnacError(f"{one.name}: segment {found['segment'][stray].iloc[0]} is not in {owner}; {remedy}")
    for column in table.columns.intersection(["label"] if is_data and "group" not in table else ["label", "recording"]):
        is_known = (found[column] != "") & (table[column] != "")
        if (differs := is_known & (respelt(table[column], found[column].unique()) != found[column])).any():
            row = differs.idxmax()
            raise SagnacError(
                f"{one.name}: segment {table['segment'][row]} has the {column} {table[column][row]!r}, but "
                f"{found[column][row]!r} in {owner}; the test sets differ, or the segments are not counted from 0"
            )
    recording = found["recording"].where(found["recording"] != "", table.get("recording", ""))
    table = table.assign(label=found["label"], recording=recording)
    if (unlabelled := table["label"] == "").all():
        raise SagnacError(f"{one.name}: none of its segments has a label; import the data with its labels")
    if unlabelled.any():
        log.warning("%d predictions of %s are for unlabelled segments, and are left out.", unlabelled.sum(), one.name)
    return table[~unlabelled].reset_index(drop=True)


def _join(submissions: Sequence[Submission], record: RunRecord, are_named: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One table, in which each route has a name of its own; and what the runs say of each route's training."""
    alone, tables, facts = len(submissions) == 1, [], []
    routes = Counter(name for one in submissions for name in set(one.table.get("route", ())))
    for one in submissions:
        table = one.table.assign(
            route=one.table.get("route", ""), **{key: one.table.get(key, 0) for key in ("seed", "fold")}
        )
        renamed = partial(_renamed, one, routes, alone, are_named and table["route"].nunique() == 1)
        tables.append(table := renamed(table))
        if one.run is not None:
            results = one.run.results
            facts.append(renamed(results.assign(**{factor: typed_levels(results[factor]) for factor in one.factors})))
        keys = [*one.factors * alone, "route", "seed", *_SEGMENT, *["fold"] * bool(one.factors)]
        if (twice := table.duplicated(keys)).any():
            raise SagnacError(
                f"{one.name}: segment {table['segment'][twice].iloc[0]} is predicted twice; "
                "tell its rows apart by a column route or seed"
            )
    record.factors = record.compared = [*submissions[0].factors * alone, "route"]
    if alone and submissions[0].run is not None and submissions[0].factors:
        record.factors, record.compared = submissions[0].run.metadata.factors, submissions[0].run.metadata.compared
    table = pd.concat([own.assign(source=number) for number, own in enumerate(tables)], ignore_index=True)
    if len(record.factors) == 1:
        _refuse_unlike(table)
    record.seeds = list(range(table.groupby(row_numbers(table, record.factors))["seed"].nunique().max()))
    record.routes = {name: RouteRecord(family="user's", seeded=True) for name in table["route"].unique()}
    leading = list(dict.fromkeys([*record.factors[:-1], *submissions[0].factors * alone, *_COLUMNS]))
    table = table.reindex(
        columns=[*leading, *table.columns.difference([*leading, "predicted_at_nar"], sort=False), "predicted_at_nar"]
    )
    table["predicted_at_nar"] = table["predicted_at_nar"].astype(str).fillna("")
    if "weight" in table:
        table["weight"] = table["weight"].fillna(1.0)
    return table, pd.concat(facts or [table[record.factors].drop_duplicates()])


def _renamed(one: Submission, routes: Counter[str], alone: bool, is_named: bool, table: pd.DataFrame) -> pd.DataFrame:
    """A route that several sources have takes its source's name too. Beside others, a sweep's levels are routes."""
    names = {
        name: one.name if is_named or not name else f"{name} ({one.name})" if routes[name] > 1 else name
        for name in table["route"].unique()
    }
    route = table["route"].map(names)
    for factor in [] if alone else one.factors:
        route += f", {factor}=" + table[factor].astype(str).fillna("none")
    return table.assign(route=route).drop(columns=[] if alone else one.factors)


def _refuse_unlike(table: pd.DataFrame) -> None:
    tested = table.groupby(["route", "seed"], sort=False)[_SEGMENT].apply(
        lambda own: frozenset(own.itertuples(index=False))
    )
    (first, _), ours = tested.index[0], tested.iloc[0]
    for (route, seed), theirs in tested.items():
        if theirs != ours:
            other = route if route != first else f"its seed {seed}"
            raise SagnacError(
                f"{first} and {other} have different test sets: {len(ours):,} and {len(theirs):,} segments, with "
                f"{len(ours & theirs):,} in common. Test all on one split, or score each alone"
            )


def _groups(table: pd.DataFrame, corpus: Corpus | None, record: RunRecord, split: str | None) -> np.ndarray:
    """The units of the intervals. Segments that any source or the data keeps together are one."""
    source = table.pop("source").astype(str)
    stated = table["group"].notna() & (split is None) if "group" in table else pd.Series(False, table.index)
    if stated.all() and source.nunique() == 1:
        return table["group"].to_numpy(int)
    keys = [table["dataset"] + " " + table["segment"].astype(str)]
    if stated.any():
        keys.append((source + " " + table["group"].astype(str)).where(stated, ""))
    elif corpus is None:
        keys.append(groups.one_spelling(table["recording"]))
        record.audit.unit = "recording" if (table["recording"] != "").any() else "segment"
    else:
        rows = pd.MultiIndex.from_frame(corpus.table[_SEGMENT]).get_indexer(pd.MultiIndex.from_frame(table[_SEGMENT]))
        record.split = split or ("day" if _are_whole_days(corpus.table, rows) else "recording")
        record.audit.unit, group = split_units(corpus.table, record.split, record.background_class, record.audit.notes)
        keys.append(group[rows])
        if record.audit.unit in ("file", "segment"):  # the table may know the recordings that the data does not
            keys.append(groups.one_spelling(table["recording"]))
    return groups.connected(*keys)


def _are_whole_days(table: pd.DataFrame, rows: np.ndarray) -> bool:
    """Some days were held out whole, so they are what differs between one such test and the next."""
    tested, days = np.isin(np.arange(len(table)), rows), table["day"]
    others = days[table["usable"] & ~tested]
    return bool(len(others) and (days != "").all() and set(others).isdisjoint(days[tested]))


def _audit(record: RunRecord, submissions: Sequence[Submission], table: pd.DataFrame, corpus: Corpus | None) -> None:
    """The runs' own audit if they share one. Otherwise only the test side is known."""
    audits = [one.run.metadata.audit for one in submissions if one.run is not None]
    tested = table.drop_duplicates(_SEGMENT)
    sizes = {"test_groups": tested["group"].nunique()}
    is_shared = len(audits) == len(submissions) and all(audit == audits[0] for audit in audits)
    if is_shared and (len(record.factors) > 1 or sizes["test_groups"] == audits[0].test_groups):
        record.audit = audits[0]
        return
    notes, warnings = record.audit.notes, [warning for audit in audits for warning in audit.warnings]
    unit = record.audit.unit or (audits[0].unit if audits else "group")
    if unit == "segment":
        warnings.append("No recordings are known, so intervals take the segments as independent and may be too narrow.")
    if unaudited := [one.name for one in submissions if one.run is None]:
        log.warning("Scores of %s hold only if no test recording was trained on.", ", ".join(unaudited))
    if corpus and unaudited and (trained := (tested.merge(corpus.table, on=_SEGMENT)["split"] == "train").sum()):
        warnings.append(f"The data marks {trained:,} of these segments for training, so scores may be too high.")
    if record.background_class is None:
        notes.append("No class is the background, so NAR and FNR do not apply; --background names one.")
    record.audit = Audit(
        checked=False,
        unit=unit,
        segments={"test": len(tested)},
        notes=notes,
        warnings=list(dict.fromkeys(warnings)),
        **sizes,
    )
