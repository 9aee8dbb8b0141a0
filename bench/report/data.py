"""The data itself: what it holds, a picture of each class, and the most confident mistakes with their sources."""

import textwrap
from collections.abc import Mapping
from functools import cache

import pandas as pd
import xarray as xr

from sagnac.bench.evaluation.run import Run
from sagnac.bench.report.columns import counted, factor_columns, level_names, number, percent, text, varied
from sagnac.bench.report.origin import KINDS, assumptions, classes_of, contents, inputs, origin
from sagnac.bench.report.page import Page
from sagnac.bench.signals.portraits import Viewer
from sagnac.data.schema import is_simulated, segment_table
from sagnac.figures.content import MOST_FULL_TILES, Drawing

Datasets = Mapping[str, xr.Dataset]

_PARTS = {"train": "Trained on", "validation": "Validated on", "test": "Tested on"}
_MOST_SHEETS = 3
_MOST_VALUES = 200_000_000
"""How many samples one figure may read."""
_MISTAKES_DRAWN = 8
_MISTAKES_A_ROUTE = 12
_OPEN_ROWS = 24
_SOURCE_LETTERS = 36
_HOW_DRAWN = "The waterfall is each channel's power over its own noise, and a spectrogram follows the busiest channel."


def add_data(page: Page, run: Run, datasets: Datasets) -> None:
    """A section with each dataset, its classes and the routes' inputs."""
    record = run.metadata
    page.section("Data")
    if any(found.simulated for found in record.datasets):
        caution = "Scores on simulated data follow from the assumptions below, and are no measurement of an instrument."
    elif record.datasets:
        caution = "No dataset named here comes from the simulator."
    else:
        caution = "Only the predictions were given. “sagnac score --data” adds their dataset."
    page.paragraph(caution, lead=f"{origin(record)}.")
    for found in record.datasets:
        assumed = ""
        if found.simulated and found.name in datasets:
            attrs = datasets[found.name].attrs
            assumed = f" {assumptions(attrs.get('settings'))}"
            if "background" in attrs:
                assumed = f" Its threats are simulated, on the real background of {attrs['background']}."
        page.paragraph(contents(found) + assumed, lead=f"{found.name}:")
    page.paragraph(classes_of(record), lead="Classes:")
    if record.kind != "score":
        page.paragraph(inputs(record), lead="Inputs:")
    show_data(page, run, datasets)


def show_data(page: Page, run: Run, datasets: Datasets) -> None:
    """The counts of each class, and its picture in each of the first `datasets`."""
    _add_counts(page, run, datasets)
    for place, (name, dataset) in enumerate(list(datasets.items())[:_MOST_SHEETS]):
        _add_classes(page, f"classes_{place + 1}" if place else "classes", name, dataset)


def segments_used(run: Run, datasets: Datasets) -> pd.DataFrame:
    """`dataset, segment, part, recording, day, label`, a row for each side that a segment was on."""
    columns = ["dataset", "segment", "part", "recording", "day", "label"]
    used = run.splits if (run.path / "splits.csv").exists() else run.predictions.filter(columns).assign(part="test")
    used = used.reindex(columns=columns, fill_value="").drop_duplicates(columns[:3], ignore_index=True)
    return used if used["day"].any() else used.assign(day=_looked_up(used, datasets, "day"))


def _looked_up(rows: pd.DataFrame, datasets: Datasets, column: str) -> pd.Series:
    """A text column of the datasets for these rows; empty where their dataset is not at hand."""
    found = pd.Series("", rows.index, object)
    for name, own in rows.groupby("dataset"):
        if name in datasets:
            found[own.index] = segment_table(datasets[name])[column].to_numpy()[own["segment"]]
    return found


def _add_counts(page: Page, run: Run, datasets: Datasets) -> None:
    record, used = run.metadata, segments_used(run, datasets)
    used["class"] = pd.Categorical(used["label"], record.classes)
    used["dataset"] = pd.Categorical(used["dataset"], used["dataset"].unique())
    named = used.assign(**{name: used[name].mask(used[name] == "") for name in ("recording", "day")})
    table = named.groupby(["dataset", "class"], observed=True)[["segment", "recording", "day"]].nunique()
    table = table.set_axis(["segments", "recordings", "days"], axis=1)
    sides = used.groupby(["dataset", "class", "part"], observed=True).size().unstack(fill_value=0)
    guessed = any(audit.guessed_recordings for audit in (record.audit, *record.audits.values()))
    headings = {"segments": "Segments", "recordings": "Recordings" + " (guessed)" * guessed, "days": "Days"}
    columns = [text("dataset", "Dataset")] * (used["dataset"].nunique() > 1) + [text("class", "Class")]
    columns += [number(key, heading) for key, heading in headings.items() if table[key].any()]
    caption = "The test data of each class."
    if sides.shape[1] > 1:
        columns += [number(key, heading, group="Segments") for key, heading in _PARTS.items() if key in sides]
        overlap = any(sides.sum(axis=1) > table["segments"])
        caption = (
            "The segments of each class, and their split."
            + " A segment counts on each side that any fold or draw put it." * overlap
        )
    page.table("counts", table.join(sides).reset_index(), columns, caption, folded=len(table) > _OPEN_ROWS, routes=())


