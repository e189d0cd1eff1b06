"""Melanin, blood and oxygen indices, from a model of skin with six free parameters.

    −ln R = melanin · (λ / 500 nm)^−3.33 + 4.5 · √(μa / μs′)

The first term is a pigmented epidermis. The second is the diffuse reflectance of a thick dermis, whose
absorption μa is a sum of oxygenated blood, deoxygenated blood, water, bloodless tissue and melanin, and whose
scattering μs′ is held at a typical spectrum. So the five amounts are relative to the true scattering.

Over the whole range, deoxygenated blood stands in for any slope that the model lacks, and under much melanin
it takes over. So blood and oxygen come from haemoglobin's own bands, 520 to 600 nm, on a straight baseline.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter

from photopsy.data import coefficients
from photopsy.data.errors import InputError
from photopsy.processing.hsi.elimination import solve
from photopsy.processing.hsi.spectra import as_spectra
from photopsy.processing.threads import in_parallel, kernel

MIN_BANDS = 12
BLOOD_NM = (530, 620)  # the fit needs bands on both sides of haemoglobin's edge
_TERMS = 6
_START = (0.3, 1.0, 0.7, 1.0, 1.0, 0.5)
_LOWEST = (0.0, 0.0, 0.0, 0.0, 0.02, 0.0)
_MAX_STEPS = 25
_DARKEST = 1e-3
_VESSEL_CM = 0.005
_HAEMOGLOBIN_NM = (520, 600)
_MIN_HAEMOGLOBIN_BANDS = 7
_WORST_OXYGEN_ERROR = 0.25
_HIDES_OXYGEN = 0.1  # below this reflectance, pigment makes blood look deoxygenated
_LEAST_BLOOD = 0.06  # below this index, the bend of the baseline passes for deoxygenated blood
_HIDES_BLOOD = 0.05  # below this reflectance in haemoglobin's bands, much of the light comes from the surface


@dataclass(frozen=True)
class SkinFit:
    """Indices, not concentrations: a good fit does not show that they are true. NaN where not determined."""

    melanin_index: np.ndarray  # −ln R at 700 nm, without blood and water
    blood_index: np.ndarray  # what haemoglobin adds to −ln R at 570 nm
    oxygen_index: np.ndarray  # the oxygenated share of that blood, 0 to 1
    parameters: np.ndarray  # (..., 6): the epidermis's melanin, then the five amounts
    wavelength_nm: np.ndarray  # of the bands that were fitted

    def spectrum(self) -> np.ndarray:
        """The model's reflectance `(..., band)` at `wavelength_nm`."""
        return _model(self.parameters, self.wavelength_nm)


def sees_blood(wavelength_nm: np.ndarray) -> bool:
    """Whether bands at these rising wavelengths can determine the model."""
    fitted = wavelength_nm[_tabulated(wavelength_nm)]
    return bool(fitted.size >= MIN_BANDS and fitted[0] <= BLOOD_NM[0] and fitted[-1] >= BLOOD_NM[1])


def fit_skin(reflectance: ArrayLike, wavelength_nm: ArrayLike, *, smooth: bool = False) -> SkinFit:
    """Fit reflectances `(..., band)` over their bands from 440 to 1000 nm. NaN values carry no weight.

    With `smooth`, blood and oxygen come from the mean of each pixel's neighbours, 3 × 3 in a cube.
    """
    spectra, bands_nm = as_spectra(reflectance, wavelength_nm)
    if not sees_blood(bands_nm):
        raise InputError(
            f"The skin model needs {MIN_BANDS} bands that span at least {BLOOD_NM[0]} to {BLOOD_NM[1]} nm. "
            f"There are {bands_nm.size}, from {bands_nm[0]:g} to {bands_nm[-1]:g} nm."
        )
    used = _tabulated(bands_nm)
    flat, bands_nm = spectra.reshape(-1, spectra.shape[-1])[:, used], bands_nm[used]
    basis = _basis(tuple(bands_nm))
    parameters = np.empty((len(flat), _TERMS), np.float32)

    def work(start: int, stop: int) -> None:
        values = np.maximum(flat[start:stop], _DARKEST, dtype=np.float32, order="C")
        _fit(values, -np.log(values), basis, parameters[start:stop])

    in_parallel(work, len(flat), block=256)
    own = (bands_nm >= _HAEMOGLOBIN_NM[0]) & (bands_nm <= _HAEMOGLOBIN_NM[1])
    values = spectra[..., used][..., own].astype(np.float32)
    values[np.isinf(values)] = np.nan
    blood, oxygen = _haemoglobin(_smoothed(values) if smooth else values, bands_nm[own])
    parameters = parameters.reshape(*spectra.shape[:-1], _TERMS)
    # In dark lesions the fit trades melanin against bloodless tissue, so the index takes them together.
    bloodless = _model(parameters * np.array([1, 0, 0, 0, 1, 1], np.float32), np.array([700.0]))[..., 0]
    return SkinFit(-np.log(bloodless), blood, oxygen, parameters, bands_nm)


