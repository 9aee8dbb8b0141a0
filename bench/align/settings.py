"""How lags are searched for, and which are believed."""

from pydantic import Field, model_validator

from sagnac.settings import Settings


class AlignmentSettings(Settings):
    enabled: bool = Field(True, description="shift the Sagnac stream onto the φ-OTDR's clock")
    max_lag: int = Field(128, ge=2, le=4096, description="raw samples; lags from -max_lag to max_lag are searched")
    window: int = Field(
        10_000, ge=64, le=1 << 20, description="raw samples; a longer segment is cut into windows that overlap by half"
    )
    min_peak: float = Field(0.3, ge=0, le=1, description="a lower correlation is invalid")
    max_rival: float = Field(0.99, ge=0, le=1, description="a second peak above this share of the first is invalid")
    min_margin: float = Field(4.0, ge=0, description="standard errors by which the peak must stand above the second")
    max_uncertainty: float = Field(0.6, gt=0, description="raw samples; a larger standard error is invalid")
    fallback_lag: float = Field(
        0.0, ge=-4096, le=4096, description="raw samples; the lag used in place of an invalid one"
    )

    @model_validator(mode="after")
    def _window_holds_the_lags(self) -> "AlignmentSettings":
        if self.window < 4 * self.max_lag:
            raise ValueError(f"window is {self.window}; it must be at least four times max_lag, {4 * self.max_lag}")
        return self
