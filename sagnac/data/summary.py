"""`info`: what a dataset holds."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.data import schema
from sagnac.data.blocks import Block, Signals, blocks_of
from sagnac.data.health import Faults, block_faults, health_warnings, total_faults
from sagnac.data.store import chunk_shape
from sagnac.jobs import run_units

QUICK_CHECK_BYTES = 256 << 20
_SAMPLED_BYTES = 32 << 20
_MOST_LINES = 10


class Summary(dict[str, Any]):
    """Plain JSON values, which print as a page of text."""

    def __repr__(self) -> str:
        return "\n".join(_lines(self))


def info(dataset: schema.DatasetLike, *, check: bool = False) -> Summary:
    """Summarise a dataset: its sizes, classes, recordings and days, what import assumed, and any faulty samples.

    Up to 256 MiB, or with `check`, every sample is read. Otherwise faults are those that import counted, or else
    those in evenly spaced parts.
    """
    dataset = schema.open_dataset(dataset)
    header, table = schema.describe(dataset), schema.segment_table(dataset)
    return Summary(
        name=schema.name_of(dataset),
        simulated=schema.is_simulated(dataset),
        format_version=schema.FORMAT_VERSION,
        segments=header.n_segments,
        channels=header.n_channels,
        samples=header.n_samples,
        dtype=header.dtype,
        bytes=sum(dataset[name].nbytes for name in ("otdr", "sagnac") if name in dataset),
        has_sagnac=header.has_sagnac,
        quantity=header.quantity,
        units=header.units,
        sample_rate_hz=header.sample_rate_hz,
        channel_spacing_m=header.channel_spacing_m,
        gauge_length_m=header.gauge_length_m,
        background_class=header.background_class,
        classes={name: _counts(table[table["label"] == name]) for name in header.classes},
        unlabelled=int((table["label"] == "").sum()),
        **{key: value for key, value in _counts(table).items() if key != "segments"},
        first_time=_time(table, "min"),
        last_time=_time(table, "max"),
        **{key: list(header.attrs.get(key, ())) for key in ("assumptions", "notes")},
        skipped=dict(header.attrs.get("skipped", {})),
        health=_health(dataset, check),
    )


def _counts(table: pd.DataFrame) -> dict[str, int]:
    distinct = {f"{name}s": len(set(table[name].unique()) - {""}) for name in ("recording", "day")}
    return {"segments": len(table), **distinct, **{side: int((table["split"] == side).sum()) for side in schema.SPLITS}}


def _time(table: pd.DataFrame, end: str) -> str | None:
    if "start_time" not in table or table["start_time"].dtype.kind != "M" or table["start_time"].isna().all():
        return None
    return str(table["start_time"].agg(end).isoformat(timespec="seconds"))


def _health(dataset: xr.Dataset, check: bool) -> dict[str, Any]:
    if check:
        return check_health(dataset)
    if dataset["otdr"].nbytes <= QUICK_CHECK_BYTES:
        return check_health(dataset, QUICK_CHECK_BYTES)
    stored = dataset.attrs.get("health", {})
    if stored.get("shape") == list(dataset["otdr"].shape):  # a subset inherits the attribute, but not its counts
        return {**stored, "counted_on_import": True}
    return check_health(dataset, _SAMPLED_BYTES)


def check_health(dataset: xr.Dataset, most_bytes: int | None = None) -> dict[str, Any]:
    """Count NaNs and infinities, and for each channel the segments in which it never changes.

    With `most_bytes`, only evenly spaced parts of a larger dataset are read, and `share_read` is below 1.
    """
    otdr = dataset["otdr"]
    header = schema.Header(*schema.shape_of(otdr), dtype=str(otdr.dtype))
    blocks = blocks_of(header, chunk_shape(header))
    if most_bytes is not None and otdr.nbytes > most_bytes:
        blocks = _spread(blocks, most_bytes / otdr.nbytes)
    check = partial(_check_block, dataset)
    found = run_units(check, blocks, "Checking samples", threads=2) if most_bytes is None else list(map(check, blocks))
    return total_faults(header, blocks, found)


def _spread(blocks: list[Block], share: float) -> list[Block]:
    """About `share` of the blocks, with every channel of each stretch that is kept."""
    stretches = [list(group) for _, group in groupby(blocks, key=lambda block: (block.segments, block.samples))]
    kept = np.linspace(0, len(stretches) - 1, max(1, int(share * len(stretches)))).round().astype(int)
    return [block for index in kept for block in stretches[index]]


def _check_block(dataset: xr.Dataset, block: Block) -> Faults:
    has_loop = "sagnac" in dataset and block.channels.start == 0
    loop = dataset["sagnac"].variable[block.segments, block.samples].values if has_loop else None
    otdr = dataset["otdr"].variable[block.segments, block.channels, block.samples].values
    return block_faults(block, Signals(otdr, loop))


def _lines(summary: Summary) -> Iterator[str]:
    def known(key: str, unit: str = "") -> str:
        return f"{summary[key]:,g}{unit}" if summary[key] else schema.UNKNOWN

    rate_hz = summary["sample_rate_hz"]
    duration = f" ({summary['samples'] / rate_hz:.4g} s)" if rate_hz else ""
    facts = {
        "segments": f"{summary['segments']:,} of {summary['channels']:,} channels x {summary['samples']:,} samples"
        f"{duration}, {summary['dtype']}, {summary['bytes'] / 2**20:,.1f} MiB",
        "sample rate": known("sample_rate_hz", " Hz"),
        "quantity": f"{summary['quantity']} (units: {summary['units']})",
        "channel spacing": known("channel_spacing_m", " m"),
        "gauge length": known("gauge_length_m", " m"),
        "Sagnac channel": "yes" if summary["has_sagnac"] else "no",
        "recordings": f"{summary['recordings']:,}" if summary["recordings"] else schema.UNKNOWN,
        "days": known("days"),
        "start times": summary["first_time"] and f"{summary['first_time']} to {summary['last_time']} UTC",
        "background": summary["background_class"] or "none, so NAR and FNR do not apply",
        "unlabelled": summary["unlabelled"] and f"{summary['unlabelled']:,} segments",
    }
    yield summary["name"] + (" (simulated)" if summary["simulated"] else "")
    yield from (f"  {name:<16}{text}" for name, text in facts.items() if text)
    if summary["classes"]:
        counts = pd.DataFrame.from_dict(summary["classes"], orient="index")
        with pd.option_context("display.unicode.east_asian_width", True):
            yield from ("", counts.loc[:, counts.any()].to_string())
    yield ""
    yield from _health_lines(summary["health"])
    yield from (f"Assumed: {text}" for text in summary["assumptions"])
    yield from _first(summary["notes"])
    yield from _first([f"Skipped {name}: {cause}" for name, cause in summary["skipped"].items()])


def _health_lines(health: dict[str, Any]) -> Iterator[str]:
    yield from health_warnings(health) or ["No NaNs and no dead channels were found."]
    if health.get("counted_on_import"):
        yield "That is as counted on import; --check reads the samples again."
    elif health["share_read"] < 1:
        yield f"That is from {health['share_read']:.1%} of the samples; --check reads them all."


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + [f"... and {more:,} more, which --json lists."] * (more > 0)
