"""Melanin, blood and oxygen indices, from a model of skin with five free parameters.

    −ln R = melanin · (λ / 500 nm)^−3.33 + 4.5 · √(μa / μs′)

The first term is a pigmented epidermis. The second is the diffuse reflectance of a thick dermis, whose
absorption μa is a sum of oxygenated blood, deoxygenated blood, water and bloodless tissue, and whose
scattering μs′ is held at a typical spectrum. So the four amounts are relative to the true scattering.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from photopsy.data import coefficients
from photopsy.data.errors import InputError
from photopsy.processing.hsi.spectra import as_spectra
from photopsy.processing.threads import in_parallel, kernel

MIN_BANDS = 12
BLOOD_NM = (530, 620)  # the fit needs bands on both sides of haemoglobin's edge
_TERMS = 5
_START = (0.3, 1.0, 0.7, 1.0, 1.0)
_LOWEST = (0.0, 0.0, 0.0, 0.0, 0.02)
_MAX_STEPS = 25
_DARKEST = 1e-3
_VESSEL_CM = 0.005
_WORST_OXYGEN_ERROR = 0.15
_WORST_BLOOD_ERROR = 1.0
_HIDES_BLOOD = 0.06  # below this reflectance at 620 nm, much of the light comes from the surface


@dataclass(frozen=True)
class SkinFit:
    """Indices, not concentrations: a good fit does not show that they are true. NaN where not determined."""

    melanin_index: np.ndarray  # −ln R at 700 nm, without blood and water
    blood_index: np.ndarray  # per cent of the dermis, if it scattered typically
    oxygen_index: np.ndarray  # the oxygenated share of that blood, 0 to 1
    parameters: np.ndarray  # (..., 5): melanin, oxygenated blood, deoxygenated blood, water, tissue
    wavelength_nm: np.ndarray  # of the bands that were fitted

    def spectrum(self) -> np.ndarray:
        """The model's reflectance `(..., band)` at `wavelength_nm`."""
        return _model(self.parameters, self.wavelength_nm)


def sees_blood(wavelength_nm: np.ndarray) -> bool:
    """Whether bands at these rising wavelengths can determine the model."""
    fitted = wavelength_nm[_tabulated(wavelength_nm)]
    return bool(fitted.size >= MIN_BANDS and fitted[0] <= BLOOD_NM[0] and fitted[-1] >= BLOOD_NM[1])


def fit_skin(reflectance: ArrayLike, wavelength_nm: ArrayLike) -> SkinFit:
    """Fit reflectances `(..., band)` over their bands from 440 to 1000 nm. NaN values carry no weight."""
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
    errors = np.empty((len(flat), 2), np.float32)

    def work(start: int, stop: int) -> None:
        values = np.maximum(flat[start:stop], _DARKEST, dtype=np.float32, order="C")
        _fit(values, -np.log(values), basis, parameters[start:stop], errors[start:stop])

    in_parallel(work, len(flat), block=256)
    parameters, errors = parameters.reshape(*spectra.shape[:-1], -1), errors.reshape(*spectra.shape[:-1], -1)
    blood = parameters[..., 1] + parameters[..., 2]
    oxygen = parameters[..., 1] / np.maximum(blood, 1e-6)
    # In dark lesions the fit trades melanin against bloodless tissue, so the index takes the two together.
    bloodless = _model(parameters * np.array([1, 0, 0, 0, 1], np.float32), np.array([700.0]))
    seen = _model(parameters, np.array([620.0]))[..., 0] > _HIDES_BLOOD
    seen &= errors[..., 0] < np.maximum(_WORST_BLOOD_ERROR, blood / 3)
    return SkinFit(
        melanin_index=-np.log(bloodless[..., 0]),
        blood_index=np.where(seen, blood, np.nan),
        oxygen_index=np.where(seen & (errors[..., 1] < _WORST_OXYGEN_ERROR), oxygen, np.nan),
        parameters=parameters,
        wavelength_nm=bands_nm,
    )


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
    absorbers = np.array([*blood, 0.65 * coefficients.water_per_cm(nm), coefficients.baseline_per_cm(nm)])
    scattering_per_cm = 46 * (nm / 500) ** -1.42
    melanin = coefficients.melanosome_per_cm(nm) / coefficients.melanosome_per_cm(np.array(500.0))
    return np.vstack([melanin, 4.5**2 * absorbers / scattering_per_cm]).astype(np.float32)


@kernel
def _fit(
    values: np.ndarray, attenuation: np.ndarray, basis: np.ndarray, parameters: np.ndarray, errors: np.ndarray
) -> None:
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
        parameters[pixel], errors[pixel] = np.nan, np.nan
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
        variance = normal[_TERMS, _TERMS] / (count - _TERMS)
        blood = max(p[1] + p[2], 1e-6)
        free[:] = True
        for index, (by_oxy, by_deoxy) in enumerate(((1.0, 1.0), (p[2] / blood**2, -p[1] / blood**2))):
            gradient[:] = 0
            gradient[1], gradient[2] = by_oxy, by_deoxy
            _solve_free(normal, gradient, free, system, step)
            errors[pixel, index] = np.sqrt(variance * (by_oxy * step[1] + by_deoxy * step[2]))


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
    water, tissue = np.float32(p[3]), np.float32(p[4])
    slope, residual = rows[_TERMS - 1], rows[_TERMS]
    for band in range(weight.size):
        dermis = oxy * basis[1, band] + deoxy * basis[2, band] + water * basis[3, band]
        dermis = np.sqrt(dermis + tissue * basis[4, band])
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
        for j in range(_TERMS):
            system[i, j] = normal[i, j] if free[i] else 0.0
        system[i, i] = normal[i, i] * (1 + 1e-5) + 1e-12 if free[i] else 1.0
        system[i, _TERMS] = right[i] if free[i] else solution[i]
    for i in range(_TERMS):
        system[i, i] = 1 / system[i, i]
        for j in range(i + 1, _TERMS):
            factor = system[j, i] * system[i, i]
            for k in range(i + 1, _TERMS + 1):
                system[j, k] -= factor * system[i, k]
    for i in range(_TERMS - 1, -1, -1):
        value = system[i, _TERMS]
        for j in range(i + 1, _TERMS):
            value -= system[i, j] * solution[j]
        solution[i] = value * system[i, i]
