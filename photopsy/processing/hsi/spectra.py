"""Checks on arrays whose last axis is the band."""

import numpy as np
from numpy.typing import ArrayLike

from photopsy.data.errors import InputError


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.size == 0:
        raise InputError(
            f"{name} must be an array of real numbers, not {array.dtype} of shape {array.shape}."
        )
    return array


def as_cube(values: ArrayLike) -> np.ndarray:
    cube = as_numbers(values, "The cube")
    if cube.ndim != 3:
        raise InputError(f"A cube has the axes (y, x, band); this array has shape {cube.shape}.")
    return cube


def as_spectra(values: ArrayLike, wavelength_nm: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The spectra and their wavelengths, in order of rising wavelength."""
    spectra, bands_nm = as_numbers(values, "The spectra"), np.asarray(wavelength_nm, float)
    if bands_nm.ndim != 1 or spectra.shape[-1:] != bands_nm.shape:
        raise InputError(
            f"The spectra have shape {spectra.shape} and there are {bands_nm.size} wavelengths. "
            "The last axis must be the band."
        )
    if not np.isfinite(bands_nm).all():
        raise InputError("Every wavelength must be a finite number of nm.")
    if (np.diff(bands_nm) >= 0).all():
        return spectra, bands_nm
    order = np.argsort(bands_nm)
    return spectra[..., order], bands_nm[order]