def _add_classes(page: Page, file: str, name: str, dataset: xr.Dataset) -> None:
    viewer = Viewer(dataset)
    header, counts = viewer.header, viewer.table["label"].value_counts()
    room = max(1, _MOST_VALUES // (header.n_channels * header.n_samples))
    if not (classes := header.classes[:room]):
        return
    full, portraits = len(classes) <= MOST_FULL_TILES, []
    among = min(5, room // len(classes)) if full else 1
    for label in classes:
        segment = viewer.example(label, among=among)
        title = f"{label}\nsegment {segment}; {counts[label]:,} in all"
        portraits.append(viewer.portrait(segment, title, traces=full))
    which = "each class" if classes == header.classes else f"the first {counted(len(classes), 'class')}"
    chosen = " Each is the upper quartile in activity of a few." * (among > 1)
    caption = f"One segment of {which} in {name}.{chosen}{f' {_HOW_DRAWN}' * full}"
    figure = Drawing("signals:contact_sheet", portraits, header.sample_rate_hz is not None)
    page.figure(file, figure, caption, routes=(), origin=KINDS[is_simulated(dataset)].capitalize())


def mistakes(predictions: pd.DataFrame) -> pd.DataFrame:
    """Each route's most confident mistakes with their `rank`. A segment counts once, in its most confident seed."""
    wrong = predictions[(predictions["label"] != predictions["predicted"]) & predictions["confidence"].notna()].copy()
    wrong = wrong.sort_values("confidence", ascending=False, kind="stable")
    wrong = wrong.drop_duplicates(["route", "dataset", "segment"])
    wrong = wrong.assign(rank=wrong.groupby("route").cumcount() + 1)
    return wrong[wrong["rank"] <= _MISTAKES_A_ROUTE].sort_values("rank", kind="stable")


def add_mistakes(page: Page, run: Run, predictions: pd.DataFrame, datasets: Datasets) -> None:
    if "confidence" not in predictions or (table := mistakes(predictions)).empty:
        return
    page.section("Most confident mistakes")
    page.paragraph("Look at these first for wrong labels, and for kinds of event that the training data lacks.")
    factors = varied(predictions, run.metadata.factors)
    table = table.assign(source=_looked_up(table, datasets, "source"), row=level_names(table, factors))
    drawn = _draw_mistakes(page, table[table["dataset"].isin(list(datasets))], datasets)
    places = {"dataset": "Dataset", "recording": "Recording", "source": "Source"}
    if table["dataset"].nunique() == 1:
        del places["dataset"]
    columns = [
        number("rank", "Rank"),
        *factor_columns(factors),
        text("label", "Class"),
        text("predicted", "Taken for"),
        percent("confidence", "Confidence (%)"),
        number("segment", "Segment", ".0f") if table["segment"].dtype.kind in "iu" else text("segment", "Segment"),
        *(text(key, heading) for key, heading in places.items() if table[key].any()),
    ]
    caption = f"Each route's most confident mistakes on the test data, up to {_MISTAKES_A_ROUTE}."
    page.table("mistakes", table, columns, caption, folded=drawn or len(table) > _OPEN_ROWS)


def _draw_mistakes(page: Page, table: pd.DataFrame, datasets: Datasets) -> bool:
    if table.empty:
        return False
    viewer = cache(lambda name: Viewer(datasets[name]))
    header = viewer(table["dataset"].iloc[0]).header
    alike = [name for name in table["dataset"].unique() if viewer(name).header.n_channels == header.n_channels]
    room = min(_MISTAKES_DRAWN, max(1, _MOST_VALUES // (header.n_channels * header.n_samples)))
    rows = table[table["dataset"].isin(alike)].drop_duplicates(["dataset", "segment"]).head(room)
    portraits = []
    for row in rows.to_dict("records"):
        source = row["source"] or row["recording"]
        lines = (
            f"{row['label']}, taken for {row['predicted']}",
            f"{row['row']}: {row['confidence']:.1%} sure",
            f"segment {row['segment']} of {row['dataset']}",
            *textwrap.wrap(f"from {source}" * bool(source), _SOURCE_LETTERS, break_on_hyphens=False)[-2:],
        )
        title = "\n".join(" ".join(line.split()) for line in lines)
        portraits.append(viewer(row["dataset"]).portrait(row["segment"], title))
    caption = (
        "The routes' most confident mistakes in turn, each segment once, under its source. "
        f"{_HOW_DRAWN} “sagnac plot --segment N” draws one in full."
    )
    page.figure("mistakes", Drawing("signals:contact_sheet", portraits, header.sample_rate_hz is not None), caption)
    return True
