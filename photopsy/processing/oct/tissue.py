"""What is measured in one B-scan `(line, depth)` in dB: noise, surface and attenuation."""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter, uniform_filter1d

from photopsy.data.errors import InputError
from photopsy.processing.oct.calibration import NEAR_ZERO_BINS
from photopsy.processing.threads import kernel

BAND_UM = 200.0
LEAST_BAND_BINS = 8
_EDGE_BINS = 16  # averaged on each side of a candidate surface: more than a hair is thick
_LEAST_STEP_DB = 6.0
_GLINT_BINS = 2  # beneath the surface, still lit by its own reflection
_LINES = 9  # averaged, so that noise can be subtracted from speckle
_SPECKLE_BIAS_DB = 2.507  # by which the mean of the decibels of speckle lies under its mean power


def noise_floor_db(decibels: np.ndarray) -> float:
    """The mean power of the noise, from the emptiest tenth of the depths."""
    profile = decibels.mean(0)
    if not np.isfinite(profile).all():
        finite = decibels[np.isfinite(decibels).all(1)]
        profile = finite.mean(0) if len(finite) else np.zeros(1)
    return float(np.percentile(profile, 10)) + _SPECKLE_BIAS_DB


def find_surface(decibels: np.ndarray) -> np.ndarray:
    """The depth bin at which each A-line enters tissue; NaN where it meets none."""
    values = np.ascontiguousarray(decibels, np.float32)
    if values.ndim != 2 or values.shape[1] < 2 * _EDGE_BINS:
        raise InputError(f"a B-scan is (line, depth), at least {2 * _EDGE_BINS} deep, not {values.shape}")
    rows, steps = np.empty((2, len(values)), np.float32)
    _steepest_rise(values, rows, steps)
    lines = max(len(values) // 40, 5) | 1  # wider than a hair, which lies above the skin
    rows, smooth = (median_filter(each, lines, mode="reflect") for each in (rows, steps))
    return np.where((smooth >= _LEAST_STEP_DB) & np.isfinite(values[:, 0]), rows, np.nan)


@kernel
def _steepest_rise(decibels: np.ndarray, rows: np.ndarray, steps: np.ndarray) -> None:
    lines, depths = decibels.shape
    profile, total = np.empty(depths, np.float32), np.zeros(depths + 1, np.float32)
    for line in range(lines):
        before, after = decibels[max(line - 1, 0)], decibels[min(line + 1, lines - 1)]
        for depth in range(depths):
            profile[depth] = before[depth] + decibels[line, depth] + after[depth]
        running = np.float32(0)
        for depth in range(depths):
            running += profile[depth]
            total[depth + 1] = running
        best, where = np.float32(0), 0
        for depth in range(NEAR_ZERO_BINS + 4, depths - _EDGE_BINS):
            start = max(depth - _EDGE_BINS, NEAR_ZERO_BINS)
            above = (total[depth] - total[start]) * np.float32(_EDGE_BINS) / np.float32(depth - start)
            step = total[depth + _EDGE_BINS] - total[depth] - above
            if step > best:
                best, where = step, depth
        if where:  # a layer within the sample also rises, but what lies above it is not all dark
            above = (total[where] - total[NEAR_ZERO_BINS]) * _EDGE_BINS / (where - NEAR_ZERO_BINS)
            best = min(best, np.float32(total[where + _EDGE_BINS] - total[where] - above))
        # In decibels the foot of a reflection rises a bin before its peak.
        rows[line], steps[line] = where + 1, best / (3 * _EDGE_BINS)


def share_at_top(above_noise_db: np.ndarray) -> float:
    """Of the A-lines, those that are at their brightest by zero delay: the sample folds over there."""
    lines = above_noise_db[:, NEAR_ZERO_BINS:]
    blocks = lines[:, : lines.shape[1] // 8 * 8].reshape(len(lines), -1, 8).mean(2)
    return float((blocks[:, 0] > np.maximum(blocks.max(1) - 3, 2 * _LEAST_STEP_DB)).mean())


def beneath(values: np.ndarray, surface: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The `bins` under the surface, flattened, of the A-lines that hold them whole; and which those are."""
    whole = surface + bins <= values.shape[1]
    if not whole.any():
        return np.empty((0, bins), values.dtype), whole
    windows = np.lib.stride_tricks.sliding_window_view(values, bins, axis=1)
    return windows[np.flatnonzero(whole), surface[whole].astype(int)], whole


def attenuation_per_mm(
    decibels: np.ndarray,
    surface: np.ndarray,
    depth_um: float,
    *,
    band_um: float = BAND_UM,
    sensitivity_db: np.ndarray | None = None,
    noise_db: float | None = None,
) -> np.ndarray:
    """µ of each A-line, from fitting exp(-2 µ z) to the power in the band under its surface.

    `depth_um` is one bin in the tissue. `sensitivity_db`, by depth, is the instrument's own fall-off.
    NaN where there is no surface, or the band runs out of the picture or into the noise.
    """
    bins = round(band_um / depth_um)
    if bins < LEAST_BAND_BINS:
        raise InputError(f"a band of {band_um:g} µm holds only {bins} depth bins: too few for a fit")
    noise_db = noise_floor_db(decibels) if noise_db is None else noise_db
    band, whole = beneath(decibels, surface, bins)
    found = np.full(len(decibels), np.nan, np.float32)
    if not whole.any():
        return found
    power = _power(band - np.float32(noise_db)) - 1
    if sensitivity_db is not None:
        power /= beneath(np.broadcast_to(_power(sensitivity_db), decibels.shape), surface, bins)[0]
    power = uniform_filter1d(power[:, _GLINT_BINS:], _LINES, axis=0)
    depth_mm = np.arange(power.shape[1]) * depth_um / 1000
    depth_mm -= depth_mm.mean()
    slope = (np.log(np.maximum(power, 0.1)) * (depth_mm / (depth_mm**2).sum())).sum(1)
    found[whole] = np.where(power[:, -bins // 4 :].mean(1) > 1, -slope / 2, np.nan)
    return found


def attenuation_by_depth(
    decibels: np.ndarray, surface: np.ndarray, depth_um: float, *, sensitivity_db: np.ndarray | None = None
) -> np.ndarray:
    """µ per mm of each pixel: its power over all the power beneath it. NaN in air and in the noise.

    It assumes that the light is spent within the picture, and reads too high near a thin sample's far side.
    """
    power = _power(np.nan_to_num(decibels - noise_floor_db(decibels))) - 1
    power = uniform_filter(power, (_LINES, 5))
    seen = (power > 3) & (np.arange(decibels.shape[1]) >= surface[:, None])
    if sensitivity_db is not None:
        power /= _power(sensitivity_db)
    below = np.cumsum(power[:, ::-1], axis=1)[:, ::-1] - power
    seen &= below > 0
    found = np.full(power.shape, np.nan, np.float32)
    found[seen] = np.log1p(power[seen] / below[seen]) / (2 * depth_um / 1000)
    return found


def _power(decibels: np.ndarray) -> np.ndarray:
    return np.exp(np.asarray(decibels, np.float32) * np.float32(np.log(10) / 10))
