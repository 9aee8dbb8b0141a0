"""Public datasets whose layouts are known: their classes and recordings, and what their files leave unstated."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

import h5py
import numpy as np

from sagnac.data.importers.inputs import Entry, Findings, Listing, Source, Span, some
from sagnac.errors import SagnacError

BJTU_CLASSES = ("background", "dig", "knock", "water", "shake", "walk")
"""In the order in which its lists number them."""

# The name never gives the class: 192 background files have "walk" or "steps" in theirs.
_BJTU_NAME = re.compile(r"(?P<recording>(?P<day>\d{6})_.*?)_data_\d+\b.*\.(mat|npy|npz|h5|hdf5)$", re.IGNORECASE)
_TOMASOV_SAMPLES, _TOMASOV_STEP, _TOMASOV_WINDOW = "Acquisition/Raw[0]/RawData", 2048, 8192
_MOST_WINDOWS = 10_000_000
_POLYU_PADDING, _POLYU_SPLITS = 41, {1: "train", 2: "train", 3: "test"}
_MOST_TRIED = 8
"""Files that are opened to recognise a layout. Some of a download may be damaged."""


def is_bjtu(names: list[str]) -> bool:
    """The dataset of Cao, Su, Jin and Yu (Results in Optics, 2023, 100372) is known by its file names."""
    return 2 * sum(_BJTU_NAME.match(PurePath(name).name) is not None for name in names) > len(names)


def with_bjtu_names(listing: Listing, findings: Findings) -> Listing:
    if not is_bjtu([source.name for source in listing.sources]):
        return listing
    findings.assume("names such as 220112_..._data_7 are the BJTU dataset's, and give the day and the recording")
    entries = [_with_bjtu_recording(entry) for entry in listing.entries]
    return replace(listing, entries=entries, defaults={"sample_rate_hz": 10_000.0, "quantity": "intensity"})


def _with_bjtu_recording(entry: Entry) -> Entry:
    if entry.source is None:
        return entry
    if (parsed := _BJTU_NAME.match(PurePath(entry.source.name).name)) is None:
        return entry if entry.recording else entry._replace(recording=entry.source.name, is_guessed=True)
    return entry._replace(recording=entry.recording or parsed["recording"], day=entry.day or parsed["day"])


def list_published(sources: list[Source], findings: Findings) -> Listing | None:
    """The listing of a dataset that keeps its labels within its files; None if `sources` are not of one."""
    listing = _list_tomasov(sources, findings) or _list_polyu(sources, findings)
    if listing is not None and not listing.entries:
        raise findings.refusal(can_skip=False) if findings.bad else SagnacError("no mask marks a window; check them")
    return listing


def _list_tomasov(sources: list[Source], findings: Findings) -> Listing | None:
    """Tomasov et al. (Scientific Data 12, 793): CLASS/NAME.h5, whose labelled windows NAME.npy marks."""
    records = [source for source in sources if source.path.endswith(".h5")]
    masks = {source.path.removesuffix(".npy"): source for source in sources if source.path.endswith(".npy")}
    pairs = [(record, masks[stem]) for record in records if (stem := record.path.removesuffix(".h5")) in masks]
    if not any(_tomasov_mask(*pair) is not None for pair in pairs[:_MOST_TRIED]):
        return None
    findings.assume("NAME.npy beside NAME.h5 marks windows of 8,192 samples on one channel, as in Tomasov's dataset")
    entries: list[Entry] = []
    for record in records:
        mask, label = masks.pop(record.path.removesuffix(".h5"), None), Path(record.path).parent.name
        if mask is None or (marked := _tomasov_mask(record, mask)) is None:
            findings.bad[record.name] = "it or its mask of (block, locus), NAME.npy, is missing or cannot be read"
            continue
        if len(entries) + marked.sum() > _MOST_WINDOWS:
            raise SagnacError(f"{mask.name}: the masks mark over {_MOST_WINDOWS:,} windows, the limit; import fewer")
        recording = f"{label}/{Path(record.path).stem}"
        for block in np.flatnonzero(marked.any(axis=1)).tolist():
            time = Span("sample", block * _TOMASOV_STEP, block * _TOMASOV_STEP + _TOMASOV_WINDOW)
            places = (Span("channel", locus, locus + 1) for locus in np.flatnonzero(marked[block]).tolist())
            entries += [Entry(record, label, recording, time=time, place=place, row=mask.name) for place in places]
    findings.bad.update({mask.name: "the HDF5 file that it is the mask of is missing" for mask in masks.values()})
    defaults = {"sample_rate_hz": 20_000.0, "channel_spacing_m": 1.021, "background_class": "regular"}
    return Listing([record for record in records if record.name not in findings.bad], entries, True, defaults=defaults)


def _tomasov_mask(record: Source, mask: Source) -> np.ndarray | None:
    """The blocks of a mask whose windows lie within the record; None if the two do not fit."""
    with suppress(OSError, KeyError, ValueError, EOFError), h5py.File(record.path, "r") as file:
        (n_samples, n_loci), marked = file[_TOMASOV_SAMPLES].shape, np.load(mask.path, mmap_mode="r")
        if marked.shape[1:] == (n_loci,) and len(marked) <= n_samples // _TOMASOV_STEP + 1:
            return marked[: max(0, (n_samples - _TOMASOV_WINDOW) // _TOMASOV_STEP + 1)].astype(bool)
    return None


def is_polyu(file: h5py.File) -> bool:
    """A class file of PolyU's DAS-Perimeter-Benchmark. Its one-channel view, `waveforms`, is scaled otherwise."""
    has_all = all(name in file for name in ("instances", "group_id", "normalization_min", "normalization_max"))
    return has_all and "waveforms" not in file and getattr(file["instances"], "ndim", 0) == 3


