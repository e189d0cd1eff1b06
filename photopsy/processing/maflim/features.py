"""The paper's 54 features. Each compares two regions, and none depends on which of them is called 1."""

from collections.abc import Mapping

import numpy as np

from photopsy.data.maflim import FEATURES

# The maps whose medians are compared, in the order of the features' names.
COMPARED = ("intensity_share", "intensity_ratio", "alpha_fast", "tau_fast_ns", "tau_slow_ns", "tau_avg_ns")


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each row. A vectorised sort is quicker than the partition in `np.median`."""
    values.sort(axis=1)
    count = values.shape[1]
    return (values[:, (count - 1) // 2].astype(float) + values[:, count // 2]) / 2


def region_medians(maps: Mapping[str, np.ndarray], regions: np.ndarray) -> np.ndarray:
    """`(region, 18)`, from maps `(band, y, x)`."""
    stacked = np.concatenate([maps[name] for name in COMPARED]).reshape(-1, regions.size)
    return np.array([_medians(stacked.take(np.flatnonzero(regions == region), axis=1)) for region in (1, 2)])


def _gaussian(phasors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The mean, and the covariance's larger and smaller variance and main axis, of `(pixel, harmonic)`."""
    centred = phasors.astype(complex)
    mean = centred.mean(axis=0)
    centred -= mean
    g, s = centred.real, centred.imag
    gg, ss, gs = (np.einsum("nk,nk->k", a, b) / (len(centred) - 1) for a, b in ((g, g), (s, s), (g, s)))
    middle, reach = (gg + ss) / 2, np.hypot((gg - ss) / 2, gs)
    # A cloud without noise is a line or a point; float32 phasors resolve no less than this.
    larger, smaller = np.maximum([middle + reach, middle - reach], 1e-14)
    return mean, larger, smaller, np.arctan2(2 * gs, gg - ss) / 2


def features(medians: np.ndarray, phasors: np.ndarray, regions: np.ndarray) -> dict[str, float]:
    """From `region_medians` and the joined record's phasors `(y, x, harmonic)`. Angles are in degrees."""
    flat = phasors.reshape(regions.size, -1)
    clouds = (_gaussian(flat.take(np.flatnonzero(regions == region), axis=0)) for region in (1, 2))
    mean, larger, smaller, axis = map(np.array, zip(*clouds, strict=True))
    turn = np.degrees(np.abs(axis[0] - axis[1]))
    distance, spread, symmetry = (np.abs(a - b) for a, b in (mean, larger * smaller, larger / smaller))
    values = np.r_[np.abs(medians[0] - medians[1]), distance, spread, np.minimum(turn, 180 - turn), symmetry]
    return dict(zip(FEATURES, values.tolist(), strict=True))
