"""Importing recordings: list the files, probe them all, plan the segments, and write them."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from sagnac.data.health import health_warnings
from sagnac.data.importers import reading
from sagnac.data.importers.inputs import Findings, ImportOptions, Listing, read_options
from sagnac.data.importers.listing import list_inputs, published
from sagnac.data.importers.planning import Plan, agree, plan_segments
from sagnac.data.importers.reading import Probed, find_damage, probe_files
from sagnac.data.importers.writing import Existing, append_plan, write_plan
from sagnac.data.schema import UNKNOWN, Header, find_background
from sagnac.errors import SagnacError
from sagnac.jobs import is_on_cluster, output_path, partial_path, refuse_existing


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
    quantity, units, channel_spacing_m, variable, time_axis, sagnac_channel, sagnac_rate_hz, segment_length,
    segment_channels, whole, layout, label, rename, background_class, unlogged, margin_s, timezone and skip_bad.
    """
    settings = read_options(options)
    if append and (overwrite or output is None):
        raise SagnacError("--append needs the dataset to add to as its output, and excludes --overwrite")
    if settings.whole and settings.segment_length is not None:
        raise SagnacError("--whole and --segment-length exclude each other; give one")
    target = output_path(output, f"{Path(path).resolve().stem or 'dataset'}.zarr")
    old = Existing(target) if append and target.exists() else None
    if old is None:
        refuse_existing(target, overwrite)
    findings = Findings()
    listing = list_inputs(_absolute(path), None if events is None else _absolute(events), settings, findings)
    plan = partial(_plan, listing, settings, old.header if old else None, findings)
    write = partial(append_plan, old=old) if old else partial(write_plan, output=target, overwrite=overwrite)
    # A cluster's workers could go on writing an attempt that was given up, and an attempt that may replace the
    # output would discard the unfinished work of a second one.
    may_retry = not is_on_cluster() and not ((overwrite or append) and partial_path(target).exists())
    try:
        dataset = _import(probe_files(listing.sources, settings), plan, write, may_retry)
    finally:
        reading.release_memory()
    for warning in health_warnings(dataset.attrs["health"]) if "health" in dataset.attrs else ():
        logging.getLogger("sagnac").warning("%s", warning)
    return dataset


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (a link keeps its own name)


def _import(
    probed: Probed,
    make_plan: Callable[[Probed], tuple[Plan, Findings]],
    write: Callable[[Plan], xr.Dataset],
    may_retry: bool,
) -> xr.Dataset:
    """Unpacking is most of the work, so the first attempt does it only once, as it writes.

    If that attempt fails in any way, damaged files may be the cause, and all must be named: they are found, and the
    import is planned again with them as bad.
    """
    if may_retry:
        try:
            plan, findings = make_plan(probed)
            for source, cause in find_damage(probed, probed.keys() - plan.sources).items():
                raise SagnacError(f"{source.name}: {cause}")
            findings.tell()
            return write(plan)
        except SagnacError:
            if not (damage := find_damage(probed, probed)):
                raise
    else:
        damage = find_damage(probed, probed)
    plan, findings = make_plan({**probed, **damage})
    findings.tell()
    return write(plan)


def _plan(
    listing: Listing, options: ImportOptions, old: Header | None, so_far: Findings, probed: Probed
) -> tuple[Plan, Findings]:
    findings = deepcopy(so_far)
    listing, defaults = published.apply(listing, findings)
    findings.bad.update({source.name: found for source, found in probed.items() if isinstance(found, str)})
    parts = [part for found in probed.values() if not isinstance(found, str) for part in found]
    plan = plan_segments(listing, agree(parts, options, defaults, findings), options, findings)
    return replace(plan, header=_completed(plan.header, old, options, findings)), findings


def _completed(header: Header, old: Header | None, options: ImportOptions, findings: Findings) -> Header:
    """`header` with its background class, and with the record of how it was imported."""
    classes = list(dict.fromkeys((*(old.classes if old else ()), *header.classes)))
    background = find_background(classes, options.background_class or (old.background_class if old else None))
    if classes and background is None:
        findings.assume("no class is background, so NAR and FNR do not apply (--background)")
    if header.sample_rate_hz is None:
        findings.assume("the rate is unknown, so frequencies are in cycles a sample (--sample-rate)")
    if header.quantity == UNKNOWN:
        findings.assume("the quantity is unknown (--quantity)")
    spellings = Counter(name.casefold() for name in classes)
    if alike := [name for name in classes if spellings[name.casefold()] > 1]:
        raise SagnacError(
            f"the classes {', '.join(alike)} differ only in case; join them with --rename {alike[1]}={alike[0]}, "
            "or rename one to keep them apart"
        )
    attrs = {
        "settings": options.model_dump(mode="json", exclude_none=True),
        "assumptions": findings.assumptions,
        "notes": findings.notes,
        "skipped": dict(sorted(findings.bad.items())),
    }
    return replace(header, background_class=background, attrs=attrs)
