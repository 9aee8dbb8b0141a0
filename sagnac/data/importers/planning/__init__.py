"""Step 3, plan: where each segment comes from, and all that the dataset will say about it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sagnac.data.importers.inputs import Findings, ImportOptions, Listing, Source
from sagnac.data.importers.planning import cutting
from sagnac.data.importers.planning.metadata import agree
from sagnac.data.importers.planning.tracks import LabelledSpan, Track, join_tracks, logged_time, place_entries
from sagnac.data.importers.reading import Part
from sagnac.data.schema import UNKNOWN, Header, find_background, refuse_respelt
from sagnac.data.units import FIRST_CLOCK_NS
from sagnac.errors import SagnacError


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
