"""The colour of a reflectance spectrum in daylight: CIE illuminant D65 and the 1931 2° observer."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from skimage.color import lab2rgb, xyz2lab, xyz_tristimulus_values

from photopsy.data.coefficients import CIE_NM, CIE_X, CIE_Y, CIE_Z, D65
from photopsy.data.errors import InputError
from photopsy.processing.hsi.spectra import as_spectra

VISIBLE_NM = (455, 690)  # the least that a camera must cover
_WIDEST_GAP_NM = 25


def sees_colour(wavelength_nm: np.ndarray) -> bool:
    """Whether bands at these rising wavelengths sample enough of the visible range."""
    low, high = VISIBLE_NM
    if wavelength_nm.size < 2 or wavelength_nm[0] > low or wavelength_nm[-1] < high:
        return False
    return bool(np.diff(wavelength_nm.clip(low, high)).max() <= _WIDEST_GAP_NM)


def cielab(reflectance: ArrayLike, wavelength_nm: ArrayLike) -> np.ndarray:
    """L*, a*, b* `(..., 3)` of reflectances `(..., band)` from 0 to 1; NaN where a visible band is.

    Beyond the first and last band, the reflectance is taken to stay as it is there.
    """
    spectra, bands_nm = as_spectra(reflectance, wavelength_nm)
    if not sees_colour(bands_nm):
        raise InputError(
            f"Colour needs bands from {VISIBLE_NM[0]} to {VISIBLE_NM[1]} nm, at most {_WIDEST_GAP_NM} nm "
            f"apart. There are {bands_nm.size}, from {bands_nm[0]:g} to {bands_nm[-1]:g} nm."
        )
    visible = slice(np.searchsorted(bands_nm, CIE_NM[0]), np.searchsorted(bands_nm, CIE_NM[-1], "right"))
    return xyz2lab(spectra[..., visible] @ _weights(tuple(bands_nm[visible])))


def true_colour(lab: np.ndarray) -> np.ndarray:
    """sRGB from 0 to 1. Colours outside its gamut are clipped, and NaN stays NaN."""
    # Past this b*, which only noise reaches, Z would be negative.
    most_yellow = 200 * (lab[..., 0] / 116) - 1e-3
    return lab2rgb(np.stack([lab[..., 0], lab[..., 1], np.minimum(lab[..., 2], most_yellow)], axis=-1))


@lru_cache(maxsize=8)
def _weights(bands_nm: tuple[float, ...]) -> np.ndarray:
    """(band, XYZ), such that a perfect white has exactly the white point that CIELAB is relative to."""
    table_nm = np.array(CIE_NM, float)
    below, above = table_nm[table_nm < bands_nm[0]], table_nm[table_nm > bands_nm[-1]]
    grid_nm = np.concatenate([below, bands_nm, above])
    response = CubicSpline(table_nm, (np.array([CIE_X, CIE_Y, CIE_Z]) * D65).T)(grid_nm)
    weights = np.zeros((len(bands_nm), 3))
    nearest_band = np.clip(np.arange(grid_nm.size) - below.size, 0, len(bands_nm) - 1)
    np.add.at(weights, nearest_band, response * np.gradient(grid_nm)[:, None])
    white = xyz_tristimulus_values(illuminant="D65", observer="2")
    return (weights * white / weights.sum(axis=0)).astype(np.float32)
