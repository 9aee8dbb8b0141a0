"""The dataset of a scenario's classes on a site's background: its instrument, its table and its blocks."""

import logging
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sagnac.data.blocks import Block, Signals
from sagnac.data.schema import PLACE_COLUMNS, TEXT_COLUMNS, Header, describe, name_of, segment_table
from sagnac.errors import SagnacError
from sagnac.scenarios.background import site
from sagnac.scenarios.background.threats import EVENT_WINDOWS, BandLimited, Threats
from sagnac.scenarios.background.windows import Windows, evenly
from sagnac.scenarios.parameters import output_per_rad
from sagnac.scenarios.plan import Plan, make_plan
from sagnac.scenarios.schedule import scale_counts
from sagnac.scenarios.seeds import digest, generator
from sagnac.scenarios.settings import SI_UNITS, InstrumentSettings, Receiver, Scenario, amended, dotted_keys
from sagnac.settings import resolve

QUANTITIES = ("intensity", *SI_UNITS, "velocity")
FEWEST_WINDOWS = 500
"""In the largest class by default, however short the site: each threat is new, even on the same background."""
FAINTEST_ENERGY = 100.0
"""Of a window's event, over the noise in one sample. Even a matched filter sees little more."""
LOUDEST_DB = 50.0
ANY_GROUND_M_S = (80.0, 1000.0)
"""From loose sand to a pavement: nothing says what lies around the site's fibre."""
SPARE_FIBRE_M = 1000.0
DARK_QUANTILE = 0.05
"""Of the darkest channel in each window. Speckle leaves some channels almost without light."""
LEAST_LIGHT = 10.0
"""In deviations of the noise. Levels that differ by less, as behind a high-pass filter, do not show the dark."""
USED_TABLES = ("background_class", "instrument", "site", "events", "classes", "sources")
USED_KEYS = rf"(?!events\.position_m)({'|'.join(USED_TABLES)}|receiver\.offset_counts)\b"

logger = logging.getLogger("sagnac")


def background_job(
    asked: Scenario, settings: Mapping[str, Any] | None, dataset: xr.Dataset, seed: int, segments: int | None
) -> dict[str, Any]:
    """What `write_dataset` takes, and a `digest` of the real samples. `asked` is the scenario under `settings`."""
    header, name, given = describe(dataset), name_of(dataset), dotted_keys(settings or {})
    site.check_quantity(header, name, QUANTITIES)
    if header.sample_rate_hz is None:
        raise SagnacError(
            f"{name}: its sample rate is unknown, and sources have theirs in Hz; import it with --sample-rate"
        )
    full = {label: members.count for label, members in asked.classes.items() if members.count}
    threats = [label for label in full if label != asked.background_class]
    labels = segment_table(dataset)["label"].to_numpy()
    quiet = site.quiet_segments(header, labels, name, [label.casefold() for label in threats])
    instrument, assumptions = _instrument(asked, given, header, name)
    windows = Windows.of(dataset, header, quiet, instrument.channels, instrument.samples)
    if segments is None:
        segments = math.ceil(sum(full.values()) * min(1, max(windows.disjoint, FEWEST_WINDOWS) / max(full.values())))
    counts = scale_counts(full, segments)
    drawn, samples_digest = windows.draw(max(counts.values()), generator(seed, "windows"))
    band_share = windows.band_share(drawn)
    plan = _plan(asked, given, instrument, band_share, threats, seed)
    table = _table(plan, drawn, counts)
    dark = _dark(drawn, given, asked, assumptions) if header.quantity == "intensity" else 0.0
    per_rad = _per_rad(plan, header, name)
    stands_out = not _is_chosen("events.strength_db", asked, given)
    maker = BackgroundMaker(
        Threats(plan, header.quantity, band_share, stands_out, per_rad, dark, float(drawn["level"].mean()) - dark),
        dataset,
        header,
        table[[*site.CORNER, "take", "source_name", "number", "start_m"]],
    )
    _tell(plan, given, header, name, band_share, assumptions)
    stored = plan.scenario.model_dump(mode="json", include=set(USED_TABLES))
    return {
        "header": replace(
            header,
            n_segments=len(table),
            n_channels=instrument.channels,
            n_samples=instrument.samples,
            has_sagnac=False,
            classes=tuple(counts),
            background_class=asked.background_class if asked.background_class in counts else None,
            attrs={"simulated": True, "seed": seed, "settings": stored, "background": name, "assumptions": assumptions},
        ),
        "table": table[[*TEXT_COLUMNS, *PLACE_COLUMNS, "event", "scenario", "fade_db", "true_lag"]],
        "fill": maker,
        "digest": digest(samples_digest, band_share, stands_out, dark, per_rad, table.to_csv()),
    }


