"""What a dataset holds, and opening one."""

import logging
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.core import indexing

from sagnac.data.damage import damaged, guard_against_damage
from sagnac.errors import SagnacError, suggest

FORMAT_VERSION = 1
MISSING_ABOVE = 1e30
"""A larger magnitude is a file format's mark for a missing sample."""
UNKNOWN = "unknown"
OTDR_DIMS = ("segment", "channel", "time")
SAGNAC_DIMS = ("segment", "time")
TEXT_COLUMNS = ("label", "recording", "day", "split", "source")
SPLITS = ("train", "test")
MAX_ASSUMED_CHANNELS = 64
"""An axis up to this long, beside a longer one, is taken for channels."""
PLACE_COLUMNS = ("start_time", "start_m", "start_sample", "start_channel", "recording_guessed")
"""Each is optional. `start_sample` and `start_channel` place a segment in the file that `source` names."""
NOT_APPLICABLE = {"start_sample": -1, "start_channel": -1, "recording_guessed": False}
"""What stands in the columns whose type has no NaN."""
TRUTH_COLUMNS = ("event", "scenario", "position_m", "snr_db", "fade_db", "true_lag")

DatasetLike = xr.Dataset | str | Path


@dataclass(frozen=True)
class Header:
    """Everything about a dataset but its signals and its per-segment columns. None means unknown."""

    n_segments: int
    n_channels: int
    n_samples: int
    dtype: str
    has_sagnac: bool = False
    quantity: str = UNKNOWN
    units: str = UNKNOWN
    sample_rate_hz: float | None = None
    channel_spacing_m: float | None = None
    gauge_length_m: float | None = None
    classes: tuple[str, ...] = ()
    background_class: str | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """Further JSON attributes, such as the settings and the seed."""
    sagnac_dtype: str | None = None
    """If None, the narrowest float that holds `dtype`."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.n_segments, self.n_channels, self.n_samples


HEADER_ATTRS = ("sample_rate_hz", "channel_spacing_m", "gauge_length_m", "classes", "background_class")


def open_dataset(source: DatasetLike) -> xr.Dataset:
    """Open a dataset lazily from a path, or check one that is already open."""
    dataset = source if isinstance(source, xr.Dataset) else _open_store(Path(source).expanduser())
    name = name_of(dataset)
    version = dataset.attrs.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise SagnacError(
            f"{name}: its format version is {version}, and this sagnac reads {FORMAT_VERSION}; upgrade sagnac"
        )
    if "otdr" not in dataset or set(dataset["otdr"].dims) != set(OTDR_DIMS):
        raise SagnacError(
            f"{name}: it needs `otdr` with dimensions {', '.join(OTDR_DIMS)}; make it with `sagnac import`"
        )
    if "sagnac" in dataset and set(dataset["sagnac"].dims) != set(SAGNAC_DIMS):
        raise SagnacError(f"{name}: `sagnac` needs the dimensions {', '.join(SAGNAC_DIMS)}")
    if dataset["otdr"].size == 0:
        raise SagnacError(f"{name}: it holds no samples; check the selection that made it")
    for column in filter(dataset.__contains__, (*TEXT_COLUMNS, *PLACE_COLUMNS)):
        if not dataset[column].dims:  # one value for every segment
            dataset = dataset.assign({column: ("segment", np.repeat(dataset[column].values, dataset.sizes["segment"]))})
        elif dataset[column].dims != ("segment",):
            raise SagnacError(
                f"{name}: `{column}` has the dimensions {', '.join(map(str, dataset[column].dims))}, and may have only "
                "segment; when joining datasets along time, give xarray data_vars='minimal'"
            )
    return dataset if dataset["otdr"].dims == OTDR_DIMS else dataset.transpose(*OTDR_DIMS, ...)


def _open_store(path: Path) -> xr.Dataset:
    if path.suffix == ".partial" or (not path.exists() and Path(f"{path}.partial").exists()):
        raise SagnacError(f"{path}: it is unfinished; repeat the command that was writing it")
    if not path.exists():
        raise SagnacError(
            f"{path}: no such dataset; check the path, or make it with `sagnac simulate` or `sagnac import`"
        )
    try:
        dataset = xr.open_zarr(path.resolve(), chunks=None, consolidated=False)
    except (OSError, ValueError, KeyError):
        if (path / "otdr").is_dir():
            raise damaged(path, "its metadata cannot be read") from None
        raise SagnacError(f"{path}: not a zarr dataset; convert recordings with `sagnac import`") from None
    dataset.encoding["source"] = str(path.resolve())
    dataset.encoding["shape"] = dataset["otdr"].shape if "otdr" in dataset else None
    guard_against_damage(path, dataset, {"otdr", "sagnac", *TEXT_COLUMNS})
    return dataset


def selection(dataset: xr.Dataset) -> tuple[np.ndarray, int]:
    """The numbers that the channels had, and that the first sample had, before any `isel`.

    Places and times are stored for the first channel and sample alone. A coordinate `channel` keeps the numbers
    anywhere. Without one, only the index that xarray has yet to apply to the store shows them.
    """
    _, n_channels, n_samples = shape_of(dataset["otdr"])
    array: Any = dataset["otdr"].variable._data
    while isinstance(array, indexing.MemoryCachedArray | indexing.CopyOnWriteArray):
        array = array.array
    channels, first, seen = np.arange(n_channels), 0, (n_channels, n_samples)
    if isinstance(array, indexing.LazilyIndexedArray) and array.ndim == array.array.ndim:
        seen, (_, along, in_time) = array.array.shape[1:], array.key.tuple
        channels = np.arange(seen[0])[along]
        if not isinstance(in_time, slice) or (times := range(seen[1])[in_time]).step != 1:
            raise SagnacError(f"{name_of(dataset)}: samples are left out of it, so its rate is wrong; take a range")
        first = times.start
    stored = (dataset.attrs.get("health", {}).get("shape") or dataset.encoding.get("shape") or (0, *seen))[1:]
    if "channel" in dataset.coords and dataset["channel"].dtype.kind in "iu":
        channels = dataset["channel"].values.astype(int)
    elif seen[0] < stored[0]:
        raise SagnacError(
            f"{name_of(dataset)}: it holds {seen[0]} of {stored[0]} channels and does not say which, so positions "
            "would be wrong; give the whole dataset with --channels, or a coordinate `channel` with their numbers"
        )
    if seen[1] < stored[1] and "start_time" in dataset:
        logging.getLogger("sagnac").warning(
            "%s is cut from longer segments. Clock times are right only if it kept their start.", name_of(dataset)
        )
    return channels, first


def name_of(dataset: xr.Dataset) -> str:
    """What messages and tables call a dataset: its folder's name."""
    return Path(dataset.encoding.get("source", "dataset")).name