def polyu_padding(file: h5py.File) -> int:
    return int(np.argmax(np.ravel(file["valid_data_mask"]))) if "valid_data_mask" in file else _POLYU_PADDING


def _list_polyu(sources: list[Source], findings: Findings) -> Listing | None:
    files = [source for source in sources if source.path.endswith(".mat")]
    files = [source for source in files if Path(source.path).parent.name == "spatiotemporal"] or files
    if not any(map(_polyu_instances, files[:_MOST_TRIED])):
        return None
    findings.assume("each MAT file holds the instances of one class, as in PolyU's dataset; validation joins training")
    if others := [source.name for source in sources if source not in files]:
        findings.note(f"These are not among PolyU's class files, and are left out: {some(others)}.")
    found = {source: _polyu_instances(source) for source in files}
    findings.bad.update({source.name: "it is damaged, or not a class file" for source in files if not found[source]})
    defaults = {"sample_rate_hz": 2000.0, "channel_spacing_m": 1.0}
    entries = [entry for instances in found.values() for entry in instances]
    return Listing([source for source in files if found[source]], entries, True, defaults=defaults)


def _polyu_instances(source: Source) -> list[Entry]:
    """An entry for each instance, as a span of all the instances laid end to end."""
    with suppress(OSError, KeyError, ValueError), h5py.File(source.path, "r") as file:
        if is_polyu(file):
            label, (count, _, length), padding = Path(source.path).stem, file["instances"].shape, polyu_padding(file)
            groups = [
                "".join(map(chr, np.ravel(file[group]))) if isinstance(group, h5py.Reference) else f"{group:.15g}"
                for group in np.ravel(file["group_id"])
            ]
            splits = (
                [_POLYU_SPLITS[code] for code in np.ravel(file["split_code"])] if "split_code" in file else [""] * count
            )
            spans = [Span("sample", start + padding, start + length) for start in range(0, count * length, length)]
            return [
                Entry(source, label, f"{label}/{group}", split=split, time=span, row=source.name)
                for group, split, span in zip(groups, splits, spans, strict=True)
            ]
    return []