def _smoothed(values: np.ndarray) -> np.ndarray:
    """NaN stays where it is, and does not spread."""
    size, known = (3,) * (values.ndim - 1) + (1,), np.isfinite(values)
    if known.all():
        return uniform_filter(values, size)
    share = uniform_filter(known.astype(np.float32), size)
    return uniform_filter(np.where(known, values, 0), size) / np.where(known, share, np.nan)


def _haemoglobin(values: np.ndarray, nm: np.ndarray) -> np.ndarray:
    """The blood and oxygen indices, `(2, ...)`, by linear least squares."""
    if np.unique(nm).size < _MIN_HAEMOGLOBIN_BANDS:
        return np.full((2, *values.shape[:-1]), np.nan, np.float32)
    isosbestic = _basis((570.0,))[1:3].mean()
    design = np.vstack([_basis(tuple(nm))[1:3] / isosbestic, np.ones_like(nm), (nm - nm.mean()) / 40])
    solver = np.linalg.pinv(design).astype(np.float32)
    attenuation = -np.log(np.maximum(values, _DARKEST))
    amounts = attenuation @ solver
    noise = np.sqrt(np.square(attenuation - amounts @ design.astype(np.float32)).sum(axis=-1) / (nm.size - 4))
    blood = np.maximum(amounts[..., 0] + amounts[..., 1], 0)
    oxygen = np.clip(amounts[..., 0] / np.maximum(blood, 1e-6), 0, 1)
    # The error at its worst, not at the estimate: that would keep the low estimates and mask the high ones.
    determined = noise * np.linalg.norm(solver[:, :2], axis=0).max() < _WORST_OXYGEN_ERROR * blood
    level = values.mean(axis=-1)
    determined &= (level > _HIDES_OXYGEN) & (blood > _LEAST_BLOOD)
    return np.where([level > _HIDES_BLOOD, determined], [blood, oxygen], np.nan)


def _model(parameters: np.ndarray, wavelength_nm: np.ndarray) -> np.ndarray:
    basis = _basis(tuple(wavelength_nm))
    return np.exp(-parameters[..., :1] * basis[0] - np.sqrt(parameters[..., 1:] @ basis[1:]))


def _tabulated(wavelength_nm: np.ndarray) -> slice:
    low, high = coefficients.TABLE_RANGE_NM
    return slice(np.searchsorted(wavelength_nm, low), np.searchsorted(wavelength_nm, high, "right"))


@lru_cache(maxsize=8)
def _basis(bands_nm: tuple[float, ...]) -> np.ndarray:
    """Each parameter's spectrum, scaled so that typical skin has values near 1."""
    nm = np.array(bands_nm)
    # Blood lies in vessels, whose cores see little of the light that it absorbs most.
    blood = [-np.expm1(-whole * _VESSEL_CM) / _VESSEL_CM / 100 for whole in coefficients.blood_per_cm(nm)]
    scattering_per_cm = 46 * (nm / 500) ** -1.42
    melanin = coefficients.melanosome_per_cm(nm) / coefficients.melanosome_per_cm(np.array(500.0))
    absorbers = np.array(
        [*blood, 0.65 * coefficients.water_per_cm(nm), coefficients.baseline_per_cm(nm), melanin]
    )
    return np.vstack([melanin, 4.5**2 * absorbers / scattering_per_cm]).astype(np.float32)


