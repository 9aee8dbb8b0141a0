"""Interrogators' formats. Each reader gives a file's samples and metadata under the names that `describe` knows."""

import logging
import pickletools
import re
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import h5py
import numpy as np

from sagnac.data import units
from sagnac.data.importers.inputs import BadFile, ImportOptions
from sagnac.data.importers.listing.published import is_polyu, polyu_padding
from sagnac.data.importers.reading.formats import INSTALL
from sagnac.data.importers.reading.record import ENDS_EARLY, Record, check_loadable
from sagnac.data.importers.reading.variables import Values, describe, refuse_spectrum, text_of

_QUANTITIES = ("strain", "strain_rate", "velocity", "phase", "phase_rate", "phase_difference", "intensity")
_NOT_THREAD_SAFE = threading.RLock()

Zone = tuple[str, dict[str, Any]]
"""The path of an array of samples, and what its file says of it."""


def find_records(template: Record, file: h5py.File, values: Values, options: ImportOptions) -> list[Record] | None:
    """The records of an HDF5 file in a layout that is known; None if it is in none, or `--variable` names another."""
    if text_of(values.get("__format__")) == "DASDAE":
        patches = [_dasdae(patch.name.lstrip("/"), values) for patch in file["waveforms"].values()]
        return [record for patch in patches for record in _records(template, values, patch, options)]
    if is_polyu(file):
        return _polyu(template, file)
    zones = [zone for layout in _LAYOUTS for zone in layout(values)]
    if (wanted := options.variable) is not None and not wanted.isdecimal():
        zones = [zone for zone in zones if f"/{zone[0]}".endswith(f"/{wanted.strip('/')}")]
    elif len(zones) > 1 and wanted is not None:
        zones = zones[int(wanted) : int(wanted) + 1] or zones
    if len(zones) > 1:
        raise BadFile(f"it holds {len(zones)} zones; choose one with --variable 0 to {len(zones) - 1}")
    if zones and "febus" in zones[0][1]:
        return _febus_blocks(template, file, zones[0], options)
    return _records(template, values, zones[0], options) if zones else None


def _records(template: Record, values: Values, zone: Zone, options: ImportOptions) -> list[Record]:
    name, stated = zone[0], {key: value for key, value in zone[1].items() if value is not None}
    if not hasattr(values[name], "shape"):
        raise BadFile("it is unfinished: its samples were never written")
    unit = text_of(stated.get("units"))
    unit = units.in_symbols(unit) if unit and unit.casefold() != "unitless" else None
    stated |= {"units": unit or "", "quantity": units.quantity_named(text_of(stated.get("quantity")), unit) or ""}
    own = {key.replace("#signal", name): value for key, value in stated.items()}
    return describe(template, name, own | {name: values[name]}, None, options.sample_rate_hz)


def _under(values: Values, group: str, **names: str) -> dict[str, Any]:
    """Values of `group` under other names, each with the unit that is stated beside it."""
    found = {}
    for ours, theirs in names.items():
        path = f"{group}/{theirs}".lstrip("/")
        found[ours] = values.get(path)
        stated = (text_of(values.get(path + ending)) for ending in (".uom", "Unit", "Units", "/Unit", "/Uom", "/units"))
        found[f"{ours}/units"] = next(filter(None, stated), None)
    return {name: value for name, value in found.items() if value is not None}


def _number(value: Any) -> float:
    return float(text_of(value) or np.ravel(value)[0])


def _time_axis(dims: Any) -> int:
    return int(bool(re.match(r"\W*(locus|distance|channel)", text_of(dims) or "", re.IGNORECASE)))


def _prodml(values: Values) -> list[Zone]:
    """Silixa, OptaSense and others. A zone may state again what its acquisition does."""
    zones = []
    for name in values:
        if found := re.fullmatch(r"(Acquisition/.*)/(Raw|Fbe)Data(\[\d+\])?", name):
            group, kind, stamps = found[1], found[2], f"{found[1]}/{found[2]}DataTime"
            stated = _under(values, "Acquisition", dx="SpatialSamplingInterval", gauge_length="GaugeLength")
            stated |= _under(values, "Acquisition", first="StartLocusIndex") | {"time/units": "us"}
            stated |= _under(values, group, fs="OutputDataRate", first="StartLocusIndex", units=f"{kind}DataUnit")
            stated |= _under(values, group, time=f"{kind}DataTime", quantity="RawDescription")
            stated |= _under(values, name, start_time="PartStartTime") | _under(
                values, stamps, start_time="PartStartTime"
            )
            if units.quantity_named(text_of(stated.get("quantity"))) not in _QUANTITIES:
                stated.pop("quantity", None)
            if "dx" in stated:
                start = _number(stated.pop("first", 0)) * _number(stated["dx"])
                stated |= {"start_m": start, "start_m/units": stated.get("dx/units")}
            dims = values.get(f"{name}/Dimensions", values.get(f"{group}/Dimensions"))
            zones.append(
                (name, stated | _header_against_stamps(values, stamps, stated) | {"time_axis": _time_axis(dims)})
            )
    return zones


