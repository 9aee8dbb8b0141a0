"""Importing recordings, in four steps: list the files, read what each holds, plan the segments, and write them."""

import logging
from pathlib import Path
from typing import Any

import xarray as xr

from sagnac.data.health import health_warnings
from sagnac.data.importers import reading
from sagnac.data.importers.appending import append_plan, existing_dataset
from sagnac.data.importers.inputs import Findings, absolute_path, read_options
from sagnac.data.importers.listing import list_inputs
from sagnac.data.importers.planning import plan_import
from sagnac.data.importers.writing import write_plan
from sagnac.errors import SagnacError
from sagnac.jobs import output_path, refuse_existing, refuse_inputs


def import_data(
    path: str | Path,
    output: str | Path | None = None,
    *,
    events: str | Path | None = None,
    append: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Import a file, a folder or a CSV manifest as a dataset, and open it.

    `events` is a CSV log of what happened in the files. `options` are the fields of `ImportOptions`: sample_rate_hz,
    quantity, units, channel_spacing_m, gauge_length_m, variable, time_axis, dtype, channel_count, name_time, date,
    channels, sagnac_channel, sagnac_rate_hz, segment_length, segment_channels, whole, layout, label, rename,
    background_class, unlogged, margin_s, timezone and skip_bad.
    """
    settings = read_options(options)
    if append and (overwrite or output is None):
        raise SagnacError("--append needs the dataset to add to as its output, and excludes --overwrite")
    if settings.whole and settings.segment_length is not None:
        raise SagnacError("--whole and --segment-length exclude each other; give one")
    target = output_path(output, f"{Path(path).resolve().stem or 'dataset'}.zarr")
    refuse_inputs(target, [path, events])
    old = existing_dataset(target) if append else None
    if old is None:
        refuse_existing(target, overwrite)
    findings = Findings()
    listing = list_inputs(absolute_path(path), None if events is None else absolute_path(events), settings, findings)
    if target.exists():
        refuse_inputs(target, (name for source in listing.sources for name in (source.path, source.sagnac_path)))
    try:
        probed = reading.probe_files(listing.sources, settings)
        plan = plan_import(listing, probed, settings, old.header if old else None, findings)
        findings.tell()
        dataset = append_plan(plan, old) if old else write_plan(plan, target, overwrite)
    finally:
        reading.release_memory()
    for warning in health_warnings(dataset.attrs["health"]) if "health" in dataset.attrs else ():
        logging.getLogger("sagnac").warning("%s", warning)
    return dataset
