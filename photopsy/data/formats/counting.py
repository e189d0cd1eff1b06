"""What photon counters' files have in common."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from photopsy.data.formats.measurement import Measurement, choose

# A detector that is switched on and not lit collects dark counts and stray light, far below this share.
_IDLE_SHARE = 0.05


def counter_attrs(dt_ns: float, sync_hz: float) -> dict[str, Any]:
    """A header's time step and rate. Instruments write zero for what they do not know."""
    attrs: dict[str, Any] = {"noise": "poisson"}
    if 0 < dt_ns < math.inf:
        attrs["dt_ns"] = float(dt_ns)
    if 0 < sync_hz < math.inf:
        attrs["period_ns"] = 1e9 / float(sync_hz)
    return attrs


def lit(photons: Mapping[str, int]) -> list[str]:
    """The histograms that hold a measurement, and not only an idle detector's counts."""
    most = max(photons.values(), default=0)
    return [name for name, count in photons.items() if count > _IDLE_SHARE * most]


def choose_histogram(path: Path, found: Mapping[str, Measurement], dataset: str | None) -> Measurement:
    photons = {name: int(one.values.sum()) for name, one in found.items()}
    about = {name: f"shape {found[name].values.shape}, {count:,} photons" for name, count in photons.items()}
    name = choose(path, about, dataset, lit(photons))
    attrs = {**found[name].attrs, "dataset": name}
    if dataset is None and len(found) > 1:
        others = ", ".join(f"{other} ({count:,})" for other, count in photons.items() if other != name)
        attrs["notes"] = [
            f"{path.name}: data set {name} was read ({photons[name]:,} photons), "
            f"not the nearly empty {others}."
        ]
    return replace(found[name], attrs=attrs)
