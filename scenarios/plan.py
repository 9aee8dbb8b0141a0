"""A scenario made ready to run, in a form that workers can receive and caches can key on."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID, uuid4

import numpy as np

from sagnac.errors import SagnacError, suggest
from sagnac.scenarios.geometry import Geometry, geometry_of
from sagnac.scenarios.seeds import Habit, digest, generator
from sagnac.scenarios.settings import GivenFunction, Scenario, SourceSettings, is_wav
from sagnac.scenarios.sources import BUILT_IN, quiet
from sagnac.scenarios.wav import WavSource
from sagnac.user_code import Reference

SourceFunction = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Plan:
    identity: str
    """Equal for equal settings, seed and source code."""
    scenario: Scenario = field(compare=False)
    seed: int = field(compare=False)
    geometry: Geometry = field(compare=False)
    functions: dict[str, SourceFunction] = field(compare=False)
    source_identities: dict[str, str] = field(compare=False)
    token: UUID = field(default_factory=uuid4)
    """Keeps one call's caches from the next, in which a user's function may read other globals."""

    @property
    def rate_hz(self) -> float:
        return self.scenario.instrument.sample_rate_hz

    def day_name(self, day: int) -> str:
        """Names seed the draws. So one name always means one fibre, and another name an independent one."""
        return f"day{day + 1:02d}-{digest(self.seed, self.scenario.site.model_dump())[:8]}"

    def habit(self, day: str, recording: str, *what: str) -> Habit:
        days = self.scenario.days
        return Habit(generator(recording, *what), generator(day, *what), min(1.0, days.likeness * days.spread**2))

    def is_quiet(self, source: str) -> bool:
        return self.functions[source] is quiet or self.scenario.events.gain == 0

    def event_name(self, source: str) -> str:
        function = self.scenario.sources[source].function
        return function if function in BUILT_IN else source


def make_plan(scenario: Scenario, seed: int, channels: int) -> Plan:
    """`channels` is how many are computed at a time."""
    used = {name: scenario.sources[name] for members in scenario.classes.values() for name in members.sources}
    functions = {name: _find_function(name, source) for name, source in used.items()}
    identities = {name: _identify(name, source, functions[name]) for name, source in used.items()}
    identity = digest(scenario.model_dump(), list(scenario.classes), seed, channels, identities)
    return Plan(identity, scenario, seed, geometry_of(scenario, channels), functions, identities)


def _find_function(name: str, source: SourceSettings) -> SourceFunction:
    start = f"sources.{name}.function is {source.function}"
    given = source.function
    function = given.function if isinstance(given, GivenFunction) else _load_function(given, start)
    try:
        inspect.signature(function).bind(None, **source.parameters)
    except TypeError as error:
        raise SagnacError(f"{start}, which does not fit a take and sources.{name}.parameters: {error}") from None
    return function


def _load_function(address: str, start: str) -> SourceFunction:
    if is_wav(address):
        return WavSource.open(Path(address), start)
    home, _, attribute = address.rpartition(":")
    if not home and attribute not in BUILT_IN:
        raise SagnacError(f"{start}; write file.py:name or module:name for your own, or {suggest(attribute, BUILT_IN)}")
    function = Reference(address).load(start) if home else BUILT_IN[attribute]
    if not callable(function):
        raise SagnacError(f"{start}, but {home} has no such function at its top level; define it there")
    return function


def _identify(name: str, source: SourceSettings, function: SourceFunction) -> str:
    """A user's function counts by its code and not by where it lies, so editing it gives new recordings.

    Its force does not count: the same event, harder or softer, must not lie on both sides of a split.
    """
    code = source.function
    if isinstance(function, WavSource):
        code = function.digest
    elif code not in BUILT_IN:
        file = code.rpartition(":")[0]
        try:
            is_file = file.endswith(".py")
            code = Path(file).read_text("utf-8", "surrogateescape") if is_file else inspect.getsource(function)
        except (OSError, TypeError):  # typed at a prompt, which keeps no source
            code = source.function
    return digest(name, code, source.model_dump(exclude={"function", "force_n"}))
