"""Spectral-domain OCT: calibration, reconstruction, and what is measured in a B-scan."""

from photopsy.processing.oct.calibration import Calibration, peak, sharpness
from photopsy.processing.oct.radiomics import radiomics
from photopsy.processing.oct.reconstruction import reconstruct
from photopsy.processing.oct.tissue import attenuation_by_depth, attenuation_per_mm, find_surface

__all__ = [
    "Calibration",
    "attenuation_by_depth",
    "attenuation_per_mm",
    "find_surface",
    "peak",
    "radiomics",
    "reconstruct",
    "sharpness",
]
