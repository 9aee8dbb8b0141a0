"""Fitting a scenario's instrument and ambient settings to quiet recordings."""

import logging
import textwrap
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from sagnac.data.schema import DatasetLike, name_of, open_dataset
from sagnac.errors import SagnacError
from sagnac.jobs import building_file, output_path
from sagnac.scenarios.calibration.quiet import read_quiet
from sagnac.scenarios.settings import Scenario
from sagnac.settings import refuse_unknown_keys, to_toml

if TYPE_CHECKING:
    from sagnac.scenarios.calibration.fitting import FittedScenario

NOT_CALIBRATED = "The events are not calibrated: their waveforms and strengths are the simulator's assumptions."

logger = logging.getLogger("sagnac")


def calibrate(
    dataset: DatasetLike,
    output: str | Path | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Fit a scenario to a dataset's background, and give the path of its TOML file, which `simulate` takes.

    A figure of real beside simulated lies next to it, as a PNG of the same name. Keys in `settings` are held at
    their values and not fitted. The events are not calibrated.
    """
    dataset, path = open_dataset(dataset), output_path(output, "scenario.toml")
    if path.suffix.lower() != ".toml":
        raise SagnacError(f"{path}: a scenario is a TOML file; end its name in .toml")
    refuse_unknown_keys(Scenario, settings, "--set")
    from sagnac.scenarios.calibration.fitting import fit  # only now, since JAX and SciPy are slow to load

    building = partial(building_file, overwrite=overwrite, command="calibrate", inputs=[dataset])
    with building(path) as scenario_draft, building(path.with_suffix(".png"), beside=path) as draft:
        result = fit(read_quiet(dataset), settings, name_of(dataset))
        distance = _draw(result, draft)
        scenario_draft.write_text(_preamble(result, distance) + to_toml(result.scenario), encoding="utf-8")
    logger.info(f"Simulated background is {distance:.2f} standard deviations from the real. {NOT_CALIBRATED}")
    return path


def _draw(result: "FittedScenario", path: Path) -> float:
    """Save the figure, and give the mean distance of the descriptors in it."""
    from sagnac.figures.calibration import draw_calibration
    from sagnac.figures.style import save_figure
    from sagnac.scenarios.calibration.statistics import descriptors, distances, summarise

    instrument = result.scenario.instrument
    is_intensity, sides = instrument.quantity == "intensity", (result.real, result.simulated)
    summaries = [summarise(values) for values in sides]
    real, simulated = (descriptors(summary, is_intensity) for summary in summaries)
    apart = distances(real, simulated)
    figure = draw_calibration(
        {f"{name}: {apart[name]:.2f}": (real[name], simulated[name]) for name in real},
        [summary.spectrum for summary in summaries],
        instrument.sample_rate_hz,
        "counts" if is_intensity else "mrad",
        [values[len(values) // 2] for values in sides],
    )
    save_figure(figure, path)
    return fmean(apart.values())


def _preamble(result: "FittedScenario", distance: float) -> str:
    text = (
        f"Fitted by `sagnac calibrate` to {len(result.real)} quiet windows; simulated background is {distance:.2f} "
        f"standard deviations from them. {NOT_CALIBRATED} Fitted keys: {', '.join(result.fitted)}."
    )
    return textwrap.fill(text, 118, initial_indent="# ", subsequent_indent="# ") + "\n"
