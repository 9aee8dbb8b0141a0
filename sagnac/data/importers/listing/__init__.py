"""Step 1, list: deciding what a path is (a file, class folders, a manifest or an event log), and what it names."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import median

from sagnac.data import units
from sagnac.data.importers import tables
from sagnac.data.importers.inputs import TIME_CODES, Entry, Findings, ImportOptions, Listing, Source, channel_span, some
from sagnac.data.importers.listing import published
from sagnac.data.importers.listing.folders import DATE, LABEL_LISTS, list_folders, walk
from sagnac.data.importers.listing.manifest import list_manifest
from sagnac.data.schema import clean_name
from sagnac.errors import SagnacError, suggest


def list_inputs(path: Path, events: Path | None, options: ImportOptions, findings: Findings) -> Listing:
    for given in filter(None, (path, events)):
        if not given.exists():
            raise SagnacError(f"{given}: no such file or folder; check the path")
        if given.suffix.casefold() in (".xlsx", ".xls", ".ods"):
            raise SagnacError(f"{given}: it is a spreadsheet; save it as CSV UTF-8")
        if given.suffix.casefold() in (".zip", ".rar", ".7z", ".tar", ".gz", ".tgz") and given.is_file():
            raise SagnacError(f"{given}: it is an archive; unpack it and name the folder")
    if path.suffix == ".zarr":
        raise SagnacError(f"{path}: it is a dataset already; give it to `sagnac info` or `sagnac bench`")
    if path.name.casefold() in LABEL_LISTS:
        path = path.parent
    if events is not None:
        listing = list_manifest(events, path, options, findings)
    elif path.is_file() and path.suffix.casefold() in (".csv", ".tsv", ".txt") and tables.kind_of(path) != "matrix":
        listing = list_manifest(path, None, options, findings)
    else:
        listing = _list_files(path, options, findings)
    return _renamed(_completed(listing, path, options, findings), options.rename)


def list_recordings(path: Path, options: ImportOptions, findings: Findings, outputs: Collection[Path]) -> Listing:
    """The files of one record. In a folder, names of classes, logs, models and `outputs` say nothing."""
    if not path.is_dir():
        return list_inputs(path, None, options, findings)
    contents = walk(path, options, findings)
    models = {Path(name).with_name("arrays.npz") for name in contents.others if Path(name).name == "model.json"}

    def is_ours(name: str) -> bool:
        return Path(name) in models or ".partial/" in name or (path / name).resolve() in outputs

    sources = [source for source in contents.recordings if not is_ours(source.name)]
    if ignored := [name for name in contents.others if not is_ours(name)]:
        findings.assume(f"these files are not recordings: {some(ignored)}")
    return _completed(Listing(sources, [Entry(source) for source in sources]), path, options, findings)


def _completed(listing: Listing, path: Path, options: ImportOptions, findings: Findings) -> Listing:
    if options.name_time is not None:
        listing = _with_name_times(listing, options, findings)
    if not listing.sources:
        if findings.bad:
            raise findings.refusal(can_skip=False)
        raise SagnacError(f"{path}: no MAT, NPY, NPZ, HDF5, WAV, CSV or interrogator files are there; check the path")
    if options.channels is not None:
        place = channel_span(options.channels)
        listing = replace(listing, entries=[entry._replace(place=entry.place or place) for entry in listing.entries])
    return published.with_bjtu_names(listing, findings)


def _list_files(path: Path, options: ImportOptions, findings: Findings) -> Listing:
    contents = walk(path, options, findings)
    if listing := published.list_published(contents.recordings, findings):
        label = None if options.label is None else clean_name(options.label)
        return (
            listing if label is None else replace(listing, entries=[e._replace(label=label) for e in listing.entries])
        )
    manifests = [table for table in contents.manifests if "/" not in table.name]
    if manifests and options.layout is None and options.label is None:
        if len(manifests) > 1:
            names = some([table.name for table in manifests])
            raise SagnacError(
                f"{path}: it holds several manifests or logs ({names}); import one of them, or name it with --events"
            )
        findings.assume(f"{manifests[0].name} lists what to import (--layout or --label would ignore it)")
        listing = list_manifest(Path(manifests[0].path), None, options, findings)
        listed = {name for source in listing.sources for name in (source.path, source.sagnac_path)}
        if unlisted := [source.name for source in contents.recordings if source.path not in listed]:
            findings.note(f"{manifests[0].name} does not list these files, which are left out: {some(unlisted)}.")
        return listing
    if ignored := [table.name for table in contents.manifests] + [name for name in contents.others if "." in name]:
        findings.note(f"These files are not taken for recordings: {some(ignored)}.")
    return list_folders(path, contents, options, findings)


def _with_name_times(listing: Listing, options: ImportOptions, findings: Findings) -> Listing:
    """`listing` with the start that `--name-time` finds in each file's name. A name that gives none is bad."""
    pattern = options.name_time or ""
    shape = re.sub(r"%(.)|(.)", lambda part: TIME_CODES[part[1]] if part[1] else re.escape(part[2]), pattern)
    starts: dict[Source, datetime] = {}
    for source in listing.sources:
        name = "/".join(Path(source.path).parts[-1 - pattern.count("/") :])
        found = set()
        for match in re.finditer(rf"(?<!\d)(?=({shape})(?!\d))", name):
            with suppress(ValueError):
                found.add(datetime.strptime(match[1], pattern))
        if len(found) == 1:
            starts[source] = found.pop()
        else:
            fault = (
                "fits several parts of its name; add what stands beside the time" if found else "does not fit its name"
            )
            findings.bad[source.name] = f"--name-time {pattern} {fault}"
    if not options.names_give_dates:
        starts = _dated(starts, {entry.source: entry.day for entry in listing.entries}, options, findings)
    findings.assume(f"names give the start of each file, in {options.timezone} (--timezone)")
    timed = {}
    for source, start in starts.items():
        try:
            timed[source] = source._replace(start_ns=units.clock_ns(start.isoformat(), "", options.timezone))
        except units.BadCell as cause:
            findings.bad[source.name] = f"its name gives {start}, and {cause}"
    entries = [
        entry._replace(source=entry.source and timed.get(entry.source, entry.source)) for entry in listing.entries
    ]
    return replace(listing, sources=list(timed.values()), entries=entries)


