"""Step 3, plan: where each segment comes from, and all that the dataset will say about it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sagnac.data.importers.inputs import Findings, ImportOptions, Listing, Source, some
from sagnac.data.importers.planning import cutting
from sagnac.data.importers.planning.tracks import LabelledSpan, Track, join_tracks, logged_time, place_entries
from sagnac.data.importers.reading import Part
from sagnac.data.importers.reading.record import is_same
from sagnac.data.schema import UNKNOWN, Header, find_background, refuse_respelt
from sagnac.data.units import FIRST_CLOCK_NS, conversion, quantity_named
from sagnac.errors import SagnacError

STATED = {
    "sample_rate_hz": ("rate in Hz", "--sample-rate"),
    "quantity": ("quantity", "--quantity"),
    "units": ("unit", "--units"),
    "channel_spacing_m": ("channel spacing in metres", "--channel-spacing"),
    "gauge_length_m": ("gauge length in metres", "--gauge-length"),
}
"""The meaning and the option of each value that files may state."""


@dataclass(frozen=True)
class ImportPlan:
    header: Header
    table: pd.DataFrame
    tracks: list[Track]
    origins: np.ndarray
    """For each segment, its track, its first sample and its first channel."""


def plan_import(
    listing: Listing,
    probed: Mapping[Source, list[Part] | str],
    options: ImportOptions,
    old: Header | None,
    findings: Findings,
) -> ImportPlan:
    """Plan the dataset, or refuse with every bad file that listing, reading and planning found."""
    findings.bad.update({source.name: found for source, found in probed.items() if isinstance(found, str)})
    parts = [part for found in probed.values() if not isinstance(found, str) for part in found]
    plan = _plan_segments(listing, agree(parts, options, listing.defaults, old, findings), options, findings)
    header = plan.header
    classes = list(dict.fromkeys((*(old.classes if old else ()), *header.classes)))
    refuse_respelt(classes, "join them with --rename {1}={0}, or rename one to keep them apart")
    published = name if (name := listing.defaults.get("background_class")) in classes else None
    background = find_background(classes, options.background_class or (old and old.background_class) or published)
    if classes and background is None:
        findings.assume("no class is background, so NAR and FNR do not apply (--background)")
    if header.sample_rate_hz is None:
        findings.assume("the rate is unknown, so frequencies are in cycles a sample (--sample-rate)")
    if header.quantity == UNKNOWN:
        findings.assume("the quantity is unknown (--quantity)")
    attrs = {
        "settings": options.model_dump(mode="json", exclude_none=True),
        "assumptions": findings.assumptions,
        "notes": findings.notes,
        "skipped": dict(sorted(findings.bad.items())),
    }
    return replace(plan, header=replace(header, background_class=background, attrs=attrs))


def _plan_segments(listing: Listing, parts: list[Part], options: ImportOptions, findings: Findings) -> ImportPlan:
    tracks = join_tracks(parts, findings)
    stretches = place_entries(listing.entries, tracks, findings) if tracks else []
    file_is_segment = listing.file_is_segment and options.segment_length is None and not options.whole
    if not file_is_segment:
        stretches = cutting.join_files(stretches)
    _refuse_if_empty(stretches, findings)
    width = cutting.choose_width(stretches, tracks, options, findings)
    length = cutting.choose_length(stretches, tracks, options, findings, uncut=file_is_segment or options.whole)
    good = [s for s in stretches if _is_good(s, tracks, findings)] if findings.bad else stretches
    _refuse_if_empty(good, findings)
    if findings.bad and not options.skip_bad:
        raise findings.refusal(can_skip=True)

    cutting.join_recordings(good, tracks)
    segments = cutting.drop_disputed(cutting.cut(good, tracks, width, length, findings), good, tracks, findings)
    if not segments:
        raise SagnacError(f"no segment is left. {' '.join(findings.notes)} Check the rows and --segment-length")
    classes = list(dict.fromkeys(entry.label for entry in listing.entries if entry.label))
    if label := _unlogged_label(listing, classes, options, findings):
        segments = _with_unlogged(segments, listing, tracks, label, options, findings)
        classes.insert(0, label)
    table = _table(segments, tracks, options.timezone)
    kept = set(table["label"].unique())
    classes = [name for name in dict.fromkeys(classes) if name in kept]
    origins = np.array([(segment.track, segment.start, segment.channel) for segment in segments])
    return ImportPlan(_header(segments, tracks, classes), table, tracks, origins)


def _refuse_if_empty(stretches: list[LabelledSpan], findings: Findings) -> None:
    if not stretches:
        raise findings.refusal(can_skip=False)


def _is_good(stretch: LabelledSpan, tracks: list[Track], findings: Findings) -> bool:
    names = (cutting.name_of(stretch, tracks), tracks[stretch.track].source_at(stretch.start).name)
    return findings.bad.keys().isdisjoint(names)


def _unlogged_label(listing: Listing, classes: list[str], options: ImportOptions, findings: Findings) -> str | None:
    """A log that has background rows of its own has said which time is quiet."""
    named = options.background_class or find_background(classes, None)
    if options.unlogged == "background" or (options.unlogged is None and listing.is_event_log and named not in classes):
        return named or "background"
    if options.unlogged is None and not listing.file_is_segment and any(entry.time for entry in listing.entries):
        findings.assume("time outside the listed spans is left out (--unlogged background would import it)")
    return None


def _with_unlogged(
    segments: list[LabelledSpan],
    listing: Listing,
    tracks: list[Track],
    label: str,
    options: ImportOptions,
    findings: Findings,
) -> list[LabelledSpan]:
    rate_hz, margin = tracks[0].first.sample_rate_hz, segments[0].n_samples // 2
    if options.margin_s is not None:
        if rate_hz is None:
            raise SagnacError("--margin is in seconds, and the files state no rate; give --sample-rate")
        margin = round(options.margin_s * rate_hz)
    quiet = cutting.unlogged_segments(logged_time(listing.entries, tracks, findings), segments, tracks, label, margin)
    quiet = [segment for segment in quiet if _is_good(segment, tracks, findings)]
    distance = f"{margin / rate_hz:g} s" if rate_hz else f"{margin:,} samples"
    findings.assume(
        f"the log is complete, so time more than {distance} from every event is {label}: "
        f"{len(quiet):,} segments (--unlogged, --margin)"
    )
    return sorted(segments + quiet, key=lambda segment: (segment.track, segment.start, segment.channel))


def _table(segments: list[LabelledSpan], tracks: list[Track], timezone: str) -> pd.DataFrame:
    # Segments that were cut from one file share a take. Of files that are a segment each, nothing is known.
    is_cut = max(Counter(tracks[segment.track].parts[0].source.name for segment in segments).values()) > 1
    rows = []
    for number, start, _, channel, _, entry in segments:
        track = tracks[number]
        source = track.source_at(start).name
        recording = entry.recording or track.recording or (source if is_cut else "")
        rows.append(
            (entry.label, recording, entry.day, entry.split, source, track.clock_at(start), _start_m(track, channel))
        )
    *text, clocks_ns, starts_m = zip(*rows, strict=True)
    table = pd.DataFrame(dict(zip(("label", "recording", "day", "split", "source"), text, strict=True)), dtype=object)
    if any(clock is not None for clock in clocks_ns):
        table["start_time"] = np.array(clocks_ns, dtype="datetime64[ns]")
        # Without a rate, only the start of a file is known, and it gives the day.
        starts = pd.Series(np.array([tracks[segment.track].first.start_ns for segment in segments], "datetime64[ns]"))
        times = table["start_time"].fillna(starts).where(starts >= pd.Timestamp(FIRST_CLOCK_NS))
        days = times.dt.tz_localize("UTC").dt.tz_convert(timezone).dt.strftime("%Y-%m-%d").fillna("")
        table["day"] = table["day"].where(table["day"] != "", days.astype(object))
    if not np.isnan(starts_m).all():
        table["start_m"] = starts_m
    stated = [bool(s.entry.recording or tracks[s.track].recording) and not s.entry.is_guessed for s in segments]
    if (guessed := (table["recording"] != "") & ~np.array(stated)).any():
        table["recording_guessed"] = guessed
    if not all(tracks[s.track].is_whole_file(s.start, s.n_samples, s.n_channels) for s in segments):
        table["start_sample"] = [tracks[segment.track].in_file(segment.start) for segment in segments]
        table["start_channel"] = [segment.channel for segment in segments]
    return table


def _start_m(track: Track, channel: int) -> float:
    """The distance of a φ-OTDR channel: from the file's own origin, or else from its first channel."""
    record = track.first
    if record.channel_spacing_m is None:
        return record.start_m if record.start_m is not None and channel == 0 else np.nan
    return (record.start_m or 0.0) + channel * record.channel_spacing_m


