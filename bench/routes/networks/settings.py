"""How networks are trained. Every task carries these settings, so this module imports nothing heavy."""

from typing import Literal

from pydantic import Field

from sagnac.settings import Settings

AugmentationKind = Literal["none", "basic", "robust"]


class TrainingSettings(Settings):
    epochs: int = Field(default=30, ge=1, le=10_000, description="most passes over the training segments")
    min_epoch_segments: int = Field(
        default=800,
        ge=1,
        le=10_000_000,
        description="a smaller training set is repeated until an epoch has this many segments",
    )
    patience: int = Field(
        default=10,
        ge=1,
        le=10_000,
        description="stop after this many epochs in a row that validate clearly under the best",
    )
    batch_size: int = Field(default=16, ge=1, le=4096, description="segments a step")
    learning_rate: float = Field(default=2e-3, gt=0, le=1, description="AdamW's peak step size")
    schedule: Literal["cosine", "constant"] = Field(
        default="cosine", description="cosine (warm up, then decay to zero over the epochs) or constant"
    )
    weight_decay: float = Field(default=0.05, ge=0, le=10, description="AdamW's decay, as a share of the step size")
    max_gradient_norm: float = Field(
        default=1.0, ge=0, description="longer gradients are cut to this length; 0 cuts none"
    )
    focal_gamma: float = Field(
        default=2.0, ge=0, le=10, description="exponent of the focal loss, where that remedy is chosen"
    )
    augmentation: AugmentationKind | None = Field(
        default=None,
        description="none, basic (the paper's routes') or robust (robust-net's); unset: each network's own",
    )
    start_from: str | None = Field(
        default=None, min_length=1, description="a saved network to fine-tune; unset: random weights"
    )
