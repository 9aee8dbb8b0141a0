"""Finding what each file holds, or why it is bad."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeGuard

from sagnac.data.importers import formats
from sagnac.data.importers.agreement import is_same
from sagnac.data.importers.entries import Source
from sagnac.data.importers.formats.record import BadFile, Record
from sagnac.data.importers.options import ImportOptions
from sagnac.data.importers.parts import Part, with_loop
from sagnac.jobs import run_units

_FILES_A_UNIT = 64

Probed = Mapping[Source, list[Part] | str]
"""The parts of each good file, and the cause for each bad one."""


def probe_files(sources: list[Source], options: ImportOptions) -> Probed:
    """Deferred records are not unpacked: `find_damage` or reading them does that."""
    probe = partial(_probe, options)
    first = _each(probe, sources[:1], threads=1)
    # Reading headers alone is work for the interpreter, where a second thread only gets in the way.
    rest = _each(probe, sources[1:], threads=1 if _is_deferred(first[0]) else 2)
    return dict(zip(sources, first + rest, strict=True))


def find_damage(probed: Probed, sources: Iterable[Source]) -> dict[Source, str]:
    """The cause for each of `sources` that probed well and cannot be unpacked."""
    records = {source: found[0].record for source in sources if _is_deferred(found := probed[source])}
    causes = _each(formats.check, list(records.values()), threads=2)
    return {source: cause for source, cause in zip(records, causes, strict=True) if cause is not None}


def _is_deferred(found: Any) -> TypeGuard[list[Part]]:
    return not isinstance(found, str) and found[0].record.is_deferred


def _each(examine: Callable[[Any], Any], files: list[Any], threads: int) -> list[Any]:
    """What `examine` gives for each file, or the cause if it is bad."""
    size = max(1, min(_FILES_A_UNIT, len(files) // 16))
    units = [files[start : start + size] for start in range(0, len(files), size)]
    found = run_units(partial(_examine_some, examine), units, "Checking files", threads=threads)
    return [result for unit in found for result in unit]


def _examine_some(examine: Callable[[Any], Any], files: list[Any]) -> list[Any]:
    results = []
    for file in files:
        try:
            results.append(examine(file))
        except BadFile as cause:
            results.append(str(cause))
    return results


def _probe(options: ImportOptions, source: Source) -> list[Part]:
    records, loop = formats.probe(source.path, options)
    if source.sample_rate_hz is not None:
        if not is_same(records[0].sample_rate_hz or source.sample_rate_hz, source.sample_rate_hz):
            raise BadFile(f"it states {records[0].sample_rate_hz:g} Hz, and its row {source.sample_rate_hz:g} Hz")
        records = [record._replace(sample_rate_hz=source.sample_rate_hz) for record in records]
    channel = options.sagnac_channel if source.sagnac_channel is None else source.sagnac_channel
    if source.sagnac_path is not None:
        loop = _probe_loop(source.sagnac_path, options)
    if loop is None and channel is None:
        return [Part(source, record) for record in records]
    if loop is not None and len(records) > 1:
        raise BadFile("its clock has gaps, so a Sagnac file cannot be matched to it; save each stretch apart")
    rates_hz = (options.sample_rate_hz, options.sagnac_rate_hz)
    return [with_loop(Part(source, record), loop or record, channel, rates_hz) for record in records]


def _probe_loop(path: str, options: ImportOptions) -> Record:
    try:
        records, loop = formats.probe(path, options.model_copy(update={"variable": None, "time_axis": None}))
        formats.check(records[0])
    except BadFile as cause:
        raise BadFile(f"its Sagnac file {path} is bad: {cause}") from None
    return loop or records[0]
