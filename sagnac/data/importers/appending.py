"""`import --append`: adding to a dataset the segments that it does not hold yet."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import xxhash

from sagnac.data import schema
from sagnac.data.blocks import Block, Signals, blocks_of
from sagnac.data.importers.inputs import some
from sagnac.data.importers.planning import ImportPlan
from sagnac.data.importers.planning.metadata import STATED, shown
from sagnac.data.importers.planning.tracks import SAME_RECORDING_WITHIN_S
from sagnac.data.importers.reading.record import is_same
from sagnac.data.importers.writing import digest_of, join_exactly, read_block, write_imported
from sagnac.data.schema import Header
from sagnac.data.store import VARIABLES, chunk_shape, written_variables
from sagnac.errors import SagnacError
from sagnac.jobs import building_folder, partial_path, run_units

_MUST_MATCH = {
    "n_channels": ("channel count", "--segment-channels"),
    "n_samples": ("segment length", "--segment-length"),
    "has_sagnac": ("Sagnac signal", "--sagnac-channel"),
    **STATED,
}


class ExistingDataset:
    """A dataset to add to, as it was when the import began."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.dataset = schema.open_dataset(path)
        added = sorted({*map(str, self.dataset.variables)} - {*VARIABLES})
        if added and not schema.is_simulated(self.dataset):
            raise SagnacError(
                f"{path}: import did not write {some(added)}, which --append could not fill and would lose; "
                "import to a new dataset, and give `bench` both"
            )
        if written_variables(path) is None or schema.is_simulated(self.dataset):
            raise SagnacError(
                f"{path}: --append adds only to datasets that import made; import to a new one, and give `bench` both"
            )
        self.state = self._identity()
        self.header = schema.describe(self.dataset)

    def _identity(self) -> tuple[int, int]:
        state = (self.path / "zarr.json").stat()
        return state.st_ino, state.st_mtime_ns

    def check_unchanged(self) -> None:
        if self._identity() != self.state:
            raise SagnacError(f"{self.path}: another command changed it meanwhile; repeat this one")


def existing_dataset(path: Path) -> ExistingDataset | None:
    if (partial_path(path) / "old").exists():
        # An append was killed as it swapped the two copies. Taking the lock settles that, and is then refused.
        with suppress(SagnacError), building_folder(path, {}, False, written_variables):
            pass
    return ExistingDataset(path) if path.exists() else None


def append_plan(plan: ImportPlan, old: ExistingDataset) -> xr.Dataset:
    header = _merged_header(old, plan.header)
    plan = replace(plan, header=replace(plan.header, dtype=header.dtype, sagnac_dtype=header.sagnac_dtype))
    old_table = schema.segment_table(old.dataset)
    is_new = _is_new(plan, old, old_table)
    if not is_new.all():
        logging.getLogger("sagnac").info(
            "%d of the %d segments are in the dataset already.", (~is_new).sum(), len(is_new)
        )
    if not is_new.any():
        return old.dataset
    _refuse_other_labels(plan, np.flatnonzero(is_new), old, old_table)
    new_table = _continue_recordings(plan.table, old_table, header)[is_new]
    table = schema.without_gaps(pd.concat([old_table, new_table], ignore_index=True))
    sources = set(new_table["source"])
    skipped = {name: cause for name, cause in header.attrs["skipped"].items() if name not in sources}
    header = replace(header, n_segments=len(table), attrs={**header.attrs, "skipped": skipped})
    plan = replace(plan, origins=plan.origins[is_new])
    fill = partial(_read_joined, old, plan)
    digest = f"{digest_of(plan)} after {old.state}"
    return write_imported(old.path, header, table, fill, digest, True, old.check_unchanged)


