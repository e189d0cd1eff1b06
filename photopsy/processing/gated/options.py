"""What users may set in the analysis of a gated stack."""

from typing import Any, Literal

from pydantic import Field, field_validator

from photopsy.data.gated import FIRST_STAGE
from photopsy.data.options import Options


class GatedOptions(Options):
    components: int = Field(default=2, ge=1, le=2, description="Exponentials in each fit.")
    map_components: int | None = Field(
        default=None,
        ge=1,
        le=2,
        description="In each pixel. Left out: the same, or 1 if a tail cannot give 2.",
    )
    noise: Literal["poisson", "gaussian"] | None = Field(
        default=None,
        description="By default Poisson if the intensifier's gain was measured, and else least squares.",
    )
    use_irf: bool = Field(default=True, description="False fits the tail alone, as the paper does.")
    first_gate: int | None = Field(
        default=None, ge=0, description="Start of the fit, in order of delay from 0."
    )
    last_gate: int | None = Field(default=None, ge=0, description="End of the fit, itself included.")
    correct_bleaching: bool = Field(
        default=True, description="Needs a bright gate that was taken more than once."
    )
    threshold: float = Field(
        default=0.1, ge=0, lt=1, description="Background is below this share of the brightest."
    )
    max_binning: int = Field(
        default=8, ge=1, le=64, description="The widest block for dim pixels; 1 bins none."
    )
    dim_error: float = Field(
        default=0.1, gt=0, description="Pixels are binned until this relative error is met."
    )
    precision: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Stop at this relative error of the median pixel's mean lifetime: 0.05.",
    )
    gates: int | None = Field(
        default=None, ge=FIRST_STAGE, description="Stop after this many frames: 16, 32 or 64."
    )
    regions: tuple[tuple[float, float, float], ...] = Field(
        default=(), description="Discs whose mean decays are also fitted: 'row,column,radius;...' in pixels."
    )

    @field_validator("regions", mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return (
            [disc.split(",") for disc in value.split(";") if disc.strip()]
            if isinstance(value, str)
            else value
        )
