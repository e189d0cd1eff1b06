"""Gated stacks: one image at each delay after the laser pulse, to lifetime maps and a site's features."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photopsy.data.errors import InputError
from photopsy.data.gated import Layout
from photopsy.data.options import parse
from photopsy.data.records import Calibration, Frame, Recording, Result
from photopsy.processing.analysis import Job
from photopsy.processing.gated.analysis import GatedAnalysis
from photopsy.processing.gated.options import GatedOptions

__all__ = ["GatedAnalysis", "GatedOptions", "analyse", "analyse_recording"]


def analyse(
    stack: ArrayLike,
    *,
    delays_ns: ArrayLike,
    calibration: Calibration | None = None,
    period_ns: float | None = None,
    gate_ps: float | None = None,
    saturation: float | None = None,
    **options: Any,
) -> Result:
    """The maps, site lifetimes and features of a stack `(gate, y, x)`. `options` are those of `GatedOptions`.

    Without a calibration the tail is fitted by least squares, from `gate_ps` after the peak.
    """
    values, delays = np.asarray(stack), np.asarray(delays_ns, float)
    if values.ndim != 3 or not values.size or values.dtype.kind not in "uif":
        raise InputError(f"A stack is numbers of shape (gate, y, x), not {values.dtype} of {values.shape}.")
    if delays.shape != values.shape[:1] or not np.isfinite(delays).all():
        raise InputError(f"delays_ns must hold a finite delay for each of the {len(values)} gates.")
    if calibration is not None and "reference" in calibration.arrays and period_ns is None:
        period_ns = calibration.settings.get("period_ns")
        if period_ns is None:
            raise InputError("A fit with an IRF needs period_ns, the time from one laser pulse to the next.")
    known = {"period_ns": period_ns, "gate_ps": gate_ps, "saturation": saturation}
    settings: dict[str, Any] = (calibration.settings if calibration else {}) | {
        k: v for k, v in known.items() if v is not None
    }
    settings |= {"delays_ns": tuple(delays.tolist()), "image_shape": values.shape[1:]}
    layout = Layout(**settings)
    frames = (Frame(index, image) for index, image in enumerate(values))
    return analyse_recording(Recording(layout.header(values.dtype), frames, calibration), **options)


def analyse_recording(recording: Recording, **options: Any) -> Result:
    analysis = GatedAnalysis(
        Job(recording.header, recording.calibration, parse(GatedOptions, options, "gated"))
    )
    for frame in recording.frames:
        analysis.add(frame)
        if analysis.satisfied():
            break
    return analysis.result()
