"""The time axis of an array that names none, where the array has only one reading."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from photopsy.data.formats.measurement import Measurement

_MOST_CHANNELS = 3  # so short an axis may be bands, or columns of time, decay and IRF
_STRETCHES = 32


def _decays_along(values: np.ndarray, axis: int) -> bool:
    """Whether the sum over the other axes rises quickly, and then falls steadily and ever more slowly."""
    others = tuple(n for n in range(values.ndim) if n != axis)
    profile = values.sum(others, dtype=float, where=values.dtype.kind != "f" or np.isfinite(values))
    profile -= profile.min()
    peak = int(profile.argmax())
    rise, tail = profile[peak::-1], profile[peak:]
    if len(tail) < max(8, len(profile) / 3) or not tail.min() < tail[0] / 4:
        return False
    half, quarter = (np.argmax(tail < tail[0] / share) for share in (2, 4))
    means = np.array([part.mean() for part in np.array_split(tail, min(len(tail), _STRETCHES))])
    is_steady = np.diff(means).clip(0).sum() < 0.1 * tail[0]
    return bool(is_steady and quarter >= 1.5 * np.argmax(rise < tail[0] / 4) and quarter >= 1.55 * half)


def with_time_axis(found: Measurement, path: Path, irf_samples: int | None) -> Measurement:
    """Name the axes if the IRF's length and the values point to one alone as time. Else `found` as it is."""
    shape = found.values.shape
    if len(shape) not in (2, 3) or min(shape) <= _MOST_CHANNELS:
        return found
    # ImageJ and OME call a stack's planes slices or channels unless they are told otherwise.
    free = [axis for axis, name in enumerate(found.axes) if name not in ("y", "x", "frame", "wavelength")]
    if "t" in found.unplaced:
        free = [axis for axis in free if shape[axis] == found.unplaced["t"].size]
    as_long = {axis for axis in free if shape[axis] == irf_samples}
    decaying = {axis for axis in free if _decays_along(found.values, axis)}
    likely = as_long & decaying or as_long | decaying
    if len(likely) != 1:
        return found
    (time,) = likely
    names = ["y", "x"][3 - len(shape) :]
    names.insert(time, "t")
    why = "is as long as the IRF" if time in as_long else "shows a decay"
    note = f"{path.name}: its axes were read as {','.join(names)}, where t is the axis that {why}."
    named = found.with_axes(names, path)
    return replace(named, attrs={**named.attrs, "notes": (*named.attrs.get("notes", ()), note)})
