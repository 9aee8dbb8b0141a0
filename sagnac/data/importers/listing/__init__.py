"""Step 1, list: deciding what a path is (a file, class folders, a manifest or an event log), and what it names."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from sagnac.data.importers import tables
from sagnac.data.importers.inputs import Entry, Findings, ImportOptions, Listing, channel_span, some
from sagnac.data.importers.listing import published
from sagnac.data.importers.listing.folders import list_folders, walk
from sagnac.data.importers.listing.label_lists import LABEL_LISTS
from sagnac.data.importers.listing.manifest import list_manifest
from sagnac.data.importers.listing.name_times import with_name_times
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
        listing = with_name_times(listing, options, findings)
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


def _renamed(listing: Listing, rename: dict[str, str]) -> Listing:
    labels = dict.fromkeys(entry.label for entry in listing.entries if entry.label)
    rename = {clean_name(old): clean_name(new) for old, new in rename.items()}
    for old in rename.keys() - labels.keys():
        raise SagnacError(f"--rename: no class is called {old}; {suggest(old, labels)}")
    if not rename:
        return listing
    entries = [entry._replace(label=rename.get(entry.label, entry.label)) for entry in listing.entries]
    return replace(listing, entries=entries)