def _is_chosen(key: str, asked: Scenario, given: Collection[str]) -> bool:
    """Whether the user set this key, or the scenario's file has changed it."""
    table, _, rest = key.partition(".")
    return key in given or attrgetter(key)(asked) != attrgetter(rest)(Scenario.model_fields[table].default)


def _instrument(
    scenario: Scenario, given: Collection[str], header: Header, name: str
) -> tuple[InstrumentSettings, list[str]]:
    """The site's, with windows of a second on the usual channels. A site cut to about that keeps its shape."""
    asked = scenario.instrument
    stated, assumptions = site.stated_instrument(header, asked)
    stated["quantity"] = "strain_rate" if header.quantity == "velocity" else header.quantity
    for key in (key for key in stated if f"instrument.{key}" in given and getattr(asked, key) != stated[key]):
        raise SagnacError(f"instrument.{key} is set, but {name} states it, as {stated[key]}; leave the key out")
    usual = {"channels": asked.channels, "samples": max(round(stated["sample_rate_hz"]), 16)}
    for (key, size), whole in zip(usual.items(), header.shape[1:], strict=True):
        if not _is_chosen(f"instrument.{key}", scenario, given):
            stated[key] = whole if whole <= 2 * size else size
        elif getattr(asked, key) > whole:
            raise SagnacError(f"instrument.{key} is {getattr(asked, key)}, but {name} has only {whole}; lower it")
    if stated.get("samples", asked.samples) < 16:
        raise SagnacError(f"{name}: its segments have {header.n_samples} samples; import it with 16 or more in each")
    return resolve(InstrumentSettings, asked.model_dump(), stated, name), assumptions


def _plan(
    asked: Scenario,
    given: Collection[str],
    instrument: InstrumentSettings,
    band_share: float,
    threats: list[str],
    seed: int,
) -> Plan:
    """Of the threats alone, on a short fibre: the real background has all else."""
    faintest_db = 10 * math.log10(FAINTEST_ENERGY / (band_share * instrument.samples))
    defaults = {"events.strength_db": (round(faintest_db, 1), LOUDEST_DB), "site.soil.speed_m_s": ANY_GROUND_M_S}
    changed = {key: value for key, value in defaults.items() if not _is_chosen(key, asked, given)} | {
        "instrument": instrument,
        "fibre.length_m": SPARE_FIBRE_M + 2 * instrument.channels * instrument.channel_spacing_m,
        "receiver": Receiver(),
        "loop.max_offset_samples": 0,
    }
    scenario = amended(asked, changed)
    plan = make_plan(scenario, seed, instrument.channels)
    used = [source for label in threats for source in scenario.classes[label].sources if not plan.is_quiet(source)]
    top_hz = band_share * plan.rate_hz / 2
    return replace(plan, functions={source: BandLimited(source, plan.functions[source], top_hz) for source in used})


