"""The factors of the transfer study."""

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from sagnac.bench.studies.settings import MAX_LEVELS, MAX_SEGMENTS, StudySettings, as_list, rising

Steps = Annotated[
    tuple[Annotated[int, Field(ge=2, le=MAX_SEGMENTS)], ...], BeforeValidator(as_list), AfterValidator(rising)
]

OTHER_SITE = {
    "site.coupling_db": 4.0,
    "site.soil": {"distance_m": [4.0, 15.0], "speed_m_s": [150.0, 400.0], "quality": [5.0, 15.0]},
    "site.fence": {
        "speed_m_s": [800.0, 2000.0],
        "quality": [10.0, 30.0],
        "decay_m": [8.0, 20.0],
        "mode_hz": [10.0, 25.0],
    },
    "ambient.tones_hz": [17.0, 30.0, 60.0, 180.0, 420.0],
    "ambient.tones_nanostrain": [0.2, 0.15, 0.2, 0.1, 0.1],
    "ambient.day_spread_db": 6.0,
}
"""A cable further from the source in faster, lossier ground; a slacker fence with stiffer panels; other machinery."""


class TransferSettings(StudySettings):
    defaults: ClassVar = {"segments": 900, "folds": 3, "training.epochs": 10, "other_site": OTHER_SITE}
    quick: ClassVar = {
        "segments": 150,
        "site_segments": 240,
        "steps": (2, 8),
        "folds": 2,
        "draws": 1,
        "training.epochs": 2,
        "training.min_epoch_segments": 200,
    }

    steps: Steps = Field(
        default=(2, 4, 8, 16, 32), min_length=1, max_length=MAX_LEVELS, description="labelled recordings of each class"
    )
    test_share: float = Field(default=0.4, ge=0.05, le=0.9, description="of the target's recordings, kept for testing")
    site_segments: int = Field(default=1200, ge=20, le=MAX_SEGMENTS, description="at the other simulated site")
    site_recording_segments: int = Field(default=2, ge=1, le=1000, description="segments in each of its recordings")
    other_site: dict[str, Any] = Field(default={}, description="the scenario keys in which that site differs")