def _header_against_stamps(values: Values, stamps: str, stated: Values) -> dict[str, Any]:
    """The stamps give the clock, unless the header's start and end, with their zone, are both shifted alike."""
    texts = [text_of(values.get(f"{stamps}/Part{end}Time")) or "" for end in ("Start", "End")]
    factor = units.conversion(stated["time/units"], "us")
    if (
        factor
        and getattr(times := stated.get("time", ""), "shape", None)
        and re.search(r"(Z|[-+]\d\d:?\d\d)$", texts[0])
    ):
        with suppress(units.BadCell):
            first, last = (units.clock_ns(text) // 1000 - int(times[-at] * factor) for at, text in enumerate(texts))
            if abs(first) > 1000 > abs(last - first) and times[0] * factor * 1000 > units.FIRST_CLOCK_NS:
                note = "The headers give the start of these files, as their time stamps are shifted from them"
                return {"time": times[()] - times[0], "#note": note}
    return {}


def _gdr(values: Values) -> list[Zone]:
    if (name := "DasRawData/RawData") not in values or "DasRawData/DasTimeArray" not in values:
        return []
    names = {"dx": "SpatialSamplingInterval", "gauge_length": "GaugeLength", "units": "UnitOfMeasure"}
    stated = _under(values, "DasMetadata/Interrogator/Acquisition", fs="AcquisitionSampleRate", **names)
    stated |= {"time": values["DasRawData/DasTimeArray"], "time/units": "ns", "start_m": 0.0}
    return [(name, stated | {"time_axis": _time_axis(values.get(f"{name}/DasDimensions"))})]


def _terra15(values: Values) -> list[Zone]:
    group = "data_product" if "data_product/data" in values else text_of(values.get("data_product"))
    if f"{group}/data" not in values or "acoustic_bandwidth_end" not in values:
        return []
    stated = _under(values, "", dt="dt_computer", dx="dx", start_m="sensing_range_start", gauge_length="gauge_length")
    stated |= _under(values, "", quantity="data_product", units="data_product_units")
    clocks = (values.get(f"{group}/{clock}", "") for clock in ("gps_time", "posix_time"))
    time = next((clock for clock in clocks if getattr(clock, "shape", None) and clock[0] > 0), None)
    return [(f"{group}/data", stated | {"time": time, "time/units": "s", "time_axis": 0})]


def _optodas(values: Values) -> list[Zone]:
    if not {"data", "fileVersion", "header/dimensionNames", "header/channels"} <= values.keys():
        return []
    axis = _time_axis(values["header/dimensionNames"][0])
    time, fibre = (f"header/dimensionRanges/dimension{number}" for number in (axis, 1 - axis))
    step_s, step_m = (_number(values[f"{dimension}/unitScale"]) for dimension in (time, fibre))
    if missing := getattr(values.get("header/missingSamples"), "size", 0):
        raise BadFile(f"its header lists missing samples ({missing:,} entries), so its times are uneven; leave it out")
    stated = _under(values, "header", gauge_length="gaugeLength", units="unit") | {
        "dt": step_s,
        "start_time": np.float64(_number(values["header/time"]) + step_s * _number(values[f"{time}/min"])),
        "distance": np.ravel(values["header/channels"][()]) * step_m,
        "distance/units": text_of(values["header/dimensionUnits"][1 - axis]),
        "#signal/scale_factor": values.get("header/dataScale"),
    }
    return [("data", stated | {"time_axis": axis})]


def _acoustic(values: Values) -> list[Zone]:
    """Silixa and Neubrex."""
    header = {name.removeprefix("Acoustic/"): value for name, value in values.items() if name.startswith("Acoustic/")}
    if "SamplingFrequency[Hz]" in header:
        return [("Acoustic", _silixa(header))]
    if "TimeSamplingInterval(seconds)" not in header:
        return []
    stated = _under(header, "", dt="TimeSamplingInterval(seconds)", dx="SpatialSamplingInterval")
    stated |= _under(header, "", start_m="StartPosition", gauge_length="GaugeLength")
    stated |= dict.fromkeys(("dx/units", "start_m/units"), header.get("StartStopPositionUnit"))
    start = text_of(header.get("GPSTimeStamp(UTC)")) or header.get("CPUTimeStamp(UTC)")
    unit = (text_of(header.get("DataPhysicalUnit")) or "").replace("-", "")
    return [("Acoustic", stated | {"start_time": start, "units": unit, "time_axis": 0})]


def _silixa(header: Values) -> dict[str, Any]:
    """`StartPosition[m]` counts from within the instrument. The fibre starts at `Start Distance (m)`."""
    stated = _under(header, "", fs="SamplingFrequency[Hz]", gauge_length="GaugeLength", start_m="Zero Offset (m)")
    stated |= _under(header, "", start_m="Start Distance (m)")
    if "SpatialResolution[m]" in header:
        stated["dx"] = _number(header["SpatialResolution[m]"]) * _number(header.get("Fibre Length Multiplier", 1))
    for stamp in (header.get(key) for key in ("CPUTimeStamp", "GPSTimeStamp")):
        if text := text_of(stamp):
            stated["start_time"] = re.sub(r"^(\d\d?)/(\d\d?)/(?=\d{4})", r"\1.\2.", text)  # the day comes first
        elif isinstance(stamp, np.datetime64) and stamp > np.datetime64("1980"):
            stated["start_time"] = stamp
    return stated | {"time_axis": 0}


def _ap_sensing(values: Values) -> list[Zone]:
    if not {"DAS", "ProcessingServer/DataRate", "DAQ/PositionStart", "Metadata/Timestamp"} <= values.keys():
        return []
    stated = _under(values, "ProcessingServer", fs="DataRate", gauge_length="GaugeLength")
    stated |= _under(values, "DAQ", start_m="PositionStart")
    length = _number(values["DAQ/PositionEnd"]) - _number(stated["start_m"])
    start, zone = (text_of(values.get(f"Metadata/{name}")) or "UTC" for name in ("Timestamp", "Timezone"))
    with suppress(units.BadCell):
        stated["start_time"] = np.datetime64(units.clock_ns(start, "", units.zone_named(zone)), "ns")
    spacing = {"dx": length / values["DAS"].shape[1], "dx/units": stated.get("start_m/units")}
    return [("DAS", {"start_time": f"{start} {zone}"} | stated | spacing | {"time_axis": 0})]


def _uptech(values: Values) -> list[Zone]:
    if f"{(name := 'Acquisition/StrainRate')}/acquisition_frequency" not in values:
        return []
    stated = _under(values, name, fs="acquisition_frequency", dx="sampling_interval", gauge_length="gauge_length")
    stated |= {"time": values.get("Acquisition/Time"), "time/units": "s", "quantity": "strain_rate", "units": "1/s"}
    return [(name, stated | {"start_m": 0.0, "time_axis": 0})]


def _das_hdf5(values: Values) -> list[Zone]:
    if not {"das", "t", "trace", "channel"} <= values.keys():
        return []
    return [("das", {"time": values["t"], "time/units": "s", "quantity": values.get("das/long_name")})]


def _febus(values: Values) -> list[Zone]:
    paths = (name.split("/") for name, value in values.items() if len(getattr(value, "shape", ())) > 1)
    zones = [path for path in paths if len(path) == 4 and f"{path[0]}/{path[1]}/AmpliPower" in values]
    return [("/".join(path), {"febus": number}) for number, path in enumerate(zones)]


def _febus_blocks(template: Record, file: h5py.File, zone: Zone, options: ImportOptions) -> list[Record]:
    """DASCore says which rows of each block are its own. It takes the blocks for consecutive, which they may not be."""
    refuse_spectrum(name := zone[0])
    data, attrs = file[name], _dascore("FEBUS", template.path, "scan")[zone[1]["febus"]]
    time, fibre = attrs.coords["time"], attrs.coords["distance"]
    step_s = time.step / np.timedelta64(1, "s")
    n_blocks, rows = len(data), (round((time.max - time.min) / time.step) + 1) // len(data)
    starts_s = np.ravel(data.parent.parent["time"])[:n_blocks]
    # The stamps of blocks jitter by more than a sample, and a loss is of whole blocks.
    slips_s = np.diff(starts_s, prepend=starts_s[0] - rows * step_s) - rows * step_s
    last_gaps = np.maximum.accumulate(np.arange(n_blocks) * (np.abs(slips_s) > rows * step_s / 20))
    starts_s = starts_s[last_gaps] - starts_s[0] + (np.arange(n_blocks) - last_gaps) * rows * step_s
    is_strain = re.match(r"(?i)strain(?! ?_?rate)", name.rpartition("/")[2])
    stated = {
        "time": (starts_s[:, None] + step_s * np.arange(rows)).ravel(),
        "time/units": "s",
        "start_time": time.min,
        "dx": fibre.step,
        "start_m": fibre.min,
        "gauge_length": attrs.get("gauge_length"),
        "units": "nanostrain" if is_strain else "nanostrain/s",
        "time_axis": 0,
    }
    laid_out = SimpleNamespace(shape=(n_blocks * rows, data.shape[2]), dtype=data.dtype)
    template = template._replace(block_rows=((data.shape[1] - rows) // 2, rows))
    return _records(template, {name: laid_out}, (name, stated), options)


def _polyu(template: Record, file: h5py.File) -> list[Record]:
    """Each instance, without its padding and with the amplitude that it had before it was scaled from 0 to 1."""
    (_, n_channels, length), padding = file["instances"].shape, polyu_padding(file)
    lows, highs = (np.ravel(file[f"normalization_{end}"]).tolist() for end in ("min", "max"))
    record = template._replace(
        variable="instances", time_axis=1, n_channels=n_channels, n_samples=length - padding, block_rows=(0, length)
    ).assuming("PolyU's instances lose their padding, and get back the amplitude that they had before scaling")
    return [
        record._replace(first_sample=number * length + padding, scale=high - low, offset=low, dtype="float32")
        for number, (low, high) in enumerate(zip(lows, highs, strict=True))
    ]


def _dasdae(patch: str, values: Values) -> Zone:
    """DASCore's own format. Its reader would unpickle the attributes."""

    def text(name: str) -> str | None:
        found = text_of(values.get(f"{patch}/{name}"))
        return None if found == "N." or "\n" in (found or "") else found

    dims = (text("_dims") or "").split(",")
    if len(dims) != 2 or "time" not in dims:
        raise BadFile(f"its axes are {', '.join(dims)}, not time and distance")
    stated = {"quantity": text("_attrs_data_type"), "units": text("_attrs_data_units"), "time_axis": dims.index("time")}
    stated |= {"gauge_length": values.get(f"{patch}/_attrs_gauge_length")}
    stated |= {"gauge_length/units": text("_attrs_gauge_length_units")}
    pickled = _pickled_units(values.get(f"{patch}/_attrs_coords"), dims)
    for dim in dims:
        is_time = any(values.get(f"{patch}/_coord_{dim}/is_{kind}64") for kind in ("datetime", "timedelta"))
        unit = text(f"_coord_{dim}/units") or text(f"_attrs_{dim}_units") or pickled.get(dim)
        stated |= {dim: values.get(f"{patch}/_coord_{dim}"), f"{dim}/units": "ns" if is_time else unit}
    return f"{patch}/data", stated


def _pickled_units(pickled: Any, dims: list[str]) -> dict[str, str]:
    """The unit of each axis, from the words in a pickle of {axis: {"units": ...}}. Nothing in it is run."""
    words: list[Any] = []
    memo = {}
    for code, argument, _ in pickletools.genops(bytes(pickled)) if isinstance(pickled, bytes) else ():
        if code.name.endswith("PUT"):
            memo[argument] = words[-1]
        else:
            words.append(memo.get(argument) if code.name.endswith("GET") else argument)
    found, dim = {}, ""
    for word, following in pairwise(words):
        dim = word if word in dims else dim
        if word == "units" and isinstance(following, str):
            found[dim] = following
    return found


_LAYOUTS = (_prodml, _gdr, _terra15, _optodas, _acoustic, _ap_sensing, _uptech, _das_hdf5, _febus)


def _library(name: str, format: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise BadFile(f"reading {format} needs {name.partition('.')[0]}; {INSTALL}") from None


def _load_tdms(path: str) -> Values:
    """An array for each group of channels. Silixa states its metadata for the file, and LabVIEW for each channel."""
    nptdms = _library("nptdms", "TDMS")
    check_loadable(size := Path(path).stat().st_size)
    nptdms.log.log_manager.set_level(logging.ERROR)
    file, values = nptdms.TdmsFile.read(path), dict[str, Any]()
    for group in file.groups():
        channels = [channel for channel in group.channels() if len(channel) and channel.dtype.kind in "iufc"]
        if len({len(channel) for channel in channels}) > 1:
            if file.file_status.incomplete_final_segment:
                raise EOFError("it ends in the middle of a sample")
            raise BadFile(f"the channels of {group.name} differ in length; save those of one length apart")
        if channels:
            name, first = group.name.replace("/", " "), channels[0].properties
            stated = _under(first, "", dt="wf_increment", start_time="wf_start_time", units="unit_string")
            if "SamplingFrequency[Hz]" in file.properties:
                stated = _silixa(file.properties) | {"quantity": "strain_rate"}
            values[name] = np.stack([channel[:] for channel in channels])
            values |= {f"{name}/{key}": value for key, value in (stated | {"time_axis": 1}).items()}
            with Path(path).open("rb") as raw:
                promised, header = (28 + length for length in struct.unpack("<12xQQ", raw.read(28)))
            if size < promised and (size - header) % values[name][:, 0].nbytes:
                raise EOFError("it ends in the middle of a sample")
    return values | {"#note": ENDS_EARLY * file.file_status.incomplete_final_segment}


def _load_segy(path: str) -> Values:
    segyio = _library("segyio", "SEG-Y")
    check_loadable(Path(path).stat().st_size)
    with Path(path).open("rb") as raw:
        raw.seek(3224)
        is_little = raw.read(1) != b"\0"  # the first byte of the format's code, which is below 256
    with segyio.open(path, ignore_geometry=True, endian="little" if is_little else "big") as file:
        header, field = file.header[0], segyio.TraceField
        interval_us = header[field.TRACE_SAMPLE_INTERVAL] or file.bin[segyio.BinField.Interval]
        values = {"otdr": file.trace.raw[:], "dt_us": interval_us % 2**16, "time_axis": 1, "#signal": "otdr"}
        if 1980 <= (year := header[field.YearDataRecorded]) < 2200:
            clock = [header[key] for key in (field.HourOfDay, field.MinuteOfHour, field.SecondOfMinute)]
            since = timedelta(header[field.DayOfYear] - 1, hours=clock[0], minutes=clock[1], seconds=clock[2])
            values["start_time"] = np.datetime64(datetime(year, 1, 1) + since)
    return values


def _dascore(name: str, path: str, action: str) -> Any:
    """One of DASCore's readers. Its own detection tries them all, and three of them unpickle."""
    with _NOT_THREAD_SAFE:
        manager = _library("dascore.io", f"{name.title()} files").FiberIO.manager
        for reader in (reader for reader in manager.yield_fiberio() if reader.name.upper() == name):
            if found := reader.get_format(path):
                try:
                    return getattr(manager.get_fiberio(format=found[0], version=found[1]), action)(path)
                except (AssertionError, KeyError, NotImplementedError) as error:
                    raise BadFile(f"DASCore does not read this kind of {name.title()} file ({error})") from None
    raise BadFile("it has no header that import knows; if it holds only samples, give --dtype and --channel-count")


def is_dasvader(path: str) -> bool:
    with h5py.File(path, "r") as file:
        return "dDAS" in file


def _load_patch(name: str, path: str) -> Values:
    check_loadable(Path(path).stat().st_size)
    patch = _dascore(name, path, "read")[0].transpose("distance", "time")
    attrs, distance = patch.attrs, patch.get_coord("distance")
    unit = units.in_symbols(f"{attrs.data_units:~}") if attrs.data_units else ""
    return {
        "otdr": np.asarray(patch.data),
        "time": patch.get_coord("time").values,
        "distance": distance.values,
        "distance/units": f"{distance.units.units:~}" if distance.units else "m",
        "gauge_length": attrs.get("gauge_length") or 0,
        "quantity": units.quantity_named(attrs.data_type, unit) or "",
        "units": unit,
        "time_axis": 1,
        "#signal": "otdr",
    }


LOADERS: dict[str, Callable[[str], Values]] = {
    "TDMS": _load_tdms,
    "SEG-Y": _load_segy,
    **{name: partial(_load_patch, name) for name in ("SINTELA_BINARY", "SENTEK", "DASVADER")},
}