def _dated(
    starts: dict[Source, datetime], days: dict[Source | None, str], options: ImportOptions, findings: Findings
) -> dict[Source, datetime]:
    """Times of day on the date that `--date`, a manifest or a folder gives, or else in 1970."""
    by_date: dict[date, dict[Source, datetime]] = {}
    for source, start in starts.items():
        names = (days.get(source, ""), *Path(source.path).parts[-2 : -3 - source.name.count("/") : -1])
        named = next((date.fromisoformat(re.sub(r"\D", "", name)) for name in names if DATE.fullmatch(name)), None)
        if not (day := options.date or named):
            findings.assume("the names give no date, so start times are on 1970-01-01 and the day is unknown (--date)")
        day = day or date(1970, 1, 1)
        by_date.setdefault(day, {})[source] = datetime.combine(day, start.timetz())
    for same_day in by_date.values():
        times = sorted(same_day.values())
        steps = [later - earlier for earlier, later in pairwise(times)]
        if steps and max(steps) > timedelta(hours=12):
            overnight = times[0] + timedelta(days=1) - times[-1]
            usual = median(step.total_seconds() for step in sorted(steps)[:-1] or [timedelta(minutes=10)])
            if overnight.total_seconds() <= 1.5 * usual:
                findings.assume("files that run on through midnight end on the next day")
                evening = times[steps.index(max(steps)) + 1]
                same_day.update({key: at + timedelta(days=1) for key, at in same_day.items() if at < evening})
    dated = {source: start for same_day in by_date.values() for source, start in same_day.items()}
    return {source: dated[source] for source in starts}


def _renamed(listing: Listing, rename: dict[str, str]) -> Listing:
    labels = dict.fromkeys(entry.label for entry in listing.entries if entry.label)
    rename = {clean_name(old): clean_name(new) for old, new in rename.items()}
    for old in rename.keys() - labels.keys():
        raise SagnacError(f"--rename: no class is called {old}; {suggest(old, labels)}")
    if not rename:
        return listing
    entries = [entry._replace(label=rename.get(entry.label, entry.label)) for entry in listing.entries]
    return replace(listing, entries=entries)
