"""Whether a capture is like those that a model was trained on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from photopsy.data.records import Json

SETTING_TOLERANCE = 1e-3
FAR_WIDTHS = 2.0  # beyond the training range by this many times its width: 11 SD for 60 normal values
Ranges = dict[str, tuple[float, float]]


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return ours.keys() == theirs.keys() and all(_same(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if {type(ours), type(theirs)} != {int} and all(isinstance(each, int | float) for each in (ours, theirs)):
        return math.isclose(ours, theirs, rel_tol=SETTING_TOLERANCE)
    return ours == theirs


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple) and len(value) > 6:
        return f"{len(value)} values from {value[0]} to {value[-1]}"
    return "not stated" if value is None else str(value)


def difference(trained: Json | None, found: Json | None) -> str | None:
    """The first trained setting that `found` lacks, in words. Unknown settings cannot be compared."""
    if trained is None or found is None:
        return None
    for key, wanted in trained.items():
        if not _same(wanted, found.get(key)):
            return (
                f"made with other settings: {key} is {_brief(found.get(key))}, and the model is "
                f"for {_brief(wanted)}"
            )
    return None


def ranges_of(values: np.ndarray, names: Sequence[str], used: Iterable[str]) -> Ranges:
    """The least and greatest of each used column of `values`."""
    spans = dict(
        zip(names, zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True), strict=True)
    )
    return {name: spans[name] for name in used}


def far_outside(ranges: Ranges, features: Mapping[str, float]) -> str | None:
    for name, (low, high) in ranges.items():
        margin = FAR_WIDTHS * (high - low) or abs(high) or math.inf
        if not low - margin <= features[name] <= high + margin:
            return (
                f"far outside the training data: {name} is {features[name]:.3g}, and the model has "
                f"seen {low:.3g} to {high:.3g}"
            )
    return None
