"""Summing neighbouring pixels, so that a dim image has enough photons for a lifetime."""

import numpy as np

# The fewest photons from which a mean lifetime is shown, by the number of components.
LEAST_PHOTONS = {1: 100, 2: 400, 3: 2000}
_WIDTHS = (1, 3, 6, 9, 12, 15, 18, 24, 30, 36, 48, 60)
_SHARE_OF_LIGHT = 0.8


def bin_step(width: int) -> int:
    """Pixels from one window to the next. Windows overlap, so that edges keep their place."""
    return max(step for step in range(1, max(width // 3, 1) + 1) if width % step == 0)


def choose_width(photons: np.ndarray, least: float) -> int:
    """The narrowest window that gives `least` photons to the pixels that hold most of the light."""
    widths = [width for width in _WIDTHS if width <= max(max(photons.shape) // 2, 1)]
    for width in widths:
        own = sum_blocks(photons, bin_step(width))
        if own[bin_pixels(photons, width) >= least].sum() >= _SHARE_OF_LIGHT * own.sum():
            return width
    return widths[-1]


def bin_pixels(image: np.ndarray, width: int) -> np.ndarray:
    """Sums of `(y, x, ...)` over windows of `width` × `width` pixels, one every `bin_step(width)`."""
    if width == 1:
        return image
    step = bin_step(width)
    summed = sum_blocks(image, step, _wide_enough(image, width))
    count = width // step
    for axis in (0, 1):
        source = summed.swapaxes(0, axis)
        summed = summed.copy()
        target = summed.swapaxes(0, axis)
        for shift in range(1, count // 2 + 1):
            target[:-shift] += source[shift:]
            if 2 * shift < count:
                target[shift:] += source[:-shift]
    return summed


def sum_blocks(image: np.ndarray, step: int, dtype: np.dtype | None = None) -> np.ndarray:
    """Sums over blocks that do not overlap. Those at the far edges may be smaller."""
    dtype = _wide_enough(image, step) if dtype is None else dtype
    if step == 1:
        return image.astype(dtype, copy=False)
    summed = np.zeros((-(-image.shape[0] // step), -(-image.shape[1] // step), *image.shape[2:]), dtype)
    for row, column in np.ndindex(step, step):
        part = image[row::step, column::step]
        corner = summed[: part.shape[0], : part.shape[1]]
        np.add(corner, part, out=corner, casting="unsafe")
    return summed


def _wide_enough(image: np.ndarray, width: int) -> np.dtype:
    if image.dtype.kind == "u" and int(image.max()) * width**2 < 2**16:
        return np.dtype(np.uint16)
    return np.result_type(image.dtype, np.float32)
