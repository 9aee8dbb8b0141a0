"""Every key of a scenario, with its unit. The defaults are the instrument and site of the `paper` preset."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from sagnac.errors import suggest
from sagnac.settings import S, Settings

SI_UNITS = {"phase": "rad", "strain": "m/m", "strain_rate": "1/s"}
DEFAULT_SEVERITY = 0.5
NEUTRAL_AMBIENT_DB = -32.0
MAX_LASER_DRIFT_HZ_S = 2e7
MAX_THERMAL_DRIFT_NANOSTRAIN_S = 1000.0


def _span(least: float, most: float) -> list[Any]:
    """Validators of a pair [low, high] to draw from. One number fixes the value."""

    def widen(value: Any) -> Any:
        return (value, value) if isinstance(value, int | float | np.number) else value

    def check(span: tuple[float, float]) -> tuple[float, float]:
        if not least <= span[0] <= span[1] <= most:
            raise ValueError(f"it is {list(span)}; give a number or [low, high] between {least:g} and {most:g}")
        return span

    return [BeforeValidator(widen), AfterValidator(check)]


Pair = tuple[float, float]
Decibels = Annotated[Pair, *_span(-100, 80)]
Positive = Annotated[Pair, *_span(1e-3, 1e5)]
Speeds = Annotated[Pair, *_span(20, 1e4)]
Distances = Annotated[Pair, *_span(0.1, 100)]
Depths = Annotated[Pair, *_span(0.05, 10)]
Forces = Annotated[Pair, *_span(1e-3, 1e7)]
TravelSpeeds = Annotated[Pair, *_span(0, 50)]
Headings = Annotated[Pair, *_span(0, 90)]
Positions = Annotated[Pair, *_span(0, 2e5)]
Frequencies = tuple[Annotated[float, Field(gt=0)], ...]
Levels = tuple[Annotated[float, Field(ge=0, le=1e4)], ...]


class InstrumentSettings(Settings):
    sample_rate_hz: float = Field(10_000.0, ge=10, le=200_000, description="pulses a second, each one sample, Hz")
    samples: int = Field(10_000, ge=16, le=1_000_000, description="length of a segment, samples")
    channels: int = Field(12, ge=1, le=20_000, description="channels in a segment")
    channel_spacing_m: float = Field(10.0, ge=0.1, le=1000, description="distance between channels, m")
    gauge_length_m: float = Field(10.0, ge=0.5, le=200, description="length that a phase is taken across, m")
    pulse_width_s: float = Field(100e-9, ge=5e-9, le=2e-6, description="width of the square pulse, s")
    quantity: Literal["intensity", "phase", "strain", "strain_rate"] = Field(
        "phase", description="what is stored: intensity, phase, strain or strain_rate"
    )


class LaserSettings(Settings):
    wavelength_m: float = Field(1550e-9, ge=4e-7, le=2.5e-6, description="in vacuum, m")
    peak_power_w: float = Field(0.01, ge=1e-6, le=2, description="of the pulse, shared by its frequencies, W")
    linewidth_hz: float = Field(100.0, ge=0, le=1e6, description="Lorentzian width, Hz")
    drift_hz_s: float = Field(
        50e3, ge=0, le=MAX_LASER_DRIFT_HZ_S, description="rms rate at which the frequency drifts, Hz/s"
    )


class Fibre(Settings):
    length_m: float = Field(10_000.0, ge=20, le=200_000, description="m")
    group_index: float = Field(1.4682, ge=1, le=2, description="c over the speed of a pulse")
    loss_db_km: float = Field(0.2, ge=0, le=5, description="one way, dB/km")
    brightness_db: float = Field(0.0, ge=0, le=10, description="deviation between brighter and darker stretches, dB")
    brightness_length_m: float = Field(50.0, ge=1, le=1e4, description="length of such a stretch, m")
    polarization_length_m: float = Field(50.0, ge=0.01, le=1e6, description="distance that decorrelates the state, m")
    polarization_wander_rad_s: float = Field(0.01, ge=0, le=1, description="turning of the state in time, rad/s")


class Receiver(Settings):
    kind: Literal["direct", "coherent", "diversity"] = Field(
        "coherent", description="direct (intensity), coherent (one polarization) or diversity (two)"
    )
    bits: int = Field(14, ge=2, le=16, description="of each converter")
    frequencies: int = Field(1, ge=1, le=16, description="in each pulse, with independent speckle")
    efficiency: float = Field(
        0.0644, ge=1e-6, le=1, description="coherent, diversity: share of the echo that counts, after all other noise"
    )
    bandwidth_hz: float | None = Field(
        None, ge=1e5, le=1e10, description="coherent, diversity: Hz; matched to the pulse if unset"
    )
    phase_noise_rad_rthz: float | None = Field(
        None,
        ge=1e-9,
        le=1,
        description="coherent, diversity: of an unfaded gauge at mid-fibre, rad/sqrt(Hz); from the light if unset",
    )
    gain_counts_nw: float = Field(87.9, gt=0, le=1e6, description="direct: reading for a nanowatt of echo, counts")
    level_counts: float | None = Field(
        None, gt=0, le=65_535, description="direct: mean echo at mid-fibre, counts; from the light if unset"
    )
    offset_counts: float = Field(7800.0, ge=0, le=65_535, description="direct: reading in the dark, counts")
    noise_counts: float = Field(15.7, ge=1e-3, le=65_535, description="direct: deviation in the dark, counts")
    shot_counts: float = Field(0.04, ge=0, le=1e4, description="direct: variance added by a count of light, counts")
    crosstalk: float = Field(0.0, ge=0, le=0.34, description="direct: share of a channel's light in each neighbour")


class Fading(Settings):
    severity: float | None = Field(None, ge=0, le=1, description="0 (no mismatch) to 1 (random); not for direct")
    depth_db: float | None = Field(None, ge=0, le=80, description="hold the event in a fade this deep, dB")
    length_m: float | None = Field(None, gt=0, description="length of that fade, m; 30 if unset")


class Loop(Settings):
    enabled: bool = Field(True, description="whether there is a Sagnac channel")
    noise_rad_rthz: float = Field(3e-6, ge=0, le=1e-2, description="phase noise, rad/sqrt(Hz)")
    coupling_db: float = Field(0.0, ge=-100, le=20, description="raises or lowers all that the loop hears, dB")
    delay_coil_m: float = Field(0.0, ge=0, le=200_000, description="shielded fibre beyond the far end, m")
    gain_error: float = Field(0.01, ge=0, le=0.2, description="deviation of each port's gain, as a fraction")
    angle_error_rad: float = Field(0.01, ge=0, le=0.3, description="deviation of each port's angle, rad")
    max_offset_samples: float = Field(100.0, ge=0, le=10_000, description="between the two digitisers, samples")


class Interference(Settings):
    probability: float = Field(0.3, ge=0, le=1, description="of each of far wind, rain and traffic in a recording")
    strength_db: Decibels = Field((-20.0, 10.0), description="each one's summed phase over events.reference_rad, dB")
    ambient_db: float = Field(
        NEUTRAL_AMBIENT_DB, ge=-200, le=0, description="moves the loop's ambient strain; -32 is no change, dB"
    )


class AmbientSettings(Settings):
    tones_hz: Frequencies = Field((13.0, 25.0, 50.0, 110.0, 225.0), max_length=64, description="machinery, Hz")
    tones_nanostrain: Levels = Field((0.05, 0.03, 0.05, 0.03, 0.02), description="rms of each tone, nanostrain")
    tone_spread: float = Field(0.05, ge=0, le=1, description="deviation of a tone's log frequency between days")
    noise_hz: Frequencies = Field((2.0, 10.0, 100.0), description="corners of the ground noise; none above, Hz")
    noise_nanostrain_rthz: Levels = Field((0.02, 0.01, 0.002), description="at each corner, nanostrain/sqrt(Hz)")
    drift_nanostrain_s: float = Field(
        0.2, ge=0, le=MAX_THERMAL_DRIFT_NANOSTRAIN_S, description="rms rate of thermal drift, nanostrain/s"
    )
    length_m: float = Field(30.0, ge=1, le=1e4, description="length of fibre that moves together, m")
    place_spread_db: float = Field(3.0, ge=0, le=20, description="deviation of the level along the fibre, dB")
    day_spread_db: float = Field(1.5, ge=0, le=20, description="deviation of the level between days, dB")
    recording_spread_db: float = Field(2.0, ge=0, le=20, description="the same between recordings, dB")

    @model_validator(mode="after")
    def _lists_match(self) -> Self:
        for first, second in (("tones_hz", "tones_nanostrain"), ("noise_hz", "noise_nanostrain_rthz")):
            if len(getattr(self, first)) != len(getattr(self, second)):
                raise ValueError(f"ambient.{first} and ambient.{second} differ in length; give one level a frequency")
        if list(self.noise_hz) != sorted(set(self.noise_hz)):
            raise ValueError("ambient.noise_hz is out of order; list rising frequencies")
        return self


class SoilSettings(Settings):
    distance_m: Distances = Field((1.0, 8.0), description="from the source to the fibre, m")
    speed_m_s: Speeds = Field((80.0, 250.0), description="of surface waves, m/s")
    quality: Positive = Field((10.0, 30.0), description="Q")
    depth_m: Depths = Field((0.3, 1.0), description="of the fibre, m")


class FenceSettings(Settings):
    speed_m_s: Speeds = Field((1500.0, 4000.0), description="of waves along it, m/s")
    quality: Positive = Field((20.0, 60.0), description="Q")
    decay_m: Positive = Field((3.0, 10.0), description="length that takes 1/e of the amplitude, m")
    mode_hz: Positive = Field((3.0, 15.0), description="a panel's first mode, Hz")
    damping: Positive = Field((0.02, 0.08), description="of that mode, as a fraction of critical")
    mode_gain: float = Field(4.0, ge=1, le=50, description="amplification at that mode")


class Site(Settings):
    coupling_db: float = Field(2.0, ge=0, le=20, description="deviation of the cable's coupling, every 4 m, dB")
    soil: SoilSettings = SoilSettings()
    fence: FenceSettings = FenceSettings()


class Days(Settings):
    spread: float = Field(1.0, ge=0, le=3, description="scales every difference between days; 0 leaves none")
    light_db: float = Field(0.4, ge=0, le=10, description="deviation of the echo's power, dB")
    spectrum_db: float = Field(1.1, ge=0, le=20, description="deviation of each corner of the ground noise, dB")
    tones_db: float = Field(4.0, ge=0, le=20, description="deviation of each tone's level, dB")
    drift_db: float = Field(4.4, ge=0, le=20, description="deviation of the rate of laser and thermal drift, dB")
    coupling_db: float = Field(1.3, ge=0, le=20, description="deviation of the whole cable's coupling, dB")
    likeness: float = Field(
        0.8, ge=0, le=1, description="correlation of the ground, and of how an act is performed, within a day"
    )


class Events(Settings):
    gain: float = Field(1.0, ge=0, le=1e4, description="factor on every source, near or far; 0 silences them")
    strength_db: Decibels = Field(
        (-3.0, 20.0), description="of the vibration, on the best 10 m gauge, over reference_rad, dB"
    )
    reference_rad: float = Field(0.0707, gt=0, le=10, description="rms phase of a 0 dB event, rad")
    position_m: Positions | None = Field(None, description="where events happen, m; anywhere if unset")
    channel_share: float = Field(0.6, ge=0, le=1, description="middle share of the channels that an event may lie on")


class Recordings(Settings):
    days: int = Field(21, ge=1, le=10_000, description="each has its own fibre and ambient conditions")
    max_segments: int = Field(40, ge=1, le=10_000, description="in one recording")


class RecordSettings(Settings):
    channels: int = Field(100, ge=1, le=20_000, description="channels in a continuous record")
    start_m: float | None = Field(None, ge=0, description="position of its first channel, m; half a spacing if unset")
    events_km_min: float = Field(12.0, ge=0, le=100, description="events on each km in each minute")
    event_s: Positive = Field((3.0, 8.0), description="length of an event, s")
    apart_m: float = Field(150.0, ge=0, le=1e4, description="between events at one time; 0 lets them overlap, m")


class EventClass(Settings):
    count: int = Field(ge=0, le=5_000_000, description="segments")
    sources: tuple[str, ...] = Field(min_length=1, description="its recordings take these in turn")


def is_wav(function: str) -> bool:
    return function.lower().endswith(".wav")


class GivenFunction(str):
    """The name of a function that was passed from Python. It carries the function, which no import may reach."""

    function: Callable[..., Any]


class SourceSettings(Settings):
    function: str = Field(description="a built-in source, module:name, file.py:name or a WAV file")
    path: Literal["soil", "fence", "point"] = Field("soil", description="soil, fence or point (straight on the fibre)")
    scenario: str = Field("", description="stored with each segment")
    extent_m: float = Field(0.0, ge=0, le=30, description="how far it reaches to each side, m")
    force_n: Forces | None = Field(None, description="soil: the vibration's peak, N; from events.strength_db if unset")
    load_n: float = Field(0.0, ge=0, le=1e7, description="soil: its weight, which shrinks for an event under 0 dB, N")
    speed_m_s: TravelSpeeds = Field((0.0, 0.0), description="at which it travels, m/s")
    heading_deg: Headings = Field((0.0, 0.0), description="soil: 0 is along the fibre and 90 across it, degrees")
    route_m: float = Field(24.0, ge=1, le=1e4, description="in segments it goes to and fro over this length, m")
    parameters: dict[str, Any] = Field({}, description="keyword arguments of the function")

    @field_validator("function", mode="wrap")
    @classmethod
    def _name_a_callable(cls, value: Any, as_text: Callable[[Any], str]) -> str:
        if not callable(value):
            return as_text(value)
        name = GivenFunction(f"{value.__module__}:{getattr(value, '__qualname__', 'function')}")
        name.function = value
        return name

    @model_validator(mode="after")
    def _fits_its_path(self) -> Self:
        if self.path != "soil" and self.force_n:
            raise ValueError(f"force_n needs the path soil, as a {self.path} has no physical scale; leave it unset")
        return self


class Scenario(Settings):
    background_class: str = Field("background", description="the class that is no alarm")
    instrument: InstrumentSettings = InstrumentSettings()
    laser: LaserSettings = LaserSettings()
    fibre: Fibre = Fibre()
    receiver: Receiver = Receiver()
    fading: Fading = Fading()
    loop: Loop = Loop()
    interference: Interference = Interference()
    ambient: AmbientSettings = AmbientSettings()
    site: Site = Site()
    days: Days = Days()
    events: Events = Events()
    recordings: Recordings = Recordings()
    record: RecordSettings = RecordSettings()
    classes: dict[str, EventClass]
    sources: dict[str, SourceSettings]

    @property
    def loop_length_m(self) -> float:
        return self.fibre.length_m + self.loop.delay_coil_m

    @model_validator(mode="before")
    @classmethod
    def _default_by_receiver(cls, data: dict[str, Any]) -> dict[str, Any]:
        """So that switching a preset to a direct detector does not inherit what only a coherent one can do."""
        receiver = data.get("receiver")
        direct = isinstance(receiver, dict) and receiver.get("kind") == "direct"
        table, key, value = (
            ("instrument", "quantity", "intensity") if direct else ("fading", "severity", DEFAULT_SEVERITY)
        )
        given = data.get(table, {})
        return data | {table: given | {key: value}} if isinstance(given, dict) and given.get(key) is None else data

    @model_validator(mode="after")
    def _classes_have_sources(self) -> Self:
        for label, members in self.classes.items():
            for name in members.sources:
                if name not in self.sources:
                    raise ValueError(
                        f"classes.{label}.sources names {name}, not a source; {suggest(name, self.sources)}"
                    )
        if (background := self.background_class) not in ("", "background", *self.classes):
            raise ValueError(f"background_class is {background}, not a class; {suggest(background, self.classes)}")
        if "" in self.classes:
            raise ValueError("a class has an empty name, which means unlabelled; name it")
        if not any(members.count for members in self.classes.values()):
            raise ValueError("no class has any segments; set a classes.NAME.count above 0")
        return self


def amended(settings: S, changes: Mapping[str, Any]) -> S:
    """With other values for some dotted keys. Nothing is validated again, so a function given from Python stays."""
    for key, value in changes.items():
        table, _, rest = key.partition(".")
        new = amended(getattr(settings, table), {rest: value}) if rest else value
        settings = settings.model_copy(update={table: new})
    return settings


def dotted_keys(settings: Mapping[str, Any]) -> list[str]:
    """The keys that are given, whether nested or dotted."""
    return [
        ".".join(filter(None, (key, inner)))
        for key, value in settings.items()
        for inner in (dotted_keys(value) if isinstance(value, Mapping) else [""])
    ]
