"""The one runner of all studies: settings, stages, tables, report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr
import xxhash

from sagnac.bench.record import describe_entry, write_settings
from sagnac.bench.routes.registry import RouteChoice
from sagnac.bench.run import Run, building_run, open_run, write_record
from sagnac.bench.settings import load_settings
from sagnac.bench.studies.fading.study import Fading
from sagnac.bench.studies.interface import Study
from sagnac.bench.studies.long_tail.study import LongTail
from sagnac.bench.studies.stages import Findings, run_stages
from sagnac.bench.studies.transfer.study import Transfer
from sagnac.data.batches import fingerprint
from sagnac.data.schema import DatasetLike, describe, open_dataset, segment_table
from sagnac.errors import SagnacError, suggest
from sagnac.jobs import output_path, refuse_existing
from sagnac.scenarios.loading import preset_names
from sagnac.scenarios.plan import make_plan
from sagnac.settings import merge
from sagnac.tables import write_csv

STUDIES: dict[str, type[Study]] = {"fading": Fading, "long-tail": LongTail, "transfer": Transfer}


def study(
    kind: str,
    data: DatasetLike | None = None,
    output: str | Path | None = None,
    *,
    scenario: str | Path | None = None,
    routes: RouteChoice | None = None,
    quick: bool = False,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Run:
    """Run the study `fading`, `long-tail` or `transfer`, on `data` or on data that it simulates.

    Its factors and sizes are `settings` (dotted keys), as are the keys of the scenario. They override what `quick`
    sets, which overrides the TOML file `config`. Repeating an interrupted call resumes it.
    """
    if kind not in STUDIES:
        raise SagnacError(f"{kind} is not a study; {suggest(kind, STUDIES)}")
    model = STUDIES[kind].settings_model
    overrides = merge(merge({}, model.quick if quick else {}), settings)
    chosen = load_settings(model, config, overrides, scenario=_anchored(scenario))
    routes = chosen.routes if routes is None else routes
    planned = STUDIES[kind](chosen, None if data is None else open_dataset(data), routes)
    path = output_path(output, "run")
    refuse_existing(path, overwrite)
    recipe = _recipe(kind, planned)
    with building_run(path, recipe, overwrite) as draft:
        findings = run_stages(planned.stages(), draft, planned.settings)
        record = _record(findings)
        record.update(kind=f"study {kind}", recipe=recipe, factors=planned.factors)
        tables = findings.tables | planned.tables(findings, record["classes"], record["background_class"])
        for name, table in tables.items():
            write_csv(table, draft.path / f"{name}.csv")
        write_settings(draft.path, planned.settings, () if routes is None else planned.routes)
        write_record(draft.path, record)
        write_record(draft.path, record | {"headlines": planned.headlines(Run(draft.path))})
        planned.write_report(Run(draft.path))
    return open_run(path)


def _anchored(scenario: str | Path | None) -> str | None:
    """A file's full path, so that `settings.toml` finds it from any folder."""
    if scenario is None or (isinstance(scenario, str) and scenario in preset_names()):
        return scenario
    file = Path(scenario).expanduser()
    return str(file.resolve() if file.is_file() else scenario)


def _recipe(kind: str, planned: Study) -> dict[str, Any]:
    """What must stay the same for finished cells to be kept."""
    scenario = planned.scenario
    return {
        "study": kind,
        "routes": list(planned.routes),
        "revisions": [describe_entry(*route).get("revision") for route in planned.every_route.items()],
        "settings": planned.settings.model_dump(mode="json"),
        "data": None if planned.dataset is None else _identity(planned.dataset),
        "scenario": None if scenario is None else scenario.model_dump(mode="json"),
        "sources": None if scenario is None else make_plan(scenario, 0, 1).source_identities,
    }


def _identity(dataset: xr.Dataset) -> str:
    header = describe(dataset)
    text = f"{fingerprint(dataset)}{header.background_class}{header.classes}{segment_table(dataset).to_csv()}"
    return xxhash.xxh3_128_hexdigest(text.encode())


def _record(findings: Findings) -> dict[str, Any]:
    """As a benchmark's for the first split, with the datasets, classes and audits of the others."""
    parts = list(findings.descriptions.values())
    return parts[0] | {
        "datasets": list({found["name"]: found for part in parts for found in part["datasets"]}.values()),
        "classes": list(dict.fromkeys(name for part in parts for name in part["classes"])),
        "audits": {name: part["audit"] for name, part in findings.descriptions.items()},
        "fingerprints": findings.fingerprints,
        "notes": findings.notes,
        "text_columns": ["predicted_at_nar", "loop_case", "tested_on"],
    }
