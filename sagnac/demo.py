"""The whole job in one call: simulate scenarios A-C, run the paper's seven routes, write the report."""

from pathlib import Path

from sagnac.bench.evaluation.run import Run, open_run, written_files
from sagnac.bench.routes.registry import PAPER_ROUTES
from sagnac.bench.studies.benchmark import benchmark
from sagnac.data.store import written_variables
from sagnac.jobs import building_folder, output_path
from sagnac.plotting import plot
from sagnac.scenarios.simulate import simulate

SEGMENTS = 1500
DATASET, GALLERY, RUN = "paper.zarr", "classes.png", "run"


def run_demo(output: str | Path | None = None, *, segments: int = SEGMENTS, overwrite: bool = False) -> Run:
    """Write a simulated dataset, a picture of its classes and a benchmark run into the folder `output`."""
    path = output_path(output, "demo")
    with building_folder(path, {"segments": segments}, overwrite, _written) as draft:
        dataset = draft.path / DATASET
        if not dataset.exists():
            simulate("paper", dataset, segments=segments)
        plot(dataset, draft.path / GALLERY, overwrite=True)
        if not (draft.path / RUN).exists():
            benchmark(dataset, draft.path / RUN, routes=PAPER_ROUTES)
    return open_run(path / RUN)


def _written(folder: Path) -> list[Path] | None:
    run, dataset = written_files(folder / RUN), written_variables(folder / DATASET)
    return None if run is None or dataset is None else [*run, *dataset, folder / GALLERY]
