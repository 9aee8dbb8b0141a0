"""The factors of the long-tail study."""

from typing import Annotated, ClassVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from sagnac.bench.routes.interface import Imbalance
from sagnac.bench.studies.settings import MAX_LEVELS, MAX_SEGMENTS, StudySettings, as_list, distinct, rising

Ratios = Annotated[tuple[Annotated[float, Field(ge=1, le=1e6)], ...], BeforeValidator(as_list), AfterValidator(rising)]
Remedies = Annotated[tuple[Imbalance, ...], BeforeValidator(as_list), AfterValidator(distinct)]


class LongTailSettings(StudySettings):
    defaults: ClassVar = {"segments": 5600, "training.epochs": 10}
    quick: ClassVar = {
        "segments": 700,
        "ratios": (1, 10),
        "draws": 1,
        "max_train_segments": 400,
        "training.epochs": 3,
        "training.min_epoch_segments": 400,
    }
    unused = ("test_on", "imbalance")

    ratios: Ratios = Field(
        default=(1.0, 10.0, 100.0),
        min_length=1,
        max_length=MAX_LEVELS,
        description="background segments to each threat",
    )
    remedies: Remedies = Field(default=get_args(Imbalance), min_length=1, description="the ways to train")
    threat_spread: float = Field(default=4.0, ge=1, le=1e4, description="the commonest threat class over the rarest")
    min_class_segments: int = Field(
        default=2, ge=1, le=MAX_SEGMENTS, description="a ratio that leaves a class fewer to train on is left out"
    )
    max_train_segments: int | None = Field(
        default=None, ge=10, description="most segments to train on; unset: as many as there is background"
    )
    channel_spacing_m: float | None = Field(
        default=None, gt=0, description="for false alarms a kilometre, m; unset: what the dataset states"
    )
