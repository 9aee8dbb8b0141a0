"""Finding the files in folders, and reading classes, splits and days from the folders' names."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sagnac.data.importers.inputs import (
    ALL_EXTENSIONS,
    BINARY_EXTENSIONS,
    EXTENSIONS,
    TEXT_EXTENSIONS,
    Entry,
    Findings,
    ImportOptions,
    Listing,
    Source,
    some,
    split_named,
)
from sagnac.data.importers.listing import published
from sagnac.data.importers.listing.label_lists import LABEL_LISTS, check_against_list
from sagnac.data.importers.tables import kind_of
from sagnac.data.schema import clean_name
from sagnac.errors import SagnacError

MAX_FILES = 2_000_000


_LITTER = re.compile(r"\..*|~\$.*|__macosx|__pycache__|\$recycle\.bin|thumbs\.db|desktop\.ini|.*\.zarr(\.partial)?")
_UNFINISHED = (".crdownload", ".part", ".download", ".downloading", ".partial", ".aria2")
Folders = tuple[str, ...]

_NUMBERED = re.compile(r"([0-9]{1,2})_(.+)")
DATE = re.compile(r"(19|20)\d\d([-_.]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])")


@dataclass
class Contents:
    recordings: list[Source] = field(default_factory=list)
    label_lists: list[Source] = field(default_factory=list)
    manifests: list[Source] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def walk(root: Path, options: ImportOptions, findings: Findings) -> Contents:
    """The files at or below `root`, by kind, in the order that a person would number them."""
    if not root.is_dir():
        return Contents([Source(str(root), clean_name(root.name))])
    contents, doubtful = Contents(), set()
    for count, source in enumerate(_files(str(root), "", set(), findings)):
        if count == MAX_FILES:
            raise SagnacError(f"{root}: it holds over {MAX_FILES:,} files, which is the limit; name a folder within it")
        name = source.name.rpartition("/")[2].casefold()
        if name.endswith(EXTENSIONS) or (options.dtype and name.endswith(BINARY_EXTENSIONS)):
            contents.recordings.append(source)
        elif name in LABEL_LISTS:
            contents.label_lists.append(source)
        elif (kind := _kind_of_text(source)) == "matrix" or name.endswith(BINARY_EXTENSIONS):
            contents.recordings.append(source)
            doubtful.add(source)
        elif kind == "labels" and not name.endswith(".txt"):
            contents.manifests.append(source)
        elif name.endswith(_UNFINISHED) and any(f"{extension}." in name for extension in ALL_EXTENSIONS):
            findings.bad[source.name] = "it is an unfinished download"
        else:
            contents.others.append(source.name)
    if beside := _beside_recordings(doubtful, contents.recordings):
        contents.others += [source.name for source in contents.recordings if source in beside]
        contents.recordings = [source for source in contents.recordings if source not in beside]
    return contents


def _kind_of_text(source: Source) -> str:
    """A CSV file that is empty or cannot be opened counts as a matrix, so that it is named as bad."""
    path = Path(source.path)
    if path.suffix.casefold() not in TEXT_EXTENSIONS:
        return "other"
    with suppress(OSError):
        if path.stat().st_size:
            return kind_of(path)
    return "matrix" if path.suffix.casefold() == ".csv" else "other"


def _beside_recordings(doubtful: set[Source], sources: list[Source]) -> set[Source]:
    """Tables of positions or times, and unknown binary files, lie beside recordings too: at the top, or named alike."""
    stems = {source.name.rpartition(".")[0] for source in sources if source not in doubtful}
    has_others = bool(stems) or any("/" in source.name for source in sources)
    return {
        source
        for source in doubtful
        if (has_others and "/" not in source.name)
        or source.name.rpartition(".")[0] in stems
        or (stems and _kind_of_text(source) != "matrix")
    }


def _files(folder: str, prefix: str, seen: set[str], findings: Findings) -> Iterator[Source]:
    seen.add(os.path.realpath(folder))
    try:
        found = sorted(os.scandir(folder), key=lambda entry: natural_order(entry.name))
    except OSError as error:
        findings.bad[prefix or folder] = f"it cannot be opened ({error.strerror})"
        return
    for entry in found:
        name = prefix + clean_name(entry.name)
        if _LITTER.fullmatch(entry.name.casefold()):
            continue
        if not entry.is_dir():
            if entry.is_file() or not Path(entry.path).exists():  # a broken link is a missing file; a pipe is no file
                yield Source(entry.path, name)
        elif os.path.realpath(entry.path) not in seen:
            yield from _files(entry.path, f"{name}/", seen, findings)


def natural_order(name: str) -> tuple[str, str]:
    """A sort key under which `take_2` comes before `take_10`."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name.casefold()), name