@kernel
def _fit(values: np.ndarray, attenuation: np.ndarray, basis: np.ndarray, parameters: np.ndarray) -> None:
    """Gauss-Newton on −ln R, weighted by R so that it is least squares in R, with bounds."""
    bands = values.shape[1]
    rows = np.empty((_TERMS + 1, bands), np.float32)
    normal, system = np.empty((_TERMS + 1, _TERMS + 1)), np.empty((_TERMS, _TERMS + 1))
    p, step, gradient = np.empty(_TERMS), np.empty(_TERMS), np.empty(_TERMS)
    free = np.empty(_TERMS, np.bool_)
    for pixel in range(len(values)):
        weight, target = values[pixel], attenuation[pixel]
        count = 0
        for band in range(bands):
            known = np.isfinite(target[band])
            weight[band] = weight[band] if known else np.float32(0)
            target[band] = target[band] if known else np.float32(0)
            count += known
        parameters[pixel] = np.nan
        if count < max(MIN_BANDS, 0.8 * bands) or weight.sum() < 5 * _DARKEST * count:
            continue
        for term in range(_TERMS):
            p[term] = _START[term]
        for _ in range(_MAX_STEPS):
            _normal_equations(p, weight, target, basis, rows, normal)
            gradient[:] = normal[:_TERMS, _TERMS]
            _bounded_step(p, normal, gradient, free, system, step)
            gain = 0.0
            for term in range(_TERMS):
                p[term] += step[term]
                gain += step[term] * gradient[term]
            if gain < 1e-3 * normal[_TERMS, _TERMS] + 1e-9:
                break
        parameters[pixel] = p


@kernel
def _normal_equations(
    p: np.ndarray,
    weight: np.ndarray,
    target: np.ndarray,
    basis: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """The products of the Jacobian's rows and, as a last row, the residuals."""
    melanin, oxy, deoxy = np.float32(p[0]), np.float32(p[1]), np.float32(p[2])
    water, tissue, deep = np.float32(p[3]), np.float32(p[4]), np.float32(p[5])
    slope, residual = rows[_TERMS - 1], rows[_TERMS]
    for band in range(weight.size):
        dermis = oxy * basis[1, band] + deoxy * basis[2, band] + water * basis[3, band]
        dermis = np.sqrt(dermis + tissue * basis[4, band] + deep * basis[5, band])
        slope[band] = np.float32(0.5) * weight[band] / dermis
        residual[band] = weight[band] * (target[band] - melanin * basis[0, band] - dermis)
    for term in range(_TERMS):
        factor = weight if term == 0 else slope
        for band in range(weight.size):
            rows[term, band] = factor[band] * basis[term, band]
    for i in range(_TERMS + 1):
        for j in range(i, _TERMS + 1):
            total = np.float32(0)
            for band in range(weight.size):
                total += rows[i, band] * rows[j, band]
            out[i, j] = out[j, i] = total


@kernel
def _bounded_step(
    p: np.ndarray,
    normal: np.ndarray,
    gradient: np.ndarray,
    free: np.ndarray,
    system: np.ndarray,
    step: np.ndarray,
) -> None:
    """The step with each parameter that would cross its bound held there, the worst one first."""
    free[:] = True
    for _ in range(_TERMS + 1):
        _solve_free(normal, gradient, free, system, step)
        worst, reach = -1, 1.0
        for term in range(_TERMS):
            if free[term] and p[term] + step[term] * reach < _LOWEST[term]:
                worst, reach = term, (_LOWEST[term] - p[term]) / step[term]
        if worst < 0:
            return
        free[worst], step[worst] = False, _LOWEST[worst] - p[worst]


@kernel
def _solve_free(
    normal: np.ndarray, right: np.ndarray, free: np.ndarray, system: np.ndarray, solution: np.ndarray
) -> None:
    """Solve for the free entries of `solution`; the others keep their values."""
    for i in range(_TERMS):
        system[i, _TERMS] = right[i] if free[i] else solution[i]
        for j in range(_TERMS):
            system[i, j] = normal[i, j] if free[i] and free[j] else 0.0
            if free[i] and not free[j]:
                system[i, _TERMS] -= normal[i, j] * solution[j]
        system[i, i] = normal[i, i] * (1 + 1e-5) + 1e-12 if free[i] else 1.0
    solve(system, solution, _TERMS, -np.inf)
