"""The settings of conditioning, features and alignment, apart from their code: checking them must not wait for JAX."""

import math
from typing import Annotated, Literal

from pydantic import Field, model_validator

from sagnac.errors import SagnacError
from sagnac.settings import Settings

PASSBAND = 0.9
"""The share of the band below a low-pass filter's cutoff that it leaves untouched."""
MAX_RATE_RATIO = 1000
FAMILIES = ("time", "stft", "mpe", "zcr")
"""The features of conditioned signals."""


class PreprocessSettings(Settings):
    detrend: Literal["linear", "constant"] = Field(
        "linear", description="what is removed from each channel: linear (a fitted line) or constant (its mean)"
    )
    denoise: Literal["lowpass", "median", "wiener"] = Field(
        "lowpass", description="lowpass (to band_hz); median adds a 3-sample median, wiener a local Wiener filter"
    )
    band_hz: float = Field(1500.0, gt=0, description="Hz; the band up to here is kept")
    downsample: bool = Field(True, description="keep every n-th sample, with n as large as band_hz allows")

    def cutoff(self, sample_rate_hz: float | None) -> float | None:
        """The low-pass cutoff in cycles a sample; None where the rate is unknown or too low to need one."""
        if sample_rate_hz is None:
            return None
        cutoff = self.band_hz / PASSBAND / sample_rate_hz
        if 2 * cutoff * MAX_RATE_RATIO < 1:
            raise SagnacError(
                f"preprocess.band_hz is {self.band_hz:g}, too narrow for a rate of {sample_rate_hz:g} Hz; "
                f"make it at least {math.ceil(PASSBAND * sample_rate_hz / 2 / MAX_RATE_RATIO)}"
            )
        return cutoff if cutoff * (2 - PASSBAND) < 0.5 else None

    def factor(self, sample_rate_hz: float | None) -> int:
        """Raw samples to a conditioned one."""
        cutoff = self.cutoff(sample_rate_hz)
        return int(round(0.5 / cutoff, 6)) if cutoff and self.downsample else 1


class FeatureSettings(Settings):
    stft_window: int = Field(
        64, ge=16, le=65536, multiple_of=2, description="conditioned samples in the shortest STFT window"
    )
    bands_per_octave: int = Field(2, ge=1, le=12, description="STFT bands in each octave")
    entropy_order: int = Field(4, ge=2, le=5, description="samples in each pattern of the permutation entropy")
    scales: tuple[Annotated[int, Field(ge=1)], ...] = Field(
        (1, 2, 4, 8, 16, 32),
        min_length=1,
        max_length=32,
        description="conditioned samples averaged into one, for permutation entropy and zero crossings",
    )


class AlignmentSettings(Settings):
    enabled: bool = Field(True, description="shift the Sagnac stream onto the φ-OTDR's clock")
    revision: int = Field(2, ge=1, le=2, description="of the method; 1 is that of 0.2.0, which tones can mislead")
    max_lag: int = Field(128, ge=2, le=4096, description="raw samples; lags from -max_lag to max_lag are searched")
    window: int = Field(
        10_000, ge=64, le=1 << 20, description="raw samples; a longer segment is cut into windows that overlap by half"
    )
    min_peak: float = Field(0.3, ge=0, le=1, description="a lower correlation is invalid")
    max_rival: float = Field(0.99, ge=0, le=1, description="a second peak above this share of the first is invalid")
    min_margin: float = Field(4.0, ge=0, description="standard errors by which the peak must stand above the second")
    max_uncertainty: float = Field(0.5, gt=0, description="raw samples; a larger standard error is invalid")
    fallback_lag: float = Field(
        0.0, ge=-4096, le=4096, description="raw samples; the lag used in place of an invalid one"
    )

    @model_validator(mode="after")
    def _window_holds_the_lags(self) -> "AlignmentSettings":
        if self.window < 4 * self.max_lag:
            raise ValueError(f"window is {self.window}; it must be at least four times max_lag, {4 * self.max_lag}")
        return self
