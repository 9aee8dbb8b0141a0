"""Whether the data is simulated or real, and what a simulation assumed."""

from collections.abc import Mapping
from typing import Any

from sagnac.bench.evaluation.run import DatasetRecord, RunRecord
from sagnac.bench.report.columns import counted, listed
from sagnac.data.schema import UNKNOWN
from sagnac.physics import budget

KINDS = {True: "simulated data", False: "real recordings"}


def origin(record: RunRecord) -> str:
    """`Simulated data`, `Real recordings`, or which of them trains and which is tested."""
    if not record.datasets:
        return "Data of unknown origin"
    if "tested_on" in record.factors and len({found.simulated for found in record.datasets}) > 1:
        return listed(KINDS.values()).capitalize()
    trained = {found.simulated for found in record.datasets if not found.test_only}
    offered = {found.simulated for found in record.datasets if found.test_only} or trained
    tested = all(offered)  # where both are offered, only real recordings are tested
    if trained <= {tested}:
        return KINDS[tested].capitalize()
    return f"Trained on {listed(KINDS[kind] for kind in sorted(trained, reverse=True))}, tested on {KINDS[tested]}"


def contents(found: DatasetRecord) -> str:
    """One of a record's datasets, to follow its name."""
    kind = "simulated" if found.simulated else "real"
    role = ", only tested on" if found.test_only else ""
    quantity = "an unknown quantity" if found.quantity == UNKNOWN else found.quantity.replace("_", " ")
    rate = "an unknown rate" if found.sample_rate_hz is None else f"{found.sample_rate_hz:,g} Hz"
    loop = ", and a Sagnac channel" if found.has_sagnac else ""
    return (
        f"{kind}{role}. {counted(found.n_segments, 'segment')} of {found.n_samples:,} samples at {rate}, with "
        f"{counted(found.n_channels, 'φ-OTDR channel')} of {quantity}{loop}."
    )


def assumptions(settings: Any) -> str:
    """The noise of both sensors, which decides whether the loop helps, from a simulated dataset's settings."""
    if not isinstance(settings, Mapping) or not {"receiver", "fading", "loop"} <= settings.keys():
        return "It does not hold the settings that it was simulated with."
    receiver, fading, loop = settings["receiver"], settings["fading"], settings["loop"]
    if receiver["kind"] == "direct":
        found = [f"direct detection with {receiver['noise_counts']:g} counts of noise"]
    else:
        noise = f"{1e3 * (receiver['phase_noise_rad_rthz'] or _noise_of_light(settings)):.3g} mrad/√Hz"
        found = [f"a {receiver['kind']} receiver with unfaded φ-OTDR phase noise of {noise}"]
        if receiver.get("frequencies", 1) > 1:
            found.append(f"{receiver['frequencies']} frequencies")
    if fading["severity"] is not None:
        found.append(f"fading severity {fading['severity']:g}")
    if fading["depth_db"] is not None:
        found.append(f"events held in a fade of {fading['depth_db']:g} dB")
    if loop["enabled"]:
        found.append(f"loop phase noise of {1e6 * loop['noise_rad_rthz']:g} µrad/√Hz")
        if loop["coupling_db"]:
            found.append(f"all that the loop hears changed by {loop['coupling_db']:g} dB")
        if "days" in settings:  # older datasets did not derive the loop's signal from it
            found.append(f"coupling that varies along the cable by {settings['site']['coupling_db']:g} dB")
    return f"Assumed: {listed(found)}.{_strength(settings.get('events'))}"


def _noise_of_light(settings: Mapping[str, Any]) -> float:
    laser, fibre, receiver = settings["laser"], settings["fibre"], settings["receiver"]
    width_s, rate_hz = settings["instrument"]["pulse_width_s"], settings["instrument"]["sample_rate_hz"]
    echo_w = budget.echo_power_w(laser["peak_power_w"], width_s, fibre["length_m"] / 2, fibre["loss_db_km"])
    bandwidth_hz = receiver["bandwidth_hz"] or 1 / width_s
    return budget.phase_noise_rad_rthz(receiver["efficiency"] * echo_w, laser["wavelength_m"], bandwidth_hz, rate_hz)


def _strength(events: Mapping[str, Any] | None) -> str:
    if events is None:
        return ""
    weakest, strongest = (f"{level_db:+g}".replace("-", "−") for level_db in events["strength_db"])
    gain = f", times a gain of {events['gain']:g}" if events["gain"] != 1 else ""
    return f" Events lie {weakest} to {strongest} dB from {events['reference_rad']:g} rad rms{gain}."


def classes_of(record: RunRecord) -> str:
    if (background := record.background_class) is None:
        return f"{listed(record.classes)}. None is the background, so NAR and FNR are not applicable."
    return f"{listed(record.classes)}. Every class but {background} is a threat and raises an alarm."


def inputs(record: RunRecord) -> str:
    """Which sensors the routes see, and what branches A and B are."""
    if record.inputs.has_both:
        return "both sensors. Branch A is the φ-OTDR's channels and branch B is the Sagnac channel."
    sensor = "the φ-OTDR alone" if record.inputs.has_otdr else "the Sagnac channel alone"
    if not record.branch_b:
        return f"{sensor}. One channel makes no two branches."
    a, b = (_channels(branch) for branch in (record.branch_a, record.branch_b))
    return f"{sensor}. Branch A is {a} and branch B is {b}, counted from 0."


def _channels(numbers: tuple[int, ...]) -> str:
    if len(numbers) > 2 and list(numbers) == list(range(numbers[0], numbers[-1] + 1)):
        return f"channels {numbers[0]} to {numbers[-1]}"
    return f"channel{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
