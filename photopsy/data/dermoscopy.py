"""A dermoscopic capture: one photograph, as one frame."""

import numpy as np

from photopsy.data.records import Header, Result

CHANNELS = {
    1: ("grey",),
    2: ("grey", "opacity"),
    3: ("red", "green", "blue"),
    4: ("red", "green", "blue", "opacity"),
}
MOST_VISITS = 12
UNSEEN, SKIN, LESION = range(3)  # the values of a result's `regions`
STREAM_RISKS = {"spatial_risk": "Appearance alone", "temporal_risk": "Change alone"}  # a model's evidence


def pictures(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """A result's aligned visits as they were taken, and cleaned: each `(visit, y, x, 3)`."""
    taken, cleaned = (np.moveaxis(result.maps[name].array[:], 1, -1) for name in ("photographs", "cleaned"))
    return np.ascontiguousarray(taken), np.ascontiguousarray(cleaned)


def header(pixels: np.ndarray, pixel_um: float | None = None) -> Header:
    axes = ("photograph", "y", "x", "channel")
    return Header(1, pixels.shape, pixels.dtype.name, axes, {"pixel_um": pixel_um})