def list_folders(root: Path, contents: Contents, options: ImportOptions, findings: Findings) -> Listing:
    """An entry for each file, ordered by class folder and then by name."""
    folders = [tuple(source.name.split("/")[:-1]) for source in contents.recordings]
    if options.layout is not None:
        levels = options.layout.split("/")
        if levels[-1] == "recording" and all(len(path) == len(levels) - 1 for path in folders):  # it names the file
            folders = [tuple(source.name.split("/")) for source in contents.recordings]
        meanings = {path: _by_layout(root, path, options.layout) for path in set(folders)}
    else:
        is_bjtu = published.is_bjtu([source.name for source in contents.recordings])
        meanings = _by_convention(root, set(folders), is_bjtu=is_bjtu, has_label=options.label is not None)
    if any(meaning.label.casefold() == "train" for meaning in meanings.values()) and options.layout is None:
        findings.assume("the folder called train is a class, as those beside it are (--layout)")
    if any(
        name.casefold().startswith(("val", "dev")) and split_named(name) and meaning.split
        for path, meaning in meanings.items()
        for name in path
    ):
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
    number_or_name = natural_order(_respelt(entry.label))[0]
    return number_or_name, entry.day, entry.recording, natural_order(entry.source.name.rpartition("/")[2])[0]


def _respelt(folder: str) -> str:
    """The BJTU download misspells a folder's name."""
    return folder.replace("backgroud", "background")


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
    classes = _split_names_among_classes(root, paths)
    sides = {path: [name for name in path[: len(path) - (path in classes)] if split_named(name)] for path in paths}
    rest = {path: tuple(name for name in path if not split_named(name) and not DATE.fullmatch(name)) for path in paths}
    rest |= {path: (*rest[path], path[-1]) for path in classes}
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
            day=next((name for name in path if DATE.fullmatch(name)), ""),
            split=next(filter(None, map(split_named, (*reversed(sides[path]), *above))), ""),
        )
        for path, names in rest.items()
    }


def _split_names_among_classes(root: Path, paths: set[Folders]) -> set[Folders]:
    """Folders called train that hold a railway's trains: they lie beside classes, and beside no test folder."""
    found = set()
    for path in (path for path in paths if path and split_named(path[-1])):
        beside = {other[-1] for other in paths if other and other[:-1] == path[:-1] and not DATE.fullmatch(other[-1])}
        sides = {split_named(name) for name in beside}
        if None in sides or (path[-1].casefold() == "train" and any(map(split_named, path[:-1]))):
            if path[-1].casefold() != "train" or "test" in sides:
                raise SagnacError(
                    f"{root.joinpath(*path)}: it lies beside class folders, so {path[-1]} could be a split or a class; "
                    "say which with --layout, such as --layout label, or move it"
                )
            found.add(path)
    return found


def _class_names(folders: set[str]) -> dict[str, str]:
    """Folder names without a prefix that only orders them. The numbers in 5_ton_truck, 10_m and 20_m are no prefix."""
    spelt = {folder: _respelt(folder) for folder in folders}
    numbered = {name: found for name in spelt.values() if (found := _NUMBERED.fullmatch(name))}
    numbers = {int(found[1]) for found in numbered.values()}
    is_counted = len(numbers) > 1 and min(numbers) < 2 and max(numbers) - min(numbers) < len(numbers)
    is_uniform = (
        numbered.keys() == set(spelt.values()) - {""} and len({len(found[1]) for found in numbered.values()}) == 1
    )
    bare = {name: found[2] for name, found in numbered.items() if name[0] == "0" or is_counted or is_uniform}
    uses = Counter(bare.values())
    return {folder: bare[name] if name in bare and uses[bare[name]] == 1 else name for folder, name in spelt.items()}
