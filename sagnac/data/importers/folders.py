"""Reading classes, splits and days from the names of folders."""

import re
from collections import Counter
from pathlib import Path

from sagnac.data.importers import bjtu
from sagnac.data.importers.entries import Entry, Findings, Listing, Source, clean_name, some, split_named
from sagnac.data.importers.label_lists import check_against_list
from sagnac.data.importers.options import ImportOptions
from sagnac.data.importers.walking import Contents, natural_order
from sagnac.errors import SagnacError

Folders = tuple[str, ...]

_NUMBERED = re.compile(r"[0-9]{1,2}_(.+)")
_DATE = re.compile(r"(19|20)\d\d([-_.]?)(0[1-9]|1[0-2])\2([0-2]\d|3[01])")


def list_folders(root: Path, contents: Contents, options: ImportOptions, findings: Findings) -> Listing:
    """An entry for each file, ordered by class folder and then by name."""
    folders = [tuple(source.name.split("/")[:-1]) for source in contents.recordings]
    if options.layout is not None:
        meanings = {path: _by_layout(root, path, options.layout) for path in set(folders)}
    else:
        is_bjtu = bjtu.is_layout([source.name for source in contents.recordings])
        meanings = _by_convention(root, set(folders), is_bjtu=is_bjtu, has_label=options.label is not None)
    if any(name.casefold().startswith(("val", "dev")) and split_named(name) for path in meanings for name in path):
        findings.assume("validation folders are training data, from which `bench` draws its own validation set")
    entries = [
        meanings[path]._replace(source=source) for source, path in zip(contents.recordings, folders, strict=True)
    ]
    entries.sort(key=_place_in_order)
    names = _class_names({entry.label for entry in entries})
    entries = [entry._replace(label=names[entry.label]) for entry in entries]
    for label_list in contents.label_lists:
        entries = check_against_list(label_list, entries, findings)
    if options.label is not None:
        entries = [entry._replace(label=clean_name(options.label)) for entry in entries]
    loose = [entry.source.name for entry in entries if entry.source and not entry.label]
    if 0 < len(loose) < len(entries):
        findings.note(f"These files are in no class folder, and have no label: {some(loose)}.")
    is_in_classes = options.label is None and any(entry.label for entry in entries)
    return Listing(contents.recordings, entries, file_is_segment=is_in_classes)


def _place_in_order(entry: Entry) -> tuple[object, ...]:
    assert isinstance(entry.source, Source)
    number_or_name = natural_order(entry.label.replace("backgroud", "background"))[0]
    return number_or_name, entry.day, entry.recording, natural_order(entry.source.name.rpartition("/")[2])[0]


def _by_layout(root: Path, path: Folders, layout: str) -> Entry:
    levels = layout.split("/")
    if len(path) != len(levels):
        raise SagnacError(
            f"{root.joinpath(*path)}: its files lie {len(path)} folders deep, and --layout names {len(levels)}; "
            "move them, or list the files in a manifest"
        )
    named = dict(zip(levels, path, strict=True))
    if (split := split_named(named["split"]) if "split" in named else "") is None:
        raise SagnacError(f"{root.joinpath(*path)}: {named['split']} is not train or test; check --layout")
    # take1 under dig and take1 under walk are two takes, but a take stays one across train and test.
    take = path[: levels.index("recording") + 1] if "recording" in levels else ()
    recording = "/".join(name for name, level in zip(take, levels, strict=False) if level != "split")
    return Entry(None, named.get("label", ""), recording, named.get("day", ""), split)


def _by_convention(root: Path, paths: set[Folders], *, is_bjtu: bool, has_label: bool) -> dict[Folders, Entry]:
    """Folders named like a split or a date are that. One more level may differ between files, and it is the class."""
    home = root if root.is_dir() else root.parent
    rest = {path: tuple(name for name in path if not split_named(name) and not _DATE.fullmatch(name)) for path in paths}
    filled = [names for names in rest.values() if names]
    while filled and len({names[0] for names in filled}) == 1 and all(len(names) > 1 for names in filled):
        filled = [names[1:] for names in filled]  # a folder that wraps everything, as unpacking an archive leaves
    if not (is_bjtu or has_label) and (deep := [names for names in filled if len(names) > 1]):
        raise SagnacError(
            f"{root}: in {'/'.join(min(deep))}, either folder could name the class; say what each level of folders is "
            "with --layout, such as --layout label/recording or --layout day/label"
        )
    own_label = clean_name(home.name) if is_bjtu and _NUMBERED.fullmatch(home.name) else ""
    above = (home.parent.name if own_label else home.name,)
    return {
        path: Entry(
            None,
            label=names[-1] if names else own_label,
            day=next((name for name in path if _DATE.fullmatch(name)), ""),
            split=next(filter(None, map(split_named, (*reversed(path), *above))), ""),
        )
        for path, names in rest.items()
    }


def _class_names(folders: set[str]) -> dict[str, str]:
    """Folder names without their `NN_` prefix, unless it is all that tells two apart, as in 10_m and 20_m."""
    spelt = {folder: folder.replace("backgroud", "background") for folder in folders}
    bare = {name: found[1] if (found := _NUMBERED.fullmatch(name)) else name for name in spelt.values()}
    uses = Counter(short for name, short in bare.items() if short != name)
    return {folder: bare[name] if uses[bare[name]] == 1 else name for folder, name in spelt.items()}