def _header(segments: list[LabelledSpan], tracks: list[Track], classes: list[str]) -> Header:
    parts = [part for number in {segment.track for segment in segments} for part in tracks[number].parts]
    record = parts[0].record
    loop_dtypes = {part.loop_dtype for part in parts if part.loop_dtype}
    return Header(
        len(segments),
        segments[0].n_channels,
        segments[0].n_samples,
        dtype=np.result_type(*{part.record.dtype for part in parts}).name,
        has_sagnac=bool(loop_dtypes),
        sagnac_dtype=np.result_type(*loop_dtypes).name if loop_dtypes else None,
        quantity=record.quantity or UNKNOWN,
        units=record.units or UNKNOWN,
        sample_rate_hz=record.sample_rate_hz,
        channel_spacing_m=record.channel_spacing_m,
        gauge_length_m=record.gauge_length_m,
        classes=tuple(classes),
    )


def agree(
    parts: list[Part], options: ImportOptions, defaults: Mapping[str, Any], old: Header | None, findings: Findings
) -> list[Part]:
    """The parts that agree with most, with their metadata completed from `options`, then from `defaults`."""
    parts = _in_one_unit(parts, old.units if old and old.units != UNKNOWN else None)
    for name in STATED:
        parts = _settle(parts, name, options, defaults.get(name), findings)
    parts = _keep_commonest(parts, lambda part: part.loop is not None, _has_or_lacks_loop, findings)
    if all(part.record.format == "WAV" for part in parts):  # each type has its own full scale
        cause = "its samples are {}, and those of most files are {}; save all in one encoding".format
        parts = _keep_commonest(parts, lambda part: part.record.dtype, cause, findings)
    for text in dict.fromkeys(text for part in parts for text in part.record.assumptions):
        findings.assume(text)
    if options.timezone != "UTC" and not options.name_time and any(part.record.start_ns for part in parts):
        findings.assume("times within the files are UTC, unless they state an offset")
    if any(part.loop_ratio != (1, 1) for part in parts):
        findings.note("The Sagnac signal is resampled to the rate of the φ-OTDR.")
    if any(part.loop and part.loop.n_samples != part.record.n_samples for part in parts):
        findings.assume("each Sagnac signal starts with its φ-OTDR record")
    for text in dict.fromkeys(text for part in parts for text in part.record.notes):
        findings.note(f"{text}: {some([part.source.name for part in parts if text in part.record.notes])}.")
    return parts


