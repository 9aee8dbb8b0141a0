"""Finding a scenario by name or path, and refusing those that no instrument could record."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sagnac.errors import SagnacError, suggest
from sagnac.physics.fibre import top_pulse_rate_hz
from sagnac.scenarios.settings import Scenario, is_wav
from sagnac.settings import merge, read_toml, resolve, to_toml

FOLDER = Path(__file__).parent
MAX_WANDER_RAD = 0.5


def preset_names() -> list[str]:
    return sorted(path.stem for path in (FOLDER / "presets").glob("*.toml"))


def load_scenario(scenario: str | Path, settings: Mapping[str, Any] | None = None, source: str = "") -> Scenario:
    """A preset or a TOML file under `settings`. A file without classes has those of `paper`.

    Messages start with `source`, or else with `scenario`.
    """
    path, source = _locate(scenario), source or str(scenario)
    given = _anchor_files(read_toml(path), path.parent)
    if not given:
        raise SagnacError(f"{source}: it has no settings; start one with `sagnac simulate paper --show`")
    base = read_toml(FOLDER / "sources.toml")
    if "classes" not in given:
        base |= read_toml(FOLDER / "presets" / "paper.toml")
    overrides = _anchor_files(merge({}, settings), Path.cwd())
    base = _lay_over(base, given)
    _refuse_misspelt_classes(base, overrides, source)
    loaded = resolve(Scenario, base, overrides, source)
    if faults := list(_impossibilities(loaded)):
        raise SagnacError(f"{source}: {'; '.join(faults)}")
    return loaded


def show_scenario(scenario: str | Path, settings: Mapping[str, Any] | None = None) -> str:
    """The scenario as editable TOML, every key with its unit."""
    return to_toml(load_scenario(scenario, settings))


def _locate(scenario: str | Path) -> Path:
    if isinstance(scenario, str) and scenario in preset_names():
        return FOLDER / "presets" / f"{scenario}.toml"
    path = Path(scenario).expanduser()
    if not path.is_file():
        raise SagnacError(f"{scenario}: neither a TOML file nor a preset; {suggest(str(scenario), preset_names())}")
    return path


def _lay_over(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """As `merge`, but a file's quoted names keep their dots."""
    sources = given.get("sources", {})
    if isinstance(sources, dict):
        known = base["sources"]
        sources = known | {
            name: known.get(name, {}) | source if isinstance(source, dict) else source
            for name, source in sources.items()
        }
    return base | given | {"sources": sources}


def _refuse_misspelt_classes(base: dict[str, Any], overrides: dict[str, Any], source: str) -> None:
    known, changed = base["classes"], overrides.get("classes")
    for label, keys in changed.items() if isinstance(changed, dict) and isinstance(known, dict) else ():
        if label not in known and isinstance(keys, dict) and "sources" not in keys:
            raise SagnacError(f"{source}: classes.{label} is new, so give its sources too, or {suggest(label, known)}")


def _anchor_files(data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make each `file.py:name` and WAV file absolute, so that it means the same wherever the work runs."""
    sources = data.get("sources")
    for source in sources.values() if isinstance(sources, dict) else ():
        if isinstance(source, dict) and isinstance(source.get("function"), str):
            file, _, name = source["function"].rpartition(":")
            if is_wav(source["function"]):
                # Not resolved: a link may lead to a name without the suffix.
                source["function"] = str((folder / Path(source["function"]).expanduser()).absolute())
            elif file.endswith(".py"):
                source["function"] = f"{(folder / Path(file).expanduser()).resolve()}:{name}"
    return data


def _impossibilities(scenario: Scenario) -> Iterator[str]:
    instrument, fibre, receiver = scenario.instrument, scenario.fibre, scenario.receiver
    top_hz = top_pulse_rate_hz(fibre.length_m, fibre.group_index)
    if instrument.sample_rate_hz > top_hz:
        yield (
            f"instrument.sample_rate_hz is {instrument.sample_rate_hz:g}, but above {int(top_hz)} Hz the echoes of two "
            f"pulses overlap in {fibre.length_m:g} m of fibre; lower the rate or fibre.length_m"
        )
    if instrument.channels * instrument.channel_spacing_m > fibre.length_m:
        yield (
            f"instrument.channels is {instrument.channels}, which at {instrument.channel_spacing_m:g} m apart is more "
            f"than the {fibre.length_m:g} m of fibre; lower it or raise fibre.length_m"
        )
    if (position_m := scenario.events.position_m) and position_m[1] > fibre.length_m:
        yield f"events.position_m reaches {position_m[1]:g}; keep it within the {fibre.length_m:g} m of fibre"
    if fibre.polarization_wander_rad_s * instrument.samples / instrument.sample_rate_hz > MAX_WANDER_RAD:
        yield (
            f"fibre.polarization_wander_rad_s turns the state by more than {MAX_WANDER_RAD} rad in a segment, which "
            "the model cannot follow; lower it or instrument.samples"
        )
    if receiver.bandwidth_hz and receiver.bandwidth_hz * instrument.pulse_width_s < 0.499:
        yield (
            f"receiver.bandwidth_hz is {receiver.bandwidth_hz:g}, which would blur the pulse, and the model does not "
            f"follow that; give at least {0.5 / instrument.pulse_width_s:g} or lengthen instrument.pulse_width_s"
        )
    if receiver.kind == "direct":
        yield from _impossible_for_direct(scenario)
    elif scenario.fading.length_m is not None and scenario.fading.depth_db is None:
        yield "fading.length_m is the length of a held fade, and there is none; set fading.depth_db too"


def _impossible_for_direct(scenario: Scenario) -> Iterator[str]:
    for key, value in scenario.fading:
        if value is not None:
            yield (
                f"fading.{key} is set, but a direct detector has no local oscillator and so no polarization fading; "
                "remove it or set receiver.kind=coherent"
            )
    if scenario.instrument.quantity != "intensity":
        yield (
            f"instrument.quantity is {scenario.instrument.quantity}, but a direct detector sees only intensity; "
            "set it to intensity or set receiver.kind=coherent"
        )
    if scenario.receiver.offset_counts >= 2**scenario.receiver.bits - 1:
        yield "receiver.offset_counts fills the converter; lower it or raise receiver.bits"
