"""What differs between two aligned visits: a map of darkening, and the growth in area."""

import math
from dataclasses import dataclass

import numpy as np

from photopsy.processing.dermoscopy.lesion import EDGE_LEVEL, against_skin, contrast
from photopsy.processing.dermoscopy.pictures import (
    blurred_within,
    density,
    grey,
    inset,
    narrowed,
    side,
    widened,
)
from photopsy.processing.dermoscopy.registration import Pose
from photopsy.processing.dermoscopy.visit import Visit

_MOST_CUT = 0.1  # of the lesion's edge may lie outside the view that two visits share
_EDGE_WIDTH = 0.4  # of the range from skin to lesion, over which a pixel counts in part


@dataclass(frozen=True)
class Change:
    darkening_percent: np.ndarray  # on the later picture's grid; NaN where either visit saw nothing
    area_ratio: float  # later over earlier; NaN if the lesion runs out of view


def measure_change(later: Visit, earlier: Visit, pose: Pose) -> Change:
    """Both visits are read against the same skin, so that the light and the framing cancel."""
    shape, size = later.field.shape, side(later.field)
    field = later.field & narrowed(pose.warp(earlier.field, shape), 1)
    outlines = later.outline & field, pose.warp(earlier.outline, shape) & field
    either = outlines[0] | outlines[1]
    near = widened(either, 0.03 * size)
    skin = field & ~near if (field & ~near).sum() > 0.02 * field.size else field
    pictures = later.cleaned, pose.warp(earlier.cleaned, shape)
    if not (later.in_colour and earlier.in_colour):
        pictures = tuple(np.dstack([grey(picture)] * 3) for picture in pictures)  # type: ignore[assignment]
    excess = [against_skin(density(picture), skin) for picture in pictures]
    darker = blurred_within(grey(excess[0] - excess[1]), field, 0.006 * size)
    darkening = np.where(field, 100 * (1 - np.exp(-darker)), np.nan).astype(np.float32)

    edge = either & ~inset(either, 1)
    cut = edge & ~inset(field, 1)
    if skin is field or cut.sum() > _MOST_CUT * edge.sum() or not (outlines[0] & outlines[1]).any():
        return Change(darkening, math.nan)
    inside = narrowed(outlines[0] & outlines[1], 0.04 * size)
    now, before = (_area(contrast(each, field), skin, near, inside) for each in excess)
    return Change(darkening, now / before if before else math.nan)


def _area(score: np.ndarray, skin: np.ndarray, near: np.ndarray, inside: np.ndarray) -> float:
    """Pixels at the edge count in part: an outline would jump by whole lobes on a slight change."""
    low, values = np.median(score[skin]), score[near]
    high = np.percentile(values, 80)
    if high <= low:
        return 0.0
    for _ in range(3):
        share = ((values - low) / (high - low) - EDGE_LEVEL) / _EDGE_WIDTH + 0.5
        share = share.clip(0, 1)
        high = (share * values).sum() / share.sum()
    return float(np.maximum(share, inside[near]).sum())
