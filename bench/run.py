"""A finished run folder."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import pandas as pd

from sagnac.errors import SagnacError, suggest
from sagnac.jobs import Draft, building_folder
from sagnac.tables import TEXT_COLUMNS, read_csv

RECORD = "run.json"
_LIBRARIES = ("sagnac", "jax", "flax", "optax", "numpy", "scipy", "scikit-learn", "xarray", "zarr")


class Run:
    """The tables, figures and models of a benchmark, a grouping search or a study."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def record(self) -> dict[str, Any]:
        """`run.json`: seeds, versions, the datasets' fingerprints and the audit."""
        return json.loads((self.path / RECORD).read_bytes())

    def table(self, name: str) -> pd.DataFrame:
        """The table `NAME.csv`."""
        if not (file := self.path / f"{name}.csv").is_file():
            raise SagnacError(
                f"{self.path} has no table {name}; {suggest(name, sorted(f.stem for f in self.path.glob('*.csv')))}"
            )
        return read_csv(file, (*TEXT_COLUMNS, *self.record.get("text_columns", ())))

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
        return {card.parent.name: card.parent for card in sorted(self.path.glob("models/*/model.json"))}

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
    """Open the folder that `benchmark`, `search_groupings` or `study` wrote."""
    folder = Path(path).expanduser().resolve()
    if written_files(folder) is None:
        if folder.suffix == ".partial" or Path(f"{folder}.partial").exists():
            raise SagnacError(f"{path}: it is unfinished; repeat the command that was writing it")
        raise SagnacError(f"{path}: not a run folder; make one with `sagnac bench`")
    return Run(folder)


@contextmanager
def building_run(path: Path, recipe: Mapping[str, Any], overwrite: bool) -> Iterator[Draft]:
    """Build a run folder. The block calls `write_record`, and whatever else it writes is listed there at the end."""
    with building_folder(path, {**recipe, "version": version("sagnac")}, overwrite, written_files) as draft:
        yield draft
        files = sorted(file.relative_to(draft.path).as_posix() for file in draft.path.rglob("*") if file.is_file())
        write_record(draft.path, Run(draft.path).record | {"files": files})


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    versions = {"python": python_version()} | {name: version(name) for name in _LIBRARIES}
    text = json.dumps(
        {**record, "versions": versions}, indent=1, ensure_ascii=False, default=lambda value: value.tolist()
    )
    (folder / RECORD).write_text(text, encoding="utf-8")


def written_files(folder: Path) -> list[Path] | None:
    """What this program wrote in a run folder; None if it is not one."""
    try:
        record = Run(folder).record
        return [folder / name for name in record["files"]] if "sagnac" in record["versions"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
