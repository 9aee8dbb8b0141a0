"""`--name-time`: the start of each file, read from its name."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import median

from sagnac.data import units
from sagnac.data.importers.inputs import TIME_CODES, Findings, ImportOptions, Listing, Source
from sagnac.data.importers.listing.folders import DATE


def with_name_times(listing: Listing, options: ImportOptions, findings: Findings) -> Listing:
    """`listing` with the start that `--name-time` finds in each file's name. A name that gives none is bad."""
    pattern = options.name_time or ""
    shape = re.sub(r"%(.)|(.)", lambda part: TIME_CODES[part[1]] if part[1] else re.escape(part[2]), pattern)
    starts: dict[Source, datetime] = {}
    for source in listing.sources:
        name = "/".join(Path(source.path).parts[-1 - pattern.count("/") :])
        found = set()
        for match in re.finditer(rf"(?<!\d)(?=({shape})(?!\d))", name):
            with suppress(ValueError):
                found.add(datetime.strptime(match[1], pattern))
        if len(found) == 1:
            starts[source] = found.pop()
        else:
            fault = (
                "fits several parts of its name; add what stands beside the time" if found else "does not fit its name"
            )
            findings.bad[source.name] = f"--name-time {pattern} {fault}"
    if not options.names_give_dates:
        starts = _dated(starts, {entry.source: entry.day for entry in listing.entries}, options, findings)
    findings.assume(f"names give the start of each file, in {options.timezone} (--timezone)")
    timed = {}
    for source, start in starts.items():
        try:
            timed[source] = source._replace(start_ns=units.clock_ns(start.isoformat(), "", options.timezone))
        except units.BadCell as cause:
            findings.bad[source.name] = f"its name gives {start}, and {cause}"
    entries = [
        entry._replace(source=entry.source and timed.get(entry.source, entry.source)) for entry in listing.entries
    ]
    return replace(listing, sources=list(timed.values()), entries=entries)


def _dated(
    starts: dict[Source, datetime], days: dict[Source | None, str], options: ImportOptions, findings: Findings
) -> dict[Source, datetime]:
    """Times of day on the date that `--date`, a manifest or a folder gives, or else in 1970."""
    by_date: dict[date, dict[Source, datetime]] = {}
    for source, start in starts.items():
        names = (days.get(source, ""), *Path(source.path).parts[-2 : -3 - source.name.count("/") : -1])
        named = next((date.fromisoformat(re.sub(r"\D", "", name)) for name in names if DATE.fullmatch(name)), None)
        if not (day := options.date or named):
            findings.assume("the names give no date, so start times are on 1970-01-01 and the day is unknown (--date)")
        day = day or date(1970, 1, 1)
        by_date.setdefault(day, {})[source] = datetime.combine(day, start.timetz())
    for same_day in by_date.values():
        times = sorted(same_day.values())
        steps = [later - earlier for earlier, later in pairwise(times)]
        if steps and max(steps) > timedelta(hours=12):
            overnight = times[0] + timedelta(days=1) - times[-1]
            usual = median(step.total_seconds() for step in sorted(steps)[:-1] or [timedelta(minutes=10)])
            if overnight.total_seconds() <= 1.5 * usual:
                findings.assume("files that run on through midnight end on the next day")
                evening = times[steps.index(max(steps)) + 1]
                same_day.update({key: at + timedelta(days=1) for key, at in same_day.items() if at < evening})
    dated = {source: start for same_day in by_date.values() for source, start in same_day.items()}
    return {source: dated[source] for source in starts}
