"""Lifetime maps of an image of decays, with every pixel withheld whose lifetime would be noise."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from photopsy.data.errors import InputError
from photopsy.processing.binning import LEAST_PHOTONS, bin_pixels, bin_step, choose_width, sum_blocks
from photopsy.processing.lifetime import DecayFit, fit_decays

LARGEST_ERROR = 0.25  # of a lifetime that is shown, as a share of it


@dataclass(frozen=True)
class Pool:
    """An image's sound pixels, summed."""

    decay: np.ndarray  # (t,)
    intensity: np.ndarray  # (y, x); NaN where a pixel is not finite or is clipped
    faults: dict[str, np.ndarray]  # masks of such pixels, by cause

    @property
    def pixels(self) -> int:
        return int(np.isfinite(self.intensity).sum())


@dataclass(frozen=True)
class LifetimeMaps:
    maps: dict[str, np.ndarray]  # (y, x) or (component, y, x); NaN where withheld
    width: int  # of the window of pixels behind each value
    step: int  # pixels of the image to one of a map
    shown: np.ndarray  # (y, x)
    decays: np.ndarray  # the binned decays of the pixels shown, (pixel, t)
    pixels: np.ndarray  # how many of the image's pixels each of those holds
    offsets: np.ndarray  # the fitted offset of each
    withheld: dict[str, int]  # pixels, by cause


def pool_pixels(image: np.ndarray, saturation: float) -> Pool:
    intensity = image.sum(-1, dtype=float)
    faults = {"not finite": ~np.isfinite(intensity)}
    if saturation < np.inf and not image.max() < saturation:
        faults["saturated"] = (image.max(-1) >= saturation) & ~faults["not finite"]
    sound = ~np.logical_or.reduce(list(faults.values()))
    if not sound.any():
        causes = " or ".join(cause for cause, mask in faults.items() if mask.any())
        raise InputError(f"Every decay is {causes}, so there is nothing to fit.")
    decay = image.sum((0, 1), dtype=float, where=True if sound.all() else sound[..., None])
    return Pool(decay, np.where(sound, intensity, np.nan), faults)


def lifetime_maps(image: np.ndarray, pool: Pool, width: int | None, **model: Any) -> LifetimeMaps:
    """Fit `(y, x, t)` in windows of `width` pixels. `model` holds the arguments of `fit_decays`.

    Without a width, counts get the narrowest that gives ample photons, and other signals none.
    """
    counted = model["noise"] == "poisson"
    least = LEAST_PHOTONS[model["components"]] if counted else -np.inf
    sound = np.isfinite(pool.intensity)
    intensity = np.nan_to_num(pool.intensity)
    width = width or (choose_width(intensity, 2 * least) if counted else 1)
    step = bin_step(width)
    binned = bin_pixels(image if sound.all() else np.where(sound[..., None], image, 0), width)
    pixels = bin_pixels(sound.astype(float), width)

    has_sound_pixel = sum_blocks(sound.astype(float), step) > 0
    withheld: Counter[str] = Counter()
    left = np.ones(has_sound_pixel.shape, bool)
    causes = {cause: ~has_sound_pixel & mask[::step, ::step] for cause, mask in pool.faults.items()}
    causes[f"fewer than {least:.0f} photons"] = bin_pixels(intensity, width) < least
    for cause, mask in causes.items():
        withheld[cause] = int((mask & left).sum())
        left &= ~mask

    shown, decays = left.copy(), binned[left]
    del binned
    values: dict[str, np.ndarray] = {}
    offsets: np.ndarray = np.empty(0)
    if left.any():
        if model.get("offset"):  # it is one pixel's, and windows at an edge hold fewer pixels
            decays = decays + (model["offset"] * (width**2 - pixels[left]))[:, None]
            pixels, model = np.full(pixels.shape, width**2), model | {"offset": model["offset"] * width**2}
        fit = fit_decays(decays, **model)
        precise = fit.valid & (fit.tau_intensity_error_ns < LARGEST_ERROR * fit.tau_intensity_ns)
        withheld.update(fit.reason_counts())
        withheld[f"uncertain by more than {LARGEST_ERROR:.0%}"] = int((fit.valid & ~precise).sum())
        shown[left], decays, offsets = precise, decays[precise], fit.offset[precise]
        values = {name: _placed(of_pixels[precise], shown) for name, of_pixels in _values(fit).items()}
    maps = {"intensity": np.where(has_sound_pixel, sum_blocks(intensity, step), np.nan).astype(np.float32)}
    return LifetimeMaps(maps | values, width, step, shown, decays, pixels[shown], offsets, dict(+withheld))


def _values(fit: DecayFit) -> dict[str, np.ndarray]:
    values = {name: getattr(fit, name) for name in ("tau_intensity_ns", "tau_intensity_error_ns", "chi2")}
    if fit.components > 1:
        distinct = fit.resolved & (fit.tau_error_ns < 2 * LARGEST_ERROR * fit.tau_ns).all(-1)
        values["tau_amplitude_ns"] = np.where(distinct, fit.tau_amplitude_ns, np.nan)
        for name in ("tau_ns", "tau_error_ns", "amplitude_fraction"):
            values[name] = np.where(distinct[:, None], getattr(fit, name), np.nan)
    return values


def _placed(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    image = np.full((*values.shape[1:], *where.shape), np.nan, np.float32)
    image[..., where] = values.T
    return image
