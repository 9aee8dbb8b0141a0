"""The factors of the fading study."""

from typing import Annotated, ClassVar, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from sagnac.bench.studies.settings import MAX_LEVELS, MAX_SEGMENTS, StudySettings, as_list, distinct, rising

Arm = Literal["otdr", "sagnac", "hybrid", "hybrid-unaligned", "bridged", "diversity"]
ARMS: tuple[Arm, ...] = get_args(Arm)

_LEVELS = (BeforeValidator(as_list), Field(max_length=MAX_LEVELS), AfterValidator(rising))
Severities = Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], *_LEVELS]
Depths = Annotated[tuple[Annotated[float, Field(ge=0, le=80)], ...], *_LEVELS]
Noises = Annotated[tuple[Annotated[float, Field(ge=0, le=1e-2)], ...], *_LEVELS]
Couplings = Annotated[tuple[Annotated[float, Field(ge=-100, le=20)], ...], *_LEVELS]
Shares = Annotated[tuple[Annotated[float, Field(ge=-200, le=0)], ...], *_LEVELS]
Distances = Annotated[tuple[Annotated[float, Field(ge=0, le=1e5)], ...], *_LEVELS]
Strengths = Annotated[tuple[Annotated[float, Field(ge=-100, le=80)], ...], *_LEVELS]


class FadingSettings(StudySettings):
    defaults: ClassVar = {"folds": 3, "training.epochs": 10}
    quick: ClassVar = {
        "segments": 72,
        "probe_segments": 8,
        "folds": 2,
        "draws": 1,
        "severities": (0, 1),
        "depths_db": (30,),
        "deepest_routes": (),
    }
    unused = ("test_on", "inputs", "branch_a", "branch_b")

    arms: Annotated[tuple[Arm, ...], BeforeValidator(as_list), AfterValidator(distinct)] = Field(
        default=ARMS, min_length=1, description="the ways of sensing that are compared"
    )
    severities: Severities = Field(default=(0.0, 0.5, 1.0), description="of fading along the whole fibre, 0 to 1")
    depths_db: Depths = Field(default=(10.0, 20.0, 30.0), min_length=1, description="of a fade held at the event, dB")
    fade_length_m: float = Field(default=30.0, gt=0, description="of that fade, m")
    loop_noises_rad_rthz: Noises = Field(default=(3e-5,), description="hard cases: the loop's noise, rad/sqrt(Hz)")
    loop_couplings_db: Couplings = Field(default=(-32.0,), description="hard cases: the loop's coupling, dB")
    midpoint_distances_m: Distances = Field(
        default=(100.0,), description="hard cases: events this near the midpoint, m"
    )
    interferences_db: Strengths = Field(
        default=(30.0,), description="hard cases: far wind, rain and traffic in every recording, dB over a 0 dB event"
    )
    ambients_db: Shares = Field(default=(0.0,), description="hard cases: how well the loop hears ground noise, dB")
    deepest_routes: Annotated[tuple[str, ...], BeforeValidator(as_list)] | None = Field(
        default=None, description="further routes for the deepest fade; unset: robust-net, unless routes are chosen"
    )
    bridge_noise_rad: float = Field(
        default=0.2, gt=0, le=0.6, description="a point of the fibre with more phase noise is bridged, rad rms"
    )
    probe_segments: int = Field(default=42, ge=1, le=MAX_SEGMENTS, description="recordings behind each SNR")
