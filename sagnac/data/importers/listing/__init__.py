"""Step 1, list: deciding what a path is (a file, class folders, a manifest or an event log), and what it names."""

from dataclasses import replace
from pathlib import Path

from sagnac.data.importers.inputs import Findings, ImportOptions, Listing, clean_name, some
from sagnac.data.importers.listing.folders import LABEL_LISTS, TABLE_EXTENSIONS, list_folders, walk
from sagnac.data.importers.listing.manifest import list_manifest
from sagnac.data.importers.listing.tables import has_header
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
    elif path.is_file() and path.suffix.casefold() in (*TABLE_EXTENSIONS, ".txt"):
        listing = list_manifest(path, None, options, findings)
    else:
        listing = _list_files(path, options, findings)
    if not listing.sources:
        if findings.bad:
            raise findings.refusal(can_skip=False)
        raise SagnacError(f"{path}: no MAT, NPY, NPZ, HDF5 or interrogator files are there; check the path")
    return _renamed(listing, options.rename)


def _list_files(path: Path, options: ImportOptions, findings: Findings) -> Listing:
    contents = walk(path, findings)
    tables = [table for table in contents.tables if "/" not in table.name and has_header(Path(table.path))]
    if tables and options.layout is None and options.label is None:
        if len(tables) > 1:
            names = some([table.name for table in tables])
            raise SagnacError(
                f"{path}: it holds several manifests or logs ({names}); import one of them, or name it with --events"
            )
        findings.assume(f"{tables[0].name} lists what to import (--layout or --label would ignore it)")
        listing = list_manifest(Path(tables[0].path), None, options, findings)
        listed = {name for source in listing.sources for name in (source.path, source.sagnac_path)}
        if unlisted := [source.name for source in contents.recordings if source.path not in listed]:
            findings.note(f"{tables[0].name} does not list these files, which are left out: {some(unlisted)}.")
        return listing
    if ignored := [table.name for table in contents.tables] + [name for name in contents.others if "." in name]:
        findings.note(f"These files are of no kind that import reads: {some(ignored)}.")
    return list_folders(path, contents, options, findings)


def _renamed(listing: Listing, rename: dict[str, str]) -> Listing:
    labels = dict.fromkeys(entry.label for entry in listing.entries if entry.label)
    rename = {clean_name(old): clean_name(new) for old, new in rename.items()}
    for old in rename.keys() - labels.keys():
        raise SagnacError(f"--rename: no class is called {old}; {suggest(old, labels)}")
    entries = [entry._replace(label=rename.get(entry.label, entry.label)) for entry in listing.entries]
    return replace(listing, entries=entries)
