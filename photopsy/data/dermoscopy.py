"""A dermoscopic capture: one photograph, as one frame."""

import numpy as np

from photopsy.data.records import Header

CHANNELS = {
    1: ("grey",),
    2: ("grey", "opacity"),
    3: ("red", "green", "blue"),
    4: ("red", "green", "blue", "opacity"),
}
MOST_VISITS = 12
UNSEEN, SKIN, LESION = range(3)  # the values of a result's `regions`
STREAM_RISKS = {"spatial_risk": "Appearance alone", "temporal_risk": "Change alone"}  # a model's evidence


def header(pixels: np.ndarray, pixel_um: float | None = None) -> Header:
    axes = ("photograph", "y", "x", "channel")
    return Header(1, pixels.shape, pixels.dtype.name, axes, {"pixel_um": pixel_um})
