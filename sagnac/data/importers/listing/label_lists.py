"""A `label.txt` that lists files and their classes, checked against what the folders hold."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from sagnac.data.importers.inputs import ALL_EXTENSIONS, Entry, Findings, Source, some
from sagnac.data.importers.listing import published
from sagnac.data.importers.tables import read_text
from sagnac.data.schema import clean_name

LABEL_LISTS = ("label.txt", "labels.txt")
_LINE = re.compile(
    rf"""["']?(?P<path>.+(?:{"|".join(map(re.escape, ALL_EXTENSIONS))}))["']?(?:[\s,;]+(?P<key>.+))?""", re.I
)


def check_against_list(label_list: Source, entries: list[Entry], findings: Findings) -> list[Entry]:
    """Report missing files and disputed classes. The list gives a class only to files that no folder labels."""
    home = label_list.name.rpartition("/")[0]
    prefix = f"{home}/" if home else ""
    files = {
        index: entry.source.name
        for index, entry in enumerate(entries)
        if entry.source and entry.source.name.startswith(prefix)
    }
    lines = _read(label_list, findings)
    matched = _match(lines, {index: name.removeprefix(prefix) for index, name in files.items()})
    for path in lines.keys() - matched.keys():
        findings.bad[prefix + path] = f"it is missing, though {label_list.name} lists it"
    if lines and (unlisted := [files[index] for index in sorted(files.keys() - set(matched.values()))]):
        findings.note(f"{label_list.name} does not list these files, which are imported too: {some(unlisted)}.")
    keys = {index: lines[path] for path, index in sorted(matched.items(), key=lambda pair: pair[1]) if lines[path]}
    classes = _classes_of_keys([(key, entries[index].label) for index, key in keys.items()], list(files.values()))
    entries = list(entries)
    for index, key in keys.items():
        listed = classes.get(key, key)
        if not entries[index].label:
            entries[index] = entries[index]._replace(label=listed)
        elif entries[index].label != listed:
            findings.note(
                f"{files[index]}: {label_list.name} and its folder disagree on its class; the list says {listed} "
                f"({key}), and the folder's {entries[index].label} is used."
            )
    return entries


def _read(label_list: Source, findings: Findings) -> dict[str, str]:
    """The class key of each listed path. Lines that name no file, such as a title, say nothing."""
    lines: dict[str, str] = {}
    for line in read_text(Path(label_list.path)).splitlines():
        if found := _LINE.fullmatch(clean_name(line.replace("\ufeff", ""))):
            path = "/".join(part for part in re.split(r"[\\/]", found["path"]) if part not in ("", "."))
            key = (found["key"] or "").strip("\"',; ")
            if lines.setdefault(path, key) != key:
                findings.note(f"{label_list.name} lists {path} twice, and the two lines disagree on its class.")
    return lines


def _match(lines: dict[str, str], files: dict[int, str]) -> dict[str, int]:
    """The file of each listed path: the one at that path, or else the only unclaimed one of that name."""
    by_path = {name.casefold(): index for index, name in files.items()}
    matched = {path: by_path[path.casefold()] for path in lines if path.casefold() in by_path}
    by_name = defaultdict(list)
    for index in files.keys() - set(matched.values()):
        by_name[files[index].rpartition("/")[2].casefold()].append(index)
    for path in lines:
        if path not in matched and len(found := by_name[path.rpartition("/")[2].casefold()]) == 1:
            matched[path] = found.pop()
    return matched


def _classes_of_keys(pairs: list[tuple[str, str]], names: list[str]) -> dict[str, str]:
    """What each number means: BJTU's own numbering, or the folder that most files with that number are in."""
    labels = {label for _, label in pairs} - {""}
    if published.is_bjtu(names) and labels.issubset(published.BJTU_CLASSES):
        return {str(number): name for number, name in enumerate(published.BJTU_CLASSES)}
    classes: dict[str, str] = {}
    for (key, label), _ in Counter(pairs).most_common():
        if label and key not in labels and key not in classes and label not in classes.values():
            classes[key] = label
    return classes
