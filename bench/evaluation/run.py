"""A finished run folder."""

import json
from collections.abc import Mapping
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict

from sagnac.bench.detector.model import saved_models
from sagnac.bench.evaluation.audit import Audit
from sagnac.bench.evaluation.corpus import Corpus
from sagnac.bench.evaluation.settings import BenchSettings
from sagnac.bench.routes.registry import RouteSpec
from sagnac.bench.signals.sensors import Inputs
from sagnac.data.schema import describe, is_simulated
from sagnac.errors import SagnacError, suggest
from sagnac.tables import TEXT_COLUMNS, read_csv

RECORD = "run.json"
FORMAT_VERSION = 2
_LIBRARIES = ("sagnac", "jax", "flax", "optax", "numpy", "scipy", "scikit-learn", "xarray", "zarr")


class DatasetRecord(BaseModel):
    """The rest of a dataset's header is kept too."""

    model_config = ConfigDict(extra="allow")

    name: str
    fingerprint: str
    simulated: bool
    test_only: bool
    n_segments: int
    n_channels: int
    n_samples: int
    has_sagnac: bool
    quantity: str
    sample_rate_hz: float | None
    channel_spacing_m: float | None
    classes: list[str]

    @classmethod
    def of(cls, corpus: Corpus, name: str) -> "DatasetRecord":
        dataset, own = corpus.datasets[name], corpus.table["dataset"] == name
        header = {key: value for key, value in vars(describe(dataset)).items() if key != "attrs"}
        roles = {"simulated": is_simulated(dataset), "test_only": bool(corpus.table["test_only"][own].any())}
        return cls(name=name, fingerprint=corpus.fingerprints[name], **roles, **header)


class RouteRecord(BaseModel):
    family: str
    seeded: bool
    revision: str | None = None
    """Of a user's route, whose name does not say what it is."""

    @classmethod
    def of(cls, route: RouteSpec) -> "RouteRecord":
        return cls(family=route.family, seeded=route.seeded, revision=route.revision)


class RunRecord(BaseModel):
    """`run.json`."""

    format_version: int = 1
    kind: str
    recipe: dict[str, Any]
    """What must stay the same for an interrupted run to resume."""
    factors: list[str] = ["route"]
    """The columns that name a row of `results.csv`."""
    compared: list[str] = []
    """The factors whose levels are compared; the last if empty."""
    text_columns: list[str] = []
    datasets: list[DatasetRecord] = []
    fingerprints: dict[str, str] = {}
    classes: list[str] = []
    background_class: str | None = None
    inputs: Inputs = Inputs.OTDR
    branch_a: tuple[int, ...] = ()
    branch_b: tuple[int, ...] = ()
    split: str
    split_seed: int
    seeds: list[int]
    audit: Audit = Audit()
    audits: dict[str, Audit] = {}
    routes: dict[str, RouteRecord] = {}
    skipped: dict[str, str] = {}
    """Why each route that was left out could not take the data."""
    notes: list[str] = []
    headlines: list[str] = []
    search: dict[str, Any] = {}
    """What a grouping search found."""
    versions: dict[str, str] = {}
    files: list[str] = []

    @classmethod
    def begin(cls, kind: str, settings: BenchSettings, recipe: Mapping[str, Any], **fields: Any) -> "RunRecord":
        versions = {"python": python_version()} | {name: version(name) for name in _LIBRARIES}
        seeds = {"split": settings.split, "split_seed": settings.split_seed, "seeds": list(range(settings.seeds))}
        stated = {"format_version": FORMAT_VERSION, "kind": kind, "recipe": recipe, "versions": versions}
        return cls.model_validate(stated | seeds | fields)

    def write(self, folder: Path) -> None:
        (folder / RECORD).write_text(self.model_dump_json(indent=1), encoding="utf-8")


class Run:
    """The tables, figures and models in a run folder."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def record(self) -> dict[str, Any]:
        """`run.json`: seeds, versions, the datasets' fingerprints and the audit."""
        return json.loads((self.path / RECORD).read_bytes())

    @cached_property
    def metadata(self) -> RunRecord:
        """The same, typed."""
        return RunRecord.model_validate(self.record)

    def table(self, name: str) -> pd.DataFrame:
        """The table `NAME.csv`."""
        if not (file := self.path / f"{name}.csv").is_file():
            raise SagnacError(
                f"{self.path} has no table {name}; {suggest(name, sorted(f.stem for f in self.path.glob('*.csv')))}"
            )
        return read_csv(file, (*TEXT_COLUMNS, *self.metadata.text_columns))

    @property
    def results(self) -> pd.DataFrame:
        return self.table("results")

    @property
    def predictions(self) -> pd.DataFrame:
        return self.table("predictions")

    @property
    def splits(self) -> pd.DataFrame:
        return self.table("splits")

    @property
    def differences(self) -> pd.DataFrame:
        return self.table("differences")

    @property
    def groupings(self) -> pd.DataFrame:
        return self.table("groupings")

    @property
    def audit(self) -> dict[str, Any]:
        return self.record["audit"]

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def figures(self) -> dict[str, "FigureFile"]:
        return {file.stem: FigureFile(file) for file in sorted(self.path.glob("figures/*.png"))}

    @property
    def models(self) -> dict[str, Path]:
        """Folders for `predict` and `scan`, by route."""
        return saved_models(self.path / "models")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return self.results.to_html(index=False)


class FigureFile:
    """A figure of a run. A notebook shows it, and it serves as a path."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"FigureFile({str(self.path)!r})"

    def _repr_png_(self) -> bytes:
        return self.path.read_bytes()


def open_run(path: str | Path) -> Run:
    """Open the folder that `benchmark`, `score`, `search_groupings`, `study` or `sweep` wrote."""
    folder = Path(path).expanduser().resolve()
    if written_files(folder) is None:
        if folder.suffix == ".partial" or Path(f"{folder}.partial").exists():
            raise SagnacError(f"{path}: it is unfinished; repeat the command that was writing it")
        raise SagnacError(f"{path}: not a run folder; make one with `sagnac bench`")
    return Run(folder)


def written_files(folder: Path) -> list[Path] | None:
    """What this program wrote in a run folder; None if it is not one."""
    try:
        record = Run(folder).record
        return [folder / name for name in record["files"]] if "sagnac" in record["versions"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