def _merged_header(old: ExistingDataset, new: Header) -> Header:
    header = old.header
    for name, (meaning, option) in _MUST_MATCH.items():
        ours, theirs = getattr(header, name), getattr(new, name)
        if not is_same(ours, theirs) and not (ours is None and name.endswith("_m")):
            raise SagnacError(
                f"{old.path}: its {meaning} is {shown(ours)}, and that of the new files is {shown(theirs)}; "
                f"check {option}, or import them into another dataset"
            )
    return replace(
        header,
        dtype=np.result_type(header.dtype, new.dtype).name,
        sagnac_dtype=np.result_type(header.sagnac_dtype, new.sagnac_dtype).name if new.has_sagnac else None,
        classes=tuple(dict.fromkeys(header.classes + new.classes)),
        background_class=new.background_class,
        attrs=_merged_attrs(header.attrs, new.attrs),
    )


def _merged_attrs(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    lists = {key: list(dict.fromkeys([*old.get(key, ()), *new[key]])) for key in ("assumptions", "notes")}
    appended = [*old.get("appended_settings", ()), new["settings"]]
    return {**old, **lists, "skipped": old.get("skipped", {}) | new["skipped"], "appended_settings": appended}


def _read_old(old: ExistingDataset, header: Header, block: Block) -> Signals:
    """A block of the old dataset, in the types of `header`."""

    def widened(name: str, region: tuple[slice, ...], dtype: str | None) -> np.ndarray:
        values = old.dataset[name].variable[region].values
        join_exactly([values], out := np.empty(values.shape, dtype), old.path.name)
        return out

    old.check_unchanged()
    otdr = widened("otdr", (block.segments, block.channels, block.samples), header.dtype)
    loop = widened("sagnac", (block.segments, block.samples), header.sagnac_dtype) if header.has_sagnac else None
    return Signals(otdr, loop)


def _read_joined(old: ExistingDataset, plan: ImportPlan, block: Block) -> Signals:
    count, start, stop = old.header.n_segments, block.segments.start, block.segments.stop
    sides = []
    if start < count:
        sides.append(_read_old(old, plan.header, replace(block, segments=slice(start, min(stop, count)))))
    if stop > count:
        sides.append(read_block(plan, replace(block, segments=slice(max(0, start - count), stop - count))))
    loops = [side.sagnac for side in sides if side.sagnac is not None]
    return Signals(np.concatenate([side.otdr for side in sides]), np.concatenate(loops) if loops else None)


def _is_new(plan: ImportPlan, old: ExistingDataset, old_table: pd.DataFrame) -> np.ndarray:
    """A segment is old if the dataset has the same samples, whatever the file is called or its type was."""
    old_header = replace(plan.header, n_segments=old.header.n_segments)
    old_digests = _digests(partial(_read_old, old, plan.header), old_header)
    digests = _digests(partial(read_block, plan), plan.header)
    if all("start_time" in table and table["start_time"].notna().all() for table in (old_table, plan.table)):
        # Silence on two occasions is two segments.
        old_digests, digests = _stamped(old_digests, old_table), _stamped(digests, plan.table)
    labels: dict[str, set[str]] = {}
    for digest, label in zip(old_digests, old_table["label"], strict=True):
        labels.setdefault(digest, set()).add(label)
    for digest, label, source in zip(digests, plan.table["label"], plan.table["source"], strict=True):
        if label not in labels.get(digest, {label}):
            raise SagnacError(
                f"{source}: {old.path.name} holds the same samples as {min(labels[digest]) or 'unlabelled'}, and here "
                f"they are {label or 'unlabelled'}; correct one of the two, and import again with --overwrite"
            )
    return np.array([digest not in labels for digest in digests])


def _refuse_other_labels(plan: ImportPlan, new: np.ndarray, old: ExistingDataset, old_table: pd.DataFrame) -> None:
    """Refuse a new segment that shares samples with an old one of another class, as a corrected log would make."""
    _, width, length = plan.header.shape
    table, rate_hz, spacing_m = plan.table.iloc[new], plan.header.sample_rate_hz, plan.header.channel_spacing_m
    sides = [side.assign(row=side.index, channel=side.get("start_channel", 0)) for side in (table, old_table)]
    if rate_hz and all("start_time" in side and side["start_time"].notna().any() for side in sides):
        origin = table["start_time"].min()
        sides = [
            side.assign(file="", at=(side["start_time"] - origin) / pd.Timedelta(1, "s") * rate_hz) for side in sides
        ]
        if spacing_m and all("start_m" in side for side in sides):
            sides = [side.assign(channel=(side["start_m"] - table["start_m"].min()) / spacing_m) for side in sides]
    else:
        sides = [side.assign(file=side["source"], at=side.get("start_sample", 0)) for side in sides]
    ours, theirs = (side.dropna(subset=["at", "channel"]).round({"at": 0, "channel": 0}) for side in sides)
    cells = ["file", "time_cell", "place_cell"]
    ours, theirs = (
        side.assign(time_cell=side["at"] // length, place_cell=side["channel"] // width) for side in (ours, theirs)
    )
    for in_time, in_place in product((-1, 0, 1), repeat=2):
        shifted = ours.assign(time_cell=ours["time_cell"] + in_time, place_cell=ours["place_cell"] + in_place)
        pairs = shifted.merge(theirs, on=cells, suffixes=("", "_old"))
        pairs = pairs.assign(late=pairs["at"] - pairs["at_old"], far=pairs["channel"] - pairs["channel_old"])
        pairs = pairs[
            (pairs["label"] != pairs["label_old"]) & (pairs["late"].abs() < length) & (pairs["far"].abs() < width)
        ]
        # Another file may have the same name or clock, so the samples decide.
        for pair in pairs.groupby(["source", "source_old"]).head(3).itertuples():
            (channels, old_channels), (samples, old_samples) = _shared(pair.far, width), _shared(pair.late, length)
            one = read_block(plan, Block(slice(pair.row, pair.row + 1), channels, samples)).otdr[0]
            if np.array_equal(
                one, old.dataset["otdr"].variable[pair.row_old, old_channels, old_samples], equal_nan=True
            ):
                raise SagnacError(
                    f"{pair.source}: a new segment of {pair.label or 'no class'} overlaps one that {old.path.name} "
                    f"holds as {pair.label_old or 'unlabelled'}; put every event in one log, and import again with "
                    "--overwrite"
                )


def _shared(shift: float, size: int) -> tuple[slice, slice]:
    """What a range of `size` shares with one that starts `shift` before it, in the terms of each."""
    own, other = max(0, -int(shift)), max(0, int(shift))
    return slice(own, size - other), slice(other, size - own)


def _stamped(digests: list[str], table: pd.DataFrame) -> list[str]:
    return [f"{digest} {time}" for digest, time in zip(digests, table["start_time"].dt.round("ms"), strict=True)]


def _digests(read: Callable[[Block], Signals], header: Header) -> list[str]:
    blocks = blocks_of(header, chunk_shape(header))
    found = run_units(partial(_block_digests, read), blocks, "Looking for duplicates", threads=2)
    groups = groupby(zip(blocks, found, strict=True), key=lambda pair: pair[0].segments)
    return ["".join(parts) for _, group in groups for parts in zip(*(digests for _, digests in group), strict=True)]


def _block_digests(read: Callable[[Block], Signals], block: Block) -> list[str]:
    return [xxhash.xxh3_128_hexdigest(segment.tobytes()) for segment in read(block).otdr]


def _continue_recordings(table: pd.DataFrame, old_table: pd.DataFrame, header: Header) -> pd.DataFrame:
    """New files that run on from old ones, or up to them, are the same recording."""
    if "start_time" not in table or "start_time" not in old_table or header.sample_rate_hz is None:
        return table
    # The last segment of a run starts up to two segments before its end, the leftover included.
    reach = pd.Timedelta(seconds=2 * header.n_samples / header.sample_rate_hz + SAME_RECORDING_WITHIN_S)
    new, old = (side.dropna(subset="start_time").sort_values("start_time") for side in (table, old_table))
    near = pd.merge_asof(new, old, on="start_time", direction="nearest", tolerance=reach, suffixes=("", "_old"))
    # A name that a manifest gave is kept: only names made from a file's are replaced.
    near = near[near["recording"].isin(set(table["source"])) & near["recording_old"].fillna("").astype(bool)]
    names = dict(zip(near["recording"][::-1], near["recording_old"][::-1], strict=True))
    return table.assign(recording=table["recording"].map(lambda name: names.get(name, name)))