def describe(dataset: xr.Dataset) -> Header:
    """The header of an open dataset. Its classes are those that label a segment, in the stored order."""
    otdr, attrs = dataset["otdr"], dict(dataset.attrs)
    labels = set(_text(dataset, "label")) - {""}
    stated = [str(name) for name in attrs.get("classes") or ()]
    return Header(
        *shape_of(otdr),
        dtype=str(otdr.dtype),
        has_sagnac="sagnac" in dataset,
        quantity=otdr.attrs.get("quantity") or UNKNOWN,
        units=otdr.attrs.get("units") or UNKNOWN,
        sample_rate_hz=_known(attrs.get("sample_rate_hz")),
        channel_spacing_m=_known(attrs.get("channel_spacing_m")),
        gauge_length_m=_known(attrs.get("gauge_length_m")),
        classes=(*(name for name in stated if name in labels), *sorted(labels.difference(stated))),
        background_class=attrs.get("background_class") or None,
        attrs={key: value for key, value in attrs.items() if key not in (*HEADER_ATTRS, "format_version")},
        sagnac_dtype=str(dataset["sagnac"].dtype) if "sagnac" in dataset else None,
    )


def shape_of(otdr: xr.DataArray | np.ndarray) -> tuple[int, int, int]:
    n_segments, n_channels, n_samples = otdr.shape
    return n_segments, n_channels, n_samples


def segment_table(dataset: xr.Dataset) -> pd.DataFrame:
    """A row per segment: every text column (empty if absent), and its time and place where known."""
    columns = {name: _text(dataset, name) for name in TEXT_COLUMNS}
    return without_gaps(
        pd.DataFrame(columns | {name: dataset[name].values for name in PLACE_COLUMNS if name in dataset})
    )


def without_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """Joining tables leaves NaN in a column that only some had. This gives integers and booleans their type back."""
    blanks = {name: blank for name, blank in NOT_APPLICABLE.items() if name in table}
    return table.fillna(blanks).astype({name: type(blank) for name, blank in blanks.items()})


def _text(dataset: xr.Dataset, name: str) -> np.ndarray:
    values = dataset[name].values.tolist() if name in dataset else [""] * dataset.sizes["segment"]
    decoded = (value.decode(errors="backslashreplace") if isinstance(value, bytes) else value for value in values)
    return np.array(["" if pd.isna(value) else str(value) for value in decoded], dtype=object)


def _known(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float | np.number) and value > 0 else None


def is_simulated(dataset: xr.Dataset) -> bool:
    return bool(dataset.attrs.get("simulated")) or all(name in dataset for name in ("scenario", "snr_db", "fade_db"))


def find_background(classes: Sequence[str], named: str | None, option: str = "--background") -> str | None:
    """The class that the user `named` with `option`, or else the one called background."""
    if named is None:
        return next((name for name in classes if name.casefold() == "background"), None)
    if named not in classes:
        remedy = suggest(named, classes) if classes else "the segments have no labels"
        raise SagnacError(f"{option}: no class is called {named}; {remedy}")
    return named


def clean_name(text: str) -> str:
    """`text` as it looks: macOS stores accents apart from their letters, and other bytes may not be UTF-8."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode()).strip()


def refuse_respelt(classes: Sequence[str], remedy: str) -> None:
    """Refuse classes that differ only in case, spacing or a full stop. `remedy` may name two, as {0} and {1}."""
    first: dict[str, str] = {}
    for name in classes:
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()).rstrip(".")
        if (other := first.setdefault(key, name)) != name:
            raise SagnacError(f"the classes {other}, {name} differ only in case or form; {remedy.format(other, name)}")
