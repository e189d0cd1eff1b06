"""What is taken out of a photograph before it is compared: the dark surround, hair, the light's colour."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from photopsy.processing.dermoscopy.pictures import (
    blurred,
    blurred_within,
    density,
    grey,
    narrowed,
    side,
    widened,
)
from photopsy.processing.threads import kernel

MINKOWSKI = 6  # general grey world; so high a power lets skin decide, and not the lesion's size
GREY_LEVEL = 190.0
_SURROUND = 0.45  # of the skin's brightness
_HAIR_WIDTH, _HAIR_LENGTH, _HAIR_DENSITY = 0.022, 0.07, 0.04
_HAIR_DIRECTIONS = 24


def field_of_view(rgb: np.ndarray) -> np.ndarray:
    """Where skin is seen. The field is convex, which tells its dark rim from a dark lesion at the edge."""
    level = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    bright = level > _SURROUND * np.percentile(level[::4, ::4], 90)
    bright = narrowed(bright, 0.01 * side(rgb))  # drops captions and thin frames
    rows = np.flatnonzero(bright.any(1))
    if len(rows) < 2:
        return np.zeros_like(bright)
    left, right = bright[rows].argmax(1), bright.shape[1] - 1 - bright[rows, ::-1].argmax(1)
    ends = np.column_stack([np.r_[left, right], np.r_[rows, rows]])
    canvas = Image.new("1", bright.shape[::-1])
    corners = ends[ConvexHull(ends, qhull_options="QJ").vertices]
    ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=1, outline=1)
    return narrowed(np.array(canvas, np.uint8) > 0, 0.02 * side(rgb))


def find_hair(rgb: np.ndarray) -> np.ndarray:
    """What a closing fills, in lines darker than both their flanks: hair, but not a pigment network."""
    level = blurred(density(grey(rgb)), 0.6)
    width = 2 * max(round(_HAIR_WIDTH * side(rgb) / 2), 1) + 1
    thin = level - ndimage.grey_opening(level, width) > _HAIR_DENSITY
    reach = max(round(_HAIR_LENGTH * side(rgb) / 2), 3)
    angles = np.pi * np.arange(_HAIR_DIRECTIONS) / _HAIR_DIRECTIONS
    steps = np.arange(-reach, reach + 1)
    down, across = (np.rint(np.outer(part(angles), steps)).astype(np.intp) for part in (np.sin, np.cos))
    flanks = np.rint(np.column_stack([np.cos(angles), -np.sin(angles)]) * (width // 2 + 0.4)).astype(np.intp)
    lines = _opened_by_lines(thin, level, down, across, flanks)
    return widened(widened(lines, 2) & thin, 1)


def remove_hair(rgb: np.ndarray, hair: np.ndarray) -> np.ndarray:
    """Paints `hair` over from the pixels beside it."""
    out, missing = rgb.copy(), hair
    for sigma in (0.005, 0.015, 0.05):
        if not missing.any():
            break
        reached = missing & (blurred(~hair, sigma * side(rgb)) > 0.05)
        for channel in range(3):
            around = blurred_within(rgb[..., channel], ~hair, sigma * side(rgb))
            out[..., channel][reached] = around[reached] + 0.5
        missing = missing & ~reached
    return out


def grey_world(rgb: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    """Scales each channel so that its Minkowski mean, over `where`, is the same grey."""
    table = np.arange(256.0)
    out = np.empty_like(rgb)
    for channel in range(3):
        plane = rgb[..., channel]
        counts = np.bincount((plane if where is None else plane[where]).ravel(), minlength=256)
        light = ((counts * table**MINKOWSKI).sum() / max(counts.sum(), 1)) ** (1 / MINKOWSKI)
        out[..., channel] = np.rint(table * GREY_LEVEL / max(light, 1)).clip(0, 255).astype(np.uint8)[plane]
    return out


@kernel
def _opened_by_lines(
    thin: np.ndarray, level: np.ndarray, down: np.ndarray, across: np.ndarray, flanks: np.ndarray
) -> np.ndarray:
    rows, columns = thin.shape
    steps = down.shape[1]
    out = np.zeros((rows, columns), np.bool_)
    for row in range(rows):
        for column in range(columns):
            if not thin[row, column]:
                continue
            for line in range(len(down)):
                dy, dx, crossed = flanks[line, 0], flanks[line, 1], 0
                for step in range(steps):
                    y, x = row + down[line, step], column + across[line, step]
                    if y < 0 or y >= rows or x < 0 or x >= columns or not thin[y, x]:
                        break
                    one = level[min(max(y + dy, 0), rows - 1), min(max(x + dx, 0), columns - 1)]
                    other = level[min(max(y - dy, 0), rows - 1), min(max(x - dx, 0), columns - 1)]
                    crossed += level[y, x] - max(one, other) < _HAIR_DENSITY
                    if crossed > steps // 5:  # another hair may cross it
                        break
                else:
                    for step in range(steps):
                        out[row + down[line, step], column + across[line, step]] = True
    return out