def _in_one_unit(parts: list[Part], unit: str | None) -> list[Part]:
    """Samples in `unit`, or else in the commonest one, wherever their own converts to it."""
    stated = Counter(part.record.units for part in parts if part.record.units)
    unit = unit or max(stated, key=stated.__getitem__, default="")

    def converted(part: Part) -> Part:
        record = part.record
        if record.units in (None, unit) or (factor := conversion(record.units, unit)) is None:
            return part
        if factor != 1:
            record = record.scaled(factor).noting(f"These files are converted from {record.units} to {unit}")
        return part._replace(record=record._replace(units=unit))

    return [converted(part) for part in parts]


def _has_or_lacks_loop(has_loop: bool, _: bool) -> str:
    return "it has a Sagnac signal, and most files have none" if has_loop else "it has no Sagnac signal, and most have"


def _settle(parts: list[Part], name: str, options: ImportOptions, default: Any, findings: Findings) -> list[Part]:
    """Give every part one value of the metadata `name`. Files that state another are bad, whatever the options."""
    meaning, option = STATED[name]
    given = quantity_named(options.quantity) if name == "quantity" else getattr(options, name, None)
    counts = Counter(getattr(part.record, name) for part in parts)
    stated = next((value for value, _ in counts.most_common() if value is not None), None)
    if None not in (given, stated) and not is_same(given, stated):
        if name == "sample_rate_hz" and any(part.record.start_ns is not None for part in parts):
            raise SagnacError(f"{option} is {given:g}, and the files' clocks run at {stated:g} Hz; leave it out")
        if None not in counts:
            findings.note(f"The files state a {meaning} of {shown(stated)}, and {option} makes it {shown(given)}.")
    if given is None and default is not None and None in counts:
        findings.assume(f"the {meaning} is {shown(default)}, which the files do not state ({option})")
    unstated = default if given is None else given

    def value_of(part: Part) -> Any:
        value = getattr(part.record, name)
        value = unstated if value is None else value
        return stated if is_same(value, stated) else value

    def cause(value: Any, usual: Any) -> str:
        remedy = f"state it with {option}" if None in (value, usual) and option else "import it into another dataset"
        return f"its {meaning} is {shown(value)}, and that of most files is {shown(usual)}; {remedy}"

    parts = _keep_commonest(parts, value_of, cause, findings)
    if not parts:
        return parts
    value: Any = value_of(parts[0])
    value = given if given is not None and not is_same(given, value) and None not in counts else value
    return parts if set(counts) == {value} else [part.stating(**{name: value}) for part in parts]


def shown(value: Any) -> str:
    if isinstance(value, bool | None):
        return {None: "unknown", True: "present", False: "absent"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def _keep_commonest(
    parts: list[Part], key: Callable[[Part], Any], cause: Callable[[Any, Any], str], findings: Findings
) -> list[Part]:
    """The parts whose `key` is the commonest. The others' files are bad, for `cause(theirs, commonest)`."""
    values = [key(part) for part in parts]
    for usual, _ in Counter(values).most_common(1):
        odd = {
            part.source.name: cause(value, usual) for part, value in zip(parts, values, strict=True) if value != usual
        }
        findings.bad.update(odd)
        return [part for part in parts if part.source.name not in odd]
    return []
