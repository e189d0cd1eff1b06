"""MATLAB files. An array inside a struct or a cell is named like `scan/decay` or `laser/0`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io

from photopsy.data.formats.measurement import Measurement
from photopsy.data.formats.named import Stored, choose_array
from photopsy.data.limits import check_size

_ITEM_BYTES = {
    "double": 8,
    "int64": 8,
    "uint64": 8,
    "single": 4,
    "int32": 4,
    "uint32": 4,
    "int16": 2,
    "uint16": 2,
}


def load(path: Path, dataset: str | None) -> Measurement:
    with path.open("rb") as file:
        if io.matlab.matfile_version(file)[0] == 2:
            from photopsy.data.formats import hdf5

            return hdf5.load(path, dataset)
        for name, shape, kind in io.whosmat(file):
            check_size(shape, f"u{_ITEM_BYTES.get(kind, 1)}", f"{path}: {name}")
        variables = io.loadmat(file, simplify_cells=True)
    found = {
        name: Stored(values.shape, values.dtype, values.view)
        for key, variable in variables.items()
        if not key.startswith("__")
        for name, values in _arrays(key, variable)
    }
    return choose_array(path, found, dataset)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        value = dict(enumerate(value if isinstance(value, list) else value.ravel(order="F")))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _arrays(f"{name}/{key}", inner)
    else:
        yield name, np.asarray(value)
