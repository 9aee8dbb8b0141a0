"""Scores by day, by recording and by dataset and, for simulated data, by scenario, SNR and fade depth."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.bench.evaluation import statistics
from sagnac.bench.evaluation.run import Run, RunRecord
from sagnac.bench.report.columns import (
    factor_columns,
    listed,
    number,
    percent,
    percent_series,
    plural,
    seeds_note,
    text,
    varied,
)
from sagnac.bench.report.data import segments_used
from sagnac.bench.report.page import Page
from sagnac.data.truth import truth_table
from sagnac.figures.content import Drawing, Panel, Series

FADE_EDGES_DB = (1.0, 3.0, 6.0, 10.0, 20.0)
SNR_STEP_DB = 10
_METRICS = ("accuracy", "nar", "fnr")  # macro-F1 would count the classes that a condition lacks
_OUTCOMES = ("background", "threat", "another threat")
_NAMES = {"dataset": "dataset", "scenario": "scenario", "snr": "SNR of threats", "fade": "fade depth"}
_MOST_NAMED_DAYS = 31
_HARDEST = 18


def add_days_and_recordings(
    page: Page, run: Run, predictions: pd.DataFrame, datasets: Mapping[str, xr.Dataset]
) -> None:
    record, keys = run.metadata, ["dataset", "segment"]
    days = segments_used(run, datasets).drop_duplicates(keys)[[*keys, "day"]]
    own = ["recording", "label", "predicted"]
    taken = {"day", "segments", "classes", *keys, *own, *_METRICS}  # names that a study's factor may have too
    named = {
        f"{name} level" if name in taken else name: predictions[name] for name in varied(predictions, record.factors)
    }
    rows, factors = predictions[[*keys, *own]].assign(**named).merge(days, "left", keys), list(named)
    units = [unit for unit in ("day", "recording") if rows[unit][rows[unit] != ""].nunique() > 1]
    if not units:
        return
    page.section(f"Scores by {' and by '.join(units)}")
    names = [*factors, *["dataset"] * (rows["dataset"].nunique() > 1)]
    tables = {unit: scores_of_each(rows, unit, names, record.background_class) for unit in units}
    # A recording of one segment is all right or all wrong, and their curve would only repeat the accuracy.
    if drawn := [unit for unit in units if unit == "day" or tables[unit]["segments"].max() > 1]:
        pooled = " Each route is pooled over the study's rows." * (len(factors) > 1)
        caption = f"Accuracy on the test data by {' and by '.join(drawn)}, without intervals.{pooled}"
        panels = [_unit_panel(tables[unit], unit) for unit in drawn]
        routes = list(rows["route"].unique())
        figure = Drawing("panels:panel_figure", panels, lines=False, columns=1, height_in=2.7, order=routes)
        page.figure("days_and_recordings", figure, caption + seeds_note(record))
    for unit, table in tables.items():
        columns = [text(unit, unit.capitalize()), text("classes", "Classes"), *factor_columns(names)]
        columns += [
            number("segments", "Test segments"),
            *(percent(key) for key in _METRICS if table[key].notna().any()),
        ]
        caption = f"Scores on the test segments of each {unit}"
        if unit == "day":
            page.table("by_day", table, columns, f"{caption}.{seeds_note(record)}", folded=True)
        else:
            hardest = table.sort_values(["accuracy", "segments"], ascending=[True, False], kind="stable")
            caption += (
                f", hardest first.{seeds_note(record)}{' Recordings were guessed.' * record.audit.guessed_recordings}"
            )
            page.table("by_recording", hardest, columns, caption, folded=True, most_rows=_HARDEST)


def scores_of_each(rows: pd.DataFrame, unit: str, names: Sequence[str], background: str | None) -> pd.DataFrame:
    """A row for each day or recording and each combination of `names`, with the `classes` that it holds."""
    rows = rows[rows[unit].fillna("") != ""]
    quiet, silent = rows["label"] == background, rows["predicted"] == background
    outcomes = {
        "accuracy": rows["label"] == rows["predicted"],
        "nar": (1.0 - silent).where(quiet),
        "fnr": (1.0 * silent).where(~quiet & (background is not None)),
    }
    groups = rows.assign(**outcomes).groupby([unit, *names], sort=False, dropna=False)
    table = groups[list(outcomes)].mean().assign(segments=groups["segment"].nunique()).reset_index()
    held = rows[[unit, "label"]].drop_duplicates().groupby(unit)["label"].agg(["first", "size"])
    classes = held["first"].where(held["size"] == 1, held["size"].astype(str) + " classes")
    return table.assign(classes=table[unit].map(classes)).sort_values(unit, kind="stable")


def _unit_panel(table: pd.DataFrame, unit: str) -> Panel:
    sums = table.assign(right=table["accuracy"] * table["segments"]).groupby(["route", unit], sort=False)
    pooled = (sums["right"].sum() / sums["segments"].sum()).rename("accuracy").reset_index()
    if unit == "day" and table[unit].nunique() <= _MOST_NAMED_DAYS:
        return Panel(percent_series(pooled, unit, "accuracy"), "", "Day", "Accuracy (%)", y_limits=(-4, 104))
    series = []
    for route, own in pooled.groupby("route", sort=False):
        levels, counts = np.unique(100 * own["accuracy"].round(2), return_counts=True)
        series.append(Series(route, np.append(0, 100 * counts.cumsum() / len(own)), np.append(levels, levels[-1])))
    label = f"Share of the {table[unit].nunique():,} {unit}s, hardest first (%)"
    return Panel(series, "", label, "Accuracy (%)", (-1, 101), (-4, 104), steps=True)


def add_conditions(
    page: Page, record: RunRecord, predictions: pd.DataFrame, datasets: Mapping[str, xr.Dataset]
) -> None:
    known = levels(predictions, datasets, record.background_class)
    tables = {key: scores_by(predictions, found, record) for key, found in known.items() if found.nunique() > 1}
    constant = [f"{_NAMES[key]} ({found.dropna().iloc[0]})" for key, found in known.items() if found.nunique() == 1]
    if not tables and not constant:
        return
    page.section("Conditions")
    if known.keys() - {"dataset"}:
        page.paragraph(
            "Only the simulator knows a segment's scenario, SNR and fade depth; no route saw them. SNR is the event's "
            "power on its strongest channel over the unfaded noise, and fade depth the polarization loss at the event. "
            "In the presets, scenario A is a fence, B sandy soil and C the environment. Conditions hold different "
            "mixes of classes, so compare routes within a condition first."
        )
    if constant:
        page.paragraph(f"The test data does not vary in {listed(constant, 'or')}.")
    if tables:
        _add_scores(page, record, tables)


def levels(
    predictions: pd.DataFrame, datasets: Mapping[str, xr.Dataset], background: str | None
) -> dict[str, pd.Series]:
    """For each factor that is known, the ordered category of every prediction, or NaN."""
    tested = predictions["dataset"].unique()
    truths = pd.concat({name: truth_table(datasets[name]) if name in datasets else pd.DataFrame() for name in tested})
    truth = truths.reindex(pd.MultiIndex.from_frame(predictions[["dataset", "segment"]])).set_axis(predictions.index)
    found = {"dataset": predictions["dataset"].astype(pd.CategoricalDtype(tested))} if len(tested) > 1 else {}
    if "scenario" in truth:
        found["scenario"] = truth["scenario"].where(truth["scenario"] != "").astype("category")
    if "snr_db" in truth:
        snr_db = truth["snr_db"].where(predictions["label"] != background)
        found["snr"] = _binned(snr_db, _snr_edges(snr_db.to_numpy(float)))
    if "fade_db" in truth:
        found["fade"] = _binned(truth["fade_db"], FADE_EDGES_DB)
    return {key: level for key, level in found.items() if level.notna().any()}


def _snr_edges(snr_db: np.ndarray) -> list[float]:
    """Round values that leave a tenth of the segments in each outer bin."""
    finite = snr_db[np.isfinite(snr_db)]
    low, high = np.quantile(finite, [0.1, 0.9]) / SNR_STEP_DB if len(finite) else (0, 0)
    return [SNR_STEP_DB * step for step in range(int(np.ceil(low)), int(np.ceil(high)))] or [SNR_STEP_DB * round(low)]


def _binned(values_db: pd.Series, edges_db: Sequence[float]) -> pd.Series:
    edges = [f"{edge:g}".replace("-", "−") for edge in edges_db]
    names = [f"under {edges[0]} dB", *(f"{a} to {b} dB" for a, b in pairwise(edges)), f"{edges[-1]} dB or more"]
    codes = np.where(values_db.isna(), -1, np.searchsorted(edges_db, values_db.to_numpy(float), side="right"))
    return pd.Series(pd.Categorical.from_codes(codes, names), values_db.index)


def scores_by(predictions: pd.DataFrame, level: pd.Series, record: RunRecord) -> pd.DataFrame:
    """A row for each level and route, with how many segments and units of the split it rests on."""
    tables = []
    for name, rows in _outcomes(predictions, record.background_class).groupby(level, observed=True):
        estimates = statistics.estimate(rows, _OUTCOMES, record.background_class and "background")
        sizes = {
            "segments": len(rows) // len(rows[["route", "seed"]].drop_duplicates()),
            "units": rows["group"].nunique(),
        }
        tables.append(statistics.summarise(estimates, names=_METRICS).assign(condition=name, **sizes))
    return pd.concat(tables, ignore_index=True)


def _outcomes(predictions: pd.DataFrame, background: str | None) -> pd.DataFrame:
    """The predictions in three classes, which give the same accuracy, NAR and FNR and are quicker to score."""
    label, predicted = predictions["label"], predictions["predicted"]
    return predictions[["route", "seed", "group"]].assign(
        label=np.where(label == background, "background", "threat"),
        predicted=np.select([predicted == background, predicted == label], _OUTCOMES[:2], _OUTCOMES[2]),
    )


def _add_scores(page: Page, record: RunRecord, tables: Mapping[str, pd.DataFrame]) -> None:
    panels = []
    for key, table in tables.items():
        ticks = [f"{name} (n = {size:,})" for name, size in zip(table["condition"], table["segments"], strict=True)]
        series = percent_series(table.assign(tick=ticks), "tick", "accuracy")
        panels.append(Panel(series, f"By {_NAMES[key]}", y_label="Accuracy (%)", y_limits=(-4, 104)))
    page.figure(
        "conditions",
        Drawing("panels:panel_figure", panels, lines=False, columns=1, height_in=2.2),
        f"Accuracy under each condition, with {statistics.LEVEL:.0%} intervals; n counts test segments."
        + seeds_note(record),
    )
    for key, table in tables.items():
        columns = [
            text("condition", "Condition"),
            text("route", "Route"),
            number("segments", "Test segments"),
            number("units", f"Test {plural(record.audit.unit)}"),
            *(percent(metric) for metric in _METRICS if table[metric].notna().any()),
        ]
        page.table(
            f"by_{key}", table, columns, f"Scores on the test data by {_NAMES[key]}.{seeds_note(record)}", folded=True
        )
