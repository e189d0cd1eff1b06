"""A decay in a table: a column of counts, perhaps beside its times and its instrument response."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from photopsy.data.errors import InputError
from photopsy.data.formats.measurement import NS_PER_UNIT, Measurement, choose, time_attrs
from photopsy.data.tables import Table, column_key, read_table

_TIME = {"t", "time", "times", "delay", "delays"}
_POSITION = {"chan", "channel", "ch", "bin", "index", "sample"}
_IRF = {"irf", "prompt", "lamp", "response"}
_DECAY = {"decay", "counts", "count", "data", "intensity", "signal", "photons"}
_STEP = re.compile(
    r"(?<![\d.,])(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?) *([pn]s) *(?:/|per ) *(?:ch|bin)", re.IGNORECASE
)


def load(path: Path, dataset: str | None) -> Measurement:
    table = read_table(path)
    words = {
        name: set(column_key(f"{name} {unit}").split("_"))
        for name, unit in zip(table.columns, table.units, strict=True)
    }
    responses = [name for name in words if words[name] & _IRF]
    clocks = [name for name in words if words[name] & _TIME or name in NS_PER_UNIT]
    positions = [name for name in words if words[name] <= _POSITION | {"number", "no", ""}]
    if len(words) > 1 and not table.headers[0] and _counts_up(table.numbers(table.columns[0])):
        positions.append(table.columns[0])
    if spectral := [name for name in words if "wavelength" in words[name] or name == "nm"]:
        return _spectrum(table, spectral[0], "nm" in words[spectral[0]], dataset)
    if len(clocks) > 1:
        raise InputError(f"{path} has several columns of times: {', '.join(clocks)}. Keep one.")
    signals = [name for name in words if name not in clocks + positions and table.is_numeric(name)]
    decays = [name for name in signals if name not in responses]
    likely = [name for name in decays if words[name] & _DECAY] or decays
    if not likely and any(words[name] & _DECAY for name in words if name not in responses):
        raise InputError(f"{path} has no numbers in its column of counts.")
    name = choose(path, dict.fromkeys(signals, "column"), dataset and column_key(dataset), likely)
    values = table.numbers(name)
    irf = None
    if name not in responses and responses:
        if len(responses) > 1:
            raise InputError(f"{path} has several instrument responses: {', '.join(responses)}. Keep one.")
        irf = table.numbers(responses[0])

    attrs: dict[str, Any] = {"noise": "poisson"} if "photons" in words[name] else {}
    if step := _STEP.search("\n".join(table.preamble)):
        attrs["dt_ns"] = float(step[1].replace(",", ".")) * NS_PER_UNIT[step[2].casefold()]
    dims = ("t",) if clocks or responses or "dt_ns" in attrs or "decay" in words[name] else ()
    if not clocks + positions:
        if len(words) == 1 and not table.headers[0] and values[0] == len(values) - 1:
            values = values[1:]
            attrs["notes"] = [f"{path.name}: the first line was read as the number of samples."]
        return Measurement(values, dims, attrs=attrs, irf=irf)

    axis = (clocks + positions)[0]
    along = table.numbers(axis)
    order = np.argsort(along, kind="stable")
    values, along, irf = values[order], along[order], None if irf is None else irf[order]
    if len(units := words[axis] & NS_PER_UNIT.keys()) == 1:
        times_ns = along * NS_PER_UNIT[units.pop()]
        attrs.pop("dt_ns", None)
        return Measurement(values, ("t",), {"t": times_ns}, attrs | time_attrs(times_ns), irf)
    return Measurement(values, dims, attrs=attrs | _first_sample(table, axis, along), irf=irf)


def _spectrum(table: Table, axis: str, in_nm: bool, dataset: str | None) -> Measurement:
    signals = {name: "column" for name in table.columns if name != axis and table.is_numeric(name)}
    values = table.numbers(choose(table.path, signals, dataset and column_key(dataset)), allow_missing=True)
    return Measurement(values, ("wavelength",), {"wavelength": table.numbers(axis)} if in_nm else {})


def _counts_up(values: np.ndarray) -> bool:
    return bool(np.all(np.diff(values) > 0))


def _first_sample(table: Table, axis: str, along: np.ndarray) -> dict[str, Any]:
    """Where a record starts, in steps, from a column of channel numbers or of times with no unit."""
    step = time_attrs(along).get("dt_ns")
    if step is None:
        raise InputError(
            f"{table.path}: column {axis!r} is not evenly spaced and has no unit. Look for a missing or "
            "repeated row, or give the unit in the column's name, as in time_ns."
        )
    first = along[0] / step
    return {} if np.isclose(first, (0, 1)).any() else {"first_sample": float(first)}
