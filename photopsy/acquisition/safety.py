"""Skin exposure limits, from the tables of Directive 2006/25/EC. See docs/safety.md."""

import math
from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from photopsy.data.errors import SafetyError
from photopsy.data.options import Options

DOSE_WINDOW_S = 30_000.0
DOSE_LIMIT_J_M2 = 1e4
APERTURE_MM2 = math.pi * 1.75**2  # exposures are averaged over a 3.5 mm circle
_LONG_S = 10.0  # where the tables change their form


def skin_limit_j_m2(wavelength_nm: float, duration_s: float) -> float:
    """The most that skin may take in `duration_s`; 0 where the tables that we hold give no limit."""
    if 315 <= wavelength_nm <= 400:
        if duration_s < 1e-9:
            return 3e10 * duration_s
        return 5.6e3 * duration_s**0.25 if duration_s <= _LONG_S else DOSE_LIMIT_J_M2
    if 400 < wavelength_nm <= 1400 and duration_s >= 1e-7:
        factor = 5 if wavelength_nm >= 1050 else 1  # its least value stands in from 700 to 1050 nm
        return factor * (1.1e4 * duration_s**0.25 if duration_s <= _LONG_S else 2e3 * duration_s)
    return 0.0


@dataclass(frozen=True)
class Rule:
    """One comparison that a run must pass."""

    name: str
    exposure_j_m2: float
    limit_j_m2: float

    def check(self) -> None:
        if not self.limit_j_m2:
            raise SafetyError(f"exposure refused: no skin limit is known for {self.name}")
        if not self.exposure_j_m2 <= self.limit_j_m2:
            raise SafetyError(
                f"exposure refused: {self.name} would give {self.exposure_j_m2:.4g} J/m², and the skin "
                f"limit is {self.limit_j_m2:.4g} J/m². Lower the power or shorten the run"
            )


@dataclass(frozen=True)
class Exposure:
    dose_j_m2: float  # ultraviolet dose of the run as planned; 0 for light that does not add up
    bound_j_m2: float  # the most that it can give before the shutter's own timer closes
    rules: tuple[Rule, ...] = ()
    duration_s: float = math.inf

    def check(self, received_j_m2: float) -> None:
        """Raise SafetyError unless living skin that has had `received_j_m2` may take this run."""
        for rule in self.rules:
            rule.check()
        if not self.dose_j_m2:
            return
        # Earlier runs count as if they had come without a pause, which aiming nearly does.
        limit = skin_limit_j_m2(400, self.duration_s * (1 + received_j_m2 / self.dose_j_m2))
        total = received_j_m2 + self.bound_j_m2
        if total > DOSE_LIMIT_J_M2 or received_j_m2 + self.dose_j_m2 > limit:
            raise SafetyError(
                f"exposure refused: this lesion has had {received_j_m2:.0f} J/m² of ultraviolet in the last "
                f"{DOSE_WINDOW_S / 3600:.1f} hours, and this run could bring it to {total:.0f} J/m², past "
                f"the skin limit of {limit:.0f} J/m². Image it again later"
            )


class Light(Options):
    """The `[light]` table of a rig file: what reaches the sample, as measured there."""

    wavelength_nm: float = Field(gt=0, description="Centre wavelength.")
    power_mw: float = Field(gt=0, description="Mean power, measured at the sample.")
    lit_area_mm2: float = Field(gt=0, description="The area that a run spreads that power evenly over.")
    pulse_rate_hz: float | None = Field(None, gt=0, description="Left out for continuous light.")
    pulse_ns: float | None = Field(None, gt=0, description="Length of a pulse.")

    @model_validator(mode="after")
    def _pulses_are_whole(self) -> Self:
        if (self.pulse_rate_hz is None) != (self.pulse_ns is None):
            raise ValueError("give both pulse_rate_hz and pulse_ns, or neither for continuous light")
        return self

    def radiant_exposure_j_m2(self, seconds: float, *, stalled: bool = False) -> float:
        """What `seconds` of light give to the lit area, or to one circle if a scanned beam stands still."""
        area_mm2 = APERTURE_MM2 if stalled else max(self.lit_area_mm2, APERTURE_MM2)
        return 1e3 * self.power_mw * seconds / area_mm2

    def dose_j_m2(self, seconds: float, *, stalled: bool = False) -> float:
        """The part of that which adds up over the day: all of it for ultraviolet, else none."""
        return self.radiant_exposure_j_m2(seconds, stalled=stalled) if self.wavelength_nm <= 400 else 0.0

    def exposure(self, duration_s: float, bound_s: float, *, scanned: bool) -> Exposure:
        """A run of `duration_s`, whose light can stay on for `bound_s` if the program dies.

        Nothing tells us that a mirror has stuck, so a `scanned` beam must be safe standing still.
        """
        colour = f"{self.wavelength_nm:g} nm"
        where = " with the scanner stalled" if scanned else ""
        # Exposure outgrows its limit within each part of the tables, so their ends are the worst times.
        rules = [
            Rule(
                f"{seconds:.3g} s of {colour} light{where}",
                self.radiant_exposure_j_m2(seconds, stalled=scanned),
                skin_limit_j_m2(self.wavelength_nm, seconds),
            )
            for seconds in sorted({min(bound_s, _LONG_S), bound_s})
        ]
        if self.pulse_rate_hz and self.pulse_ns:
            pulse = self.radiant_exposure_j_m2(1 / self.pulse_rate_hz, stalled=scanned)
            limit = skin_limit_j_m2(self.wavelength_nm, self.pulse_ns / 1e9)
            pulses = max(self.pulse_rate_hz * bound_s, 1)
            rules[:0] = [Rule(f"one {self.pulse_ns:g} ns pulse of {colour} light", pulse, limit)]
            rules.append(Rule(f"each of {pulses:.0f} pulses{where}", pulse, limit * pulses**-0.25))
        bound = self.dose_j_m2(bound_s, stalled=scanned)
        return Exposure(self.dose_j_m2(duration_s), bound, tuple(rules), duration_s)
