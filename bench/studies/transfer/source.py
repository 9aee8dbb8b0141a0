"""The simulation that stands in for a dataset."""

from typing import Any

from sagnac.bench.studies.simulation import class_counts, with_counts
from sagnac.bench.studies.transfer.settings import TransferSettings
from sagnac.data.schema import Header
from sagnac.physics.fibre import top_pulse_rate_hz
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.settings import Fibre, Scenario
from sagnac.settings import merge

_QUANTITIES = ("intensity", "phase", "strain", "strain_rate")


class UnmatchedError(Exception):
    """No simulation can stand in for the dataset. The message says why, and what to do."""


def source_scenario(settings: TransferSettings, target: Header | None) -> Scenario:
    """The scenario with the target's rate and segment shape and, if it has events, only the classes it shares."""
    if target is None:
        return load_scenario(settings.scenario or "paper", settings.simulation)
    if target.quantity not in _QUANTITIES or target.sample_rate_hz is None:
        raise UnmatchedError(
            f"a simulation needs its sample rate and its quantity (one of {', '.join(_QUANTITIES)}); "
            "import it again with --sample-rate and --quantity"
        )
    name = settings.scenario or ("bjtu" if target.quantity == "intensity" else "paper")
    scenario = load_scenario(name, merge(_instrument(load_scenario(name).fibre, target), settings.simulation))
    if target.classes == (scenario.background_class,):
        return scenario
    shared = {name: count for name, count in class_counts(scenario).items() if name in target.classes}
    if len(shared) < 2:
        raise UnmatchedError(
            f"it shares fewer than two of the scenario's classes ({', '.join(class_counts(scenario))}); "
            "rename its classes on import, or give a --scenario that has them"
        )
    return with_counts(scenario, shared, settings.recording_segments)


def _instrument(fibre: Fibre, target: Header) -> dict[str, Any]:
    assert target.sample_rate_hz is not None
    stated = {
        "sample_rate_hz": target.sample_rate_hz,
        "samples": target.n_samples,
        "channels": target.n_channels,
        "quantity": target.quantity,
        "channel_spacing_m": target.channel_spacing_m,
        "gauge_length_m": target.gauge_length_m,
    }
    # A faster pulse rate than the scenario's fibre allows must have come from a shorter one.
    room = top_pulse_rate_hz(fibre.length_m, fibre.group_index) / target.sample_rate_hz
    return {
        "instrument": {key: value for key, value in stated.items() if value is not None},
        "fibre": {"length_m": fibre.length_m if room >= 1 else int(fibre.length_m * room)},
        "loop": {"enabled": target.has_sagnac},
    }
