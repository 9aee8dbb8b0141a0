"""The whole job in one call: simulate scenarios A-C, benchmark four routes, study a fade, write the report."""

from functools import partial
from pathlib import Path

from sagnac.bench.evaluation.run import Run, open_run, written_files
from sagnac.bench.report.fading import add_summary
from sagnac.bench.studies.benchmark import benchmark
from sagnac.bench.studies.fading import NO_HARD_CASE
from sagnac.bench.studies.study import study
from sagnac.data.store import written_variables
from sagnac.jobs import building_folder, output_path
from sagnac.plotting import plot
from sagnac.scenarios.simulate import simulate

SEGMENTS = 1500
ROUTES = ("stft-svm", "fusion-psvm", "fusion-cnn", "auto")
FADING_STUDY = NO_HARD_CASE | {"severities": 1, "depths_db": 20, "arms": "otdr,hybrid", "probe_segments": 0, "seeds": 1}
FADING_SHARE = 0.2
"""Of the segments. Each is a recording of its own there, so fewer will do."""
DATASET, GALLERY, RUN, FADING = "paper.zarr", "classes.png", "run", "fading"


def run_demo(output: str | Path | None = None, *, segments: int = SEGMENTS, overwrite: bool = False) -> Run:
    """Write a simulated dataset, a picture of its classes, a fading study and a benchmark run into `output`."""
    path = output_path(output, "demo")
    with building_folder(path, {"segments": segments}, overwrite, _written) as draft:
        dataset = draft.path / DATASET
        if not dataset.exists():
            simulate("paper", dataset, segments=segments)
        plot(dataset, draft.path / GALLERY, overwrite=True)
        if not (draft.path / FADING).exists():
            size = {"segments": max(round(FADING_SHARE * segments), 60)}
            study("fading", output=draft.path / FADING, settings=FADING_STUDY | size)
        if not (draft.path / RUN).exists():
            summary = partial(add_summary, open_run(draft.path / FADING))
            benchmark(dataset, draft.path / RUN, routes=ROUTES, report=summary)
    return open_run(path / RUN)


def _written(folder: Path) -> list[Path] | None:
    run, dataset = written_files(folder / RUN), written_variables(folder / DATASET)
    fading = written_files(folder / FADING) or []
    return None if run is None or dataset is None else [*run, *dataset, *fading, folder / GALLERY]