def _table(plan: Plan, drawn: pd.DataFrame, counts: dict[str, int]) -> pd.DataFrame:
    """Every class on the same windows, in their order. An event, named by `take`, keeps within one recording."""
    parts = []
    for label, count in counts.items():
        rows, sources = evenly(drawn, count), plan.scenario.classes[label].sources
        turn, number = np.divmod(rows.groupby("recording").cumcount().to_numpy(), EVENT_WINDOWS)
        ordinals, events = pd.factorize(pd.MultiIndex.from_arrays([rows["recording"], turn]))
        chosen = [sources[ordinal % len(sources)] for ordinal in range(len(events))]
        is_threat = label != plan.scenario.background_class
        heard = plan.functions if is_threat else {}
        about = pd.DataFrame(
            {
                "take": digest(plan.seed, label, *event, plan.source_identities[source]) if source in heard else "",
                "source_name": source,
                "event": plan.event_name(source) if is_threat else "quiet",
                "scenario": plan.scenario.sources[source].scenario,
            }
            for event, source in zip(events, chosen, strict=True)
        )
        parts.append(rows.assign(label=label, number=number, **about.iloc[ordinals].to_dict("list")))
    return pd.concat(parts).sort_index(kind="stable", ignore_index=True).assign(fade_db=0.0, true_lag=np.nan)


def _per_rad(plan: Plan, header: Header, name: str) -> float:
    """Only a source with a physical force needs the site's unit."""
    is_physical = any(plan.scenario.sources[source].force_n for source in plan.functions)
    return output_per_rad(plan) / site.si_factor(header, name) if is_physical and header.quantity != "intensity" else 1


def _dark(drawn: pd.DataFrame, given: Collection[str], asked: Scenario, assumptions: list[str]) -> float:
    """What the site's intensity reads without light."""
    level = float(drawn["level"].mean())
    if "receiver.offset_counts" in given:
        if asked.receiver.offset_counts >= level:
            raise SagnacError(f"receiver.offset_counts is not under the site's mean level of {level:.6g}; lower it")
        return asked.receiver.offset_counts
    dark = min(float(drawn["least"].quantile(DARK_QUANTILE)), level - LEAST_LIGHT * float(drawn["noise"].median()))
    assumptions.append(f"the intensity is {dark:.5g} in the dark, going by its levels (--set receiver.offset_counts)")
    return dark


def _tell(
    plan: Plan, given: Collection[str], header: Header, name: str, band_share: float, assumptions: list[str]
) -> None:
    for assumption in assumptions:
        logger.info(f"Assumed: {assumption}")
    if unused := [key for key in given if not re.match(USED_KEYS, key)]:
        logger.warning(f"The real background stands for these keys, so leave them out: {', '.join(unused)}.")
    if header.has_sagnac:
        logger.warning(f"The Sagnac channel of {name} is left out: nothing says where its loop lies.")
    if band_share < 1:
        logger.info(f"{name} holds nothing above about {band_share * plan.rate_hz / 2:.0f} Hz, so nor do the events.")


@dataclass(frozen=True)
class BackgroundMaker:
    """Fills the blocks of a dataset whose segments are the `rows`."""

    threats: Threats
    dataset: xr.Dataset
    header: Header
    """Of the site."""
    rows: pd.DataFrame

    @property
    def plan(self) -> Plan:
        return self.threats.plan

    def __call__(self, block: Block) -> Signals:
        rows, shape = self.rows.iloc[block.segments], block.shape[1:]
        otdr, (snrs_db, along_m) = np.empty(block.shape, self.header.dtype), np.full((2, len(rows)), np.nan)
        for row, window in site.read_windows(self.dataset, self.header, rows[site.CORNER].to_numpy(), *shape):
            otdr[row] = site.mended(window)
        for row, (take, source, number) in enumerate(rows[["take", "source_name", "number"]].itertuples(index=False)):
            if take:
                otdr[row], snrs_db[row], along_m[row] = self.threats.lay(otdr[row], take, source, number)
        first_m = rows["start_m"].fillna(rows["channel"] * self.plan.geometry.spacing_m).to_numpy()
        return Signals(otdr, columns={"snr_db": snrs_db, "position_m": first_m + along_m})
