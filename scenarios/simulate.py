"""Turning a scenario into a dataset.

What needs JAX is imported where it is used, so that a wrong scenario is refused at once.
"""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

import sagnac
from sagnac.data.schema import DatasetLike, Header, open_dataset
from sagnac.data.store import CHUNK_BYTES, write_dataset
from sagnac.errors import SagnacError
from sagnac.jobs import output_path, refuse_inputs
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.seeds import whole_number
from sagnac.scenarios.settings import SI_UNITS, Scenario, is_wav
from sagnac.scenarios.strain_file import read_strain
from sagnac.settings import merge

if TYPE_CHECKING:
    from sagnac.scenarios.plan import Plan

UNITS = {"intensity": "relative", **SI_UNITS}
MAX_CELL_SAMPLES = 110_000_000
"""In one segment: 1,000 channels of 10 cells for 10,000 samples."""
MAX_TAKE_SAMPLES = 20_000_000
MAX_RECORD_S = 3600.0
TILE_CELL_SAMPLES = 5_000_000
MAX_THREADS = 8
FULL_BAND_RATE_HZ = 3000.0
STABLE_POWER_W = 0.4

logger = logging.getLogger("sagnac")


def simulate(
    scenario: str | Path,
    output: str | Path | None = None,
    *,
    segments: int | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    record_s: float | None = None,
    background: DatasetLike | None = None,
    strain: Any = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Simulate a preset or a TOML file, and open the dataset.

    `segments` scales the class counts to that total. `settings` maps dotted keys to values, as in
    `{"fading.severity": 1}`. With `record_s`, the dataset is one continuous record of that many seconds, whose
    events are listed in `attrs["events"]`. With `strain`, a file or an array, it is what the instrument senses of
    that field alone. With `background`, a site's dataset, it is the scenario's threats laid over that site's real
    background. Without `output` it lasts as long as this process.
    """
    seed = whole_number("--seed", seed)
    segments = None if segments is None else whole_number("--segments", segments)
    if background is not None:
        if record_s is not None or strain is not None:
            raise SagnacError("--background gives segments with the scenario's events; drop --record and --strain")
        refuse_inputs(output_path(output, "dataset.zarr"), [background])
        job = _background_job(load_scenario(scenario, settings), settings, open_dataset(background), seed, segments)
    elif strain is not None:
        if segments is not None or record_s is not None:
            raise SagnacError("--strain sets the number of segments and their length; drop --segments and --record")
        job = _strain_job(scenario, seed, settings, strain)
    elif record_s is None:
        job = _segments_job(load_scenario(scenario, settings), seed, segments)
    elif segments is None:
        job = _record_job(load_scenario(scenario, _with_record_channels(settings)), seed, record_s)
    else:
        raise SagnacError("--segments and --record exclude each other: a record is one long segment; give one")
    name, plan = Path(scenario).name, job["fill"].plan
    _tell_of_compromises(plan, background is None)
    recipe = {"plan": plan.identity, "segments": segments, "record_s": record_s, "version": sagnac.__version__}
    if background is None:
        job["table"]["source"] = name
    else:
        recipe["background"] = job.pop("digest")
    cell_samples = plan.geometry.layout.cells * plan.geometry.layout.samples
    threads = max(1, min((os.cpu_count() or 1) + 2, MAX_THREADS, MAX_CELL_SAMPLES // 4 // cell_samples))
    with threadpool_limits(1):  # NumPy's idle threads would spin on the cores that ours need
        return write_dataset(
            output, recipe=recipe, description=f"Simulating {name}", overwrite=overwrite, threads=threads, **job
        )


def _segments_job(scenario: Scenario, seed: int, segments: int | None) -> dict[str, Any]:
    from sagnac.scenarios.schedule import schedule
    from sagnac.scenarios.segments import SegmentMaker

    instrument = scenario.instrument
    plan = _checked_plan(scenario, seed, instrument.channels)
    if scenario.recordings.max_segments * instrument.samples > MAX_TAKE_SAMPLES:
        raise SagnacError(
            f"a recording would have more than {MAX_TAKE_SAMPLES:,} samples; "
            "lower recordings.max_segments or instrument.samples"
        )
    maker = SegmentMaker(plan, tuple(schedule(plan, segments)))
    table = maker.table()
    header = _header(plan, len(table), instrument.channels, instrument.samples)
    return {"header": header, "table": table, "fill": maker, "chunks": _whole_segments(header)}


def _strain_job(scenario: str | Path, seed: int, settings: Mapping[str, Any] | None, strain: Any) -> dict[str, Any]:
    field = read_strain(strain)

    from sagnac.scenarios.instrument import instrument
    from sagnac.scenarios.strain_job import plan_strain

    maker = plan_strain(instrument(scenario, seed=seed, settings=settings), field)
    layout = maker.plan.geometry.layout
    header = _header(maker.plan, len(maker.digests), layout.channels, layout.samples)
    return {
        "header": replace(header, classes=(), background_class=None),
        "table": maker.table(),
        "fill": maker,
        "chunks": _whole_segments(header),
    }


def _background_job(
    scenario: Scenario, settings: Mapping[str, Any] | None, site: xr.Dataset, seed: int, segments: int | None
) -> dict[str, Any]:
    from sagnac.scenarios.background.job import background_job

    job = background_job(scenario, settings, site, seed, segments)
    _checked(job["fill"].plan)
    return job | {"chunks": _whole_segments(job["header"])}


def _whole_segments(header: Header) -> tuple[int, int, int]:
    in_chunk = CHUNK_BYTES // (np.dtype(header.dtype).itemsize * header.n_channels * header.n_samples)
    return max(1, min(in_chunk, header.n_segments)), header.n_channels, header.n_samples


def _record_job(scenario: Scenario, seed: int, record_s: float) -> dict[str, Any]:
    from sagnac.scenarios.geometry import geometry_of
    from sagnac.scenarios.record import plan_record

    instrument, channels = scenario.instrument, scenario.record.channels
    if not 16 / instrument.sample_rate_hz <= record_s <= MAX_RECORD_S:
        raise SagnacError(f"--record is {record_s:g}; it must be between 16 samples and {MAX_RECORD_S:g} seconds")
    fitting = TILE_CELL_SAMPLES // (geometry_of(scenario, 1).layout.channel_cells * instrument.samples)
    plan = _checked_plan(scenario, seed, max(1, min(channels, fitting)))
    maker = plan_record(plan, channels, round(record_s * instrument.sample_rate_hz))
    header = _header(plan, 1, channels, maker.samples)
    return {
        "header": replace(header, attrs={**header.attrs, "events": maker.event_list()}),
        "table": maker.table(),
        "fill": maker,
        "chunks": (1, plan.geometry.layout.channels, instrument.samples),
        "finish": maker.join_windows,
    }


def _with_record_channels(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """A channel count given along with --record is meant for the record."""
    given = merge({}, settings)
    instrument = given.get("instrument")
    if isinstance(instrument, dict) and "channels" in instrument:
        return merge({"record": {"channels": instrument["channels"]}}, given)
    return given


def _checked_plan(scenario: Scenario, seed: int, channels: int) -> "Plan":
    from sagnac.scenarios.plan import make_plan

    return _checked(make_plan(scenario, seed, channels))


def _checked(plan: "Plan") -> "Plan":
    from sagnac.scenarios.events import margins, source_waveform

    scenario, layout = plan.scenario, plan.geometry.layout
    if layout.cells * layout.samples > MAX_CELL_SAMPLES:
        raise SagnacError(
            f"a segment would have {layout.cells:,} cells of fibre for {layout.samples:,} samples (the limit of their "
            f"product is {MAX_CELL_SAMPLES:,}); lower instrument.channels or instrument.samples, or use --record"
        )
    # A faulty source is refused now, before anything is written.
    for source in plan.functions:
        if not plan.is_quiet(source):
            source_waveform(
                plan, "trial", "trial", source, layout.samples + sum(margins(scenario, scenario.sources[source]))
            )
    return plan


def _header(plan: "Plan", segments: int, channels: int, samples: int) -> Header:
    from sagnac.scenarios.parameters import stored_dtype

    scenario, quantity = plan.scenario, plan.scenario.instrument.quantity
    classes = tuple(label for label, members in scenario.classes.items() if members.count)
    return Header(
        segments,
        channels,
        samples,
        dtype=stored_dtype(scenario),
        has_sagnac=scenario.loop.enabled,
        quantity=quantity,
        units="counts" if scenario.receiver.kind == "direct" else UNITS[quantity],
        sample_rate_hz=plan.rate_hz,
        channel_spacing_m=scenario.instrument.channel_spacing_m,
        gauge_length_m=None if quantity == "intensity" else round(plan.geometry.gauge_m, 6),
        classes=classes,
        background_class=scenario.background_class if scenario.background_class in classes else None,
        attrs={"simulated": True, "seed": plan.seed, "settings": scenario.model_dump(mode="json")},
    )


def _tell_of_compromises(plan: "Plan", aliases: bool) -> None:
    instrument, geometry = plan.scenario.instrument, plan.geometry
    if geometry.layout.gauge_cells and abs(geometry.gauge_m / instrument.gauge_length_m - 1) > 1e-6:
        logger.info(
            f"The gauge is {geometry.gauge_m:.4g} m, the nearest whole number of {geometry.cell_m:.3g} m cells."
        )
    if plan.scenario.laser.peak_power_w > STABLE_POWER_W:
        logger.info(f"Above about {STABLE_POWER_W} W a real pulse breaks up in the fibre; the model's does not.")
    if not plan.scenario.events.gain:
        return
    for name in (name for name in plan.functions if is_wav(plan.scenario.sources[name].function)):
        logger.info(f"Every recording of {name} plays the same file, so a split by recording does not hold it out.")
    if instrument.samples < plan.rate_hz:
        logger.info("Segments are under a second, so slower rhythms are quickened to put a blow in each.")
    if aliases and plan.rate_hz < FULL_BAND_RATE_HZ:
        logger.info(f"Sources reach 1,500 Hz; what lies above {plan.rate_hz / 2:g} Hz is lost or aliased.")
